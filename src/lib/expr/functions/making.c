/* Functions that make literals from numbers alone, and random numbers. */
#include <math.h>

#include "base/table.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "tensor/scalar.h"

static long double exact_value(const struct node *number)
{
    return scalar_get(number->stored_type, number->data, 0);
}

static struct node *indices(struct graph *graph, const struct node *culprit, long double count)
{
    if (!(count >= 0 && count <= SHAPE_MAX_COUNT))
        return graph_blame(graph, culprit, "%Lg is not a count of elements that a tensor can have",
                           count);
    return graph_index(graph, (int64_t)count);
}

static struct node *as_float_alone(struct node *node)
{
    if (node)
        node->floats_alone = node->literal = true;
    return node;
}

struct node *build_arange(struct graph *graph, struct call *call)
{
    const bool has_stop = !node_is_none(call->args[1]);
    const struct node *end = call->args[has_stop];
    const long double start = has_stop ? exact_value(call->args[0]) : 0, stop = exact_value(end),
                      step = exact_value(call->args[2]);
    const bool whole = dtype_is_integer(call->args[0]->dtype) && dtype_is_integer(end->dtype) &&
                       dtype_is_integer(call->args[2]->dtype);
    if (step == 0)
        return graph_blame(graph, call->args[2], "arange: the step cannot be 0");
    /* Floats are counted in f64, to get NumPy's length. */
    const long double count =
        whole ? ceill((stop - start) / step) : ceil((double)(stop - start) / (double)step);
    struct node *index = indices(graph, end, count < 0 ? 0 : count);
    if (!whole)
        return FORMULA(graph, "i * step + start", {"i", index},
                       {"step", graph_float(graph, (double)step)},
                       {"start", graph_float(graph, (double)start)});
    if (index && fmaxl(start, stop - 1) > INT64_MAX) {
        if (fminl(start, stop + 1) < 0)
            return graph_blame(graph, end, "arange: no integer dtype holds that range");
        index = graph_retype(graph, cast_to_compute_type(graph, index, TNSR_U64), TNSR_U64);
        if (index)
            index->literal = true;
    }
    return FORMULA(graph, step < 0 ? "start - i * step" : "i * step + start", {"i", index},
                   {"step", graph_integer(graph, fabsl(step))},
                   {"start", graph_integer(graph, start)});
}

struct node *build_linspace(struct graph *graph, struct call *call)
{
    const int64_t count = call->integers[2].dims[0], spans = count - (call->numbers[3] != 0);
    const double start = call->numbers[0], stop = call->numbers[1];
    return FORMULA(graph, "where(i == last, stop, i * step + start)",
                   {"i", indices(graph, call->args[2], count)},
                   {"last", graph_integer(graph, spans > 0 ? spans : -1)},
                   {"start", graph_float(graph, start)}, {"stop", graph_float(graph, stop)},
                   {"step", graph_float(graph, spans > 0 ? (stop - start) / (double)spans : 0)});
}

struct node *build_filled(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[0];
    return view_broadcast(graph, as_float_alone(graph_integer(graph, call->function->primitive)),
                          &call->integers[0]);
}

struct node *build_eye(struct graph *graph, struct call *call)
{
    const int last = !node_is_none(call->args[1]);
    return as_float_alone(
        FORMULA(graph, "where(columns - rows[:, None] == k, 1, 0)",
                {"rows", indices(graph, call->args[0], call->integers[0].dims[0])},
                {"columns", indices(graph, call->args[last], call->integers[last].dims[0])},
                {"k", graph_integer(graph, call->integers[2].dims[0])}));
}

/* Each call has a stream of its own, and so has each tensor under --each. */
struct node *build_draw(struct graph *graph, struct call *call)
{
    struct randomness *random = &graph->random;
    struct draw draw = {.is_integer = call->function->primitive == DRAW_INTEGER};
    if (call->function->primitive != DRAW_UNSEEDED) {
        random->draws++;
        draw.seed = random->seed;
        draw.stream =
            hash_bytes(hash_text(0, random->tensor), &random->draws, sizeof random->draws);
    }
    if (draw.is_integer)
        draw.span = (uint64_t)exact_value(call->args[1]);
    struct node *node = graph->stager->draw(graph, draw, &call->integers[0]);
    if (node && draw.is_integer)
        node->high = draw.span;
    return graph_finish(graph, node);
}
