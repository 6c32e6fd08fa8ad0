/* The functions of each element. */
#include "expr/tables/rows.h"

/* clang-format off */
#define BINARY(name, summary) name, "x, y", summary, ALIGNED, .casts = CASTS_SAME_KIND
#define TEST(name, summary) name, "x, y", summary, ALIGNED
#define UNARY(name, summary) name, "x", summary, .casts = CASTS_SAME_KIND
#define OF_LIBM(op) BY(build_float, op), .passes_complex = true
#define CIS(scale) "complex(" scale " * cos(b), where(b == 0, b, " scale " * sin(b)))"

static const struct function binary[] = {
    {BINARY("add", "x + y"), BY(build_arithmetic, OP_ADD), .on_complex = "complex(a + c, b + d)"},
    {BINARY("subtract", "x - y"), BY(build_arithmetic, OP_SUBTRACT), .aliases = "sub",
     .on_complex = "complex(a - c, b - d)"},
    {BINARY("multiply", "x * y"), BY(build_arithmetic, OP_MULTIPLY), .aliases = "mul",
     .on_complex = "complex(a*c - b*d, a*d + b*c)"},
    /* Smith's division, which does not square the divisor. */
    {BINARY("divide", "x / y, always a float"), BY(build_float, OP_DIVIDE), .aliases = "div true_divide",
     .on_complex = "flat = abs(c) >= abs(d); p = where(flat, c, d); q = where(flat, d, c)\n"
                   "r = where(q == 0, 0, q / p); s = p + q*r\n"
                   "complex(where(flat, a + b*r, a*r + b) / s, where(flat, b - a*r, b*r - a) / s)"},
    {BINARY("floor_divide", "x // y, rounded down"), BY(build_arithmetic, OP_FLOOR_DIVIDE)},
    {BINARY("mod", "x % y, with the sign of y"), BY(build_arithmetic, OP_MOD), .aliases = "remainder"},
    {BINARY("power", "x ** y"), BY(build_arithmetic, OP_POWER), .passes_complex = true, .aliases = "pow"},
    {BINARY("minimum", "the smaller; NaN if either is"), BY(build_selection, OP_MINIMUM),
     .on_complex = "where((x <= y) | (x != x), x, y)"},
    {BINARY("maximum", "the larger; NaN if either is"), BY(build_selection, OP_MAXIMUM),
     .on_complex = "where((x >= y) | (x != x), x, y)"},
    {BINARY("fmod", "the remainder, with the sign of x"), BY(build_arithmetic, OP_FMOD)},
    {BINARY("atan2", "the angle whose tangent is x / y"), BY(build_float, OP_ATAN2), .aliases = "arctan2"},
    {BINARY("hypot", "sqrt(x*x + y*y), without overflow"), BY(build_float, OP_HYPOT)},
    {TEST("equal", "x == y"), BY(build_comparison, OP_EQUAL), .on_complex = "(a == c) & (b == d)"},
    {TEST("not_equal", "x != y"), BY(build_comparison, OP_NOT_EQUAL), .on_complex = "(a != c) | (b != d)"},
    {TEST("less", "x < y"), BY(build_comparison, OP_LESS),
     .on_complex = "(a < c) & (b == b) & (d == d) | (a == c) & (b < d)"},
    {TEST("less_equal", "x <= y"), BY(build_comparison, OP_LESS_EQUAL), .on_complex = "(x < y) | (x == y)"},
    {TEST("greater", "x > y"), .definition = "less(y, x)"},
    {TEST("greater_equal", "x >= y"), .definition = "less_equal(y, x)"},
    {TEST("logical_and", "both are non-zero"), .definition = "(x != 0) & (y != 0)"},
    {TEST("logical_or", "either is non-zero"), .definition = "(x != 0) | (y != 0)"},
    {TEST("logical_xor", "just one is non-zero"), .definition = "(x != 0) ^ (y != 0)"},
    {BINARY("bitwise_and", "x & y"), BY(build_bitwise, OP_AND)},
    {BINARY("bitwise_or", "x | y"), BY(build_bitwise, OP_OR)},
    {BINARY("bitwise_xor", "x ^ y"), BY(build_bitwise, OP_XOR)},
    {BINARY("left_shift", "x << y"), BY(build_shift, OP_LEFT_SHIFT), .aliases = "bitwise_left_shift"},
    {BINARY("right_shift", "x >> y"), BY(build_shift, OP_RIGHT_SHIFT), .aliases = "bitwise_right_shift"},
    {"complex", "x, y", "the complex number x + yi", .build = build_complex},
    {BINARY("fmin", "the smaller, skipping NaN"), .definition = "where((x <= y) | (y != y), x, y)"},
    {BINARY("fmax", "the larger, skipping NaN"), .definition = "where((x >= y) | (y != y), x, y)"},
    {BINARY("float_power", "x ** y in f64"), .definition = "_double(x) ** _double(y)"},
    {TEST("divmod", "x // y and x % y"), .definition = "x // y, x % y"},
    {BINARY("copysign", "the magnitude of x, with the sign of y"), REAL_ONLY,
     .definition = "size = abs(_float(where(true, x, y))); where(signbit(y), -size, size)"},
    {BINARY("heaviside", "0 below 0, y at 0, and 1 above"), REAL_ONLY,
     .definition = "f = _float(where(true, x, y)); where(f == 0, _float(y), where(f == f, f > 0, f))"},
    {BINARY("logaddexp", "log(exp(x) + exp(y)), without overflow"), REAL_ONLY,
     .definition = "p = _float(where(true, x, y)); q = _float(where(true, y, x))\n"
                   "maximum(p, q) + log1p(exp(where(p == q, 0, -abs(p - q))))"},
    /* Magnitudes have the order of their bits. */
    {BINARY("nextafter", "the float next to x, toward y"), REAL_ONLY,
     .definition = "p = _float(where(true, x, y)); p = astype(p, p.dtype); q = astype(y, p.dtype)\n"
                   "bits = _bits(p); stays = (p == q) | isnan(p) | isnan(q)\n"
                   "step = where(stays, 0, where((p == 0) | ((q > p) == (p > 0)), 1, -1))\n"
                   "moved = view(astype(view(abs(p), bits) + step, bits), p.dtype)\n"
                   "where(stays, where(p == p, q, p), copysign(moved, where(p == 0, q, p)))"},
    {"isclose", "x, y, rtol=1e-5, atol=1e-8, equal_nan:number=false", "abs(x - y) <= atol + rtol * abs(y)", ALIGNED,
     .definition = "if y.dtype.kind in 'biu': y = f64(y)\n"
                   "close = (abs(x - y) <= atol + rtol * abs(y)) & isfinite(y) | (x == y)\n"
                   "if equal_nan: return close | isnan(x) & isnan(y)\n"
                   "close"},
    {0},
};

static const struct function unary[] = {
    {UNARY("negative", "-x"), BY(build_arithmetic, OP_NEGATIVE), .on_complex = "complex(-a, -b)"},
    {UNARY("positive", "+x"), .definition = "x"},
    {UNARY("abs", "the magnitude"), BY(build_arithmetic, OP_ABS), .aliases = "absolute", .on_complex = "hypot(a, b)"},
    {UNARY("fabs", "the magnitude, as a float"), IN_FLOATS, .definition = "abs(x)"},
    {UNARY("sign", "-1, 0 or 1; or x / abs(x)"), BY(build_arithmetic, OP_SIGN),
     .on_complex = "size = where(x == 0, 1, hypot(a, b)); complex(a / size, b / size)"},
    {"signbit", "x", "x is negative, or -0", REAL_ONLY, .on_integers = "x < 0",
     .definition = "if x.itemsize < 8: x = f32(x)\n view(x, _bits(x)) < 0"},
    {UNARY("reciprocal", "1 / x"), .definition = "1 / x"},
    {UNARY("np.reciprocal", "the same, but integers stay integers"), .definition = "1 / x",
     .on_integers = "where(abs(x) == 1, x, 0)"},
    {UNARY("square", "x * x"), .definition = "x * x"},
    {UNARY("sqrt", "the square root"), OF_LIBM(OP_SQRT)},
    {UNARY("rsqrt", "1 / sqrt(x)"), IN_FLOATS, .definition = "1 / sqrt(x)", .on_complex = "1 / sqrt(x)"},
    /* A step of Newton's takes out what rounding the exponent put in. */
    {UNARY("cbrt", "the cube root"), IN_FLOATS,
     .definition = "r = abs(x) ** (1 / 3); r = r - (r - abs(x) / (r * r)) / 3\n"
                   "where((x == 0) | isinf(x), x, where(x < 0, -r, r))"},
    {UNARY("exp", "e to the x"), BY(build_float, OP_EXP), .on_complex = CIS("exp(a)")},
    {UNARY("exp2", "2 to the x"), BY(build_float, OP_EXP2), .on_complex = "b = b * log(2); " CIS("exp2(a)")},
    {UNARY("expm1", "exp(x) - 1, accurate near 0"), BY(build_float, OP_EXPM1),
     .on_complex = "complex(expm1(a) * cos(b) - 2 * sin(b / 2) ** 2, where(b == 0, b, exp(a) * sin(b)))"},
    {UNARY("log", "the natural logarithm"), OF_LIBM(OP_LOG)},
    {UNARY("log2", "the logarithm to base 2"), BY(build_float, OP_LOG2),
     .on_complex = "z = log(x); complex(z.real / log(2), z.imag / log(2))"},
    {UNARY("log10", "the logarithm to base 10"), BY(build_float, OP_LOG10),
     .on_complex = "z = log(x); complex(z.real / log(10), z.imag / log(10))"},
    {UNARY("log1p", "log(1 + x), accurate near 0"), BY(build_float, OP_LOG1P),
     .on_complex = "size = where(hypot(a, b) < 0.5, log1p(a * (2 + a) + b * b) / 2, log(hypot(1 + a, b)))\n"
                   "complex(size, atan2(b, 1 + a))"},
    {UNARY("sin", "the sine of radians"), OF_LIBM(OP_SIN)},
    {UNARY("cos", "the cosine of radians"), OF_LIBM(OP_COS)},
    {UNARY("tan", "the tangent of radians"), OF_LIBM(OP_TAN)},
    {UNARY("asin", "the inverse sine"), OF_LIBM(OP_ASIN), .aliases = "arcsin"},
    {UNARY("acos", "the inverse cosine"), OF_LIBM(OP_ACOS), .aliases = "arccos"},
    {UNARY("atan", "the inverse tangent"), OF_LIBM(OP_ATAN), .aliases = "arctan"},
    {UNARY("sinh", "the hyperbolic sine"), OF_LIBM(OP_SINH)},
    {UNARY("cosh", "the hyperbolic cosine"), OF_LIBM(OP_COSH)},
    {UNARY("tanh", "the hyperbolic tangent"), OF_LIBM(OP_TANH)},
    {UNARY("asinh", "the inverse of sinh"), OF_LIBM(OP_ASINH), .aliases = "arcsinh"},
    {UNARY("acosh", "the inverse of cosh"), OF_LIBM(OP_ACOSH), .aliases = "arccosh"},
    {UNARY("atanh", "the inverse of tanh"), OF_LIBM(OP_ATANH), .aliases = "arctanh"},
    {"sinc", "x", "sin(pi * x) / (pi * x)", .definition = "y = _float(x) * pi; where(x == 0, 1, sin(y) / y)"},
    {UNARY("deg2rad", "radians from degrees"), IN_FLOATS, .aliases = "radians", .definition = "x * (pi / 180)"},
    {UNARY("rad2deg", "degrees from radians"), IN_FLOATS, .aliases = "degrees", .definition = "x * (180 / pi)"},
    {UNARY("erf", "the error function"), BY(build_float, OP_ERF)},
    {UNARY("erfc", "1 - erf(x), accurate for large x"), BY(build_float, OP_ERFC)},
    {UNARY("floor", "rounded down"), BY(build_arithmetic, OP_FLOOR), .on_integers = "x"},
    {UNARY("ceil", "rounded up"), BY(build_arithmetic, OP_CEIL), .on_integers = "x"},
    {"round", "x, decimals/ndigits:int=0", "rounded to the nearest, halves to even", .aliases = "around",
     .on_complex = "complex(round(a, decimals), round(b, decimals))",
     .on_integers = "if decimals >= 0: return x\n"
                    "if decimals < -18: return x * 0\n"
                    "unit = 10 ** -decimals; below = x // unit; rest = x - below * unit\n"
                    "(below + ((2 * rest > unit) | (2 * rest == unit) & (below % 2 == 1))) * unit",
     .definition = "if decimals: unit = 10.0 ** minimum(abs(decimals), 308)\n"
                   "if decimals: if decimals < 0: return rint(x / unit) * unit\n"
                   "if decimals: return where(isfinite(x * unit), rint(x * unit) / unit, x)\n"
                   "rint(x)"},
    {UNARY("rint", "round(x)"), BY(build_arithmetic, OP_ROUND), .on_integers = "x",
     .on_complex = "complex(rint(a), rint(b))"},
    {UNARY("trunc", "rounded toward zero"), BY(build_arithmetic, OP_TRUNC), .on_integers = "x", .aliases = "fix"},
    {"modf", "x", "the fraction, and the whole part", REAL_ONLY,
     .definition = "f = _float(x); copysign(where(isinf(f), 0, f - trunc(f)), f), trunc(f)"},
    {"isnan", "x", "x is NaN", .definition = "x != x"},
    {"isinf", "x", "x is infinite", .definition = "abs(x) == inf", .on_integers = "x != x",
     .on_complex = "isinf(a) | isinf(b)"},
    {"isposinf", "x", "x is inf", REAL_ONLY, .definition = "x == inf"},
    {"isneginf", "x", "x is -inf", REAL_ONLY, .definition = "x == -inf"},
    {"isfinite", "x", "x is neither NaN nor infinite", .definition = "abs(x) < inf", .on_integers = "x == x",
     .on_complex = "isfinite(a) & isfinite(b)"},
    {"isreal", "x", "x has no imaginary part", .definition = "imag(x) == 0"},
    {"iscomplex", "x", "x has an imaginary part", .definition = "imag(x) != 0"},
    {"logical_not", "x", "x is zero", .definition = "x == 0"},
    {UNARY("invert", "~x, on the bits of x's dtype"), .build = build_invert, .aliases = "bitwise_invert bitwise_not"},
    {"nan_to_num", "x, copy:number=true, nan=0, posinf=None, neginf=None",
     "numbers for NaN and the infinities: the dtype's extremes unless given", .on_integers = "x",
     .definition = "if x.dtype.kind == 'c': return complex(nan_to_num(x.real, copy, nan, posinf, neginf), "
                   "nan_to_num(x.imag, copy, nan, posinf, neginf))\n"
                   "if posinf is None: posinf = finfo(x).max\n"
                   "if neginf is None: neginf = -finfo(x).max\n"
                   "where(x == inf, posinf, where(x == -inf, neginf, where(x == x, x, nan)))"},
    {"real", "x", "the real part", BY(build_part, OP_REAL), .passes_complex = true},
    {"imag", "x", "the imaginary part", BY(build_part, OP_IMAG), .passes_complex = true},
    {UNARY("conj", "the complex conjugate"), .aliases = "conjugate", .definition = "x", .on_complex = "complex(a, -b)"},
    {"angle", "x, deg:number=false", "the argument of a complex number",
     .definition = "if deg: return rad2deg(angle(x))\n atan2(imag(x), real(x))"},
    {0},
};

static const struct function neural[] = {
    {"relu", "x", "maximum(x, 0)", REAL_ONLY, .definition = "maximum(x, 0)"},
    {"sigmoid", "x", "1 / (1 + exp(-x))", IN_FLOATS, .definition = "1 / (1 + exp(-x))"},
    {"silu", "x", "x * sigmoid(x)", IN_FLOATS, .definition = "x / (1 + exp(-x))"},
    {"gelu", "x", "x * (1 + erf(x / sqrt(2))) / 2", IN_FLOATS, .definition = "0.5 * x * erfc(x * -0.7071067811865476)"},
    {"softplus", "x", "log(1 + exp(x)), without overflow", IN_FLOATS,
     .definition = "maximum(x, 0) + log1p(exp(-abs(x)))"},
    {"softmax", "x, axis:axes?=-1", "exp(x), scaled to sum to 1", IN_FLOATS,
     .definition = "p = exp(x - max(x, axis, true)); p / sum(p, axis, true)"},
    {"log_softmax", "x, axis:axes?=-1", "log(softmax(x)), without underflow", IN_FLOATS,
     .definition = "s = x - max(x, axis, true); s - log(sum(exp(s), axis, true))"},
    {0},
};

static const struct function choice[] = {
    {"where", "c, a=None, b=None", "a where c is non-zero, else b; alone, nonzero(c)", MOVES(build_where), ALIGNED,
     .cases = "if a is None: if b is None: return nonzero(c)\n"
              "if a is None: raise 'it takes both a and b, or neither'\n"
              "if b is None: raise 'it takes both a and b, or neither'"},
    {"clip", "x, lo/min/a_min=None, hi/max/a_max=None", "x held between lo and hi; either may be None",
     MOVES(build_clip), ALIGNED, .casts = CASTS_SAME_KIND, .definition = "minimum(maximum(x, lo), hi)"},
    {"select", "condlist:tensors, choicelist:tensors, default=0", "the choice of the first condition that holds",
     .aligns_within = true,
     .definition = "if len(condlist) != len(choicelist): raise 'it needs as many choices as conditions'\n"
                   "for k in range(len(condlist))[::-1]: default = where(condlist[k], choicelist[k], default)\n"
                   "default"},
    {"choose", "x, choices:tensors", "the choice that each index names", .aligns_within = true,
     .definition = "if x.dtype.kind in 'fc': raise 'an index must be a whole number'\n"
                   "x = _provided(x, (x >= 0) & (x < len(choices)), 'an index is out of range')\n"
                   "select([x == k for k in range(len(choices))], choices, choices[0])"},
    {0},
};
/* clang-format on */

FAMILY(binary, "Binary", NULL, binary);
FAMILY(unary, "Unary", NULL, unary);
FAMILY(neural, "Neural", NULL, neural);
FAMILY(choice, "Choice", NULL, choice);
