/* x[...] = value, as a new value of x: each element is chosen from the old x or from the value,
 * which is first spread to where it belongs. So it streams, as any other element-wise work does. */
#include "base/sizes.h"
#include "expr/axes/align.h"
#include "expr/axes/axes.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/indexing.h"
#include "expr/parse.h"
#include "expr/values.h"

/* Gives the value the part's rank. An extent of -1 in the part is not known yet. */
static struct node *fit_value(struct graph *graph, struct node *value, const struct shape *part)
{
    struct shape fitted = {part->rank};
    bool fits = true;
    for (int back = 1; value && back <= max64(part->rank, value->rank); back++) {
        const int64_t own = back <= value->rank ? value->dims[value->rank - back] : 1,
                      wanted = back <= part->rank ? part->dims[part->rank - back] : 1;
        fits &= own == 1 || own == wanted || wanted < 0;
        if (back <= part->rank)
            fitted.dims[part->rank - back] = own;
    }
    if (value && !fits)
        return graph_fail(graph, "a value of shape %s does not fit a part of shape %s",
                          SHAPE_TEXT(value), SHAPE_TEXT(part));
    return view_reshape(graph, value, &fitted);
}

/* Gives a tensor axes of extent 1, so that its own begin at `axis` of `rank`. */
static struct node *line_up(struct graph *graph, struct node *node, int axis, int rank)
{
    while (node && axis + node->rank < rank)
        node = view_new_axis(graph, node, node->rank);
    return node;
}

/* Stretches an axis of the value over `extent` positions, so that its element i lies at start +
 * step * i. */
static struct node *spread_axis(struct graph *graph, struct node *value, int axis,
                                struct coordinate at, int64_t extent)
{
    struct axis_map maps[TNSR_MAX_RANK];
    struct shape shape = node_shape(value);
    for (int i = 0; i < shape.rank; i++)
        maps[i] = axis_map_plain(i);
    if (at.step > 1) {
        maps[axis].divisor = at.step;
        shape.dims[axis] *= at.step;
        value = view_gather(graph, value, NULL, &shape, (struct gathering){maps});
    }
    maps[axis] = (struct axis_map){1U << axis, -at.start, 1, 1, EDGE_NEAREST};
    shape.dims[axis] = extent;
    return view_gather(graph, value, NULL, &shape, (struct gathering){maps});
}

static struct node *assign_slice(struct graph *graph, struct node *x, const struct picking *p,
                                 struct node *value)
{
    struct coordinate at[TNSR_MAX_RANK];
    struct shape part, placed = {x->rank};
    if (!view_resolve_slice(graph, x, p->slice, p->slice_count, &part, at))
        return NULL;
    value = fit_value(graph, value, &part);
    if (!value || shape_count(&part) == 0)
        return value ? view_slice(graph, x, NULL, 0) : NULL;
    for (int i = 0; i < x->rank; i++)
        placed.dims[i] = at[i].axis < 0 ? 1 : value->dims[at[i].axis];
    value = view_reshape(graph, value, &placed);

    struct node *inside = NULL;
    for (int i = 0; value && i < x->rank; i++) {
        const int64_t count = at[i].axis < 0 ? 1 : part.dims[at[i].axis];
        if (at[i].step < 0) {
            at[i] = (struct coordinate){i, at[i].start + (count - 1) * at[i].step, -at[i].step};
            value =
                FORMULA(graph, "flip(x, axis)", {"x", value}, {"axis", graph_integer(graph, i)});
        }
        if (!value || count == x->dims[i])
            continue;
        struct node *hit = FORMULA(
            graph, "i = arange(n) - start; (i >= 0) & (i < count * step) & (i % step == 0)",
            {"n", graph_integer(graph, x->dims[i])}, {"start", graph_integer(graph, at[i].start)},
            {"step", graph_integer(graph, max64(at[i].step, 1))},
            {"count", graph_integer(graph, count)});
        hit = line_up(graph, hit, i, x->rank);
        inside = inside ? FORMULA(graph, "a & b", {"a", inside}, {"b", hit}) : hit;
        if (!inside)
            return NULL;
        if (placed.dims[i] > 1)
            value = spread_axis(graph, value, i, at[i], x->dims[i]);
    }
    if (!inside)
        return view_broadcast(graph, value, SHAPE_OF(x));
    return FORMULA(graph, "where(inside, value, x)", {"inside", inside}, {"value", value},
                   {"x", x});
}

/* For each place among the picked axes, which of the picks goes there, counted from 1; or 0. Where
 * several do, it is the last, as in NumPy. */
static struct node *find_owners(struct graph *graph, const struct picking *p,
                                const struct shape *places, bool varies)
{
    struct node *at = view_flatten(graph, p->at), *weights = NULL;
    if (at && varies) {
        struct node *order =
            graph->stager->keep(graph, parse_unary(graph, "argsort(x)", at), false);
        at = graph->stager->keep(graph, FORMULA(graph, "at[order]", {"at", at}, {"order", order}),
                                 true);
        weights = FORMULA(graph, "where(concat([at[1:] != at[:-1], [true]]), order + 1, 0)",
                          {"at", at}, {"order", order});
        if (!weights)
            return NULL;
    }
    return view_reshape(
        graph,
        cast_to_compute_type(
            graph,
            parse_unary(graph, "i64(x)",
                        at ? apply_tally(graph, at, weights, shape_count(places)) : NULL),
            TNSR_I64),
        places);
}

/* Replaces `count` extents from `axis` on by those of another shape. */
static bool splice(struct graph *graph, struct shape *out, const struct node *node, int axis,
                   int count, const struct shape *with)
{
    if (node->rank - count + with->rank > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    *out = shape_make(axis, node->dims);
    for (int i = 0; i < with->rank; i++)
        out->dims[out->rank++] = with->dims[i];
    for (int i = axis + count; i < node->rank; i++)
        out->dims[out->rank++] = node->dims[i];
    return true;
}

/* The value, with the picks along one axis at the place of the picked ones. That has extent 1 where
 * all get the same. */
static struct node *value_by_pick(struct graph *graph, const struct picking *p, struct node *value)
{
    const int axis = (int)p->to.dims[0];
    const struct shape picks = p->mask ? (struct shape){1, {-1}} : node_shape(p->at);
    struct shape part, own = {picks.rank}, first = {picks.rank};
    if (!splice(graph, &part, p->region, axis, p->to.rank, &picks))
        return NULL;
    for (int i = 0; i < picks.rank; i++)
        own.dims[i] = axis + (first.dims[i] = i);
    if (p->goes_first) {
        COPY_ITEMS(part.dims, picks.dims, picks.rank);
        COPY_ITEMS(part.dims + picks.rank, p->region->dims, axis);
    }
    value = fit_value(graph, value, &part);
    value = p->goes_first ? view_move_axes(graph, value, &first, &own) : value;
    if (!value || p->mask)
        return value;
    if (dims_count(picks.rank, value->dims + axis) != 1)
        value = splice(graph, &part, value, axis, picks.rank, &picks)
                    ? view_broadcast(graph, value, &part)
                    : NULL;
    if (!value || !splice(graph, &part, value, axis, picks.rank,
                          &(struct shape){1, {dims_count(picks.rank, value->dims + axis)}}))
        return NULL;
    return view_reshape(graph, value, &part);
}

/* The new value of the region, with its axes where the slice has them. */
static struct node *assign_picked(struct graph *graph, const struct picking *p, struct node *value)
{
    const int axis = (int)p->to.dims[0];
    const struct shape places = shape_make(p->to.rank, p->region->dims + axis);
    value = value_by_pick(graph, p, value);
    if (!value)
        return NULL;
    const int64_t count = value->dims[axis];
    struct node *hit = p->mask, *owner = NULL;
    if (p->mask && count != 1) {
        hit = cast_provided(
            graph, hit,
            FORMULA(graph, "sum(mask) == n", {"mask", hit}, {"n", graph_integer(graph, count)}),
            "the value has another length than the mask has true elements");
        owner = FORMULA(graph, "reshape(minimum(cumsum(mask), n), mask.shape)", {"mask", p->mask},
                        {"n", graph_integer(graph, count)});
    } else if (!p->mask) {
        owner = find_owners(graph, p, &places, count > 1);
        hit = parse_unary(graph, "x > 0", owner);
    }
    if (count > 1)
        value = index_take(graph, value, parse_unary(graph, "maximum(x - 1, 0)", owner), axis);
    for (int i = 1; value && count == 1 && i < places.rank; i++)
        value = view_new_axis(graph, value, axis);
    if (!value)
        return NULL;
    return view_move_axes(graph,
                          FORMULA(graph, "where(hit, value, x)",
                                  {"hit", line_up(graph, hit, axis, p->region->rank)},
                                  {"value", count ? value : p->region}, {"x", p->region}),
                          &p->to, &p->from);
}

struct node *index_assign(struct graph *graph, struct node *x, struct slice_item *items, int count,
                          struct node *value)
{
    struct picking p;
    x = value_typed(graph, x);
    if (!index_part(graph, x, items, count, &p))
        return NULL;
    if (p.from.rank == 0 && graph->formula_depth == 0)
        value = align_with(graph, p.region, value);
    value = cast_for(graph, CAST_IN_EXPRESSION, value, x->dtype);
    if (value && p.from.rank > 0)
        value = assign_picked(graph, &p, value);
    struct node *result = value ? axes_copy(assign_slice(graph, x, &p, value), x) : NULL;
    if (result)
        result->quantity = x->quantity;
    return result;
}
