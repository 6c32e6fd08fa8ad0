/* Types the calls that consume axes: folds and matrix products. */
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/groups/bands.h"
#include "expr/typing.h"
#include "expr/views.h"

static uint32_t all_axes(int rank)
{
    return (uint32_t)((UINT64_C(1) << rank) - 1);
}

struct node *apply_fold(struct graph *graph, struct fold fold, uint32_t folded,
                        struct node *const *args, int count)
{
    struct shape shape = node_shape(args[0]);
    fold.length = 1;
    for (int i = 0; i < shape.rank && !fold_table[fold.op].scans; i++) {
        if (folded >> i & 1) {
            fold.length *= shape.dims[i];
            shape.dims[i] = i == fold_width_axis(&fold, shape.rank) ? fold.width : 1;
        }
    }
    struct node *node = graph_node(graph, NODE_FOLD, &shape, count, args);
    struct fold *copy = graph_alloc(graph, 1, sizeof *copy);
    if (!node || !copy)
        return NULL;
    *copy = fold;
    node->fold = copy;
    node->folded = folded;
    return node;
}

/* `model` has the type and shape that the result would have had, if it had had any operands. */
static struct node *filled(struct graph *graph, struct node *model, long double value)
{
    struct node *all =
        view_broadcast(graph, graph_scalar(graph, model->stored_type, value), SHAPE_OF(model));
    return axes_inherit(graph, model) ? axes_copy(graph_retype(graph, all, model->dtype), model)
                                      : NULL;
}

static struct node *finish_fold(struct graph *graph, struct node *node)
{
    const struct fold_traits *traits = &fold_table[node->fold->op];
    if (node->fold->length > 0 && node->fold->is_keyed)
        return graph_finish(graph, node);
    if (node->fold->length > 0 || traits->ranks)
        return fold_as_moving(graph, graph_finish(graph, node));
    if (traits->needs_elements)
        return graph_fail(graph, "%s of no elements has no value", traits->name);
    return filled(graph, node, traits->empty);
}

/* `keys` is NULL unless it goes by them. */
static struct node *typed_fold(struct graph *graph, struct fold fold, uint32_t folded,
                               struct node *x, struct node *keys)
{
    const enum fold_typing typing = fold_table[fold.op].typing;
    tnsr_dtype dtype = x->dtype;
    if (typing == FOLD_AVERAGES || (typing == FOLD_TOTALS && dtype_is_float(dtype))) {
        dtype = typing_promote_to_float(x, x) == TNSR_F64 ? TNSR_F64 : TNSR_F32;
        const bool needs_f64 = dtype_is_integer(x->stored_type) && typing_magnitude(x) > 0x1p24L;
        x = cast_to_compute_type(graph, x,
                                 needs_f64 ? TNSR_F64 : typing_float_type(graph, dtype, x, x));
    } else {
        x = cast_decode(graph, x);
    }
    struct node *node =
        x ? apply_fold(graph, fold, folded, (struct node *[]){x, keys}, keys ? 2 : 1) : NULL;
    if (!node)
        return NULL;
    node->literal = x->literal && !keys;
    /* Half the state lets a stack of camera frames be summed in half the memory traffic. */
    if (fold.op == FOLD_SUM && x->stored_type == TNSR_I32 &&
        typing_magnitude(x) * (long double)node->fold->length <= INT32_MAX) {
        fold.op = FOLD_SMALL_SUM;
        return typed_fold(graph, fold, folded, x, keys);
    }
    node->dtype = dtype;
    if (typing == FOLD_LOCATES) {
        node_set_type(node, TNSR_I64);
        node->low = 0;
        node->high = (long double)node->fold->length;
        node->wide = node->floats_alone = false;
    } else if (typing == FOLD_TOTALS && dtype_is_integer(dtype)) {
        const tnsr_dtype wide = x->stored_type == TNSR_U64 ? TNSR_U64 : TNSR_I64;
        node_set_type(node, fold.op == FOLD_SMALL_SUM ? TNSR_I32 : wide);
        node->dtype = x->stored_type == TNSR_U64 ? TNSR_U64 : TNSR_I64;
    }
    return finish_fold(graph, node);
}

static struct fold fold_of(const struct call *call, int64_t width)
{
    return (struct fold){.op = (enum fold_op)call->function->primitive, .width = width};
}

struct node *build_top(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    const int64_t k = call->integers[1].dims[0];
    if (x->rank == 0 || call->args[1]->rank != 0 || k < 0 || k > x->dims[x->rank - 1])
        return graph_blame(graph, call->args[1],
                           "%s: k must be from 0 to the last extent of shape %s",
                           call->function->name, SHAPE_TEXT(x));
    return typed_fold(graph, fold_of(call, k), 1U << (x->rank - 1), x, NULL);
}

struct node *build_scan(struct graph *graph, struct call *call)
{
    struct node *x =
        call->args[1]->kind == NODE_NONE ? view_flatten(graph, call->args[0]) : call->args[0];
    uint32_t folded;
    if (!x || !call_axes(graph, call, 1, x->rank, &folded))
        return NULL;
    if (__builtin_popcount(folded) != 1)
        return graph_blame(graph, call->args[1], "%s takes one axis", call->function->name);
    return typed_fold(graph, fold_of(call, 1), folded, x, NULL);
}

/* The groups take the place of the first axis that the keys lie along. */
static struct node *fold_by_key(struct graph *graph, const struct call *call, struct fold fold,
                                uint32_t folded)
{
    const struct keys *keys = call->args[1]->keys;
    /* Only the extremes of complex numbers ask for that, in their formulas. */
    if (call->numbers[2] != 0)
        return graph_fail(graph, "%s does not take complex numbers in groups", graph->caller);
    fold.is_keyed = true;
    fold.skips_nan = call->function->skips_nan;
    fold.group_axis = keys->axis;
    fold.first = keys->first;
    fold.width = keys->count;
    fold.sizes = keys->sizes;
    return view_squeeze(graph, typed_fold(graph, fold, folded, call->args[0], keys->codes),
                        folded & ~(1U << keys->axis));
}

/* Its parameters are x, axis, keepdims and, for some, ddof. */
struct node *build_reduction(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    struct fold fold = fold_of(call, 1);
    uint32_t folded;
    if (!call_axes(graph, call, 1, x->rank, &folded))
        return NULL;
    fold.ddof = call->numbers[3];
    if (call->args[1]->keys)
        return fold_by_key(graph, call, fold, folded);
    struct node *result = typed_fold(graph, fold, folded, x, NULL);
    return call->numbers[2] != 0 ? result : view_squeeze(graph, result, folded);
}

static struct node *with_an_axis(struct graph *graph, struct node *node)
{
    return node && node->rank == 0 ? view_flatten(graph, node) : node;
}

struct node *apply_report(struct graph *graph, struct fold fold, tnsr_dtype stored_type,
                          struct node *const *args, int count)
{
    struct node *operands[3];
    operands[0] = with_an_axis(graph, args[0]);
    if (!operands[0])
        return NULL;
    for (int i = 1; i < count; i++) {
        operands[i] = with_an_axis(graph, args[i]);
        if (!operands[i])
            return NULL;
    }
    struct node *node = apply_fold(graph, fold, all_axes(operands[0]->rank), operands, count);
    if (!node)
        return NULL;
    node_set_type(node, stored_type);
    return node->fold->length > 0 ? node : filled(graph, node, 0);
}

static bool type_product(struct graph *graph, const struct node *a, const struct node *b,
                         int64_t length, struct node *type)
{
    if (!typing_promote(graph, a, b, true, &type->dtype))
        return false;
    if (dtype_is_float(type->dtype)) {
        type->stored_type = typing_float_type(graph, type->dtype, a, b);
        return true;
    }
    const bool bytes = (a->literal ? !b->literal : dtype_bits(a->dtype) <= 8) &&
                       (b->literal || dtype_bits(b->dtype) <= 8);
    if (type->dtype != TNSR_U64)
        type->dtype = bytes ? TNSR_I32 : TNSR_I64;
    const struct interval term = typing_interval(OP_MULTIPLY, a, b);
    struct interval sum = {fminl(term.low, 0) * length, fmaxl(term.high, 0) * length};
    type->stored_type = typing_integer_type(type->dtype, a, b, &sum);
    type->low = sum.low;
    type->high = sum.high;
    return true;
}

struct node *apply_product(struct graph *graph, struct node *a, struct node *b,
                           struct product_ranks ranks)
{
    if (!a || !b)
        return NULL;
    const int64_t length = dims_count(ranks.inner, a->dims + a->rank - ranks.inner);
    struct node type = {0};
    struct shape shape = shape_make(a->rank - ranks.rows - ranks.inner, a->dims);
    if (!type_product(graph, a, b, length, &type) ||
        !graph_broadcast_shapes(graph, &shape, b->rank - ranks.inner - ranks.columns, b->dims))
        return NULL;
    if (shape.rank + ranks.rows + ranks.columns > TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    COPY_ITEMS(shape.dims + shape.rank, a->dims + a->rank - ranks.inner - ranks.rows, ranks.rows);
    COPY_ITEMS(shape.dims + shape.rank + ranks.rows, b->dims + b->rank - ranks.columns,
               ranks.columns);
    shape.rank += ranks.rows + ranks.columns;
    struct node *operands[] = {cast_to_compute_type(graph, a, type.stored_type),
                               cast_to_compute_type(graph, b, type.stored_type)};
    struct node *node = graph_node(graph, NODE_MATMUL, &shape, 2, operands);
    if (!node)
        return NULL;
    node->ranks = ranks;
    node->dtype = type.dtype;
    node->low = type.low;
    node->high = type.high;
    return length > 0 ? graph_finish(graph, node) : filled(graph, node, 0);
}

struct node *build_matmul(struct graph *graph, struct call *call)
{
    struct node *a = call->args[0], *b = call->args[1];
    if (a->rank == 0 || b->rank == 0)
        return graph_fail(graph, "matmul does not take a scalar; use * for that");
    const int64_t length = a->dims[a->rank - 1];
    if (length != b->dims[max64(b->rank - 2, 0)])
        return graph_fail(graph,
                          "matmul: shapes %s and %s do not fit: the inner extents are %" PRId64
                          " and %" PRId64,
                          SHAPE_TEXT(a), SHAPE_TEXT(b), length, b->dims[max64(b->rank - 2, 0)]);
    return apply_product(graph, a, b, (struct product_ranks){a->rank > 1, 1, b->rank > 1});
}
