/* The functions of signals and images: windows, filters and Fourier transforms. */
#include "expr/tables/rows.h"

/* clang-format off */
#define EDGES \
    "mode:reflect|constant|nearest|mirror|wrap|grid-mirror|grid-constant|grid-wrap='reflect', cval:number=0"
#define RANK_FILTER(name, summary) \
    name, "x, size:ints, " EDGES ", origin:ints=0, axes:axes=None", summary, .keeps_units = true, \
    .positions = "x size footprint output mode cval origin"
#define BOX(how) \
    .definition = "axes = _filtered_axes(x, axes); size = _for_each(size, axes)\n" \
                  "if x.size * len(axes) == 0: return x\n" \
                  "y = _extended(x, size, _for_each(origin, axes), axes, mode, cval)\n" \
                  "if _is_for_vulkan(): for k in range(len(axes)): y = " how "(sliding_window_view(y, size[k], " \
                  "axes[k]), -1)\n" \
                  "if ~_is_for_vulkan(): y = " how "(sliding_window_view(y, size, axes), arange(-len(axes), 0))\n" \
                  "_axes_like(y, x)"

static const struct function windows[] = {
    {"sliding_window_view", "x, window_shape:ints, axis:axes=None", "every window of that shape, on new last axes",
     MOVES(build_windows), .keeps_units = true},
    {"rolling", "x, n/window:ints, axis/dim:axes, center:number=false",
     "a window at each element, on a new last axis, padded with NaN", MOVES(build_rolling), .keeps_units = true,
     .definition = "axis = ravel(axis); n = _now(n + 0 * axis); before = n - 1\n"
                   "if center: before = n // 2\n"
                   "padded = pad(_float(x), _widths(x, axis, before, n - 1 - before), constant_values=nan)\n"
                   "if x.size == 0: return broadcast_to(sum(padded), [*x.shape, *n])\n"
                   "sliding_window_view(padded, n, axis)"},
    {"coarsen", "x, n:ints, axis/dim:axes", "blocks of n, on new last axes, at their mean coordinates",
     MOVES(build_coarsen), .keeps_units = true},
    {"interp_like", "x, y, method:linear|nearest='linear'", "x at the coordinates that it shares with y",
     MOVES(build_interp_like), .keeps_units = true},
    /* Each new value lies between a pair of old ones. Its share is NaN outside the grid. */
    {"_nearest", "x, pairs, shares, axis:int",
     .definition = "where(_along(shares == 0, x, axis), take(x, pairs[:, 0], axis), nan)"},
    {"_between", "x, pairs, shares, axis:int",
     .definition = "w = reshape(stack([1 - shares, shares], 1), [-1, 2, *ones(x.ndim - 1 - axis, i64)])\n"
                   "_like(sum(where(w == 0, 0, take(x, pairs, axis) * w), axis + 1), x)"},
    {"resample", "x, size:ints, axes:axes=None, method:linear|cubic|nearest='linear'",
     "axes resized: linear, cubic or nearest", MOVES(build_resample), .keeps_units = true},
    {"convolve", "a, v, mode:full|same|valid='full'", "the convolution of two vectors",
     .definition = "a = atleast_1d(a); v = atleast_1d(v)\n"
                   "if len(v) > len(a): a, v = v, a\n"
                   "_slide(a, flip(v), mode)"},
    {"correlate", "a, v, mode:full|same|valid='valid'", "the cross-correlation of two vectors",
     .definition = "if len(v) > len(a): return flip(_slide(conj(v), a, mode))\n _slide(a, conj(v), mode)"},
    /* The margins must add nothing, even times NaN. */
    {"_slide", "a, v, mode:text",
     .definition = "if (a.ndim != 1) | (v.ndim != 1) | (v.size == 0): raise 'it takes two vectors that are not empty'\n"
                   "n = len(v); margins = (0, 0); a = a.values; v = _keep(v.values)\n"
                   "if mode == 'full': margins = (n - 1, n - 1)\n"
                   "if mode == 'same': margins = (n // 2, n - 1 - n // 2)\n"
                   "if v.dtype.kind in 'fc': if ~all(isfinite(v)): "
                   "inside = sliding_window_view(pad(ones(len(a)), margins), n);"
                   "return sum(where(inside, sliding_window_view(pad(a, margins), n) * v, 0), 1)\n"
                   "_correlate(pad(a, margins), [v], 0)"},
    {"_correlate", "x, weights:tensors, axes:ints", MOVES(build_correlation),
     .definition = "axes = ravel(axes); weights = tuple(weights)\n"
                   "for k in range(len(axes)): x = sliding_window_view(x, len(weights[k]), axes[k]) @ weights[k]\n"
                   "x"},
    {0},
};

static const struct function filters[] = {
    {"gaussian_filter", "x, sigma, order:ints=0, " EDGES ", truncate:number=4, radius:ints=None, axes:axes=None",
     "a Gaussian blur, or a derivative of one", .positions = "x sigma order output mode cval truncate",
     .keeps_units = true,
     .definition = "axes = _filtered_axes(x, axes); sigma = _now(_for_each(sigma, axes)); "
                   "order = _for_each(order, axes)\n"
                   "if ~all(isfinite(sigma) & (sigma >= 0) & (order >= 0) & (order <= 100)): "
                   "raise 'sigma must be finite and not negative, and order from 0 to 100'\n"
                   "if x.size * len(axes) == 0: return _float(x)\n"
                   "if radius is None: radius = i64(truncate * f64(sigma) + 0.5)\n"
                   "radius = _for_each(radius, axes) * (sigma > 1e-15); y = x\n"
                   "if 'constant' in mode: if cval != 0: y = _float(x); if any(order) & (len(axes) > 1): "
                   "raise 'a derivative along several axes takes only a cval of 0'\n"
                   "weights = [_gaussian(sigma[k], order[k], radius[k]) for k in range(len(axes))]\n"
                   "_axes_like(_correlate(_extended(y, 2 * radius + 1, 0, axes, mode, cval), weights, axes), x)"},
    /* Each derivative follows from the two before, as Hermite's polynomials do. */
    {"_gaussian", "sigma:number, order:int, radius:int",
     .definition = "if sigma <= 1e-15: return [1.0]\n"
                   "s = linspace(sigma, sigma, 1)[0]; t = arange(-radius, radius + 1) / s\n"
                   "g = exp(-0.5 * t * t); g = g / sum(g); before = 0\n"
                   "for k in range(order): g, before = (t * g - k * before / s) / s, g\n"
                   "g"},
    {"uniform_filter", "x, size:ints=3, " EDGES ", origin:ints=0, axes:axes=None", "the mean of a box", BOX("mean"),
     .positions = "x size output mode cval origin", .keeps_units = true,
     .cases = "if x.dtype.kind in 'biu': if (x.size * x.ndim == 0) | (cval != 0): "
              "return uniform_filter(x * 1.0, size, mode, cval, origin, axes)"},
    {RANK_FILTER("minimum_filter", "the least of a box"), BOX("min")},
    {RANK_FILTER("maximum_filter", "the greatest of a box"), BOX("max")},
    /* A quantile is an f64, which does not hold every i64. */
    {RANK_FILTER("median_filter", "the middle value of a box, or the larger of two"), REAL_ONLY,
     .definition = "axes = _filtered_axes(x, axes); size = _for_each(size, axes)\n"
                   "if x.size * len(axes) == 0: return x\n"
                   "boxes = "
                   "sliding_window_view(_extended(x, size, _for_each(origin, axes), axes, mode, cval), size, axes)\n"
                   "if (x.itemsize == 8) & (x.dtype.kind in 'iu'): "
                   "return _axes_like(sort(reshape(boxes, (*x.shape, -1)))[..., prod(size) // 2], x)\n"
                   "_axes_like(astype(quantile(boxes, 0.5, arange(-len(axes), 0), method='higher'), x.dtype), x)"},
    {"_filtered_axes", "x, axes:ints?", .definition = "if axes is None: return arange(x.ndim)\n _axis(x, ravel(axes))"},
    {"_for_each", "value, axes",
     .definition = "if value.ndim: if (value.ndim > 1) | (len(value) != len(axes)): "
                   "raise 'it needs one value, or one for each axis'\n"
                   "broadcast_to(value, len(axes))"},
    /* x with the margins that boxes of that size reach into. SciPy's words are not NumPy's. */
    {"_extended", "x, size, origin, axes:ints, mode:text, cval:number",
     .definition = "before = size // 2 + origin; after = size - 1 - before\n"
                   "if any((before < 0) | (after < 0)): "
                   "raise 'a size must be at least 1, and an origin within the box'\n"
                   "widths = _widths(x, axes, before, after)\n"
                   "if 'constant' in mode: return pad(x, widths, 'constant', cval)\n"
                   "if 'wrap' in mode: return pad(x, widths, 'wrap')\n"
                   "if mode == 'nearest': return pad(x, widths, 'edge')\n"
                   "if mode == 'mirror': return pad(x, widths, 'reflect')\n"
                   "pad(x, widths, 'symmetric')"},
    {0},
};

/* The norms are in the order that functions/fourier.c has. */
#define NORM "norm:backward|ortho|forward=None"
#define ONE_AXIS(name, summary) name, "x, n:int=None, axis:axis=-1, " NORM, summary
#define TRANSFORM(flags) BY(build_fourier, flags), .passes_complex = true
#define ALL_AXES(name, summary) name "n", "x, s:ints=None, axes:axes=None, " NORM, summary
#define TWO_AXES(name) \
    name "2", "x, s:ints=None, axes:axes=(-2,-1), " NORM, name "n of two axes", .definition = name "n(x, s, axes, norm)"
#define LENGTHS "s, axes = _transformed(x, s, axes)\n"

static const struct function fourier[] = {
    {ONE_AXIS("fft", "the discrete Fourier transform"), TRANSFORM(0)},
    {ONE_AXIS("ifft", "its inverse"), TRANSFORM(FOURIER_IS_INVERSE)},
    {ONE_AXIS("rfft", "fft of real numbers, up to the highest frequency"), BY(build_fourier, FOURIER_IS_REAL)},
    {ONE_AXIS("irfft", "its inverse, which is real"), TRANSFORM(FOURIER_IS_REAL | FOURIER_IS_INVERSE)},
    {ONE_AXIS("hfft", "fft of a Hermitian signal, from its first half"),
     .definition = "irfft(conj(x), n, axis, _other_norm(norm))"},
    {ONE_AXIS("ihfft", "its inverse"), .definition = "conj(rfft(x, n, axis, _other_norm(norm)))"},
    {ALL_AXES("fft", "fft along several axes"),
     .definition = LENGTHS "for k in range(len(axes))[::-1]: x = fft(x, s[k], axes[k], norm)\n x"},
    {ALL_AXES("ifft", "its inverse"),
     .definition = LENGTHS "for k in range(len(axes))[::-1]: x = ifft(x, s[k], axes[k], norm)\n x"},
    {ALL_AXES("rfft", "rfft along the last of several axes, and fft along the others"),
     .definition = LENGTHS "x = rfft(x, s[-1], axes[-1], norm)\n"
                   "for k in range(len(axes) - 1)[::-1]: x = fft(x, s[k], axes[k], norm)\n x"},
    {ALL_AXES("irfft", "its inverse"),
     .definition = LENGTHS "for k in range(len(axes) - 1): x = ifft(x, s[k], axes[k], norm)\n"
                   "irfft(x, s[-1], axes[-1], norm)"},
    {ALL_AXES("hfft", "hfft along several axes"), .definition = "irfftn(conj(x), s, axes, _other_norm(norm))"},
    {ALL_AXES("ihfft", "its inverse"), .definition = "conj(rfftn(x, s, axes, _other_norm(norm)))"},
    {TWO_AXES("fft")},
    {TWO_AXES("ifft")},
    {TWO_AXES("rfft")},
    {TWO_AXES("irfft")},
    {TWO_AXES("hfft")},
    {TWO_AXES("ihfft")},
    {"_other_norm", "norm:text?",
     .definition = "if norm == 'ortho': return norm\n if norm == 'forward': return 'backward'\n 'forward'"},
    /* A length, which may be None, and an axis for each transform. */
    {"_transformed", "x, s:ints?, axes:ints?",
     .definition = "if axes is None: if s is not None: axes = arange(-s.size, 0)\n"
                   "if axes is None: axes = arange(x.ndim)\n"
                   "axes = ravel(axes)\n"
                   "if s is None: return tuple([None for k in axes]), axes\n"
                   "if s.size != axes.size: raise 's needs a length for each axis'\n"
                   "where(ravel(s) == -1, [size(x, k) for k in axes], ravel(s)), axes"},
    {"fftshift", "x, axes:axes=None", "the zero frequency moved to the middle", .keeps_units = true,
     .definition = "axes = _filtered_axes(x, axes)\n if len(axes) == 0: "
                   "return x\n roll(x, take(x.shape, axes) // 2, axes)"},
    {"ifftshift", "x, axes:axes=None", "and back", .keeps_units = true,
     .definition = "axes = _filtered_axes(x, axes)\n if len(axes) == 0: "
                   "return x\n roll(x, -(take(x.shape, axes) // 2), axes)"},
    {"fftfreq", "n:int, d=1.0", "the frequencies of fft, for samples d apart", .casts = CASTS_RESULT,
     .definition = "if n < 1: raise 'n must be at least 1'\n k = arange(n); "
                   "where(2 * k < n, k, k - n) * (1 / (n * d))"},
    {"rfftfreq", "n:int, d=1.0", "the frequencies of rfft", .casts = CASTS_RESULT,
     .definition = "if n < 1: raise 'n must be at least 1'\n arange(n // 2 + 1) * (1 / (n * d))"},
    {0},
};
/* clang-format on */

FAMILY(window, "Windows", NULL, windows);
FAMILY(filter, "Filters", "ndimage.", filters);
FAMILY(fourier, "Fourier transforms", "np.fft.", fourier);
