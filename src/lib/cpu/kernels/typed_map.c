/* The element-wise ops of one compute type. */
#include "cpu/kernels/exponentials.h"
#include "cpu/kernels/isa.h"

#define UNARY(name, expression) MAP_EACH(op_##name, element, element, expression)

#define PAIRWISE(name, to, expression)                                                       \
    MAP_KERNEL(op_##name)                                                                    \
    {                                                                                        \
        for (int64_t i = 0; i < count; i++) {                                                \
            const element x = ((const element *)first)[i], y = ((const element *)second)[i]; \
            ((to *)out)[i] = (to)(expression);                                               \
        }                                                                                    \
        return true;                                                                         \
    }

#define BINARY(name, expression) PAIRWISE(name, element, expression)

#define CHECK(name, fails)                                                            \
    MAP_KERNEL(op_##name)                                                             \
    {                                                                                 \
        (void)out;                                                                    \
        const element low = *(const element *)second, high = *(const element *)third; \
        int failed = 0;                                                               \
        for (int64_t i = 0; i < count; i++) {                                         \
            const element x = ((const element *)first)[i];                            \
            failed |= (fails);                                                        \
        }                                                                             \
        return !failed;                                                               \
    }

BINARY(add, (wrapping)x + (wrapping)y)
BINARY(subtract, (wrapping)x - (wrapping)y)
BINARY(multiply, (wrapping)x *(wrapping)y)
BINARY(minimum, x < y || IS_NAN(x) ? x : y)
BINARY(maximum, x > y || IS_NAN(x) ? x : y)
UNARY(negative, -(wrapping)x)
UNARY(sign, IS_NAN(x) ? x : (element)((x > 0) - (!(x > 0) && x != 0)))
PAIRWISE(equal, int32_t, x == y)
PAIRWISE(not_equal, int32_t, x != y)
PAIRWISE(less, int32_t, x < y)
PAIRWISE(less_equal, int32_t, x <= y)
CHECK(check, !((x >= low) & (x <= high)))

MAP_KERNEL(op_where)
{
    for (int64_t i = 0; i < count; i++) {
        const element x = ((const element *)second)[i], y = ((const element *)third)[i];
        ((element *)out)[i] = ((const int32_t *)first)[i] ? x : y;
    }
    return true;
}

#define ROW(id, name) [OP_##id] = op_##name,

#if !TYPE_IS_FLOAT

enum { BITS = 8 * sizeof(element) };

static inline bool is_negative(element x)
{
    return !(x > 0) && x != 0;
}

/* Division by zero gives 0, and the lowest value over -1 wraps. */
static inline element quotient(element x, element y)
{
    const bool negates = is_negative(y) && y + 1 == 0;
    const element divisor = y == 0 || negates ? 1 : y;
#ifdef TYPE_i32
    const element whole =
        (element)((double)x / divisor); /* exact, and vectorised where idiv is not */
#else
    const element whole = x / divisor;
#endif
    if (y == 0)
        return 0;
    return negates ? (element)(0 - (wrapping)x) : whole;
}

static inline element remainder_of(element x, element y)
{
    return y == 0 ? 0 : (element)((wrapping)x - (wrapping)quotient(x, y) * (wrapping)y);
}

static inline bool rounds_wrong_way(element x, element y)
{
    const bool inexact = remainder_of(x, y) != 0, signs_differ = is_negative(x) != is_negative(y);
    return inexact && signs_differ;
}

static inline wrapping raise_to(wrapping base, wrapping exponent)
{
    wrapping result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

BINARY(floor_divide, quotient(x, y) - rounds_wrong_way(x, y))
BINARY(mod, remainder_of(x, y) + (rounds_wrong_way(x, y) ? y : 0))
BINARY(fmod, remainder_of(x, y))
BINARY(power, raise_to((wrapping)x, (wrapping)y))
UNARY(abs, is_negative(x) ? -(wrapping)x : (wrapping)x)
BINARY(and, x &y)
BINARY(or, x | y)
BINARY(xor, x ^ y)
BINARY(left_shift, (wrapping)y < BITS ? (wrapping)x << y : 0)
BINARY(right_shift, (wrapping)y < BITS ? x >> y : (element)-is_negative(x))

map_kernel *const FOR_TYPE(maps)[OP_COUNT] = {OPS_ON_ANY_TYPE(ROW) OPS_ON_INTEGERS(ROW)};

#else

#include <sleef.h>

/* The last elements go through a padded vector, so a result never depends on its position. */
#define OVER_VECTORS(operand_count, call)                                                      \
    const element *in[] = {first, (operand_count) > 1 ? second : first};                       \
    int64_t done = 0;                                                                          \
    for (; done + VECTOR_LENGTH <= count; done += VECTOR_LENGTH) {                             \
        const vector x[] = {*(const vector *)(in[0] + done), *(const vector *)(in[1] + done)}; \
        *(vector *)((element *)out + done) = call;                                             \
    }                                                                                          \
    if (done < count) {                                                                        \
        vector x[2] = {{0}};                                                                   \
        COPY_ITEMS((element *)&x[0], in[0] + done, count - done);                              \
        COPY_ITEMS((element *)&x[1], in[1] + done, count - done);                              \
        x[0] = call;                                                                           \
        COPY_ITEMS((element *)out + done, &x[0], count - done);                                \
    }

#define SLEEF_UNARY(name, accuracy)                  \
    MAP_KERNEL(op_##name)                            \
    {                                                \
        OVER_VECTORS(1, SLEEF(name, accuracy)(x[0])) \
        return true;                                 \
    }

#define SLEEF_BINARY(name, function, accuracy)                 \
    MAP_KERNEL(op_##name)                                      \
    {                                                          \
        OVER_VECTORS(2, SLEEF(function, accuracy)(x[0], x[1])) \
        return true;                                           \
    }

/* These overflow early in SLEEF, so the C library takes the operands past `limit`. */
#define SLEEF_WITHIN(name, limit)                           \
    MAP_KERNEL(op_##name)                                   \
    {                                                       \
        OVER_VECTORS(1, SLEEF(name, u10)(x[0]))             \
        for (int64_t i = 0; i < count; i++)                 \
            if (LIBM(fabs)(in[0][i]) > (limit))             \
                ((element *)out)[i] = LIBM(name)(in[0][i]); \
        return true;                                        \
    }

/* Python's modulo and floor division. */
static inline element floored_remainder(element x, element y)
{
    const element r = LIBM(fmod)(x, y);
    if (r == 0)
        return LIBM(copysign)(0, y);
    return (r < 0) != (y < 0) ? r + y : r;
}

static inline element floored_quotient(element x, element y)
{
    const element r = LIBM(fmod)(x, y), q = (x - r) / y - (element)(r != 0 && (r < 0) != (y < 0));
    const element below = LIBM(floor)(q);
    if (y == 0)
        return x / y;
    if (q == 0)
        return LIBM(copysign)(0, x / y);
    return below + (element)(q - below > (element)0.5);
}

BINARY(divide, x / y)
BINARY(floor_divide, floored_quotient(x, y))
BINARY(mod, floored_remainder(x, y))
BINARY(fmod, LIBM(fmod)(x, y))
UNARY(abs, LIBM(fabs)(x))
UNARY(sqrt, LIBM(sqrt)(x))
UNARY(floor, LIBM(floor)(x))
UNARY(ceil, LIBM(ceil)(x))
UNARY(round, LIBM(nearbyint)(x))
UNARY(trunc, LIBM(trunc)(x))
SLEEF_BINARY(power, pow, u10)
SLEEF_BINARY(atan2, atan2, u10)

/* The plain formula is several times quicker, and within an ulp unless a square leaves the range.
 */
MAP_KERNEL(op_hypot)
{
    const element *x = first, *y = second,
                  least = sizeof(element) == 4 ? 0x1p-100F : (element)0x1p-960;
    int strays = 0;
    for (int64_t i = 0; i < count; i++) {
        const element square = x[i] * x[i] + y[i] * y[i];
        ((element *)out)[i] = LIBM(sqrt)(square);
        strays |=
            !(((square > least) & (square < (element)INFINITY)) | ((x[i] == 0) & (y[i] == 0)));
    }
    if (!strays)
        return true;
    for (int64_t i = 0; i < count; i++) {
        const element square = x[i] * x[i] + y[i] * y[i];
        if (!(square > least && square < (element)INFINITY))
            ((element *)out)[i] = LIBM(hypot)(x[i], y[i]);
    }
    return true;
}

SLEEF_UNARY(exp2, u10)
SLEEF_UNARY(expm1, u10)
SLEEF_UNARY(log, u35)
SLEEF_UNARY(log2, u10)
SLEEF_UNARY(log10, u10)
SLEEF_UNARY(sin, u35)
SLEEF_UNARY(cos, u35)
SLEEF_UNARY(tan, u35)
SLEEF_UNARY(asin, u10)
SLEEF_UNARY(acos, u10)
SLEEF_UNARY(atan, u10)
SLEEF_UNARY(atanh, u10)
SLEEF_UNARY(erf, u10)
SLEEF_UNARY(erfc, u15)
SLEEF_WITHIN(sinh, BY_WIDTH(88.0F, 709.0))
SLEEF_WITHIN(cosh, BY_WIDTH(88.0F, 709.0))
SLEEF_WITHIN(asinh, BY_WIDTH(1e19F, 1e154))
SLEEF_WITHIN(acosh, BY_WIDTH(1e19F, 1e154))
SLEEF_WITHIN(log1p, BY_WIDTH(1e37F, 1e306))
CHECK(check_or_nan, (x < low) | (x > high))
CHECK(check_if_finite, ((x < low) | (x > high)) & (LIBM(fabs)(x) < INFINITY))

#ifdef TYPE_f32
UNARY(exp, inline_exp(x))
UNARY(tanh, inline_tanh(x))
#else
SLEEF_UNARY(exp, u10)
SLEEF_UNARY(tanh, u35)
#endif

typedef struct {
    element real, imag;
} pair;

MAP_EACH(op_real, pair, element, x.real)
MAP_EACH(op_imag, pair, element, x.imag)

MAP_KERNEL(op_complex)
{
    for (int64_t i = 0; i < count; i++)
        ((pair *)out)[i] = (pair){((const element *)first)[i], ((const element *)second)[i]};
    return true;
}

map_kernel *const FOR_TYPE(maps)[OP_COUNT] = {OPS_ON_ANY_TYPE(ROW) OPS_ON_FLOATS(ROW)};

#endif
