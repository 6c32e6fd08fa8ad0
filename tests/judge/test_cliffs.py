"""Work that is easy to do a few bytes at a time: its results, and the system calls that it makes."""
import re
import subprocess

import h5py
import numpy as np
import pytest
from fields import field, load, save
from support import (TNSR, close, evaluate, evaluate_all, fails, peak_mib, read, result, run, same, sample,
                     write)


def count_calls(*words):
    subprocess.run(["strace", "-fco", "calls", "-e", "pread64,pwrite64", TNSR, *map(str, words)], check=True)
    return int(read("calls").decode().splitlines()[-1].split()[3])


SHORT_RUNS = {
    "stack([x.sum(1), x.max(1)], 1)": lambda x: np.stack([x.sum(1), x.max(1)], 1),
    "stack([x.sum(1), x.max(1)], 1).ravel() * 2": lambda x: np.stack([x.sum(1), x.max(1)], 1).ravel() * 2,
    "concat([sort(x), stack([x.min(1), x.max(1)], 1)], 1)":
        lambda x: np.column_stack([np.sort(x), x.min(1), x.max(1)]),
    "concat([x[:9, :2], stack([x.min(1), x.max(1)], 1)])":
        lambda x: np.concatenate([x[:9, :2], np.stack([x.min(1), x.max(1)], 1)]),
    "sort(x, 0)": lambda x: np.sort(x, 0),
    "sort(x.reshape(-1, 4, 6), 0)[::-1]": lambda x: np.sort(x.reshape(-1, 4, 6), 0)[::-1],
    "abs(fft(x, axis=0))": lambda x: abs(np.fft.fft(x, axis=0))}


@pytest.mark.parametrize("text", SHORT_RUNS)
@pytest.mark.parametrize("output", ["o.npy", "o.h5 --compress lzf"])
def test_narrow_columns_are_written_in_long_runs(text, output):
    x = sample((16384, 24))
    np.save("x", x)
    words = "run-op", "-e", text, "x=x.npy", "--mem", "4M", "-o", *output.split()
    run(*words)
    close(result("convert", output.split()[0]), SHORT_RUNS[text](x), "f4", 1e-4, 1e-3)


@pytest.mark.plain
@pytest.mark.parametrize("text", SHORT_RUNS)
def test_narrow_columns_take_few_system_calls(text):
    np.save("x", sample((16384, 24)))
    assert count_calls("run-op", "-e", text, "x=x.npy", "--mem", "8M", "-o", "o.npy") < 3000


@pytest.mark.parametrize("dtypes",
                         [("f4", "f4"), ("f4", "f8"), ("i4", "u1"), ("i8", "f4"), ("u8", "u8"), ("i1", "i8")],
                         ids="-".join)
@pytest.mark.parametrize("count, memory", [(5, "256M"), (1000, "256M"), (300_001, "1M")])
def test_many_values_are_searched_for(dtypes, count, memory):
    table, values = sample(count, dtypes[0]), sample((50, 100), dtypes[1], 1)
    if dtypes[0] == "i8":
        table %= 5
    values.flat[:count:7] = table[:5000:7]
    if table.dtype.kind == "f":
        table[:3] = values[1, :3] = np.nan, np.inf, -0.
        values[2, :2] = 0, -np.inf
    table.sort()
    texts = [f"searchsorted(t, v, '{side}')" for side in ("left", "right")]
    for (_, got), side in zip(evaluate_all(texts, "--mem", memory, t=table, v=values), ("left", "right")):
        same(got, np.searchsorted(table, values, side))


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "i4", "f8", "c16"])
def test_a_vector_is_looked_up_all_over(dtype):
    table, at = sample(300, dtype), np.random.default_rng(0).integers(-300, 300, (70, 90), "i2")
    for text, got in evaluate_all(["t[i]", "t[i].T[::-2]", "t[::-1][i[:, None]]", "t[i][5]"], t=table, i=at):
        same(got, eval(text, {"t": table, "i": at}), about=text)
    assert "out of range" in run("run-op", "-e", "t[:299][i]", "t=t.npy", "i=i.npy", code=3).text


@pytest.mark.parametrize("order", ["random", "rising", "few"])
@pytest.mark.parametrize("k", [1, 9, 5000, 199_999])
def test_top_k_of_any_size(order, k):
    x = sample((2, 200_000))
    x = {"random": x, "rising": np.sort(x), "few": np.where(x > 2, np.nan, x.round())}[order]
    want = np.argsort(-x, kind="stable")[:, :k]
    (_, places), (_, values) = evaluate_all([f"argtopk(x, {k})", f"topk(x, {k})"], x=x)
    same(places, want)
    same(values, np.take_along_axis(x, want, 1))


@pytest.mark.parametrize("shape", [(3, 8), (2, 70_000), (80_000,)], ids=str)
def test_views_of_other_sizes(shape):
    x = sample(shape, "u4")
    texts = ["x.view(np.uint8)", "x.view(np.int64)", "x.view(np.int16)[..., 3::5].T",
             "x.view(np.uint8).view(np.int32)"]
    for text, got in evaluate_all(texts, x=x):
        same(got, eval(text), about=text)
    same(evaluate("broadcast_to(x[..., :1], x.shape).view(np.uint8)", x=x), (x[..., :1] + 0 * x).view("u1"))


GATHERS = {
    "pad(x, 2)": lambda x, i: np.pad(x, 2),
    "pad(x, 3, 'reflect')": lambda x, i: np.pad(x, 3, "reflect"),
    "roll(x, 5, 0)": lambda x, i: np.roll(x, 5, 0),
    "median(sliding_window_view(x, 3, 0), -1)":
        lambda x, i: np.median(np.lib.stride_tricks.sliding_window_view(x, 3, 0), -1),
    "x[i]": lambda x, i: x[i],
    "x[:, i % 200]": lambda x, i: x[:, i % 200],
    "x[x[:, 0] > 0]": lambda x, i: x[x[:, 0] > 0]}


@pytest.mark.parametrize("text", GATHERS)
def test_a_gather_reads_chunks_where_they_lie(text):
    x, at = sample((3000, 200)), np.random.default_rng(0).integers(0, 3000, 700)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(64, 32), compression="gzip", compression_opts=1)
    np.save("i", at)
    operands = ["x=x.h5", *["i=i.npy"] * bool(re.search(r"\bi\b", text))]
    told = run("run-op", "-e", text, *operands, "-v", "-o", "o.npy", warns=True).text
    same(np.load("o.npy"), GATHERS[text](x, at))
    assert "a gather from x.h5" in told


def test_thousands_of_columns_by_name():
    x = sample((3, 4000), "i2")
    write("t.csv", "\n".join(",".join(map(str, row)) for row in [[f"c{i}" for i in range(4000)], *x]))
    same(result("convert", "t.csv:" + ",".join(f"c{i}" for i in range(3999, 0, -2))), x[:, ::-2], "i8")


@pytest.mark.plain
def test_many_variables_take_little_memory_as_netcdf():
    np.savez("m", **{f"a{i}": np.zeros((8, 8), "f4") for i in range(1500)})
    assert peak_mib("convert", "m.npz", "-o", "m.nc") < peak_mib("convert", "m.npz", "-o", "m.h5") + 48


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4"])
def test_values_that_lie_close_together_are_searched_for(dtype):
    """Close integers have their answers listed, and rising values meet only a part of the table."""
    low = np.iinfo(dtype).min if dtype == "i8" else -700
    table = (np.sort(sample(900, "u2") % 1500).astype("i8") + low).astype(dtype)
    values = (np.arange(40_000) // 20 + (low if dtype == "i8" else low - 200)).astype(dtype)
    values[::3001] = np.nan if dtype == "f4" else np.iinfo(dtype).max
    values[1024] = np.nan if dtype == "f4" else np.iinfo(dtype).min
    texts = ["searchsorted(t, v)", "searchsorted(t, v, 'right')", "isin(v, t)",
             "searchsorted(t[::150], v)", "searchsorted(t[:9].repeat(3), v, 'right')"]
    for text, got in evaluate_all(texts, t=table, v=values):
        same(got, eval(text, vars(np), {"t": table, "v": values}), about=text)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u8", "?"])
def test_a_partition_near_an_end_needs_no_sort(dtype):
    x = sample((3, 2000, 2), dtype)
    if x.dtype.kind == "f":
        x[0, ::3], x[0, 1::500], x[0, 2::700] = np.nan, np.inf, -np.inf
        x[1, :, 0], x[1, 7:9, 0], x[1, :, 1], x[1, 5, 1] = np.nan, np.inf, -np.inf, np.nan
        x[2, 9, 0], x[2, 3, 0], x[2, 1, 0] = np.nan, np.inf, np.finfo(dtype).max
    cases = [(0, 1), (20, 1), (-1, 1), ([-3, 1980], -2), ([2, -2], 1), (900, 1), (5, None), (-40, None)]
    texts = [f"{name}(x, {kth}, {axis})" for kth, axis in cases for name in ("argpartition", "partition")]
    for (kth, axis), (text, got) in zip(np.repeat(np.array(cases, object), 2, 0), evaluate_all(texts, x=x)):
        rows, parted = (np.moveaxis(own, axis, 0) if axis else own.ravel() for own in (x, got))
        rising = np.sort(rows, 0)
        if text.startswith("arg"):
            same(np.sort(parted, 0).T, np.broadcast_to(np.arange(len(rows)), rows.T.shape), about=text)
            parted = np.take_along_axis(rows, parted, 0)
        same(np.sort(parted, 0), rising, about=text)
        for k in np.ravel(kth):
            same(parted[k], rising[k], about=text)
            same(np.sort(parted[:k], 0), rising[:k], about=text)
    plan = run("run-op", "-e", "argpartition(x, -10, 1)[:, -10:]", "x=x.npy", "--explain").stdout
    passes_over_x = b"".join(own for own in re.split(rb"(?m)^pass ", plan) if b"x.npy" in own)
    assert b"argtopk" in passes_over_x and b"argsort" not in passes_over_x


def test_a_partition_keeps_the_axes_that_a_sort_does():
    ref = "x=" + save(field(sample((2000, 3)), t=np.arange(2000.), y=[1., 2, 3]), "x.nc")
    run("run-op", "-e", "{'a': argsort(x, 't'), 'b': argpartition(x, 1, 't'), 'c': sort(x, 't'), "
        "'d': partition(x, 1, 't')}", ref + ":v", "-o", "o.nc")
    got = load("o.nc")
    assert got.a.dims == got.b.dims == got.d.dims == ("t", "y") and list(got.coords) == ["y"]
    same(got.a.values[:2], got.b.values[:2])
    same(got.c.values[:2], got.d.values[:2])


def test_a_partition_of_a_pipe_in_little_memory():
    x = sample((300, 2048), "i2") // 64
    np.save("x.npy", x)
    got = result("run-op", "-e", "partition(x, 30)", "x=-", "--mem", "200K", stdin=read("x.npy"))
    same(got[:, :31], np.sort(x)[:, :31])
    same(np.sort(got), np.sort(x))


def test_a_computed_table_is_looked_up_without_storing_the_indices():
    text = "c = cumsum(bincount(u.ravel())); (c * 255 // c[-1])[u]"
    u = sample((2, 1000, 1000), "u1") // 3
    counts = [np.cumsum(np.bincount(own.ravel())) for own in u]
    want = [(c * 255 // c[-1])[own] for c, own in zip(counts, u)]
    np.savez("u.npz", a=u[0], b=u[1])
    np.save("u.npy", u[0])
    plan = run("run-op", "-e", "cumsum(u.mean(0))[u]", "u=u.npy", "--mem", "1M", "--explain").stdout
    assert b"take" in plan and b"a temporary file" not in plan
    same(result("run-op", "-e", text, "u=-", stdin=read("u.npy")), want[0])
    run("run-op", "--each", "-e", text, "u=u.npz", "-o", "o.npz")
    same(np.stack([np.load("o.npz")[name] for name in "ab"]), np.stack(want))
    for shard in range(2):
        run("run-op", "-e", text, "u=u.npy", "--shard", f"{shard}/2", "-o", "o.npy")
    same(np.load("o.npy"), want[0])


@pytest.mark.parametrize("dtype, low", [("i4", -300), ("u8", 2 ** 64 - 1001), ("f4", 2 ** 23), ("u1", 0)])
def test_few_distinct_values_are_sorted_by_their_counts(dtype, low):
    x = (sample((2, 300_000), "u2") % 334 * 3).astype(dtype) + np.array(low, dtype)
    x[1] = x[0, 0]
    same(evaluate("sort(x)", "--mem", "1M", x=x), np.sort(x))


@pytest.mark.parametrize("n", range(1, 10))
def test_determinants_of_many_small_matrices(n):
    x = sample((300, n, n), "f8")
    x[0, :, n // 2], x[1, n // 2, 0], x[2] = 0, np.nan, np.eye(n)[::-1] * 1e-300
    with np.errstate(invalid="ignore"):
        sign, logarithm = np.linalg.slogdet(x)
    (_, signs), (_, logarithms) = evaluate_all(["slogdet(x)[0]", "slogdet(x)[1]"], x=x)
    same(np.delete(signs, 1), np.delete(sign, 1))
    close(np.delete(logarithms, 1), np.delete(logarithm, 1), "f8", 1e-9, 1e-9)
    assert np.isnan(logarithms[1])


@pytest.mark.parametrize("n", range(1, 10))
def test_solutions_and_factors_of_many_small_matrices(n):
    x, b = sample((300, n, n), "f8"), sample((300, n, 3), "f8", 1)
    x[0], x[1] = np.eye(n)[::-1], np.diag(1e-13 ** np.arange(n))
    p = x @ x.swapaxes(1, 2) + np.eye(n)
    p[1] = x[1]
    p += np.triu(x + 1, 1)  # only the lower triangle is read
    for text, got in evaluate_all(["solve(x, b)", "inv(x)", "cholesky(p)"], x=x, b=b, p=p):
        close(got, eval(text, vars(np.linalg), {"x": x, "b": b, "p": p}), "f8", 1e-8, 1e-9)
    x[7, :, -1], p[7, -1, -1] = 0, 0
    np.savez("bad.npz", x=x, p=p)
    fails(3, "[7] is singular", "run-op", "inv", "bad.npz:x", "-o", "out.npy")
    fails(3, "[7] is not positive definite", "run-op", "cholesky", "bad.npz:p", "-o", "out.npy")


def test_a_nearly_singular_matrix_gets_lapacks_verdict():
    """That depends on its kernels' rounding, so the judge is the same routine, with more right-hand sides."""
    x = (sample((20, 3, 2), "i1") // 16).astype("f8") @ (sample((20, 2, 3), "i1", 1) // 32)
    x[0] = np.arange(1, 10).reshape(3, 3)
    np.save("x.npy", x)
    for i in range(len(x)):
        few, many = (subprocess.run([TNSR, "run-op", "-e", f"solve(x[{i}], eye(3, {columns}))", "x=x.npy"],
                                    capture_output=True).returncode for columns in (3, 9))
        assert few == many and few in (0, 3)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8"])
def test_the_first_extreme_of_each_column(dtype):
    x = (sample((2, 30, 7, 1100), "u1") % 40).astype(dtype)
    if x.dtype.kind == "f":
        x[sample(x.shape, "u1", 1) == 0], x[0, :, :, 5], x[1, 0, 0, ::3] = np.nan, -np.inf, np.nan
    rows = x.reshape(2, -1, 1100)
    for memory in "256M", "100K":
        for text, got in evaluate_all(["argmax(x, 1)", "argmin(x, 1)"], "--mem", memory, x=rows):
            same(got, eval(text, vars(np), {"x": rows}), about=text)
