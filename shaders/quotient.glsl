// Division and square roots. Devices multiply by a reciprocal, and may be 2.5 ULP off, so that even
// x / x is not 1. One correction by the exact remainder mends that, and is kept only if it is nearer.

// Products of two such halves, and of what they leave, are exact.
float top_half(const float x) { return FLOAT((BITS(x) + 0x800u) & 0xfffff000u); }

// x * scale, also where the device takes a subnormal x for zero: the smallest normal number is added to
// it by its bits, and taken away after the scaling.
float scaled(const float x, const float scale)
{
    precise float size = FLOAT(BITS(x) & ~SIGN | 0x800000u) * scale - FLOAT(0x800000u) * scale;
    return (BITS(x) & INFINITY_BITS) == 0u ? with_sign(size, x) : x * scale;
}

// The operands are scaled where the remainder or the divisor's lower half would underflow, or the divisor
// be past 2^126.
#define NEAREST(type, tiny, huge, lift) \
    type left_over(const type x, const type a, const type b) \
    { \
        const type a_top = top_half(a), b_top = top_half(b); \
        precise type product = a * b, a_low = a - a_top, b_low = b - b_top; \
        precise type lost = ((a_top * b_top - product) + a_top * b_low + a_low * b_top) + a_low * b_low; \
        precise type result = (x - product) - lost; \
        return result; \
    } \
    type nearest_quotient(const type given_x, const type given_y) \
    { \
        const type scale = min(abs(given_x), abs(given_y)) < tiny && max(abs(given_x), abs(given_y)) < type(1e20) \
            ? lift \
            : abs(given_y) > huge || (abs(given_x) > huge && abs(given_y) > tiny) ? type(0.0625) : type(1.0); \
        precise type x = scaled(given_x, scale), y = scaled(given_y, scale), first = x / y; \
        precise type rest = left_over(x, first, y), second = first + rest / y, second_rest = left_over(x, second, y); \
        return is_finite(rest) && is_finite(second_rest) && abs(second_rest) < abs(rest) ? second : first; \
    } \
    type nearest_root(const type x) \
    { \
        precise type first = sqrt(x), rest = left_over(x, first, first); \
        precise type second = first + rest / (first + first), second_rest = left_over(x, second, second); \
        return is_finite(rest) && is_finite(second_rest) && is_zero(second_rest) && !is_zero(rest) ? second : first; \
    }

NEAREST(float, 1e-24, 1e37, 281474976710656.0)

#if WITH_F64
bool is_finite(const double x) { return (unpackDouble2x32(x).y & ~SIGN) < 0x7ff00000u; }
bool is_zero(const double x) { return (unpackDouble2x32(x).y & ~SIGN | unpackDouble2x32(x).x) == 0u; }

double top_half(const double x)
{
    uint carry;
    const uint low = uaddCarry(unpackDouble2x32(x).x, 0x4000000u, carry);
    return packDouble2x32(uvec2(low & 0xf8000000u, unpackDouble2x32(x).y + carry));
}

double scaled(const double x, const double scale)
{
    const uvec2 bits = unpackDouble2x32(x), least = uvec2(0u, 0x100000u);
    precise double size = packDouble2x32(bits & uvec2(~0u, ~SIGN) | least) * scale - packDouble2x32(least) * scale;
    return (bits.y & 0x7ff00000u) == 0u ? packDouble2x32(unpackDouble2x32(size) | uvec2(0u, bits.y & SIGN)) : x * scale;
}

NEAREST(double, 1e-280lf, 1e307lf, 18446744073709551616.0lf)
#endif
