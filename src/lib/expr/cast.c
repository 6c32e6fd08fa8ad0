/* Builds the nodes that convert between types, with the checks or the saturation that --overflow
 * asks for. */
#include "expr/cast.h"

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"
#include "tensor/scalar.h"

static struct node *convert(struct graph *graph, enum op op, struct node *node,
                            tnsr_dtype stored_type)
{
    if (!node || node->stored_type == stored_type)
        return node;
    struct node *converted = graph_map(graph, op, stored_type, 1, &node);
    const struct dtype_traits *to = &dtype_table[stored_type];
    if (converted && dtype_is_integer(stored_type) &&
        (!dtype_is_integer(node->stored_type) || node->low < to->min || node->high > to->max)) {
        converted->low = to->min;
        converted->high = to->max;
    }
    return graph_finish(graph, converted);
}

struct node *cast_decode(struct graph *graph, struct node *node)
{
    return node ? convert(graph, OP_CONVERT, node, dtype_compute_type(node->stored_type)) : NULL;
}

struct node *cast_to_compute_type(struct graph *graph, struct node *node, tnsr_dtype compute_type)
{
    return convert(graph, OP_CONVERT, cast_decode(graph, node), compute_type);
}

struct node *cast_check(struct graph *graph, enum op check, struct node *node, long double low,
                        long double high, struct check_reason reason)
{
    if (!node)
        return NULL;
    struct node *args[] = {node, graph_scalar(graph, node->stored_type, low),
                           graph_scalar(graph, node->stored_type, high)};
    struct node *checked = graph_map(graph, check, node->stored_type, 3, args);
    if (checked) {
        checked->reason = reason;
        checked->reason.origin = graph->cast_origin;
        checked->low = fmaxl(node->low, low);
        checked->high = fmaxl(checked->low, fminl(node->high, high));
    }
    return graph_finish(graph, checked);
}

struct node *cast_provided(struct graph *graph, struct node *node, struct node *condition,
                           const char *complaint)
{
    const struct binding bindings[] = {
        {"x", node},
        {"met", cast_check(graph, OP_CHECK, cast_decode(graph, condition), 1, 1,
                           (struct check_reason){CHECK_STATED, .complaint = complaint})}};
    return parse_formula(graph, "where(met, x, x)", bindings, COUNT_OF(bindings));
}

/* Applies a formula in the node's own compute type. */
static struct node *adjust(struct graph *graph, const char *formula, struct node *node,
                           long double low, long double high)
{
    if (!node)
        return NULL;
    const tnsr_dtype compute_type = node->stored_type;
    const struct binding bindings[] = {{"x", graph_retype(graph, node, compute_type)},
                                       {"lo", graph_scalar(graph, compute_type, low)},
                                       {"hi", graph_scalar(graph, compute_type, high)}};
    return cast_to_compute_type(graph, parse_formula(graph, formula, bindings, 3), compute_type);
}

static struct node *fit_integer(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    const struct dtype_traits *to = &dtype_table[dtype];
    if (!node || graph->overflow == OVERFLOW_WRAP ||
        (node->low >= to->min && node->high <= to->max))
        return node;
    const long double low = fmaxl(to->min, dtype_table[node->stored_type].min);
    const long double high = fminl(to->max, dtype_table[node->stored_type].max);
    if (graph->overflow == OVERFLOW_SATURATE)
        return adjust(graph, "clip(x, lo, hi)", node, low, high);
    return cast_check(graph, OP_CHECK, node, low, high,
                      (struct check_reason){CHECK_NARROWING, dtype});
}

static struct node *float_to_integer(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    const struct dtype_traits *to = &dtype_table[dtype];
    switch (graph->overflow) {
    case OVERFLOW_SATURATE:
        return fit_integer(graph, convert(graph, OP_CONVERT, node, to->compute_type), dtype);
    case OVERFLOW_WRAP:
        /* Each step is exact, and leaves the low 64 bits as a signed number. */
        node = adjust(
            graph, "r = x - trunc(x / hi) * hi; where(r >= lo, r - hi, where(r < -lo, r + hi, r))",
            node, 0x1p63L, 0x1p64L);
        return convert(graph, OP_CONVERT, node, TNSR_I64);
    default:
        node = cast_check(graph, OP_CHECK, node, -scalar_below(node->stored_type, 1 - to->min),
                          scalar_below(node->stored_type, to->max + 1),
                          (struct check_reason){CHECK_NARROWING, dtype});
        return convert(graph, OP_CONVERT, node, to->compute_type);
    }
}

static struct node *fit_float(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    const struct dtype_traits *to = &dtype_table[dtype];
    if (!node || graph->overflow == OVERFLOW_WRAP ||
        dtype_bits(dtype) >= dtype_bits(node->stored_type))
        return node;
    if (graph->overflow == OVERFLOW_SATURATE) {
        const char *formula = to->has_nan ? "clip(x, lo, hi)" : "where(x == x, clip(x, lo, hi), 0)";
        if (to->has_inf)
            formula = "where(isinf(x), x, clip(x, lo, hi))";
        return adjust(graph, formula, node, to->min, to->max);
    }
    const long double high =
        to->overflow_fits ? to->overflow : scalar_below(node->stored_type, to->overflow);
    const long double low = to->min > 0 ? -scalar_below(node->stored_type, 0) : -high;
    enum op check;
    if (to->has_inf)
        check = OP_CHECK_IF_FINITE;
    else if (to->has_nan)
        check = OP_CHECK_OR_NAN;
    else
        check = OP_CHECK;
    return cast_check(graph, check, node, low, high, (struct check_reason){CHECK_NARROWING, dtype});
}

/* To a float compute type from which rounding to `dtype` is the only rounding that counts. */
static struct node *integer_to_float(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    const long double magnitude = fminl(typing_magnitude(node), dtype_table[dtype].max);
    if (dtype == dtype_compute_type(dtype) || magnitude <= 0x1p24L)
        return convert(graph, OP_CONVERT, node, dtype_compute_type(dtype));
    /* Beyond f64's 53 bits, the low 11 are folded into one that says whether any was set. */
    if (magnitude > 0x1p53L)
        node = adjust(graph,
                      "s = x | ((x & 2047) + 2047); where((x > hi) | (x < lo), s - (s & 2047), x)",
                      node, node->low < 0 ? -0x1p53L : 0, 0x1p53L);
    return convert(graph, OP_CONVERT, node, TNSR_F64);
}

static struct node *to_float(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    const struct dtype_traits *to = &dtype_table[dtype];
    const bool integer = dtype_is_integer(node->stored_type);
    const bool fits = integer && node->low >= to->min && node->high <= to->max;
    if (integer)
        node = integer_to_float(graph, node, dtype);
    if (!fits)
        node = fit_float(graph, node, dtype);
    enum op op;
    if (dtype == to->compute_type)
        op = OP_CONVERT;
    else if (dtype == TNSR_NF4)
        op = OP_CONVERT_UP;
    else
        op = OP_CONVERT_TO_ODD;
    return convert(graph, op, node, to->compute_type);
}

static struct node *join_parts(struct graph *graph, struct node *real, struct node *imag,
                               tnsr_dtype dtype)
{
    struct node *parts[] = {real, imag};
    struct node *joined = graph_map(graph, OP_COMPLEX, dtype, 2, parts);
    if (joined)
        joined->dtype = dtype;
    return graph_finish(graph, joined);
}

static struct node *narrow(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    if (dtype == TNSR_BOOL)
        return convert(graph, OP_CONVERT, parse_unary(graph, "x != 0", node), TNSR_BOOL);
    if (dtype_is_complex(dtype)) {
        const enum cast_origin origin =
            graph->cast_origin == CAST_OF_RESULT ? CAST_OF_PARTS : graph->cast_origin;
        return join_parts(
            graph, cast_for(graph, origin, parse_unary(graph, "real(x)", node), dtype_part(dtype)),
            cast_for(graph, origin, parse_unary(graph, "imag(x)", node), dtype_part(dtype)), dtype);
    }
    if (dtype_is_complex(node->stored_type)) {
        (void)graph_fail(graph, "a cast from %s to %s would lose the imaginary part",
                         dtype_name(node->dtype), dtype_name(dtype));
        error_hint(graph->error, "take real(x), imag(x) or abs(x) first");
        return NULL;
    }
    node = cast_decode(graph, node);
    if (!node)
        return NULL;
    if (dtype_is_float(dtype))
        node = to_float(graph, node, dtype);
    else
        node = dtype_is_float(node->stored_type) ? float_to_integer(graph, node, dtype)
                                                 : fit_integer(graph, node, dtype);
    return convert(graph, OP_CONVERT, convert(graph, OP_CONVERT, node, dtype_compute_type(dtype)),
                   dtype);
}

struct node *cast_to_dtype(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    if (!node || node->stored_type == dtype)
        return graph_retype(graph, node, dtype);
    if (node->kind == NODE_RESHAPE) {
        /* A reshape that stays last costs nothing when the output is a plain file. */
        const struct shape shape = node_shape(node);
        return axes_copy(view_reshape(graph, cast_to_dtype(graph, node->args[0], dtype), &shape),
                         node);
    }
    /* No values, so none that can fail to fit. */
    if (node_count(node) == 0 && !dtype_is_complex(node->stored_type)) {
        const struct shape shape = node_shape(node);
        return axes_copy(view_zeros(graph, dtype, &shape), node);
    }
    struct node *narrowed = narrow(graph, node, dtype);
    if (narrowed) {
        narrowed->quantity = node->quantity;
        narrowed->dtype = dtype;
        narrowed->literal = narrowed->wide = narrowed->floats_alone = false;
    }
    return narrowed;
}

struct node *cast_require_finite(struct graph *graph, struct node *node)
{
    if (!node || dtype_is_integer(node->stored_type))
        return node;
    if (dtype_is_complex(node->stored_type))
        return join_parts(graph, cast_require_finite(graph, parse_unary(graph, "real(x)", node)),
                          cast_require_finite(graph, parse_unary(graph, "imag(x)", node)),
                          node->stored_type);
    const struct dtype_traits *compute_type = &dtype_table[dtype_compute_type(node->stored_type)];
    struct node *checked =
        cast_check(graph, OP_CHECK, cast_decode(graph, node), compute_type->min, compute_type->max,
                   (struct check_reason){CHECK_FINITE, node->stored_type});
    return convert(graph, OP_CONVERT, checked, node->stored_type);
}

struct node *cast_for(struct graph *graph, enum cast_origin origin, struct node *node,
                      tnsr_dtype dtype)
{
    const enum cast_origin outer = graph->cast_origin;
    graph->cast_origin = origin;
    node = cast_to_dtype(graph, node, dtype);
    graph->cast_origin = outer;
    return node;
}

struct node *cast_as_written(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    struct node *narrowed = cast_for(graph, CAST_IN_EXPRESSION, node, dtype);
    if (narrowed)
        narrowed->is_cast = true;
    return narrowed;
}

struct node *cast_failures(struct graph *graph, const struct node *check)
{
    const struct binding bindings[] = {
        {"x", graph_retype(graph, check->args[0], check->stored_type)},
        {"lo", check->args[1]},
        {"hi", check->args[2]}};
    const char *formula = "((x < lo) | (x > hi)) & isfinite(x)";
    if (check->op == OP_CHECK)
        formula = "~((x >= lo) & (x <= hi))";
    else if (check->op == OP_CHECK_OR_NAN)
        formula = "(x < lo) | (x > hi)";
    return parse_formula(graph, formula, bindings, COUNT_OF(bindings));
}

struct node *cast_is_exact(struct graph *graph, struct node *integers, tnsr_dtype dtype)
{
    const enum overflow overflow = graph->overflow;
    graph->overflow = OVERFLOW_WRAP;
    struct node *back =
        cast_to_dtype(graph, cast_to_dtype(graph, integers, dtype), integers->dtype);
    graph->overflow = overflow;
    return FORMULA(graph, "x == back", {"x", integers}, {"back", back});
}

/* In a list that has fractions too, the integers have been made f64. */
static bool has_rounded_item(const struct node *node, tnsr_dtype dtype)
{
    for (int i = 0; i < node->item_count; i++)
        if (has_rounded_item(node->items[i], dtype))
            return true;
    return node->whole && scalar_round(dtype, node->low) != node->low;
}

struct node *cast_keeping_integers(struct graph *graph, struct node *node, tnsr_dtype dtype,
                                   const char *complaint)
{
    struct node *cast = cast_to_dtype(graph, node, dtype), *is_exact;
    if (!cast || !dtype_is_float(dtype) ||
        typing_magnitude(node) <= (dtype == TNSR_F64 ? 0x1p53L : 0x1p24L))
        return cast;
    if (dtype_is_integer(node->dtype))
        is_exact = cast_is_exact(graph, node, dtype);
    else if (has_rounded_item(node, dtype))
        is_exact = graph_scalar(graph, TNSR_BOOL, 0);
    else
        return cast;
    return cast_to_dtype(graph, cast_provided(graph, cast, is_exact, complaint), dtype);
}

struct node *cast_require_whole(struct graph *graph, struct node *node)
{
    if (!node || !dtype_is_float(node->dtype))
        return node;
    return cast_provided(graph, node, parse_unary(graph, "(x == trunc(x)) | (x != x)", node),
                         "a fraction cannot be stored among integers\nround it first, as round(x) "
                         "or a cast does; or convert the output to floats");
}
