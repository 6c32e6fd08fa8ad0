/* Nodes that move elements without changing them. */
#ifndef TNSR_EXPR_VIEWS_H
#define TNSR_EXPR_VIEWS_H

#include "expr/graph.h"
#include "tensor/layout.h"

/* One item between the brackets of NumPy's basic indexing. */
struct slice_item {
    enum { SLICE_INDEX, SLICE_RANGE, SLICE_ELLIPSIS, SLICE_NEW_AXIS, SLICE_NODE } kind;
    bool has_start, has_stop;
    int64_t start, stop, step;
    struct node *node; /* of SLICE_NODE, which only index_apply takes */
};

struct node *view_slice(struct graph *graph, struct node *node, const struct slice_item *items,
                        int count);
/* What that view would be: its shape, and a coordinate for each of the node's axes. */
bool view_resolve_slice(struct graph *graph, const struct node *node,
                        const struct slice_item *items, int count, struct shape *shape,
                        struct coordinate *coordinates);
/* Where a view's operand is seen along one axis, when the view's own axes are seen at `outer`. */
static inline struct coordinate coordinate_through(struct coordinate own,
                                                   const struct coordinate *outer)
{
    if (own.axis < 0)
        return (struct coordinate){-1, own.start, 0};
    const struct coordinate at = outer[own.axis];
    return (struct coordinate){at.axis, own.start + at.start * own.step, at.step * own.step};
}

struct node *view_at(struct graph *graph, struct node *node, const struct shape *shape,
                     const struct coordinate *coordinates);
/* [start, stop) of one axis. */
struct node *view_range(struct graph *graph, struct node *node, int axis, int64_t start,
                        int64_t stop);
/* Puts an axis of extent 1 at that place in the result. */
struct node *view_new_axis(struct graph *graph, struct node *node, int64_t axis);
/* `axes` may be NULL to reverse them. */
struct node *view_permute(struct graph *graph, struct node *node, const struct shape *axes);
/* Moves the axes `from` to the places `to`; the others keep their order. None is negative. */
struct node *view_move_axes(struct graph *graph, struct node *node, const struct shape *from,
                            const struct shape *to);
struct node *view_move_axis(struct graph *graph, struct node *node, int from, int to);
/* `list` is NULL unless one of the maps is listed. The maps are copied. */
struct node *view_gather(struct graph *graph, struct node *table, struct node *list,
                         const struct shape *shape, struct gathering gathering);
/* One extent may be -1. */
struct node *view_reshape(struct graph *graph, struct node *node, const struct shape *shape);
/* Drops those of the axes that have extent 1. */
struct node *view_squeeze(struct graph *graph, struct node *node, uint32_t axes);
struct node *view_flatten(struct graph *graph, struct node *node);
struct node *view_broadcast(struct graph *graph, struct node *node, const struct shape *shape);
struct node *view_zeros(struct graph *graph, tnsr_dtype dtype, const struct shape *shape);
/* The operands must have one stored type. */
struct node *view_concat(struct graph *graph, int count, struct node *const *nodes, int64_t axis);
/* Keeps the flat prefix, and pads with zeros. */
struct node *view_resize(struct graph *graph, struct node *node, const struct shape *shape);
/* `channels` is read when `from` is blocked, and is set to the logical channel count. */
struct node *view_layout(struct graph *graph, struct node *node, const struct layout *from,
                         const struct layout *to, int64_t *channels);

#endif
