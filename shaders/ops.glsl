// The library of element-wise ops. Every value is the 64 bits of a uvec2 and every function has
// one signature, so that the host can chain any of them. It finds them by name: OP_TYPE, and
// convert_FROM_TO. An op that is absent for a compute type stays on the CPU.

#define FUNCTION(name) uvec2 name(const uvec2 a, const uvec2 b, const uvec2 c)
#define DEFINE(name, type, load, result_type, store, expression) \
    FUNCTION(name) { const type x = load(a), y = load(b); precise result_type result = expression; return store(result); }
#define OP(name, suffix, expression) DEFINE(name##_##suffix, suffix##_t, to_##suffix, suffix##_t, of_##suffix, expression)
#define TEST(name, suffix, expression) DEFINE(name##_##suffix, suffix##_t, to_##suffix, bool, of_bool, expression)
#define CHECK(name, suffix, fails) \
    FUNCTION(name##_##suffix) { const suffix##_t x = to_##suffix(a), low = to_##suffix(b), high = to_##suffix(c); note_check(fails, a); return a; }
#define CONVERT(from, to, expression) \
    DEFINE(convert_##from##_##to, from##_t, to_##from, to##_t, of_##to, expression)
#define RECODE(name, expression) FUNCTION(convert_##name) { const uint x = a.x; return uvec2(expression, 0u); }

#define i32_t int
#define f32_t float
int to_i32(const uvec2 v) { return int(v.x); }
float to_f32(const uvec2 v) { return FLOAT(v.x); }
uvec2 of_i32(const int x) { return uvec2(x, 0u); }
uvec2 of_f32(const float x) { return uvec2(BITS(x), 0u); }
uvec2 of_bool(const bool x) { return uvec2(x ? 1u : 0u, 0u); }

#define COMMON_OPS(suffix) \
    OP(add, suffix, x + y) \
    OP(subtract, suffix, x - y) \
    OP(multiply, suffix, x * y) \
    OP(minimum, suffix, below(x, y) || is_nan(x) ? x : y) \
    OP(maximum, suffix, below(y, x) || is_nan(x) ? x : y) \
    TEST(equal, suffix, same(x, y)) \
    TEST(not_equal, suffix, !same(x, y)) \
    TEST(less, suffix, below(x, y)) \
    TEST(less_equal, suffix, below(x, y) || same(x, y)) \
    CHECK(check, suffix, below(x, low) || below(high, x) || is_nan(x)) \
    FUNCTION(where_##suffix) { return a.x != 0u ? b : c; }

// Division goes through magnitudes, since drivers disagree on negative operands.
#define INTEGER_OPS(suffix, type, unsigned, bits) \
    bool is_nan(const type x) { return false; } \
    bool below(const type x, const type y) { return x < y; } \
    bool same(const type x, const type y) { return x == y; } \
    unsigned size_of(const type x) { return x < type(0) ? unsigned(0) - unsigned(x) : unsigned(x); } \
    type quotient(const type x, const type y) \
    { \
        const unsigned size = size_of(x) / max(size_of(y), unsigned(1)); \
        return y == type(0) ? y : type((x < type(0)) != (y < type(0)) ? unsigned(0) - size : size); \
    } \
    type remainder(const type x, const type y) { return y == type(0) ? y : x - quotient(x, y) * y; } \
    bool overshoots(const type x, const type y) { return remainder(x, y) != type(0) && (x < type(0)) != (y < type(0)); } \
    type raised(const type x, const type y) \
    { \
        type result = type(1), base = x; \
        for (unsigned left = unsigned(y); left != unsigned(0); left >>= 1, base *= base) \
            result *= (left & unsigned(1)) != unsigned(0) ? base : type(1); \
        return result; \
    } \
    COMMON_OPS(suffix) \
    OP(floor_divide, suffix, quotient(x, y) - type(overshoots(x, y))) \
    OP(mod, suffix, remainder(x, y) + (overshoots(x, y) ? y : type(0))) \
    OP(fmod, suffix, remainder(x, y)) \
    OP(power, suffix, raised(x, y)) \
    OP(negative, suffix, type(0) - x) \
    OP(abs, suffix, type(size_of(x))) \
    OP(sign, suffix, type(x > type(0)) - type(x < type(0))) \
    OP(and, suffix, x & y) \
    OP(or, suffix, x | y) \
    OP(xor, suffix, x ^ y) \
    OP(left_shift, suffix, unsigned(y) < unsigned(bits) ? x << uint(y) : type(0)) \
    OP(right_shift, suffix, unsigned(y) < unsigned(bits) ? x >> uint(y) : type(0) - type(x < type(0)))

#define FLOAT_OPS(suffix, type) \
    COMMON_OPS(suffix) \
    OP(divide, suffix, f_divide(x, y)) \
    OP(sqrt, suffix, f_sqrt(x)) \
    OP(negative, suffix, negated_if(true, x)) \
    OP(abs, suffix, magnitude(x)) \
    OP(sign, suffix, is_nan(x) ? x : is_zero(x) ? type(0) : with_sign(type(1), x)) \
    OP(floor, suffix, with_sign(floor(x), x)) \
    OP(ceil, suffix, with_sign(ceil(x), x)) \
    OP(round, suffix, with_sign(nearest_whole(magnitude(x)), x)) \
    OP(trunc, suffix, with_sign(floor(magnitude(x)), x)) \
    CHECK(check_or_nan, suffix, below(x, low) || below(high, x)) \
    CHECK(check_if_finite, suffix, (below(x, low) || below(high, x)) && is_finite(x))

// Python's modulo and floor division.
#define REMAINDER_OPS(suffix, type) \
    bool needs_flooring(const type r, const type y) { return !is_zero(r) && has_sign(r) != has_sign(y); } \
    type floored_remainder(const type r, const type y) \
    { \
        precise type shifted = r + y; \
        return is_zero(r) ? with_sign(r, y) : needs_flooring(r, y) ? shifted : r; \
    } \
    type floored_quotient(const type x, const type y, const type r) \
    { \
        precise type q = f_divide(x - r, y) - type(needs_flooring(r, y)), whole = floor(q); \
        precise type nearest = whole + type(q - whole > type(0.5)); \
        return is_zero(y) ? f_divide(x, y) : is_zero(q) ? negated_if(has_sign(x) != has_sign(y), type(0)) : nearest; \
    } \
    OP(fmod, suffix, f_fmod(x, y)) \
    OP(mod, suffix, floored_remainder(f_fmod(x, y), y)) \
    OP(floor_divide, suffix, floored_quotient(x, y, f_fmod(x, y)))

// `end` is the first value above the integer's range.
#define SATURATE(from, to, low, high, end) \
    CONVERT(from, to, is_nan(x) ? to##_t(0) : x >= from##_t(end) ? high : x > from##_t(low) ? to##_t(x) : low)

float nearest_whole(const float size) { return roundEven(size); }
bool below(const float x, const float y) { return !is_nan(x) && !is_nan(y) && order_key(x) < order_key(y); }
bool same(const float x, const float y) { return !is_nan(x) && order_key(x) == order_key(y); }

INTEGER_OPS(i32, int, uint, 32)
FLOAT_OPS(f32, float)
REMAINDER_OPS(f32, float)
OP(power, f32, f_power(x, y))
OP(atan2, f32, f_atan2(x, y))
OP(hypot, f32, f_hypot(x, y))
#define MATH(name) OP(name, f32, f_##name(x))
MATH(exp) MATH(exp2) MATH(expm1) MATH(log) MATH(log2) MATH(log10) MATH(log1p)
MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan)
MATH(sinh) MATH(cosh) MATH(tanh) MATH(asinh) MATH(acosh) MATH(atanh) MATH(erf) MATH(erfc)
CONVERT(i32, f32, float(x))
SATURATE(f32, i32, int(SIGN), 0x7fffffff, 2147483648.0)

#define SMALL_UNSIGNED(bits) RECODE(u##bits##_i32, x & ((1u << bits) - 1u)) RECODE(i32_u##bits, x & ((1u << bits) - 1u))
#define SMALL_SIGNED(bits) RECODE(i##bits##_i32, bitfieldExtract(int(x), 0, bits)) RECODE(i32_i##bits, x & ((1u << bits) - 1u))
SMALL_UNSIGNED(1) SMALL_UNSIGNED(2) SMALL_UNSIGNED(3) SMALL_UNSIGNED(4) SMALL_UNSIGNED(6)
SMALL_UNSIGNED(8) SMALL_UNSIGNED(16) SMALL_SIGNED(4) SMALL_SIGNED(8) SMALL_SIGNED(16)
RECODE(bool_i32, min(x, 1u))
RECODE(i32_bool, x)
RECODE(u32_i64, x)
RECODE(i64_u32, x)

const uint NF4_VALUES[16] = {
    0xbf800000u, 0xbf3239b1u, 0xbf066b30u, 0xbeca32a0u, 0xbe91a24du, 0xbe3d353fu, 0xbdba7871u, 0u,
    0x3da2faffu, 0x3e24cae3u, 0x3e7c04ddu, 0x3ead033au, 0x3ee1a4b8u, 0x3f1007abu, 0x3f3913b3u, 0x3f800000u};

uint nf4_encode(const float x)
{
    const float thresholds[15] = {
        -0.84809643, -0.6106329, -0.45999527, -0.33967942, -0.2346074, -0.13791174, -0.045525018,
        0.03979015, 0.120255254, 0.20352125, 0.29201376, 0.38931254, 0.5016634, 0.6427869, 0.8614784};
    uint code = 0u;
    for (int i = 0; i < 15; i++)
        code += below(thresholds[i], x) ? 1u : 0u;
    return code;
}

RECODE(f16_f32, f16_decode(x))
RECODE(f32_f16, minifloat_encode(x, 16u, 10u, 15u, 0x7c00u, 0x7e00u | x >> 13 & 0x3ffu))
RECODE(bf16_f32, x << 16)
RECODE(f32_bf16, is_nan(FLOAT(x)) ? x >> 16 & 0x8000u | 0x7fc0u : (x + 0x7fffu + (x >> 16 & 1u)) >> 16)
RECODE(f8e4m3_f32, (x & 0x80u) << 24 | ((x & 0x7fu) == 0x7fu ? NAN_BITS : magnitude_bits(x & 0x7fu, 3u, 7u)))
RECODE(f32_f8e4m3, minifloat_encode(x, 8u, 3u, 7u, 0x7fu, 0x7fu))
RECODE(f8e5m2_f32, f16_decode(x << 8))
RECODE(f32_f8e5m2, minifloat_encode(x, 8u, 2u, 15u, 0x7cu, 0x7eu))
RECODE(f8e8m0_f32, x == 0xffu ? NAN_BITS : x == 0u ? 0x400000u : x << 23)
RECODE(f32_f8e8m0, x == 0u || x >= INFINITY_BITS ? 0xffu : x <= 0x400000u ? 0u : (x + 0x400000u) >> 23)
RECODE(f4e2m1_f32, (x & 8u) << 28 | magnitude_bits(x & 7u, 1u, 1u))
RECODE(f32_f4e2m1, minifloat_encode(x, 4u, 1u, 1u, 7u, 8u))
RECODE(nf4_f32, NF4_VALUES[x & 15u])
RECODE(f32_nf4, nf4_encode(FLOAT(x)))

#if WITH_I64
#define i64_t int64_t
#define u64_t uint64_t
uint64_t to_u64(const uvec2 v) { return packUint2x32(v); }
int64_t to_i64(const uvec2 v) { return int64_t(packUint2x32(v)); }
uvec2 of_u64(const uint64_t x) { return unpackUint2x32(x); }
uvec2 of_i64(const int64_t x) { return unpackUint2x32(uint64_t(x)); }

#define WITH_WIDE_INTEGERS(suffix) \
    CONVERT(i64, suffix, suffix##_t(x)) \
    CONVERT(u64, suffix, suffix##_t(x)) \
    SATURATE(suffix, i64, int64_t(0x8000000000000000ul), 0x7fffffffffffffffl, 9223372036854775808.0) \
    SATURATE(suffix, u64, 0ul, 0xfffffffffffffffful, 18446744073709551616.0)

INTEGER_OPS(i64, int64_t, uint64_t, 64)
INTEGER_OPS(u64, uint64_t, uint64_t, 64)
WITH_WIDE_INTEGERS(f32)
// By halves, because Mesa 22 miscompiles comparisons of an integer that was widened by a cast.
FUNCTION(convert_i32_i64) { return uvec2(a.x, 0u - (a.x >> 31)); }
FUNCTION(convert_i32_u64) { return convert_i32_i64(a, b, c); }
CONVERT(i64, i32, int(x))
CONVERT(u64, i32, int(x))
CONVERT(i64, u64, uint64_t(x))
CONVERT(u64, i64, int64_t(x))
#endif

#if WITH_F64
#include "double.glsl"
#endif
