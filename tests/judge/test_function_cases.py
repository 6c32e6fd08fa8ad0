"""What the random calls of test_functions.py do not reach: errors, sizes, pictures and commands."""
import os
import random

import h5py
import numpy as np
import pytest
from PIL import Image
from support import (OTHER_BITS, close, evaluate, fails, npy_bytes, peak_mib, result, run, same, sample,
                     sample_of)


@pytest.mark.parametrize("method", ["linear", "cubic"])
def test_resample_as_pillow_does(method, device):
    pick = random.Random(0).choice
    for seed in range(30 if device == "cpu" else 3):
        rows, columns, *size = (pick([1, 2, 5, 16, 37, 64, 301]) for _ in range(4))
        x = sample((rows, columns), seed=seed)
        want = Image.fromarray(x).resize(size[::-1], Image.BICUBIC if method == "cubic" else Image.BILINEAR)
        got = evaluate(f"resample(x, {size}, method='{method}')", "--device", device,
                       "--mem", pick(["64K", "256M"]), x=x)
        close(got, np.asarray(want), "f4", 1e-5, 1e-5)


@pytest.mark.parametrize("length", [40, 400])
def test_resample_spreads_nan_only_to_its_neighbours(length):
    x = np.ones(length)
    x[-1] = np.nan
    close(evaluate("resample(x, [10])", x=x), [1] * 9 + [np.nan], "f8", 1e-12, 0)


def test_resample_nearest_keeps_the_dtype(device):
    x = sample((37, 10, 3), "u1")
    rows, columns = ((2 * np.arange(m) + 1) * n // (2 * m) for m, n in [(16, 37), (23, 10)])
    same(evaluate("resample(x, [16, 23], [0, 1], 'nearest')", "--device", device, x=x), x[rows][:, columns])


@pytest.mark.parametrize("dtype", OTHER_BITS)
def test_view_gives_the_bytes_of_a_raw_file(dtype, device):
    x = sample_of(dtype, (3, 96))
    words = evaluate("view(x, 'i32')", "--device", device, x=x)
    assert words.tobytes() == run("convert", "x.npy", "--to", "raw").stdout
    assert evaluate(f"view(w, '{dtype}')", "--device", device, w=words).tobytes() == x.tobytes()


@pytest.mark.parametrize("text, spot, fragment", [
    ("pad(x, 1, 'mirror')", "'mirror'", "reflect"), ("pad(x, -1)", "-1", "negative"),
    ("flip(x, 2)", "2", "axis 2"), ("sort(x, axis=-3)", "axis", "axis -3"),
    ("quantile(x, 1.5)", "1.5", "from 0 to 1"), ("x[[0, 0, 0], [1, 1]]", "[1, 1]", "do not broadcast"),
    ("x[0, x[0] / 2]", "x[0] /", "whole number"), ("x[x[0] > 0]", "x[0] >", "does not fit"),
    ("sliding_window_view(x, [3, 3])", "[3, 3]", "does not fit"), ("view(x, 'f33')", "'f33'", "f33"),
    ("einsum('ij,ij->k', x, x)", "'ij,", "k"), ("einsum('ij,jk', x, x)", "'ij,", "'j'"),
    ("squeeze(x, 0)", "0", "extent"), ("histogram(x, 0)", "0", "at least 1"),
    ("repeat(x, 1.5)", "1.5", "whole number"), ("1 + bincount(x)", "x)", "vector of integers"),
    ("resample(x, [0, 2])", "[0, 2]", "cannot become"), ("stack([x, x.T])", "[x,", "shape"),
    ("average(x, 0, [1, 2, 3, 4])", "[1, 2, 3, 4]", "weights"), ("arange(1, 5, 0)", "0", "step")])
def test_a_bad_argument_is_pointed_at(text, spot, fragment):
    np.save("x", sample((2, 3)))
    lines = fails(2, fragment, "run-op", "-e", text, "x=x.npy").text.splitlines()
    assert lines[1].strip() == text and lines[1][lines[2].index("^"):].startswith(spot), lines


def test_values_that_a_function_cannot_take(device):
    np.save("x", np.array([[1, np.nan], [2, np.nan], [3, np.nan]]))
    np.save("i", np.array([0, -3, 3, 9], "i1"))
    for text, fragment in [("x[i]", "index 3"), ("take(x, -7)", "index -7"), ("x[:, [0, 2]]", "index 2"),
                           ("take_along_axis(x, i[:, None], 0)", "index 3"), ("nanargmin(x, 0)", "NaN"),
                           ("average(i, weights=i * 0)", "zero"), *[("bincount(i)", "negative")][
                               :device == "cpu"]]:
        fails(3, fragment, "run-op", "-e", text, "x=x.npy", "i=i.npy", "-o", "out.npy", "--device", device)


def test_lists_in_a_ref():
    x = sample((5, 6))
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(2, 2))
    same(result("convert", "x.h5:x[:,[4,0,-1]]"), x[:, [4, 0, -1]])
    same(result("convert", "-[[3, 3], 1:]", stdin=npy_bytes(x)), x[[3, 3], 1:])
    same(result("convert", "x.h5[[1]]"), x[[1]])
    fails(3, "index 5", "convert", "x.h5:x[[0,5]]")


def test_properties_and_literals():
    x = sample((4, 6), "f2")
    same(evaluate("reshape(x, [x.shape[0], -1, x.ndim]) + zeros(2)", x=x), x.reshape(4, 3, 2))
    same(evaluate("x[x.shape[0] - 1, :x.size // 8]", x=x), x[3, :3])
    same(evaluate("sort = x[(1, 2)]; sort + ones(1) * sort([0, -1])[1]", x=x), x[1, 2:3])
    same(evaluate("arange(10**15)[-2:] + eye(10**8)[5, 5]"), [10**15 - 1, 10**15], "f8")
    same(evaluate("quantile(x, [0, 0.5, 1])", x=np.array([1, np.inf])), [1, np.inf, np.inf])
    same(evaluate("median(x, 0)", x=np.zeros((0, 2))), [np.nan, np.nan])


def test_functions_by_name():
    np.save("x", x := sample((4, 6)))
    same(result("run-op", "median", "x.npy", "--axis", 0, "--keepdims"), np.median(x, 0, keepdims=True))
    same(result("run-op", "pad", "x.npy", 2, "edge"), np.pad(x, 2, "edge"))
    same(result("run-op", "stack", *["x.npy"] * 7, "--axis", -1), np.stack([x] * 7, -1))
    same(result("run-op", "take", "x.npy", "[3,0]", "--axis", 1), x[:, [3, 0]])
    same(result("run-op", "view", "x.npy", "u16"), x.view("u2"))
    close(result("run-op", "einsum", "ij,kj->ik", "x.npy", "x.npy"), x @ x.T, "f4")


def test_shapes_that_depend_on_the_data():
    a, b = sample(50), sample((9, 9), seed=1)
    np.savez("m", a=a, b=b)
    run("run-op", "--each", "-e", "sort(w[w > 0])", "w=m.npz", "-o", "out.npz")
    same(np.load("out.npz")["b"], np.sort(b[b > 0]))
    same(result("run-op", "-e", "x[x > 0][-3:] * unique(x > 0).size", "x=-", stdin=npy_bytes(a)),
         a[a > 0][-3:] * 2)
    plan = run("run-op", "-e", "sum(x[x > 0])", "x=m.npz:a", "--explain", "-o", "none.npy").stdout
    assert b"the plan stops here" in plan and b"a mask" in plan and not os.path.exists("none.npy")


@pytest.mark.vulkan
def test_what_stays_on_the_cpu_says_so():
    np.save("x", sample(99999))
    for text in "sort(x[:9])", "median(x)", "histogram(x, 4, [0, 1])", "cumprod(x)":
        fails(4, "only on the CPU", "run-op", "-e", text, "x=x.npy", "--device", "vulkan", "--mem", "1M")


def test_products_take_a_sensible_order():
    n = 20000
    a, b, v = sample((n, 2)), sample((2, n), seed=1), sample(n, seed=2)
    close(evaluate("einsum('ij,jk,k', a, b, v)", a=a, b=b, v=v), a @ (b.astype("d") @ v), "f4", 1e-4, 1e-2)
    plan = run("run-op", "einsum", "ij,jk,k", "a.npy", "b.npy", "v.npy", "--explain").stdout.decode()
    assert "matmul" in plan and f"{n},{n}" not in plan.replace(" ", "").replace("x", ",")


def crowded(kind, count):
    rng = np.random.default_rng(0)
    return {"constant": lambda: np.full(count, -2.5, "f4"),
            "outlier": lambda: np.append(1 + rng.random(count) * 1e-9, [1e300, np.nan]),
            "mostly zero": lambda: np.where(rng.random(count) < 0.9, 0, sample(count, "i8")),
            "powers": lambda: 2 ** rng.integers(0, 64, count).astype("u8"),
            "falling": lambda: np.arange(count, 0, -1, "i4"),
            "bytes": lambda: sample(count, "i1")}[kind]()


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["constant", "outlier", "mostly zero", "powers", "falling", "bytes"])
def test_order_of_far_more_than_memory(kind):
    x = crowded(kind, 300000)
    flags = "--mem", "128K", "--threads", 3
    same(evaluate("sort(x)", *flags, x=x), np.sort(x))
    same(result("run-op", "argsort", "-", *flags, stdin=npy_bytes(x)), np.argsort(x, kind="stable"))
    same(evaluate("unique(x)", *flags, x=x), np.unique(x))
    got = evaluate("nanquantile(x, [0, 0.3, 0.5, 0.97])", *flags, x=x)
    close(got, np.nanquantile(x.astype("d"), [0, 0.3, 0.5, 0.97]), got.dtype, 1e-15, 0)


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("text", [
    "sort(x, None)[::999]", "median(x, 0)", "quantile(x, [0.01, 0.5])", "sum(x[x > 0])", "histogram(x, 256)",
    "max(x[arange(x.shape[0]) * 7 % x.shape[0]])",
    "max(mean(sliding_window_view(pad(x, 2, 'edge'), [5, 5]), [2, 3]))"])
def test_memory_does_not_grow(text):
    run("create", "normal", "--shape", "16384,1024", "-o", "x.npy")
    assert peak_mib("run-op", "-e", text, "x=x.npy", "--mem", "8M", "--threads", 2, "-o", "out.npy") < 24


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_beside_a_histograms_edges(dtype):
    for bins, low, high in (256, -4, 4), (1000, 0.1, 0.7), (7, 1000.1, 1000.2), (33, -1e30, 1e-3):
        edges = np.linspace(low, high, bins + 1).astype(dtype)
        near = np.concatenate([edges, np.nextafter(edges, -edges - 1e4), np.nextafter(edges, edges * 2)])
        # Each has a batch to itself.
        x = np.pad(near[:, None], [(0, 0), (0, 255)], constant_values=np.nan)
        same(evaluate(f"histogram(x, {bins}, [{low}, {high}])", x=x), np.histogram(near, edges)[0])


def test_bins_and_range_of_a_histogram():
    np.save("x", x := np.append(sample(1000), np.float32([1e6, np.nan])))
    for flag, ends in ("-1,2", (-1, 2)), ("1%,99%", np.nanpercentile(x, [1, 99])):
        lines = run("show", "x.npy", "--hist", "--bins", 7, f"--range={flag}").stdout.decode().splitlines()
        counts = np.histogram(x[:-1], 7, ends)[0]
        assert all(str(count) in line.split() for count, line in zip(counts, lines)), lines
        assert f"not drawn: {1001 - counts.sum()} outside the range" in lines
    for flag in "2,1", "1", "1%,101%", "nan,1":
        fails(2, "--range", "show", "x.npy", "--hist", "--range", flag)
    fails(2, "--bins goes with", "show", "x.npy", "--bins", 3)
    fails(2, "for pictures", "convert", "x.npy", "--range", "0,1", "-o", "y.npy")


def test_a_hot_pixel_does_not_flatten_a_picture():
    x = np.arange(101, dtype="f4").clip(1, 99)[None]
    np.save("clean", x)
    x[0, -1] = 1e9
    np.save("hot", x)
    run("convert", "clean.npy", "-o", "clean.png")
    for flag in "1,99", "1%,99%":
        run("convert", "hot.npy", "--range", flag, "-o", "hot.png")
        same(np.asarray(Image.open("hot.png")), np.asarray(Image.open("clean.png")))
        assert run("show", "hot.npy", "--heatmap", "--range", flag).stdout == \
            run("show", "clean.npy", "--heatmap").stdout
