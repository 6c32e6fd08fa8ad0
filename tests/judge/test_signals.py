"""Fourier transforms beside NumPy's, and windows and filters beside SciPy's."""
import re

import numpy as np
import pytest
import scipy.fft
from scipy import ndimage
from support import close, evaluate, evaluate_all, fails, hollow, peak_mib, run, same, sample
from typed import agree, whole_numbers

SCIPY = {"ndimage": ndimage, "scipy": scipy}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("lengths",
                         [range(1, 70), [97, 121, 243, 256, 360, 509, 1000, 1024, 2310, 4099, 8192],
                          [8193, 16384, 16411, 2 * 16411, 30030, 1 << 16, 3 * 16411]])
def test_any_length_is_as_accurate_as_scipys(lengths, dtype):
    z = sample((3, max(lengths)), dtype)
    np.save("z", z)
    lines = [f"{name}({x}[:, :{n}], {n})" for n in lengths
             for name, x in [("fft", "z"), ("ifft", "z"), ("rfft", "z.real"), ("irfft", "z")]]
    run("run-op", "-e", ", ".join(lines), "z=z.npy", "-o", "all.npz")
    results = np.load("all.npz")
    for number, line in enumerate(lines):
        exact = eval("scipy.fft." + line, SCIPY, {"z": z.astype(np.clongdouble)})
        got, theirs = results[str(number)], eval("scipy.fft." + line, SCIPY, {"z": z})
        assert (got.dtype, got.shape) == (theirs.dtype, theirs.shape), line
        error, bound = (np.linalg.norm(y - exact) / np.linalg.norm(exact) for y in (got, theirs))
        assert error <= 2 * bound + np.finfo(dtype).eps, line


@pytest.mark.parametrize("seed", range(12))
def test_transforms_at_random(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 12, 17, 20] + [0] * (seed == 5) * 3, rng.integers(2, 5))
    x = sample(shape, ["f4", "c8", "f8", "c16", "i4", "f2"][seed % 6], seed)
    lines = []
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        operand = "x.real" if name in ("rfft", "ihfft") else "x"
        norm = rng.choice(["None", "'ortho'", "'forward'", "'backward'"])
        axes = rng.permutation(x.ndim)[:rng.integers(1, 4)].tolist()
        lines += [f"np.fft.{name}({operand}, {rng.choice(['None', 3, 16])}, {axes[0] - x.ndim}, {norm})",
                  f"scipy.fft.{name}2({operand}, norm={norm})", f"scipy.fft.{name}n({operand}, axes={axes})",
                  f"scipy.fft.{name}n({operand}, {rng.integers(2, 20, len(axes)).tolist()}, {axes}, {norm})"]
    # From one element, SciPy makes one, where NumPy refuses.
    lines = [line for line in lines if not (1 in shape and re.match(r"scipy.fft.(irfft|hfft)", line))]
    lines += ["np.fft.fftshift(x), np.fft.ifftshift(x, -1), np.fft.fftfreq(7, 0.1), np.fft.rfftfreq(8, d=2)"]
    assert agree(lines, "--mem", rng.choice(["64K", "256M"]), names=SCIPY, x=x,
                 may_raise=ValueError, piped="x" if seed % 3 == 0 else None) > 2


@pytest.mark.slow
@pytest.mark.plain
def test_a_volume_and_a_spectrogram_are_never_held():
    x = sample((128, 256, 256))
    np.save("x", x)
    assert peak_mib("run-op", "-e", "abs(rfftn(x))", "x=x.npy", "--mem", "8M", "-o", "y.npy") < 30
    np.testing.assert_allclose(np.load("y.npy"), abs(scipy.fft.rfftn(x)), atol=0.02)
    line = "abs(rfft(sliding_window_view(s, 1024)[::256] * hanning(1024)))"
    assert b"passes: 1" in run("run-op", "-e", line, hollow("s", 1 << 24), "--explain", "-o", "y.npy").stdout
    s = x.ravel()[:100_000]
    frames = np.lib.stride_tricks.sliding_window_view(s, 1024)[::256] * np.hanning(1024)
    got = evaluate(line, s=s)
    assert got.dtype == "f4"
    np.testing.assert_allclose(got, abs(np.fft.rfft(frames)), atol=1e-4)


def test_what_a_transform_refuses():
    np.save("x", np.zeros((2, 1), "c8"))
    for line, fragment in [("fft(x, 0)", "number of points"), ("irfft(x)", "number of points"),
                           ("rfft(x)", "complex"), ("fft(x, norm='both')", "ortho"),
                           ("fft(x, axis=2)", "axis 2")]:
        fails(2, fragment, "run-op", "-e", line, "x=x.npy")
    fails(3, "must hold", "run-op", "-e", "fft(x, 2 ** 40)[0, 0]", "x=x.npy")


def judge_filters(seed, device):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 8, 31, 70], rng.integers(1, 4))
    dtype = ["f4", "f8", "u1", "i8", "i2"][seed % 5]
    x = whole_numbers(rng, shape, dtype) + (rng.random(shape).astype(dtype) if dtype[0] == "f" else 0)
    sizes = [int(rng.integers(1, min(2 * n, 9) + 1)) for n in shape]
    origins = [int(rng.integers(-(n // 2), (n + 1) // 2)) for n in sizes]
    edges = f"mode='{['reflect', 'constant', 'nearest', 'mirror', 'wrap'][seed // 4]}', cval=2"
    # SciPy cuts an integer's mean down to an integer.
    real = "x" if dtype[0] == "f" else "x.astype('f4')"
    lines = [f"scipy.ndimage.uniform_filter({real}, {sizes}, {edges}, origin={origins})",
             f"ndimage.gaussian_filter({real}, {rng.choice([0, 0.5, 2], len(shape)).tolist()}, {edges})",
             f"ndimage.gaussian_filter({real}, 1.5, {rng.integers(0, 4, len(shape)).tolist()}, truncate=3)",
             *(f"ndimage.{name}_filter(x, {sizes}, {edges}, origin={origins})"
               for name in ["minimum", "maximum"] + ["median"] * (device == "cpu"))]
    agree(lines, "--device", device, "--mem", rng.choice(["64K", "256M"]), names=SCIPY, same_dtype=True,
          x=x.astype(dtype), piped="x" if seed % 3 == 0 else None)
    got = evaluate("uniform_filter(x, 3, axes=-1) + gaussian_filter(x, 1, axes=[0])", x=x.astype(dtype))
    np.testing.assert_allclose(got, ndimage.uniform_filter1d(x * 1.0, 3) + ndimage.gaussian_filter1d(x * 1.0,
                                                                                                     1, 0),
                               atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_filters_at_random(seed):
    judge_filters(seed, "cpu")


@pytest.mark.parametrize("seed", [0, 12])
def test_filters_on_any_device(seed, device):
    judge_filters(seed, device)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_folds_of_windows_at_random(seed):
    rng = np.random.default_rng(seed)
    shape = [(70_001,), (300, 411), (40, 50, 37), (9000, 3)][seed % 4]
    x = whole_numbers(rng, shape, ["f4", "u1", "f8", "i8"][seed // 4])
    if x.dtype.kind == "f":
        x.flat[rng.integers(0, x.size, 4)] = [np.nan, np.inf, -np.inf, 1e30]
    lines = []
    for _ in range(4):
        axes = rng.permutation(x.ndim)[:rng.integers(1, 3)].tolist()
        widths = [int(rng.integers(1, min(shape[k], [90, 20, 12][x.ndim - 1]) + 1)) for k in axes]
        part = ", ".join(rng.choice([":", ":", "::2", "1:", "::-1", "-1:", "::7"], x.ndim))
        start = f"w = np.lib.stride_tricks.sliding_window_view(x, {widths}, {axes})[{part}]; "
        last = tuple(range(-len(axes), 0))
        lines += [start + f"w.sum({last}), w.mean({last}), w.min({last}), w.max({last}, keepdims=True)",
                  start + f"np.nanmean(w, {last}), (w > 3).any({last}), w[..., 1:].sum(-1), w.max((0, -1))"]
    assert agree(lines, "--mem", rng.choice(["256K", "256M"]), x=x, may_raise=ValueError,
                 piped="x" if seed % 5 == 0 else None) >= 4


def test_a_huge_box():
    agree("ndimage.uniform_filter(x, (751, 700)), ndimage.maximum_filter(x, (751, 700))", names=SCIPY,
          same_dtype=True, x=sample((800, 720)))


def test_a_wild_value_spoils_only_the_windows_that_hold_it():
    x = sample((90, 3000))
    clean = {line: evaluate(line, x=x) for line in ("uniform_filter(x, 15)", "gaussian_filter(x, 1.75)",
                                                    "median_filter(x, 15)", "maximum_filter(x, 15)")}
    near = np.zeros(x.shape, bool)
    for column, wild in [(100, np.nan), (900, np.inf), (2000, 1e30)]:
        x[40, column], near[33:48, column - 7:column + 8] = wild, True
    for line, want in clean.items():
        got = evaluate(line, x=x)
        same(got[~near], want[~near], about=line)
        assert np.isnan(got[33:48, 93:108]).all(), line


def test_a_box_is_one_moving_sum_however_it_is_written():
    for line in ("uniform_filter(x, 301)", "mean(sliding_window_view(pad(x, 15, 'edge'), [31, 31]), [2, 3])"):
        plan = run("run-op", "-e", line, hollow("x", 4096, 4096), "--explain", "-o", "y.npy").stdout
        assert b"moving mean" in plan and plan.count(b"pass ") == 1, plan


@pytest.mark.plain
@pytest.mark.parametrize("line, shape", [("mean(sliding_window_view(x, 44100)[::22050], 1)", (2_000_000,)),
                                         ("std(sliding_window_view(x, 44100, 0)[::22050], -1)",
                                          (1_000_000, 2)),
                                         ("resample(x, 1000)", (5_000_000,))])
def test_wide_windows_far_apart_are_read_in_long_runs(line, shape):
    def reads():
        with open("/proc/self/io") as counts:
            return int(dict(map(str.split, counts))["syscr:"])
    operand, before = hollow("x", *shape), reads()
    run("run-op", "-e", line, operand, "-o", "y.npy")
    assert reads() - before < 5000


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(60, 700, 3), (60, 1500), (2, 50, 300, 2, 2)])
def test_boxes_of_every_width_over_long_rows(shape, dtype):
    """Each number of terms has a loop of its own, and a pixel's colours are filtered as one run."""
    x, axes = sample(shape, dtype), [0, 1] if len(shape) < 5 else [1, 2]
    boxes = [(1, 2), (2, 1), (3, 4), (4, 3), (5, 6), (6, 7), (7, 5), (8, 31), (9, 1), (31, 256), (1, 191)]
    texts = [f"uniform_filter(x, {box}, axes={axes})" for box in boxes]
    for box, (text, got) in zip(boxes, evaluate_all(texts, x=x)):
        sizes = [dict(zip(axes, box)).get(axis, 1) for axis in range(x.ndim)]
        close(got, ndimage.uniform_filter(x.astype("f8"), sizes), dtype, 1e-7, 1e-12, text)
