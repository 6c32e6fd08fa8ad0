/* Functions that join tensors or rearrange their axes. */
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/indexing.h"
#include "expr/typing.h"
#include "expr/views.h"

/* The type that the parts meet in, with the bounds of them all. */
static bool type_parts(struct graph *graph, int count, struct node *const *parts, struct node *type)
{
    bool is_alike = true, is_complex = false;
    *type = *parts[0];
    for (int i = 0; i < count; i++) {
        const struct node *part = parts[i];
        is_alike &= part->stored_type == parts[0]->stored_type && part->dtype == parts[0]->dtype;
        is_complex |= dtype_is_complex(part->dtype);
        if (!typing_promote(graph, type, part, false, &type->dtype))
            return false;
        type->literal &= part->literal;
        type->wide |= part->wide;
        type->low = fminl(type->low, part->low);
        type->high = fmaxl(type->high, part->high);
    }
    if (is_alike && type->dtype == parts[0]->dtype)
        return true;
    if (is_complex)
        type->stored_type = type->dtype =
            dtype_part(type->dtype) == TNSR_F64 ? TNSR_C128 : TNSR_C64;
    else if (dtype_is_float(type->dtype))
        type->stored_type = typing_float_type(graph, type->dtype, type, type);
    else
        type->stored_type = typing_integer_type(type->dtype, type, type, &(struct interval){0, 0});
    if (type->stored_type == TNSR_U64 && type->low < 0)
        return graph_fail(graph, "u64 cannot hold a negative number");
    return true;
}

static struct node *join(struct graph *graph, int count, struct node **parts, int axis)
{
    struct node type;
    for (int i = 0; i < count; i++)
        if (!parts[i])
            return NULL;
    if (!type_parts(graph, count, parts, &type))
        return NULL;
    for (int i = 0; i < count; i++)
        if (parts[i]->stored_type != type.stored_type)
            parts[i] = (dtype_is_complex(type.stored_type) ? cast_to_dtype : cast_to_compute_type)(
                graph, parts[i], type.stored_type);
    struct node *joined = view_concat(graph, count, parts, axis);
    if (joined) {
        joined->dtype = type.dtype;
        joined->low = type.low;
        joined->high = type.high;
    }
    return graph_finish(graph, joined);
}

struct node *build_transpose(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[1];
    return view_permute(graph, call->args[0],
                        node_is_none(call->args[1]) ? NULL : &call->integers[1]);
}

struct node *build_reshape(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[1];
    return view_reshape(graph, call->args[0], &call->integers[1]);
}

struct node *build_cut(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int axis = call_axis(graph, call, 1, x->rank);
    if (axis < 0)
        return NULL;
    return view_range(graph, x, axis, call->integers[2].dims[0],
                      node_is_none(call->args[3]) ? x->dims[axis] : call->integers[3].dims[0]);
}

struct node *build_concatenate(struct graph *graph, struct call *call)
{
    const struct node *list = call->args[0];
    const bool flattens = node_is_none(call->args[1]);
    const int axis = flattens ? 0 : call_axis(graph, call, 1, list->items[0]->rank);
    struct node **parts =
        axis < 0 ? NULL : graph_alloc(graph, list->item_count, sizeof(struct node *));
    for (int i = 0; parts && i < list->item_count; i++)
        parts[i] = flattens ? view_flatten(graph, list->items[i]) : list->items[i];
    graph->culprit = parts ? list : graph->culprit;
    return parts ? join(graph, list->item_count, parts, axis) : NULL;
}

/* The matrix in a flat file of which this one is some whole columns, and where those lie; or NULL.
 */
static struct node *table_of_columns(struct node *x, struct coordinate *columns)
{
    const int64_t rows = x->dims[0];
    struct coordinate at[TNSR_MAX_RANK] = {{0, 0, 1}, {1, 0, 1}};
    for (; x->kind == NODE_VIEW; x = x->args[0]) {
        struct coordinate outer[TNSR_MAX_RANK];
        COPY_ITEMS(outer, at, x->rank);
        for (int i = 0; i < x->args[0]->rank; i++)
            at[i] = coordinate_through(x->view[i], outer);
    }
    *columns = at[1];
    return x->kind == NODE_SOURCE && x->rank == 2 && x->dims[0] == rows && at[0].axis == 0 &&
                   at[0].step == 1 && !(x->axes && x->axes[0].chunk)
               ? x
               : NULL;
}

/* Two matrices side by side. Columns of one table are picked from it, so that it is read once. */
struct node *build_beside(struct graph *graph, struct call *call)
{
    struct coordinate at[2];
    struct node *table = table_of_columns(call->args[0], &at[0]);
    if (!table || table != table_of_columns(call->args[1], &at[1]))
        return build_definition(graph, call);
    const int64_t first = call->args[0]->dims[1];
    const struct shape count = {1, {first + call->args[1]->dims[1]}};
    int64_t *columns = graph_alloc(graph, count.dims[0], sizeof *columns);
    for (int64_t i = 0; columns && i < count.dims[0]; i++)
        columns[i] =
            i < first ? at[0].start + i * at[0].step : at[1].start + (i - first) * at[1].step;
    return index_take(graph, table, graph_constant(graph, TNSR_I64, &count, columns), 1);
}

struct node *build_stack(struct graph *graph, struct call *call)
{
    const struct node *list = call->args[0], *first = list->items[0];
    const int axis = call_axis(graph, call, 1, first->rank + 1);
    struct node **parts =
        axis < 0 ? NULL : graph_alloc(graph, list->item_count, sizeof(struct node *));
    for (int i = 0; parts && i < list->item_count; i++) {
        if (!shape_equal(SHAPE_OF(list->items[i]), SHAPE_OF(first)))
            return graph_blame(graph, list, "stack: tensor %d has shape %s, but the first has %s",
                               i + 1, SHAPE_TEXT(list->items[i]), SHAPE_TEXT(first));
        parts[i] = view_new_axis(graph, list->items[i], axis);
    }
    return parts ? join(graph, list->item_count, parts, axis) : NULL;
}

struct node *build_flip(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    struct slice_item items[TNSR_MAX_RANK];
    uint32_t axes;
    if (!call_axes(graph, call, 1, x->rank, &axes))
        return NULL;
    for (int i = 0; i < x->rank; i++)
        items[i] = (struct slice_item){SLICE_RANGE, .step = axes >> i & 1 ? -1 : 1};
    return view_slice(graph, x, items, x->rank);
}

struct node *build_broadcast_to(struct graph *graph, struct call *call)
{
    graph->culprit = call->args[1];
    return view_broadcast(graph, call->args[0], &call->integers[1]);
}

struct node *build_squeeze(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    uint32_t axes;
    if (!call_axes(graph, call, 1, x->rank, &axes))
        return NULL;
    for (int i = 0; i < x->rank; i++)
        if (axes >> i & 1 && x->dims[i] != 1 && !node_is_none(call->args[1]))
            return graph_blame(graph, call->args[1],
                               "squeeze: axis %d of shape %s does not have extent 1", i,
                               SHAPE_TEXT(x));
    return view_squeeze(graph, x, axes);
}

struct node *build_expand_dims(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int rank = x->rank + call->integers[1].rank;
    uint32_t axes;
    if (rank > TNSR_MAX_RANK)
        return graph_blame(graph, call->args[1], "the rank is above the limit of %d",
                           TNSR_MAX_RANK);
    if (!call_axes(graph, call, 1, rank, &axes))
        return NULL;
    for (int i = 0; x && i < rank; i++)
        x = axes >> i & 1 ? view_new_axis(graph, x, i) : x;
    return x;
}

struct node *build_swapaxes(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int one = call_axis(graph, call, 1, x->rank),
              other = one < 0 ? -1 : call_axis(graph, call, 2, x->rank);
    return other < 0 ? NULL
                     : view_move_axes(graph, x, &(struct shape){2, {one, other}},
                                      &(struct shape){2, {other, one}});
}

struct node *build_moveaxis(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    if (!call_axis_list(graph, call, 1, x->rank) || !call_axis_list(graph, call, 2, x->rank))
        return NULL;
    if (call->integers[1].rank != call->integers[2].rank)
        return graph_blame(graph, call->args[2],
                           "moveaxis: it needs as many destinations as sources");
    return view_move_axes(graph, x, &call->integers[1], &call->integers[2]);
}
