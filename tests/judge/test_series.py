"""Patterns: a series of files as one tensor."""
import os
import resource
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
from climate import LAT, make, opened, variables
from PIL import Image
from support import TNSR, close, fails, info, npy_bytes, peak_mib, result, run, same, sample, write


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["npy", "h5", "npz", "zarr", "csv"])
def test_files_join_in_natural_order(kind):
    parts = [sample((n, 6), "f8", n) for n in (3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5)]
    for i, part in enumerate(parts):
        np.save("x", np.asfortranarray(part) if i % 2 else part.astype(">f8"))
        run("convert", "x.npy", "-o", f"p{i}.{kind}", *["--compress", "gzip"] * (kind in ("h5", "npz")))
    whole, pattern = np.concatenate(parts), f"p*.{kind}" + "@f64" * (kind == "csv")
    same(result("convert", pattern), whole)
    same(result("convert", pattern + "[::-3, 1::2]", "--mem", "1K"), whole[::-3, 1::2])
    close(result("run-op", "-e", "x.T @ x", f"x={pattern}", "--threads", 4), whole.T @ whole, "f8")
    assert info(pattern)[0]["shape"] == [44, 6]


@pytest.mark.parametrize("kind", ["npy", "npz"])
def test_large_files(kind):
    parts = [sample((n, 700), "i4", n) for n in (400, 0, 450)]
    for i, part in enumerate(parts):
        (np.save if kind == "npy" else np.savez_compressed)(f"p{i}", part)
    same(result("reshape", f"p?.{kind}", "--transpose", "--mem", "256K"), np.concatenate(parts).T)


def test_pictures_and_scalars_stack():
    frames = sample((3, 5, 7), "u1")
    for i, frame in enumerate(frames):
        tifffile.imwrite(f"f{i}.tif", frame, compression="zlib")
        Image.fromarray(frame).save(f"f{i}.png")
        np.save(f"s{i}", frame[0, 0])
        np.save(f"f{i}", frame)
        frame.tofile(f"f{i}.bin")
    for words in ["f*.tif"], ["f*.png"], ["f*.npy", "--stack-files"], ["f*.bin@1x5x7xu8"]:
        same(result("convert", *words).reshape(3, 5, 7), frames)
    assert info("f*.tif")[0]["shape"] == [3, 5, 7]
    same(result("convert", "s?.npy"), frames[:, 0, 0])


def test_names_are_looked_up_in_each_file():
    for i in range(3):
        np.savez(f"a{i}", x=[i, i], y=[[i * 1.]])
        write(f"t{i}.csv", f"a,b\n{i},1\n" if i < 2 else "b,a\n1,2\n")
        run("convert", f"a{i}.npz", "--to", "safetensors", "-o", f"lr=0.{i}/")
    same(result("convert", "a*.npz:x"), [0, 0, 1, 1, 2, 2])
    same(result("convert", "./lr=0.1/*.safetensors:x"), [1, 1])
    same(result("convert", "l?=*/:y", "--stack-files"), [[[0.]], [[1]], [[2]]])
    same(result("convert", "t*.csv:a@i8").ravel(), [0, 1, 2], "i1")
    fails(3, "t2.csv: its columns", "convert", "t*.csv")
    fails(3, "no tensor named 'z'", "convert", "a*.npz:z")
    fails(2, "it holds 2 tensors", "convert", "a*.npz")
    run("run-op", "--each", "sum", "a*.npz", "-o", "sums.npz")
    assert {name: int(value) for name, value in np.load("sums.npz").items()} == {"x": 6, "y": 3}
    np.savez("a3", x=[1], y=[[1.]], extra=[1])
    fails(3, "a3.npz: it has 'extra'", "info", "a*.npz")
    np.savez("a3", y=[[1.]])
    fails(3, "a3.npz: no tensor named 'x'", "info", "a*.npz:x")


def test_what_a_pattern_matches():
    fails(3, "*.npy: no file matches", "convert", "*.npy")
    np.save("a", [1, 2])
    np.save(".hidden", [9])
    for _ in range(2):
        run("convert", "*.npy", "-o", "all.npy", "--force")
    same(np.load("all.npy"), [1, 2])
    os.remove("all.npy")
    for shard in "0/2", "1/2":
        run("convert", "*.npy", "--shard", shard, "-o", "s{shard}.npy")
    same(np.load("s1.npy"), [2])
    np.save("*", [7])
    same(result("convert", "*.npy"), [7])
    for odd, fragment in ([[1]], "b2.npy: its shape [1,1] does not fit [1]"), ([1.], "b2.npy: it is f64"):
        np.save("b1", [1])
        np.save("b2", odd)
        fails(3, fragment, "convert", "b*.npy")
    os.mkfifo("b0.npy")
    fails(3, "b0.npy: a pipe", "convert", "b*.npy")


def test_a_slice_reads_only_its_files():
    for i in range(4):
        with h5py.File(f"p{i}.h5", "w") as file:
            x = file.create_dataset("x", data=np.full((2, 9), i), chunks=(2, 9), compression="gzip")
            if i != 2:
                x.id.write_direct_chunk((0, 0), b"damaged")
    same(result("convert", "p*.h5:x[4:6]"), np.full((2, 9), 2))
    fails(3, "p3.h5", "convert", "p*.h5:x[4:7]")


def test_a_file_that_changes_is_noticed():
    for i in range(3):
        np.save(f"p{i}", np.ones(10))
    words = ["run-op", "-e", "x * unique(y)", "x=p*.npy", "y=-", "-o", "out.npy"]
    process = subprocess.Popen([TNSR, *words], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdin.write(npy_bytes(np.ones(400000))[:-8])
    process.stdin.flush()
    np.save("new", np.zeros(10))
    os.replace("new.npy", "p1.npy")
    assert b"p1.npy: it changed" in process.communicate(np.ones(1).tobytes(), 60)[1]


@pytest.mark.plain
def test_many_files_need_few_descriptors_and_little_memory():
    for i in range(10000):
        write(f"p{i}.npy", npy_bytes(np.array([[i, 1]])))
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    same(result("convert", "p*.npy[:, 0]", **limit), np.arange(10000))
    assert peak_mib("run-op", "sum", "p*.npy", "-o", "sum.npy") < 16


@pytest.mark.threads
@pytest.mark.parametrize("unlimited", [True, False])
def test_netcdf_joins_along_its_dimension(unlimited):
    forms = ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF4_CLASSIC"]
    x = np.concatenate([make(f"m{i}.nc", 10 * i, 2 + i, form, unlimited) for i, form in enumerate(forms)])
    run("convert", "m*.nc", "-o", "all.nc")
    same(opened("all.nc", "sst")[1], x)
    same(opened("all.nc", "time")[1], [0., 1, 10, 11, 12, 20, 21, 22, 23])
    same(result("convert", "m*.nc:lat"), LAT)
    same(result("convert", "m*.nc[time=11..20, lat=near(0)]"), x[3:6, 2])
    with netCDF4.Dataset("all.nc") as file:
        assert file.__dict__ == {"title": "sea"} and file.dimensions["time"].isunlimited() == unlimited
    make("m3.nc", 30, lat=LAT + 1)
    fails(3, "m3.nc: its coordinate 'lat' differs", "convert", "m*.nc:sst")


def test_netcdf_without_an_unlimited_dimension():
    tiles = [make(f"t{i}.nc", unlimited=False, lat=LAT - 100 * i) for i in range(2)]
    same(result("convert", "t*.nc"), np.concatenate(tiles, 1))
    make("t1.nc", unlimited=False)
    fails(3, "differ in no coordinate", "convert", "t*.nc")
    run("convert", "t*.nc", "--stack-files", "-o", "members.nc")
    assert opened("members.nc", "sst")[0] == ("dim_0", "time", "lat", "lon")
    same(opened("members.nc", "lat")[1], LAT)
    make("t1.nc", 5, unlimited=False, lat=LAT + 1)
    fails(3, "differ in lat, time", "convert", "t*.nc")


@pytest.mark.threads
@pytest.mark.parametrize("scales", [(0.5, 0.5, 0.5), (0.5, 0.5, 0.25)])
def test_each_file_is_decoded_by_its_own_attributes(scales):
    for i, scale in enumerate(scales):
        make(f"m{i}.nc", 3 * i, scale_factor=scale, add_offset=1., valid_min=np.int16(-9000))
    want = np.concatenate([opened(f"m{i}.nc", "sst")[1] for i in range(3)])
    same(result("convert", "m*.nc[1:, ::2]"), want[1:, ::2])
    if len(set(scales)) > 1:
        fails(3, "m2.nc:/sst: it is packed differently", "convert", "m*.nc", "--cf", "raw")
    else:
        assert result("convert", "m*.nc", "--cf", "raw").dtype == "i2"


def test_a_coordinate_whose_units_differ_is_dropped_only_on_request():
    for i in range(2):
        make(f"m{i}.nc", unlimited=False, units=f"months since 200{i}-01-01")
        with netCDF4.Dataset(f"m{i}.nc", "a") as file:
            file.createDimension("ends", 2)
            file.createVariable("time_ends", "f8", ("time", "ends"))[:] = 1
            file["time"].bounds = "time_ends"
    for words in ["convert", "m*.nc"], ["convert", "m*.nc:sst"], ["concat", "m0.nc:sst", "m1.nc:sst"]:
        words += "-o", "all.nc:" + "sst" * (words[1] != "m*.nc")
        fails(3, "--drop time", *words)
        run(*words, "--drop", "time*")
        assert variables("all.nc") == {"sst", "lat", "lon"} and len(opened("all.nc", "sst")[1]) == 6
        os.remove("all.nc")
    fails(3, "cannot be joined", "convert", "m*.nc:time")
