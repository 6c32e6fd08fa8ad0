/* Builds slices, transposes, reshapes, broadcasts and concatenations. */
#include "expr/views.h"

#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "tensor/scalar.h"

struct node *view_at(struct graph *graph, struct node *node, const struct shape *shape,
                     const struct coordinate *coordinates)
{
    struct node *view = graph_node(graph, NODE_VIEW, shape, 1, &node);
    struct coordinate *copy = graph_alloc(graph, node->rank, sizeof *copy);
    if (!view || !copy)
        return NULL;
    COPY_ITEMS(copy, coordinates, node->rank);
    view->view = copy;
    return graph_finish(graph, view);
}

static int64_t clamp_bound(int64_t bound, int64_t extent, int64_t step)
{
    if (bound < 0)
        bound += extent;
    return step > 0 ? min64(max64(bound, 0), extent) : min64(max64(bound, -1), extent - 1);
}

/* Resolves a range as Python does, and returns its length. */
static int64_t resolve_range(const struct slice_item *item, int64_t extent, struct coordinate *at)
{
    const int64_t step = min64(max64(item->step, -extent - 1), extent + 1);
    int64_t start;
    if (item->has_start)
        start = clamp_bound(item->start, extent, step);
    else if (step > 0)
        start = 0;
    else
        start = extent - 1;
    int64_t stop;
    if (item->has_stop)
        stop = clamp_bound(item->stop, extent, step);
    else if (step > 0)
        stop = extent;
    else
        stop = -1;
    const int64_t length =
        step > 0 ? ceil_div(max64(stop - start, 0), step) : ceil_div(max64(start - stop, 0), -step);
    at->start = start;
    at->step = length > 1 ? step : 1;
    return length;
}

/* Writes the items out so that each axis has one. Returns how many there are then, or -1. */
static int expand_ellipsis(struct graph *graph, const struct node *node,
                           const struct slice_item *items, int count, struct slice_item *expanded)
{
    int indexed = 0, ellipses = 0, rank = node->rank;
    for (int i = 0; i < count; i++) {
        indexed += items[i].kind == SLICE_INDEX || items[i].kind == SLICE_RANGE;
        ellipses += items[i].kind == SLICE_ELLIPSIS;
        rank += (items[i].kind == SLICE_NEW_AXIS) - (items[i].kind == SLICE_INDEX);
    }
    const char *fault;
    if (indexed > node->rank)
        fault = "too many indices";
    else if (ellipses > 1)
        fault = "more than one '...'";
    else if (rank > TNSR_MAX_RANK)
        fault = "the rank would pass the limit of 32";
    else
        fault = NULL;
    if (fault) {
        (void)graph_fail(graph, "%s for shape %s", fault, SHAPE_TEXT(node));
        return -1;
    }
    int used = 0;
    for (int i = 0; i < count + !ellipses; i++) {
        if (i < count && items[i].kind != SLICE_ELLIPSIS)
            expanded[used++] = items[i];
        else
            for (int whole = indexed; whole < node->rank; whole++)
                expanded[used++] = (struct slice_item){SLICE_RANGE, .step = 1};
    }
    return used;
}

bool view_resolve_slice(struct graph *graph, const struct node *node,
                        const struct slice_item *items, int count, struct shape *out,
                        struct coordinate *coordinates)
{
    struct slice_item expanded[2 * TNSR_MAX_RANK];
    count = node ? expand_ellipsis(graph, node, items, count, expanded) : -1;
    if (count < 0)
        return false;
    struct shape shape = {0};
    int axis = 0;
    for (const struct slice_item *item = expanded; item < expanded + count; item++) {
        if (item->kind == SLICE_NEW_AXIS) {
            shape.dims[shape.rank++] = 1;
            continue;
        }
        const int64_t extent = node->dims[axis];
        if (item->kind == SLICE_RANGE) {
            if (item->step == 0)
                return graph_fail(graph, "a slice's step cannot be 0");
            coordinates[axis].axis = shape.rank;
            shape.dims[shape.rank++] = resolve_range(item, extent, &coordinates[axis]);
        } else if (item->start < -extent || item->start >= extent) {
            return graph_fail(graph, "index %" PRId64 " is out of range for axis %d of shape %s",
                              item->start, axis, SHAPE_TEXT(node));
        } else {
            coordinates[axis] =
                (struct coordinate){-1, item->start + (item->start < 0 ? extent : 0), 0};
        }
        axis++;
    }
    *out = shape;
    return true;
}

struct node *view_slice(struct graph *graph, struct node *node, const struct slice_item *items,
                        int count)
{
    struct coordinate coordinates[TNSR_MAX_RANK];
    struct shape shape;
    return view_resolve_slice(graph, node, items, count, &shape, coordinates)
               ? view_at(graph, node, &shape, coordinates)
               : NULL;
}

struct node *view_range(struct graph *graph, struct node *node, int axis, int64_t start,
                        int64_t stop)
{
    struct slice_item items[TNSR_MAX_RANK];
    for (int i = 0; i <= axis; i++)
        items[i] = (struct slice_item){SLICE_RANGE, i == axis, i == axis, start, stop, 1};
    return view_slice(graph, node, items, axis + 1);
}

struct node *view_new_axis(struct graph *graph, struct node *node, int64_t axis)
{
    const int at = node->rank < TNSR_MAX_RANK ? graph_axis(graph, axis, node->rank + 1) : 0;
    struct slice_item items[TNSR_MAX_RANK + 1];
    for (int i = 0; i <= at; i++)
        items[i] = (struct slice_item){i < at ? SLICE_RANGE : SLICE_NEW_AXIS, .step = 1};
    return at < 0 ? NULL : view_slice(graph, node, items, at + 1);
}

struct node *view_permute(struct graph *graph, struct node *node, const struct shape *axes)
{
    if (!node)
        return NULL;
    struct coordinate coordinates[TNSR_MAX_RANK] = {{0}};
    struct shape shape = {.rank = node->rank};
    if (axes && axes->rank != node->rank)
        return graph_fail(graph, "the order %s does not list the %d axes of shape %s",
                          SHAPE_TEXT(axes), node->rank, SHAPE_TEXT(node));
    for (int i = 0; i < node->rank; i++) {
        const int from = axes ? graph_axis(graph, axes->dims[i], node->rank) : node->rank - 1 - i;
        if (from < 0)
            return NULL;
        if (coordinates[from].step)
            return graph_fail(graph, "the order of axes repeats axis %d", from);
        coordinates[from] = (struct coordinate){i, 0, 1};
        shape.dims[i] = node->dims[from];
    }
    return view_at(graph, node, &shape, coordinates);
}

struct node *view_move_axes(struct graph *graph, struct node *node, const struct shape *from,
                            const struct shape *to)
{
    if (!node)
        return NULL;
    struct shape order = {node->rank};
    uint32_t moved = 0, taken = 0;
    for (int i = 0; i < from->rank; i++) {
        order.dims[to->dims[i]] = from->dims[i];
        moved |= 1U << from->dims[i];
        taken |= 1U << to->dims[i];
    }
    for (int place = 0, next = 0; place < node->rank; place++) {
        if (taken >> place & 1)
            continue;
        while (moved >> next & 1)
            next++;
        order.dims[place] = next++;
    }
    return view_permute(graph, node, &order);
}

struct node *view_move_axis(struct graph *graph, struct node *node, int from, int to)
{
    return view_move_axes(graph, node, &(struct shape){1, {from}}, &(struct shape){1, {to}});
}

struct node *view_gather(struct graph *graph, struct node *table, struct node *list,
                         const struct shape *shape, struct gathering gathering)
{
    struct node *node =
        graph_node(graph, NODE_GATHER, shape, list ? 2 : 1, (struct node *[]){table, list});
    struct gathering *copy = graph_alloc(graph, 1, sizeof *copy);
    if (!node || !copy)
        return NULL;
    *copy = gathering;
    copy->maps = graph_alloc(graph, shape->rank, sizeof *copy->maps);
    if (!copy->maps)
        return NULL;
    COPY_ITEMS(copy->maps, gathering.maps, shape->rank);
    node->gathering = copy;
    node->literal = table->literal;
    node->floats_alone = table->floats_alone;
    for (int i = 0; i < shape->rank && !dtype_is_complex(node->stored_type); i++) {
        const long double fill = scalar_get(node->stored_type, copy->fill, 0);
        node->low = copy->maps[i].edge == EDGE_FILL ? fminl(node->low, fill) : node->low;
        node->high = copy->maps[i].edge == EDGE_FILL ? fmaxl(node->high, fill) : node->high;
    }
    if (node_count(node) > 0 && node_count(table) > 0)
        return graph_finish(graph, node);
    struct node *empty = view_broadcast(
        graph, graph_constant(graph, node->stored_type, &(struct shape){0}, copy->fill), shape);
    return axes_inherit(graph, node) ? axes_copy(graph_retype(graph, empty, node->dtype), node)
                                     : NULL;
}

/* Where shapes differ only by extents of 1, a view can say which axis is which. */
static bool match_axes(const struct node *node, const struct shape *shape,
                       struct coordinate *coordinates)
{
    int to = 0;
    for (int from = 0; from < node->rank; from++) {
        coordinates[from] = (struct coordinate){-1, 0, 0};
        if (node->dims[from] == 1)
            continue;
        while (to < shape->rank && shape->dims[to] == 1)
            to++;
        if (to == shape->rank || shape->dims[to] != node->dims[from])
            return false;
        coordinates[from] = (struct coordinate){to++, 0, 1};
    }
    return true;
}

struct node *view_reshape(struct graph *graph, struct node *node, const struct shape *shape)
{
    struct shape fitted = *shape;
    if (!node || shape_fit(&fitted, node_count(node), graph->error) != TNSR_OK)
        return NULL;
    struct coordinate coordinates[TNSR_MAX_RANK];
    if (match_axes(node, &fitted, coordinates))
        return axes_after_reshape(graph, view_at(graph, node, &fitted, coordinates), node);
    struct node *reshaped = graph_node(graph, NODE_RESHAPE, &fitted, 1, &node);
    if (reshaped && node->kind == NODE_RESHAPE)
        reshaped->args[0] = node->args[0];
    return axes_after_reshape(graph, graph_finish(graph, reshaped), node);
}

struct node *view_squeeze(struct graph *graph, struct node *node, uint32_t axes)
{
    struct shape shape = {0};
    for (int i = 0; node && i < node->rank; i++) {
        axes &= node->dims[i] == 1 ? ~0U : ~(1U << i);
        if (!(axes >> i & 1))
            shape.dims[shape.rank++] = node->dims[i];
    }
    return axes_after_reduction(graph, view_reshape(graph, node, &shape), node, axes, false);
}

struct node *view_flatten(struct graph *graph, struct node *node)
{
    return node ? view_reshape(graph, node, &(struct shape){1, {node_count(node)}}) : NULL;
}

struct node *view_broadcast(struct graph *graph, struct node *node, const struct shape *shape)
{
    struct shape joined = *shape;
    if (!node || !graph_broadcast_shapes(graph, &joined, node->rank, node->dims))
        return NULL;
    if (!shape_equal(&joined, shape))
        return graph_fail(graph, "shape %s does not broadcast to %s", SHAPE_TEXT(node),
                          SHAPE_TEXT(shape));
    struct coordinate coordinates[TNSR_MAX_RANK];
    for (int i = 0, to = shape->rank - node->rank; i < node->rank; i++, to++)
        coordinates[i] = (struct coordinate){node->dims[i] == shape->dims[to] ? to : -1, 0, 1};
    return view_at(graph, node, shape, coordinates);
}

struct node *view_zeros(struct graph *graph, tnsr_dtype dtype, const struct shape *shape)
{
    if (dtype_table[dtype].min > 0 && shape_count(shape) > 0) {
        (void)fail_data(graph->error, "%s has no zero to fill with", dtype_name(dtype));
        return NULL;
    }
    void *zero = graph_alloc(graph, 1, (size_t)dtype_size(dtype));
    if (zero)
        scalar_set(dtype_part(dtype), zero, 0, 0);
    return view_broadcast(graph, graph_constant(graph, dtype, &(struct shape){0}, zero), shape);
}

struct node *view_concat(struct graph *graph, int count, struct node *const *nodes, int64_t axis)
{
    for (int i = 0; i < count; i++)
        if (!nodes[i])
            return NULL;
    const int along = graph_axis(graph, axis, nodes[0]->rank);
    if (along < 0)
        return NULL;
    struct shape shape = node_shape(nodes[0]);
    for (int i = 1; i < count; i++) {
        struct shape next = node_shape(nodes[i]);
        const int64_t extent = next.dims[along];
        next.dims[along] = shape.dims[along];
        if (!shape_equal(&shape, &next))
            return graph_fail(graph, "input %d has shape %s, which cannot join %s along axis %d",
                              i + 1, SHAPE_TEXT(nodes[i]), SHAPE_TEXT(nodes[0]), along);
        shape.dims[along] = min64(shape.dims[along] + extent, 2 * SHAPE_MAX_COUNT);
    }
    struct node *joined = graph_node(graph, NODE_CONCAT, &shape, count, nodes);
    if (joined) {
        node_set_type(joined, joined->stored_type);
        joined->concat_axis = along;
    }
    return joined && axes_inherit(graph, joined) ? joined : NULL;
}

static struct node *pad_axis(struct graph *graph, struct node *node, int axis, int64_t extent)
{
    if (!node || extent <= node->dims[axis])
        return node;
    struct shape missing = node_shape(node);
    missing.dims[axis] = extent - node->dims[axis];
    struct node *parts[] = {node, view_zeros(graph, node->stored_type, &missing)};
    return view_concat(graph, 2, parts, axis);
}

struct node *view_resize(struct graph *graph, struct node *node, const struct shape *shape)
{
    if (shape_check(shape, TNSR_ERROR_USAGE, graph->error) != TNSR_OK)
        return NULL;
    const int64_t count = shape_count(shape);
    struct node *prefix = view_range(graph, view_flatten(graph, node), 0, 0, count);
    return view_reshape(graph, pad_axis(graph, prefix, 0, count), shape);
}

/* [N][C][spatial...] to [C/4][N][spatial...][4] */
static struct node *block_channels(struct graph *graph, struct node *node)
{
    node = pad_axis(graph, node, 1, round_up(node->dims[1], LAYOUT_BLOCK));
    if (!node)
        return NULL;
    struct shape split = {node->rank + 1,
                          {node->dims[0], node->dims[1] / LAYOUT_BLOCK, LAYOUT_BLOCK}};
    struct shape order = {node->rank + 1, {1, 0}};
    for (int i = 2; i < node->rank; i++) {
        split.dims[i + 1] = node->dims[i];
        order.dims[i] = i + 1;
    }
    order.dims[node->rank] = 2;
    return view_permute(graph, view_reshape(graph, node, &split), &order);
}

static struct node *unblock_channels(struct graph *graph, struct node *node, int64_t channels)
{
    if (channels < 0) {
        (void)graph_fail(graph, "a blocked layout does not say how many channels are padding");
        error_hint(graph->error, "give the real count with --channels C");
        return NULL;
    }
    if (ceil_div(channels, LAYOUT_BLOCK) != node->dims[0])
        return graph_fail(graph,
                          "%" PRId64 " channels do not fill the %" PRId64 " blocks of shape %s",
                          channels, node->dims[0], SHAPE_TEXT(node));
    struct shape order = {node->rank, {1, 0, node->rank - 1}};
    struct shape merged = {node->rank - 1, {node->dims[1], node->dims[0] * LAYOUT_BLOCK}};
    for (int i = 2; i < merged.rank; i++) {
        order.dims[i + 1] = i;
        merged.dims[i] = node->dims[i];
    }
    node = view_reshape(graph, view_permute(graph, node, &order), &merged);
    return view_range(graph, node, 1, 0, channels);
}

struct node *view_layout(struct graph *graph, struct node *node, const struct layout *from,
                         const struct layout *to, int64_t *channels)
{
    if (!node)
        return NULL;
    struct shape shape = node_shape(node);
    if (layout_check_stored(from, &shape, graph->error) != TNSR_OK)
        return NULL;
    if (from->blocked)
        node = unblock_channels(graph, node, *channels);
    if (from->blocked && !node)
        return NULL;
    shape = node_shape(node);
    int sources[TNSR_MAX_RANK];
    if (layout_match(from, &shape, to, sources, graph->error) != TNSR_OK)
        return NULL;
    struct coordinate coordinates[TNSR_MAX_RANK];
    for (int i = 0; i < node->rank; i++)
        coordinates[i] = (struct coordinate){-1, 0, 0};
    shape.rank = (int)strlen(to->axes);
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = sources[i] < 0 ? 1 : node->dims[sources[i]];
        if (sources[i] >= 0)
            coordinates[sources[i]] = (struct coordinate){i, 0, 1};
    }
    node = view_at(graph, node, &shape, coordinates);
    *channels = to->blocked ? shape.dims[1] : -1;
    return node && to->blocked ? block_channels(graph, node) : node;
}
