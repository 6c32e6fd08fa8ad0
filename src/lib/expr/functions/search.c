/* searchsorted. A kernel searches as much of the table as memory holds: all of it, or every so many
 * elements. Each halving that is left is a gather. */
#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/apply.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/indexing.h"
#include "expr/parse.h"

/* A gather's probe takes as long as reading this many elements in a row. */
enum { PROBE_ELEMENTS = 1000 };

static const char *const precedes[] = {"(x < v) | (v != v) & (x == x)", "(x <= v) | (v != v)"};

/* The answer lies from `below` to `below + left`. */
struct bracket {
    struct node *below;
    int64_t left;
};

static struct node *compare_with_each(struct graph *graph, struct node *x, struct node *v, int side)
{
    struct node *below = graph_scalar(graph, TNSR_I64, 0);
    for (int64_t i = 0; i < x->dims[0]; i++)
        below = apply_operator(
            graph, "add", below,
            FORMULA(graph, precedes[side], {"x", view_range(graph, x, 0, i, i + 1)}, {"v", v}));
    return below;
}

/* Where the kernel does not serve, the bracket stays the whole table. */
static struct bracket search_in_memory(struct graph *graph, struct node *x, struct node *v,
                                       int side)
{
    const int64_t count = x->dims[0];
    struct node *args[] = {x, v};
    tnsr_dtype type = TNSR_F64;
    const struct bracket whole = {graph_scalar(graph, TNSR_I64, 0), count};
    if (graph->is_for_vulkan || v->kind == NODE_CONSTANT || dtype_is_complex(x->dtype) ||
        dtype_is_complex(v->dtype) || node_count(v) < max64(LEAST_LOOKUPS, count / PROBE_ELEMENTS))
        return whole;
    if (!apply_comparable(graph, args, &type))
        return (struct bracket){0};
    if (type == TNSR_U64 && (x->low < 0 || v->low < 0))
        return whole;
    const int64_t step =
        min64(ceil_div(count, graph->stager->memory(graph) / 2 / dtype_size(type)), count);
    x = step == 1 ? args[0]
                  : FORMULA(graph, "x[step - 1::step]", {"x", args[0]},
                            {"step", graph_integer(graph, step)});
    const struct gufunc gufunc = {
        .op = GUFUNC_SEARCH,
        .table = graph->stager->hold(graph, cast_to_compute_type(graph, x, type)),
        .table_count = count / step,
        .is_right = side};
    v = gufunc.table ? cast_to_compute_type(graph, args[1], type) : NULL;
    struct node *found = apply_gufunc(graph, gufunc, &(struct shape){0}, &v, 1);
    if (!found)
        return (struct bracket){0};
    node_set_type(found, TNSR_I64);
    found->literal = found->wide = false;
    found->low = 0;
    found->high = (long double)gufunc.table_count;
    found = graph_finish(graph, found);
    return (struct bracket){
        step == 1 ? found : apply_operator(graph, "multiply", found, graph_integer(graph, step)),
        step - 1};
}

/* The last bracket may reach past the table, whose last element then stands for the rest. */
static struct node *halve(struct graph *graph, struct node *x, struct node *v, int side,
                          struct bracket bracket)
{
    struct node *below = bracket.below, *count = graph_integer(graph, x->dims[0]);
    for (int64_t half; below && bracket.left > 0; bracket.left -= half) {
        struct node *step = graph_integer(graph, half = max64(bracket.left / 2, 1));
        struct node *further = FORMULA(graph, "minimum(below + step, n)", {"below", below},
                                       {"step", step}, {"n", count});
        struct node *probe = index_take(graph, x, parse_unary(graph, "x - 1", further), 0);
        below = FORMULA(graph, "where(passes, further, below)",
                        {"passes", FORMULA(graph, precedes[side], {"x", probe}, {"v", v})},
                        {"below", below}, {"further", further});
    }
    return below;
}

struct node *build_searchsorted(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0], *v = call->args[1], *found;
    const int side = (int)call->numbers[2];
    if (x->rank != 1)
        return graph_blame(graph, x, "searchsorted: it searches a vector, not shape %s",
                           SHAPE_TEXT(x));
    if (x->dims[0] == 0 || node_count(v) == 0)
        return view_zeros(graph, TNSR_I64, SHAPE_OF(v));
    /* Both may be read many times, so costly ones are stored, and a table that is read all over. */
    x = axes_rename(graph, graph->stager->keep(graph, x, node_count(v) > x->dims[0] / 64), NULL);
    v = axes_strip(graph, v->rank ? v : view_flatten(graph, v));
    if (!x || !v)
        return NULL;
    if (x->dims[0] <= (graph->is_for_vulkan ? 24 : 4)) {
        found = compare_with_each(graph, x, v, side);
    } else {
        v = graph->stager->keep(graph, v, false);
        found = v ? halve(graph, x, v, side, search_in_memory(graph, x, v, side)) : NULL;
    }
    return axes_copy(view_reshape(graph, found, SHAPE_OF(call->args[1])), call->args[1]);
}
