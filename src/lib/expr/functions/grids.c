/* Windows and blocks that keep an axis's coordinate: rolling and coarsen. */
#include <inttypes.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/axes/calendar.h"
#include "expr/calls/function.h"
#include "expr/views.h"

/* A view of the node whose first axes are those of x. */
static struct node *with_axes_of(struct graph *graph, struct node *node, const struct node *x,
                                 struct axis **axes)
{
    node = axes_editable(graph, axes_strip(graph, node), axes);
    for (int i = 0; node && x->axes && i < x->rank; i++) {
        (*axes)[i] = x->axes[i];
        {
            (*axes)[i].chunk = 0;
            (*axes)[i].letter = 0;
        }
    }
    return node;
}

/* There is a size for each axis, or one for all. */
static bool check_sizes(struct graph *graph, struct call *call)
{
    struct shape *sizes = &call->integers[1];
    const int count = call->integers[2].rank;
    if (!call_axis_list(graph, call, 2, call->args[0]->rank))
        return false;
    if (sizes->rank != 1 && sizes->rank != count)
        return graph_blame(graph, call->args[1], "%s: it needs one n, or one for each axis",
                           call->function->name);
    for (int i = 0; i < count; i++) {
        sizes->dims[i] = sizes->dims[sizes->rank == 1 ? 0 : i];
        if (sizes->dims[i] < 1)
            return graph_blame(graph, call->args[1], "%s: n must be 1 or more",
                               call->function->name);
    }
    sizes->rank = count;
    return true;
}

struct node *build_rolling(struct graph *graph, struct call *call)
{
    struct axis *axes;
    if (!check_sizes(graph, call))
        return NULL;
    return with_axes_of(graph, build_definition(graph, call), call->args[0], &axes);
}

/* Splits the axis in two, and moves the second to the end. */
static struct node *split_axis(struct graph *graph, struct node *x, int axis, int64_t size)
{
    const int64_t blocks = x->dims[axis] / size;
    struct shape shape = shape_make(axis, x->dims);
    if (x->rank == TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    if (blocks == 0)
        return graph_fail(graph, "coarsen: an axis of %" PRId64 " has no block of %" PRId64,
                          x->dims[axis], size);
    shape.dims[shape.rank++] = blocks;
    shape.dims[shape.rank++] = size;
    for (int i = axis + 1; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    return view_move_axis(graph,
                          view_reshape(graph, view_range(graph, x, axis, 0, blocks * size), &shape),
                          axis + 1, x->rank);
}

struct node *build_coarsen(struct graph *graph, struct call *call)
{
#define BLOCKS(c) "_rounded(mean(reshape(" c "[:len(c) // n * n], [-1, n]), 1), c)"
    /* The mean of 350 and 0 degrees east is 355. */
    static const struct scale_rule plain = {"if c.dtype.kind != 'f': c = f64(c)\n" BLOCKS(
                                       "f64(c)")},
                                   of_times = {"c = f64(c)\n" BLOCKS("c")},
                                   cyclic = {BLOCKS("unwrap(f64(c), period=360)")};
    const struct shape *sizes = &call->integers[1], *along = &call->integers[2];
    struct node *x = call->args[0], *blocks = x;
    struct axis *axes;
    if (!check_sizes(graph, call))
        return NULL;
    for (int i = 0; blocks && i < along->rank; i++)
        blocks = split_axis(graph, blocks, (int)along->dims[i], sizes->dims[i]);
    blocks = with_axes_of(graph, blocks, x, &axes);
    for (int i = 0; blocks && i < along->rank; i++) {
        struct axis *axis = &axes[along->dims[i]];
        const struct scale *scale = axis->coordinate.scale;
        const struct scale_rule *rule = scale && scale->is_longitude ? &cyclic : &plain;
        const double size = (double)sizes->dims[i], spacing = origin_spacing(&axis->origin),
                     centre = origin_centre(&axis->origin) + (size - 1) / 2 * spacing;
        if (scale && !axis_compute_coordinate(
                         graph, axis, units_are_of_time(scale->units) ? &of_times : rule,
                         graph_integer(graph, sizes->dims[i]), blocks->dims[along->dims[i]]))
            return NULL;
        axis->origin.step = 0;
        axis->origin.centre = centre;
        axis->origin.spacing = size * spacing;
    }
    return blocks;
}
