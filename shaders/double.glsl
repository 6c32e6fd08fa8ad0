// The f64 part of the op library: arithmetic, and no transcendental functions.

#define f64_t double
double to_f64(const uvec2 v) { return packDouble2x32(v); }
uvec2 of_f64(const double x) { return unpackDouble2x32(x); }

const uint TOP_INFINITY = 0x7ff00000u;
#define NAN_64 to_f64(uvec2(0u, 0x7ff80000u))

uint top_size(const double x) { return of_f64(x).y & ~SIGN; }
bool is_nan(const double x) { return (top_size(x) | min(of_f64(x).x, 1u)) > TOP_INFINITY; }
bool has_sign(const double x) { return of_f64(x).y >= SIGN; }
double magnitude(const double x) { return to_f64(uvec2(of_f64(x).x, top_size(x))); }
double negated_if(const bool negate, const double x) { return to_f64(of_f64(x) ^ uvec2(0u, negate ? SIGN : 0u)); }
double with_sign(const double x, const double of) { return negated_if(has_sign(of), magnitude(x)); }

bool below(const double x, const double y)
{
    const uvec2 a = of_f64(has_sign(x) ? y : x), b = of_f64(has_sign(x) ? x : y);
    if (is_nan(x) || is_nan(y) || (is_zero(x) && is_zero(y)))
        return false;
    return has_sign(x) != has_sign(y) ? has_sign(x) : a.y < b.y || (a.y == b.y && a.x < b.x);
}

bool same(const double x, const double y) { return !is_nan(x) && (of_f64(x) == of_f64(y) || (is_zero(x) && is_zero(y))); }

// On some processors lavapipe 22 gets roundEven and trunc of an f64 wrong, but not floor.
double nearest_whole(const double size)
{
    precise double whole = floor(size), rest = size - whole, pairs = floor(whole * 0.5lf);
    const bool rises = rest > 0.5lf || (rest == 0.5lf && pairs * 2.0lf != whole);
    return is_finite(size) && rises ? whole + 1.0lf : whole;
}

double f_sqrt(const double x)
{
    const double root = nearest_root(x);
    return is_zero(x) ? x : has_sign(x) ? NAN_64 : is_finite(x) ? root : x;
}

// Subnormal f32 values are made by hand, as a conversion may flush them.
double widen(const float x)
{
    const uint size = BITS(x) & ~SIGN;
    const double tiny = double(size) * to_f64(uvec2(0u, (1023u - 149u) << 20));
    return size < 0x800000u ? negated_if(has_sign(x), tiny) : double(x);
}

float narrow(const double x)
{
    const double steps = nearest_whole(magnitude(x) * to_f64(uvec2(0u, (1023u + 149u) << 20)));
    precise float nearest = float(x);
    return top_size(x) < (1023u - 126u) << 20 ? negated_if(has_sign(x), FLOAT(uint(steps))) : nearest;
}

FLOAT_OPS(f64, double)
CONVERT(i32, f64, double(x))
CONVERT(f32, f64, widen(x))
CONVERT(f64, f32, narrow(x))
SATURATE(f64, i32, int(SIGN), 0x7fffffff, 2147483648.0)

FUNCTION(convert_to_odd_f64_f32)
{
    const double x = to_f64(a), back = widen(narrow(x));
    return uvec2(BITS(narrow(x)) - uint(below(magnitude(x), magnitude(back))) | uint(!same(x, back)), 0u);
}

FUNCTION(convert_up_f64_f32)
{
    const double x = to_f64(a);
    return uvec2(BITS(narrow(x)) + (!below(widen(narrow(x)), x) ? 0u : has_sign(x) ? ~0u : 1u), 0u);
}

#if WITH_I64
// As the f32 one, eleven bits at a time.
double f_fmod(const double x, const double y)
{
    const uint64_t a = to_u64(of_f64(magnitude(x))), b = to_u64(of_f64(magnitude(y)));
    if (is_zero(y) || is_nan(y) || !is_finite(x))
        return NAN_64;
    if (a < b)
        return x;
    const int a_exponent = max(int(a >> 52), 1), b_exponent = max(int(b >> 52), 1);
    const uint64_t divisor = b - (uint64_t(b_exponent - 1) << 52);
    uint64_t rest = (a - (uint64_t(a_exponent - 1) << 52)) % divisor;
    for (int left = a_exponent - b_exponent; left > 0; left -= 11)
        rest = (rest << min(left, 11)) % divisor;
    const uvec2 halves = of_u64(rest);
    const int shift = min(52 - (halves.y != 0u ? 32 + findMSB(halves.y) : findMSB(halves.x)), b_exponent - 1);
    return with_sign(to_f64(of_u64(rest == 0ul ? 0ul : (rest << shift) + (uint64_t(b_exponent - 1 - shift) << 52))), x);
}

REMAINDER_OPS(f64, double)
WITH_WIDE_INTEGERS(f64)
#endif
