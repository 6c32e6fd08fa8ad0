"""Every op and dtype on both devices, against NumPy in f64 or Python's integers."""
import math
import re

import numpy as np
import pytest
from support import (NUMPY_DTYPES, ROOT, close, coded, evaluate, evaluate_all, fails, npy_bytes, read, result,
                     run, same, sample)

erf, erfc = np.vectorize(math.erf, "d"), np.vectorize(math.erfc, "d")
FLOAT_UNARY = {
    **{name: getattr(np, name) for name in """negative abs sign reciprocal square sqrt exp exp2
       expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil round trunc""".split()},
    **{"a" + name: getattr(np, "arc" + name) for name in "sin cos tan sinh cosh tanh".split()},
    "rsqrt": lambda x: 1 / np.sqrt(x), "erf": erf, "erfc": erfc, "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: 0.5 * x * erfc(-x / math.sqrt(2)), "softplus": lambda x: np.logaddexp(x, 0)}
FLOAT_BINARY = {
    **{name: getattr(np, name) for name in
       "add subtract multiply divide floor_divide mod fmod power minimum maximum hypot".split()},
    "atan2": np.arctan2}
TESTS = "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"
ARITHMETIC = """negative abs sign reciprocal square sqrt rsqrt floor ceil round trunc relu add
    subtract multiply divide floor_divide mod fmod minimum maximum""".split()
EDGES = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2, -2, 2.5, 3, -3, 7, 10, 1e-4, -1e-7, 1e-20, 1e-30, 88,
         -87, 89, -104, 100, 710, 1e5, 16777216, 1e10, 1e20, -1e20, 3e38, -3e38, math.pi,
         math.pi / 2, 0.99999994, 1.0000001, math.inf, -math.inf, math.nan]
INTEGERS = "i8 i16 i32 i64 u8 u16 u32 u64".split()


def stated_bounds():
    """The table of error bounds in tnsr-expr(7), which these tests enforce."""
    page = read(f"{ROOT}/man/tnsr-expr.7").decode().split(".Sh ACCURACY")[1].split(".El")[0]
    rows = re.findall(r"^\.It (\S+) Ta (.*)$", page, re.M)
    return {name: float(ulps) for ulps, names in rows for name in names.split()}


def float_operands(dtype):
    rng = np.random.default_rng(1)
    wide = rng.choice([-1, 1], 2000) * 10.0 ** rng.uniform(-36, 38, 2000)
    first = np.concatenate([np.repeat(EDGES, len(EDGES)), wide, rng.uniform(-1, 1, 2000),
                            rng.uniform(-12, 12, 3000), rng.uniform(-90, 90, 1000)])
    second = np.concatenate([np.tile(EDGES, len(EDGES)), rng.permutation(wide),
                             rng.uniform(-40, 40, 2000), rng.uniform(-9, 9, 4000)])
    with np.errstate(all="ignore"):
        return first.astype(dtype), second.astype(dtype)


def assert_within(got, want, ulps, operands, name):
    limits = np.finfo(got.dtype)
    rounded = want.astype(got.dtype)
    # Results near the subnormal range may be flushed, or pass through an overflow.
    allowed = np.maximum(ulps * np.spacing(np.abs(rounded)).astype("d"), 128 * float(limits.tiny))
    good = (got == rounded) | (np.isnan(got) & np.isnan(want)) | (np.abs(got - want) <= allowed)
    assert good.all(), [(name, got[i], want[i], [x[i] for x in operands]) for i in np.where(~good)[0][:5]]


def float_call(name, second="y"):
    return f"{name}(x)" if name in FLOAT_UNARY else f"{name}(x, {second})"


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_functions_are_within_their_stated_bounds(dtype, device):
    x, y = float_operands(dtype)
    functions = {**FLOAT_UNARY, **FLOAT_BINARY}
    names = ARITHMETIC if (device, dtype) == ("vulkan", "f8") else list(functions)
    results = evaluate_all([float_call(name) for name in names], "--device", device, x=x, y=y)
    for name in functions.keys() - names:
        fails(4, "only on the CPU", "run-op", "-e", float_call(name), "x=x.npy", "y=y.npy",
              "--device", device, "-o", "out.npy")
    for name, (_, got) in zip(names, results):
        assert got.dtype == dtype, name
        operands = [x] if name in FLOAT_UNARY else [x, y]
        with np.errstate(all="ignore"):
            # Floor division is defined by its steps in the operands' own dtype.
            exact = [v if name == "floor_divide" else v.astype("d") for v in operands]
            ulps = stated_bounds()[name] + (2 if dtype == "f8" else 0)  # NumPy's own error
            if name == "gelu":
                ulps = ulps + 4 * np.minimum(x.astype("d") ** 2, 2000) * (x < 0)
            assert_within(got, functions[name](*exact).astype("d"), ulps, operands, name)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_small_floats_compute_in_f32_and_round_once(dtype, device):
    bits = (np.linspace(0.01, 4, 300, dtype="f4").view("u4") >> 16).astype("u2")
    values = (bits.astype("u4") << 16).view("f4")
    x = values.astype("f2") if dtype == "f16" else coded(bits, "bf16")
    calls = [float_call(name, "x[::-1]") for name in [*FLOAT_UNARY, *FLOAT_BINARY]]
    for call, got in evaluate_all(calls, "--device", device, x=x):
        assert got.dtype == x.dtype, call
        got = got if dtype == "f16" else (got.view("u2").astype("u4") << 16).view("f4")
        with np.errstate(all="ignore"):
            want = eval(call, {**FLOAT_UNARY, **FLOAT_BINARY, "x": values.astype("d")})
        np.testing.assert_allclose(got, want, 2 ** (-10.99 if dtype == "f16" else -7.99), 6e-8, err_msg=call)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "f16", "f32", "f64"])
def test_comparisons_and_tests(dtype, device):
    x, y = float_operands(NUMPY_DTYPES[dtype]) if dtype[0] == "f" else integer_operands(dtype)
    calls = [f"{name}(x, y)" for name in TESTS.split()]
    calls += [f"{name}(x)" for name in ("isnan", "isinf", "isfinite", "logical_not")]
    packed = " + ".join(f"{call} * {2 ** i}" for i, call in enumerate(calls))
    same(evaluate(packed, "--device", device, x=x, y=y), eval(packed, vars(np), locals()), "i4")


def integer_operands(dtype):
    kind = np.dtype(NUMPY_DTYPES[dtype])
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(kind).min, np.iinfo(kind).max)
    edges = [v for v in (low, low + 1, -7, -3, -1, 0, 1, 2, 3, 7, 31, 32, 63, 64, high - 1, high)
             if low <= v <= high]
    edges = np.array(edges, kind)
    return (np.concatenate([np.repeat(edges, len(edges)), sample(99, kind, 1)]),
            np.concatenate([np.tile(edges, len(edges)), sample(99, kind, 2)]))


INTEGER_OPS = {
    "x + y": lambda x, y: x + y, "x - y": lambda x, y: x - y, "x * y": lambda x, y: x * y,
    "x // y": lambda x, y: y and x // y, "x % y": lambda x, y: y and x % y,
    "fmod(x, y)": lambda x, y: y and abs(x) % abs(y) * (1 if x > 0 else -1),
    "x ** (y & 7)": lambda x, y: x ** (y & 7), "minimum(x, y)": min, "maximum(x, y)": max,
    "x & y": lambda x, y: x & y, "x | y": lambda x, y: x | y, "x ^ y": lambda x, y: x ^ y,
    "x << y": lambda x, y: x << y if 0 <= y < 64 else 0,
    "x >> y": lambda x, y: x >> (y if 0 <= y < 64 else 64), "-x": lambda x, y: -x,
    "abs(x)": lambda x, y: abs(x), "sign(x)": lambda x, y: (x > 0) - (x < 0),
    "square(x) + floor(y)": lambda x, y: x * x + y,
    "where(x > y, clip(x, 1, 5), relu(y))": lambda x, y: min(max(x, 1), 5) if x > y else max(y, 0)}


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_integer_ops_are_exact_in_64_bits(dtype, device):
    x, y = integer_operands(dtype)
    flags = "--dtype", "u64", "--overflow", "wrap", "--device", device
    for text, got in evaluate_all(INTEGER_OPS, *flags, x=x, y=y):
        same(got, [INTEGER_OPS[text](int(a), int(b)) % 2 ** 64 for a, b in zip(x, y)], "u8", text)


REDUCTIONS = """sum prod mean var std min max argmin argmax any all count_nonzero norm nansum
    nanmean nanmin nanmax""".split()


def reduced(name, x, axis):
    """What the reduction should give, in the dtype that it should have."""
    in_floats = x.dtype.kind == "f" or name in ("mean", "var", "std", "norm", "nanmean")
    wide = x.astype("d" if in_floats else "u8" if x.dtype == "u8" else "i8")
    want = np.sqrt(np.sum(wide * wide, axis)) if name == "norm" else getattr(np, name)(wide, axis)
    if name in ("argmin", "argmax", "count_nonzero"):
        return want, "i8"
    if name in ("any", "all"):
        return want, "?"
    if name[-3:] in ("min", "max"):
        return want, x.dtype
    return want, "f4" if in_floats and x.dtype not in ("i4", "i8", "u8", "f8") else wide.dtype


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["bool", "u8", "i32", "i64", "u64", "f16", "f32", "f64"])
@pytest.mark.parametrize("axis, memory", [(None, "40K"), (0, "64M"), (2, "64M"), (1, "40K")])
def test_reductions(axis, memory, dtype, device):
    x = sample((5, 7, 70), NUMPY_DTYPES[dtype])
    if dtype[0] == "f":
        x[1, 2, 3] = x[4, :, 9] = np.nan
        x[2, 3, 40] = np.inf
    calls = [f"{name}(x, {axis})" for name in REDUCTIONS]
    for name, (_, got) in zip(REDUCTIONS, evaluate_all(calls, "--device", device, "--mem", memory, x=x)):
        want, kind = reduced(name, x, axis)
        if got.dtype.kind == "f":
            close(got, want, kind, 1e-12 if kind == "d" else 4e-7, 1e-37, name)
        else:
            same(got, want, kind, name)


@pytest.mark.parametrize("memory", ["16K", "256M"])
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(axis, memory, device):
    x = sample((70, 900)) * 20
    shifted = x.astype("d") - x.max(axis, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    flags = "--device", device, "--mem", memory
    close(evaluate(f"softmax(x, {axis})", *flags, x=x), np.exp(logs), "f4", 2e-5, 1e-30)
    close(evaluate(f"log_softmax(x, axis={axis})", *flags, x=x), logs, "f4")


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1", "u1", "i2", "i8"])
@pytest.mark.parametrize("left, right", [
    ((37,), (37,)), ((70, 37), (37,)), ((37,), (37, 70)), ((130, 67), (67, 150)),
    ((3, 1, 5, 9), (4, 9, 6)), ((20, 3000), (3000, 24)), ((4, 0), (0, 3)), ((5, 1), (1, 5))])
def test_matmul(left, right, dtype, device):
    a, b = sample(left, dtype, 1), sample(right, dtype, 2)
    for expression, stored in ("a @ b", b), ("a @ b.T", b.T.copy()):
        got = evaluate(expression, "--device", device, a=np.asfortranarray(a), b=stored)
        if dtype[0] == "f":
            tolerance = {"f2": 1e-3, "f4": 1e-5, "f8": 1e-13}[dtype]
            close(got, a.astype("d") @ b.astype("d"), dtype, tolerance, tolerance * left[-1] ** 0.5)
        else:
            same(got, a.astype("i8") @ b.astype("i8"), "i4" if dtype[1] == "1" else "i8")


@pytest.mark.parametrize("blas", ["", "libopenblas.so.0", "absent.so"])
def test_large_matmul_with_and_without_openblas(blas):
    a, b = sample((1300, 1290), seed=1), sample((1290, 1310), seed=2)
    close(evaluate("a @ b", a=a, b=b, env={"TNSR_BLAS": blas}), a @ b, "f4", 1e-4, 1e-3)


def test_every_listed_function_is_tested_and_in_the_manual():
    listed = set(re.findall(r"^  (\w+)\(.*\)  ", run("run-op", "--list").stdout.decode(), re.M))
    page = read(f"{ROOT}/man/tnsr-expr.7").decode()
    assert len(listed) > 90 and all(f".It Li {name}(" in page for name in listed)
    assert set(FLOAT_UNARY) | set(FLOAT_BINARY) | set(REDUCTIONS) <= listed


@pytest.mark.parametrize("expression, left, right, dtype", [
    ("x + y", "u8", "i8", "i16"), ("x + y", "u32", "i8", "i64"), ("x + y", "f16", "i64", "f16"),
    ("x + bf16(y)", "f16", "f32", "f32"), ("x / y", "u16", "u8", "f32"),
    ("x / y", "i32", "u8", "f64"), ("x * 0.5", "i16", "u8", "f32"), ("x + y", "bool", "u8", "u8"),
    ("x + y", "bool", "bool", "i32"), ("x + 1", "bool", "u8", "i32"),
    ("x & y", "bool", "bool", "bool"), ("sqrt(x)", "bool", "u8", "f32"),
    ("u4(x) + i4(y)", "u8", "u8", "i16"), ("f8e4m3(x) * 2", "f32", "u8", "f32"),
    ("x * sqrt(2)", "f16", "u8", "f16"), ("x * where(y, 2, 3)", "u8", "bool", "u8"),
    ("x + [1]", "u8", "u8", "u8"), ("1 + 2", "u8", "u8", "i64"), ("[1, 2.5]", "u8", "u8", "f64"),
    ("sum(x)", "f16", "u8", "f32"), ("x * y", "c64", "f64", "c128"), ("abs(x)", "c64", "u8", "f32"),
    ("x + 1j", "f32", "u8", "c64"), ("softmax(x)", "f16", "u8", "f16")])
def test_result_dtypes(expression, left, right, dtype):
    got = evaluate(expression, x=np.ones(1, NUMPY_DTYPES[left]), y=np.ones(1, NUMPY_DTYPES[right]))
    assert got.dtype == NUMPY_DTYPES[dtype]


@pytest.mark.parametrize("expression, x, dtype, want", [
    ("x * 256 // 256", [255, 3], "u1", [255, 3]), ("(x[0] - x[1]) / 2", [1, 9], "u2", -4.0),
    ("~x", [0, 5], "u1", [255, 250]), ("~x", [0, 5], "i2", [-1, -6]),
    ("x == 0.1", [0.1, 0.2], "f2", [True, False]), ("x < 1e10", [65504], "f2", [True]),
    ("x > -1", [0, 2 ** 64 - 1], "u8", [True, True]), ("x - 1", [0], "u8", [2 ** 64 - 1]),
    ("i64(x[0]) - 1 < x", [0, 2 ** 63], "u8", [True, True]),
    ("x * 1e300 / 1e300", [3], "f4", [3]), ("x * 0 + 2 ** 63", [1], "u8", [2 ** 63]),
    ("x & (2 ** 64 - 1)", [5], "u8", [5]), ("x % -1", [-2 ** 31], "i4", [0]),
    ("x * 0", [math.nan], "f4", [math.nan]), ("-x ** 2", [3], "i4", [-9]),
    ("1 < x < 3", [1, 2, 3], "i4", [False, True, False]), ("2 ** -1 * x", [4], "f4", [2]),
    ("nan_to_num(x)", [math.nan, math.inf, -1], "f2", [0, 65504, -1]),
    ("clip(x, None, 2)", [1, 5], "i4", [1, 2]), ("x.sum(0)", [1, 5], "i4", 6),
    ("var(x, ddof=1)", [1, 2, 6], "f8", 7), ("bool(x)", [0, -0.0, 0.1], "f4", [0, 0, 1])])
def test_number_rules(expression, x, dtype, want, device):
    assert np.array_equal(evaluate(expression, "--device", device, x=np.array(x, dtype)), want,
                          equal_nan=True)


@pytest.mark.parametrize("value, source, dtype, saturated, wrapped", [
    (300, "i4", "u8", 255, 44), (-1, "i1", "u64", 0, 2 ** 64 - 1), (math.nan, "f4", "i32", 0, 0),
    (-129.5, "f4", "i8", -128, 127), (2.0 ** 63, "f8", "i64", 2 ** 63 - 1, -2 ** 63),
    (2 ** 64 - 1, "u8", "i64", 2 ** 63 - 1, -1), (70000, "f4", "f16", 65504, math.inf),
    (70000, "i4", "f16", 65504, math.inf), (9, "u1", "i4", 7, -7), (2, "f4", "nf4", 1, 1),
    (1e39, "f8", "f32", np.finfo("f4").max, math.inf), (math.inf, "f4", "f8e4m3", 448, math.nan),
    (-1, "f4", "f8e8m0", 2.0 ** -127, math.nan), (0, "f4", "f8e8m0", 2.0 ** -127, math.nan)])
def test_narrowing_is_checked(value, source, dtype, saturated, wrapped, device):
    np.save("x", np.array([1, value], source))
    words = "run-op", "-e", "x", "x=x.npy", "--dtype", dtype, "--device", device
    assert "--overflow" in fails(3, f"does not fit {dtype}", *words, "-o", "out.npy").text
    for mode, want in ("saturate", saturated), ("wrap", wrapped):
        narrowed = run(*words, "--overflow", mode).stdout
        wide = "f64" if dtype[0] in "fn" else dtype[0] + "64"
        same(result("convert", "-", "--dtype", wide, stdin=narrowed), [1, want], NUMPY_DTYPES[wide])


def test_refused_number_mixtures():
    np.save("u", np.ones(2, "u8"))
    np.save("i", np.array([1, -1]))
    operands = "u=u.npy", "i=i.npy", "-o", "out.npy"
    fails(2, "u64 and i64", "run-op", "-e", "u + i", *operands)
    fails(2, "negative integer power", "run-op", "-e", "i ** -1", *operands)
    fails(3, "negative power -1", "run-op", "-e", "i ** i", *operands)
    fails(2, "imaginary", "run-op", "-e", "f32(i * 1j)", *operands)
    fails(1, "inf", "run-op", "-e", "u / 0", "--check", "finite", *operands)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("expression", [
    "x + y", "x - 2", "x * y", "x / y", "abs(x)", "real(x) * imag(y)", "conj(x)", "x @ y.T",
    "sum(x, 0)", "mean(x)", "-x", "cumsum(x, 1)", "where(x == x, y, 0)"])
def test_complex(expression, dtype):
    x, y = sample((6, 9), dtype, 1), sample((6, 9), dtype, 2)
    want = eval(expression, vars(np), {"x": x, "y": y})
    close(evaluate(expression, x=x, y=y), want, want.dtype, *[1e-5 if dtype == "c8" else 1e-13] * 2)


@pytest.mark.parametrize("dtype, value, rows", [("u2", 65535, 32768), ("u2", 65535, 32769),
                                                ("i2", -32768, 65535), ("i2", -32768, 65537)])
def test_sums_on_both_sides_of_32_bits(dtype, value, rows, device):
    x = np.full((rows, 3), value, dtype)
    x[::7, 1] = 5
    for expression in "sum(x, 0)", "sum(x.T, 1) * 4", "sum(x, 0) / 3":
        same(evaluate(expression, "--device", device, "--mem", "64K", x=x),
             eval(expression, {"sum": np.sum, "x": np.int64(x)}))


@pytest.mark.parametrize("memory", ["2K", "256M"])
def test_topk_and_cumsum(memory):
    x = np.round(sample((9, 400)) * 5)
    x[2, ::2] = x[3] = np.nan
    x[4, 7] = -np.inf
    order = np.argsort(-x, axis=-1, kind="stable")
    for k in 0, 1, 7, 400:
        same(evaluate(f"argtopk(x, {k})", "--mem", memory, x=x), order[:, :k])
        same(evaluate(f"topk(x, {k})", "--mem", memory, x=x), np.take_along_axis(x, order, 1)[:, :k])
    for axis in 0, 1, None:
        same(evaluate(f"cumsum(x, {axis})", "--mem", memory, x=x), np.cumsum(x, axis))


@pytest.mark.threads
def test_threads_share_the_cumsum_of_one_row():
    x = sample(3000000, "i2")
    words = "run-op", "-e", "cumsum(x / 7 * 3)", "x=-", "--mem", "4M"
    assert len({run(*words, "--threads", n, stdin=npy_bytes(x)).stdout for n in (1, 2, 5)}) == 1
    same(evaluate("cumsum(x * 1)", "--mem", "4M", "--threads", 3, x=x), np.cumsum(x))
    same(result("run-op", "cumsum", "-", "--axis", 1, "--mem", "1M", "--threads", 3,
                stdin=npy_bytes(x.reshape(3, -1))), np.cumsum(x.reshape(3, -1), 1))


def test_functions_by_name():
    x = sample((4, 5))
    np.save("x", x)
    same(result("run-op", "sub", "-2.5", "x.npy"), np.float32(-2.5) - x)
    same(result("run-op", "max", "x.npy", "--axis", "0,1", "--keepdims"), x.max(keepdims=True))
    same(result("run-op", "--axis=-1", "argmin", "x.npy"), x.argmin(-1))
    same(result("run-op", "topk", "x.npy", "1"), x.max(-1, keepdims=True))
    same(result("run-op", "reshape", "x.npy", "2,-1"), x.reshape(2, -1))
    same(result("run-op", "f16", "x.npy"), x.astype("f2"))
