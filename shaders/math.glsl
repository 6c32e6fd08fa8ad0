// The f32 functions. GLSL's own are too inexact, and undefined for many operands.
// tnsr-expr(7) states their error bounds. Series are Taylor's unless a comment says otherwise.

#define NAN FLOAT(NAN_BITS)
#define INFINITY FLOAT(INFINITY_BITS)

const float LN2_HIGH = 0.693115234375, LN2_LOW = 3.1946184945e-5; // n * LN2_HIGH is exact
const float LN2 = 0.69314718056, LOG2_E = 1.44269504089, PI = 3.14159265359;

#define f_divide nearest_quotient

float f_sqrt(const float x)
{
    const float root = nearest_root(x);
    return is_zero(x) || BITS(x) == INFINITY_BITS ? x : BITS(x) > INFINITY_BITS ? NAN : root;
}

float expm1_near_zero(const float r)
{
    precise float tail = 1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040 + r / 40320)));
    precise float sum = r + r * r * (0.5 + r * (1.0 / 6 + r * tail));
    return sum;
}

// In two steps, as 2^n itself may be out of range.
float scaled(const float x, const int n)
{
    precise float result = x * power_of_two(n / 2) * power_of_two(n - n / 2);
    return result;
}

float exp_of_pair(const vec2 x)
{
    const float held = clamp(x.x, -110.0, 90.0), n = roundEven(held * LOG2_E);
    precise float r = (held - n * LN2_HIGH) + ((held == x.x ? x.y : 0.0) - n * LN2_LOW);
    precise float near_one = 1.0 + expm1_near_zero(r);
    return is_nan(x.x) ? NAN : scaled(near_one, int(n));
}

float f_exp(const float x) { return exp_of_pair(vec2(x, 0.0)); }

float f_exp2(const float x)
{
    const float held = clamp(x, -160.0, 130.0), n = roundEven(held);
    precise float near_one = 1.0 + expm1_near_zero((held - n) * LN2);
    return is_nan(x) ? x : scaled(near_one, int(n));
}

float f_expm1(const float x)
{
    const float held = clamp(x, -20.0, 20.0), n = roundEven(held * LOG2_E);
    const float scale = power_of_two(int(n));
    precise float r = (held - n * LN2_HIGH) - n * LN2_LOW;
    precise float result = scale * expm1_near_zero(r) + (scale - 1.0);
    return is_nan(x) || magnitude(x) < 1e-10 ? x : x > 20.0 ? f_exp(x) : result;
}

// A positive x as m * 2^e, with m between sqrt(1/2) and sqrt(2): (m, e).
vec2 split_exponent(const float x)
{
    const int shift = BITS(x) < 0x800000u ? 23 - findMSB(BITS(x)) : 0;
    const uint bits = BITS(x) << min(shift, 23);
    const int exponent = int(bits - 0x3f3504f3u) >> 23;
    return vec2(FLOAT(bits - (uint(exponent) << 23)), exponent - shift);
}

// log(m) is 2s + s * log_tail(s), where s = (m - 1) / (m + 1).
float log_tail(const float s)
{
    precise float z = s * s, far = 2.0 / 9 + z * (2.0 / 11 + z * (2.0 / 13));
    precise float tail = z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * far)));
    return tail;
}

// The logarithm to the base in which 2 has the logarithm high + low, and e has `scale`.
float logarithm(const float x, const float high, const float low, const float scale)
{
    const vec2 parts = split_exponent(x);
    precise float f = parts.x - 1.0, s = f / (parts.x + 1.0);
    precise float result = parts.y * high + (parts.y * low + (f - s * (f - log_tail(s))) * scale);
    return is_zero(x) ? -INFINITY : BITS(x) > INFINITY_BITS ? NAN : is_inf(x) ? x : result;
}

float f_log(const float x) { return logarithm(x, LN2_HIGH, LN2_LOW, 1.0); }
float f_log2(const float x) { return logarithm(x, 1.0, 0.0, LOG2_E); }
float f_log10(const float x) { return logarithm(x, 0.301025390625, 4.605038981e-6, 0.4342944819); }

float f_log1p(const float x)
{
    precise float sum = 1.0 + x, rough = f_log(sum);
    precise float corrected = rough + (x - (sum - 1.0)) / sum;
    return is_nan(x) || magnitude(x) < 1e-10 ? x : is_finite(rough) && x < 1e9 ? corrected : rough;
}

vec2 log_as_pair(const float x)
{
    const vec2 parts = split_exponent(x);
    precise float f = parts.x - 1.0;
    const vec2 s = pair_divide(vec2(f, 0.0), pair_add(vec2(parts.x, 0.0), vec2(1.0, 0.0)));
    const vec2 of_mantissa = pair_add(2.0 * s, pair_multiply(s, vec2(log_tail(s.x), 0.0)));
    return pair_add(pair_multiply(vec2(parts.y, 0.0), vec2(LN2, -1.904654323e-9)), of_mantissa);
}

float f_power(const float x, const float y)
{
    const float size = magnitude(x);
    if (is_zero(y) || BITS(x) == BITS(1.0) || (BITS(size) == BITS(1.0) && is_inf(y)))
        return 1.0;
    const bool whole = trunc(y) == y, odd = whole && magnitude(y) < 16777216.0 && (int(y) & 1) != 0;
    if (is_nan(x) || is_nan(y) || (has_sign(x) && !whole && is_finite(x) && !is_zero(x)))
        return NAN;
    const bool grows = (BITS(size) > BITS(1.0)) != has_sign(y);
    const bool extreme = is_zero(x) || is_inf(x) || (magnitude(y) > 1e10 && size != 1.0);
    const float result = extreme ? (grows ? INFINITY : 0.0)
                                 : exp_of_pair(pair_multiply(log_as_pair(size), vec2(y, 0.0)));
    return negated_if(has_sign(x) && odd, result);
}

// Payne and Hanek's reduction: |x| as r + quadrant * pi/2, exactly for any size of x.
float reduce_angle(const float x, out uint quadrant)
{
    const uint two_over_pi[8] = {0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u,
                                 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu};
    quadrant = 0u;
    if (magnitude(x) < 0.785 || !is_finite(x))
        return is_finite(x) ? magnitude(x) : NAN;
    const uint first = (BITS(x) >> 23 & 255u) - 120u, word = first / 32u, shift = first % 32u;
    const uint mantissa = BITS(x) & 0x7fffffu | 0x800000u;
    const uvec3 these = uvec3(two_over_pi[word], two_over_pi[word + 1u], two_over_pi[word + 2u]);
    const uvec3 window = these << shift | uvec3(these.yz, two_over_pi[word + 3u]) >> 1 >> (31u - shift);
    uvec3 high, low;
    uint carry;
    umulExtended(window, uvec3(mantissa), high, low);
    const uint middle = uaddCarry(low.y, high.z, carry), top = low.x + high.y + carry;
    quadrant = (top + 0x20000000u) >> 30;
    uvec2 fraction = uvec2(top << 2 | middle >> 30, middle << 2 | low.z >> 30);
    const bool negative = fraction.x >= SIGN;
    fraction = negative ? ~fraction : fraction;
    const vec2 turns = pair_add(vec2(float(fraction.x >> 8) * power_of_two(-24), 0.0),
                                vec2(float(fraction.x << 24 | fraction.y >> 8) * power_of_two(-56), 0.0));
    return negated_if(negative, pair_multiply(turns, vec2(PI / 2, -4.371139e-8)).x);
}

float sine_in_quadrant(const float r, const uint quadrant)
{
    precise float z = r * r;
    precise float sine = r + r * z * (-1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z / 362880)));
    precise float tail = 1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 - z / 3628800));
    precise float cosine = 1.0 + z * (-0.5 + z * tail);
    return negated_if((quadrant & 2u) != 0u, (quadrant & 1u) != 0u ? cosine : sine);
}

float f_sin(const float x)
{
    uint quadrant;
    const float r = reduce_angle(x, quadrant);
    return negated_if(has_sign(x), sine_in_quadrant(r, quadrant));
}

float f_cos(const float x)
{
    uint quadrant;
    const float r = reduce_angle(x, quadrant);
    return sine_in_quadrant(r, quadrant + 1u);
}

float f_tan(const float x)
{
    uint quadrant;
    const float r = reduce_angle(x, quadrant);
    return negated_if(has_sign(x), sine_in_quadrant(r, quadrant) / sine_in_quadrant(r, quadrant + 1u));
}

// For x from 0 to 1.
float atan_of_fraction(const float x)
{
    const bool far = x > 0.41421356;
    precise float r = far ? (x - 1.0) / (x + 1.0) : x, z = r * r;
    precise float tail = -1.0 / 11 + z * (1.0 / 13 + z * (-1.0 / 15 + z * (1.0 / 17 - z / 19)));
    precise float near = r + r * z * (-1.0 / 3 + z * (1.0 / 5 + z * (-1.0 / 7 + z * (1.0 / 9 + z * tail))));
    precise float angle = far ? PI / 4 + (near - 2.1855695e-8) : near;
    return angle;
}

float f_atan2(const float y, const float x)
{
    const bool steep = BITS(magnitude(y)) > BITS(magnitude(x));
    const float small = magnitude(steep ? x : y), large = magnitude(steep ? y : x);
    const float ratio = is_zero(small) ? 0.0 : BITS(small) == BITS(large) ? 1.0 : f_divide(small, large);
    precise float angle = atan_of_fraction(ratio);
    angle = steep ? PI / 2 - angle : angle;
    angle = has_sign(x) ? PI - angle : angle;
    return is_nan(x) || is_nan(y) ? NAN : with_sign(angle, y);
}

float other_leg(const float x)
{
    precise float square = (1.0 - x) * (1.0 + x);
    return f_sqrt(is_zero(square) ? 0.0 : square);
}

float f_atan(const float x) { return f_atan2(x, 1.0); }
float f_asin(const float x) { return f_atan2(x, other_leg(x)); }
float f_acos(const float x) { return f_atan2(other_leg(x), x); }

float half_of_exp(const float x)
{
    precise float root = f_exp(0.5 * x), result = (0.5 * root) * root;
    return result;
}

float f_sinh(const float x)
{
    precise float t = f_expm1(magnitude(x)), result = 0.5 * (t + t / (t + 1.0));
    return with_sign(magnitude(x) > 20.0 ? half_of_exp(magnitude(x)) : result, x);
}

float f_cosh(const float x)
{
    precise float t = f_exp(magnitude(x)), result = 0.5 * (t + 1.0 / t);
    return magnitude(x) > 20.0 ? half_of_exp(magnitude(x)) : result;
}

float f_tanh(const float x)
{
    precise float t = f_expm1(2.0 * magnitude(x)), result = t / (t + 2.0);
    return with_sign(magnitude(x) > 10.0 ? 1.0 : result, x);
}

float f_asinh(const float x)
{
    const float a = magnitude(x);
    precise float result = a > 1e4 ? f_log(a) + LN2 : f_log1p(a + a * a / (1.0 + f_sqrt(1.0 + a * a)));
    return with_sign(result, x);
}

float f_acosh(const float x)
{
    precise float t = x - 1.0;
    precise float result = x > 1e4 ? f_log(x) + LN2 : f_log1p(t + f_sqrt(t * (t + 2.0)));
    return x < 1.0 ? NAN : result;
}

float f_atanh(const float x)
{
    const float a = magnitude(x);
    precise float result = 0.5 * f_log1p(2.0 * a / (1.0 - a));
    return a > 1.0 ? NAN : with_sign(a == 1.0 ? INFINITY : result, x);
}

// For |x| up to 0.5.
float erf_near_zero(const float x)
{
    precise float z = x * x, tail = -1.0 / 42 + z * (1.0 / 216 + z * (-1.0 / 1320 + z / 9360));
    precise float sum = 1.1283791671 * (x + x * z * (-1.0 / 3 + z * (0.1 + z * tail)));
    return sum;
}

// For x from 0.5 on: exp(-x^2) * t * P(t - 1/2), with t = 2 / (2 + x). P is a least-squares fit
// of the relative error up to 10.2, beyond which the result underflows.
float erfc_of_tail(const float x)
{
    const float held = min(x, 11.0);
    precise float t = 2.0 / (2.0 + held), u = t - 0.5;
    precise float far = -0.171959922 + u * (-0.103652559 + u * (0.0959971625 + u * (0.0522455341 + u * -0.0591890384)));
    precise float fit = 0.510791357 + u * (0.687160651 + u * (0.558942376 + u * (0.14577099 + u * far)));
    precise float result = exp_of_pair(-pair_multiply(vec2(held, 0.0), vec2(held, 0.0))) * (t * fit);
    return result;
}

float f_erf(const float x)
{
    precise float result = magnitude(x) < 0.5 ? erf_near_zero(x) : 1.0 - erfc_of_tail(magnitude(x));
    return is_nan(x) ? x : with_sign(result, x);
}

float f_erfc(const float x)
{
    precise float result = x < 0.5 ? 1.0 - f_erf(x) : erfc_of_tail(x);
    return is_nan(x) ? x : result;
}

float f_hypot(const float x, const float y)
{
    const int exponent = clamp(int(max(BITS(magnitude(x)), BITS(magnitude(y))) >> 23) - 127, -120, 120);
    precise float a = x * power_of_two(-exponent), b = y * power_of_two(-exponent);
    precise float result = f_sqrt(a * a + b * b) * power_of_two(exponent);
    return is_inf(x) || is_inf(y) ? INFINITY : result;
}

// Exact: long division of the mantissas, eight bits at a time.
float f_fmod(const float x, const float y)
{
    const uint a = BITS(magnitude(x)), b = BITS(magnitude(y));
    if (b == 0u || b > INFINITY_BITS || a >= INFINITY_BITS)
        return NAN;
    if (a < b)
        return x;
    const int a_exponent = max(int(a >> 23), 1), b_exponent = max(int(b >> 23), 1);
    const uint divisor = b - (uint(b_exponent - 1) << 23);
    uint rest = (a - (uint(a_exponent - 1) << 23)) % divisor;
    for (int left = a_exponent - b_exponent; left > 0; left -= 8)
        rest = (rest << min(left, 8)) % divisor;
    const int shift = min(23 - findMSB(rest), b_exponent - 1);
    return with_sign(FLOAT(rest == 0u ? 0u : (rest << shift) + (uint(b_exponent - 1 - shift) << 23)), x);
}
