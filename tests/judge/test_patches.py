"""--append and --region."""
import itertools
import json
import os
import shutil
import subprocess

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr
from climate import LAT, make, opened
from support import (BUILD, TNSR, close, coded, fails, info, npy_bytes, read, result, run, same, sample,
                     write)

TARGETS = ["x.npy", "x.h5:x", "x.nc:x", "x.zarr:x"]


def load(ref):
    path, _, name = ref.partition(":")
    if path.endswith(".npy"):
        return np.load(path)
    if path.endswith(".zarr"):
        return zarr.open(path, mode="r")[name or ...][...]
    with h5py.File(path) as file:
        return file[name][...]


def flags(ref):
    """Debian's zarr-python reads only version 2."""
    return ["--to", "zarr2"] * (".zarr" in ref) + ["--chunks", "4,3"] * (".npy" not in ref)


def tree():
    return {os.path.join(folder, name) for folder, _, names in os.walk(".") for name in names}


@pytest.mark.threads
@pytest.mark.parametrize("ref", [*TARGETS, "x.zarr", "x.h5:x --in-place"])
def test_appends_and_regions_agree_with_numpy(ref):
    ref, *more = ref.split()
    want = np.zeros((0, 7), "i4")
    for rows in 0, 1, 2, 0, 9, 3:
        np.save("new", new := sample((rows, 7), "i2" if rows else "i4", rows))
        run("convert", "new.npy", "--append", "-o", ref, *flags(ref), *more, "--mem", "1K")
        same(load(ref), want := np.concatenate([want, new]))
    for region, shape in [("3", (7,)), ("-1, -1", ()), ("2:11, 1:5", (9, 1)), ("::-4, 6:0:-2", (1, 4, 3)),
                          ("..., None, 2", (15, 1)), ("5:5", (7,)), (":", ())]:
        np.save("new", new := sample(shape, "i2", len(region)))
        run("convert", "new.npy", "--region", region, "-o", ref, *more)
        exec(f"want[{region}] = new", {"want": want, "new": new})
        same(load(ref), want)
    run("create", "arange", 105, "--shape", "15,7", "--region", ":", "-o", ref, *more)
    run("convert", ref + "[::-1]", "--region", "...", "-o", ref, *more, "--mem", "1K")
    run("convert", ref + "[:2]", "--append", "-o", ref, *more)
    same(load(ref), np.arange(105, dtype="i4").reshape(15, 7)[[*range(14, -1, -1), 14, 13]])


@pytest.mark.parametrize("ref", [*TARGETS, "x.h5:x --in-place"])
def test_what_does_not_fit_changes_nothing(ref):
    ref, *more = ref.split()
    fails(3, "no such tensor", "create", "ones", "--shape", 7, "--region", 0, "-o", ref)
    run("create", "ones", "--shape", "5,7", "--dtype", "u8", "--append", "-o", ref, *flags(ref))
    np.save("big", np.arange(2800).reshape(400, 7) // 10)
    before = {name: read(name) for name in tree() if ".zarr" not in name}, tree()
    for code, fragment, words in [
            (2, "[None] makes", ["big.npy[0]", "--append"]),
            (2, "cannot be appended", ["big.npy[:, 1:]", "--append"]),
            (2, "scalar", ["big.npy[0, 0]", "--append"]),
            (2, "keeps its dtype", ["big.npy", "--append", "--dtype=i64"]),
            (3, "does not fit u8", ["big.npy", "--append", "--mem", "1K"]),
            (3, "256 does not fit u8", ["big.npy[363:368]", "--region", ":"]),
            (2, "does not fit the region", ["big.npy[:2]", "--region", "0"]),
            (2, "out of range", ["big.npy[0]", "--region", "5"]),
            (2, "no plain slice", ["big.npy[0]", "--region=[1],:"]),
            (2, "not both", ["big.npy", "--append", "--region", "0"])]:
        fails(code, fragment, "convert", *words, "-o", ref, *more)
    assert before == ({name: read(name) for name in tree() if ".zarr" not in name}, tree())
    same(load(ref), np.ones((5, 7), "u1"))


def test_create_rounds_to_the_target_alone():
    np.save("x", np.zeros(1))
    for words in ["full", 0.1, "--shape", 1], ["arange", 2**40 + 1, 2**40 + 3], ["linspace", 0, 1, 4]:
        run("create", *words, "--append", "-o", "x.npy")
    same(np.load("x.npy"), np.array([0, 0.1, 2**40 + 1, 2**40 + 2, *np.linspace(0, 1, 4)]))


def test_outputs_that_cannot_be_patched():
    for output in "x.npz:a", "x.csv", "-", "/dev/null", "d/":
        fails(2, "--append or --region", "create", "ones", "--shape", 1, "--append", "-o", output)
    write("two.npy", npy_bytes([1]) + npy_bytes([2]))
    fails(3, "second array", "create", "ones", "--shape", 1, "--append", "-o", "two.npy")
    write("text.npy", "text")
    fails(3, "not an .npy file", "create", "ones", "--shape", 1, "--append", "-o", "text.npy")
    run("create", "ones", "--shape", 1, "-o", "a.h5:g/a")
    run("concat", "a.h5", "a.h5", "--virtual", "-o", "v.h5")
    fails(3, "other files", "create", "ones", "--shape", 1, "--region", 0, "-o", "v.h5")
    fails(3, "is a group", "create", "ones", "--shape", 1, "--append", "-o", "a.h5:g")
    fails(3, "no tensor named 'b'", "create", "ones", "--shape", 1, "--region", 0, "-o", "a.h5:b")


def test_npy_files_of_every_form():
    x = sample((9, 2), ">f8")
    text = b"{'descr': '>f8', 'fortran_order': False, 'shape': (9, 2)}\n"
    unpadded = b"\x93NUMPY\1\0%c\0" % len(text) + text + x.tobytes()
    commented = npy_bytes(x).replace(b"}" + b" " * 16, b"} # shape (9, 2)}")
    for data in npy_bytes(x), npy_bytes(np.asfortranarray(x)), unpadded, commented:
        write("x.npy", data)
        run("create", "ones", "--shape", 2, "--region", 1, "-o", "x.npy")
        run("create", "ones", "--shape", "1,2", "--append", "-o", "x.npy")
        inode = os.stat("x.npy").st_ino
        run("create", "ones", "--shape", "1,2", "--append", "-o", "x.npy")
        assert os.stat("x.npy").st_ino == inode
        same(np.load("x.npy").astype("f8"), np.concatenate([x[:1], [[1, 1]], x[2:], np.ones((2, 2))]), "f8")


@pytest.mark.parametrize("dtype", ["bf16", "u4"])
@pytest.mark.parametrize("ref", ["x.npy", "x.h5:x"])
def test_dtypes_that_numpy_lacks(dtype, ref):
    np.save("new", coded([[1, 2, 3]], dtype))
    for _ in range(3):
        run("convert", "new.npy", "--append", "-o", ref)
    run("convert", "new.npy[0, 0]", "--region", "::2, 2", "-o", ref)
    same(result("convert", ref), coded([[1, 2, 1], [1, 2, 3], [1, 2, 1]], dtype))


@pytest.mark.parametrize("options", [{}, {"chunks": (2, 2), "compression": "gzip", "fletcher32": True}])
def test_a_fixed_dataset_becomes_unlimited(options):
    with h5py.File("x.h5", "w") as file:
        x = file.create_dataset("x", data=sample((3, 2), ">i4"), fillvalue=5, **options)
        file["alias"], file["soft"], file["y"] = x, h5py.SoftLink("/x"), [1, 2]
        x.attrs["unit"], x.attrs["other"] = "m", file["y"].ref
        file["y"].make_scale()
        x.dims[1].attach_scale(file["y"])
    words = "create", "ones", "--shape", "2,2", "--append", "-o", "x.h5:soft"
    fails(3, "--in-place cannot", *words, "--in-place")
    run(*words)
    run(*words, "--in-place")
    with h5py.File("x.h5") as file:
        x = file["x"]
        same(file["alias"][...], np.concatenate([sample((3, 2), "i4"), np.ones((4, 2))]), ">i4")
        assert (x.maxshape, x.fillvalue, x.compression) == ((None, 2), 5, options.get("compression"))
        assert x.attrs["unit"] == "m" and file[x.attrs["other"]] == x.dims[1][0] == file["y"]
        assert file[file["y"].attrs["REFERENCE_LIST"][0][0]] == x


@pytest.mark.parametrize("codec", [numcodecs.LZ4(), numcodecs.Zlib(), numcodecs.Blosc(), None])
def test_zarr_keeps_its_codec_and_order(codec):
    version = {} if zarr.__version__.startswith("2") else {"zarr_format": 2}
    x = zarr.open("x.zarr", mode="w", shape=(5, 4), dtype=">u2", chunks=(3, 3), compressor=codec, order="F",
                  **version)
    x[...] = sample((5, 4), ">u2")
    x.attrs["a"], want = 1, np.concatenate([x[...], np.ones((4, 4))])
    compressor = json.loads(read("x.zarr/.zarray"))["compressor"]
    run("create", "ones", "--shape", "4,4", "--append", "-o", "x.zarr")
    same(load("x.zarr"), want, ">u2")
    assert json.loads(read("x.zarr/.zarray"))["compressor"] == compressor
    assert dict(zarr.open("x.zarr").attrs) == {"a": 1}


@pytest.mark.parametrize("unlimited", [True, False])
def test_the_coordinate_grows_too(unlimited):
    x, new = make("x.nc", unlimited=unlimited), make("new.nc", 3, 2)
    run("run-op", "-e", "x * 2", "x=x.nc", "-o", "x.nc:twice")
    make("moved.nc", 3, lat=LAT + 1)
    make("months.nc", 3, units="months since 2001-01-01")
    run("convert", "new.nc", "-o", "plain.npy")
    for fragment, ref in {"has none": "plain.npy", "another coordinate": "moved.nc",
                          "units": "months.nc"}.items():
        fails(3, fragment, "convert", ref, "--append", "-o", "x.nc:sst")
    run("convert", "new.nc", "--append", "-o", "x.nc:sst")
    assert np.isnan(opened("x.nc", "twice")[1][3:]).all()
    fails(3, "shorter than its coordinate", "convert", "new.nc[1:]", "--append", "-o", "x.nc:twice")
    run("run-op", "-e", "x * 2", "x=new.nc", "--append", "-o", "x.nc:twice")
    same(opened("x.nc", "time")[1], np.arange(5.))
    same(opened("x.nc", "twice")[1], np.concatenate([x, new]) * 2)
    run("create", "zeros", "--shape", 5, "--region", "time=near(3), lat=0..40", "-o", "x.nc:sst")
    new[0, 1:3] = 0
    same(opened("x.nc", "sst")[1], np.concatenate([x, new]))
    fails(3, "another coordinate", "convert", "moved.nc[0]", "--region", "0, ::-1", "-o", "x.nc:sst")
    run("convert", "new.nc[1]", "--region", "0, ::-1", "-o", "x.nc:sst")
    same(opened("x.nc", "sst")[1][0], new[1])


def test_a_dimension_without_a_coordinate_grows():
    run("create", "ones", "--shape", "2,3", "-o", "x.nc:x")
    run("convert", "x.nc", "--append", "-o", "x.nc")
    with netCDF4.Dataset("x.nc") as file:
        assert file.dimensions["dim_0"].isunlimited() and file["x"].shape == (4, 3)


def test_packed_values():
    make("x.nc", scale_factor=2., _FillValue=-1)
    make("new.nc", 3, scale_factor=0.5, valid_min=np.int16(0))
    fails(3, "packed differently", "convert", "new.nc", "--cf", "raw", "--append", "-o", "x.nc:sst")
    run("convert", "new.nc", "--append", "-o", "x.nc:sst")
    close(opened("x.nc", "sst")[1][3:], opened("new.nc", "sst")[1], "f8", atol=1)
    for flags, want in ([], 4), (["--cf", "raw"], 8):
        run("create", "full", 4, "--shape", 5, "--region", 0, *flags, "-o", "x.nc")
        assert (opened("x.nc", "sst")[1][0] == want).all()


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("fault", ["kill", "full", "term"])
@pytest.mark.parametrize("ref", TARGETS)
def test_a_fault_at_each_write(ref, fault):
    old, new = make("old.nc", 0, 3)[:, 0], make("new.nc", 3, 6)[:, 0]
    make("next.nc", 20, 1)
    path, whole = ref.split(":")[0], np.concatenate([old, new])
    run("convert", "old.nc[lat=0]", "--append", "-o", ref, *flags(ref))
    os.rename(path, "saved")
    for at in itertools.count(1):
        (shutil.copytree if os.path.isdir("saved") else shutil.copy)("saved", path)
        done = subprocess.run([TNSR, "convert", "new.nc[lat=0]", "--append", "-o", ref, "--threads", "1"],
                              capture_output=True, env={**os.environ, "FAULT": fault, "FAULT_AT": str(at),
                                                        "LD_PRELOAD": f"{BUILD}/faults/system.so"})
        got = load(ref)
        same(got, whole if done.returncode == 0 or len(got) > 3 else old)
        assert fault != "full" or done.returncode == 0 or b"No space" in done.stderr
        # The one instant that has a temporary name: between its link and its rename.
        assert not any(".tnsr" in name for name in tree()) or (fault, done.stdout) == ("kill", b"rename")
        run("convert", "next.nc[lat=0]", "--append", "-o", ref)
        same(result("convert", ref + "[:-1]"), got)
        if path in ("x.nc", "x.zarr"):
            same(load(path + ":time"), [*np.arange(len(got)), 20.])
        for name in [name for name in tree() if ".tnsr" in name]:
            assert path in ("x.h5", "x.nc")
            os.remove(name)
        (shutil.rmtree if os.path.isdir(path) else os.remove)(path)
        if not done.stdout:
            assert at > 3 and done.returncode == 0
            break


@pytest.mark.parametrize("locks", [None, pytest.param("nfs", marks=pytest.mark.plain)])
@pytest.mark.parametrize("ref", TARGETS)
def test_rival_writers_and_a_reader(ref, locks):
    env = {**os.environ, **({"LD_PRELOAD": f"{BUILD}/faults/system.so",
                             "FAULT_LOCKS": locks} if locks else {})}
    loop = f'for i in 1 2 3; do "$0" create full $1 --shape 3,3000 --append -o {ref} $2 $3 || exit; done'
    writers = [subprocess.Popen(["sh", "-c", loop, TNSR, str(i), *flags(ref)[:2 * (".zarr" in ref)]], env=env)
               for i in range(1, 6)]
    while any(writer.poll() is None for writer in writers):
        if os.path.exists(ref.split(":")[0]):
            seen = result("convert", ref, env=env, warns=locks).reshape(-1, 9000)
            assert (seen == seen[:, :1]).all() and seen.all()
    assert [writer.returncode for writer in writers] == [0] * 5
    same(np.sort(load(ref).reshape(15, -1), 0), np.arange(3, 18)[:, None] // 3 * np.ones(9000), "f4")
    assert not any(".tnsr" in name for name in tree())


@pytest.mark.parametrize("ref", [*TARGETS, "x*.npy", "x*.zarr:x"])
def test_a_reader_keeps_the_shape_that_it_opened(ref):
    target = ref.replace("*", "")
    run("create", "ones", "--shape", "5,7", "--append", "-o", target, *flags(ref))
    reader = subprocess.Popen([TNSR, "run-op", "-e", "x + unique(y)", f"x={ref}", "y=-", "-o", "out.npy"],
                              stdin=subprocess.PIPE)
    reader.stdin.write(npy_bytes(np.zeros(400000))[:-8])
    reader.stdin.flush()
    run("create", "zeros", "--shape", "6,7", "--append", "-o", target)
    reader.communicate(bytes(8), 60)
    same(np.load("out.npy"), np.ones((5, 7)))
    assert info(ref)[0]["shape"] == [11, 7]
