/* Functions of dtypes, and the helpers by which a formula reaches what the language has no word
 * for. */
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/typing.h"
#include "expr/values.h"
#include "expr/views.h"
#include "tensor/scalar.h"

struct node *build_astype(struct graph *graph, struct call *call)
{
    return cast_as_written(graph, call->args[0], call->args[1]->named_dtype);
}

struct node *build_typed(struct graph *graph, struct call *call)
{
    return value_typed(graph, call->args[0]);
}

/* The first, in the dtype of the second, and not narrowed yet. */
struct node *build_like(struct graph *graph, struct call *call)
{
    const struct node *model = call->args[1];
    return model->literal ? call->args[0] : graph_retype(graph, call->args[0], model->dtype);
}

/* A result of f64 or c128, in single precision unless the operands meet in double. */
struct node *build_rounded(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const struct node *a = call->args[1], *b = node_is_none(call->args[2]) ? a : call->args[2];
    const bool is_double = typing_promote_to_float(a, b) == TNSR_F64;
    if (dtype_is_complex(x->dtype))
        return graph_retype(graph, x, is_double ? TNSR_C128 : TNSR_C64);
    return graph_retype(graph, x, is_double ? TNSR_F64 : TNSR_F32);
}

/* A dtype, or a tensor that stands for its own. */
static const struct node *operand_of(struct graph *graph, struct node *given)
{
    if (node_is_tensor(given))
        return given;
    const struct node *named = value_as_dtype(graph, given);
    return named ? view_zeros(graph, named->named_dtype, &(struct shape){1}) : NULL;
}

struct node *build_result_type(struct graph *graph, struct call *call)
{
    const struct node *a = operand_of(graph, call->args[0]),
                      *b = a ? operand_of(graph, call->args[1]) : NULL;
    tnsr_dtype dtype;
    if (!b || !typing_promote(graph, a, b, false, &dtype))
        return NULL;
    if (dtype_is_complex(a->dtype) || dtype_is_complex(b->dtype))
        dtype = dtype_part(dtype) == TNSR_F64 ? TNSR_C128 : TNSR_C64;
    return graph_dtype(graph, dtype);
}

/* finfo, or with a primitive of 0, iinfo. */
struct node *build_limits(struct graph *graph, struct call *call)
{
    static const char *const names[] = {"bits", "min", "max", "eps", "tiny", "smallest_normal"};
    static const double precisions[DTYPE_COUNT][2] = {
        [TNSR_F16] = {0x1p-10, 0x1p-14},  [TNSR_BF16] = {0x1p-7, 0x1p-126},
        [TNSR_F32] = {0x1p-23, 0x1p-126}, [TNSR_F64] = {0x1p-52, 0x1p-1022},
        [TNSR_F8E4M3] = {0x1p-3, 0x1p-6}, [TNSR_F8E5M2] = {0x1p-2, 0x1p-14},
        [TNSR_F8E8M0] = {1, 0x1p-127},    [TNSR_F4E2M1] = {0.5, 1}};
    const struct node *x = operand_of(graph, call->args[0]);
    const bool wants_float = call->function->primitive;
    if (!x)
        return NULL;
    const tnsr_dtype dtype = dtype_part(node_dtype_alone(x));
    const struct dtype_traits *traits = &dtype_table[dtype];
    if (dtype_is_float(dtype) != wants_float)
        return graph_blame(graph, call->args[0], "%s: %s is no %s dtype", call->function->name,
                           traits->name, wants_float ? "float" : "integer");
    struct node *items[] = {
        graph_integer(graph, traits->bits),
        wants_float ? graph_float(graph, (double)traits->min) : graph_integer(graph, traits->min),
        wants_float ? graph_float(graph, (double)traits->max) : graph_integer(graph, traits->max),
        graph_float(graph, precisions[dtype][0]),
        graph_float(graph, precisions[dtype][1]),
        graph_float(graph, precisions[dtype][1])};
    return value_results(graph, precisions[dtype][0] > 0 ? COUNT_OF(items) : 3, items, names);
}

struct node *build_length(struct graph *graph, struct call *call)
{
    const struct node *x = call->args[0];
    if (x->kind != NODE_LIST && (!node_is_tensor(x) || x->rank == 0))
        return graph_blame(graph, x, "%s: expected a list, or a tensor that has an axis",
                           graph->caller);
    return graph_integer(graph, x->kind == NODE_LIST ? x->item_count : x->dims[0]);
}

struct node *build_tuple(struct graph *graph, struct call *call)
{
    const struct node *list = value_items(graph, call->args[0]);
    return list ? value_results(graph, list->item_count, list->items, NULL) : NULL;
}

/* An axis or a list of them, checked and made positive. */
struct node *build_axis(struct graph *graph, struct call *call)
{
    if (!call_axis_list(graph, call, 1, call->args[0]->rank))
        return NULL;
    return call->args[1]->rank == 0 ? graph_integer(graph, call->integers[1].dims[0])
                                    : value_of_shape(graph, &call->integers[1]);
}

/* The first, with the names and coordinates of the second, whose shape it has. */
struct node *build_axes_like(struct graph *graph, struct call *call)
{
    struct node *x = view_slice(graph, call->args[0], NULL, 0);
    if (node_is_none(call->args[2]))
        return axes_copy(x, call->args[1]);
    return axes_after_reduction(graph, x, call->args[1], 1U << call->integers[2].dims[0], true);
}

struct node *build_keep(struct graph *graph, struct call *call)
{
    return graph->stager->keep(graph, call->args[0], false);
}

struct node *build_reused(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    return graph->stager->keep_reductions(graph, x, node_count(x) / 8) ? x : NULL;
}

struct node *build_now(struct graph *graph, struct call *call)
{
    struct node *node = graph_settle(graph, call->args[0]);
    if (node && node->kind != NODE_CONSTANT)
        return graph_blame(graph, node, "%s: more numbers than the limit of %d", graph->caller,
                           MOST_ITEMS);
    return node;
}

struct node *build_provided(struct graph *graph, struct call *call)
{
    const char *complaint =
        arena_printf(graph->arena, "%s: %s", graph->caller, call->args[2]->text);
    if (!complaint)
        (void)fail_memory(graph->error);
    return complaint ? cast_provided(graph, call->args[0], call->args[1], complaint) : NULL;
}

struct node *build_is_one_number(struct graph *graph, struct call *call)
{
    return graph_bool(graph, node_is_tensor(call->args[0]) && call->args[0]->rank == 0);
}

struct node *build_has_keys(struct graph *graph, struct call *call)
{
    return graph_bool(graph, call->args[0]->keys != NULL);
}

struct node *build_is_for_vulkan(struct graph *graph, struct call *call)
{
    (void)call;
    return graph_bool(graph, graph->is_for_vulkan);
}
