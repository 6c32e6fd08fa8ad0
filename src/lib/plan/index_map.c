/* Carries a loop's coordinates down through maps, views and reshapes. */
#include <assert.h>

#include "base/sizes.h"
#include "plan/planner.h"

static const struct coordinate first_element = {.axis = -1};

struct index_map index_map_of_node(const struct node *node, const struct coordinate *at)
{
    return (struct index_map){.rank = node->rank, .dims = node->dims, .at = at};
}

struct order index_map_order(const struct index_map *index_map, axis_set only)
{
    struct order order = {0};
    for (int i = 0; i < index_map->rank; i++)
        if (only & AXIS(index_map->at[i].axis))
            order_add(&order, index_map->at[i].axis);
    return order;
}

static struct coordinate compose(struct coordinate view, struct coordinate outer)
{
    return (struct coordinate){outer.axis, view.start + view.step * outer.start,
                               view.step * outer.step};
}

/* The next axis after `axis` that has more than one element, or the rank. */
static int next_long_axis(int rank, const int64_t *dims, int axis)
{
    while (++axis < rank && dims[axis] == 1)
        continue;
    return axis;
}

/* A shape that differs from the node's own only by extents of 1 is no reshape. */
static void settle_index_map(const struct node *node, struct index_map_scratch *scratch)
{
    struct coordinate own[TNSR_MAX_RANK];
    const struct index_map *index_map = &scratch->index_map;
    int seen = next_long_axis(index_map->rank, index_map->dims, -1);
    for (int i = 0; i < node->rank; i++) {
        own[i] = first_element;
        if (node->dims[i] == 1)
            continue;
        assert(seen < index_map->rank);
        if (index_map->dims[seen] != node->dims[i])
            return;
        own[i] = index_map->at[seen];
        seen = next_long_axis(index_map->rank, index_map->dims, seen);
    }
    COPY_ITEMS(scratch->at, own, node->rank);
    scratch->index_map = index_map_of_node(node, scratch->at);
}

/* Adjacent axes of a node, and those of a reshaped index map that hold the same elements. */
struct group {
    int first, last, first_seen, last_seen;
};

/* [6,4,5] seen as [2,3,20] has two groups: 6 as 2x3, and 4x5 as 20. */
static struct group group_of_axis(const struct node *node, const struct index_map *index_map,
                                  int axis)
{
    struct group group = {.last = -1, .last_seen = -1};
    while (group.last < axis) {
        group.first = group.last = next_long_axis(node->rank, node->dims, group.last);
        group.first_seen = group.last_seen =
            next_long_axis(index_map->rank, index_map->dims, group.last_seen);
        for (int64_t own = node->dims[group.first], seen = index_map->dims[group.first_seen];
             own != seen;) {
            if (own < seen)
                own *= node->dims[++group.last];
            else
                seen *= index_map->dims[++group.last_seen];
        }
    }
    return group;
}

static bool add_axis(struct index_map_scratch *scratch, int64_t extent, struct coordinate at)
{
    if (scratch->index_map.rank == TNSR_MAX_RANK)
        return false;
    scratch->dims[scratch->index_map.rank] = extent;
    scratch->at[scratch->index_map.rank++] = at;
    return true;
}

/* Adds the group that the operand's axis `*i` begins, and moves `*i` to its last axis. The operand
 * must have the group's axes side by side, and only the first may be cut, at whole rows of the new
 * shape. With x of [10,6], x[2:6] seen as [2,12] is rows 1 and 2 of x seen as [5,12]; x[1:5] is no
 * such thing, and neither is x.T. */
static bool add_group(const struct node *node, const struct coordinate *view,
                      const struct node *operand, const struct index_map *index_map, int *i,
                      struct index_map_scratch *scratch)
{
    const struct coordinate leading = view[*i];
    const struct group group = group_of_axis(node, index_map, leading.axis);
    int64_t extent = operand->dims[*i], start = leading.start;
    if (group.first == group.last && group.first_seen == group.last_seen)
        return add_axis(scratch, extent, compose(leading, index_map->at[group.first_seen]));
    if (leading.axis != group.first || leading.step != 1)
        return false;
    for (int axis = group.first;
         (axis = next_long_axis(node->rank, node->dims, axis)) <= group.last;) {
        *i = next_long_axis(operand->rank, operand->dims, *i);
        if (*i == operand->rank || view[*i].axis != axis || view[*i].step != 1 ||
            operand->dims[*i] != node->dims[axis])
            return false;
        extent *= node->dims[axis];
        start *= node->dims[axis];
    }
    const int64_t row =
        dims_count(group.last_seen - group.first_seen, index_map->dims + group.first_seen + 1);
    bool fits = extent % row == 0 && start % row == 0 &&
                add_axis(scratch, extent / row,
                         compose((struct coordinate){.start = start / row, .step = 1},
                                 index_map->at[group.first_seen]));
    for (int seen = group.first_seen + 1; fits && seen <= group.last_seen; seen++)
        fits = add_axis(scratch, index_map->dims[seen], index_map->at[seen]);
    return fits;
}

static bool see_through_view(const struct node *node, const struct coordinate *view,
                             const struct node *operand, const struct index_map *index_map,
                             struct index_map_scratch *scratch)
{
    scratch->index_map =
        (struct index_map){.dims = scratch->dims, .at = scratch->at, .is_reshaped = true};
    for (int i = -1; (i = next_long_axis(operand->rank, operand->dims, i)) < operand->rank;) {
        const bool is_fixed = view[i].axis < 0 || node->dims[view[i].axis] == 1;
        if (!(is_fixed ? add_axis(scratch, operand->dims[i], compose(view[i], first_element))
                       : add_group(node, view, operand, index_map, &i, scratch)))
            return false;
    }
    settle_index_map(operand, scratch);
    return true;
}

bool index_map_of_operand(const struct node *node, const struct index_map *index_map, int operand,
                          struct index_map_scratch *scratch)
{
    const struct node *arg = node->args[operand];
    struct coordinate broadcast[TNSR_MAX_RANK];
    assert(!index_map->spread);
    if (node->kind == NODE_RESHAPE) {
        scratch->index_map = *index_map;
        scratch->index_map.is_reshaped = true;
        settle_index_map(arg, scratch);
        return true;
    }
    for (int i = 0; node->kind == NODE_MAP && i < arg->rank; i++)
        broadcast[i] = arg->dims[i] == 1 ? first_element
                                         : (struct coordinate){i + node->rank - arg->rank, 0, 1};
    const struct coordinate *view = node->kind == NODE_MAP ? broadcast : node->view;
    if (!index_map->is_reshaped) {
        for (int i = 0; i < arg->rank; i++)
            scratch->at[i] =
                compose(view[i], view[i].axis < 0 ? first_element : index_map->at[view[i].axis]);
        scratch->index_map = index_map_of_node(arg, scratch->at);
        return true;
    }
    if (see_through_view(node, view, arg, index_map, scratch))
        return true;
    /* In reshape(x * row, [-1, 7]) only the row need be stored, and spread out as it is read. */
    scratch->index_map = *index_map;
    scratch->index_map.spread = node;
    return node->kind == NODE_MAP;
}
