#include "expr/ops.h"

#include "base/sizes.h"
#include "expr/fold.h"

#define BINARY(name, summary) "Binary", name, "x, y", summary
#define UNARY(name, summary) "Unary", name, "x", summary
#define NEURAL(name, parameters, summary) "Neural", name, parameters, summary
#define REDUCTION(name, summary) "Reductions", name, "x, axis=None, keepdims=false", summary
#define SPREAD(name, summary) "Reductions", name, "x, axis=None, keepdims=false, ddof=0", summary
#define NAN_EXTREME(pick, worst)                                                            \
    RULE_KEEP, .on_integers = pick "(x, axis, keepdims)",                                   \
        .definition = "where(any(x == x, axis, keepdims), " pick "(where(x == x, x, " worst \
                      "), axis, keepdims), nan)"

/* clang-format off */
const struct function function_table[] = {
    {BINARY("add", "x + y"), RULE_ARITHMETIC, OP_ADD, .on_complex = "complex(a + c, b + d)"},
    {BINARY("subtract", "x - y"), RULE_ARITHMETIC, OP_SUBTRACT, .alias = "sub",
     .on_complex = "complex(a - c, b - d)"},
    {BINARY("multiply", "x * y"), RULE_ARITHMETIC, OP_MULTIPLY, .alias = "mul",
     .on_complex = "complex(a*c - b*d, a*d + b*c)"},
    /* Smith's division, which does not square the divisor. */
    {BINARY("divide", "x / y, always a float"), RULE_FLOAT, OP_DIVIDE, .alias = "div",
     .on_complex = "flat = abs(c) >= abs(d); p = where(flat, c, d); q = where(flat, d, c);"
                   "r = where(q == 0, 0, q / p); s = p + q*r;"
                   "complex(where(flat, a + b*r, a*r + b) / s, where(flat, b - a*r, b*r - a) / s)"},
    {BINARY("floor_divide", "x // y, rounded down"), RULE_ARITHMETIC, OP_FLOOR_DIVIDE},
    {BINARY("mod", "x % y, with the sign of y"), RULE_ARITHMETIC, OP_MOD, .alias = "remainder"},
    {BINARY("power", "x ** y"), RULE_ARITHMETIC, OP_POWER, .alias = "pow"},
    {BINARY("minimum", "the smaller; NaN if either is"), RULE_SELECT, OP_MINIMUM},
    {BINARY("maximum", "the larger; NaN if either is"), RULE_SELECT, OP_MAXIMUM},
    {BINARY("fmod", "the remainder, with the sign of x"), RULE_ARITHMETIC, OP_FMOD},
    {BINARY("atan2", "the angle whose tangent is x / y"), RULE_FLOAT, OP_ATAN2, .alias = "arctan2"},
    {BINARY("hypot", "sqrt(x*x + y*y), without overflow"), RULE_FLOAT, OP_HYPOT},
    {BINARY("equal", "x == y"), RULE_COMPARE, OP_EQUAL, .on_complex = "(a == c) & (b == d)"},
    {BINARY("not_equal", "x != y"), RULE_COMPARE, OP_NOT_EQUAL,
     .on_complex = "(a != c) | (b != d)"},
    {BINARY("less", "x < y"), RULE_COMPARE, OP_LESS},
    {BINARY("less_equal", "x <= y"), RULE_COMPARE, OP_LESS_EQUAL},
    {BINARY("greater", "x > y"), RULE_AS_DEFINED, .definition = "less(y, x)"},
    {BINARY("greater_equal", "x >= y"), RULE_AS_DEFINED, .definition = "less_equal(y, x)"},
    {BINARY("logical_and", "both are non-zero"), RULE_AS_DEFINED,
     .definition = "(x != 0) & (y != 0)"},
    {BINARY("logical_or", "either is non-zero"), RULE_AS_DEFINED,
     .definition = "(x != 0) | (y != 0)"},
    {BINARY("logical_xor", "just one is non-zero"), RULE_AS_DEFINED,
     .definition = "(x != 0) ^ (y != 0)"},
    {BINARY("bitwise_and", "x & y"), RULE_BITWISE, OP_AND},
    {BINARY("bitwise_or", "x | y"), RULE_BITWISE, OP_OR},
    {BINARY("bitwise_xor", "x ^ y"), RULE_BITWISE, OP_XOR},
    {BINARY("left_shift", "x << y"), RULE_SHIFT, OP_LEFT_SHIFT},
    {BINARY("right_shift", "x >> y"), RULE_SHIFT, OP_RIGHT_SHIFT},
    {BINARY("complex", "the complex number x + yi"), RULE_COMPLEX},

    {UNARY("negative", "-x"), RULE_ARITHMETIC, OP_NEGATIVE, .on_complex = "complex(-a, -b)"},
    {UNARY("abs", "the magnitude"), RULE_ARITHMETIC, OP_ABS, .alias = "absolute",
     .on_complex = "hypot(a, b)"},
    {UNARY("sign", "-1, 0 or 1"), RULE_ARITHMETIC, OP_SIGN},
    {UNARY("reciprocal", "1 / x"), RULE_AS_DEFINED, .definition = "1 / x"},
    {UNARY("square", "x * x"), RULE_AS_DEFINED, .definition = "x * x"},
    {UNARY("sqrt", "the square root"), RULE_FLOAT, OP_SQRT},
    {UNARY("rsqrt", "1 / sqrt(x)"), RULE_FLOAT, .definition = "1 / sqrt(x)"},
    {UNARY("exp", "e to the x"), RULE_FLOAT, OP_EXP},
    {UNARY("exp2", "2 to the x"), RULE_FLOAT, OP_EXP2},
    {UNARY("expm1", "exp(x) - 1, accurate near 0"), RULE_FLOAT, OP_EXPM1},
    {UNARY("log", "the natural logarithm"), RULE_FLOAT, OP_LOG},
    {UNARY("log2", "the logarithm to base 2"), RULE_FLOAT, OP_LOG2},
    {UNARY("log10", "the logarithm to base 10"), RULE_FLOAT, OP_LOG10},
    {UNARY("log1p", "log(1 + x), accurate near 0"), RULE_FLOAT, OP_LOG1P},
    {UNARY("sin", "the sine of radians"), RULE_FLOAT, OP_SIN},
    {UNARY("cos", "the cosine of radians"), RULE_FLOAT, OP_COS},
    {UNARY("tan", "the tangent of radians"), RULE_FLOAT, OP_TAN},
    {UNARY("asin", "the inverse sine"), RULE_FLOAT, OP_ASIN, .alias = "arcsin"},
    {UNARY("acos", "the inverse cosine"), RULE_FLOAT, OP_ACOS, .alias = "arccos"},
    {UNARY("atan", "the inverse tangent"), RULE_FLOAT, OP_ATAN, .alias = "arctan"},
    {UNARY("sinh", "the hyperbolic sine"), RULE_FLOAT, OP_SINH},
    {UNARY("cosh", "the hyperbolic cosine"), RULE_FLOAT, OP_COSH},
    {UNARY("tanh", "the hyperbolic tangent"), RULE_FLOAT, OP_TANH},
    {UNARY("asinh", "the inverse of sinh"), RULE_FLOAT, OP_ASINH, .alias = "arcsinh"},
    {UNARY("acosh", "the inverse of cosh"), RULE_FLOAT, OP_ACOSH, .alias = "arccosh"},
    {UNARY("atanh", "the inverse of tanh"), RULE_FLOAT, OP_ATANH, .alias = "arctanh"},
    {UNARY("erf", "the error function"), RULE_FLOAT, OP_ERF},
    {UNARY("erfc", "1 - erf(x), accurate for large x"), RULE_FLOAT, OP_ERFC},
    {UNARY("floor", "rounded down"), RULE_ARITHMETIC, OP_FLOOR, .on_integers = "x"},
    {UNARY("ceil", "rounded up"), RULE_ARITHMETIC, OP_CEIL, .on_integers = "x"},
    {UNARY("round", "rounded to the nearest, halves to even"), RULE_ARITHMETIC, OP_ROUND,
     .on_integers = "x", .alias = "rint"},
    {UNARY("trunc", "rounded toward zero"), RULE_ARITHMETIC, OP_TRUNC, .on_integers = "x"},
    {UNARY("isnan", "x is NaN"), RULE_AS_DEFINED, .definition = "x != x"},
    {UNARY("isinf", "x is infinite"), RULE_AS_DEFINED, .definition = "abs(x) == inf",
     .on_integers = "x != x", .on_complex = "isinf(a) | isinf(b)"},
    {UNARY("isfinite", "x is neither NaN nor infinite"), RULE_AS_DEFINED,
     .definition = "abs(x) < inf", .on_integers = "x == x",
     .on_complex = "isfinite(a) & isfinite(b)"},
    {UNARY("logical_not", "x is zero"), RULE_AS_DEFINED, .definition = "x == 0"},
    {UNARY("invert", "~x, on the bits of x's dtype"), RULE_INVERT},
    {UNARY("nan_to_num", "0 for NaN, the dtype's extremes for infinities"), RULE_AS_DEFINED,
     .definition = "where(x == inf, largest, where(x == -inf, -largest, where(x == x, x, 0)))",
     .on_integers = "x", .on_complex = "complex(nan_to_num(a), nan_to_num(b))"},
    {UNARY("real", "the real part"), RULE_PART, OP_REAL},
    {UNARY("imag", "the imaginary part"), RULE_PART, OP_IMAG},
    {UNARY("conj", "the complex conjugate"), RULE_AS_DEFINED, .definition = "x",
     .on_complex = "complex(a, -b)"},

    {NEURAL("relu", "x", "maximum(x, 0)"), RULE_AS_DEFINED, .definition = "maximum(x, 0)"},
    {NEURAL("sigmoid", "x", "1 / (1 + exp(-x))"), RULE_FLOAT, .definition = "1 / (1 + exp(-x))"},
    {NEURAL("silu", "x", "x * sigmoid(x)"), RULE_FLOAT, .definition = "x / (1 + exp(-x))"},
    {NEURAL("gelu", "x", "x * (1 + erf(x / sqrt(2))) / 2"), RULE_FLOAT,
     .definition = "0.5 * x * erfc(x * -0.7071067811865476)"},
    {NEURAL("softplus", "x", "log(1 + exp(x)), without overflow"), RULE_FLOAT,
     .definition = "maximum(x, 0) + log1p(exp(-abs(x)))"},
    {NEURAL("softmax", "x, axis=-1", "exp(x), scaled to sum to 1"), RULE_FLOAT,
     .definition = "p = exp(x - max(x, axis, true)); p / sum(p, axis, true)"},
    {NEURAL("log_softmax", "x, axis=-1", "log(softmax(x)), without underflow"), RULE_FLOAT,
     .definition = "s = x - max(x, axis, true); s - log(sum(exp(s), axis, true))"},

    {"Choice", "where", "c, a, b", "a where c is non-zero, else b", RULE_WHERE},
    {"Choice", "clip", "x, lo, hi", "x held between lo and hi; either may be None",
     RULE_AS_DEFINED, .definition = "minimum(maximum(x, lo), hi)"},

    {REDUCTION("sum", "the sum"), RULE_SUM, FOLD_SUM,
     .on_complex = "complex(sum(a, axis, keepdims), sum(b, axis, keepdims))"},
    {REDUCTION("prod", "the product"), RULE_SUM, FOLD_PROD},
    {REDUCTION("mean", "the mean"), RULE_AVERAGE, FOLD_MEAN,
     .on_complex = "complex(mean(a, axis, keepdims), mean(b, axis, keepdims))"},
    {SPREAD("var", "the variance, over n - ddof"), RULE_AVERAGE, FOLD_VAR},
    {SPREAD("std", "the square root of var"), RULE_AVERAGE, FOLD_STD},
    {REDUCTION("min", "the least; NaN if there is one"), RULE_EXTREME, FOLD_MIN},
    {REDUCTION("max", "the greatest; NaN if there is one"), RULE_EXTREME, FOLD_MAX},
    {REDUCTION("argmin", "the index of the first min"), RULE_POSITION, FOLD_ARGMIN},
    {REDUCTION("argmax", "the index of the first max"), RULE_POSITION, FOLD_ARGMAX},
    {REDUCTION("any", "some element is non-zero"), RULE_AS_DEFINED,
     .definition = "sum(x != 0, axis, keepdims) > 0"},
    {REDUCTION("all", "no element is zero"), RULE_AS_DEFINED,
     .definition = "sum(x == 0, axis, keepdims) == 0"},
    {REDUCTION("count_nonzero", "how many are non-zero"), RULE_AS_DEFINED,
     .definition = "sum(x != 0, axis, keepdims)"},
    {REDUCTION("norm", "the Euclidean norm"), RULE_AVERAGE, FOLD_NORM,
     .on_complex = "norm(hypot(a, b), axis, keepdims)"},
    {REDUCTION("nansum", "sum, skipping NaN"), RULE_AS_DEFINED,
     .definition = "sum(where(x == x, x, 0), axis, keepdims)"},
    {REDUCTION("nanmean", "mean, skipping NaN"), RULE_AS_DEFINED,
     .definition = "nansum(x, axis, keepdims) / sum(x == x, axis, keepdims)",
     .on_integers = "mean(x, axis, keepdims)"},
    {REDUCTION("nanmin", "min, skipping NaN"), NAN_EXTREME("min", "inf")},
    {REDUCTION("nanmax", "max, skipping NaN"), NAN_EXTREME("max", "-inf")},

    {"Along an axis", "cumsum", "x, axis=None", "running sums", RULE_SUM, FOLD_CUMSUM,
     .on_complex = "complex(cumsum(a, axis), cumsum(b, axis))"},
    {"Along an axis", "topk", "x, k", "the k largest on the last axis, largest first",
     RULE_EXTREME, FOLD_TOPK},
    {"Along an axis", "argtopk", "x, k", "the indices of topk", RULE_POSITION, FOLD_ARGTOPK},

    {"Shape", "matmul", "x, y", "x @ y, batched and broadcast", RULE_MATMUL,
     .on_complex = "complex(a@c - b@d, a@d + b@c)"},
    {"Shape", "transpose", "x, axes=None", "the axes reordered, or reversed", RULE_TRANSPOSE},
    {"Shape", "reshape", "x, shape", "the same elements in another shape", RULE_RESHAPE},
};
/* clang-format on */

const int function_count = COUNT_OF(function_table);

const struct function *function_find(const char *name)
{
    for (const struct function *f = function_table; f < function_table + function_count; f++)
        if (strcmp(name, f->name) == 0 || (f->alias && strcmp(name, f->alias) == 0))
            return f;
    return NULL;
}

const char *op_name(enum op op)
{
#define OP_NAME(id, name) #name,
    static const char *const names[OP_COUNT] = {OPS(OP_NAME) "convert", "convert_to_odd",
                                                "convert_up", "input", "constant"};
    return names[op];
}
