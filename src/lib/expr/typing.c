/* Promotes dtypes, and picks the narrowest compute type that holds a result. */
#include "expr/typing.h"

#include <math.h>

#include "base/sizes.h"

static tnsr_kind kind_of(tnsr_dtype dtype)
{
    return dtype_table[dtype].kind;
}

/* What a dtype counts as in arithmetic. */
static tnsr_dtype widened(tnsr_dtype dtype)
{
    if (dtype_is_float(dtype))
        return dtype_bits(dtype) < 16 ? TNSR_F32 : dtype;
    if (dtype_is_packed(dtype))
        return kind_of(dtype) == TNSR_KIND_INT ? TNSR_I8 : TNSR_U8;
    return dtype;
}

static tnsr_dtype as_float(tnsr_dtype dtype)
{
    if (!dtype_is_integer(dtype))
        return widened(dtype);
    return dtype_bits(dtype) <= 16 ? TNSR_F32 : TNSR_F64;
}

static tnsr_dtype wider(tnsr_dtype a, tnsr_dtype b)
{
    return dtype_bits(a) >= dtype_bits(b) ? a : b;
}

tnsr_dtype typing_promote_to_float(const struct node *a, const struct node *b)
{
    if (a->literal != b->literal)
        return dtype_part(as_float(a->literal ? b->dtype : a->dtype));
    if (a->literal)
        return TNSR_F64;
    const tnsr_dtype x = dtype_part(as_float(a->dtype)), y = dtype_part(as_float(b->dtype));
    if (dtype_is_integer(a->dtype) != dtype_is_integer(b->dtype))
        return dtype_is_integer(a->dtype) ? y : x;
    return x != y && dtype_bits(x) == dtype_bits(y) ? TNSR_F32 : wider(x, y);
}

static bool mixed_sign_failure(struct graph *graph, const char *other)
{
    (void)graph_fail(graph, "u64 and %s have no integer dtype in common", other);
    error_hint(graph->error, "cast one of them: i64(x), u64(x) or f64(x)");
    return false;
}

static bool promote_integers(struct graph *graph, tnsr_dtype a, tnsr_dtype b, tnsr_dtype *dtype)
{
    if (a == TNSR_BOOL || b == TNSR_BOOL || kind_of(a) == kind_of(b)) {
        *dtype = a == TNSR_BOOL ? b : wider(a, b);
        return true;
    }
    const tnsr_dtype with_sign = kind_of(a) == TNSR_KIND_INT ? a : b,
                     without = with_sign == a ? b : a;
    const int64_t bits = max64(dtype_bits(with_sign), INT64_C(2) * dtype_bits(without));
    return dtype_of_kind(TNSR_KIND_INT, bits, dtype) ||
           mixed_sign_failure(graph, dtype_name(with_sign));
}

static bool promote_with_literal(struct graph *graph, const struct node *typed,
                                 const struct node *literal, tnsr_dtype *dtype)
{
    *dtype = widened(typed->dtype);
    if (literal->dtype == TNSR_U64 && typed->low < 0)
        return mixed_sign_failure(graph, "a signed operand");
    if (*dtype == TNSR_BOOL && literal->dtype != TNSR_BOOL)
        *dtype = TNSR_I32;
    return true;
}

bool typing_promote(struct graph *graph, const struct node *a, const struct node *b, bool widen,
                    tnsr_dtype *dtype)
{
    if (!widen && a->dtype == b->dtype && a->literal == b->literal) {
        *dtype = a->dtype;
        return true;
    }
    if (!dtype_is_integer(a->dtype) || !dtype_is_integer(b->dtype)) {
        *dtype = typing_promote_to_float(a, b);
        return true;
    }
    if (a->literal && b->literal) {
        *dtype = a->dtype == TNSR_U64 || b->dtype == TNSR_U64 ? TNSR_U64 : TNSR_I64;
        return true;
    }
    bool promoted;
    if (a->literal)
        promoted = promote_with_literal(graph, b, a, dtype);
    else if (b->literal)
        promoted = promote_with_literal(graph, a, b, dtype);
    else
        promoted = promote_integers(graph, widened(a->dtype), widened(b->dtype), dtype);
    if (promoted && widen && *dtype == TNSR_BOOL)
        *dtype = TNSR_I32;
    return promoted;
}

tnsr_dtype typing_float_type(const struct graph *graph, tnsr_dtype dtype, const struct node *a,
                             const struct node *b)
{
    return dtype == TNSR_F64 || graph->all_f64 || a->wide || b->wide ? TNSR_F64 : TNSR_F32;
}

long double typing_magnitude(const struct node *node)
{
    return fmaxl(fabsl(node->low), fabsl(node->high));
}

static struct interval product(const struct node *a, long double low, long double high)
{
    const long double corners[] = {a->low * low, a->low * high, a->high * low, a->high * high};
    struct interval result = {corners[0], corners[0]};
    for (int i = 1; i < 4; i++)
        result = (struct interval){fminl(result.low, corners[i]), fmaxl(result.high, corners[i])};
    return result;
}

static struct interval up_to(long double magnitude, bool may_be_negative)
{
    return (struct interval){may_be_negative ? -magnitude : 0, magnitude};
}

static struct interval bitwise(enum op op, const struct node *a, const struct node *b)
{
    if (op == OP_AND && (a->low >= 0 || b->low >= 0))
        return up_to(fminl(a->low >= 0 ? a->high : INFINITY, b->low >= 0 ? b->high : INFINITY),
                     false);
    long double power = 1;
    while (power <= fmaxl(a->high, b->high) || -power > fminl(a->low, b->low))
        power *= 2;
    return (struct interval){a->low < 0 || b->low < 0 ? -power : 0, power - 1};
}

static struct interval power(const struct node *a, const struct node *b)
{
    if (a->low == a->high && b->low == b->high && b->low >= 0)
        return (struct interval){powl(a->low, b->low), powl(a->low, b->low)};
    return up_to(fmaxl(1, powl(typing_magnitude(a), fmaxl(b->high, 0))), a->low < 0);
}

struct interval typing_interval(enum op op, const struct node *a, const struct node *b)
{
    switch (op) {
    case OP_ADD: return (struct interval){a->low + b->low, a->high + b->high};
    case OP_SUBTRACT: return (struct interval){a->low - b->high, a->high - b->low};
    case OP_MULTIPLY: return product(a, b->low, b->high);
    case OP_NEGATIVE: return (struct interval){-a->high, -a->low};
    case OP_ABS: return up_to(typing_magnitude(a), false);
    case OP_SIGN: return up_to(1, a->low < 0);
    case OP_FLOOR_DIVIDE:
        if (b->low > 0)
            return (struct interval){floorl(fminl(a->low, 0) / b->low),
                                     ceill(fmaxl(a->high, 0) / b->low)};
        return up_to(typing_magnitude(a), a->low < 0 || b->low < 0);
    case OP_MOD: return (struct interval){fminl(b->low + 1, 0), fmaxl(b->high - 1, 0)};
    case OP_FMOD:
    case OP_RIGHT_SHIFT: return (struct interval){fminl(a->low, 0), fmaxl(a->high, 0)};
    case OP_POWER: return power(a, b);
    case OP_MINIMUM: return (struct interval){fminl(a->low, b->low), fminl(a->high, b->high)};
    case OP_MAXIMUM: return (struct interval){fmaxl(a->low, b->low), fmaxl(a->high, b->high)};
    case OP_LEFT_SHIFT:
        return product(a, b->low < 0 ? 0 : exp2l(fminl(b->low, 4096)),
                       exp2l(fminl(fmaxl(b->high, 0), 4096)));
    case OP_AND:
    case OP_OR:
    case OP_XOR: return bitwise(op, a, b);
    default: return (struct interval){fminl(a->low, b->low), fmaxl(a->high, b->high)};
    }
}

tnsr_dtype typing_integer_type(tnsr_dtype dtype, const struct node *a, const struct node *b,
                               struct interval *result)
{
    const long double low = fminl(result->low, fminl(a->low, b->low));
    const long double high = fmaxl(result->high, fmaxl(a->high, b->high));
    const bool beside_u64 = dtype == TNSR_U64 || a->high > INT64_MAX || b->high > INT64_MAX;
    tnsr_dtype compute_type;
    if (beside_u64)
        compute_type = TNSR_U64;
    else if (low >= INT32_MIN && high <= INT32_MAX)
        compute_type = TNSR_I32;
    else
        compute_type = TNSR_I64;
    if (low < dtype_table[compute_type].min || high > dtype_table[compute_type].max)
        *result = (struct interval){dtype_table[compute_type].min, dtype_table[compute_type].max};
    return compute_type;
}
