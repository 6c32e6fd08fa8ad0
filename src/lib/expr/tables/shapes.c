/* The functions that pick, move and join elements. */
#include "expr/tables/rows.h"

/* clang-format off */
#define TRIANGLE(name, summary, comparison) \
    name, "x, k:int=0", summary, MOVES(build_definition_as_x), \
    .definition = "rows = x.shape[-2:][0]; where(arange(x.shape[-1]) - arange(rows)[:, None] " comparison " k, x, 0)"
#define JOINS .aligns_within = true, .keeps_units = true, .casts = CASTS_RESULT
#define SPLITS(axis, least) \
    .definition = "if x.ndim < " least ": raise 'x has too few axes'\n split(x, sections, " axis ")"

static const struct function indexing[] = {
    {"take", "x, indices, axis:axis=None, mode:raise|wrap|clip='raise'", "the elements at these indices of an axis",
     MOVES(build_take), .keeps_units = true, .positions = "x indices axis out mode",
     .cases = "if mode != 'raise': n = size(x, axis)\n"
              "if mode == 'wrap': return take(x, indices % n, axis)\n"
              "if mode == 'clip': return take(x, clip(indices, 0, n - 1), axis)"},
    {"take_along_axis", "x, indices, axis:axis?=-1", "take, with indices for each row", MOVES(build_take_along_axis),
     .align = align_indices, .keeps_units = true},
    {"coord", "x, name:text", "the coordinate of a named axis, shaped to broadcast against x", MOVES(build_coordinate)},
    {"flatnonzero", "x", "the flat indices of the non-zero elements", MOVES(build_flatnonzero)},
    {"argwhere", "x", "the indices of the non-zero elements, a row each", MOVES(build_argwhere)},
    {"nonzero", "x", "the same indices, as a vector for each axis",
     .definition = "if x.ndim == 0: raise 'x needs an axis'\n _unravel(i64(flatnonzero(x)), x.shape)"},
    {"compress", "condition, x/a, axis:int=None", "the slices where a vector is non-zero",
     .definition = "if condition.ndim != 1: "
                   "raise 'the condition must be a vector'\n take(x, flatnonzero(condition), axis)"},
    {METHOD_PREFIX "compress", "x, condition, axis:axis=None", .definition = "compress(condition, x, axis)"},
    {"extract", "condition, x/arr", "the flat elements where a tensor is non-zero",
     .definition = "take(x, flatnonzero(condition))"},
    {"ix_", "*vectors", "indices that take each row with each column",
     .definition = "if any([v.ndim != 1 for v in vectors]): raise 'it takes vectors'\n"
                   "meshgrid(*[_positions(v) for v in vectors], indexing='ij', sparse=true)"},
    {"_positions", "x", .definition = "if x.dtype.kind == 'b': return flatnonzero(x)\n if x.size: return x\n i64(x)"},
    {"unravel_index", "indices, shape:ints, order:C|F='C'", "an index for each axis, from flat ones",
     .definition = "if indices.dtype.kind in 'fc': raise 'an index must be a whole number'\n"
                   "flat = "
                   "i64(_provided(indices, (indices >= 0) & (indices < prod(shape)), 'an index is out of range'))\n"
                   "if order == 'F': return _unravel(flat, flip(ravel(shape)))[::-1]\n"
                   "_unravel(flat, ravel(shape))"},
    {"_unravel", "flat, shape:ints",
     .definition = "if len(shape) == 1: return flat,\n"
                   "tuple([flat // prod(shape[k + 1:]) % shape[k] for k in range(len(shape))])"},
    {"ravel_multi_index", "indices/multi_index:tensors, shape/dims:ints, mode:raise|wrap|clip='raise', order:C|F='C'",
     "flat indices, from one for each axis",
     .definition = "shape = ravel(shape); indices = tuple(indices); flat = 0\n"
                   "if len(indices) != len(shape): raise 'it needs an index for each axis'\n"
                   "if order == 'F': indices = indices[::-1]; shape = flip(shape)\n"
                   "for k in range(len(shape)): flat = flat * shape[k] + _within(indices[k], shape[k], mode)\n"
                   "flat"},
    {"_within", "x, n:int, mode:text",
     .definition = "if x.dtype.kind in 'fc': raise 'an index must be a whole number'\n"
                   "if mode == 'wrap': return i64(x % n)\n"
                   "if mode == 'clip': return i64(clip(x, 0, n - 1))\n"
                   "i64(_provided(x, (x >= 0) & (x < n), 'an index is out of range'))"},
    {"diag_indices", "n:int, ndim:int=2", "the indices of a diagonal",
     .definition = "tuple([i64(arange(n)) for k in range(ndim)])"},
    {"tril_indices", "n:int, k:int=0, m:int=None", "the rows and columns of tril",
     .definition = "nonzero(tri(n, m, k))"},
    {"triu_indices", "n:int, k:int=0, m:int=None", "the rows and columns of triu",
     .definition = "nonzero(tri(n, m, k - 1) == 0)"},
    {0},
};

static const struct function shapes[] = {
    {"transpose", "x, *axes:axes=None", "the axes reordered, or reversed", MOVES(build_transpose),
     .aliases = "permute_dims", .keeps_units = true},
    {"reshape", "x, *shape/newshape:ints, order:C|F='C', copy:number=None", "the same elements in another shape",
     MOVES(build_reshape), .keeps_units = true, .positions = "x shape order",
     .cases = "if order == 'F': return reshape(x.T, flip(ravel(shape))).T"},
    {"ravel", "x, order:C|F='C'", "the elements as a vector", .aliases = "flatten", .keeps_units = true,
     .definition = "if order == 'F': return x.T.flat\n reshape(x, x.size)"},
    {"pad", "x, pad_width, mode:constant|edge|reflect|symmetric|wrap='constant', constant_values=0",
     "x with margins: constant, edge, reflect, symmetric or wrap", MOVES(build_pad), .keeps_units = true},
    {"flip", "x, axis:axes=None", "the order reversed along axes", MOVES(build_flip), .keeps_units = true},
    {"flipud", "x", "flip(x, 0)", .keeps_units = true, .definition = "flip(x, 0)"},
    {"fliplr", "x", "flip(x, 1)", .keeps_units = true, .definition = "flip(x, 1)"},
    {"rot90", "x, k:int=1, axes:axes=(0,1)", "x turned k times, from the first of two axes to the second",
     .keeps_units = true,
     .definition = "if axes.size != 2: raise 'it takes two axes'\n"
                   "one, other = _axis(x, axes)\n"
                   "if k % 4 == 1: return swapaxes(flip(x, other), one, other)\n"
                   "if k % 4 == 2: return flip(x, axes)\n"
                   "if k % 4 == 3: return flip(swapaxes(x, one, other), other)\n"
                   "x"},
    {"roll", "x, shift:ints, axis:axes=None", "the elements moved on, round the end", MOVES(build_roll),
     .keeps_units = true},
    {"tile", "x, reps:ints", "the whole repeated along each axis", MOVES(build_tile), .keeps_units = true},
    {"np.resize", "x, new_shape:ints", "the elements over and over, until they fill that shape", .keeps_units = true,
     .definition = "n = prod(new_shape)\n if x.size == 0: return zeros(new_shape, x.dtype)\n"
                   "reshape(tile(ravel(x), -(-n // x.size))[:n], new_shape)"},
    {"repeat", "x, repeats, axis:axis=None", "each element repeated, equally or by a count for each",
     MOVES(build_repeat), .keeps_units = true,
     .cases = "if repeats.size == 1: return None\n"
              "if (repeats.ndim != 1) | (repeats.size != size(x, axis)): "
              "raise 'it needs one count, or one for each element'\n"
              "if repeats.size == 0: return take(x, [], axis)\n"
              "ends = _keep(cumsum(_provided(repeats.values, repeats >= 0, 'a count cannot be negative')))\n"
              "if ends.dtype.kind == 'f': raise 'a count must be a whole number'\n"
              "take(x, searchsorted(ends, arange(ends[-1]), 'right'), axis)"},
    {"broadcast_to", "x, shape:ints", "x spread over a shape", MOVES(build_broadcast_to), .keeps_units = true},
    {"broadcast_arrays", "*tensors", "each spread over the shape of all",
     .definition = "everything = 0\n for t in tensors: everything = everything + zeros(t.shape)\n"
                   "tuple([broadcast_to(t, everything.shape) for t in tensors])"},
    {"squeeze", "x, axis:axes=None", "x without axes of extent 1", MOVES(build_squeeze), .keeps_units = true},
    {"expand_dims", "x, axis:ints=0", "x with new axes of extent 1", MOVES(build_expand_dims), .keeps_units = true},
    {"atleast_1d", "x", "a scalar as a vector", .keeps_units = true, .definition = "_with_rank(x, 1)"},
    {"atleast_2d", "x", "a vector as a row", .keeps_units = true, .definition = "_with_rank(x, 2)"},
    {"atleast_3d", "x", "a matrix with a third axis", .keeps_units = true,
     .definition = "if x.ndim > 2: return x\n _with_rank(x, 2)[..., None]"},
    {"swapaxes", "x, axis1:axis, axis2:axis", "two axes exchanged", MOVES(build_swapaxes), .keeps_units = true},
    {"moveaxis", "x, source:axes, destination:axes", "axes moved to new places", MOVES(build_moveaxis),
     .keeps_units = true},
    {"diagonal", "x, offset:int=0, axis1:axis=0, axis2:axis=1", "a diagonal of two axes, as the last axis",
     MOVES(build_diagonal), .keeps_units = true},
    {"diag", "x, k:int=0", "a matrix's diagonal, or a matrix with that diagonal",
     .definition = "if x.ndim == 2: return diagonal(x, k)\n"
                   "if x.ndim != 1: raise 'it takes a vector or a matrix'\n"
                   "line = pad(x.values, (0, abs(k)))\n if k > 0: line = line[:, None]\n"
                   "_like(where(eye(x.size + abs(k), k=k), line, 0), x)"},
    {"diagflat", "x, k:int=0", "diag(ravel(x), k)", .definition = "diag(ravel(x), k)"},
    {TRIANGLE("tril", "0 above diagonal k", "<=")},
    {TRIANGLE("triu", "0 below diagonal k", ">=")},
    {"view", "x, dtype:any", "the same bytes as another dtype", MOVES(build_view)},
    {"len", "x:any", "the first extent, or a list's length", MOVES(build_length)},
    {"shape", "x", "x.shape", .definition = "x.shape"},
    {"ndim", "x", "x.ndim", .definition = "x.ndim"},
    {"size", "x, axis:axis=None", "x.size, or one extent",
     .definition = "if axis is None: return x.size\n x.shape[_axis(x, axis)]"},
    {0},
};

static const struct function joining[] = {
    {"concatenate", "tensors:tensors, axis:axis?=0", "tensors joined along an axis", MOVES(build_concatenate),
     .aliases = "concat", .align = align_concatenation, .keeps_units = true, .casts = CASTS_RESULT},
    {"stack", "tensors:tensors, axis:int=0", "tensors joined along a new axis", MOVES(build_stack),
     .align = align_stack, .keeps_units = true, .casts = CASTS_RESULT},
    {"vstack", "tensors:tensors", "rows on top of each other", JOINS, .aliases = "row_stack",
     .definition = "concat([atleast_2d(t) for t in tensors], 0)"},
    {"hstack", "tensors:tensors", "side by side; vectors end to end", JOINS,
     .definition = "concat([atleast_1d(t) for t in tensors], 1 * (tuple(tensors)[0].ndim > 1))"},
    {"dstack", "tensors:tensors", "joined along the third axis", JOINS,
     .definition = "concat([atleast_3d(t) for t in tensors], 2)"},
    {"column_stack", "tensors:tensors", "vectors as columns", JOINS,
     .definition = "concat([_column(t) for t in tensors], 1)"},
    {"_rows", "tensors:tensors", JOINS, .definition = "concat([atleast_1d(t) for t in tensors])"},
    {"_column", "x", .keeps_units = true, .definition = "if x.ndim > 1: return x\n atleast_1d(x)[:, None]"},
    {"append", "x, values, axis:axis=None", "values after the end of x", .aligns_within = true, .keeps_units = true,
     .definition = "concat([x, values], axis)"},
    {"insert", "x, obj, values, axis:axis=None", "values before the indices obj", .keeps_units = true,
     .definition = "if axis is None: x = ravel(x); axis = 0\n"
                   "axis = _axis(x, axis); n = x.shape[axis]; at = _positions(obj)\n"
                   "if (at.ndim > 1) | (at.dtype.kind in 'fc'): raise 'obj must be an index, or a vector of them'\n"
                   "at = _provided(at, (at >= -n) & (at <= n), 'an index is out of range'); "
                   "at = where(at < 0, at + n, at)\n"
                   "values = _with_rank(astype(values, x.dtype), x.ndim)\n"
                   "if at.ndim == 0: values = moveaxis(values, 0, axis)\n"
                   "if at.size == 1: at = sum(at); "
                   "values = broadcast_to(values, _resized(x, axis, values.shape[axis]));"
                   "return concat([_cut(x, axis, 0, at), values, _cut(x, axis, at)], axis)\n"
                   "values = broadcast_to(values, _resized(x, axis, at.size))\n"
                   "take(concat([x, values], axis), argsort(concat([2 * arange(n) + 1, 2 * i64(at)])), axis)"},
    {"delete", "x, obj, axis:axis=None", "x without the indices obj", .keeps_units = true,
     .definition = "if axis is None: x = ravel(x); axis = 0\n"
                   "axis = _axis(x, axis); n = x.shape[axis]\n"
                   "if (obj.ndim == 0) & (obj.dtype.kind in 'iu'): "
                   "at = _provided(obj, (obj >= -n) & (obj < n), 'the index is out of range') % n;"
                   "return concat([_cut(x, axis, 0, at), _cut(x, axis, at + 1)], axis)\n"
                   "stays = full(n, true); stays[obj] = false\n"
                   "moveaxis(moveaxis(x, axis, 0)[stays], 0, axis)"},
    {"split", "x, sections/indices_or_sections, axis:axis=0", "equal parts, or parts that begin at these indices",
     .definition = "if sections.ndim == 0: if size(x, axis) % _now(sections): "
                   "raise 'the parts would not be equal; array_split allows that'\n"
                   "array_split(x, sections, axis)"},
    {"array_split", "x, sections/indices_or_sections, axis:axis=0", "split, into parts that may differ by one",
     .definition = "n = size(x, axis); k = _now(sections)\n"
                   "if k.size: if k.dtype.kind in 'fc': raise 'sections must be whole numbers'\n"
                   "if k.ndim == 0: if k < 1: raise 'there must be a part'\n"
                   "if k.ndim == 0: ends = arange(k + 1) * (n // k) + minimum(arange(k + 1), n % k)\n"
                   "if k.ndim: ends = [0, *k, n]\n"
                   "tuple([_cut(x, axis, ends[j], ends[j + 1]) for j in range(len(ends) - 1)])"},
    {"vsplit", "x, sections/indices_or_sections", "split along the first axis", SPLITS("0", "2")},
    {"hsplit", "x, sections/indices_or_sections", "split along the second axis", SPLITS("1 * (x.ndim > 1)", "1")},
    {"dsplit", "x, sections/indices_or_sections", "split along the third axis", SPLITS("2", "3")},
    {"unstack", "x, axis:axis=0", "each slice along an axis", .definition = "tuple(moveaxis(x, axis, 0))"},
    {"tuple", "x:any", "a list's items or a tensor's rows, as several results", MOVES(build_tuple)},
    {0},
};
/* clang-format on */

FAMILY(indexing, "Indexing", NULL, indexing);
FAMILY(shape, "Shape", NULL, shapes);
FAMILY(joining, "Joining and splitting", NULL, joining);
