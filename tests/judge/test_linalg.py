"""Linear algebra beside NumPy's."""
import numpy as np
import pytest
from support import evaluate, fails, hollow, peak_mib, result, run, same, sample, under_memory_cap
from typed import agree

DTYPES = ["f8", "f4", "c16", "c8"]


def several(line, *flags, **arrays):
    return list(evaluate(line, *flags, "--to", "npz", **arrays).values())


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def near(got, want, dtype, scale=1):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=200 * np.finfo(dtype).eps * scale)


def has_the_sign_convention(vectors):
    largest = np.take_along_axis(vectors, abs(vectors).argmax(-2)[..., None, :], -2)
    return (largest.real > 0).all() and (abs(largest.imag) < 1e-12).all()


@pytest.mark.parametrize("seed", range(16))
def test_square_matrices_at_random(seed):
    rng, dtype = np.random.default_rng(seed), DTYPES[seed % 4]
    batch, n = [(), (3,), (2, 1, 5), (0,)][seed // 4], int(rng.choice([1, 2, 5, 17]))
    a = sample((*batch, n, n), dtype, seed) + 3 * n ** 0.5 * np.eye(n, dtype=dtype)
    flags = ["--mem", rng.choice(["64K", "256M"])]
    agree("""np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a)
             np.linalg.solve(a.reshape(-1, len(v), len(v))[:1].sum(0) + np.eye(len(v), dtype=a.dtype), v)
             np.linalg.slogdet(a)
             np.linalg.cholesky(a @ a.conj().swapaxes(-1, -2))
             np.linalg.eigvalsh(a), np.linalg.eigvalsh(a, 'U'), np.linalg.eigh(a)[0]
             np.linalg.matrix_power(a, 5), np.linalg.matrix_power(a, -2), np.linalg.matrix_power(a, 0)
             np.linalg.cond(a), np.linalg.cond(a, -2)
             np.linalg.cond(a, 1).real, np.linalg.cond(a, 'fro').real
             np.linalg.pinv(a, hermitian=True)""",
          *flags, same_dtype=True, piped="a" if seed % 3 == 0 else None,
          may_raise=np.linalg.LinAlgError, a=a, b=sample((*batch[-1:], n, 3), dtype), v=sample(n, dtype))
    h = a + adjoint(a)
    for matrix, (w, v) in [(h, several("eigh(h)", *flags, h=h)), (a, several("eig(a)", *flags, a=a))]:
        near(matrix @ v, v * w[..., None, :], dtype, 8 * n)
        near(np.linalg.norm(v, axis=-2), np.ones(w.shape), dtype)
        assert has_the_sign_convention(v) and v.real.dtype == a.real.dtype
    near(np.sort(abs(evaluate("eigvals(a)", a=a))), np.sort(abs(np.linalg.eigvals(a))), dtype, 8 * n)


@pytest.mark.parametrize("number, shape", list(enumerate([
    (5, 3), (3, 5), (1, 1), (2, 3, 7, 4), (6, 0), (0, 3), (0, 2, 2), (1, 9), (40, 40),
    (20_001, 3), (2, 4200, 5), (40_000, 16), (3, 9000), (1300, 70), (16_385, 1), (1025, 16)])))
def test_matrices_of_any_shape(number, shape):
    dtype = DTYPES[number % 4]
    a, (m, n) = sample(shape, dtype, number), shape[-2:]
    flags = ["--mem", ["256M", "256K"][number % 2]]
    lines = ["np.linalg.qr(a)", "np.linalg.qr(a, 'r')", "np.linalg.svd(a, compute_uv=False)",
             "np.linalg.pinv(a)", "np.linalg.matrix_rank(a), np.linalg.matrix_rank(a, 1.5)",
             *(f"np.linalg.norm(a, {p}, (-2, -1))" for p in ("'fro'", "'nuc'", 1, -1, 2, -2, "np.inf")),
             *(f"np.linalg.norm(a, {p}, -1, True)" for p in (None, 0, 1, 3, -1.5, "np.inf", "-np.inf")),
             *["np.linalg.qr(a, 'complete')"] * (m < 100)]
    agree(lines, *flags, same_dtype=True, may_raise=ValueError, piped="a" if number % 3 == 0 else None, a=a)
    for full in [False] + [True] * (max(m, n) < 100):
        u, s, vh = several(f"svd(a, {full})", *flags, a=a)
        assert [(x.shape, x.dtype) for x in (u, s, vh)] == [(x.shape, x.dtype) for x in np.linalg.svd(a,
                                                                                                      full)]
        near(u[..., :min(m, n)] * s[..., None, :] @ vh[..., :min(m, n), :], a, dtype, 8)
        for vectors in (u, adjoint(vh)):
            gram = adjoint(vectors.astype("c16")) @ vectors
            near(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), dtype)
        assert u.size == 0 or has_the_sign_convention(u)


@pytest.mark.parametrize("number, shape",
                         list(enumerate([(9, 4), (4, 9), (5, 5), (30_000, 6), (3000, 40), (3, 6000)])))
@pytest.mark.parametrize("is_deficient", [False, True])
def test_least_squares(number, shape, is_deficient):
    dtype = DTYPES[number % 4]
    a, b = sample(shape, dtype, number), sample((shape[0], 5), dtype, 9)
    if is_deficient:
        a[:, 1] = 2 * a[:, 0]
    agree(["np.linalg.lstsq(a, b[:, 0], rcond=None)", "np.linalg.lstsq(a, b, rcond=None)",
           "np.linalg.lstsq(a, b.real[:, :1], 0.5)", "np.linalg.lstsq(a[:, -2::-2], a[:, -1], None)"],
          "--mem", "1M", same_dtype=True, a=a, b=b, piped="a" if number % 2 else "b")


def test_a_tall_matrix_is_as_stable_as_qr():
    """The normal equations would square this condition number, and lose every digit."""
    a = np.vander(np.linspace(0, 1, 50_000), 14)
    want = np.linalg.svd(a, compute_uv=False)
    assert want[0] / want[-1] > 1e9
    np.testing.assert_allclose(evaluate("svdvals(a)", a=a), want, rtol=1e-6)
    np.testing.assert_allclose(evaluate("lstsq(a, b)[0]", a=a, b=a.sum(1)), 1, atol=1e-5)


def test_many_points_of_low_precision_still_make_a_fit():
    """By NumPy's cut-off, which grows with their number, every coefficient would be 0."""
    x = sample(20_000, "f2")
    np.testing.assert_allclose(evaluate("polyfit(x, 3 * f64(x) + 1, 1)", x=x), [3, 1])


def test_a_nan_spoils_only_its_own_right_hand_side():
    a, b = sample((9000, 4), "f8"), sample((9000, 2, 3), "f8")
    want = np.linalg.lstsq(a, b.reshape(9000, 6), rcond=None)[0].reshape(4, 2, 3)
    b[7, 0, 1] = want[:, 0, 1] = np.nan
    np.testing.assert_allclose(evaluate("lstsq(a, b)[0]", a=a, b=b), want, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("shape, dtype, decay", [
    ((3000, 200), "f4", 0.9), ((3000, 200), "f4", 0.1), ((150, 2000), "c8", 0.9), ((2, 900, 80), "f8", 0.8),
    ((1100, 1030), "f4", 0.9), ((1030, 1100), "f8", 1), ((30, 12), "f8", 0.5), ((3000, 200), "f4", 0)])
def test_the_largest_singular_values(shape, dtype, decay):
    k, side = 6, min(shape[-2:])
    a = ((sample((*shape[:-1], side), dtype) * decay ** np.arange(side)) @ sample((side, shape[-1]), dtype,
                                                                                  1))
    a = a.astype(dtype)
    u, s, vh = first = several(f"svd(a, rank={k})", a=a)
    want = np.linalg.svd(a, compute_uv=False)
    rounding = 100 * np.finfo(dtype).eps * want.max()
    residual = np.linalg.norm(a - u * s[..., None, :] @ vh, axis=(-2, -1))
    assert (residual <= 1.01 * np.linalg.norm(want[..., k:], axis=-1) + rounding).all()
    np.testing.assert_allclose(s, want[..., :k], rtol=0.01 if side > 1024 else 1e-5, atol=rounding)
    near(adjoint(u) @ u, np.broadcast_to(np.eye(k), (*shape[:-2], k, k)), dtype)
    assert has_the_sign_convention(u) and (u.dtype, s.dtype) == (a.dtype, a.real.dtype)
    for got, again in zip(first, several(f"svd(a, rank={k})", "--seed", 7, "--threads", 1, a=a)):
        same(got, again)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_values_whose_squares_leave_the_range(scale):
    a = sample((3000, 40)) * np.float32(scale)
    np.testing.assert_allclose(evaluate("svd(a, rank=3).S", a=a), np.linalg.svd(a, compute_uv=False)[:3],
                               rtol=1e-5)


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("line",
                         ["svdvals(a)", "lstsq(a[:, 1:], a[:, 0])[0]", "svd(a - mean(a, 0), rank=4).U",
                          "qr(a).Q", "svd(a, False).U", "svd(a)[1]",
                          "lstsq(vander(arange(32.0), 2), a.T)[0]"])
def test_a_tall_matrix_is_never_held(line):
    run("create", "normal", "--shape", "600000,32", "-o", "a.npy")
    assert peak_mib("run-op", "-e", line, "a=a.npy", "--mem", "16M", "--threads", 2, "-o", "y.npy") < 60


def test_a_matrix_that_fails_is_named():
    a = np.tile(np.eye(3), (4, 5000, 1, 1))
    a[2, 4321, 1, 1] = 0
    np.save("a", a)
    for line, fragment in [("inv(a)", "is singular"), ("solve(a, [1, 2, 3])", "is singular"),
                           ("cholesky(a)", "is not positive definite")]:
        fails(3, f"{line.split('(')[0]}: the matrix at [2,4321] {fragment}", "run-op", "-e", line, "a=a.npy",
              "--mem", "1M", "-o", "y.npy")
    assert evaluate("det(a)[2, 4321] + (cond(a, 1)[2, 4321] != inf)", a=a) == 0
    a[2, 4321, 1, 1] = np.nan
    np.save("a", a)
    for name in ("svdvals", "eigvals", "eigvalsh", "pinv", "matrix_rank", "cholesky"):
        fails(3, f"{name}: the matrix at [2,4321] holds NaN", "run-op", name, "a.npy", "-o", "y.npy")
    fails(3, "lstsq: the matrix holds NaN", "run-op", "-e", "lstsq(a[2, :, 1], a[0, :, 0, 0])[0]", "a=a.npy")


@pytest.mark.parametrize("line, fragment", [
    ("inv(a)", "square"), ("svd(a[0])", "a matrix"), ("solve(a[:2], [1, 2, 3])", "as many rows"),
    ("svd(a, rank=3)", "rank must"), ("np.linalg.norm(a, 3)", "order"), ("lstsq(a, [1, 2])", "as many rows")])
def test_shapes_that_do_not_fit(line, fragment):
    np.save("a", np.ones((3, 2)))
    fails(2, fragment, "run-op", "-e", line, "a=a.npy")


def test_a_matrix_past_mem_is_held_and_one_past_the_machine_is_refused():
    a = sample((400, 400), "f8")
    near(evaluate("inv(a)", "--mem", "64K", a=a) @ a, np.eye(400), "f8", 1000)
    fails(3, "must hold", "run-op", "-e", "det(a)", hollow("a", 400_000, 400_000, dtype="u1"))
    fails(3, "full_matrices=False", "run-op", "-e", "svd(a).U[0, 0]", hollow("a", 1_000_000, 2))


@pytest.mark.plain
def test_without_openblas_or_room_for_it():
    np.save("a", 2 * np.eye(3))
    fails(3, "libopenblas0", "run-op", "inv", "a.npy", env={"TNSR_BLAS": "/absent/libopenblas.so"})
    fails(3, "ulimit", "run-op", "inv", "a.npy", **under_memory_cap(200))
    same(result("run-op", "inv", "a.npy", **under_memory_cap(2000)), np.eye(3) / 2)
