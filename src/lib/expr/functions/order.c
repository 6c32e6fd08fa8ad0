/* Sorting and quantiles, and what is made of them. */
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "tensor/scalar.h"

/* A tile holds a row as its operand, twice as keys, and as its result. */
enum { ROW_COPIES = 4, MOST_QUANTILES = 1 << 16 };

/* Moves those axes to the end, where `width` results take their place. A row that no tile holds is
 * ordered by the stager. */
static struct node *order_axes(struct graph *graph, struct gufunc gufunc, struct node *x,
                               uint32_t axes, int64_t width)
{
    int64_t length = 1;
    for (int i = 0; i < x->rank; i++)
        length *= axes >> i & 1 ? x->dims[i] : 1;
    const int64_t bytes = (int64_t)ROW_COPIES *
                          order_key_bytes(gufunc.op, dtype_compute_type(x->stored_type), length);
    const bool is_long = x->kind != NODE_CONSTANT && length > ORDER_SHORT_ROW &&
                         length > min64(graph->stager->memory(graph) / 8 / bytes, INT32_MAX);
    x = gufunc_make_rows(graph, x, axes, bytes);
    x = cast_decode(graph, is_long ? graph->stager->keep(graph, x, false) : x);
    gufunc.core_rank = __builtin_popcount(axes);
    struct node *node = apply_gufunc(graph, gufunc, &(struct shape){1, {width}}, &x, 1);
    if (!node)
        return NULL;
    if (gufunc.op != GUFUNC_SORT) {
        node_set_type(node, gufunc.op == GUFUNC_ARGSORT ? TNSR_I64 : TNSR_F64);
        node->low = 0;
        node->high = (long double)length - 1;
        node->floats_alone = false;
    }
    node = graph_finish(graph, node);
    return node && is_long ? graph->stager->order(graph, node) : node;
}

struct node *build_sort(struct graph *graph, struct call *call)
{
    struct node *x =
        node_is_none(call->args[1]) ? view_flatten(graph, call->args[0]) : call->args[0];
    const enum gufunc_op op = (enum gufunc_op)call->function->primitive;
    const int axis = x ? call_axis(graph, call, 1, x->rank) : -1;
    if (axis < 0)
        return NULL;
    if (node_count(x) == 0 || x->dims[axis] == 1)
        return op == GUFUNC_SORT ? x : axes_copy(view_zeros(graph, TNSR_I64, SHAPE_OF(x)), x);
    return view_move_axis(
        graph, order_axes(graph, (struct gufunc){.op = op}, x, 1U << axis, x->dims[axis]),
        x->rank - 1, axis);
}

/* The call's parameters from `first` on are axis and keepdims. The quantiles lie on the first axis.
 */
static struct node *quantiles(struct graph *graph, const struct call *call, int first,
                              const double *fractions, int64_t count, int method)
{
    struct node *x = call->args[0], *found;
    const tnsr_dtype dtype = typing_promote_to_float(x, x) == TNSR_F64 ? TNSR_F64 : TNSR_F32;
    const struct gufunc gufunc = {.op = GUFUNC_QUANTILE,
                                  .method = (enum quantile_method)method,
                                  .numbers = fractions,
                                  .skips_nan = call->function->primitive & QUANTILE_SKIPS_NAN};
    struct shape shape = {1, {count}};
    uint32_t axes;
    if (!call_axes(graph, call, first, x->rank, &axes))
        return NULL;
    if (x->rank == TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK - 1);
    for (int i = 0; i < x->rank; i++)
        if (!(axes >> i & 1) || call->numbers[first + 1] != 0)
            shape.dims[shape.rank++] = axes >> i & 1 ? 1 : x->dims[i];
    if (node_count(x) == 0 || count == 0) {
        found = view_broadcast(graph, graph_float(graph, NAN), &shape);
    } else {
        struct node *rows = axes ? x : view_new_axis(graph, x, x->rank);
        found = rows ? order_axes(graph, gufunc, rows, axes ? axes : 1U << x->rank, count) : NULL;
        found = view_reshape(graph, found ? view_move_axis(graph, found, found->rank - 1, 0) : NULL,
                             &shape);
    }
    found = axes_after_reduction(graph, found, x, axes, call->numbers[first + 1] != 0);
    return x->literal ? found : graph_retype(graph, found, dtype);
}

struct node *build_median(struct graph *graph, struct call *call)
{
    static const double half = 0.5;
    return parse_unary(graph, "x[0]", quantiles(graph, call, 1, &half, 1, QUANTILE_LINEAR));
}

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The kernel takes its quantiles in rising order, so they are sorted, and its results are put back
 * in the order that was asked for. */
struct node *build_quantile(struct graph *graph, struct call *call)
{
    struct node *q = call->args[1];
    const int64_t count = node_count(q);
    const double whole = call->function->primitive & QUANTILE_IN_PERCENT ? 100 : 1;
    const int method = (int)call->numbers[4];
    if (count > MOST_QUANTILES)
        return graph_blame(graph, q, "more quantiles than the limit of %d", MOST_QUANTILES);
    double *given = graph_alloc(graph, count, sizeof *given),
           *rising = graph_alloc(graph, count, sizeof *rising);
    int64_t *places = graph_alloc(graph, count, sizeof *places);
    bool is_rising = q->rank == 1 && count > 0;
    if (!given || !rising || !places ||
        !graph->stager->read(graph, cast_to_compute_type(graph, q, TNSR_F64), given, NULL))
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        if (!(given[i] >= 0 && given[i] <= whole))
            return graph_blame(graph, q, "%s: q must be from 0 to %g, and %g is not", graph->caller,
                               whole, given[i]);
        rising[i] = given[i] /= whole;
        is_rising &= i == 0 || given[i - 1] <= given[i];
    }
    qsort(rising, (size_t)count, sizeof *rising, by_value);
    for (int64_t i = 0; i < count; i++)
        places[i] =
            (double *)bsearch(&given[i], rising, (size_t)count, sizeof *rising, by_value) - rising;
    struct node *found = quantiles(graph, call, 2, rising, count, method);
    if (is_rising)
        return found;
    if (q->rank == 0)
        return parse_unary(graph, "x[0]", found);
    return index_take(graph, found, graph_constant(graph, TNSR_I64, SHAPE_OF(q), places), 0);
}

struct node *build_unique(struct graph *graph, struct call *call)
{
    struct node *sorted = call_formula(graph, call, "sort(x, None)");
    if (!sorted || node_count(sorted) < 2)
        return sorted;
    sorted = graph->stager->keep(graph, sorted, false);
    if (!sorted)
        return NULL;
    return index_select(
        graph, sorted,
        parse_unary(graph, "concat([[true], (x[1:] != x[:-1]) & (x[:-1] == x[:-1])])", sorted),
        graph->caller);
}
