"""NumPy as it is typed: its syntax, and its everyday functions."""
import io
import os
import re

import numpy as np
import pytest
from support import ROOT, evaluate, fails, npy_bytes, read, result, run, same, sample, write
from typed import agree, whole_numbers

needs_numpy_2 = [pytest.mark.conda, pytest.mark.skipif(np.__version__ < "2.2", reason="it needs NumPy 2.2")]


def operands():
    return dict(x=sample((4, 6)), y=sample((4, 6), seed=1), v=sample(6, seed=2), m=sample((4, 4), "f8"),
                i=np.array([2, 0, 3]), u=sample((4, 6), "u1"))


def test_everyday_lines(shared):
    lines = read(f"{shared}/habits.txt").decode().splitlines()
    overflowing = ["u + u", "u - u[::-1]", "np.diff(u, axis=1)"]
    # Here NumPy wraps, and tnsr does not narrow until the end.
    exact = {"(u + u[::-1]) // 2": "(u.astype(int) + u[::-1]) // 2", "u @ u.T": "u.astype(int) @ u.T"}
    arrays = operands()
    assert agree([line for line in lines if line not in [*overflowing, *exact]], **arrays) == len(lines) - 5
    for line in overflowing:
        fails(3, "--overflow", "run-op", "-e", line, "u=u.npy")
    for line, meant in exact.items():
        np.testing.assert_array_equal(evaluate(line, u=arrays["u"]), eval(meant, arrays))


SYNTAX = """
    numpy.sum(x, 0, np.float64, None, True)
    np.max(x, 0, None, True)
    np.var(x, 1, None, None, 1)
    np.percentile(x, 30, 0, None, False, 'lower', True)
    x.sum(0, np.float64)
    np.sum(a=x, axis=1, out=None)
    x.astype('<f8') + x.astype(float) + x.astype(np.double) + x.astype(m.dtype)
    np.zeros(3, int) + np.ones((2, 1), 'int16') + np.full(3, 2.9, dtype=np.uint8) + np.eye(2, 3, 1, bool)
    np.add(u, u, dtype=np.int32)
    np.arange(1_000, 1_003, dtype='f4') + np.pi + np.e
    np.linspace(-2, 2, 7, dtype=int)
    np.linspace(x.min(), x.max(), 5)
    np.arange(i.max())
    v[:v.argmax() + 1]
    x.reshape(2, -1, order='F') + x.ravel('F').reshape(2, 12) + x.reshape(x.shape[0] // 2, -1)
    x.reshape(*x.shape[:-1], 2, 3).transpose(2, 0, 1)
    x.transpose((1, 0)) + np.transpose(x, [1, 0]) + x.transpose()
    x.flat[3:9] * len(v) + x.ndim + x.size + x.nbytes + x.itemsize + np.size(x, 1)
    x.dtype == np.float32
    np.array([x.min(), x.max(), 3])
    np.array([[v[0], v[1]], [v[2], v[3]]])
    np.mean([x, y], axis=0)
    np.stack([x[k].mean() * k for k in range(len(x))])
    np.array([row.sum() for row in x])
    a, b = np.split(x, 2); a - b
    (a, b) = x[:2]; a
    a, b = 1, 2; a, b = b, a; x * a + b
    rows, columns = x.shape; np.ones((columns, rows))
    _, counts = np.unique(i, return_counts=True); counts
    x.min(0), x.max(1)
    x.compress([True, False, True], axis=0)
    x.take([0, 7, -1], mode='wrap') + x.take([50, 2, 1], mode='clip')
    x.clip(max=0.5) + np.clip(x, a_min=None, a_max=0.5) + x.clip(-1, 1)
    x[0, 0].item() + x.copy()
    np.array(x.tolist())
    np.finfo(np.float32).eps * np.iinfo(u.dtype).max
    np.einsum('ij,kj', x, y, optimize=True)
    np.nan_to_num(np.log(x), nan=-1.0, neginf=3)
    np.reciprocal(i + 1)
    np.pad(x, 1, constant_values=x.min())
    np.histogram(x, 4, (-1, 1), weights=y)
    np.histogram(u, bins=[0, 10, 100, 255], density=True)
    np.histogram(np.float32(np.arange(11) / 10), range=(0, 1))
    m[np.triu_indices(4, 1)] + m[np.tril_indices(4, -1)]
    np.indices((2, 3))
    m[np.diag_indices(4)] + np.linalg.multi_dot([x, y.T, m]) + np.resize(v, (4, 4))
    np.r_[0, v, [1, 2]], np.r_[x, y], np.c_[v, v], np.c_[x, m]
    max(v[0], v[1]) + min(len(v), 3) + max(x.shape) + min(v)
    np.meshgrid(v, i, m[0])
    np.meshgrid(v, i, indexing='ij', sparse=True)
    np.logspace(0, 2, 5, base=2) + np.geomspace(1, 1000, 5) + np.tri(5)[2] + np.identity(5)[0]
    np.hanning(5) + np.hamming(5) + np.blackman(5) + np.bartlett(5) + np.hanning(1)
    np.hanning(0)
    np.unravel_index([22, 41, 37], (7, 6), order='F')
    np.ravel_multi_index((i, [1, 9, -2]), (4, 6), mode='wrap')
    np.ravel_multi_index((i, i), (4, 6), order='F')
    np.select([x < -1, x > 1], [y, 7], default=np.nan)
    np.choose(i, [10, i, i * 2, -i])
    np.cross(x[:, :3], y[:, 3:])
    np.polyfit(v, x.T, 2, w=np.abs(v))
    np.polyval(np.polyfit(v, x[0], 3), y)
    np.interp(x, np.sort(v), y[0], left=-5)
    np.interp(x * 100, [10, 200, -40], [1, 2, 3], period=360)
    np.gradient(x, np.sort(v), axis=1, edge_order=2)
    np.gradient(x, 2, 0.5)
    np.unwrap(x * 9) + np.unwrap(x * 400, period=360, axis=0)
    np.lexsort((v, [1, 0, 1, 0, 1, 0]))
    np.searchsorted(v, x, sorter=np.argsort(v))
    np.digitize(x, [1, 0, -1], right=True) + np.digitize(x, [-1, 0, 1])
    np.lib.stride_tricks.sliding_window_view(v, 3).mean(-1)
"""


def test_the_syntax():
    agree(SYNTAX, **operands())


# Over x and y of one shape, which may be empty, and an axis k.
FUNCTIONS = """
    np.ptp(x, k) + np.amin(x, k) + np.nanprod(x, k)
    np.nancumsum(x, k)
    np.ravel(x) + x.flatten()
    np.dot(x, y.T)
    np.vdot(x, y)
    np.inner(x, y)
    np.kron(x, y[..., :2])
    np.kron(x.ravel()[:3], y)
    np.tensordot(x, y, ([k], [k]))
    np.tensordot(x, y.T, 1)
    np.tensordot(x, y, 0)
    np.trace(x, 1)
    np.diag(x, -1)
    np.diag(x, 2)
    np.hstack([x, y])
    np.vstack((x, y, x))
    np.dstack([x, y])
    np.column_stack([x, y])
    np.append(x, y)
    np.append(x, y, k)
    np.insert(x, 1, 5)
    np.insert(x, -1, 5, k)
    np.insert(x, [1, 0, 1], 7, axis=k)
    np.insert(x, 0, y.take(0, k), k)
    np.insert(x, [1], y, k)
    np.delete(x, -1, k)
    np.delete(x, [0, 1, 0], k)
    np.delete(x, x.ravel() == 2)
    np.delete(x, [])
    np.array_split(x, 3, k)
    np.split(x, [1, 1, -1, 99], k)
    np.hsplit(x, 1)
    np.fliplr(x) + np.flipud(y)
    np.rot90(x, -1)
    np.rot90(x, 2, (-1, 0))
    np.rot90(x, 5, (-1, 0))
    np.atleast_1d(x), np.atleast_2d(x), np.atleast_3d(x)
    np.zeros_like(x) + np.ones_like(y) + np.full_like(x, 3)
    np.ones_like(x, dtype=bool, shape=(2,))
    np.asarray(x) + np.array(y, ndmin=3)
    np.broadcast_arrays(x, y[..., :1], 1)
    np.isclose(x, y, rtol=0.3), np.allclose(x, x), np.array_equal(x, y), np.array_equal(x, x.T)
    np.isin(x, y), np.isin(x, [1, 2], invert=True), np.isin(x, [])
    np.nonzero(x)
    np.where(x == 1)
    np.unique(x)
    np.unique(x, return_counts=True)
    np.unique(x.ravel(), True, True, True)
    np.unique(x == 1, axis=k, return_counts=True, return_index=True)
    np.union1d(x, y), np.intersect1d(x, y), np.setdiff1d(x, y)
    np.sort(x, k), np.argsort(x, k, kind='stable')
    np.partition(x, 0, k).take(0, k)
    np.take_along_axis(x, np.argpartition(x, -1, k), k).take(-1, k)
    x.min(k), x.max(k), x.argmin(k), x.argmax(k)
    np.minimum(x, y), np.maximum(x, y), x < y, x >= y
    x.var(k), x.std(k)
    x.prod(-1), np.cumprod(x[..., :4], -1)
    np.repeat(x, np.arange(x.shape[k]) % 3, k)
    np.diff(x * 1.0, axis=k, prepend=0, append=y * 1.0)
    np.gradient(x * 1.0, axis=k)
    np.round(x / 7, 2), np.round(x * 5, -1)
    np.convolve(x.ravel(), y.ravel()[:4]), np.convolve(y.ravel()[:4], x.ravel(), 'same')
    np.correlate(x.ravel(), y.ravel()[:3], 'same'), np.correlate(x.ravel()[:2], y.ravel(), 'full')
    np.correlate(x.ravel()[:4], y.ravel(), 'same'), np.correlate(x.ravel(), y.ravel()[:2])
    np.polyval(x.ravel()[:3], y)
    np.quantile(x * 1.0, [0.3, 0.5], k, method='nearest'), np.quantile(x * 1.0, 0.3, k, method='midpoint')
    np.extract(x == 2, y)
    np.angle(x), np.real(x), np.conjugate(x), np.iscomplex(x)
"""

NEWER_FUNCTIONS = """
    np.trapezoid(x, axis=k), np.trapezoid(x, np.arange(x.shape[k]) ** 2, axis=k), np.trapezoid(x, dx=0.5)
    np.unique(x, return_inverse=True)
    np.unique(x, return_inverse=True, axis=0)[1].ravel()
    np.sort(np.unique_values(x))
    np.unique_all(x)
    np.unique_counts(x).counts, np.unique_inverse(x).inverse_indices
    np.cumulative_sum(x, axis=k, include_initial=True)
    np.cumulative_prod(x[..., :3], axis=-1, include_initial=True)
    np.vecdot(x, y, axis=k), np.linalg.vecdot(x, y)
    np.unstack(x, axis=k)
    np.concat([x, y], axis=k), np.permute_dims(x, np.arange(x.ndim)[::-1])
    x.mT, np.matrix_transpose(x), np.linalg.diagonal(x, offset=1), np.linalg.trace(x)
    np.astype(x, np.complex64), np.positive(x), np.sign(x), np.pow(x, 2)
    np.sort(x, axis=k, stable=True), np.var(x, correction=1), np.clip(x, min=1)
"""


def judge_at_random(lines, seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 5, 7] + [0] * (seed % 4 == 0) * 3, rng.integers(1, 4))
    dtype = ["f4", "f8", "i8", "c16", "i4", "c8"][seed % 6]
    x, y = whole_numbers(rng, shape, dtype), whole_numbers(rng, shape, dtype)
    lines = re.sub(r"\bk\b", str(rng.integers(-len(shape), len(shape))), lines)
    if x.dtype.kind == "c":
        lines = re.sub(r".*quantile.*\n", "", lines)
    judged = agree(lines, "--mem", rng.choice(["64K", "256M"]), x=x, y=y,
                   piped="x" if seed % 5 == 1 else None,
                   may_raise=(ValueError, IndexError, ZeroDivisionError), same_dtype=dtype in ("f8", "c16"))
    assert judged >= lines.count("\n") // 3


@pytest.mark.parametrize("seed", range(24))
def test_functions_at_random(seed):
    judge_at_random(FUNCTIONS, seed)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=needs_numpy_2) for seed in range(12)])
def test_the_functions_of_numpy_2_at_random(seed):
    judge_at_random(NEWER_FUNCTIONS, seed)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_functions_of_special_values(dtype):
    values = np.array([0, -0.0, 1, -1, 0.1, -27, 2.5, 3e4, 1e-7, np.inf, -np.inf, np.nan], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    np.save("x", x), np.save("y", y)
    for name in ("copysign", "nextafter", "fmin", "fmax", "heaviside"):
        with np.errstate(all="ignore"):
            got, want = result("run-op", name, "x.npy", "y.npy"), getattr(np, name)(x, y)
        same(got, want, about=name)
        assert name[0] == "f" or (np.signbit(got) == np.signbit(want))[(want == want) & (x != y)].all(), name
    agree("""np.signbit(x), np.signbit(-x), np.isposinf(x), np.isneginf(x)
             np.cbrt(x), np.deg2rad(x), np.fabs(x), np.fix(x), np.logaddexp(x, y)
             np.sinc(x[(abs(x) < 9) & (abs(x) > 0.01)])
             np.modf(x)
             np.isclose(x, y), np.isclose(x, y, equal_nan=True), np.array_equal(x, x, equal_nan=True)
             np.unique(x, return_counts=True)
             np.isin(x, y[y != 1]), np.nan_to_num(x, posinf=9)""", same_dtype=True, x=x, y=y)
    agree("np.convolve(x[2:7], y), np.convolve([1.0, 2, 3, 4], x[9:11]), "
          "np.interp(x, [0, 1, 2], [1, np.inf, 3])",
          x=x, y=y[24:27])


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_each_function_of_complex_numbers(dtype):
    z = np.concatenate([sample(40, dtype),
                        np.array([-2, complex(-2, -0.0), 3j, -3j, 2, 1e-9 + 1e-9j], dtype)])
    names = ("sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh "
             "arcsinh arccosh arctanh square reciprocal rint sinc abs angle isfinite").split()
    agree([*(f"np.{name}(z)" for name in names),
           "z ** w, z ** 3, z ** -2, z ** 0.5, 2 ** z, (z.real + 0.1) ** w",
           "np.round(z, 1), np.nan_to_num(z), np.clip(z, 0, 1)"], same_dtype=True, z=z, w=z[::-1])
    same(evaluate("(1 + z) ** 2", z=np.array(1j, dtype)), 2j, dtype)
    np.testing.assert_allclose(evaluate("log1p(z) + expm1(z)", z=z[-1]), 2 * z[-1], rtol=1e-6)


def random_subscript(rng, shape, arrays):
    """Text with any kinds of item. Its tensors are put among the arrays."""
    items, axis, picks = [], 0, int(rng.integers(0, 4))
    while axis < len(shape) and (not items or rng.random() < 0.85):
        n, name = shape[axis], f"i{len(items)}"
        kind = rng.choice(["range", "number", "list", "mask", "new", "dots"])
        if kind == "range":
            items.append(":".join(str(rng.choice(choices)) for choices in (
                ["", 0, 1, -2], ["", 2, -1, 99], ["", 1, 2, -1, -3])))
        elif kind == "number":
            items.append(str(rng.integers(-n, n)))
        elif kind == "list":
            arrays[name] = rng.integers(-n, n, [(picks,), (2, 1), (1,), ()][rng.integers(4)])
            items.append(name if rng.random() < 0.7 else str(arrays[name].tolist()))
        elif kind == "mask":
            span = shape[axis:axis + rng.integers(1, 3)]
            arrays[name] = (rng.permutation(np.prod(span)) < picks).reshape(span)
            items.append(name)
            axis += len(span) - 1
        elif kind == "dots" and "..." not in items:
            items.append("...")
            axis = len(shape) - 2
            break
        else:
            items.append("None")
            axis -= 1
        axis += 1
    return ", ".join(items + [str(rng.choice(["[0, -1]", "::2", "0"]))] * (items[-1] == "..."))


@pytest.mark.parametrize("seed", range(12))
def test_subscripts_and_assignments_at_random(seed):
    rng = np.random.default_rng(seed)
    x = whole_numbers(rng, rng.integers(2, 6, rng.integers(1, 5)), ["f4", "i8", "c8", "f2"][seed % 4])
    arrays, lines = {"x": x}, []
    for number in range(12):
        own = {}
        subscript = random_subscript(rng, x.shape, own)
        try:
            part = eval(f"x[{subscript}]", {"x": x, **own})
        except IndexError:
            continue
        arrays |= {f"{name}_{number}": array for name, array in own.items()}
        arrays[f"v{number}"] = whole_numbers(rng, part.shape, x.dtype)
        arrays[f"w{number}"] = whole_numbers(rng, [rng.choice([1, n]) for n in part.shape[1:]], x.dtype)
        target = "x[" + re.sub(r"i\d", rf"\g<0>_{number}", subscript) + "]"
        lines += [target, f"{target} = 7; x", f"{target} = v{number}; x", f"{target} += w{number}; x"]
    assert agree(lines, same_dtype=True, piped="x" if seed % 3 == 0 else None, **arrays) >= 16


def test_assignments():
    arrays = operands()
    agree("""x[x < 0] = 0; x
             x[x < 0] *= -1; x[0] = x[1]; x
             x[:, 0] += 1; x[1][2:4] = v[:2]; x
             x[np.ix_(i, i)] = m[:3, :3]; x
             x[[0, 0, 1]] = y[:3]; x
             i[1] = 2.9; i
             x += m[0, 0]; x /= 2; x **= 2; x
             u >>= 1; u //= 2; u
             z = np.zeros(4); z[i] = 0.5; z
             z = np.zeros((3, 4), int); z[np.arange(3), i] = 1; z
             n = 1; n += 0.5; n * x
             x[np.where(x > 0)] = np.nan; x""", same_dtype=True, **arrays)
    same(np.load("x.npy"), arrays["x"])
    same(evaluate("y = x; y[0] = 0; x", x=arrays["x"]), arrays["x"])


def test_large_assignments_stream():
    rng = np.random.default_rng(0)
    agree("""x[i] = x[::-1][:len(i)].copy(); x
             x[x > 0] = -x[x > 0]; x
             x[5::3, 1] = x[:, 0][:len(x[5::3])]; x
             np.delete(x, i, 0)
             np.unique(i, True, True, True)""", "--mem", "1M", piped="x", x=sample((200_001, 3)),
          i=rng.integers(0, 200_001, 90_000))


def test_what_is_made_of_shaders_runs_on_any_device(device):
    agree("""x[x < 0] = 0; x[:, 1:4] += 1; x
             np.copysign(np.round(x, 1), y) + np.cbrt(x) + np.sinc(x) + np.logaddexp(x, y) + np.ptp(x)
             np.hstack([x, np.dot(x, y.T), np.rot90(x).T])
             np.convolve(v, v[:3]) + np.isclose(x, y).sum()""", "--device", device, **operands())


@pytest.mark.parametrize("text, want", [
    ("a = 2\nb = 3\na * b\n", 6),
    ("\ufeffimport numpy as np\r\n\r\na = 2  # it's two; a = 5\r\nnp.sum([a,\r\n  4])  # (\r\n", 6),
    ("a = 2 + \\\n 4\na", 6),
    ("a = 2\n-a", -2),
    ("a = 2 # b\ra * 3\r", 6),
    ("a = 2.\n[a, 4].\n  sum()", 6),
    ("a = 2\n(b, c) = 1, 5\n[a + c][0]", 7),
    ("a = 2\n- 4;\na\n+ 1", -1),
    ("2 *\n[3]\n.sum()", 6),
    ("len(['#', 2])", 2)])
def test_lines_and_comments(text, want):
    assert result("run-op", "-f", write("lines.py", text)) == want == result("run-op", "-e", text)


def test_results_have_numpys_names():
    np.save("m", operands()["m"])
    for words, names in [(["-e", "np.linalg.svd(m)", "m=m.npy"], ["U", "S", "Vh"]),
                         (["qr", "m.npy"], ["Q", "R"]),
                         (["np.histogram", "m.npy"], ["0", "1"]), (["-e", "m, m[0]", "m=m.npy"], ["0", "1"]),
                         (["-e", "eigh([[2, 1], [1, 2]])"], ["eigenvalues", "eigenvectors"])]:
        assert sorted(np.load(io.BytesIO(run("run-op", *words, "--to", "npz").stdout))) == sorted(names)


def test_a_prefix_gives_way_to_an_operand_and_bare_names_keep_their_meaning():
    x = operands()["x"]
    same(evaluate("np.T", np=x), x.T)
    np.testing.assert_allclose(evaluate("norm(x, 1)", x=x), np.linalg.norm(x, axis=1), rtol=1e-6)
    assert evaluate("histogram(x, 5)", x=x).shape == (5,) and evaluate("x.sum(0, True)", x=x).shape == (1, 6)


@pytest.mark.parametrize("status, line, fragment", [
    (2, "torch.sum(x)", "not PyTorch's"), (2, "x.sum(dim=0)", "axis="),
    (2, "x.float()", "astype(np.float32)"),
    (2, "x.unsqueeze(0)", "expand_dims"), (2, "x.permute(1, 0)", "transpose"),
    (2, "cat([x, x])", "concatenate"),
    (2, "x.view(2, 12)", "x.reshape"), (2, "np.sum(x, where=x > 0)", "no parameter 'where'"),
    (2, "np.max(x, initial=0)", "no parameter 'initial'"), (2, "np.add(x, x, out=x)", "no parameter 'out'"),
    (2, "np.linspace(0, 1, 5, True, True)", "no parameter 'retstep'"),
    (2, "x.astype('u8')", "uint8 or uint64"),
    (2, "np.random.power(5, 3)", "unknown function"), (2, "ndimage.convolve(v, v)", "unknown function"),
    (2, "np.random.seed(0)", "--seed"), (2, "np.add.reduce(x)", "no methods"),
    (2, "_keep(x)", "unknown function"),
    (2, "np.multiply(x, 2, dtype=int)", "cannot compute floats"), (2, "x.sort(); x", "not used"),
    (2, "a = x\n + 1\na", "line 2"), (2, "np.ones(x.shape + (1,))", "(*a, *b)"),
    (2, "[x] + [x]", "not a tensor"),
    (2, "a, b = x; a", "2 names for 4"), (2, "i /= 2; i", "in place"),
    (2, "v += x; v", "cannot take the place"),
    (2, "x[0] = i; x", "does not fit"), (2, "x[i, [0, 1]]", "do not broadcast"),
    (2, "np.split(x, 3)", "equal"),
    (2, "svd(m).V", "U, S, Vh"), (2, "np.array([x, v])", "ragged"), (2, "np.where(x, 1)", "both a and b"),
    (2, "[[[0 for a in range(999)] for b in range(999)] for c in range(999)]", "limit"),
    (3, "u[0] = 300; u", "300"), (3, "x[x > 0] = v; x", "another length"), (3, "x[i, i + 4]", "out of range"),
    (3, "np.interp(0, v, v)", "must rise"), (3, "np.histogram(x / 0)[0]", "finite"),
    (3, "np.unravel_index(i, (1, 2))[0]", "out of range"), (3, "np.delete(v, i[2] + 3)", "out of range")])
def test_refusals(status, line, fragment):
    for name, array in operands().items():
        np.save(name, array)
    fails(status, fragment, "run-op", "-e", line, *(f"{name}={name}.npy" for name in "xvmiu"))


def test_named_axes_follow():
    x = sample((4, 6))
    np.save("x", x)
    run("reshape", "x.npy", "--axes", "t,s", "-o", "x.h5:/x")
    for line, want, names in [
            ("x[s=1:3] = 0; x", np.where([0, 1, 1, 0, 0, 0], 0, x), "t,s"),
            ("x[:] = x.mean('s'); x", np.tile(x.mean(1, keepdims=True), 6), "t,s"),
            ("gradient(x, axis='t') + zeros_like(x)", np.gradient(x, axis=0), "t,s"),
            ("abs(rfft(x, axis='t'))", abs(np.fft.rfft(x, axis=0)), "t,s"),
            ("uniform_filter(x, 1, axes='s').ptp('t')", np.ptp(x, 0), "s"),
            ("lstsq(eye(4), x)[0].sum(0)", x.sum(0), "s"),
            ("np.vstack([x, x])", np.vstack([x, x]), "t,s")]:
        got = result("run-op", "-e", f"{line.rpartition(';')[0] or 'k = 0'}; "
                     f"transpose({line.rpartition(';')[2]}, {names.split(',')})", "x=x.h5:/x")
        np.testing.assert_allclose(got, want, atol=1e-5, err_msg=line)


def test_operands_of_a_fit_or_a_sum_meet_by_their_coordinates():
    t, y = np.array([1.0, 2, 4, 8]), sample(4, "f8")
    for path, order in [("up.nc", slice(None)), ("down.nc", slice(None, None, -1))]:
        for name, values in [("t", t), ("y", y), ("u", t)]:
            run("reshape", "-", "--axes", "t", "-o", f"{path}:{name}", stdin=npy_bytes(values[order]))
    for line in ("np.polyfit(u, y, 1)", "np.linalg.lstsq(u[:, None], y, None)[0]", "np.vdot(u, y)",
                 "np.histogram(u, 3, weights=y)[0]", "np.interp(3, u, y)",
                 "np.linalg.solve(u[:, None] ** np.arange(4), y)"):
        np.testing.assert_allclose(result("run-op", "-e", line, "u=up.nc:u", "y=down.nc:y"),
                                   eval(line, {"np": np, "u": t, "y": y}), err_msg=line)
    same(*(result("run-op", "-e", "trapezoid(y, u)", "y=up.nc:y", f"u={path}:u") for path in ("up.nc",
                                                                                              "down.nc")))


def test_random_numbers_have_their_distributions():
    n = 200_000
    for line, mean, deviation, low, high in [
            (f"np.random.rand({n})", 0.5, 12 ** -0.5, 0, 1), (f"randn({n // 4}, 4)", 0, 1, -7, 7),
            (f"uniform(2, 8, {n})", 5, 3 ** 0.5, 2, 8), (f"normal(3, 2, size=({n},))", 3, 2, -11, 17),
            (f"randint(-3, 4, {n})", 0, 2, -3, 3), (f"np.random.choice([1, 3], {n})", 2, 1, 1, 3),
            (f"random({n}) - random({n})", 0, 6 ** -0.5, -1, 1)]:
        got = evaluate(line)
        assert got.size == n and low <= got.min() and got.max() <= high, line
        assert abs(got.mean() - mean) < 0.01 * deviation and abs(got.std() / deviation - 1) < 0.01, line
    order = evaluate(f"permutation({n})")
    same(np.sort(order), np.arange(n))
    assert abs(np.corrcoef(order, np.arange(n))[0, 1]) < 0.01 and evaluate("rand()").shape == ()
    same(np.sort(evaluate("choice(9, 9, replace=False)")), np.arange(9))


def test_what_decides_random_numbers():
    line = "randn(1000, 300) + randint(9, size=300) + permutation(300)"
    first = evaluate(line, "--seed", 5)
    same(evaluate(line, "--seed", 5, "--threads", 3, "--mem", "64K"), first)
    assert not np.isclose(evaluate(line), first).all()
    same(np.concatenate([evaluate(line, "--seed", 5, "--shard", f"{k}/3") for k in range(3)]), first)
    np.savez("both", a=np.zeros(9), b=np.zeros(9))
    np.savez("one", b=np.zeros(9))
    both, one = (result("run-op", "--each", "-e", "w + rand(9)", f"w={name}.npz", "--to", "npz")
                 for name in ("both", "one"))
    same(both["b"], one["b"])
    assert not np.isclose(both["a"], both["b"]).any()


ARRAY_API = {
    "": """abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh
        bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
        broadcast_arrays broadcast_to can_cast ceil clip concat conj copysign cos cosh count_nonzero
        cumulative_prod cumulative_sum diff divide empty empty_like equal exp expand_dims expm1 eye finfo flip
        floor floor_divide from_dlpack full full_like greater greater_equal hypot iinfo imag isdtype isfinite
        isinf isnan less less_equal linspace log log10 log1p log2 logaddexp logical_and logical_not logical_or
        logical_xor matmul matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative
        nextafter nonzero not_equal ones ones_like permute_dims positive pow prod real reciprocal remainder
        repeat reshape result_type roll round searchsorted sign signbit sin sinh sort sqrt square squeeze
        stack std subtract sum take take_along_axis tan tanh tensordot tile tril triu trunc unique_all
        unique_counts unique_inverse unique_values unstack var vecdot where zeros zeros_like""",
    "linalg.": """cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
        matrix_transpose outer pinv qr slogdet solve svd svdvals tensordot trace vecdot vector_norm""",
    "fft.": "fft fftfreq fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftfreq rfftn"}


def test_each_name_of_the_array_api_standard_is_present_or_excused():
    """The names are those of its 2024.12 edition."""
    manual = read(os.path.join(ROOT, "man", "tnsr-expr.7")).decode()
    absent = manual.split(".Ss What is left out")[1].split(".El")[0]
    for module, names in ARRAY_API.items():
        for name in names.split():
            # One that is present complains of the keyword.
            said = run("run-op", "-e", f"np.{module}{name}(nothing=0)", code=2).text
            assert ("has no parameter 'nothing'" in said) != (f".It Li {name}\n" in absent), name
