/* Builds the gathers for subscripts that hold indices or a mask. */
#include "expr/indexing.h"

#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/align.h"
#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/parse.h"
#include "expr/values.h"

/* As i64, from 0 up to the extent, which is checked as they are computed. */
static struct node *positions(struct graph *graph, struct node *indices, int64_t extent)
{
    if (!indices)
        return NULL;
    if (node_count(indices) == 0)
        return view_zeros(graph, TNSR_I64, SHAPE_OF(indices));
    if (!dtype_is_integer(indices->dtype))
        return graph_blame(graph, indices, "an index must be a whole number, not %s",
                           dtype_name(indices->dtype));
    if (extent == 0) {
        (void)fail_data(graph->error, "any index is out of range for an axis of 0 elements");
        return NULL;
    }
    struct node *at = cast_to_compute_type(graph, indices,
                                           indices->stored_type == TNSR_U64 ? TNSR_U64 : TNSR_I64);
    if (at && (at->low < -extent || at->high >= extent))
        at = cast_check(graph, OP_CHECK, at, at->stored_type == TNSR_U64 ? 0 : -extent, extent - 1,
                        (struct check_reason){CHECK_INDEX});
    if (at && at->low < 0)
        at = FORMULA(graph, "where(i < 0, i + n, i)", {"i", graph_retype(graph, at, TNSR_I64)},
                     {"n", graph_integer(graph, extent)});
    return cast_to_compute_type(graph, at, TNSR_I64);
}

/* Whether computing it apart from the rest of the graph repeats no costly work. */
static bool is_light(const struct node *node)
{
    enum { DEEPEST = 6 };
    bool is = node->depth <= DEEPEST && node->kind < NODE_FOLD;
    for (int i = 0; is && i < node->arg_count; i++)
        is = is_light(node->args[i]);
    return is;
}

/* A vector that is read all over is held in memory. Its positions are then computed in the
 * pass that needs them, where a gather would have them stored first. That outweighs even a costly
 * vector's own pass, if they are many times its length. */
static bool suits_lookup(struct graph *graph, const struct node *x, const struct node *at)
{
    return !graph->is_for_vulkan && x->rank == 1 && !x->axes && at->kind != NODE_CONSTANT &&
           node_count(at) >= max64(LEAST_LOOKUPS, x->dims[0] / 16) &&
           (is_light(x) || x->dims[0] <= node_count(at) / 8) &&
           x->dims[0] * dtype_size(x->stored_type) <= graph->stager->memory(graph) / 2;
}

static struct node *look_up(struct graph *graph, struct node *x, struct node *at)
{
    if (!graph->stager->keep_reductions(graph, x, node_count(at) / 8))
        return NULL;
    const struct gufunc gufunc = {
        .op = GUFUNC_TAKE, .table = graph->stager->hold(graph, x), .table_count = x->dims[0]};
    at = gufunc.table ? axes_strip(graph, at) : NULL;
    struct node *node = apply_gufunc(graph, gufunc, &(struct shape){0}, &at, 1);
    if (!node)
        return NULL;
    node_type_like(node, x);
    node->stored_type = x->stored_type;
    node->quantity = x->quantity;
    return graph_finish(graph, node);
}

static struct node *take_positions(struct graph *graph, struct node *x, struct node *at, int axis,
                                   bool rises)
{
    if (!x || !at)
        return NULL;
    if (!rises && suits_lookup(graph, x, at))
        return look_up(graph, x, at);
    struct axis_map maps[TNSR_MAX_RANK];
    struct shape listed = node_shape(x), shape = shape_make(axis, x->dims);
    if (x->rank - 1 + at->rank > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    for (int i = 0; i < x->rank; i++)
        maps[i] = axis_map_plain(i);
    maps[axis].kind = rises ? MAP_LISTED_RISING : MAP_LISTED;
    listed.dims[axis] = node_count(at);
    for (int i = 0; i < at->rank; i++)
        shape.dims[shape.rank++] = at->dims[i];
    for (int i = axis + 1; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    struct node *list = view_flatten(graph, at);
    return list ? view_reshape(
                      graph, view_gather(graph, x, list, &listed, (struct gathering){maps}), &shape)
                : NULL;
}

struct node *index_take(struct graph *graph, struct node *x, struct node *indices, int axis)
{
    return x ? take_positions(graph, x, positions(graph, indices, x->dims[axis]), axis, false)
             : NULL;
}

static struct node *find_nonzero(struct graph *graph, struct node *x, const char *name)
{
    struct node *mask = view_flatten(graph, x ? cast_to_dtype(graph, x, TNSR_BOOL) : NULL);
    if (!mask || mask->kind != NODE_CONSTANT)
        return mask ? graph->stager->find(graph, mask, name) : NULL;
    struct shape found = {1};
    int64_t *at = graph_alloc(graph, mask->dims[0], sizeof *at);
    for (int64_t i = 0; at && i < mask->dims[0]; i++)
        if (((const uint8_t *)mask->data)[i])
            at[found.dims[0]++] = i;
    struct node *list = graph_constant(graph, TNSR_I64, &found, at);
    if (list && x)
        list->literal = x->literal;
    return list;
}

struct node *index_select(struct graph *graph, struct node *x, struct node *mask, const char *name)
{
    return take_positions(graph, x, find_nonzero(graph, mask, name), 0, true);
}

/* Makes None and whole numbers basic items, and lists tensors. */
static bool settle_items(struct graph *graph, struct slice_item *items, int count)
{
    for (int i = 0; i < count; i++) {
        struct shape number;
        if (items[i].kind != SLICE_NODE)
            continue;
        if (node_is_none(items[i].node)) {
            items[i].kind = SLICE_NEW_AXIS;
            continue;
        }
        struct node *node = value_as_tensor(graph, items[i].node);
        if (!node)
            return false;
        items[i].node = node;
        if (node->rank > 0 || (node->kind != NODE_CONSTANT && node->dtype != TNSR_BOOL))
            continue;
        if (node->dtype == TNSR_BOOL || !graph_read_integers(graph, node, "", &number))
            return graph_blame(graph, node, "an index must be a whole number");
        items[i].kind = SLICE_INDEX;
        items[i].start = number.dims[0];
    }
    return true;
}

/* In NumPy, numbers beside a list count as lists. If a range comes between them, the list's axes go
 * first in the result. */
static bool goes_first(const struct slice_item *items, int count)
{
    int groups = 0;
    for (int i = 0, was_index = false; i < count; i++) {
        const bool is_index = items[i].kind == SLICE_INDEX || items[i].kind == SLICE_NODE;
        groups += is_index && !was_index;
        was_index = is_index;
    }
    return groups > 1;
}

/* How many axes of the slice's result an item stands for, unless it is an ellipsis. */
static int span_of(const struct slice_item *item)
{
    if (item->kind == SLICE_NODE)
        return item->node->dtype == TNSR_BOOL ? item->node->rank : 1;
    return item->kind == SLICE_RANGE || item->kind == SLICE_NEW_AXIS;
}

static struct node *fit_mask(struct graph *graph, const struct node *x, struct node *mask, int axis)
{
    if (graph->formula_depth == 0)
        mask = align_to(graph, x, axis, mask);
    if (mask &&
        !shape_equal(SHAPE_OF(mask), (struct shape[]){shape_make(mask->rank, x->dims + axis)}))
        return graph_blame(graph, mask, "a mask of shape %s does not fit axes of shape %s",
                           SHAPE_TEXT(mask), dims_format(mask->rank, x->dims + axis).text);
    return mask;
}

/* Takes in one more tensor, which picks from the region's axes from `axis` on. */
static bool add_index(struct graph *graph, struct picking *p, struct node *index, int axis,
                      bool is_alone)
{
    const int span = index->dtype == TNSR_BOOL ? index->rank : 1;
    const int64_t extent = dims_count(span, p->region->dims + axis);
    struct node *at;
    for (int i = 0; i < span; i++)
        p->from.dims[p->from.rank++] = axis + i;
    if (index->dtype == TNSR_BOOL && is_alone) {
        p->mask = fit_mask(graph, p->region, index, axis);
        return p->mask != NULL;
    }
    if (index->dtype == TNSR_BOOL)
        at = find_nonzero(graph, fit_mask(graph, p->region, index, axis), "a mask");
    else
        at = positions(graph, index, extent);
    if (at && p->at && graph->formula_depth == 0)
        at = align_with(graph, p->at, at);
    if (at && p->at) {
        if (!graph_broadcast_shapes(graph, (struct shape[]){node_shape(p->at)}, at->rank,
                                    at->dims)) {
            graph->culprit = index;
            return false;
        }
        at = FORMULA(graph, "i64(before) * n + i", {"before", p->at},
                     {"n", graph_integer(graph, extent)}, {"i", at});
    }
    p->at = cast_to_compute_type(graph, at, TNSR_I64);
    return p->at != NULL;
}

bool index_part(struct graph *graph, struct node *x, struct slice_item *items, int count,
                struct picking *p)
{
    int tensors = 0, spanned = 0;
    if (!x || !settle_items(graph, items, count))
        return false;
    for (int i = 0; i < count; i++) {
        tensors += items[i].kind == SLICE_NODE;
        spanned += span_of(&items[i]);
    }
    *p = (struct picking){graph_alloc(graph, count + spanned, sizeof *p->slice),
                          .goes_first = goes_first(items, count)};
    for (int i = 0; p->slice && i < count; i++) {
        if (items[i].kind != SLICE_NODE)
            p->slice[p->slice_count++] = items[i];
        for (int k = 0; items[i].kind == SLICE_NODE && k < span_of(&items[i]); k++)
            p->slice[p->slice_count++] = (struct slice_item){SLICE_RANGE, .step = 1};
    }
    p->region = p->slice ? view_slice(graph, x, p->slice, p->slice_count) : NULL;
    if (!p->region || tensors == 0)
        return p->region != NULL;
    for (int i = 0, axis = 0; i < count; i++) {
        if (items[i].kind == SLICE_NODE && !add_index(graph, p, items[i].node, axis, tensors == 1))
            return false;
        axis += items[i].kind == SLICE_ELLIPSIS ? p->region->rank - spanned : span_of(&items[i]);
    }
    for (; p->to.rank < p->from.rank; p->to.rank++)
        p->to.dims[p->to.rank] = p->from.dims[0] + p->to.rank;
    if (!shape_equal(&p->from, &p->to))
        p->region = view_move_axes(graph, p->region, &p->from, &p->to);
    return p->region != NULL;
}

struct node *index_apply(struct graph *graph, struct node *x, struct slice_item *items, int count)
{
    struct picking p;
    if (!index_part(graph, x, items, count, &p))
        return NULL;
    if (p.from.rank == 0)
        return p.region;
    const int axis = (int)p.to.dims[0];
    struct shape merged = shape_make(axis, p.region->dims);
    merged.dims[merged.rank++] = dims_count(p.to.rank, p.region->dims + axis);
    for (int i = axis + p.to.rank; i < p.region->rank; i++)
        merged.dims[merged.rank++] = p.region->dims[i];
    struct node *table = p.to.rank > 1 ? view_reshape(graph, p.region, &merged) : p.region,
                *at = p.mask ? find_nonzero(graph, p.mask, "a mask") : p.at,
                *taken = take_positions(graph, table, at, axis, p.mask != NULL);
    if (!taken || !p.goes_first)
        return taken;
    struct shape from = {at->rank}, to = from;
    for (int i = 0; i < from.rank; i++)
        from.dims[i] = axis + (to.dims[i] = i);
    return view_move_axes(graph, taken, &from, &to);
}

struct node *build_take(struct graph *graph, struct call *call)
{
    struct node *x = node_is_none(call->args[2]) || call->args[0]->rank == 0
                         ? view_flatten(graph, call->args[0])
                         : call->args[0];
    const int axis = x ? call_axis(graph, call, 2, x->rank) : -1;
    return axis < 0 ? NULL : index_take(graph, x, call->args[1], axis);
}

/* It takes from the flattened tensor, with the axis last, so that a row's elements lie together. */
struct node *build_take_along_axis(struct graph *graph, struct call *call)
{
    struct node *x = node_is_none(call->args[2]) ? view_flatten(graph, call->args[0])
                                                 : call->args[0],
                *indices = call->args[1];
    const int axis = x ? call_axis(graph, call, 2, x->rank) : -1;
    if (axis < 0)
        return NULL;
    if (indices->rank != x->rank || indices->dtype == TNSR_BOOL)
        return graph_blame(
            graph, indices,
            "take_along_axis: the indices must be integers, with as many axes as shape %s",
            SHAPE_TEXT(x));
    struct shape rows = node_shape(x);
    rows.dims[axis] = 1;
    struct node *row = view_reshape(graph, graph_index(graph, shape_count(&rows)), &rows);
    graph->culprit = indices;
    struct node *flat =
        FORMULA(graph, "row * n + i", {"row", row}, {"n", graph_integer(graph, x->dims[axis])},
                {"i", positions(graph, indices, x->dims[axis])});
    const int last = x->rank - 1;
    struct node *taken = take_positions(
        graph, view_flatten(graph, view_move_axis(graph, x, axis, last)),
        view_move_axis(graph, cast_to_compute_type(graph, flat, TNSR_I64), axis, last), 0, false);
    return view_move_axis(graph, taken, last, axis);
}

struct node *build_flatnonzero(struct graph *graph, struct call *call)
{
    return find_nonzero(graph, call->args[0], graph->caller);
}

struct node *build_argwhere(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0], *found = find_nonzero(graph, x, "argwhere");
    int64_t *strides = graph_alloc(graph, x->rank, sizeof *strides);
    if (!strides)
        return NULL;
    dims_strides(x->rank, x->dims, strides);
    const struct shape each = {1, {x->rank}};
    return FORMULA(graph, "found[:, None] // strides % extents", {"found", found},
                   {"strides", graph_constant(graph, TNSR_I64, &each, strides)},
                   {"extents", graph_constant(graph, TNSR_I64, &each, x->dims)});
}
