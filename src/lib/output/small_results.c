/* The store whose chunks are small results. */
#include "output/small_results.h"

#include "base/sizes.h"
#include "input/inputs.h"
#include "session/run.h"

struct small_store {
    struct store store;
    struct small_results results;
    struct session model; /* for the branches; a copy, since the session itself goes on changing */
    int64_t memory;       /* of each branch */
};

bool small_results_are_possible(const struct session *session)
{
    return !session->inputs->streams && !session->settings->explain &&
           session->scope.options.device.kind != DEVICE_VULKAN;
}

/* `own` is the result's box, of which `box` may want only a part. */
static tnsr_status read_result(const struct small_results *results, struct session *branch,
                               const struct box *own, const struct box *box, char *to)
{
    const int size = dtype_size(results->dtype);
    struct box common;

    box_intersect(box, own, &common);
    const int64_t offset = box_equal(&common, own) ? box_offset_of_run(box, own) : -1;
    char *memory = offset >= 0 ? to + offset * size
                               : arena_alloc(&branch->arena, box_count(own), (size_t)size);
    TRY_ALLOC(memory, branch->error);
    TRY(results->compute(branch, results->context, own->start[0], memory));
    if (offset < 0)
        box_copy_common(box, to, own, memory, size);
    return TNSR_OK;
}

static tnsr_status read_results(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    const struct small_store *s = (const struct small_store *)store;
    struct box own = box_first_cell(box, store->chunk);
    tnsr_status status;

    do {
        struct branch branch;
        branch_begin(&branch, &s->model, s->memory, error);
        /* Its warnings were given when it was described. */
        branch.session.notifier.has_warned = true;
        status = read_result(&s->results, &branch.session, &own, box, to);
        arena_free(&branch.session.arena);
    } while (status == TNSR_OK && box_next_cell(box, &own));
    return status;
}

struct node *small_results_node(struct session *session, const struct small_results *results)
{
    struct small_store *s = graph_alloc(&session->graph, 1, sizeof *s);
    if (!s)
        return NULL;
    *s = (struct small_store){.store = {.read = read_results,
                                        .dtype = results->dtype,
                                        .shape = results->shape,
                                        .access = STORE_CHUNKED,
                                        .cost = COST_OF_MEMORY,
                                        .chunk = s->results.shape.dims,
                                        .label = "the small results"},
                              .results = *results,
                              .model = *session,
                              .memory = min64(session_memory(session) / 8, SMALL_RESULT_MEMORY)};
    s->store.shape.dims[0] = results->count;
    s->store.cost.byte = results->nanoseconds / (double)store_chunk_bytes(&s->store);
    return graph_source(&session->graph, &s->store, results->dtype, &s->store.shape);
}
