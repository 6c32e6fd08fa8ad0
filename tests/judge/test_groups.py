"""by= on plain tensors, judged by NumPy one group at a time."""
import os
import re
import subprocess
import warnings

import numpy as np
import pytest
from dated import series
from fields import load, save
from support import TNSR, close, evaluate, evaluate_all, fails, npy_bytes, peak_mib, read, result, run, same

CASES = int(os.environ.get("TNSR_CASES", 60))
PLAIN = "sum prod mean var std min max median ptp count_nonzero any all".split()
FUNCTIONS = PLAIN + ["nan" + name for name in PLAIN[:8]]


def by_numpy(function, x, keys, key_axes, others=(), keepdims=False, **keywords):
    """The keys have just the key axes, which rise."""
    folded = [*key_axes, *others]
    moved = np.moveaxis(x, folded, range(len(folded)))
    distinct = np.unique(keys[keys == keys])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        groups = [function(moved[keys == key], axis=tuple(range(1 + len(others))), **keywords)
                  for key in distinct]
    if not keepdims:
        return np.stack(groups, sum(axis not in folded for axis in range(key_axes[0])))
    spread = np.full(moved.shape, np.nan)
    for key, group in zip(distinct, groups):
        spread[keys == key] = group
    return np.moveaxis(spread, range(len(folded)), folded)


@pytest.mark.parametrize("seed", range(CASES))
def test_random_groups(seed):
    rng = np.random.default_rng(seed)
    shape = [int(rng.choice([2, 3, 7, 20])) for _ in range(rng.integers(1, 4))]
    shape[rng.integers(len(shape))] = int(rng.choice([5, 40, 600]))
    dtype = rng.choice(["f4", "f8", "i2", "u1"])
    x = rng.integers(0, 3, shape).astype(dtype) if dtype in "i2 u1" else rng.uniform(.9, 1.1,
                                                                                     shape).astype(dtype)
    if x.dtype.kind == "f":
        x[rng.random(shape) < rng.choice([0, .02, .6])] = np.nan
    axes = rng.permutation(len(shape))
    key_axes = sorted(map(int, axes[:rng.integers(1, 3)]))
    others = list(map(int, axes[len(key_axes):][:rng.integers(0, 2)]))
    keys = rng.integers(0, rng.choice([1, 3, 50]), [shape[axis] for axis in key_axes])
    keys = np.sort(keys, 0) if rng.random() < .3 else keys
    keys = keys * rng.choice([1, 3, 10**9]) - rng.choice([0, 5])
    keepdims = rng.random() < .3
    if rng.random() < .3 and (x.dtype.kind == "f" or not keepdims):
        keys = np.where(np.arange(keys.size).reshape(keys.shape) % 5 == 1, np.nan, keys)
    lined_up = keys.reshape([shape[axis] if axis in key_axes else 1 for axis in range(len(shape))])
    names = [name for name in FUNCTIONS if not (name in ("any", "all", "count_nonzero") and keepdims)
             and not ("prod" in name and x.dtype.kind != "f")]
    rest = f"axis={others}, " * bool(others) + f"by=k, keepdims={keepdims}"
    calls = {f"{name}(x, {rest})": (getattr(np, name), {}) for name in names}
    calls[f"nanstd(x, ddof=1, {rest})"] = np.nanstd, {"ddof": 1}
    calls[f"nanquantile(x, 0.3, {rest})"] = np.nanquantile, {"q": 0.3}
    flags = ["--mem", rng.choice(["256M", "64K"])]
    for text, got in evaluate_all(list(calls), *flags, x=x, k=lined_up):
        function, keywords = calls[text]
        want = by_numpy(function, x.astype("f8"), keys, key_axes, others, keepdims, **keywords)
        close(got, want, got.dtype, 2e-5, 1e-6, text)


def test_dtypes_are_those_of_the_plain_reductions():
    keys = np.array([2, 1, 2, 1], "u1")
    for x in np.arange(8, dtype="u1").reshape(4, 2), np.arange(8, dtype="f2").reshape(4, 2):
        texts = [f"{name}(x, {rest})" for name in FUNCTIONS for rest in ("0", "by=k", "by=k * nan")]
        found = [got for _, got in evaluate_all(texts, x=x, k=keys)]
        for plain, grouped, none in zip(found[::3], found[1::3], found[2::3]):
            assert (grouped.dtype, none.dtype, none.shape) == (plain.dtype, plain.dtype, (0, 2))
    z = np.array([1j, 2, 3j, 4])
    close(evaluate("mean(z, by=k)", z=z, k=keys), [3, 2j], "c16")
    close(evaluate("quantile(x, [0, 1], by=k)", x=np.arange(4.), k=keys), [[1, 0], [3, 2]], "f8")
    same(evaluate("sum(x, by=k)", x=np.arange(3), k=np.array([2**64 - 1, 0, 2**64 - 1], "u8")), [1, 2])
    same(evaluate("sum([1, 2, 3], by=[true, false, true])"), [2, 4])


def test_weighted_groups():
    rng = np.random.default_rng(0)
    x, weights, keys = rng.random((3, 4, 5)), rng.random((4, 1)), rng.integers(0, 3, (4, 5))
    x[0, 0, 0] = np.nan
    spread = np.where(np.isnan(x), 0, weights)
    want = by_numpy(np.nansum, x * spread, keys, [1, 2]) / by_numpy(np.sum, spread, keys, [1, 2])
    close(evaluate("nanaverage(x, weights=w, by=k)", x=x, w=weights, k=keys), want, "f8")
    close(evaluate("average(x[1:], weights=w, by=k)", x=x, w=weights, k=keys), want[1:], "f8")


def test_keys_without_names_find_their_axes():
    x, labels = np.arange(12.).reshape(4, 3), np.array([7, 9, 7, 9])
    np.save("x.npy", x), np.save("labels.npy", labels), np.savetxt("labels.csv", labels, "%d")
    for ref in "labels.npy", "labels.csv", "[7,9,7,9]":
        same(result("run-op", "sum", "x.npy", "--by", ref), [x[::2].sum(0), x[1::2].sum(0)])
    run("run-op", "sum", "-", "--by", "labels.npy", "-o", "o.nc:v", stdin=npy_bytes(x))
    assert (load("o.nc")["v"].dims[0], list(load("o.nc")["group"])) == ("group", [7, 9])
    fails(2, "say which with axis=", "run-op", "sum", "x.npy[:3]", "--by", "[0,1,0]")
    same(result("run-op", "sum", "x.npy[:3]", "--by", "[0,1,0]", "--axis", 1),
         x[:3] @ [[1, 0], [0, 1], [1, 0]])
    for code, fragment, keys in ((2, "fit no axes", "[0,1]"), (3, "no whole number", "[0,1,0.5,1]"),
                                 (3, "no whole number", "[0,1,inf,1]"),
                                 (2, "no axis is named", "time.month")):
        fails(code, fragment, "run-op", "sum", "x.npy", "--by", keys)
    fails(3, "--dtype f64", "run-op", "-e", "sum(i32(x), by=[0, 1, nan, 1], keepdims=true)", "x=x.npy")
    fails(2, "no parameter 'by'", "run-op", "argmax", "x.npy", "--by", "labels.npy")
    fails(2, "no axis has a coordinate of times", "run-op", "sum", "x.npy", "--every", "day")
    fails(2, "not both", "run-op", "sum", "x.npy", "--every", "day", "--by", "labels.npy")
    fails(2, "complex", "run-op", "-e", "max(x * 1j, by=[0, 1, 0, 1])", "x=x.npy")


def test_empty_periods():
    save(series([0, 1, 62], values=np.ones((3, 3, 4), "i2")), "f.nc")
    for name in "sum", "max", "any":
        fails(3, "a period is empty", "run-op", name, "f.nc", "--every", "month")
    same(result("run-op", "sum", "f.nc", "--every", "month", "--dtype", "f64")[:, 0, 0], [2, np.nan, 1])
    same(result("run-op", "count_nonzero", "f.nc", "--every", "month")[:, 0, 0], [2, 0, 1])
    same(result("run-op", "sum", "f.nc", "--every", "month", "--keepdims")[:, 0, 0], [2, 2, 1])
    for name in "nansum", "median":
        same(result("run-op", "-e", f"{name}(f32(x), every='MS')", "x=f.nc")[1], np.full((3, 4), np.nan),
             "f4")
    fails(2, '"6h"', "run-op", "sum", "f.nc", "--every", "M")
    save(series([0, 10**6]), "far.nc")
    fails(2, "more than the limit", "run-op", "sum", "far.nc", "--every", "s")


@pytest.fixture
def daily():
    values = np.random.default_rng(0).standard_normal((1460, 30, 40), "f4")
    save(series(np.arange(1460), calendar="noleap", values=values, lat=np.arange(30.), lon=np.arange(40.)),
         "d.nc")
    return values


def bytes_read(*words):
    subprocess.run(["strace", "-f", "-o", "trace", "-P", "d.nc", "-e", "pread64", TNSR, *map(str, words)],
                   check=True, stderr=subprocess.DEVNULL)
    return sum(map(int, re.findall(r"= (\d+)$", read("trace").decode(), re.M)))


@pytest.mark.plain
@pytest.mark.parametrize("memory", ["256M", "4M"])
@pytest.mark.parametrize("words", ["nanmean --by time.month", "nanstd --by time.dayofyear", "max --every 5d",
                                   "nanmin --every month --axis lat"])
def test_a_fold_reads_its_input_once_and_so_do_its_shards(daily, words, memory):
    name, *flags = words.split()
    command = ["run-op", name, "d.nc:v", *flags, "--mem", memory]
    assert daily.nbytes <= bytes_read(*command, "-o", "whole.npy") < 1.1 * daily.nbytes
    for shard in range(3):
        assert bytes_read(*command, "--shard", f"{shard}/3", "-o", "joined.npy") < 0.45 * daily.nbytes
    close(np.load("joined.npy"), np.load("whole.npy"), "f4")


@pytest.mark.parametrize("text", [
    "var(x, by=x.time.season, ddof=1)", "median(x, by=x.time.month)", "mean(x, 'time', by=x.lat // 7)",
    "sum(x[time=0:400][x[time=0:400].time.month != 3], every='month')", "mean(x, by=i32(x[0] > 0))",
    "quantile(x, [0.1, 0.5], every='year')", "x - mean(x, by=x.time.month, keepdims=true)",
    "{'n': count_nonzero(x > 0, by=x.time.month), 'm': mean(x, by=x.time.month)}"])
def test_shards_give_what_one_command_does(daily, text):
    run("run-op", "-e", text, "x=d.nc", "-o", "whole.nc")
    for shard in range(5):
        run("run-op", "-e", text, "x=d.nc", "--shard", f"{shard}/5", "-o", "joined.nc")
    run("diff", "joined.nc", "whole.nc", "--rtol", 1e-6, "--atol", 1e-7, "--equal-nan", "--attrs")


@pytest.mark.threads
def test_the_bytes_do_not_depend_on_the_threads(daily):
    text = "{'a': nanstd(f64(x), by=x.time.month), 'b': bincount(ravel(u8(abs(x))), ravel(f64(x)))}"
    assert len({run("run-op", "-e", text, "x=d.nc", "--threads", count, "--to", "npz").stdout
                for count in (1, 2, 7)}) == 1


def test_explain_shows_one_pass(daily):
    plan = run("run-op", "nanmean", "d.nc", "--by", "time.month", "--explain").stdout.decode()
    assert (plan.count("pass "), plan.count("load d.nc"), plan.count("by key")) == (1, 1, 2), plan


@pytest.mark.plain
def test_memory_grows_with_the_result_alone():
    np.save("k.npy", np.arange(50000) % 100)
    np.lib.format.open_memmap("x.npy", "w+", "f4", (50000, 2000))
    assert peak_mib("run-op", "var", "x.npy", "--by", "k.npy", "-o", "o.npy", "--threads", 2) < 64
