""".npy files, raw bytes, pipes and slices."""
import os

import numpy as np
import pytest
from support import (NUMPY_DTYPES, fails, info, npy_bytes, read, result, run, same, sample, write)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5,), (3, 4, 5)])
def test_every_variant_reads_and_is_written_as_numpy_would(dtype, shape):
    want = sample(shape, NUMPY_DTYPES[dtype])
    for version, order, layout in ((1, 0), "<", "C"), ((2, 0), ">", "C"), ((3, 0), ">", "F"):
        with open("x.npy", "wb") as file:
            np.lib.format.write_array(file, want.astype(want.dtype.newbyteorder(order), layout),
                                      version)
        for got in result("convert", "x.npy"), result("convert", "-", stdin=read("x.npy")):
            same(got, want)
            assert got.flags.c_contiguous
        assert info("x.npy")[0]["dtype"] == dtype


@pytest.mark.parametrize("subscript", [
    "[0]", "[-1,2]", "[1:3,::2]", "[::-1,...,::-3]", "[None,...,None,1]", "[9:2]", "[:,1000:]",
    "[...,5::700]", "[1][2:][::2]", "[ 1 , -2 : ]"])
def test_slices(subscript):
    x = sample((4, 5, 3000))
    np.save("x", x)
    np.save("f", np.asfortranarray(x))
    for ref in "x.npy", "f.npy", "-":
        same(result("convert", ref + subscript, stdin=npy_bytes(x)), eval("x" + subscript))


def test_a_slice_reads_only_what_it_needs():
    header = npy_bytes(np.empty((0, 1 << 20), "u1")).replace(b"(0, 1048576), }      ",
                                                             b"(1048576, 1048576), }")
    write("huge.npy", header)
    os.truncate("huge.npy", len(header) + (1 << 40))
    same(result("convert", "huge.npy[-1,::65536]"), np.zeros(16, "u1"))


def test_raw_bytes():
    x = sample((6, 4), "f2")
    x.tofile("x.bin")
    same(result("convert", "x.bin@6x4xf16"), x)
    same(result("convert", "x.bin@-1x4xfloat16[::2]"), x[::2])
    same(result("convert", "-@f16", stdin=x.tobytes()), x.ravel())
    same(result("convert", "-@6,4xf16", stdin=x.tobytes()), x)
    np.save("x", x)
    assert run("convert", "x.npy", "--to", "raw").stdout == x.tobytes()
    assert result("convert", "x.npy@-1xu8", "--from", "raw").tobytes() == read("x.npy")
    fails(3, "48 bytes, but that shape and dtype need 50", "info", "x.bin@5x5xf16")
    fails(3, "48 bytes, but that shape and dtype need 40", "info", "-@5x4xf16", stdin=x.tobytes())
    fails(3, "48 bytes", "info", "x.bin@-1x5xf16")
    fails(2, "need a dtype", "info", "x.bin")
    fails(2, "own dtype", "info", "x.npy@f16")
    fails(2, "NumPy's 'f4' is 'f32'", "info", "x.bin@f4")
    fails(2, "overflows", "info", "x.bin@4294967296x4294967296xu8")


def test_damaged_files_are_named():
    good = npy_bytes(sample(100))
    for data, why in [(good[:-1], "truncated"), (good[:40], "truncated"), (b"", "empty"),
                      (good.replace(b"shape", b"shope"), "damaged"), (b"hello", "not an .npy"),
                      (good.replace(b"\x01\x00", b"\x09\x00", 1), "version 9"),
                      (npy_bytes(np.array(["a"])), "string"),
                      (npy_bytes(np.array([None])), "pickle"),
                      (npy_bytes(np.zeros(2, "i4,f4")), "structured")]:
        fails(3, why, "convert", write("bad.npy", data), "-o", "out.npy")
    fails(3, "No such file", "convert", "absent.npy[0]", "-o", "out.npy")


def test_one_pipe_can_be_two_operands():
    x = sample((300, 300))
    same(result("run-op", "-e", "a + b.T", "a=-", "b=-[::-1]", stdin=npy_bytes(x)), x + x[::-1].T)
