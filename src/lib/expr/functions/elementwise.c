/* Types an element-wise call, and brings its operands into one compute type. */
#include <math.h>

#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"
#include "tensor/scalar.h"

struct typed {
    tnsr_dtype dtype, compute_type, stored_type;
    struct interval bounds;
};

static enum op op_of(const struct call *call)
{
    return (enum op)call->function->primitive;
}

static struct node *build(struct graph *graph, enum op op, struct typed type,
                          struct node *const *args, int count)
{
    struct node *operands[3];
    for (int i = 0; i < count; i++)
        operands[i] = cast_to_compute_type(graph, args[i],
                                           op == OP_WHERE && i == 0 ? TNSR_I32 : type.compute_type);
    struct node *node = graph_map(graph, op, type.stored_type, count, operands);
    if (!node)
        return NULL;
    node->dtype = type.dtype;
    node->low = type.bounds.low;
    node->high = type.bounds.high;
    node->wide &= dtype_part(type.stored_type) == TNSR_F64;
    if (count == 3) /* the condition of a where has no say in this */
        node->literal = args[1]->literal && args[2]->literal;
    return graph_finish(graph, node);
}

static struct typed type_in(const struct graph *graph, enum op op, tnsr_dtype dtype,
                            const struct node *a, const struct node *b)
{
    struct typed type = {.dtype = dtype};
    if (dtype_is_float(dtype)) {
        type.compute_type = typing_float_type(graph, dtype, a, b);
    } else {
        type.bounds = typing_interval(op, a, b);
        type.compute_type = typing_integer_type(dtype, a, b, &type.bounds);
    }
    type.stored_type = type.compute_type;
    return type;
}

static bool is_scalar_constant(const struct node *node)
{
    return node->kind == NODE_CONSTANT && node->rank == 0;
}

static bool is_literal_number(const struct node *node, long double value)
{
    return node->literal && is_scalar_constant(node) &&
           scalar_get(node->stored_type, node->data, 0) == value;
}

/* Wrapping makes addition right for a negative number beside u64; nothing else is. */
static bool check_unsigned(struct graph *graph, enum op op, struct typed type, const struct node *a,
                           const struct node *b)
{
    if (type.compute_type != TNSR_U64 || op == OP_ADD || op == OP_SUBTRACT ||
        !((a->literal && a->low < 0) || (b->literal && b->low < 0)))
        return true;
    (void)graph_fail(graph, "u64 cannot hold a negative number");
    error_hint(graph->error, "cast it first: i64(x) or f64(x)");
    return false;
}

static struct node *arithmetic(struct graph *graph, enum op op, tnsr_dtype dtype,
                               struct node *const *args, int count)
{
    struct node *a = args[0], *b = args[count - 1];
    const bool integers = a->literal && b->literal && dtype_is_integer(dtype) && dtype != TNSR_BOOL;
    const bool sums_wholes = a->whole && b->whole && (op == OP_ADD || op == OP_SUBTRACT);
    if ((integers || sums_wholes) && is_scalar_constant(a) && is_scalar_constant(b)) {
        /* Literals keep their value, so -2**63 and 2**64 - 1 must neither wrap nor round. */
        const struct interval exact = typing_interval(op, a, b);
        if (exact.low == exact.high)
            return graph_integer(graph, exact.low);
    }
    const struct typed type = type_in(graph, op, dtype, a, b);
    return check_unsigned(graph, op, type, a, b) ? build(graph, op, type, args, count) : NULL;
}

static struct node *power(struct graph *graph, tnsr_dtype dtype, struct node *base,
                          struct node *exponent)
{
    if (dtype_is_integer(dtype) && exponent->low < 0) {
        if (base->literal && exponent->literal) {
            dtype = TNSR_F64;
        } else if (exponent->literal) {
            (void)graph_fail(graph, "an integer cannot be raised to a negative integer power");
            error_hint(graph->error, "make either one a float: x ** -1.0");
            return NULL;
        } else {
            exponent = cast_decode(graph, exponent);
            if (exponent)
                exponent =
                    cast_check(graph, OP_CHECK, exponent, 0, dtype_table[exponent->stored_type].max,
                               (struct check_reason){CHECK_EXPONENT, dtype});
        }
    }
    if (!exponent)
        return NULL;
    struct node *args[] = {base, is_literal_number(exponent, 2) ? base : exponent};
    if (is_literal_number(exponent, 0.5L))
        return arithmetic(graph, OP_SQRT, dtype, args, 1);
    return arithmetic(graph, is_literal_number(exponent, 2) ? OP_MULTIPLY : OP_POWER, dtype, args,
                      2);
}

/* A float literal is compared as the other operand's dtype would store it, where that can. */
static struct node *round_for_comparison(struct graph *graph, struct node *literal,
                                         const struct node *other)
{
    const struct dtype_traits *to = &dtype_table[other->dtype];
    if (!literal->literal || other->literal || !dtype_is_float(literal->dtype) ||
        !dtype_is_float(other->dtype))
        return literal;
    const bool fits = typing_magnitude(literal) < to->overflow && (to->min < 0 || literal->low > 0);
    const bool keeps_specials =
        to->has_inf || (is_scalar_constant(literal) &&
                        isfinite(scalar_get(literal->stored_type, literal->data, 0)));
    if (!fits || !keeps_specials)
        return literal;
    const enum overflow mode = graph->overflow;
    graph->overflow = OVERFLOW_WRAP;
    literal = cast_to_dtype(graph, literal, other->dtype);
    graph->overflow = mode;
    return literal;
}

static bool fits_f32(const struct node *node)
{
    if (dtype_is_integer(node->stored_type))
        return typing_magnitude(node) <= 0x1p24L;
    if (node->kind != NODE_CONSTANT)
        return node->stored_type != TNSR_F64;
    for (int64_t i = 0; i < node_count(node); i++) {
        const long double value = scalar_get(node->stored_type, node->data, i);
        if (!isnan(value) && scalar_round(TNSR_F32, value) != value)
            return false;
    }
    return true;
}

bool apply_comparable(struct graph *graph, struct node *args[2], tnsr_dtype *compute_type)
{
    struct node *a = args[0], *b = args[1];
    args[0] = round_for_comparison(graph, a, b);
    args[1] = round_for_comparison(graph, b, a);
    if (!args[0] || !args[1])
        return false;
    if (dtype_is_integer(a->dtype) && dtype_is_integer(b->dtype))
        *compute_type = typing_integer_type(TNSR_BOOL, a, b, &(struct interval){0, 1});
    else
        *compute_type = fits_f32(args[0]) && fits_f32(args[1]) ? TNSR_F32 : TNSR_F64;
    return true;
}

struct node *build_comparison(struct graph *graph, struct call *call)
{
    const enum op op = op_of(call);
    struct node *a = call->args[0], *b = call->args[1], *args[] = {a, b};
    struct typed type = {TNSR_BOOL, TNSR_F64, TNSR_I32, {0, 1}};
    if (!apply_comparable(graph, args, &type.compute_type))
        return NULL;
    struct node *compared = build(graph, op, type, args, 2);
    if (type.compute_type != TNSR_U64 || (a->low >= 0 && b->low >= 0))
        return compared;
    /* A negative number is below every u64, whatever its bits say. */
    const bool true_if_negative = op == OP_NOT_EQUAL || (op != OP_EQUAL && a->low < 0);
    const struct binding bindings[] = {{"signed", a->low < 0 ? a : b}, {"compared", compared}};
    return parse_formula(graph,
                         true_if_negative ? "(signed < 0) | compared" : "(signed >= 0) & compared",
                         bindings, 2);
}

struct node *build_where(struct graph *graph, struct call *call)
{
    struct node *condition = call->args[0], *a = call->args[1], *b = call->args[2];
    if (dtype_is_complex(a->dtype) || dtype_is_complex(b->dtype)) {
        const struct binding bindings[] = {{"c", condition}, {"a", a}, {"b", b}};
        return parse_formula(
            graph, "complex(where(c, real(a), real(b)), where(c, imag(a), imag(b)))", bindings, 3);
    }
    if (condition->dtype != TNSR_BOOL)
        condition = parse_unary(graph, "x != 0", condition);
    tnsr_dtype dtype;
    if (!condition || !typing_promote(graph, a, b, false, &dtype))
        return NULL;
    const struct typed type = type_in(graph, OP_WHERE, dtype, a, b);
    struct node *operands[] = {condition, a, b};
    return check_unsigned(graph, OP_WHERE, type, a, b) ? build(graph, OP_WHERE, type, operands, 3)
                                                       : NULL;
}

/* An open bound is x itself, which changes nothing. */
struct node *build_clip(struct graph *graph, struct call *call)
{
    struct node **args = call->args;
    if (node_is_none(args[1]))
        args[1] = args[0];
    if (node_is_none(args[2]))
        args[2] = apply_operator(graph, "maximum", args[0], args[1]);
    return build_definition(graph, call);
}

struct node *build_part(struct graph *graph, struct call *call)
{
    const enum op op = op_of(call);
    struct node *x = call->args[0];
    if (dtype_is_complex(x->dtype)) {
        const struct typed type = {dtype_part(x->dtype), x->stored_type,
                                   dtype_part(x->stored_type)};
        if (x->kind != NODE_MAP || x->op != OP_COMPLEX || x->literal)
            return build(graph, op, type, &x, 1);
        const struct shape shape = node_shape(x);
        return graph_retype(graph, view_broadcast(graph, x->args[op == OP_IMAG], &shape),
                            type.dtype);
    }
    if (op == OP_REAL)
        return x;
    const struct shape shape = node_shape(x);
    struct node *zeros =
        view_broadcast(graph, graph_scalar(graph, dtype_compute_type(x->stored_type), 0), &shape);
    if (!zeros)
        return NULL;
    zeros->dtype = x->dtype;
    zeros->literal = x->literal;
    return zeros;
}

struct node *build_complex(struct graph *graph, struct call *call)
{
    struct node *const *args = call->args;
    const tnsr_dtype part = typing_promote_to_float(args[0], args[1]);
    const tnsr_dtype compute_type = typing_float_type(graph, part, args[0], args[1]);
    const struct typed type = {part == TNSR_F64 ? TNSR_C128 : TNSR_C64, compute_type,
                               compute_type == TNSR_F64 ? TNSR_C128 : TNSR_C64};
    return build(graph, OP_COMPLEX, type, args, 2);
}

static struct node *promoted(struct graph *graph, struct call *call, bool widens)
{
    struct node *a = call->args[0], *b = call->args[call->count - 1];
    tnsr_dtype dtype;
    if (!typing_promote(graph, a, b, widens, &dtype))
        return NULL;
    return op_of(call) == OP_POWER ? power(graph, dtype, a, b)
                                   : arithmetic(graph, op_of(call), dtype, call->args, call->count);
}

struct node *build_arithmetic(struct graph *graph, struct call *call)
{
    const bool has_complex = dtype_is_complex(call->args[0]->dtype) ||
                             dtype_is_complex(call->args[call->count - 1]->dtype);
    return has_complex ? build_float(graph, call) : promoted(graph, call, true);
}

struct node *build_selection(struct graph *graph, struct call *call)
{
    return promoted(graph, call, false);
}

/* Of complex numbers, by the C library. */
static struct node *transcendental(struct graph *graph, struct call *call, tnsr_dtype part)
{
    const struct node *a = call->args[0], *b = call->args[call->count - 1];
    const tnsr_dtype compute_type =
        typing_float_type(graph, part, a, b) == TNSR_F64 ? TNSR_C128 : TNSR_C64;
    struct node *operands[2];
    for (int i = 0; i < call->count; i++)
        operands[i] = cast_to_dtype(graph, call->args[i], compute_type);
    struct node *node = graph_map(graph, op_of(call), compute_type, call->count, operands);
    if (node) {
        node->dtype = part == TNSR_F64 ? TNSR_C128 : TNSR_C64;
        node->literal = a->literal && b->literal;
    }
    return graph_finish(graph, node);
}

struct node *build_float(struct graph *graph, struct call *call)
{
    const struct node *a = call->args[0], *b = call->args[call->count - 1];
    const tnsr_dtype dtype = typing_promote_to_float(a, b);
    if (dtype_is_complex(a->dtype) || dtype_is_complex(b->dtype))
        return transcendental(graph, call, dtype);
    return arithmetic(graph, op_of(call), dtype, call->args, call->count);
}

static bool has_integers(struct graph *graph, const struct call *call)
{
    for (int i = 0; i < call->count; i++)
        if (!dtype_is_integer(call->args[i]->dtype))
            return graph_fail(graph, "%s needs integers or bools, not floats",
                              call->function->name);
    return true;
}

struct node *build_bitwise(struct graph *graph, struct call *call)
{
    if (has_integers(graph, call))
        return promoted(graph, call,
                        call->args[0]->dtype != TNSR_BOOL || call->args[1]->dtype != TNSR_BOOL);
    if (strcmp(call->function->name, "bitwise_xor") == 0)
        error_hint(graph->error, "^ is exclusive or; for a power, write x ** 2");
    else
        error_hint(graph->error, "& | ^ bind tighter than comparisons: write (a > 0) & (b > 0)");
    if (call->args[0]->quantity && call->args[0]->kind != NODE_SOURCE)
        error_hint(
            graph->error,
            "integers that have a fill value are decoded to floats, unless --cf raw is given");
    return NULL;
}

struct node *build_shift(struct graph *graph, struct call *call)
{
    return has_integers(graph, call) ? promoted(graph, call, true) : NULL;
}

struct node *build_invert(struct graph *graph, struct call *call)
{
    if (!has_integers(graph, call))
        return NULL;
    struct node *x = call->args[0];
    const struct dtype_traits *traits = &dtype_table[x->dtype];
    struct node *args[] = {x, graph_integer(graph, traits->min < 0 ? -1 : traits->max)};
    return args[1] ? build(graph, OP_XOR, type_in(graph, OP_XOR, x->dtype, x, args[1]), args, 2)
                   : NULL;
}
