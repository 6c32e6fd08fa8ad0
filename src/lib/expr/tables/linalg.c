/* Linear algebra, on the last two axes. LAPACK takes a matrix whole, so a tall one is first brought
 * down to a square by TSQR: blocks of its rows are factorised, and then their triangles, stacked.
 * That streams, and is as stable as one QR. The blocks do not follow --mem, so neither does the
 * result. */
#include "expr/gufunc.h"
#include "expr/tables/rows.h"

/* clang-format off */
#define LAPACK(op) BY(build_lapack, op), .passes_complex = true
#define LOWER "if UPLO in 'Uu': a = _adjoint(a)\n"

static const struct function linalg[] = {
    {"solve", "a, b", "the x for which a @ x is b", .align = align_system,
     .definition = "a = _squares(a); n = a.shape[-1]\n"
                   "if b.ndim == 1: return solve(a, b[:, None])[..., 0]\n"
                   "if _matrices(b).shape[-2] != n: raise 'b needs as many rows as a'\n"
                   "batch = (zeros(a.shape[:-2]) + zeros(b.shape[:-2])).shape\n"
                   "_rounded(_solve(broadcast_to(a, (*batch, n, n)), broadcast_to(b, (*batch, *b.shape[-2:]))), a, b)"},
    {"inv", "a", "the inverse", .definition = "solve(a, eye(_squares(a).shape[-1]))"},
    {"det", "a", "the determinant",
     .definition = "sign, size = _sign_and_size(a); _rounded(sign * exp(size), a)"},
    {"slogdet", "a", "its sign, and the logarithm of its magnitude",
     .definition = "sign, size = _sign_and_size(a); {'sign': _rounded(sign, a), 'logabsdet': _rounded(size, a)}"},
    {"_sign_and_size", "a",
     .definition = "both = _slogdet(_squares(a))\n"
                   "if a.shape[-1] == 0: return both[..., 0] + 1, real(both[..., 1])\n"
                   "both[..., 0], real(both[..., 1])"},
    {"cholesky", "a, upper:number=false", "the lower triangle L for which L @ L.mT is a",
     .definition = "if upper: return _adjoint(cholesky(_adjoint(a)))\n _rounded(_cholesky(_squares(a)), a)"},
    /* Q and R must come from the same numbers, so a costly a is computed once. TSQR's signs are made those of one
     * Householder QR, which are NumPy's. */
    {"qr", "a, mode:reduced|complete|r='reduced'", "orthonormal Q and triangular R, whose product is a",
     .definition = "m, n = _matrices(a).shape[-2:]\n"
                   "if (mode == 'complete') | ~_is_tall(a): a = _keep(a)\n"
                   "if mode == 'complete': r = _qr_r(a); r = pad(r, _widths(r, -2, 0, m - r.shape[-2]));"
                   "return {'Q': _rounded(_identity_if_empty(_qr_q(a, m), a), a), 'R': _rounded(r, a)}\n"
                   "q, r = _qr(a)\n"
                   "if _is_tall(a): s = _qr_signs(q[..., :n, :]); q = q * s[..., None, :];"
                   "r = triu(conj(s)[..., None] * r)\n"
                   "if mode == 'r': return _rounded(r, a)\n"
                   "{'Q': _rounded(q, a), 'R': _rounded(r, a)}"},
    {"eigh", "a, UPLO:L|U|l|u='L'", "the rising eigenvalues and the eigenvectors of a symmetric matrix",
     .definition = LOWER "w, v = _eigh(_squares(a), true)\n"
                   "{'eigenvalues': _rounded(real(w), a), 'eigenvectors': _rounded(v * _phases(v), a)}"},
    {"eigvalsh", "a, UPLO:L|U|l|u='L'", "those eigenvalues alone",
     .definition = LOWER "_rounded(real(_eigh(_squares(a), false)), a)"},
    {"eig", "a", "the eigenvalues and eigenvectors of any square matrix, as complex numbers",
     .definition = "w, v = _eig(_squares(a), true)\n"
                   "{'eigenvalues': _rounded(w, a), 'eigenvectors': _rounded(v * _phases(v), a)}"},
    {"eigvals", "a", "those eigenvalues alone", .definition = "_rounded(_eig(_squares(a), false), a)"},
    {"svd", "a, full_matrices:number=true, compute_uv:number=true, hermitian:number=false, rank:int=None",
     "U, S and Vh, for which U * S @ Vh is a; or the rank largest",
     .definition = "k = min(_matrices(a).shape[-2:]); b = _hermitian(a, hermitian)\n"
                   "if rank is not None: if (rank < 0) | (rank > k): raise 'rank must be from 0 to the shorter side'\n"
                   "if rank is not None: u, s, vh = _leading(b, rank); k = rank\n"
                   "if rank is not None: if compute_uv == 0: return _rounded(s, a)\n"
                   "if compute_uv == 0: return svdvals(b)\n"
                   "if rank is None: u, s, vh = _thin_svd(b)\n"
                   "if rank is None: if (full_matrices != 0) & (a.shape[-1] != a.shape[-2]): u, s, vh = _full_svd(b)\n"
                   "left = _phases(u); right = conj(left[..., :k].mT)\n"
                   "if vh.shape[-2] > k: right = concat([right, _phases(vh[..., k:, :].mT).mT], -2)\n"
                   "{'U': _rounded(u * left, a), 'S': _rounded(s, a), 'Vh': _rounded(vh * right, a)}"},
    {"svdvals", "a", "S alone, falling",
     .definition = "b = _matrices(a)\n"
                   "if _is_tall(b.mT): b = b.mT\n"
                   "if _is_tall(b): b = _qr(b)[1]\n"
                   "_rounded(real(_svd(b, false, false)), a)"},
    /* One right-hand side is factorised with a, so both are read once. Several would spoil each other
     * with a NaN. */
    {"lstsq", "a, b, rcond:number=None", "the x of least squares, its residuals, and a's rank and singular values",
     .align = align_rows,
     .definition = "if (a.ndim != 2) | (b.ndim == 0): raise 'it takes a matrix, and a tensor with as many rows'\n"
                   "m, n = a.shape; x = a.values; y = b\n"
                   "if len(b) != m: raise 'b needs as many rows as a'\n"
                   "if rcond is None: rcond = finfo(f64).eps * maximum(m, n)\n"
                   "if rcond < 0: rcond = finfo(f64).eps / 2\n"
                   "if b.ndim == 1: y = b.values[:, None]; if a.dtype != b.dtype: x = _double(x); y = _double(y)\n"
                   "if (b.ndim == 1) & _is_tall(a): r = _keep(_qr(_beside(x, y))[1]); x = r[:, :n]; y = r[:, n:]\n"
                   "u, s, vh = _thin_svd(x); s = _keep(s); counts = s > rcond * sum(s[:1]); rank = _now(sum(counts))\n"
                   "fit = tensordot(_adjoint(vh) * where(counts, 1 / s, 0), tensordot(_adjoint(u), y, 1), 1)\n"
                   "rest = zeros(0, f64)\n"
                   "if (rank == n) & (m > n): rest = sum(abs(y - tensordot(_double(x), fit, 1)) ** 2, 0)\n"
                   "if b.ndim == 1: fit = fit[:, 0]\n"
                   "_rounded(fit, a, b), _rounded(rest, a, b), i32(rank), _rounded(s, a, b)"},
    {"pinv", "a, rcond/rtol=1e-15, hermitian:number=false", "the pseudo-inverse",
     .definition = "u, s, vh = _thin_svd(_hermitian(_matrices(a), hermitian))\n"
                   "scales = where(s > rcond[..., None] * s[..., :1], 1 / s, 0)\n"
                   "_rounded((_adjoint(vh) * scales[..., None, :]) @ _adjoint(u), a)"},
    {"matrix_rank", "a, tol=None, hermitian:number=false, rtol=None",
     "how many singular values are above rounding, or tol",
     .definition = "if a.ndim < 2: return i64(any(a))\n"
                   "s = svdvals(_hermitian(a, hermitian))\n"
                   "if tol is not None: if rtol is not None: raise 'it takes tol or rtol, and not both'\n"
                   "if tol is not None: return sum(s > tol[..., None], -1)\n"
                   "if rtol is None: rtol = max(a.shape[-2:]) * finfo(s).eps\n"
                   "sum(s > rtol[..., None] * s[..., :1], -1)"},
    {"matrix_power", "a, n:int", "a @ a @ ..., n times over",
     .definition = "side = _squares(a).shape[-1]\n"
                   "if n == 0: return broadcast_to(astype(eye(side), a.dtype), a.shape)\n"
                   "if n < 0: return matrix_power(inv(a), -n)\n"
                   "if n == 1: return a\n"
                   "half = matrix_power(a, n // 2)\n"
                   "if n % 2: return half @ half @ a\n"
                   "half @ half"},
    /* A singular matrix, which has no inverse, has an infinite condition. */
    {"cond", "a, p:any=None", "the condition number",
     .definition = "if p is None: p = 2\n"
                   "if min(_matrices(a).shape[-2:]) == 0: raise 'an empty matrix has none'\n"
                   "if _is_one_number(p): if abs(p) == 2: s = svdvals(a); "
                   "return where(s[..., 0] == 0, inf, (s[..., 0] / s[..., -1]) ** (p / 2))\n"
                   "singular = _sign_and_size(a)[0] == 0; b = where(singular[..., None, None], eye(a.shape[-1]), a)\n"
                   "where(singular, inf, matrix_norm(b, ord=p) * matrix_norm(inv(b), ord=p))"},
    {"np.linalg.norm", "x, ord:any=None, axis:axes=None, keepdims:number=false",
     "a vector's or a matrix's norm of that order",
     .definition = "if ord is None: return norm(x, axis, keepdims)\n"
                   "if axis is None: axis = arange(x.ndim)\n"
                   "if axis.size == 1: return vector_norm(x, axis, keepdims, ord)\n"
                   "if axis.size != 2: raise 'with an order, it takes one axis or two'\n"
                   "size = matrix_norm(moveaxis(x, axis, (-2, -1)), false, ord)\n"
                   "if keepdims: return expand_dims(size, _axis(x, axis))\n"
                   "size"},
    {"vector_norm", "x, axis:axes=None, keepdims:number=false, ord:number=2", "the same, of all those axes as a vector",
     .definition = "size = _float(abs(_float(x)))\n"
                   "if ord == 2: return norm(x, axis, keepdims)\n"
                   "if (abs(ord) == inf) & (x.size == 0): return sum(size, axis, keepdims)\n"
                   "if ord == inf: return max(size, axis, keepdims)\n"
                   "if ord == -inf: return min(size, axis, keepdims)\n"
                   "if ord == 0: return _rounded(f64(count_nonzero(x, axis, keepdims)), x)\n"
                   "if ord == 1: return sum(size, axis, keepdims)\n"
                   "_rounded(sum(f64(size) ** ord, axis, keepdims) ** (1 / ord), x)"},
    {"matrix_norm", "x, keepdims:number=false, ord:any='fro'", "the same, of the last two axes",
     .definition = "if keepdims: return matrix_norm(x, false, ord)[..., None, None]\n"
                   "if (ord == 'fro') | (ord == 'f'): return norm(_matrices(x), (-2, -1))\n"
                   "if ord == 'nuc': return sum(svdvals(x), -1)\n"
                   "if _is_one_number(ord): if abs(ord) == 2: return vector_norm(svdvals(x), -1, false, ord * inf)\n"
                   "if _is_one_number(ord): if abs(ord) == 1: "
                   "return vector_norm(vector_norm(x, -2, false, 1), -1, false, ord * inf)\n"
                   "if _is_one_number(ord): if abs(ord) == inf: "
                   "return vector_norm(vector_norm(_matrices(x), -1, false, 1), -1, false, ord)\n"
                   "raise \"a matrix's order is 'fro', 'nuc', 1, 2, inf, or the negative of one of those numbers\""},

    {"_matrices", "a", .definition = "if a.ndim < 2: raise 'it takes a matrix, or a stack of them'\n a"},
    {"_squares", "a", .definition = "if _matrices(a).shape[-1] != a.shape[-2]: raise 'the matrix must be square'\n a"},
    {"_adjoint", "a", .definition = "conj(a).mT"},
    /* As LAPACK reads such a matrix: by its lower triangle. */
    {"_hermitian", "a, holds:number",
     .definition = "if holds: below = tril(_squares(a), -1); "
                   "return where(eye(a.shape[-1]), real(a), below + _adjoint(below))\n a"},
    {"_identity_if_empty", "q, a", .definition = "if a.size: return q\n q + eye(q.shape[-1])"},
    /* What makes the largest entry of each column real and positive. Of entries that differ only by
     * rounding, the first counts. */
    {"_phases", "u",
     .definition = "m = u.shape[-2]\n"
                   "if u.size == 0: return ones((*u.shape[:-2], 1, u.shape[-1]))\n"
                   "tilted = u * (1 - 1e-9 / m * arange(m)[:, None])\n"
                   "if u.dtype.kind == 'f': return where(max(tilted, -2, true) >= -min(tilted, -2, true), 1.0, -1.0)\n"
                   "conj(sign(take_along_axis(u, argmax(abs(tilted), -2, true), -2)))"},

    /* A block stays in the cache, unless that would leave it less than four times as tall as wide. */
    {"_block_rows", "a", .definition = "n = a.shape[-1]; maximum(4 * n, 16384 // n)"},
    {"_is_tall", "a", .definition = "(a.size > 0) & (a.shape[-2] > _block_rows(a))"},
    {"_qr", "a",
     .definition = "m, n = a.shape[-2:]; batch = a.shape[:-2]\n"
                   "if ~_is_tall(a): return _qr_q(a, minimum(m, n)), _qr_r(a)\n"
                   "rows = _block_rows(a); blocks = _blocks(_reused(a), rows); count = blocks.shape[-3]\n"
                   "q, r = _qr(reshape(_qr_r(blocks), (*batch, count * n, n)))\n"
                   "q = _qr_q(blocks, n) @ reshape(q, (*batch, count, n, n))\n"
                   "reshape(q, (*batch, count * rows, n))[..., :m, :], r"},
    {"_thin_svd", "a",
     .definition = "if _is_tall(a.mT): v, s, uh = _thin_svd(_adjoint(a)); return _adjoint(uh), s, _adjoint(v)\n"
                   "if _is_tall(a): q, r = _qr(a); u, s, vh = _thin_svd(r); return q @ u, s, vh\n"
                   "s, u, vh = _svd(a, true, false); u, real(s), vh"},
    /* S does not wait for a U that no machine might hold, as many want only S. */
    {"_full_svd", "a",
     .definition = "s, u, vh = _svd(a, true, true)\n"
                   "if _is_tall(a) | _is_tall(a.mT): s = svdvals(a)\n"
                   "_identity_if_empty(u, a), real(s), _identity_if_empty(vh, a)"},

    /* The k largest. Their right vectors come from the Gram matrix if it is small and its rounding
     * spares them, or by subspace iteration if both sides are long. Otherwise all are computed. Where
     * they differ little, the Gram matrix has the values too, so S alone takes no further pass. */
    {"_leading", "a, k:int",
     .definition = "m, n = a.shape[-2:]; spare = 2 * k + 10\n"
                   "if m < n: v, s, uh = _leading(_adjoint(a), k); return _adjoint(uh), s, _adjoint(v)\n"
                   "if k * a.size > 0: a = _reused(_float(a))\n"
                   "if (k * a.size > 0) & (n > 1024) & (4 * spare < n): "
                   "return _within_span(a, _iterated(a, k, spare), k)\n"
                   "pays = (k * a.size > 0) & (2 * k < n) & (m * n > 65536)\n"
                   "if pays: w, v, ratio = _gram(a, k); u, s, vh = _within_span(a, v, k)\n"
                   "if pays: if ratio > 1e-3: return u, sqrt(flip(w, -1)), vh\n"
                   "if pays: if ratio > sqrt(finfo(_rounded(w, a)).eps) / 4: return u, s, vh\n"
                   "u, s, vh = _thin_svd(a); u[..., :k], s[..., :k], vh[..., :k, :]"},
    /* Its k largest eigenvalues, their vectors, and the least over the largest; or 0 for that, if a
     * square left the range. */
    {"_gram", "a, k:int",
     .definition = "gram = _keep(_adjoint(a) @ a); tiny = finfo(_rounded(gram, a)).tiny\n"
                   "w, v = _eigh(where(isfinite(gram), gram, 0), true); "
                   "both = _keep(concat([w[..., None, -k:], v[..., -k:]], -2))\n"
                   "w = real(both[..., 0, :]); is_sound = all(isfinite(gram)) & (w[..., -1] > sqrt(tiny))\n"
                   "w, both[..., 1:, :], min(where(is_sound, w[..., 0] / w[..., -1], 0))"},
    {"_iterated", "a, k:int, spare:int",
     .definition = "v = _noise((a.shape[-1], spare)) - 0.5; s = 0; change = 1\n"
                   "for step in range(30): if change > 5e-4: v, s, change = _iterate(a, v, s, k)\n"
                   "v"},
    {"_iterate", "a, v, before, k:int",
     .definition = "q = _qr(a @ _rounded(v, a))[0]; v, s, vh = _thin_svd(_keep(_adjoint(a) @ _rounded(q, a)))\n"
                   "s = _keep(s[..., :k]); _keep(v), s, max(abs(s - before) / (s + 1e-3 * s[..., :1]))"},
    /* The best of rank k whose right vectors lie among the orthonormal columns of v. */
    {"_within_span", "a, v, k:int",
     .definition = "u, s, vh = _thin_svd(a @ _rounded(v, a))\n"
                   "u[..., :k], s[..., :k], vh[..., :k, :] @ _adjoint(v)"},
    {"_beside", "a, b", MOVES(build_beside), .definition = "concat([a, b], 1)"},
    {"_noise", "shape:ints", BY(build_draw, DRAW_UNSEEDED)},
    {"_blocks", "a, rows:int", MOVES(build_blocks)},

    {"_solve", "a, b", LAPACK(GUFUNC_SOLVE)},
    {"_slogdet", "a", LAPACK(GUFUNC_SLOGDET)},
    {"_cholesky", "a", LAPACK(GUFUNC_CHOLESKY)},
    {"_qr_q", "a, columns:int", LAPACK(GUFUNC_QR_Q)},
    {"_qr_r", "a", LAPACK(GUFUNC_QR_R)},
    {"_qr_signs", "a", LAPACK(GUFUNC_QR_SIGNS)},
    {"_eigh", "a, vectors:number", LAPACK(GUFUNC_EIGH)},
    {"_eig", "a, vectors:number", LAPACK(GUFUNC_EIG)},
    {"_svd", "a, vectors:number, full:number", LAPACK(GUFUNC_SVD)},
    {0},
};
/* clang-format on */

FAMILY(linalg, "Linear algebra", "np.linalg.", linalg);
