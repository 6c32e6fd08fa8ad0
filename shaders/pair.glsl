// A number as the sum of two floats, for about 46 bits. It needs no fused multiply-add, which
// Vulkan does not promise.

vec2 pair_normal(const float high, const float low)
{
    precise float sum = high + low, rest = low - (sum - high);
    return !is_finite(high) || is_zero(low) ? vec2(high, 0.0) : vec2(sum, is_finite(sum) ? rest : 0.0);
}

vec2 pair_add(const vec2 a, const vec2 b)
{
    precise float sum = a.x + b.x, part = sum - a.x;
    precise float rest = (a.x - (sum - part)) + (b.x - part) + (a.y + b.y);
    return pair_normal(sum, rest);
}

vec2 pair_multiply(const vec2 a, const vec2 b)
{
    const float a_top = FLOAT(BITS(a.x) & 0xfffff000u), b_top = FLOAT(BITS(b.x) & 0xfffff000u);
    precise float product = a.x * b.x, a_low = a.x - a_top, b_low = b.x - b_top;
    precise float rest = ((a_top * b_top - product) + a_top * b_low + a_low * b_top) + a_low * b_low;
    precise float cross = rest + (a.x * b.y + a.y * b.x);
    return pair_normal(product, cross);
}

vec2 pair_divide(const vec2 a, const vec2 b)
{
    precise float first = a.x / b.x;
    precise float second = pair_add(a, -pair_multiply(b, vec2(first, 0.0))).x / b.x;
    return pair_normal(first, is_finite(second) ? second : 0.0);
}
