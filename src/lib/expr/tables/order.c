/* The functions that sort, search and count. */
#include "expr/gufunc.h"
#include "expr/tables/rows.h"

/* clang-format off */
#define SORTING(name, summary) \
    name, "x, axis:axis?=-1, kind:stable|quicksort|mergesort|heapsort?='stable', descending:number=false, " \
          "stable:number=None", \
    summary, .positions = "x axis kind order"
#define MEDIAN(name, summary, flags) \
    name, "x, axis:axes=None, keepdims:number=false", summary, BY(build_median, flags), .keeps_units = true, \
    .groups = GROUPS_SORT, .positions = "x axis out overwrite_input keepdims"
/* The methods are in the order of enum quantile_method. */
#define QUANTILES(name, summary, flags) \
    name, "x, q, axis:axes=None, keepdims:number=false, " \
          "method/interpolation:linear|lower|higher|midpoint|nearest='linear'", \
    summary, BY(build_quantile, flags), .keeps_units = true, .groups = GROUPS_SORT, \
    .positions = "x q axis out overwrite_input method keepdims"
/* Whatever is sorted is also parted, but near either end of a long row, top-k is enough. */
#define PARTITION(sort, moved, unmoved) \
    .definition = "if axis is None: x = ravel(x); axis = 0\n axis = _axis(x, axis); n = x.shape[axis]\n" \
                  "if any((kth < -n) | (kth >= n)): raise 'kth is out of range'\n" \
                  "if (n < 1024) | (x.size == 0) | (kth.size == 0) | (x.dtype.kind == 'c'): return " sort "(x, axis)\n" \
                  "first = _now(max(kth % n) + 1); last = _now(n - min(kth % n))\n" \
                  "if minimum(first, last) * 64 > n: return " sort "(x, axis)\n" \
                  "found, places = _outermost(moveaxis(x, axis, -1), first, last)\n" \
                  "step = prod(x.shape[axis + 1:]); is_moved, at, sources = _swaps(x, _keep(found).values, places, axis, step)\n" \
                  "_axes_like(where(is_moved, " moved "[at], " unmoved "), x, axis)"

static const struct function order[] = {
    {SORTING("sort", "the elements in rising order, NaN last"), BY(build_sort, GUFUNC_SORT), .keeps_units = true,
     .cases = "if descending: return flip(sort(x, axis), axis)",
     .on_complex = "take_along_axis(x, argsort(x, axis), axis)"},
    {SORTING("argsort", "the indices of sort; ties keep their order"), BY(build_sort, GUFUNC_ARGSORT),
     .cases = "if descending: if axis is None: x = ravel(x); axis = 0\n"
              "if descending: return x.shape[_axis(x, axis)] - 1 - flip(argsort(flip(x, axis), axis), axis)",
     .on_complex = "if axis is None: return argsort(ravel(x))\n lexsort([b, a, x != x], axis)"},
    {"lexsort", "keys:tensors, axis:axis=-1", "the indices that sort by the last key, and then by those before",
     .definition = "order = argsort(tuple(keys)[0], axis)\n"
                   "for key in tuple(keys)[1:]: order = _keep(order);"
                   "order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)\n"
                   "order"},
    {"partition", "x, kth:ints, axis:axis?=-1", "the kth element in its place, with none greater before it",
     PARTITION("sort", "ravel(x.values)[sources]", "x.values"), .keeps_units = true},
    {"argpartition", "x, kth:ints, axis:axis?=-1", "the indices of partition",
     PARTITION("argsort", "i64(sources // step % n)", "_along(i64(arange(n)), x, axis)")},
    /* Top-k puts NaN last, so for the upper end all floats move down a step, and leave room for NaN above them. */
    {"_outermost", "x, first:int, last:int",
     .definition = "is_float = x.dtype.kind == 'f'; n = x.shape[-1]\n"
                   "if x.itemsize < 4: if is_float: x = f32(x)\n"
                   "if first < last: if is_float: return argtopk(-x, first), arange(first)\n"
                   "if first < last: return argtopk(~x, first), arange(first)\n"
                   "if is_float: x = where(isnan(x), inf, where(x == -inf, nan, nextafter(x, -inf)))\n"
                   "argtopk(x, last), n - 1 - arange(last)"},
    /* In each row, the elements at `found` go to `places`, and those that they displace fill the gaps. It gives whether
     * each place changes, by which move, and the flat index that each move takes from. */
    {"_swaps", "x, found, places, axis:int, step",
     .definition = "n = x.shape[axis]; rows = reshape(i64(arange(x.size // n)), found.shape[:-1])\n"
                   "starts = rows // step * step * n + rows % step\n"
                   "flat = expand_dims(starts, axis) + _along(arange(n), x, axis) * step\n"
                   "a = ravel(starts[..., None] + found * step); b = ravel(starts[..., None] + places * step)\n"
                   "to = concat([b, a[_keep(argsort(isin(a, b)))]]); order = _keep(argsort(to)); to = to[order]\n"
                   "at = minimum(searchsorted(to, flat), to.size - 1)\n"
                   "to[at] == flat, at, concat([a, b[_keep(argsort(isin(b, a)))]])[order]"},
    {MEDIAN("median", "the middle value", 0)},
    {MEDIAN("nanmedian", "median, skipping NaN", QUANTILE_SKIPS_NAN)},
    {QUANTILES("quantile", "the value below which the share q lies", 0)},
    {QUANTILES("nanquantile", "quantile, skipping NaN", QUANTILE_SKIPS_NAN)},
    {QUANTILES("percentile", "quantile, with q from 0 to 100", QUANTILE_IN_PERCENT)},
    {QUANTILES("nanpercentile", "percentile, skipping NaN", QUANTILE_IN_PERCENT | QUANTILE_SKIPS_NAN)},
    {"unique", "x, return_index:number=false, return_inverse:number=false, return_counts:number=false, axis:axis=None",
     "each value once, in rising order", MOVES(build_unique),
     .cases = "if axis is None: if return_index + return_inverse + return_counts: "
              "return _unique(x, return_index, return_inverse, return_counts, true)\n"
              "if axis is not None: return _unique_rows(x, axis, return_index, return_inverse, return_counts)"},
    {"unique_values", "x", "unique, but no NaN equals another",
     .definition = "_unique(x, false, false, false, false)[0]"},
    {"unique_counts", "x", "the same, and how often each occurs",
     .definition = "v, c = _unique(x, false, false, true, false); {'values': v, 'counts': c}"},
    {"unique_inverse", "x", "the same, and the indices that give x back",
     .definition = "v, i = _unique(x, false, true, false, false); {'values': v, 'inverse_indices': i}"},
    {"unique_all", "x", "the same, with first places, inverse and counts",
     .definition = "v, f, i, c = _unique(x, true, true, true, false)\n"
                   "{'values': v, 'indices': f, 'inverse_indices': i, 'counts': c}"},
    {"_unique", "x, index:number, inverse:number, counts:number, equal_nan:number",
     .definition = "flat = _keep(ravel(x)); order = None\n"
                   "if index + inverse: order = _keep(argsort(flat)); rising = _keep(flat[order])\n"
                   "if order is None: rising = _keep(sort(flat))\n"
                   "differs = rising[1:] != rising[:-1]\n"
                   "if equal_nan: differs = differs & (rising[:-1] == rising[:-1])\n"
                   "_runs(rising, differs, order, x.shape, index, inverse, counts)"},
    {"_unique_rows", "x, axis:int, index:number, inverse:number, counts:number",
     .definition = "rows = _keep(moveaxis(x.values, axis, 0)); n = len(rows)\n"
                   "keys = reshape(rows, (n, prod(rows.shape[1:]))); order = arange(n)\n"
                   "if keys.size: order = _keep(lexsort(keys.T[::-1]))\n"
                   "keys = keys[order]\n"
                   "found = _runs(rows[order], any(keys[1:] != keys[:-1], 1), order, n, index, inverse, counts)\n"
                   "if len(found) == 1: return moveaxis(found[0], 0, axis)\n"
                   "moveaxis(found[0], 0, axis), *found[1:]"},
    /* From sorted values, and where each differs from the one before. */
    {"_runs", "rising, differs, order?, shape:ints, index:number, inverse:number, counts:number",
     .definition = "n = len(rising); begins = concat([[true], differs])[:n]; starts = flatnonzero(begins)\n"
                   "found = rising[starts],\n"
                   "if index: found = *found, i64(order[starts])\n"
                   "if inverse: found = *found, reshape(i64(cumsum(begins) - 1)[argsort(order)], shape)\n"
                   "if counts: found = *found, diff(i64(starts), append=n)\n"
                   "found"},
    {"searchsorted", "x, v, side:left|right='left', sorter=None", "where each of v would go in the sorted vector x",
     MOVES(build_searchsorted), .cases = "if sorter is not None: return searchsorted(x[sorter], v, side)"},
    {"digitize", "x, bins, right:number=false", "which of the bins each element lies in", REAL_ONLY,
     .definition = "if bins.ndim != 1: raise 'bins must be a vector'\n"
                   "side = 'right'\n if right: side = 'left'\n"
                   "if any(bins[1:] < bins[:-1]): "
                   "bins = _provided(bins, all(bins[1:] <= bins[:-1]), 'the bins must rise or fall');"
                   "return len(bins) - searchsorted(bins[::-1], x, side)\n"
                   "searchsorted(bins, x, side)"},
    {"isin", "x/element, test_elements, assume_unique:number=false, invert:number=false", "each element is among those",
     .definition = "if invert: return ~isin(x, test_elements)\n"
                   "if test_elements.size == 0: return zeros_like(x, bool)\n"
                   "among = _keep(sort(test_elements.values, None))\n"
                   "if among.size <= 8: return select([x == t for t in among], [true for t in among], false)\n"
                   "_axes_like(among[minimum(searchsorted(among, x), among.size - 1)] == x, x)"},
    {"union1d", "x, y", "the values of either, once each", .definition = "unique(concat([x.values, y.values], None))"},
    {"intersect1d", "x, y", "the values of both, once each", .definition = "u = _keep(unique(x)); u[isin(u, y)]"},
    {"setdiff1d", "x, y", "the values of x alone, once each", .definition = "u = _keep(unique(x)); u[~isin(u, y)]"},
    {0},
};

static const struct function counting[] = {
    {"bincount", "x, weights=None, minlength:int=0", "how often each of 0, 1, 2 and so on occurs",
     .build = build_bincount, .align = align_observations},
    {"histogram", "x, bins=10, range=None", "the counts of the finite values, in even bins or between edges",
     .build = build_histogram},
    {"np.histogram", "x, bins=10, range=None, density:number=None, weights=None", "the counts, and the edges",
     REAL_ONLY, ALIGNS(0, 4),
     .definition = "if bins.ndim > 1: raise 'bins must be a count, or a vector of edges'\n"
                   "if weights is not None: if ~array_equal(weights.shape, x.shape): "
                   "raise 'the weights need the shape of x'\n"
                   "if bins.ndim == 0: x = _keep(x); place, edges = _even_bins(x, bins, range)\n"
                   "if bins.ndim == 1: "
                   "edges = _provided(array(bins), all(bins[1:] >= bins[:-1]), 'the edges must rise');"
                   "place = where(x <= edges[-1], searchsorted(edges[:-1], x, 'right') - 1, -1)\n"
                   "counts = _tally(i64(place), weights, len(edges) - 1)\n"
                   "if density is not None: if density: return counts / f64(diff(edges)) / sum(counts), edges\n"
                   "if weights is None: return counts, edges\n"
                   "if weights.dtype.kind == 'f': return _rounded(counts, weights), edges\n"
                   "i64(counts), edges"},
    /* Edges have the precision of x. A value is placed by arithmetic, and then compared with them. */
    {"_even_bins", "x, bins:int, range?",
     .definition = "if bins < 1: raise 'there must be a bin'\n"
                   "if range is None: if x.size == 0: range = [0, 1]\n"
                   "if range is None: range = _keep(stack([min(x), max(x)]))\n"
                   "if range.size != 2: raise 'range must be a pair, [low, high]'\n"
                   "range = _provided(f64(range), all(isfinite(range)) & (range[0] <= range[1]),"
                   "'its range must be finite and rise; give one, or leave out NaN and infinities')\n"
                   "low, high = range + (range[0] == range[1]) * [-0.5, 0.5]; step = (high - low) / bins\n"
                   "kind = f64\n if x.dtype.kind == 'f': kind = x.dtype\n"
                   "k = clip(floor((f64(x) - low) / step), 0, bins - 1)\n"
                   "k = k - (x < astype(k * step + low, kind)) + (x >= astype((k + 1) * step + low, kind)) * "
                   "(k < bins - 1)\n"
                   "edges = astype(where(arange(bins + 1) == bins, high, arange(bins + 1) * step + low), kind)\n"
                   "where((x >= astype(low, kind)) & (x <= astype(high, kind)), k, -1), edges"},
    {"_tally", "x, weights?, bins:int", .build = build_tally},
    {0},
};
/* clang-format on */

FAMILY(order, "Order", NULL, order);
FAMILY(counting, "Counting", NULL, counting);
