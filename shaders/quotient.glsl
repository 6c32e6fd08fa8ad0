// Division and square roots. Devices multiply by a reciprocal, and may be 2.5 ULP off, so that even
// x / x is not 1. One correction by the exact remainder mends that, and is kept only if it is nearer.

// Products of two such halves, and of what they leave, are exact.
float top_half(const float x) { return FLOAT((BITS(x) + 0x800u) & 0xfffff000u); }

// The operands are scaled where the remainder or the divisor's lower half would underflow, or the divisor
// be past 2^126.
#define NEAREST(type, tiny, huge) \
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
            ? type(281474976710656.0) \
            : abs(given_y) > huge || (abs(given_x) > huge && abs(given_y) > tiny) ? type(0.0625) : type(1.0); \
        precise type x = given_x * scale, y = given_y * scale, first = x / y; \
        precise type rest = left_over(x, first, y), second = first + rest / y, second_rest = left_over(x, second, y); \
        return is_finite(rest) && is_finite(second_rest) && abs(second_rest) < abs(rest) ? second : first; \
    } \
    type nearest_root(const type x) \
    { \
        precise type first = sqrt(x), rest = left_over(x, first, first); \
        precise type second = first + rest / (first + first), second_rest = left_over(x, second, second); \
        return is_finite(rest) && is_finite(second_rest) && is_zero(second_rest) && !is_zero(rest) ? second : first; \
    }

NEAREST(float, 1e-24, 1e37)

#if WITH_F64
bool is_finite(const double x) { return (unpackDouble2x32(x).y & ~SIGN) < 0x7ff00000u; }
bool is_zero(const double x) { return (unpackDouble2x32(x).y & ~SIGN | unpackDouble2x32(x).x) == 0u; }

double top_half(const double x)
{
    uint carry;
    const uint low = uaddCarry(unpackDouble2x32(x).x, 0x4000000u, carry);
    return packDouble2x32(uvec2(low & 0xf8000000u, unpackDouble2x32(x).y + carry));
}

NEAREST(double, 1e-280lf, 1e307lf)
#endif
