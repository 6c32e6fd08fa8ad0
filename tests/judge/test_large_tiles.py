"""Work large enough to be read in pieces, shared between threads, or blocked for the caches."""
import re
import zlib

import h5py
import numpy as np
import pytest
from support import close, evaluate, fails, peak_mib, read, result, run, same, sample


@pytest.mark.threads
@pytest.mark.parametrize("shape, dtype, view, order", [
    ((1531, 1277), "f4", ":", (1, 0)), ((2900, 2501), "u1", "::-1,7:", (1, 0)),
    ((1531, 1277), ">f8", "5::2,::-3", (1, 0)), ((3, 700, 900), "i2", "::-1", (1, 2, 0)),
    ((2, 600, 700, 3), "f4", ":,::-1", (0, 3, 1, 2)), ((70, 90, 50), "c16", "1:,:,::-1", (2, 0, 1)),
    ((1531, 1277), "f4", "::-1,::-1", (0, 1))])
def test_rearranged_reads(shape, dtype, view, order):
    np.save("x", x := sample(shape, dtype))
    want = eval(f"x[{view}]").transpose(order).astype(x.dtype.newbyteorder("="))
    words = "reshape", f"x.npy[{view}]", "--permute", ",".join(map(str, order))
    for threads in 1, 64:
        assert "rearranged" in run(*words, "--threads", threads, "-v", "-o", "out.npy", warns=True).text
        same(np.load("out.npy"), want)
    same(result(*words), want)


def test_a_load_in_two_orders():
    x = sample((1100, 1100))
    same(evaluate("x.T * x + x[::-1].T", x=x), x.T * x + x[::-1].T)


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.parametrize("view", [":", "3:,100:,::-1", "::2,5::3"])
def test_threads_share_the_chunks_of_a_tile(view):
    x = sample((40, 700, 600), "u2") // 4096
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(2, 350, 256), compression="lzf")
    run("reshape", f"x.h5[{view}]", "--permute", "1,2,0", "--threads", 64, "-o", "out.npy")
    same(np.load("out.npy"), eval(f"x[{view}]").transpose(1, 2, 0))
    totals = [result("run-op", "mean", f"x.h5[{view}]", "--axis", 0, "--threads", n) for n in (1, 64)]
    same(*totals)
    close(totals[0], eval(f"x[{view}]").mean(0), "f4")


@pytest.mark.parametrize("expression", [
    "square + square", "square.T", "square.T + square", "softmax(square)", "sum(square, 0)",
    "square[:4096, :4096] @ square[:4096, :4096]", "f32(square[:1000, :64]) @ tall.T",
    "mean(frames, 0)", "frames[:, 100:900, 5]"])
def test_sixteen_threads_have_work_in_the_default_memory(expression):
    for name, shape in ("square", (8192, 8192)), ("tall", (200000, 64)):
        np.lib.format.open_memmap(name + ".npy", "w+", "f4", shape)
    with h5py.File("frames.h5", "w") as file:
        file.create_dataset("x", (64, 1024, 1024), "u2", chunks=(1, 512, 1024), compression="gzip")
    operands = [f"{name}={name}.{kind}" for name, kind in
                (("square", "npy"), ("tall", "npy"), ("frames", "h5")) if name in expression]
    plan = run("run-op", "-e", expression, *operands, "--threads", 16, "--explain", "--device", "cpu",
               "-o", "out.npy").stdout.decode()
    assert min(map(int, re.findall(r"threads (\d+)", plan))) >= 15, plan
    assert int(re.search(r"memory: (\d+)", plan)[1]) <= 256 * 1024


@pytest.mark.plain
def test_a_huge_chunk_is_held_twice_at_most():
    x = sample((48, 1024, 512), "u2") // 256
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=x.shape, shuffle=True, compression="lzf")
    assert peak_mib("convert", "x.h5", "--mem", "16M", "-o", "out.npy") < 2 * 48 + 16
    same(np.load("out.npy"), x)


@pytest.mark.parametrize("storage", [{"shuffle": True}, {"fletcher32": True}, {"compression": "gzip"},
                                     {"shuffle": True, "compression": "gzip"}])
def test_a_chunk_that_decodes_too_long_is_an_error(storage):
    stored = bytes(4000 + 500)
    with h5py.File("x.h5", "w") as file:
        dataset = file.create_dataset("x", (1000,), "f4", chunks=(1000,), **storage)
        dataset.id.write_direct_chunk((0,), zlib.compress(stored) if "compression" in storage else stored)
    fails(3, "chunk at [0]", "convert", "x.h5", "-o", "out.npy")


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("columns", [130, 181, 300])
def test_products_across_blocks(dtype, columns):
    """Small whole numbers make every order of summing exact."""
    a, b = ((sample(shape, "i1") // 8).astype(dtype) for shape in ((103, 1100), (1100, columns)))
    want = (a.astype("i8") @ b.astype("i8")).astype(dtype if dtype[0] == "f" else "i8")
    for left in a, np.asfortranarray(a):
        for right in b, np.asfortranarray(b):
            same(evaluate("a @ b", a=left, b=right), want)


@pytest.mark.threads
@pytest.mark.parametrize("blas", ["", "libopenblas.so.0"])
@pytest.mark.parametrize("order", "CF")
def test_threads_share_a_product_without_changing_a_bit(order, blas):
    a, b = (np.asarray(sample(shape), order=order) for shape in ((2100, 1000), (1000, 1025)))
    one, many = (evaluate("a @ b", "--threads", n, a=a, b=b, env={"TNSR_BLAS": blas}) for n in (1, 16))
    same(one, many)
    close(one[::41], a[::41].astype("d") @ b, "f4", 1e-5, 3e-4)


@pytest.mark.slow
@pytest.mark.plain
def test_a_product_of_several_blocks_each_way():
    a, b = ((sample((3000, 3000), "i1", seed) // 8).astype("f4") for seed in (1, 2))
    got = evaluate("a @ b", "--device", "cpu", a=a, b=b)
    same(got[::89], a[::89] @ b)
    same(got[:, ::89], a @ b[:, ::89])


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max"])
@pytest.mark.parametrize("shape, axis", [((70001, 3), 1), ((70001, 3), 0), ((5, 1001, 15), 1)])
def test_folds_over_a_short_axis_or_beside_one(name, shape, axis):
    x = sample(shape, "i8") | 1
    same(evaluate(f"{name}(x, {axis})", x=x), getattr(x, name)(axis))
    if name in ("min", "max"):
        x = np.where(x % 9973 == 1, np.nan, x).astype("f4")
        same(evaluate(f"{name}(x, {axis})", x=x), getattr(x, name)(axis))


def test_the_tile_does_not_follow_the_thread_count():
    np.save("x", sample((1500, 1500)))
    for threads in 1, 16:
        run("reshape", "x.npy", "--transpose", "--compress", "lzf", "--threads", threads,
            "-o", f"{threads}.h5")
    assert read("1.h5") == read("16.h5")


@pytest.mark.threads
@pytest.mark.parametrize("expression, is_mirrored", [
    ("x @ x.T", True), ("x[::-1, 3:].T @ x[::-1, 3:]", True), ("abs(x @ x.T) * 2 - x[0, 0]", True),
    ("(x + 1) @ (x + 1).T", True), ("y @ swapaxes(y, 1, 2)", True), ("x @ x.T + x[:, 0]", False),
    ("x[1:] @ x[:-1].T", False), ("x[::-1] @ x.T", False), ("x[:70, :70] @ x[:70, :70]", False),
    ("y[::-1] @ swapaxes(y, 1, 2)", False), ("(x @ x.T)[1:, :-1]", False), ("sum(x @ x.T, 0)", False)])
def test_half_of_a_symmetric_product_is_computed(expression, is_mirrored):
    x, y = (sample(shape, "i1").astype("f4") // 32 for shape in ((777, 300), (3, 270, 20)))
    np.save("x", x)
    np.save("y", y)
    want = eval(expression, {**vars(np), "x": x, "y": y})
    words = "run-op", "-e", expression, "x=x.npy", "y=y.npy", "--threads", 3
    for memory in "300K", "256M":
        run(*words, "--mem", memory, "-o", "out.npy")
        same(np.load("out.npy"), want)
    same(result(*words), want)
    assert (b"mirrored" in run(*words, "--explain", "-o", "out.npy").stdout) == is_mirrored


@pytest.mark.parametrize("dtype, bits", [("f2", "u2"), ("f4", "u4"), ("f8", "u8")])
def test_floats_as_text_have_the_fewest_digits(dtype, bits):
    limits = np.finfo(dtype)
    twos = np.ldexp(1., np.arange(limits.minexp - limits.nmant, limits.maxexp))
    tens = np.array([float(f"{k}e{n}") for n in range(-324, 308) for k in (1, 5, 9.5)])
    round_ones = np.concatenate([twos, tens[tens < limits.max], np.arange(3000) / 8]).astype(dtype)
    x = np.concatenate([sample(40000, bits).view(dtype), sample(9999, dtype), -round_ones,
                        *(np.nextafter(round_ones, np.array(end, dtype)) for end in (0, np.inf))])
    np.save("x", x := x[np.isfinite(x)])
    texts = run("convert", "x.npy", "--to", "csv").stdout.decode().split()
    assert np.array([float(text) for text in texts]).astype(dtype).tobytes() == x.tobytes()
    # NumPy may also take a form that is not the nearest, or that lies on the edge between two floats.
    longer = [text for text, value in zip(texts, x)
              if float(text) != float(np.format_float_scientific(value))]
    assert len(longer) < len(x) / 100, longer[:9]
