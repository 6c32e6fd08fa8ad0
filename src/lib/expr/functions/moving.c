/* Work over windows that need not visit each element of each: moving sums and extremes, which cost
 * the same at any width, and correlations, which go along one axis after another. */
#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"

enum { MOST_NODES = 64 };

/* How a fold's operand is made of windows. The arrays are by the operand's axes. */
struct windows {
    struct graph *graph;
    const struct node *fold;
    int visited;
    bool is_known;
    bool has_failed; /* a node could not be made, as opposed to there being no windows */
    int64_t widths[TNSR_MAX_RANK], steps[TNSR_MAX_RANK];
    int within[TNSR_MAX_RANK]; /* the folded axis that runs within the window, or -1 */
    struct shape span;         /* of the table under the windows */
};

static struct node *made(struct windows *w, struct node *node)
{
    w->has_failed |= !node;
    return node;
}

/* Reads one axis of a gather, which the fold's operand sees at that coordinate. `table` has a
 * coordinate for each axis of the gather's table, and `within` the folded axis of its window. */
static bool read_axis(const struct windows *w, const struct node *gather, int index,
                      struct coordinate at, struct coordinate *table, int *within)
{
    const struct axis_map *map = &gather->gathering->maps[index];
    const int axis = __builtin_ctz(map->feeds);
    if (__builtin_popcount(map->feeds) != 1 || map->kind != MAP_COMPUTED || map->start != 0 ||
        map->step != 1 || map->divisor != 1 || map->edge != EDGE_NEVER)
        return false;
    table[axis].start += at.start;
    if (at.axis < 0 || w->fold->args[0]->dims[at.axis] == 1) {
        if (at.axis >= 0 && !map->is_window)
            table[axis] = (struct coordinate){at.axis, table[axis].start, 1};
        return true;
    }
    if (map->is_window != (w->fold->folded >> at.axis & 1) ||
        (map->is_window && (at.step != 1 || within[axis] >= 0)))
        return false;
    if (map->is_window)
        within[axis] = at.axis;
    else
        table[axis] = (struct coordinate){at.axis, table[axis].start, at.step};
    return true;
}

/* The part of a gather's table that lies under the windows; or NULL, if they are not as the others.
 */
static struct node *table_of(struct windows *w, const struct node *gather,
                             const struct coordinate *at)
{
    const struct node *x = w->fold->args[0];
    struct node *table = gather->args[0];
    struct coordinate coordinates[TNSR_MAX_RANK];
    struct windows own = {.span = node_shape(w->fold)};
    int within[TNSR_MAX_RANK];
    int64_t length = 1;
    for (int i = 0; i < TNSR_MAX_RANK; i++) {
        coordinates[i] = (struct coordinate){-1};
        own.within[i] = within[i] = -1;
        own.widths[i] = own.steps[i] = 1;
    }
    for (int i = 0; i < gather->rank; i++)
        if (!read_axis(w, gather, i, at[i], coordinates, within))
            return NULL;
    for (int i = 0; i < table->rank; i++) {
        const int axis = coordinates[i].axis;
        if (within[i] < 0)
            continue;
        if (axis < 0 || coordinates[i].step < 1)
            return NULL;
        own.within[axis] = within[i];
        own.steps[axis] = coordinates[i].step;
        own.widths[axis] = x->dims[within[i]];
        own.span.dims[axis] = (x->dims[axis] - 1) * own.steps[axis] + own.widths[axis];
        length *= own.widths[axis];
        coordinates[i].step = 1;
    }
    if (length != w->fold->fold->length ||
        (w->is_known && (memcmp(own.within, w->within, sizeof own.within) != 0 ||
                         memcmp(own.steps, w->steps, sizeof own.steps) != 0)))
        return NULL;
    *w = (struct windows){w->graph, w->fold, w->visited, true, .span = own.span};
    COPY_ITEMS(w->widths, own.widths, TNSR_MAX_RANK);
    COPY_ITEMS(w->steps, own.steps, TNSR_MAX_RANK);
    COPY_ITEMS(w->within, own.within, TNSR_MAX_RANK);
    return made(w, view_at(w->graph, table, &w->span, coordinates));
}

/* Element-wise work on windows is windows of that work on their table. This gives that table, or
 * NULL. The node is seen at those coordinates. */
static struct node *beneath_windows(struct windows *w, struct node *node,
                                    const struct coordinate *at)
{
    struct coordinate below[TNSR_MAX_RANK];
    struct node *args[3];
    if (++w->visited > MOST_NODES)
        return NULL;
    if (node->kind == NODE_GATHER)
        return node->rank > node->args[0]->rank ? table_of(w, node, at) : NULL;
    if (node->kind == NODE_VIEW) {
        for (int i = 0; i < node->args[0]->rank; i++)
            below[i] = coordinate_through(node->view[i], at);
        return beneath_windows(w, node->args[0], below);
    }
    if (node->kind != NODE_MAP || op_is_check(node->op))
        return NULL;
    bool has_windows = false;
    for (int k = 0; k < node->arg_count; k++) {
        struct node *arg = node->args[k];
        for (int i = 0, skipped = node->rank - arg->rank; i < arg->rank; i++)
            below[i] =
                arg->dims[i] == node->dims[skipped + i] ? at[skipped + i] : (struct coordinate){-1};
        args[k] = arg->rank == 0 ? arg : beneath_windows(w, arg, below);
        has_windows |= arg->rank > 0;
        if (!args[k])
            return NULL;
    }
    struct node *map = has_windows
                           ? graph_map(w->graph, node->op, node->stored_type, node->arg_count, args)
                           : NULL;
    if (map) {
        map->low = node->low;
        map->high = node->high;
    }
    return has_windows ? made(w, graph_finish(w->graph, map)) : NULL;
}

/* The kernel converts as it reads, so that the table may be read where it lies. */
static struct node *without_widening(struct node *x)
{
    for (; x->kind == NODE_MAP && x->op == OP_CONVERT; x = x->args[0]) {
        const tnsr_dtype from = x->args[0]->stored_type, to = x->stored_type;
        const bool is_exact =
            dtype_is_integer(from) && to == TNSR_F32 && typing_magnitude(x->args[0]) <= 0x1p24L;
        if (to != dtype_compute_type(from) && to != TNSR_F64 && !is_exact)
            break;
    }
    return x;
}

/* Whether a gather can take the view's place: it keeps each axis, in its order. */
static bool is_box(const struct node *x)
{
    bool is = x->kind == NODE_VIEW && node_count(x) <= node_count(x->args[0]);
    for (int i = 0, last = -1; is && i < x->args[0]->rank; last = x->view[i++].axis)
        is = x->view[i].axis > last && x->view[i].step > 0;
    return is;
}

/* Its operand is a gather, which the planner always gives a store, so that tiles can overlap. The
 * table must be no constant. */
static struct node *slide(struct graph *graph, struct gufunc gufunc, struct node *table,
                          const int64_t *widths, tnsr_dtype stored_type)
{
    struct node *x = without_widening(table), *inner = is_box(x) ? x->args[0] : x;
    struct axis_map maps[TNSR_MAX_RANK];
    struct shape span = {inner->rank}, counts = {inner->rank}, shape = node_shape(x);
    for (int i = 0; i < inner->rank; i++) {
        const struct coordinate at = inner == x ? (struct coordinate){i, 0, 1} : x->view[i];
        maps[i] = (struct axis_map){1U << i, at.start, at.step, 1, EDGE_NEVER};
        span.dims[i] = x->dims[at.axis];
        counts.dims[i] = shape.dims[at.axis] -= widths[at.axis] - 1;
    }
    struct node *operand = view_gather(graph, inner, NULL, &span, (struct gathering){maps}),
                *node = apply_gufunc(graph, gufunc, &counts, &operand, 1);
    if (node)
        node_set_type(node, stored_type);
    return view_reshape(graph, node, &shape);
}

/* The margins of a huge box would outweigh any tile, so its last axis has a pass of its own. */
static struct node *slide_in_turn(struct graph *graph, struct gufunc gufunc, struct node *table,
                                  const int64_t *widths, tnsr_dtype stored_type)
{
    enum { LARGEST_BOX = 1 << 19 };
    int64_t first[TNSR_MAX_RANK] = {0}, rest[TNSR_MAX_RANK] = {0};
    int last = 0;
    for (int i = 0; i < table->rank; i++) {
        last = widths[i] > 1 ? i : last;
        first[i] = 1;
        rest[i] = widths[i];
    }
    first[last] = widths[last];
    rest[last] = 1;
    if (dims_count(table->rank, widths) <= LARGEST_BOX || dims_count(table->rank, rest) == 1)
        return slide(graph, gufunc, table, widths, stored_type);
    const bool adds_floats = gufunc.op <= GUFUNC_WINDOW_MEAN && dtype_is_float(stored_type);
    table = slide(graph, gufunc, table, first, adds_floats ? TNSR_F64 : stored_type);
    return table ? slide_in_turn(graph, gufunc, table, rest, stored_type) : NULL;
}

/* The stored result, with a fold's types and axes. */
static struct node *in_place_of(const struct node *fold, struct node *node)
{
    if (node)
        node_type_like(node, fold);
    return axes_copy(node, fold);
}

struct node *fold_as_moving(struct graph *graph, struct node *fold)
{
    static const enum gufunc_op ops[FOLD_COUNT] = {[FOLD_SUM] = GUFUNC_WINDOW_SUM,
                                                   [FOLD_SMALL_SUM] = GUFUNC_WINDOW_SUM,
                                                   [FOLD_MEAN] = GUFUNC_WINDOW_MEAN,
                                                   [FOLD_MIN] = GUFUNC_WINDOW_MIN,
                                                   [FOLD_MAX] = GUFUNC_WINDOW_MAX};
    if (!fold || fold->kind != NODE_FOLD || !ops[fold->fold->op] || graph->is_for_vulkan ||
        node_count(fold) == 0)
        return fold;
    struct coordinate at[TNSR_MAX_RANK];
    struct windows w = {graph, fold};
    for (int i = 0; i < fold->rank; i++)
        at[i] = (struct coordinate){i, 0, 1};
    struct node *table = beneath_windows(&w, fold->args[0], at);
    if (!table)
        return w.has_failed ? NULL : fold;
    /* Windows that overlap little are as quick to fold, and then none is computed in vain. */
    enum { LEAST_OVERLAP = 4 };
    if (node_count(fold->args[0]) / LEAST_OVERLAP < shape_count(&w.span) &&
        node_count(fold) < shape_count(&w.span) / 2)
        return fold;
    if (fold->fold->length == 1 || table->kind == NODE_CONSTANT ||
        !shape_equal(SHAPE_OF(table), &w.span))
        return fold;
    for (int i = 0; i < fold->rank; i++)
        at[i].step = w.steps[i];
    struct node *all = slide_in_turn(graph, (struct gufunc){.op = ops[fold->fold->op]}, table,
                                     w.widths, fold->stored_type);
    return in_place_of(fold, view_at(graph, all, SHAPE_OF(fold), at));
}

/* The sums of each window times weights, with a vector of those for each axis. The result is
 * shorter than x, as only whole windows count. */
struct node *build_correlation(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    struct node *const *weights = call->args[1]->items;
    const struct shape *axes = &call->integers[2];
    const tnsr_dtype dtype = typing_promote_to_float(x, weights[0]);
    int64_t widths[TNSR_MAX_RANK] = {0}, total = 0;
    if (!call_axis_list(graph, call, 2, x->rank))
        return NULL;
    if (graph->is_for_vulkan || x->kind == NODE_CONSTANT || dtype_is_complex(x->dtype) ||
        dtype_is_complex(weights[0]->dtype) ||
        (dtype_is_integer(x->dtype) && dtype_is_integer(weights[0]->dtype)))
        return build_definition(graph, call);
    const tnsr_dtype compute_type = typing_float_type(graph, dtype, x, weights[0]);
    for (int k = 0; k < axes->rank; k++)
        total += weights[k]->dims[0];
    double *numbers = graph_alloc(graph, total, sizeof *numbers), *next = numbers;
    for (int axis = 0; numbers && x && axis < x->rank; axis++) {
        int k = 0;
        while (k < axes->rank && axes->dims[k] != axis)
            k++;
        widths[axis] = k < axes->rank ? weights[k]->dims[0] : 1;
        if (k < axes->rank && widths[axis] == 1)
            x = FORMULA(graph, "x * w[0]", {"x", x}, {"w", weights[k]});
        if (widths[axis] > 1 &&
            !graph->stager->read(graph, cast_to_compute_type(graph, weights[k], TNSR_F64), next,
                                 NULL))
            return NULL;
        next += widths[axis] > 1 ? widths[axis] : 0;
    }
    if (!numbers || !x || next == numbers)
        return numbers ? x : NULL;
    struct node *table = cast_to_compute_type(graph, x, compute_type);
    struct node *node =
        table ? slide(graph, (struct gufunc){.op = GUFUNC_CORRELATE, .numbers = numbers}, table,
                      widths, compute_type)
              : NULL;
    if (node) {
        node->dtype = dtype;
        node->literal = x->literal && weights[0]->literal;
        node->floats_alone = false;
    }
    return node;
}
