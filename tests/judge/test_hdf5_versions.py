"""Files from a later HDF5 than tnsr's own, and the types that HDF5 2 added."""
import os
import subprocess

import h5py
import numpy as np
import pytest
from support import TNSR, fails, info, read, result, run, same, sample, write

NEWER = "needs a newer libhdf5"
I32 = b"\x10\x08\0\0\4\0\0\0"  # the start of a datatype message of version 1


def date_forward(path):
    """Gives each i32 datatype a version that no libhdf5 knows. Old headers have no checksum."""
    assert I32 in read(path)
    write(path, read(path).replace(I32, b"\xf0" + I32[1:]))


def test_a_dataset_that_is_too_new_says_so():
    with h5py.File("x.h5", "w", libver="earliest") as file:
        file["new"], file["old"] = np.int32([1, 2]), [1.5]
        file["link"] = h5py.SoftLink("/new")
    with h5py.File("v.h5", "w") as file:
        layout = h5py.VirtualLayout((2,), "i4")
        layout[:] = h5py.VirtualSource("x.h5", "new", (2,))
        file.create_virtual_dataset("x", layout)
    date_forward("x.h5")
    for words in ["show", "x.h5:new"], ["show", "x.h5:link"], ["show", "v.h5"], ["diff", "x.h5", "x.h5"]:
        text = fails(3, NEWER, *words).text
        assert "portable" in text and "damaged" not in text
    assert NEWER in info("x.h5:new")[0]["unsupported"]
    same(result("convert", "x.h5:old"), [1.5])


def test_a_superblock_that_is_too_new_says_so():
    h5py.File("x.h5", "w").close()
    fails(3, NEWER, "info", write("x.h5", read("x.h5")[:8] + b"\x09" + read("x.h5")[9:]))


def test_an_attribute_that_is_too_new_leaves_the_values():
    run("create", "arange", 5, "--dtype", "u4", "-o", "own.h5")
    with h5py.File("x.h5", "w", libver="earliest") as file, h5py.File("own.h5") as own:
        file["x"] = np.int16([1, 2])
        file["x"].attrs.update(new=np.int32(1), scale_factor=2.0)
        file["packed"] = own["data"][()]
        file["packed"].attrs.update(own["data"].attrs, new=np.int32(1))
        file.attrs["new"] = np.int32(1)
    date_forward("x.h5")
    same(result("convert", "x.h5:x", "--cf", "raw", warns=True), [1, 2], "i2")
    same(result("convert", "x.h5:packed", "--dtype", "u8", "--cf", "raw", warns=True), range(5), "u1")
    assert run("info", "x.h5", warns=True).text.count(NEWER) == 3
    assert "--cf raw gives" in run("convert", "x.h5:x", code=3).text


def test_the_latest_format_reads_or_asks_for_a_newer_library():
    x = sample((6, 4))
    with h5py.File("x.h5", "w", libver="latest") as file:
        file["flags"], file["pairs"], file["few"], file["many"] = x > 0, x + 1j, x, x
        file.create_dataset("gzip", data=x, compression="gzip")
        file["few"].attrs["flag"] = file["many"].attrs["flag"] = True
        file["many"].attrs.update({f"k{i}": i for i in range(20)})
        wants = {name: data[()] for name, data in file.items()}
    for name, want in wants.items():
        # Where it cannot list a few attributes, libhdf5 cannot say that scale_factor is not among them.
        words = TNSR, "convert", f"x.h5:{name}", "-o", "out.npy", *["--cf", "raw"] * (name == "few")
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0 or (done.returncode == 3 and name not in ("few", "many")), done.stderr
        assert NEWER in done.stderr or (done.returncode, done.stderr) == (0, "")
        assert done.returncode == 0 or not os.environ.get("TNSR_EXPECT_CONDA"), done.stderr
        if done.returncode == 0:
            same(np.load("out.npy"), want)
    assert info("x.h5:many", warns=True)[0]["attrs"]["k19"] == 19


def small_float(exponent, mantissa):
    """As HDF5 2 defines H5T_FLOAT_F8E4M3 and its kin; any version can write one."""
    kind = h5py.h5t.IEEE_F32LE.copy()
    kind.set_fields(exponent + mantissa, mantissa, exponent, 0, mantissa)
    kind.set_precision(1 + exponent + mantissa)
    kind.set_size(1)
    kind.set_ebias(2 ** (exponent - 1) - 1)
    return kind


def write_codes(kind, codes, chunked=False):
    with h5py.File("x.h5", "w") as file:
        space, creation = h5py.h5s.create_simple(codes.shape), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        if chunked:
            creation.set_chunk((5,))
            creation.set_deflate(1)
        dataset = h5py.h5d.create(file.id, b"x", kind, space, creation)
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, codes, kind)
        h5py.h5a.create(dataset, b"same", kind, space).write(codes, kind)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("dtype, exponent, mantissa, largest", [
    ("f8e4m3", 4, 3, 448), ("f8e5m2", 5, 2, 57344), ("f4e2m1", 2, 1, 6)])
def test_small_floats(dtype, exponent, mantissa, largest, chunked):
    codes = np.arange(2 << exponent + mantissa)
    power, fraction = codes >> mantissa & (1 << exponent) - 1, codes % (1 << mantissa) / (1 << mantissa)
    want = (fraction + (power > 0)) * 2.0 ** (np.maximum(power, 1) - 2 ** (exponent - 1) + 1)
    want = np.where(want <= largest, want, np.where(fraction == 0, np.inf, np.nan))
    want[len(codes) // 2:] *= -1
    write_codes(small_float(exponent, mantissa), codes.astype("u1"), chunked)
    assert info("x.h5")[0]["dtype"] == dtype
    same(result("convert", "x.h5[1::2]", "--dtype", "f64"), want[1::2])
    run("convert", "x.h5", "-o", "y.h5")
    same(result("convert", "y.h5", "--dtype", "f64"), want)
    with h5py.File("y.h5") as file:
        same(file["x"].attrs["same"], want, "f4")
    fails(2, "--virtual", "concat", "x.h5", "x.h5", "--virtual", "-o", "v.h5")


@pytest.mark.parametrize("exponent, mantissa", [(2, 3), (3, 2)])
def test_six_bit_floats_are_refused_by_name(exponent, mantissa):
    write_codes(small_float(exponent, mantissa), np.arange(64, dtype="u1"))
    fails(3, "6-bit float", "show", "x.h5")


@pytest.mark.conda
@pytest.mark.skipif(not hasattr(h5py.h5t, "COMPLEX_IEEE_F32LE"), reason="h5py lacks HDF5 2's complex type")
@pytest.mark.parametrize("name, dtype", [("F32LE", "<c8"), ("F64BE", ">c16")])
def test_the_complex_type(name, dtype):
    x, kind = sample(7, dtype), getattr(h5py.h5t, f"COMPLEX_IEEE_{name}")
    with h5py.File("x.h5", "w") as file:
        dataset = h5py.h5d.create(file.id, b"x", kind, h5py.h5s.create_simple(x.shape))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, x, kind)
    if os.environ.get("TNSR_EXPECT_CONDA") or "unsupported" not in info("x.h5")[0]:
        same(result("convert", "x.h5"), x, dtype[1:])
    else:
        fails(3, NEWER, "convert", "x.h5")
