"""Many files, many tensors and many results: joins, virtual datasets, and the memory that they take."""
import io
import json
import os
import random
import resource
import struct

import h5py
import numpy as np
import pytest
from support import evaluate, fails, info, npy_bytes, peak_mib, read, result, run, same, sample, write

FEW_FILES = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))}


def save_part(choice, name, part):
    """Returns a REF that reads as the part."""
    kind = choice(["npy", "fortran", "sliced", "reversed", "npz", "h5", "chunked"])
    if kind in ("h5", "chunked"):
        with h5py.File(f"{name}.h5", "w") as file:
            chunks = tuple(choice(range(1, n + 1))
                           for n in part.shape) if kind == "chunked" and part.size else None
            file.create_dataset("x", data=part, chunks=chunks)
        return f"{name}.h5"
    if kind == "npz":
        np.savez_compressed(name, part)
        return f"{name}.npz"
    np.save(name, {"npy": part, "fortran": np.asfortranarray(part), "sliced": np.repeat(part, 2, 0),
                   "reversed": part[::-1]}[kind])
    return f"{name}.npy" + {"sliced": "[1::2]", "reversed": "[::-1]"}.get(kind, "")


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(int(os.environ.get("TNSR_CASES", 30))))
def test_random_join(seed):
    choice = random.Random(seed).choice
    shape = [choice([1, 3, 8, 21]) for _ in range(choice([1, 2, 3]))]
    axis, stacks, dtypes = choice(range(len(shape))), choice([False, False, True]), \
        choice([["i4"], ["i4", "u1"]])
    parts = []
    for i in range(choice([1, 2, 5, 40])):
        shape[axis] = shape[axis] if stacks else choice([0, 1, 2, 7])
        parts.append(sample(shape, choice(dtypes), i))
    refs = [save_part(choice, f"p{i}", part) for i, part in enumerate(parts)]
    want = (np.stack if stacks else np.concatenate)(parts, axis).astype("i8")
    flags = ["--axis", axis, "--dtype", "i64", "--threads", 3, "--mem",
             choice(["3K", "256M"])] + ["--stack"] * stacks
    same(result("concat", "-", *refs[1:], *flags, stdin=npy_bytes(parts[0])), want)
    run("concat", *refs, *flags, "-o", "out.npy")
    same(np.load("out.npy"), want)
    run("concat", *refs, *flags, "-o", "out.h5", "--compress", "lzf", "--chunks", ",".join(["4"] * want.ndim))
    with h5py.File("out.h5") as file:
        same(file["data"][()], want)


def virtual_layouts():
    a, b = (h5py.VirtualSource(f"{name}.h5", "x", (12, 10)) for name in "ab")
    return {
        "rows": ((24, 10), [(np.s_[:12], a), (np.s_[12:], b)]),
        "stacked": ((12, 2, 10), [(np.s_[:, 0], a), (np.s_[:, 1], b)]),
        "interleaved": ((24, 10), [(np.s_[::2], a), (np.s_[1::2], b)]),
        "gaps": ((30, 25), [(np.s_[1:7, 3:8], a[::2, 5:]), (np.s_[20:23, 11:21], b[4:7])]),
        "one source twice": ((12, 10), [(np.s_[:6], a[6:]), (np.s_[6:], a[:6])]),
        "own file": ((24, 10), [(np.s_[:12], h5py.VirtualSource(".", "own", (12, 10))), (np.s_[12:], b)]),
        "nested": ((36, 10), [(np.s_[:24], h5py.VirtualSource("inner.h5", "v", (24, 10))), (np.s_[24:], a)]),
        "overlapping": ((16, 10), [(np.s_[:12], a), (np.s_[4:], b)]),
        "reshaped": ((2, 120), [(np.s_[0], a), (np.s_[1], b)]),
        "blocks": ((24, 10), [(h5py.MultiBlockSlice(0, 4, 6, 2), a)]),
        "converted": ((24, 10), [(np.s_[:12], a),
                                 (np.s_[12:], h5py.VirtualSource("small.h5", "x", (12, 10)))])}


def write_virtual(path, shape, mappings, dtype, **datasets):
    layout = h5py.VirtualLayout(shape, dtype)
    for place, source in mappings:
        layout[place] = source
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.create_virtual_dataset("v", layout, fillvalue=7)


@pytest.mark.threads
@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
@pytest.mark.parametrize("name", virtual_layouts())
def test_virtual_datasets_read_as_h5py_reads_them(name, dtype):
    for path, kind, options in [("a.h5", dtype, {"chunks": (5, 4), "compression": "gzip"}),
                                ("b.h5", dtype, {}),
                                ("small.h5", "u1", {})]:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=sample((12, 10), kind, len(options)), **options)
    write_virtual("inner.h5", *virtual_layouts()["interleaved"], dtype)
    write_virtual("v.h5", *virtual_layouts()[name], dtype, own=sample((12, 10), dtype, 5))
    with h5py.File("v.h5") as file:
        want = file["v"][()].astype(dtype[1:])
    for subscript in "[...]", "[1::3, ::-1]", "[-1]":
        same(result("convert", f"v.h5:v{subscript}", "--mem", "2K", "--threads", 3), eval("want" + subscript))
    same(result("run-op", "-e", "max(reshape(x + 0, [-1, 10]), 1)", "x=v.h5:v"), want.reshape(-1, 10).max(1))


def write_small_files(count):
    for i in range(count):
        with h5py.File(f"p{i}.h5", "w") as file:
            file[f"x{i}"], file[f"y{i}"] = np.full((2, 3), i), [i]
    return [f"p{i}.h5" for i in range(count)]


@pytest.mark.plain
def test_more_files_than_may_be_open():
    paths = write_small_files(300)
    run("convert", *paths, "-o", "all.npz", **FEW_FILES)
    with np.load("all.npz") as archive:
        assert len(archive) == 600 and all(archive[f"x{i}"][1, 2] == archive[f"y{i}"][0] == i
                                           for i in range(300))
    run("concat", *(f"{path}:x{i}" for i, path in enumerate(paths)), "--virtual", "-o", "v.h5", **FEW_FILES)
    same(result("run-op", "sum", "v.h5", "--axis", 1, **FEW_FILES), np.arange(300).repeat(2) * 3)
    assert peak_mib("run-op", "sum", "v.h5", "-o", "out.npy") < 64
    operands = [f"a{i}={path}:y{i}" for i, path in enumerate(paths)]
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))}
    same(result("run-op", "-e", "+".join(f"a{i}" for i in range(300)), *operands, **limit), [sum(range(300))])


def test_a_file_that_changes_before_it_is_read_is_an_error():
    for i in range(20):
        np.save(f"p{i}", [i])
    os.mkfifo("last.npy")
    # tnsr has listed the files by the time that it opens the pipe.
    changer = os.popen("exec 3>last.npy; cp p0.npy new.npy; mv new.npy p19.npy; cat p0.npy >&3")
    fails(3, "p19.npy: it changed", "concat", *(f"p{i}.npy" for i in range(20)), "last.npy", "-o", "out.npy")
    changer.close()


def test_a_warning_is_given_once_though_its_file_is_opened_again():
    for i in range(20):
        write(f"p{i}.npy", npy_bytes([i]) + b"more")
    done = run("concat", *(f"p{i}.npy" for i in range(20)), warns=True)
    assert done.text.count("warning") == 20
    same(np.load(io.BytesIO(done.stdout)), np.arange(20))


@pytest.mark.plain
def test_many_tiny_tensors_take_little_memory():
    count = 50000
    values = sample((count, 16))
    header = json.dumps({f"layer.{i}.w": {"dtype": "F32", "shape": [16],
                                          "data_offsets": [64 * i, 64 * i + 64]}
                         for i in range(count)}).encode()
    write("in.safetensors", struct.pack("<Q", len(header)) + header + values.tobytes())
    for_one = peak_mib("create", "ones", "--shape", 16, "--dtype", "f16", "-o", "one.safetensors")
    assert peak_mib("convert", "in.safetensors", "--dtype", "f16", "--mem", "16M", "-o",
                    "out.safetensors") < for_one + 52
    data = read("out.safetensors")
    length = struct.unpack_from("<Q", data)[0]
    assert json.loads(data[8:8 + length])["layer.49999.w"]["data_offsets"] == [32 * (count - 1), 32 * count]
    assert data[8 + length:] == values.astype("f2").tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u8"])
@pytest.mark.parametrize("k", [60, 30000, 100000])
def test_a_large_top_k_is_a_stable_sort(k, dtype):
    x = sample(100000, dtype)
    x[::3] = x[::3] // (x.max() // 3)  # ties
    if x.dtype.kind == "f":
        x[:500] = np.tile([np.nan, -np.inf, np.inf, 0.0, -0.0], 100)
    order = np.argsort(-x if x.dtype.kind == "f" else ~x, kind="stable")[:k]
    same(evaluate(f"argtopk(x, {k})", "--mem", "1M", "--threads", 3, x=x), order)
    assert evaluate(f"topk(x, {k})", x=x).tobytes() == x[order].tobytes()


def test_a_label_and_chunks_follow_the_axes_of_a_slice():
    run("create", "ones", "--shape", "4,6,3", "-o", "x.npy")
    run("reshape", "x.npy", "--relabel", "hwc", "--chunks", "2,3,1", "-o", "x.h5")
    for subscript, keeps in ("[1:, ::2]", True), ("[None:None]", True), ("[0, None]", False), ("[0]", False):
        described = info(f"x.h5:data{subscript}")[0]
        assert (described["layout"], described["chunks"]) == (("hwc", [2, 3, 1]) if keeps else ("nd", None))
