/* Products, and the fits and polynomials that are made of them. */
#include "expr/tables/rows.h"

/* clang-format off */
static const struct function products[] = {
    {"matmul", "x, y", "x @ y, batched and broadcast", .build = build_matmul, .align = align_product,
     .casts = CASTS_SAME_KIND, .on_complex = "complex(a@c - b@d, a@d + b@c)"},
    {"einsum", "subscripts:text, *operands, optimize:any=true", "sums of products, such as 'bij,bjk->bik'",
     .build = build_einsum, .align = align_einsum, .casts = CASTS_SAME_KIND},
    {"outer", "x, y", "each element of x times each of y",
     .definition = "reshape(x, [x.size, 1]) * reshape(y, y.size)"},
    {"dot", "x, y", "x @ y; beyond matrices, each row of x with each column of y", .aligns_within = true,
     .definition = "if x.ndim * y.ndim == 0: return x * y\n if y.ndim < 3: return x @ y\n tensordot(x, y, (-1, -2))"},
    {"multi_dot", "tensors:tensors", "a @ b @ c and so on", .aligns_within = true,
     .definition = "x = tuple(tensors)[0]\n for y in tuple(tensors)[1:]: x = x @ y\n x"},
    {"vdot", "x, y", "the sum of conj(x) * y, over all elements", ALIGNED,
     .definition = "conj(ravel(x)) @ ravel(y)"},
    {"inner", "x, y", "sums of products over the last axes", .aligns_within = true,
     .definition = "if x.ndim * y.ndim == 0: return x * y\n tensordot(x, y, (-1, -1))"},
    {"vecdot", "x, y, axis:axis=-1", "sums of conj(x) * y along an axis, broadcast", .aligns_within = true,
     .casts = CASTS_SAME_KIND,
     .definition = "if size(x, axis) != size(y, axis): raise 'the vectors differ in length'\n"
                   "sum(conj(moveaxis(x, axis, -1)) * moveaxis(y, axis, -1), -1)"},
    {"tensordot", "x, y, axes:any=2", "sums of products over that many axes, or over a pair of lists",
     .aligns_within = true,
     .definition = "if _is_one_number(axes): return _contract(x, y, axes)\n"
                   "mine, theirs = axes; mine = ravel(_axis(x, mine)); theirs = ravel(_axis(y, theirs)); "
                   "k = len(mine)\n"
                   "if k != len(theirs): raise 'it needs as many axes of x as of y'\n"
                   "_contract(moveaxis(x, mine, arange(-k, 0)), moveaxis(y, theirs, arange(k)), k)"},
    {"_contract", "x, y, count:int", MOVES(build_contraction), .align = align_contraction},
    {"kron", "x, y", "each element of x times all of y, as blocks",
     .definition = "rank = maximum(x.ndim, y.ndim); x = _with_rank(x.values, rank); y = _with_rank(y.values, rank)\n"
                   "blocks = expand_dims(x, 2 * arange(rank) + 1) * expand_dims(y, 2 * arange(rank))\n"
                   "reshape(blocks, multiply(x.shape, y.shape))"},
    {"cross", "x, y, axis:axis=-1", "the cross products of vectors of three", .positions = "x y axisa",
     .aligns_within = true,
     .definition = "if (size(x, axis) != 3) | (size(y, axis) != 3): raise 'it takes vectors of three elements'\n"
                   "a, b, c = moveaxis(x, axis, 0); p, q, r = moveaxis(y, axis, 0)\n"
                   "stack([b * r - c * q, c * p - a * r, a * q - b * p], axis)"},
    {"trace", "x, offset:int=0, axis1:axis=0, axis2:axis=1", "the sum of a diagonal", .casts = CASTS_OPERANDS,
     .positions = "x offset axis1 axis2 dtype", .definition = "sum(diagonal(x, offset, axis1, axis2), -1)"},
    {"np.linalg.trace", "x, offset:int=0", "the same, of the last two axes", .casts = CASTS_OPERANDS,
     .definition = "trace(x, offset, -2, -1)"},
    {"np.linalg.diagonal", "x, offset:int=0", "a diagonal of the last two axes", .keeps_units = true,
     .definition = "diagonal(x, offset, -2, -1)"},
    {"matrix_transpose", "x", "x.mT: the last two axes exchanged", .keeps_units = true,
     .definition = "swapaxes(_matrices(x), -1, -2)"},
    {0},
};

static const struct function fitting[] = {
    {"interp", "x, xp, fp, left=None, right=None, period:number=None", "straight lines between the points (xp, fp)",
     ALIGNS(1, 2),
     .definition = "if (xp.ndim != 1) | (fp.ndim != 1) | (xp.size != fp.size) | (xp.size == 0): "
                   "raise 'xp and fp must be vectors of one length, and not empty'\n"
                   "if period is not None: return _interp_round(x, xp.values, fp.values, abs(period))\n"
                   "at = f64(x); fp = _keep(_double(fp.values))\n"
                   "xp = "
                   "_keep(_provided(f64(xp.values), all(xp[1:] >= xp[:-1]), 'xp must rise; sort it, and fp with it'))\n"
                   "if left is None: left = fp[0]\n if right is None: right = fp[-1]\n"
                   "k = maximum(searchsorted(xp, at, 'right') - 1, 0); after = minimum(k + 1, len(xp) - 1)\n"
                   "x0 = xp[k]; y0 = fp[k]; y1 = fp[after]; line = (y1 - y0) / (xp[after] - x0) * (at - x0) + y0\n"
                   "line = where((at == x0) | (y0 == y1) & (at == at), y0, line)\n"
                   "_axes_like(where(at < xp[0], left, where(at > xp[-1], right, line)), x)"},
    {"_interp_round", "x, xp, fp, period:number",
     .definition = "if period == 0: raise 'the period cannot be 0'\n"
                   "xp = f64(xp) % period; order = _keep(argsort(xp)); xp = xp[order]; fp = fp[order]\n"
                   "interp(f64(x) % period, concat([xp[-1:] - period, xp, xp[:1] + period]), "
                   "concat([fp[-1:], fp, fp[:1]]))"},
    {"vander", "x, N:int=None, increasing:number=false", "the powers of a vector, as columns",
     .definition = "if x.ndim != 1: raise 'it takes a vector'\n"
                   "if N is None: N = len(x)\n"
                   "if x.dtype.kind in 'biu': x = i64(x)\n"
                   "if increasing: return x[:, None] ** arange(N)\n"
                   "x[:, None] ** arange(N)[::-1]"},
    /* Columns of equal length make the problem as well conditioned as it can be. */
    {"polyfit", "x, y, deg:int, rcond:number=None, w=None", "the polynomial of least squares, highest power first",
     .positions = "x y deg rcond full w", .align = align_rows,
     .definition = "if (deg < 0) | (x.size == 0): raise 'it needs a point, and a degree of at least 0'\n"
                   "if x.ndim > 1: if max(x.shape) == x.size: x = ravel(x)\n"
                   "if rcond is None: rcond = len(x) * finfo(f64).eps\n"
                   "a = vander(_double(x.values), deg + 1)\n"
                   "if w is not None: a = a * w.values[:, None]; y = _double(y) * _along(w.values, y, 0)\n"
                   "scale = _keep(norm(a, 0)); scale = where(scale == 0, 1, scale)\n"
                   "fit = lstsq(a / scale, y, rcond)[0]; fit / _along(scale, fit, 0)"},
    {"polyval", "p, x", "the polynomial's value at x", .aligns_within = true,
     .definition = "y = zeros_like(x, result_type(x, p))\n"
                   "for c in _keep(p): y = y * x + c\n y"},
    {0},
};
/* clang-format on */

FAMILY(product, "Products", "np.linalg.", products);
FAMILY(fitting, "Fitting", NULL, fitting);
