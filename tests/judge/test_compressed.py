"""gzip, zstd, bzip2 and xz around any file. Their own programs write the inputs and read the outputs."""
import gzip
import io
import os
import subprocess
import tarfile

import h5py
import numpy as np
import pytest
from server import Server
from support import fails, info, npy_bytes, peak_mib, read, result, run, same, sample, write

PROGRAMS = {"gz": "gzip", "zst": "zstd", "bz2": "bzip2", "xz": "xz"}
X = sample((300, 400))


def by_program(ending, data, *flags):
    return subprocess.run([PROGRAMS[ending], "-c", *flags], input=data, capture_output=True,
                          check=True).stdout


def packed(path, ending):
    return write(f"{path}.{ending}", by_program(ending, read(path), "-1"))


@pytest.mark.parametrize("ending", PROGRAMS)
def test_any_format_is_read_through_it(ending):
    np.save("x", x := X[:40, :50])
    for name in "y.npy y.csv y.h5 y.nc y.npz y.safetensors y.tif y.json y.nii y.fits y.mrc y.parquet".split():
        run("convert", "x.npy", "-o", name)
        want = run("convert", name).stdout
        assert run("convert", packed(name, ending)).stdout == want
        named = ["--from", name[2:]] if name[2:] in ("csv", "json") else []
        assert run("convert", "-", *named, stdin=read(f"{name}.{ending}")).stdout == want
    same(result("convert", write("no-extension", read(f"y.npy.{ending}"))), x)
    same(result("convert", packed(write("x.bin", x.tobytes()), ending) + "@-1x50xf32"), x)
    same(result("convert", f"x.bin.{ending}@u8", "--from", "raw"), np.fromfile(f"x.bin.{ending}", "u1"))


@pytest.mark.parametrize("ending", PROGRAMS)
def test_streams_end_to_end_are_one(ending):
    whole = npy_bytes(X)
    parts = [by_program(ending, part, "-1") for part in (whole[:50], b"", whole[50:300000], whole[300000:])]
    same(result("convert", write("x.npy." + ending, b"".join(parts) + bytes(512))), X)
    fails(3, "other bytes follow", "convert", write("x.npy." + ending, b"".join(parts) + b"junk"), "-o",
          "y.npy")


@pytest.mark.parametrize("ending", PROGRAMS)
def test_damage_is_found_wherever_it_is(ending):
    whole = by_program(ending, npy_bytes(X[:100]), "-1")
    for at in np.linspace(12, len(whole) - 1, 6, dtype=int):
        for bad in whole[:at], whole[:at - 1] + bytes([whole[at - 1] ^ 16]) + whole[at:]:
            path = write("x.npy." + ending, bad)
            fails(3, path, "convert", path + "[0]", "-o", "y.npy")
            fails(3, path, "run-op", "sum", "x.npy.*", "-o", "y.npy")
            fails(3, "standard input", "info", "-", "--stats", stdin=bad)


@pytest.mark.threads
def test_it_is_read_in_any_order():
    np.save("x", X)
    path = packed("x.npy", "gz")
    same(result("run-op", "-e", "x.T[::-1] + x.T", f"x={path}", "--mem", "1M"), X.T[::-1] + X.T)
    same(result("run-op", "-e", "a[::-1] * b", f"a={path}", f"b={path}"), X[::-1] * X)
    same(result("run-op", "-e", "x[x > 3] + x.max()", f"x={path}"), X[X > 3] + X.max())
    run("info", path, "--stats", "--hash")
    run("diff", path, "x.npy")
    with Server(".") as web:
        same(result("convert", f"{web.url}/{path}[5]"), X[5])


def test_folders_and_patterns():
    os.mkdir("d")
    for i in range(20):
        write(f"d/t{i}.npy.gz", gzip.compress(npy_bytes(X[i:i + 1])))
    write("d/u.csv.zst", by_program("zst", b"1,2\n"))
    assert [entry["name"] for entry in info("d")] == [f"t{i}" for i in range(20)] + ["u"]
    same(result("convert", "d/t*.npy.gz"), X[:20])
    same(result("convert", "d", "--to", "npz")["t19"], X[19:20])
    assert list(result("convert", "d/t0.npy.gz", "d/u.csv.zst", "--to", "npz")) == ["t0", "u"]
    write("d/t19.npy.gz", read("d/t19.npy.gz")[:-3])
    fails(3, "truncated", "convert", "d", "-o", "d.npz")


@pytest.mark.plain
def test_it_streams_and_refuses_what_inflates_past_its_header():
    zeros = npy_bytes(np.zeros(1 << 24, "f4"))
    write("x.npy.zst", by_program("zst", zeros))
    os.environ["TMPDIR"], before = "/nonexistent", os.environ.get("TMPDIR", "/tmp")
    try:
        assert peak_mib("run-op", "sum", "x.npy.zst", "-o", "y.npy") < 32
    finally:
        os.environ["TMPDIR"] = before
    write("bomb.npy.zst", by_program("zst", npy_bytes(X[0])) + read("x.npy.zst") * 20000)
    for ref in "bomb.npy.zst", "bomb*.zst":
        fails(3, "that its header states", "convert", ref, "-o", "z.npy")


@pytest.mark.threads
@pytest.mark.parametrize("ending", ["gz", "zst"])
def test_outputs(ending):
    np.save("x", x := sample((1500, 1000), "u1").astype("f4"))
    run("convert", "x.npy", "-o", f"y.npy.{ending}", "--threads", 1)
    run("convert", "x.npy", "-o", f"z.npy.{ending}", "--threads", 3)
    assert read(f"y.npy.{ending}") == read(f"z.npy.{ending}")
    assert by_program(ending, read(f"y.npy.{ending}"), "-d") == read("x.npy")
    run("convert", "x.npy", "-o", f"z.npy.{ending}", "--compress", PROGRAMS[ending] + ":1")
    assert read(f"y.npy.{ending}") != read(f"z.npy.{ending}")
    run("run-op", "-e", "x[:9] + 1", f"x=y.npy.{ending}", "-o", f"y.npy.{ending}")
    same(np.load(io.BytesIO(by_program(ending, read(f"y.npy.{ending}"), "-d"))), x[:9] + 1)
    run("convert", "a=x.npy[:3]", "b=x.npy[0]", "-o", f"y.h5.{ending}")
    same(h5py.File(io.BytesIO(by_program(ending, read(f"y.h5.{ending}"), "-d")))["b"][...], x[0])
    fails(3, "would destroy '/b'", "convert", "a=x.npy[0]", "-o", f"y.h5.{ending}")
    run("convert", "x.npy[:0]", "-o", f"none.bin.{ending}")
    assert by_program(ending, read(f"none.bin.{ending}"), "-d") == b""


def test_what_is_refused():
    np.save("x", X)
    fails(2, "does not write it", "convert", "x.npy", "-o", "y.npy.xz")
    fails(2, "only whole", "convert", "x.npy", "-o", "y.h5.gz:x")
    fails(2, "only whole", "convert", "x.npy", "-o", "y.npy.gz", "--append")
    fails(2, "is a folder", "convert", "x.npy", "-o", "y.zarr.gz")
    fails(3, "twice", "info", packed(packed("x.npy", "gz"), "zst"))
    with tarfile.open("x.tar.gz", "w:gz") as archive:
        archive.add("x.npy")
    fails(3, "tar -xf", "info", "x.tar.gz")
    for data, hint in [(b"GRIB\0\0\0\2", "cdo"), (bytes(128) + b"DICM", "dcm2niix"),
                       (b"ARROW1\0\0", "Parquet"),
                       (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "as CSV")]:
        fails(3, hint, "info", write("other", data + bytes(600)))
    same(result("convert", write("t.csv", "GRIB,PAR1\n1,2\n")), [[1, 2]])
    same(result("convert", write("x.bin", b"\x1f\x8b\x08\0") + "@u8"), [31, 139, 8, 0], "u1")
