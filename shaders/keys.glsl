// The order of a compute type's values, by unsigned keys of two words. LANE is numbered as in step_compute_type_number.

bool below64(const uvec2 a, const uvec2 b) { return a.y < b.y || (a.y == b.y && a.x < b.x); }

// An f32 is in the low word, and an integer has 64 bits.
uvec2 leading_bits(const uvec2 value) { return COMPUTE_TYPE == F32 ? value.yx : value; }

bool value_is_nan(const uvec2 value)
{
    return COMPUTE_TYPE >= F32 && below64(uvec2(0u, COMPUTE_TYPE == F32 ? INFINITY_BITS : 0x7ff00000u), leading_bits(value) & uvec2(~0u, ~SIGN));
}

// It rises as the values do, with -0 equal to 0. NaN is for the caller to place.
uvec2 rising_key(const uvec2 value)
{
    const uvec2 bits = leading_bits(value), size = uvec2(bits.x, bits.y & ~SIGN);
    if (COMPUTE_TYPE < F32)
        return COMPUTE_TYPE == U64 ? bits : uvec2(bits.x, bits.y ^ SIGN);
    return bits.y >= SIGN && size != uvec2(0u) ? ~bits : uvec2(size.x, size.y | SIGN);
}
