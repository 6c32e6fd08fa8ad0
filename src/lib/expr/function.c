/* The table of functions. A new function is a row here. */
#include "expr/function.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/gufunc.h"

/* clang-format off */
#define TENSOR(word) {.name = (word), .type = PARAMETER_TENSOR}
#define BOUND(word) {.name = (word), .type = PARAMETER_TENSOR, .takes_none = true}
#define INTEGERS(word) {.name = (word), .type = PARAMETER_INTEGERS}
#define AXES(word, usual) \
    {.name = (word), .type = PARAMETER_INTEGERS, .fallback = (usual), .takes_none = true, .takes_names = true}
#define AXIS_LIST(word) {.name = (word), .type = PARAMETER_INTEGERS, .takes_names = true}
#define AXIS(word, usual) {.name = (word), .type = PARAMETER_INTEGER, .fallback = (usual), .takes_names = true}
#define NUMBER(word, usual) {.name = (word), .type = PARAMETER_NUMBER, .fallback = (usual)}

#define OPTIONAL(word) {.name = (word), .type = PARAMETER_TENSOR, .fallback = "None", .takes_none = true}
#define INTEGER(word, usual) {.name = (word), .type = PARAMETER_INTEGER, .fallback = (usual)}
#define AXIS_OR_NONE(word, usual) \
    {.name = (word), .type = PARAMETER_INTEGER, .fallback = (usual), .takes_none = true, .takes_names = true}
#define INTEGER_OR_NONE(word) {.name = (word), .type = PARAMETER_INTEGER, .fallback = "None", .takes_none = true}
#define TEXT(word, usual) {.name = (word), .type = PARAMETER_TEXT, .fallback = (usual)}
#define TENSORS(word) {.name = (word), .type = PARAMETER_TENSORS}
#define ROW(group, word, text, ...) \
    .family = (group), .name = (word), .summary = (text), .parameters = {__VA_ARGS__}
#define BINARY(word, text) ROW("Binary", word, text, TENSOR("x"), TENSOR("y")), .align = align_elementwise
#define UNARY(word, text) ROW("Unary", word, text, TENSOR("x"))
#define NEURAL(word, text) ROW("Neural", word, text, TENSOR("x"))
#define OVER_AXES TENSOR("x"), AXES("axis", "None"), NUMBER("keepdims", "false")
#define REDUCTION(word, text) ROW("Reductions", word, text, OVER_AXES)
#define SPREAD(word, text) ROW("Reductions", word, text, OVER_AXES, NUMBER("ddof", "0"))

#define BY(builder, number) .build = (builder), .primitive = (number)
#define DEFINED .build = build_definition, .passes_complex = true
#define MOVES(builder) .build = (builder), .passes_complex = true
#define IN_FLOATS .build = build_definition_in_floats
#define NAN_EXTREME(pick, worst) \
    .build = build_definition_as_x, .on_integers = pick "(x, axis, keepdims)", \
    .definition = "where(any(x == x, axis, keepdims), " \
                  pick "(where(x == x, x, " worst "), axis, keepdims), nan)"

#define NAN_PLACE(pick, worst) \
    .build = build_definition, .on_integers = pick "(x, axis, keepdims)", \
    .definition = pick "(where(x == x, x, " worst "), axis, keepdims)", \
    .condition = "any(x == x, axis, keepdims)", .complaint = "nan" pick ": all the elements are NaN"
#define TRIANGLE(word, text, comparison) \
    ROW("Shape", word, text, TENSOR("x"), INTEGER("k", "0")), MOVES(build_definition_as_x), \
    .definition = "rows = x.shape[-2:][0];" \
                  "where(arange(x.shape[-1]) - arange(rows)[:, None] " comparison " k, x, 0)"
#define SORTING(word, text) \
    ROW("Order", word, text, TENSOR("x"), AXIS_OR_NONE("axis", "-1"), TEXT("kind", "'stable'"))
#define QUANTILES(word, text) \
    ROW("Order", word, text, TENSOR("x"), TENSOR("q"), AXES("axis", "None"), NUMBER("keepdims", "false"), \
        TEXT("method", "'linear'"))

const struct function function_table[] = {
    {BINARY("add", "x + y"), BY(build_arithmetic, OP_ADD), .on_complex = "complex(a + c, b + d)"},
    {BINARY("subtract", "x - y"), BY(build_arithmetic, OP_SUBTRACT), .alias = "sub",
     .on_complex = "complex(a - c, b - d)"},
    {BINARY("multiply", "x * y"), BY(build_arithmetic, OP_MULTIPLY), .alias = "mul",
     .on_complex = "complex(a*c - b*d, a*d + b*c)"},
    /* Smith's division, which does not square the divisor. */
    {BINARY("divide", "x / y, always a float"), BY(build_float, OP_DIVIDE), .alias = "div",
     .on_complex = "flat = abs(c) >= abs(d); p = where(flat, c, d); q = where(flat, d, c);"
                   "r = where(q == 0, 0, q / p); s = p + q*r;"
                   "complex(where(flat, a + b*r, a*r + b) / s, where(flat, b - a*r, b*r - a) / s)"},
    {BINARY("floor_divide", "x // y, rounded down"), BY(build_arithmetic, OP_FLOOR_DIVIDE)},
    {BINARY("mod", "x % y, with the sign of y"), BY(build_arithmetic, OP_MOD),
     .alias = "remainder"},
    {BINARY("power", "x ** y"), BY(build_arithmetic, OP_POWER), .alias = "pow"},
    {BINARY("minimum", "the smaller; NaN if either is"), BY(build_selection, OP_MINIMUM)},
    {BINARY("maximum", "the larger; NaN if either is"), BY(build_selection, OP_MAXIMUM)},
    {BINARY("fmod", "the remainder, with the sign of x"), BY(build_arithmetic, OP_FMOD)},
    {BINARY("atan2", "the angle whose tangent is x / y"), BY(build_float, OP_ATAN2),
     .alias = "arctan2"},
    {BINARY("hypot", "sqrt(x*x + y*y), without overflow"), BY(build_float, OP_HYPOT)},
    {BINARY("equal", "x == y"), BY(build_comparison, OP_EQUAL),
     .on_complex = "(a == c) & (b == d)"},
    {BINARY("not_equal", "x != y"), BY(build_comparison, OP_NOT_EQUAL),
     .on_complex = "(a != c) | (b != d)"},
    {BINARY("less", "x < y"), BY(build_comparison, OP_LESS)},
    {BINARY("less_equal", "x <= y"), BY(build_comparison, OP_LESS_EQUAL)},
    {BINARY("greater", "x > y"), DEFINED, .definition = "less(y, x)"},
    {BINARY("greater_equal", "x >= y"), DEFINED, .definition = "less_equal(y, x)"},
    {BINARY("logical_and", "both are non-zero"), DEFINED,
     .definition = "(x != 0) & (y != 0)"},
    {BINARY("logical_or", "either is non-zero"), DEFINED,
     .definition = "(x != 0) | (y != 0)"},
    {BINARY("logical_xor", "just one is non-zero"), DEFINED,
     .definition = "(x != 0) ^ (y != 0)"},
    {BINARY("bitwise_and", "x & y"), BY(build_bitwise, OP_AND)},
    {BINARY("bitwise_or", "x | y"), BY(build_bitwise, OP_OR)},
    {BINARY("bitwise_xor", "x ^ y"), BY(build_bitwise, OP_XOR)},
    {BINARY("left_shift", "x << y"), BY(build_shift, OP_LEFT_SHIFT)},
    {BINARY("right_shift", "x >> y"), BY(build_shift, OP_RIGHT_SHIFT)},
    {BINARY("complex", "the complex number x + yi"), .build = build_complex},

    {UNARY("negative", "-x"), BY(build_arithmetic, OP_NEGATIVE), .on_complex = "complex(-a, -b)"},
    {UNARY("abs", "the magnitude"), BY(build_arithmetic, OP_ABS), .alias = "absolute",
     .on_complex = "hypot(a, b)"},
    {UNARY("sign", "-1, 0 or 1"), BY(build_arithmetic, OP_SIGN)},
    {UNARY("reciprocal", "1 / x"), DEFINED, .definition = "1 / x"},
    {UNARY("square", "x * x"), DEFINED, .definition = "x * x"},
    {UNARY("sqrt", "the square root"), BY(build_float, OP_SQRT)},
    {UNARY("rsqrt", "1 / sqrt(x)"), IN_FLOATS, .definition = "1 / sqrt(x)"},
    {UNARY("exp", "e to the x"), BY(build_float, OP_EXP)},
    {UNARY("exp2", "2 to the x"), BY(build_float, OP_EXP2)},
    {UNARY("expm1", "exp(x) - 1, accurate near 0"), BY(build_float, OP_EXPM1)},
    {UNARY("log", "the natural logarithm"), BY(build_float, OP_LOG)},
    {UNARY("log2", "the logarithm to base 2"), BY(build_float, OP_LOG2)},
    {UNARY("log10", "the logarithm to base 10"), BY(build_float, OP_LOG10)},
    {UNARY("log1p", "log(1 + x), accurate near 0"), BY(build_float, OP_LOG1P)},
    {UNARY("sin", "the sine of radians"), BY(build_float, OP_SIN)},
    {UNARY("cos", "the cosine of radians"), BY(build_float, OP_COS)},
    {UNARY("tan", "the tangent of radians"), BY(build_float, OP_TAN)},
    {UNARY("asin", "the inverse sine"), BY(build_float, OP_ASIN), .alias = "arcsin"},
    {UNARY("acos", "the inverse cosine"), BY(build_float, OP_ACOS), .alias = "arccos"},
    {UNARY("atan", "the inverse tangent"), BY(build_float, OP_ATAN), .alias = "arctan"},
    {UNARY("sinh", "the hyperbolic sine"), BY(build_float, OP_SINH)},
    {UNARY("cosh", "the hyperbolic cosine"), BY(build_float, OP_COSH)},
    {UNARY("tanh", "the hyperbolic tangent"), BY(build_float, OP_TANH)},
    {UNARY("asinh", "the inverse of sinh"), BY(build_float, OP_ASINH), .alias = "arcsinh"},
    {UNARY("acosh", "the inverse of cosh"), BY(build_float, OP_ACOSH), .alias = "arccosh"},
    {UNARY("atanh", "the inverse of tanh"), BY(build_float, OP_ATANH), .alias = "arctanh"},
    {UNARY("erf", "the error function"), BY(build_float, OP_ERF)},
    {UNARY("erfc", "1 - erf(x), accurate for large x"), BY(build_float, OP_ERFC)},
    {UNARY("floor", "rounded down"), BY(build_arithmetic, OP_FLOOR), .on_integers = "x"},
    {UNARY("ceil", "rounded up"), BY(build_arithmetic, OP_CEIL), .on_integers = "x"},
    {UNARY("round", "rounded to the nearest, halves to even"), BY(build_arithmetic, OP_ROUND),
     .on_integers = "x", .alias = "rint"},
    {UNARY("trunc", "rounded toward zero"), BY(build_arithmetic, OP_TRUNC), .on_integers = "x"},
    {UNARY("isnan", "x is NaN"), DEFINED, .definition = "x != x"},
    {UNARY("isinf", "x is infinite"), DEFINED, .definition = "abs(x) == inf",
     .on_integers = "x != x", .on_complex = "isinf(a) | isinf(b)"},
    {UNARY("isfinite", "x is neither NaN nor infinite"), DEFINED,
     .definition = "abs(x) < inf", .on_integers = "x == x",
     .on_complex = "isfinite(a) & isfinite(b)"},
    {UNARY("logical_not", "x is zero"), DEFINED, .definition = "x == 0"},
    {UNARY("invert", "~x, on the bits of x's dtype"), .build = build_invert},
    {UNARY("nan_to_num", "0 for NaN, the dtype's extremes for infinities"), DEFINED,
     .definition = "where(x == inf, largest, where(x == -inf, -largest, where(x == x, x, 0)))",
     .on_integers = "x", .on_complex = "complex(nan_to_num(a), nan_to_num(b))"},
    {UNARY("real", "the real part"), BY(build_part, OP_REAL),
     .passes_complex = true},
    {UNARY("imag", "the imaginary part"), BY(build_part, OP_IMAG),
     .passes_complex = true},
    {UNARY("conj", "the complex conjugate"), DEFINED, .definition = "x",
     .on_complex = "complex(a, -b)"},

    {NEURAL("relu", "maximum(x, 0)"), DEFINED, .definition = "maximum(x, 0)"},
    {NEURAL("sigmoid", "1 / (1 + exp(-x))"), IN_FLOATS, .definition = "1 / (1 + exp(-x))"},
    {NEURAL("silu", "x * sigmoid(x)"), IN_FLOATS, .definition = "x / (1 + exp(-x))"},
    {NEURAL("gelu", "x * (1 + erf(x / sqrt(2))) / 2"), IN_FLOATS,
     .definition = "0.5 * x * erfc(x * -0.7071067811865476)"},
    {NEURAL("softplus", "log(1 + exp(x)), without overflow"), IN_FLOATS,
     .definition = "maximum(x, 0) + log1p(exp(-abs(x)))"},
    {ROW("Neural", "softmax", "exp(x), scaled to sum to 1",
         TENSOR("x"), AXES("axis", "-1")), IN_FLOATS,
     .definition = "p = exp(x - max(x, axis, true)); p / sum(p, axis, true)"},
    {ROW("Neural", "log_softmax", "log(softmax(x)), without underflow",
         TENSOR("x"), AXES("axis", "-1")), IN_FLOATS,
     .definition = "s = x - max(x, axis, true); s - log(sum(exp(s), axis, true))"},

    {ROW("Choice", "where", "a where c is non-zero, else b",
         TENSOR("c"), TENSOR("a"), TENSOR("b")),
     .build = build_where, .passes_complex = true, .align = align_elementwise},
    {ROW("Choice", "clip", "x held between lo and hi; either may be None",
         TENSOR("x"), BOUND("lo"), BOUND("hi")),
     .build = build_clip, .passes_complex = true, .definition = "minimum(maximum(x, lo), hi)",
     .align = align_elementwise},

    {REDUCTION("sum", "the sum"), BY(build_reduction, FOLD_SUM),
     .on_complex = "complex(sum(a, axis, keepdims), sum(b, axis, keepdims))"},
    {REDUCTION("prod", "the product"), BY(build_reduction, FOLD_PROD)},
    {REDUCTION("mean", "the mean"), BY(build_reduction, FOLD_MEAN),
     .on_complex = "complex(mean(a, axis, keepdims), mean(b, axis, keepdims))", .keeps_units = true},
    {SPREAD("var", "the variance, over n - ddof"), BY(build_reduction, FOLD_VAR)},
    {SPREAD("std", "the square root of var"), BY(build_reduction, FOLD_STD), .keeps_units = true},
    {REDUCTION("min", "the least; NaN if there is one"), BY(build_reduction, FOLD_MIN), .keeps_units = true},
    {REDUCTION("max", "the greatest; NaN if there is one"), BY(build_reduction, FOLD_MAX), .keeps_units = true},
    {REDUCTION("argmin", "the index of the first min"), BY(build_reduction, FOLD_ARGMIN)},
    {REDUCTION("argmax", "the index of the first max"), BY(build_reduction, FOLD_ARGMAX)},
    {REDUCTION("any", "some element is non-zero"), DEFINED,
     .definition = "sum(x != 0, axis, keepdims) > 0"},
    {REDUCTION("all", "no element is zero"), DEFINED,
     .definition = "sum(x == 0, axis, keepdims) == 0"},
    {REDUCTION("count_nonzero", "how many are non-zero"), DEFINED,
     .definition = "sum(x != 0, axis, keepdims)"},
    {REDUCTION("norm", "the Euclidean norm"), BY(build_reduction, FOLD_NORM),
     .on_complex = "norm(hypot(a, b), axis, keepdims)"},
    {REDUCTION("nansum", "sum, skipping NaN"), DEFINED,
     .definition = "sum(where(x == x, x, 0), axis, keepdims)"},
    {REDUCTION("nanmean", "mean, skipping NaN"), DEFINED,
     .definition = "nansum(x, axis, keepdims) / sum(x == x, axis, keepdims)",
     .on_integers = "mean(x, axis, keepdims)", .keeps_units = true},
    {REDUCTION("nanmin", "min, skipping NaN"), NAN_EXTREME("min", "inf"), .keeps_units = true},
    {REDUCTION("nanmax", "max, skipping NaN"), NAN_EXTREME("max", "-inf"), .keeps_units = true},

    {ROW("Along an axis", "cumsum", "running sums",
         TENSOR("x"), AXES("axis", "None")),
     BY(build_scan, FOLD_CUMSUM),
     .on_complex = "complex(cumsum(a, axis), cumsum(b, axis))"},
    {ROW("Along an axis", "cumprod", "running products", TENSOR("x"), AXES("axis", "None")),
     BY(build_scan, FOLD_CUMPROD)},
    {ROW("Along an axis", "diff", "each element less the one before, n times over", TENSOR("x"),
         INTEGER("n", "1"), AXIS("axis", "-1")), MOVES(build_diff)},
    {ROW("Along an axis", "topk", "the k largest on the last axis, largest first",
         TENSOR("x"), INTEGERS("k")),
     BY(build_top, FOLD_TOPK)},
    {ROW("Along an axis", "argtopk", "the indices of topk",
         TENSOR("x"), INTEGERS("k")),
     BY(build_top, FOLD_ARGTOPK)},

    /* The second sum takes out what rounding the mean put in. */
    {ROW("Statistics", "nanvar", "var, skipping NaN", OVER_AXES, NUMBER("ddof", "0")),
     .build = build_definition, .on_integers = "var(x, axis, keepdims, ddof)",
     .definition = "n = sum(x == x, axis, keepdims); d = where(x == x, x - nanmean(x, axis, true), 0);"
                   "s = sum(d, axis, keepdims); squares = maximum(sum(d * d, axis, keepdims) - s * (s / n), 0);"
                   "where(n > ddof, squares / (squares * 0 + n - ddof), nan)"},
    {ROW("Statistics", "nanstd", "std, skipping NaN", OVER_AXES, NUMBER("ddof", "0")),
     .build = build_definition, .definition = "sqrt(nanvar(x, axis, keepdims, ddof))", .keeps_units = true},
    {ROW("Statistics", "nanargmin", "argmin, skipping NaN", OVER_AXES), NAN_PLACE("argmin", "inf")},
    {ROW("Statistics", "nanargmax", "argmax, skipping NaN", OVER_AXES), NAN_PLACE("argmax", "-inf")},
    {ROW("Statistics", "average", "the weighted mean", TENSOR("x"), AXES("axis", "None"), OPTIONAL("weights"),
         NUMBER("keepdims", "false")), MOVES(build_average),
     .definition = "sum(x * weights, axis, keepdims) / sum(weights, axis, keepdims)",
     .condition = "sum(weights, axis, keepdims) != 0", .complaint = "average: the weights sum to zero",
     .align = align_weights, .keeps_units = true},
    {ROW("Statistics", "logsumexp", "log(sum(exp(x))), without overflow", OVER_AXES),
     .build = build_definition, .on_empty = "log(sum(x * 1.0, axis, keepdims))",
     .definition = "f = x * 1.0; top = max(f, axis, true); top = where(isfinite(top), top, 0);"
                   "log(sum(exp(f - top), axis, keepdims)) + max(top, axis, keepdims)"},
    {ROW("Statistics", "cov", "the covariances of the rows", TENSOR("x"), OPTIONAL("y"), NUMBER("rowvar", "true"),
         NUMBER("bias", "false"), INTEGER_OR_NONE("ddof")), MOVES(build_cov), .align = align_observations},
    {ROW("Statistics", "corrcoef", "the correlations of the rows", TENSOR("x"), OPTIONAL("y"),
         NUMBER("rowvar", "true")), .build = build_definition, .align = align_observations,
     .definition = "c = cov(x, y, rowvar); n = maximum(c.shape[:1].sum(), 1); m = reshape(c, [n, n]);"
                   "s = sqrt(diagonal(m)); reshape(clip(m / s[:, None] / s, -1, 1), c.shape)"},

    {SORTING("sort", "the elements in rising order, NaN last"), BY(build_sort, GUFUNC_SORT), .keeps_units = true},
    {SORTING("argsort", "the indices of sort; ties keep their order"), BY(build_sort, GUFUNC_ARGSORT)},
    {ROW("Order", "median", "the middle value", OVER_AXES), BY(build_median, 0), .keeps_units = true},
    {ROW("Order", "nanmedian", "median, skipping NaN", OVER_AXES), BY(build_median, QUANTILE_SKIPS_NAN),
     .keeps_units = true},
    {QUANTILES("quantile", "the value below which the share q lies"), BY(build_quantile, 0), .keeps_units = true},
    {QUANTILES("nanquantile", "quantile, skipping NaN"), BY(build_quantile, QUANTILE_SKIPS_NAN),
     .keeps_units = true},
    {QUANTILES("percentile", "quantile, with q from 0 to 100"), BY(build_quantile, QUANTILE_IN_PERCENT),
     .keeps_units = true},
    {QUANTILES("nanpercentile", "percentile, skipping NaN"),
     BY(build_quantile, QUANTILE_IN_PERCENT | QUANTILE_SKIPS_NAN), .keeps_units = true},
    {ROW("Order", "unique", "each value once, in rising order", TENSOR("x")), .build = build_unique},
    {ROW("Order", "searchsorted", "where each of v would go in the sorted vector x", TENSOR("x"), TENSOR("v"),
         TEXT("side", "'left'")), .build = build_searchsorted},

    {ROW("Counting", "bincount", "how often each of 0, 1, 2 and so on occurs", TENSOR("x"), OPTIONAL("weights"),
         INTEGER("minlength", "0")), .build = build_bincount, .align = align_observations},
    {ROW("Counting", "histogram", "the counts of the finite values, in even bins or between edges", TENSOR("x"),
         {.name = "bins", .fallback = "10"}, OPTIONAL("range")), .build = build_histogram},

    {ROW("Indexing", "take", "the elements at these indices of an axis", TENSOR("x"), TENSOR("indices"),
         AXIS_OR_NONE("axis", "None")), MOVES(build_take), .keeps_units = true},
    {ROW("Indexing", "take_along_axis", "take, with indices for each row", TENSOR("x"), TENSOR("indices"),
         AXIS_OR_NONE("axis", "-1")), MOVES(build_take_along_axis), .align = align_indices, .keeps_units = true},
    {ROW("Indexing", "coord", "the coordinate of a named axis, shaped to broadcast against x", TENSOR("x"),
         TEXT("name", NULL)), MOVES(build_coordinate)},
    {ROW("Indexing", "flatnonzero", "the flat indices of the non-zero elements", TENSOR("x")),
     MOVES(build_flatnonzero)},
    {ROW("Indexing", "argwhere", "the indices of the non-zero elements, a row each", TENSOR("x")),
     MOVES(build_argwhere)},

    {ROW("Products", "matmul", "x @ y, batched and broadcast", TENSOR("x"), TENSOR("y")),
     .build = build_matmul, .on_complex = "complex(a@c - b@d, a@d + b@c)", .align = align_product},
    {ROW("Products", "einsum", "sums of products, such as 'bij,bjk->bik'", TEXT("subscripts", NULL),
         {.name = "operands", .type = PARAMETER_REST}), .build = build_einsum, .align = align_einsum},
    {ROW("Products", "outer", "each element of x times each of y", TENSOR("x"), TENSOR("y")), DEFINED,
     .definition = "reshape(x, [x.size, 1]) * reshape(y, y.size)"},

    {ROW("Making", "arange", "from start up to stop, or from 0 up to start", NUMBER("start", NULL),
         {.name = "stop", .type = PARAMETER_NUMBER, .fallback = "None", .takes_none = true}, NUMBER("step", "1")),
     .build = build_arange},
    {ROW("Making", "linspace", "num evenly spaced values", NUMBER("start", NULL), NUMBER("stop", NULL),
         INTEGER("num", "50"), NUMBER("endpoint", "true")), .build = build_linspace},
    {ROW("Making", "zeros", "all 0", INTEGERS("shape")), BY(build_filled, 0)},
    {ROW("Making", "ones", "all 1", INTEGERS("shape")), BY(build_filled, 1)},
    {ROW("Making", "full", "all one value", INTEGERS("shape"), TENSOR("fill_value")), DEFINED,
     .definition = "broadcast_to(fill_value, shape)"},
    {ROW("Making", "eye", "1 on a diagonal, and 0 elsewhere", INTEGER("N", NULL), INTEGER_OR_NONE("M"),
         INTEGER("k", "0")), .build = build_eye},

    {ROW("Shape", "transpose", "the axes reordered, or reversed",
         TENSOR("x"), AXES("axes", "None")),
     .build = build_transpose, .passes_complex = true, .keeps_units = true},
    {ROW("Shape", "reshape", "the same elements in another shape",
         TENSOR("x"), INTEGERS("shape")),
     .build = build_reshape, .passes_complex = true, .keeps_units = true},
    {ROW("Shape", "concatenate", "tensors joined along an axis", TENSORS("tensors"), AXIS_OR_NONE("axis", "0")),
     MOVES(build_concatenate), .alias = "concat", .align = align_concatenation, .keeps_units = true},
    {ROW("Shape", "stack", "tensors joined along a new axis", TENSORS("tensors"), INTEGER("axis", "0")),
     MOVES(build_stack), .align = align_stack, .keeps_units = true},
    {ROW("Shape", "pad", "x with margins: constant, edge, reflect, symmetric or wrap", TENSOR("x"),
         TENSOR("pad_width"), TEXT("mode", "'constant'"), {.name = "constant_values", .fallback = "0"}),
     MOVES(build_pad)},
    {ROW("Shape", "flip", "the order reversed along axes", TENSOR("x"), AXES("axis", "None")), MOVES(build_flip),
     .keeps_units = true},
    {ROW("Shape", "roll", "the elements moved on, round the end", TENSOR("x"), INTEGERS("shift"),
         AXES("axis", "None")), MOVES(build_roll), .keeps_units = true},
    {ROW("Shape", "tile", "the whole repeated along each axis", TENSOR("x"), INTEGERS("reps")), MOVES(build_tile),
     .keeps_units = true},
    {ROW("Shape", "repeat", "each element repeated", TENSOR("x"), INTEGER("repeats", NULL),
         AXIS_OR_NONE("axis", "None")), MOVES(build_repeat), .keeps_units = true},
    {ROW("Shape", "broadcast_to", "x spread over a shape", TENSOR("x"), INTEGERS("shape")),
     MOVES(build_broadcast_to), .keeps_units = true},
    {ROW("Shape", "squeeze", "x without axes of extent 1", TENSOR("x"), AXES("axis", "None")),
     MOVES(build_squeeze), .keeps_units = true},
    {ROW("Shape", "expand_dims", "x with new axes of extent 1", TENSOR("x"), INTEGERS("axis")),
     MOVES(build_expand_dims), .keeps_units = true},
    {ROW("Shape", "swapaxes", "two axes exchanged", TENSOR("x"), AXIS("axis1", NULL), AXIS("axis2", NULL)),
     MOVES(build_swapaxes), .keeps_units = true},
    {ROW("Shape", "moveaxis", "axes moved to new places", TENSOR("x"), AXIS_LIST("source"),
         AXIS_LIST("destination")), MOVES(build_moveaxis), .keeps_units = true},
    {ROW("Shape", "diagonal", "a diagonal of two axes, as the last axis", TENSOR("x"), INTEGER("offset", "0"),
         AXIS("axis1", "0"), AXIS("axis2", "1")), MOVES(build_diagonal), .keeps_units = true},
    {TRIANGLE("tril", "0 above diagonal k", "<=")},
    {TRIANGLE("triu", "0 below diagonal k", ">=")},
    {ROW("Shape", "view", "the same bytes as another dtype", TENSOR("x"), TEXT("dtype", NULL)), MOVES(build_view)},

    {ROW("Windows", "sliding_window_view", "every window of that shape, on new last axes", TENSOR("x"),
         INTEGERS("window_shape"), AXES("axis", "None")), MOVES(build_windows), .keeps_units = true},
    {ROW("Windows", "resample", "axes resized: linear, cubic or nearest", TENSOR("x"), INTEGERS("size"),
         AXES("axes", "None"), TEXT("method", "'linear'")), MOVES(build_resample), .keeps_units = true},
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

struct signature_text function_signature(const struct function *function)
{
    struct signature_text signature = {""};
    text_append(signature.text, sizeof signature.text, "%s(", function->name);
    for (int i = 0; i < MAX_PARAMETERS && function->parameters[i].name; i++) {
        const struct parameter *parameter = &function->parameters[i];
        text_append(signature.text, sizeof signature.text, "%s%s%s%s%s", i ? ", " : "",
                    parameter->type == PARAMETER_REST ? "*" : "", parameter->name,
                    parameter->fallback ? "=" : "", parameter->fallback ? parameter->fallback : "");
    }
    text_append(signature.text, sizeof signature.text, ")");
    return signature;
}

bool function_is_lacking(const char *name)
{
    static const char names[] =
        " allclose amax amin angle append apply_along_axis argpartition around array array_equal "
        "asarray ascontiguousarray astype atleast_1d atleast_2d atleast_3d bitwise_count "
        "bitwise_not block bmat cbrt cholesky choose column_stack compress cond convolve copy "
        "copysign correlate cross cummax cummin cumproduct cumulative_prod cumulative_sum "
        "deg2rad degrees delete det diag diagflat digitize divmod dot dstack ediff1d eig eigh "
        "empty empty_like extract fabs fft fft2 fftshift fix flatten fliplr flipud fmax fmin "
        "frexp full_like gcd geomspace gradient heaviside histogram2d histogramdd hsplit hstack "
        "i0 identity ifft ifftshift in1d indices inner insert interp intersect1d inv irfft "
        "isclose iscomplex isin isnat isneginf isposinf isreal kron lcm ldexp lexsort load "
        "loadtxt logaddexp logspace lstsq matrix_power meshgrid modf msort nancumprod nancumsum "
        "nanprod ndim nonzero ones_like packbits partition pinv poly polyfit polyval ptp put "
        "put_along_axis qr rad2deg radians ravel ravel_multi_index resize rfft rollaxis rot90 "
        "save select setdiff1d shape signbit sinc size solve split svd tensordot trace "
        "trapezoid trapz tri union1d unpackbits unravel_index unstack unwrap vander vdot vecdot "
        "vsplit vstack zeros_like ";
    char word[40];
    return snprintf(word, sizeof word, " %s ", name) < (int)sizeof word && strstr(names, word);
}
