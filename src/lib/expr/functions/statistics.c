/* Statistics whose definitions depend on their arguments' shapes. */
#include <inttypes.h>

#include "base/sizes.h"
#include "expr/calls/apply.h"
#include "expr/calls/function.h"
#include "expr/parse.h"
#include "expr/views.h"

/* As in NumPy, weights may have the shape of the given axes. Else they broadcast. */
bool average_spread_weights(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0], *weights = call->args[2];
    const struct shape *axes = &call->integers[1];
    struct shape own = {axes->rank}, shape = node_shape(x);
    if (!call_axis_list(graph, call, 1, x->rank))
        return false;
    bool has_their_shape = !node_is_none(call->args[1]) && weights->rank == axes->rank &&
                           !shape_equal(SHAPE_OF(weights), &shape) &&
                           !(weights->rank == x->rank && x->axes && weights->axes);
    for (int i = 0; has_their_shape && i < axes->rank; i++)
        has_their_shape = weights->dims[own.dims[i] = i] == x->dims[axes->dims[i]];
    while (has_their_shape && weights && weights->rank < x->rank)
        weights = view_new_axis(graph, weights, weights->rank);
    if (has_their_shape)
        weights = view_move_axes(graph, weights, &own, axes);
    if (!weights)
        return false;
    if (!graph_broadcast_shapes(graph, &shape, weights->rank, weights->dims) ||
        !shape_equal(&shape, SHAPE_OF(x))) {
        *graph->error = (tnsr_error){0};
        return graph_blame(graph, weights,
                           "%s: weights of shape %s fit neither shape %s nor the axes given",
                           call->function->name, SHAPE_TEXT(weights), SHAPE_TEXT(x));
    }
    call->args[2] = view_broadcast(graph, weights, &shape);
    return call->args[2] != NULL;
}

struct node *build_average(struct graph *graph, struct call *call)
{
    const struct node *x = call->args[0], *weights = call->args[2];
    if (node_is_none(weights))
        return call_formula(graph, call,
                            call->function->skips_nan ? "nanmean(x, axis, keepdims)"
                                                      : "mean(x, axis, keepdims)");
    if (!average_spread_weights(graph, call))
        return NULL;
    /* Products of integers could wrap. */
    const bool is_wide = dtype_bits(weights->dtype) > 16 && !weights->literal && !x->literal;
    if (dtype_is_integer(weights->dtype) && dtype_is_integer(x->dtype))
        call->args[0] = parse_unary(graph, is_wide ? "f64(x)" : "x * 1.0", call->args[0]);
    return call->args[0] ? build_definition(graph, call) : NULL;
}

struct node *build_diff(struct graph *graph, struct call *call)
{
    enum { HIGHEST_ORDER = 1000 };
    struct node *x = call->args[0];
    const int64_t order = call->integers[1].dims[0];
    if (order < 0 || order > HIGHEST_ORDER)
        return graph_blame(graph, call->args[1], "diff: n must be from 0 to %d", HIGHEST_ORDER);
    const int axis = call_axis(graph, call, 2, x->rank);
    for (int64_t i = 0; axis >= 0 && x && i < order; i++)
        x = apply_operator(graph, x->dtype == TNSR_BOOL ? "not_equal" : "subtract",
                           view_range(graph, x, axis, 1, x->dims[axis]),
                           view_range(graph, x, axis, 0, -1));
    return axis < 0 ? NULL : x;
}

/* A matrix with a variable in each row. */
static struct node *variables(struct graph *graph, struct node *x, bool has_rows)
{
    if (x->rank > 2)
        return graph_blame(graph, x, "cov: shape %s has more than two axes", SHAPE_TEXT(x));
    if (x->rank < 2)
        return parse_unary(graph, "reshape(x, [1, x.size])", x);
    return parse_unary(graph, has_rows ? "x" : "x.T", x);
}

struct node *build_cov(struct graph *graph, struct call *call)
{
    const bool has_rows = call->numbers[2] != 0;
    const int64_t ddof =
        node_is_none(call->args[4]) ? call->numbers[3] == 0 : call->integers[4].dims[0];
    struct node *x = variables(graph, call->args[0], has_rows);
    if (x && !node_is_none(call->args[1]))
        x = FORMULA(graph, "concat([x, y])", {"x", x},
                    {"y", variables(graph, call->args[1], has_rows)});
    if (!x)
        return NULL;
    /* The second mean takes out what rounding the first put in. */
    return FORMULA(graph,
                   "d = x - mean(x, 1, true); d = d - mean(d, 1, true); squeeze(d @ conj(d).T / "
                   "maximum(x.shape[1] - ddof, 0))",
                   {"x", x}, {"ddof", graph_integer(graph, ddof)});
}
