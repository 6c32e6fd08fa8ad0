"""Shards that make one output."""
import glob
import os
import subprocess
import warnings

import climate
import h5py
import models
import numpy as np
import pytest
import zarr
from server import Server
from support import BUILD, TNSR, close, fails, read, result, run, same, sample, sample_of, write

X = sample((103, 40))


@pytest.fixture(autouse=True)
def with_input(in_scratch_folder):
    np.save("x", X)


def hidden():
    return [name for name in os.listdir() if name.startswith(".")]


def shards(count, *words, **options):
    """The output must appear only with the last, and leave nothing behind."""
    path = str(words[words.index("-o") + 1]).split(":")[0]
    before = contents(path)
    for index in np.random.default_rng(count).permutation(count):
        assert contents(path) == before
        run(*words, "--shard", f"{index}/{count}", **options)
    assert not hidden()


def contents(path):
    if os.path.isdir(path):
        return {name: contents(os.path.join(path, name)) for name in os.listdir(path)}
    return read(path) if os.path.exists(path) else None


@pytest.mark.parametrize("output", [
    "o.npy", "o.npz", "o.h5", "o.h5:g/y", "o.nc", "o.safetensors", "o.raw", "o.csv", "o.json", "o.png",
    "o.tif",
    "o/", "o.zarr", "o.h5 --compress zstd --chunks 7,9", "o.zarr:y --chunks 10,30 --alias z",
    "o.zarr --to zarr2 --chunks 9,40", "o.zarr --chunks 5,8 --zarr-shards 15,16", "o.npy --dtype bf16",
    "o.h5 --dtype u3 --overflow saturate"])
def test_each_format_gets_the_bytes_of_one_command(output):
    words = "run-op", "-e", "x * 3 - x[0]", "x=x.npy", "-o"
    path = output.split()[0].split(":")[0]
    run(*words, *("single-" + output).split())
    shards(4, *words, *output.split())
    assert contents(path) == contents("single-" + path)


def test_more_shards_than_rows_and_other_commands():
    shards(7, "convert", "x.npy[:3]", "-o", "few.npy")
    same(np.load("few.npy"), X[:3])
    shards(2, "convert", "x.npy[:0]", "-o", "none.zarr")
    assert result("convert", "none.zarr").shape == (0, 40)
    shards(3, "create", "normal", "--shape", "10,3", "-o", "made.npy")
    same(np.load("made.npy"), result("create", "normal", "--shape", "10,3"))
    fails(2, "scalar", "convert", "x.npy[0,0]", "--shard", "0/2", "-o", "o.npy")
    fails(2, "a pipe or a device", "convert", "x.npy", "--shard", "0/2", "-o", "/dev/null")
    fails(2, "pipe", "convert", "-", "--shard", "0/2", "-o", "o.npy", stdin=read("x.npy"))
    assert b"loop [51,40]" in run("convert", "x.npy", "--shard", "1/2", "-o", "o.npy", "-v",
                                  warns=True).stderr
    run("run-op", "negative", "x.npy", "--shard", "1/2", "-o", "p.zarr", "--explain")
    assert hidden() == [".o.npy.parts"]


def test_updates_and_patches():
    run("convert", "x.npy", "-o", "o.h5:x")
    for index in range(2):
        for name, function in ("a", "negative"), ("b", "abs"):
            run("run-op", function, "x.npy", "--shard", f"{index}/2", "-o", f"o.h5:{name}")
    shards(3, "run-op", "add", "o.h5:x", 1, "-o", "o.h5:x")
    with h5py.File("o.h5") as file:
        same(np.stack([file[name] for name in "abx"]), [-X, abs(X), X + 1])
    for path in "p.npy", "p.zarr", "p.h5":
        for _ in range(2):
            shards(2, "convert", "x.npy", "--append", "-o", path)
        shards(3, "run-op", "negative", "x.npy[:9]", "--region", "1:10", "-o", path)
        same(result("convert", path), np.concatenate([X[:1], -X[:9], X[10:], X]))


def test_a_join_that_is_refused_keeps_the_parts():
    run("convert", "x.npy", "-o", "o.h5:kept")
    words = "convert", "x.npy", "-o", "o.h5", "--shard"
    run(*words, "0/2")
    assert "the parts stay" in fails(3, "would destroy '/kept'", *words, "1/2").text
    run(*words, "1/2", "--force")
    same(h5py.File("o.h5")["data"][...], X)
    np.save("x", np.where(np.arange(100) == 70, -1, 1))
    done = run("convert", "x.npy", "--dtype", "u8", "--shard", "1/2", "-o", "bad.npy", code=3)
    assert "for bad.npy: value out of range at [70]" in done.text


def test_zarr_chunks_are_not_copied():
    words = "convert", "x.npy", "--chunks", "10,40", "--to", "zarr2", "-o", "o.zarr", "--shard"
    run(*words, "0/2")
    made = {os.stat(path).st_ino for path in glob.glob(".o.zarr.parts/*/0.zarr/0/c/*/0")}
    run(*words, "1/2")
    assert made == {os.stat(f"o.zarr/{row}.0").st_ino for row in range(6)}
    same(zarr.open_array("o.zarr", mode="r")[...], X)


REDUCTIONS = [nan + name for nan in ("", "nan") for name in ("sum", "mean", "var", "std", "min", "max")]


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype, axis",
                         [("f4", 0), ("f8", (0, 2)), ("u1", 0), ("f8", None), ("?", 0), ("i8", 0)])
def test_reductions_merge_their_states(name, dtype, axis):
    x = sample((11, 6, 5), dtype)
    if dtype == "f8":
        x += 1e12
    if x.dtype.kind == "f" and (axis is not None or "nan" in name):
        x[:4, 0], x[:, 1], x[5, 2, 2] = np.nan, np.nan, np.nan if axis is None else np.inf
    np.save("x", x)
    options = {"keepdims": dtype == "u1", **({"ddof": 1} if name.endswith(("var", "std")) else {})}
    text = f"{name}(x, {axis}, {', '.join(f'{key}={value}' for key, value in options.items())})"
    shards(3 if dtype != "u1" else 13, "run-op", "-e", text, "x=x.npy", "-o", "o.npy")
    is_exact = x.dtype.kind != "f" and name.endswith(("sum", "min", "max"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shift = 1e12 if dtype == "f8" and "ddof" in options else 0
        exact = x if is_exact else x.astype(np.longdouble) - shift
        want = getattr(np, name)(exact, axis, **options)
    alone = result("run-op", "-e", text, "x=x.npy")
    if is_exact:
        same(np.load("o.npy"), want, alone.dtype)
    else:
        close(np.load("o.npy"), np.asarray(want, "f8"), alone.dtype, 1e-13 if alone.dtype == "f8" else 2e-7,
              0)


def test_reductions_keep_their_axes_and_go_together():
    days = np.concatenate([climate.make(f"day{i}.nc", 3 * i) for i in range(4)])
    text = "{'mean': mean(x, 'time'), 'top': max(x, 'time'), 'twice': 2 * x, 'z': sum(x * 1j, 0)}"
    shards(3, "run-op", "-e", text, "x=day*.nc:sst", "-o", "o.zarr")
    run("run-op", "-e", text, "x=day*.nc:sst", "-o", "single.zarr")
    run("diff", "o.zarr", "single.zarr", "--rtol", "1e-6")
    shards(2, "run-op", "nanmean", "day*.nc:sst", "--axis", "time", "-o", "o.nc:sst")
    axes, values = climate.opened("o.nc", "sst")
    assert axes == ("lat", "lon") and climate.variables("o.nc") == {"sst", "lat", "lon"}
    close(values, days.mean(0), "f4")


@pytest.mark.threads
@pytest.mark.parametrize("output", ["o/", "o.safetensors", "o.zarr", "o.h5"])
@pytest.mark.parametrize("words", [
    ["run-op", "--each", "-e", "x / max(abs(x))", "x=m/", "--exclude", "ids", "--keep-rest"],
    ["run-op", "--each", "-e", "{'{}': x + 1, 'total': sum(x), 'none': zeros([0])}", "x=m/"],
    ["convert", "m/", "--dtype", "f16"]])
def test_containers(output, words):
    tensors = {f"layer.{i}": sample((i + 1, 30), seed=i) for i in range(20)}
    models.save_checkpoint("m", {**tensors, "large": sample((700, 800)), "ids": np.arange(5),
                                 "one": np.float32(3)})
    run(*words, "-o", "single-" + output, warns=True)
    shards(3, *words, "-o", output, warns=True)
    path = output.rstrip("/")
    assert contents(path) == contents("single-" + path)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i4", "bf16", "f8e4m3", "u64", "c64"])
def test_dtypes(dtype):
    np.save("x", sample_of(dtype, (13, 3)))
    shards(3, "convert", "x.npy", "-o", "o.npy")
    assert read("o.npy") == run("convert", "x.npy").stdout


@pytest.mark.slow
@pytest.mark.parametrize("words", [
    "softmax {}/l.npy", "mean {}/l.npy --axis 0", "std {}/l.npy --axis 0", "nanmean {}/l.h5 --axis 0",
    "nanmax {}/l.zarr --axis 0", "sum {}/l.npy", "--each -e x/max(x) x={}/l.safetensors"])
def test_each_shard_reads_its_share(words):
    x = sample((64, 128, 256))
    np.save("l", x)
    models.save_file("l.safetensors", {f"t{i}": x[4 * i:4 * i + 4] for i in range(16)})
    run("convert", "l.npy", "--chunks", "4,128,256", "-o", "l.h5")
    run("convert", "l.npy", "--chunks", "1,128,256", "--compress", "none", "-o", "l.zarr")
    with Server(".") as server:
        for index in range(4):
            server.forget()
            # The cache is too small to hide a second reading.
            run("run-op", *words.format(server.url).split(), "--shard", f"{index}/4", "-o", "o.npz",
                "--mem", "64M" if "each" in words else "7M", env={"no_proxy": "*"})
            assert x.nbytes / 4 <= server.sent < (2 if "each" in words else 1.05) * x.nbytes / 4
    run("run-op", *words.format(".").split(), "-o", "single.npz")
    run("diff", "o.npz", "single.npz", "--rtol", "1e-5", "--atol", "1e-5")


def test_what_may_differ_between_shards():
    run("run-op", "negative", "x.npy", "--dtype", "f16", "--check", "finite", "--shard", "0/2", "-o", "o.npy")
    os.mkdir("elsewhere")
    run("run-op", "--check=finite", "negative", "../x.npy", "--shard", "1/2", "--threads", 1, "--mem", "1M",
        "--device",
        "cpu", "--dtype", "f16", "-v", "-o", os.path.abspath("o.npy"), cwd="elsewhere", warns=True)
    same(np.load("o.npy"), -X, "f2")


def write_chunk():
    run("create", "ones", "--shape", "1,40", "--region", "5:6", "-o", "in.zarr")


MISMATCHES = {
    "count": ("negative x.npy", "negative x.npy --shard 1/3", None),
    "function": ("negative x.npy", "abs x.npy", None),
    "expression": ("-e x+1 x=x.npy", "-e x+2 x=x.npy", None),
    "literal": ("add x.npy 1", "add x.npy 2", None),
    "slice": ("negative x.npy[:50]", "negative x.npy[1:51]", None),
    "order": ("sub x.npy twin.npy", "sub twin.npy x.npy", None),
    "option": ("negative x.npy", "negative x.npy --overflow wrap", None),
    "input": ("negative x.npy", "negative x.npy", lambda: os.utime("x.npy", (1, 1))),
    "series": ("negative *.npy", "negative *.npy", lambda: os.utime("x.npy", (1, 1))),
    "chunk": ("negative in.zarr", "negative in.zarr", write_chunk),
    "virtual source": ("negative v.h5", "negative v.h5", lambda: os.utime("in.h5", (1, 1))),
}


@pytest.mark.parametrize("kind", MISMATCHES)
def test_parts_that_do_not_match_are_replaced(kind):
    first, second, change = MISMATCHES[kind]
    first, second = first.split(), second.split()
    np.save("twin", -X)
    os.utime("twin.npy", ns=(1, os.stat("x.npy").st_mtime_ns))
    for path in "in.zarr", "in.h5":
        run("convert", "x.npy", "--chunks", "10,40", "-o", path)
    run("concat", "--virtual", "in.h5", "in.h5", "-o", "v.h5")
    run("run-op", "--shard", "0/2", *first, "-o", "o.npz")
    if change:
        change()
    text = run("run-op", "--shard", "1/2", *second, "-o", "o.npz", code=3).text
    assert "run these shards again: 0\n" in text
    assert not os.path.exists("o.npz")
    for index in (0, 2) if kind == "count" else (0,):
        run("run-op", *second, "--shard", f"{index}/{2 + (kind == 'count')}", "-o", "o.npz")
    same(np.load("o.npz")["data"], result("run-op", *second[:2 if kind == "count" else None]))


def test_a_shard_that_is_repeated_or_whose_part_is_damaged():
    words = "run-op", "negative", "x.npy", "-o", "o.npy", "--shard"
    for index in 0, 0, 1, 0:
        run(*words, f"{index}/3")
    write(glob.glob(".o.npy.parts/*/1")[0], "short")
    fails(3, "truncated", *words, "2/3")
    run(*words, "1/3")
    same(np.load("o.npy"), -X)
    assert not hidden()


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("output, system", [
    ("o.npy", {}), ("o.h5:y", {}), ("o.zarr --chunks 30,40", {}),
    ("o.npy", {"FAULT_NO_TMPFILE": "1", "FAULT_LOCKS": "none"})])
def test_a_shard_that_fails_at_any_step_is_run_again(output, system, fault):
    words = ["run-op", "negative", "x.npy", "-o", *output.split(), "--shard"]
    ref, system = words[4], {**system, "LD_PRELOAD": f"{BUILD}/faults/system.so"}
    for step in range(1, 200):
        os.makedirs(f"{step}")
        os.link("x.npy", f"{step}/x.npy")
        run(*words, "0/2", cwd=f"{step}", env=system)
        done = subprocess.run([TNSR, *words, "1/2"], cwd=f"{step}", capture_output=True,
                              env={**os.environ, **system, "FAULT": fault, "FAULT_AT": f"{step}"})
        if not os.path.exists(f"{step}/{ref.split(':')[0]}"):
            assert done.returncode != 0
            run(*words, "1/2", cwd=f"{step}", env=system)
        same(result("convert", f"{step}/{ref}"), -X)
        if not done.stdout:
            break
    assert 5 < step < 199


@pytest.mark.parametrize("output", ["o.npy", "o.zarr", "o.h5", "o.npy --append"])
def test_shards_at_once(output):
    def start(function, index):
        return subprocess.Popen([TNSR, "run-op", function, "x.npy", "--shard", f"{index}/8", "-o",
                                 *output.split(),
                                 *["--chunks", "5,40"] * ("npy" not in output)], stderr=subprocess.PIPE)

    def finish(processes):
        return [(process.communicate()[1], process.returncode) for process in processes]

    path = output.split()[0]
    for turn in range(1, 4):
        assert finish([start("negative", index) for index in range(8)]) == [(b"", 0)] * 8
        same(result("convert", path), np.tile(-X, (turn if "append" in output else 1, 1)))
        assert not hidden()
    if "append" in output:
        return
    # Twice over, and against other work: whichever wins, its output is whole.
    finish([start(function, index) for index in range(8) for function in ("abs", "abs", "relu")])
    got = result("convert", path)
    assert any(np.array_equal(got, want) for want in (-X, abs(X), np.maximum(X, 0)))


def test_a_coordinate_that_changes_between_shards_is_noticed():
    climate.make("f.nc", days=4)
    run("convert", "f.nc", "-o", "f.zarr")
    words = "run-op", "-e", "x * x.lat", "x=f.zarr:sst", "-o", "o.npy", "--shard"
    run(*words, "0/2")
    run("create", "ones", "--shape", 1, "--region", "0:1", "-o", "f.zarr/lat", "--to", "zarr")
    assert "again: 0" in run(*words, "1/2", code=3).text
    run(*words, "0/2")
    same(np.load("o.npy"), result(*words[:4]))
