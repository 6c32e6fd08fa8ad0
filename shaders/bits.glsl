// Floats by their bits. Drivers may assume that there is no NaN, and may flush subnormals, so
// whatever must be exact is done on integers.

const uint SIGN = 0x80000000u, INFINITY_BITS = 0x7f800000u, NAN_BITS = 0x7fc00000u;

#define BITS floatBitsToUint
#define FLOAT uintBitsToFloat

bool is_nan(const float x) { return (BITS(x) & ~SIGN) > INFINITY_BITS; }
bool is_inf(const float x) { return (BITS(x) & ~SIGN) == INFINITY_BITS; }
bool is_finite(const float x) { return (BITS(x) & ~SIGN) < INFINITY_BITS; }
bool is_zero(const float x) { return (BITS(x) & ~SIGN) == 0u; }
bool has_sign(const float x) { return BITS(x) >= SIGN; }
float magnitude(const float x) { return FLOAT(BITS(x) & ~SIGN); }
float with_sign(const float x, const float of) { return FLOAT(BITS(x) & ~SIGN | BITS(of) & SIGN); }
float negated_if(const bool negate, const float x) { return FLOAT(BITS(x) ^ (negate ? SIGN : 0u)); }
float power_of_two(const int n) { return FLOAT(uint(n + 127) << 23); }

// An integer that orders as the float does, with -0 equal to 0.
int order_key(const float x)
{
    const int size = int(BITS(x) & ~SIGN);
    return has_sign(x) ? -size : size;
}

// The grid is two-dimensional only because one axis holds just 65,535 groups.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }

uint magnitude_code(const uint size, const uint mantissa_bits, const uint bias)
{
    const int exponent = int(size >> 23), least = 128 - int(bias);
    const bool subnormal = exponent < least;
    const uint dropped = min(23u - mantissa_bits + uint(max(least - exponent, 0)), 31u);
    const uint value = subnormal ? size & 0x7fffffu | 0x800000u : size - ((127u - bias) << 23);
    return (value + (1u << (dropped - 1u)) - 1u + (value >> dropped & 1u)) >> dropped;
}

uint minifloat_encode(const uint bits, const uint width, const uint mantissa_bits, const uint bias,
                      const uint overflow, const uint nan)
{
    const uint size = bits & ~SIGN;
    const uint code = size > INFINITY_BITS ? nan : min(magnitude_code(size, mantissa_bits, bias), overflow);
    return bits >> 31 << (width - 1u) ^ code;
}

uint magnitude_bits(const uint code, const uint mantissa_bits, const uint bias)
{
    const float subnormal = float(code) * FLOAT((128u - bias - mantissa_bits) << 23);
    return code >> mantissa_bits != 0u ? (code << (23u - mantissa_bits)) + ((127u - bias) << 23)
                                       : BITS(subnormal);
}

uint f16_decode(const uint code)
{
    const uint size = code & 0x7fffu;
    const uint special = (size > 0x7c00u ? NAN_BITS : INFINITY_BITS) | size << 13;
    return (code & 0x8000u) << 16 | (size >= 0x7c00u ? special : magnitude_bits(size, 10u, 15u));
}
