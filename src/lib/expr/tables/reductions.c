/* The functions that combine the elements along axes. */
#include "expr/tables/rows.h"

/* clang-format off */
#define OVER_AXES "x, axis:axes=None, keepdims:number=false"
#define GROUPED .groups = GROUPS_FOLD
#define TOTAL(name, summary) \
    name, OVER_AXES, summary, .positions = "x axis dtype out keepdims", \
    .casts = CASTS_OPERANDS, GROUPED
#define PICK(name, summary) name, OVER_AXES, summary, .positions = "x axis out keepdims"
#define SPREAD(name, summary) \
    name, OVER_AXES ", ddof/correction:number=0", summary, .positions = "x axis dtype out ddof keepdims", \
    .casts = CASTS_OPERANDS, GROUPED, .is_spread = true
#define SCAN(name, summary) name, "x, axis:axes=None", summary, .positions = "x axis dtype out", .casts = CASTS_OPERANDS

/* Complex numbers go by their real parts, and then by the others. */
#define COMPLEX_EXTREME(pick, worst) \
    .on_complex = "best = " pick "(a, axis, true); r = where(any(b != b, axis, keepdims), nan, " pick "(a, axis, " \
                   "keepdims))\n" \
                  "complex(r, where(r == r, " pick "(where(a == best, b, " worst "), axis, keepdims), nan))"
#define COMPLEX_PLACE(pick) \
    .on_complex = "argmax((x == " pick "(x, axis, true)) | (x != x), axis, keepdims)"
/* Magnitudes multiply and angles add, in f64. */
#define COMPLEX_PRODUCT(times, plus) \
    .on_complex = "z = c128(x); size = " times "; turn = " plus "\n" \
                  "_rounded(complex(size * cos(turn), where(turn == 0, turn, size * sin(turn))), x)"
#define NAN_EXTREME(pick, worst) \
    .build = build_definition_as_x, .on_integers = pick "(x, axis, keepdims)", .keeps_units = true, GROUPED, \
    .definition = "where(any(x == x, axis, keepdims), " pick "(where(x == x, x, " worst "), axis, keepdims), nan)"
#define NAN_PLACE(pick, worst) \
    REAL_ONLY, .on_integers = pick "(x, axis, keepdims)", \
    .definition = "_provided(" pick "(where(x == x, x, " worst "), axis, keepdims), any(x == x, axis, keepdims)," \
                  "'all the elements are NaN')"
#define CUMULATIVE(scan, first) \
    .casts = CASTS_OPERANDS, \
    .definition = "if axis is None: if x.ndim > 1: raise 'it needs an axis, unless x is a vector'\n" \
                  "if axis is None: x = ravel(x); axis = 0\n" \
                  "if include_initial: return pad(" scan "(x, axis), _widths(x, axis, 1, 0), " \
                  "constant_values=" first ")\n" \
                  scan "(x, axis)"

static const struct function reductions[] = {
    {TOTAL("sum", "the sum"), BY(build_reduction, FOLD_SUM),
     .on_complex = "complex(sum(a, axis, keepdims), sum(b, axis, keepdims))"},
    {TOTAL("prod", "the product"), BY(build_reduction, FOLD_PROD),
     COMPLEX_PRODUCT("prod(abs(z), axis, keepdims)", "sum(angle(z), axis, keepdims)")},
    {TOTAL("mean", "the mean"), BY(build_reduction, FOLD_MEAN), .keeps_units = true,
     .on_complex = "complex(mean(a, axis, keepdims), mean(b, axis, keepdims))"},
    {SPREAD("var", "the variance, over n - ddof"), BY(build_reduction, FOLD_VAR),
     .on_complex = "var(a, axis, keepdims, ddof) + var(b, axis, keepdims, ddof)"},
    {SPREAD("std", "the square root of var"), BY(build_reduction, FOLD_STD), .keeps_units = true,
     .on_complex = "sqrt(var(x, axis, keepdims, ddof))"},
    {PICK("min", "the least; NaN if there is one"), BY(build_reduction, FOLD_MIN), .aliases = "amin",
     .keeps_units = true, GROUPED, COMPLEX_EXTREME("min", "inf")},
    {PICK("max", "the greatest; NaN if there is one"), BY(build_reduction, FOLD_MAX), .aliases = "amax",
     .keeps_units = true, GROUPED, COMPLEX_EXTREME("max", "-inf")},
    {PICK("ptp", "max - min"), .keeps_units = true, .is_spread = true, GROUPED,
     .definition = "max(x, axis, keepdims) - min(x, axis, keepdims)"},
    {PICK("argmin", "the index of the first min"), BY(build_reduction, FOLD_ARGMIN), COMPLEX_PLACE("min")},
    {PICK("argmax", "the index of the first max"), BY(build_reduction, FOLD_ARGMAX), COMPLEX_PLACE("max")},
    {PICK("any", "some element is non-zero"), GROUPED, .definition = "sum(x != 0, axis, keepdims) > 0"},
    {PICK("all", "no element is zero"), GROUPED, .definition = "sum(x == 0, axis, keepdims) == 0"},
    {"count_nonzero", OVER_AXES, "how many are non-zero", .groups = GROUPS_COUNT,
     .definition = "sum(x != 0, axis, keepdims)"},
    {"norm", OVER_AXES, "the Euclidean norm", BY(build_reduction, FOLD_NORM),
     .on_complex = "norm(hypot(a, b), axis, keepdims)"},
    {TOTAL("nansum", "sum, skipping NaN"), .definition = "sum(where(x == x, x, 0), axis, keepdims)"},
    {TOTAL("nanprod", "prod, skipping NaN"), .definition = "prod(where(x == x, x, 1), axis, keepdims)"},
    {TOTAL("nanmean", "mean, skipping NaN"), .on_integers = "mean(x, axis, keepdims)", .keeps_units = true,
     .definition = "nansum(x, axis, keepdims) / sum(x == x, axis, keepdims)"},
    {PICK("nanmin", "min, skipping NaN"), NAN_EXTREME("min", "inf")},
    {PICK("nanmax", "max, skipping NaN"), NAN_EXTREME("max", "-inf")},
    {"allclose", "x, y, rtol=1e-5, atol=1e-8, equal_nan:number=false", "isclose holds everywhere", ALIGNED,
     .definition = "all(isclose(x, y, rtol, atol, equal_nan))"},
    {"array_equal", "x, y, equal_nan:number=false", "the shapes and the elements are equal", ALIGNED,
     .definition = "if x.ndim != y.ndim: return false\n"
                   "if any(x.shape != y.shape): return false\n"
                   "if equal_nan: return all((x == y) | isnan(x) & isnan(y))\n"
                   "all(x == y)"},
    {0},
};

static const struct function along_axis[] = {
    {SCAN("cumsum", "running sums"), BY(build_scan, FOLD_CUMSUM),
     .on_complex = "complex(cumsum(a, axis), cumsum(b, axis))"},
    {SCAN("cumprod", "running products"), BY(build_scan, FOLD_CUMPROD),
     COMPLEX_PRODUCT("cumprod(abs(z), axis)", "cumsum(angle(z), axis)")},
    {SCAN("nancumsum", "cumsum, skipping NaN"), .definition = "cumsum(where(x == x, x, 0), axis)"},
    {SCAN("nancumprod", "cumprod, skipping NaN"), .definition = "cumprod(where(x == x, x, 1), axis)"},
    {"cumulative_sum", "x, axis:axis=None, include_initial:number=false", "cumsum, which may begin with 0",
     CUMULATIVE("cumsum", "0")},
    {"cumulative_prod", "x, axis:axis=None, include_initial:number=false", "cumprod, which may begin with 1",
     CUMULATIVE("cumprod", "1")},
    {"diff", "x, n:int=1, axis:axis=-1, prepend=None, append=None", "each element less the one before, n times over",
     MOVES(build_diff),
     .cases = "if prepend is not None: if n: "
              "return diff(concat([_slab(prepend, x, axis), x], axis), n, axis, None, append)\n"
              "if append is not None: if n: return diff(concat([x, _slab(append, x, axis)], axis), n, axis)"},
    {"_slab", "part, x, axis:int",
     .definition = "if part.ndim: return part\n broadcast_to(part, _resized(x, axis, 1))"},
    {"gradient", "x, *spacing=(), axis:axes=None, edge_order:int=1",
     "the slopes along each axis, by central differences",
     .definition = "if axis is None: axis = arange(x.ndim)\n"
                   "axes = _axis(x, ravel(axis))\n"
                   "if len(spacing) == 0: spacing = [1]\n"
                   "if len(spacing) == 1: if spacing[0].ndim == 0: spacing = [spacing[0] for k in axes]\n"
                   "if len(spacing) != len(axes): raise 'it needs one spacing, or one for each axis'\n"
                   "slopes = "
                   "tuple([_slope(_float(x), tuple(spacing)[k], axes[k], edge_order) for k in range(len(axes))])\n"
                   "if len(axes) == 1: return slopes[0]\n"
                   "slopes"},
    /* The slope of the parabola through three points, which lie p and q apart. */
    {"_slope", "x, h, axis:int, order:int",
     .definition = "y = moveaxis(x.values, axis, -1); n = x.shape[axis]\n"
                   "if (order < 1) | (order > 2): raise 'edge_order must be 1 or 2'\n"
                   "if n <= order: raise 'an axis needs more elements than edge_order'\n"
                   "if h.ndim: if h.size != n: raise 'a coordinate needs as many elements as its axis'\n"
                   "if h.ndim == 0: d = broadcast_to(h, n - 1); inner = (y[..., 2:] - y[..., :-2]) / (2.0 * h)\n"
                   "if h.ndim: d = diff(f64(ravel(h.values))); p = d[:-1]; q = d[1:];"
                   "inner = p / (q * (p + q)) * y[..., 2:] - q / (p * (p + q)) * y[..., :-2] +"
                   "where(p == q, 0, (q - p) / (p * q) * y[..., 1:-1])\n"
                   "first = _edge_slope(y, d, order); last = -_edge_slope(flip(y, -1), flip(d), order)\n"
                   "_axes_like(moveaxis(_like(concat([first, inner, last], -1), x), -1, axis), x)"},
    {"_edge_slope", "y, d, order:int",
     .definition = "p = _float(d[0])\n"
                   "if order == 1: return (y[..., 1:2] - y[..., :1]) / p\n"
                   "q = _float(d[1])\n"
                   "(p + q) / (p * q) * y[..., 1:2] - (2 * p + q) / (p * (p + q)) * y[..., :1] - p / (q * (p + q)) * "
                   "y[..., 2:3]"},
    {"trapezoid", "y, x=None, dx=1.0, axis:axis=-1", "the integral, by the trapezoid rule", .aliases = "trapz",
     ALIGNS(0, 1),
     .definition = "if x is not None: if x.ndim == 1: dx = _along(diff(_float(x.values)), y, axis)\n"
                   "if x is not None: if x.ndim != 1: dx = diff(_float(x.values), 1, axis)\n"
                   "y = _float(y); sum(dx * (_cut(y, axis, 1) + _cut(y, axis, 0, -1)) / 2, axis)"},
    {"unwrap", "x/p, discont=None, axis:axis=-1, period=2*pi", "angles without their jumps of a period", REAL_ONLY,
     .on_empty = "_float(x)", .keeps_units = true,
     .definition = "x = _float(x); d = diff(x.values, 1, axis); half = period / 2\n"
                   "if discont is None: discont = half\n"
                   "short = (d + half) % period - half; short = where((short == -half) & (d > 0), half, short)\n"
                   "x + _like(cumulative_sum(where(abs(d) < discont, 0, short - d), axis, true), x)"},
    {"topk", "x, k:ints", "the k largest on the last axis, largest first", BY(build_top, FOLD_TOPK)},
    {"argtopk", "x, k:ints", "the indices of topk", BY(build_top, FOLD_ARGTOPK)},
    {0},
};

static const struct function statistics[] = {
    /* The second sum takes out what rounding the mean put in. */
    {SPREAD("nanvar", "var, skipping NaN"), .on_integers = "var(x, axis, keepdims, ddof)",
     .cases = "if _has_keys(axis): if x.dtype.kind == 'f': return _nanvar_by_key(x, axis, keepdims, ddof)",
     .on_complex = "nanvar(where(x == x, a, nan), axis, keepdims, ddof) + "
                   "nanvar(where(x == x, b, nan), axis, keepdims, ddof)",
     .definition = "n = sum(x == x, axis, keepdims); d = where(x == x, x - nanmean(x, axis, true), 0)\n"
                   "s = sum(d, axis, keepdims); squares = maximum(sum(d * d, axis, keepdims) - s * (s / n), 0)\n"
                   "where(n > ddof, squares / (squares * 0 + n - ddof), nan)"},
    {"_nanvar_by_key", OVER_AXES ", ddof:number=0", BY(build_reduction, FOLD_VAR), .skips_nan = true},
    {SPREAD("nanstd", "std, skipping NaN"), .keeps_units = true, .definition = "sqrt(nanvar(x, axis, keepdims, ddof))"},
    {PICK("nanargmin", "argmin, skipping NaN"), NAN_PLACE("argmin", "inf")},
    {PICK("nanargmax", "argmax, skipping NaN"), NAN_PLACE("argmax", "-inf")},
    {"average", "x, axis:axes=None, weights=None, keepdims:number=false", "the weighted mean", MOVES(build_average),
     .positions = "x axis weights returned", .align = align_weights, .keeps_units = true, GROUPED,
     .definition = "total = sum(weights, axis, keepdims)\n"
                   "_provided(sum(x * weights, axis, keepdims) / total, total != 0, 'the weights sum to zero')"},
    {"nanaverage", "x, axis:axes=None, weights=None, keepdims:number=false", "average, skipping NaN",
     MOVES(build_average), .align = align_weights, .keeps_units = true, GROUPED, .skips_nan = true,
     .definition = "total = sum(where(x == x, weights, 0), axis, keepdims)\n"
                   "where(total != 0, sum(where(x == x, x * weights, 0), axis, keepdims) / total, nan)"},
    {"logsumexp", OVER_AXES, "log(sum(exp(x))), without overflow", REAL_ONLY,
     .on_empty = "log(sum(x * 1.0, axis, keepdims))",
     .definition = "f = x * 1.0; top = max(f, axis, true); top = where(isfinite(top), top, 0)\n"
                   "log(sum(exp(f - top), axis, keepdims)) + max(top, axis, keepdims)"},
    {"cov", "x, y=None, rowvar:number=true, bias:number=false, ddof:int=None", "the covariances of the rows",
     MOVES(build_cov), .align = align_observations, .casts = CASTS_SAME_KIND},
    {"corrcoef", "x, y=None, rowvar:number=true", "the correlations of the rows", REAL_ONLY,
     .align = align_observations, .casts = CASTS_SAME_KIND,
     .definition = "c = cov(x, y, rowvar); n = maximum(c.shape[:1].sum(), 1); m = reshape(c, [n, n])\n"
                   "s = sqrt(diagonal(m)); reshape(clip(m / s[:, None] / s, -1, 1), c.shape)"},
    {0},
};
/* clang-format on */

FAMILY(reduction, "Reductions", NULL, reductions);
FAMILY(along_axis, "Along an axis", NULL, along_axis);
FAMILY(statistics, "Statistics", NULL, statistics);
