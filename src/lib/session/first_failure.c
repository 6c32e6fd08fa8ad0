/* Finds the first element, in C order, that fails a check, so that the message does not depend on
 * the tiles or the threads. */
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "session/run.h"

static struct node *covered_part(struct graph *graph, struct node *node,
                                 const struct check_failure *failure)
{
    const struct check_site *site = failure->site;
    return view_slice(graph, view_reshape(graph, node, SHAPE_OF(site)), failure->covered,
                      site->rank);
}

static tnsr_status search(struct session *session, void *context)
{
    struct check_failure *failure = context;
    struct graph *graph = &session->graph;
    const struct check_site *site = failure->site;
    int64_t flat;
    failure->covered[0].stop = failure->index[0] + 1;
    struct node *failures = covered_part(graph, cast_failures(graph, site->node), failure);
    TRY(engine_to_memory(session, parse_unary(graph, "argmax(x)", failures), &flat));
    for (int i = site->rank - 1; i >= 0; flat /= failures->dims[i--]) {
        failure->index[i] = failure->covered[i].start +=
            flat % failures->dims[i] * failure->covered[i].step;
        failure->covered[i].stop = failure->index[i] + 1;
    }
    return engine_to_memory(session, covered_part(graph, site->node->args[0], failure),
                            &failure->bits);
}

void failure_find_first(struct session *session, struct check_failure *failure)
{
    if (failure->is_first || failure->site->rank == 0)
        return;
    struct run_options options = session_on_cpu(session);
    struct check_failure first = *failure;
    options.is_quiet = true;
    if (session_scope_with(session, options, search, &first) == TNSR_OK)
        *failure = first;
}
