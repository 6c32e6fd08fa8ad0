"""Named axes, their coordinates, and netCDF-4 output."""
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
import zarr
from climate import LAT, LON, make, opened, variables
from support import NUMPY_DTYPES, close, fails, info, read, result, run, same, sample, write


def tool(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_names_serve_as_numbers(form):
    x = make("f.nc", form=form)
    assert info("f.nc:sst")[0]["axes"] == ["time", "lat", "lon"]
    assert info("f.nc:sst[0, None]")[0]["axes"] == [None, "lat", "lon"]
    same(result("run-op", "max", "f.nc", "--axis", "lat,2"), x.max((1, 2)))
    same(result("reshape", "f.nc", "--permute", "lat,lon,time"), x.transpose(1, 2, 0))
    same(result("concat", "f.nc", "f.nc", "--axis", "lon"), np.concatenate([x, x], 2))
    for text, want in {"[lon=1:3, time=-1]": x[-1, :, 1:3], "[lat=0..30.1]": x[:, 1:3],
                       "[lat=30.1..]": x[:, :2], "[lon=..90]": x[..., :2], "[lat=-30..-30]": x[:, 3:],
                       "[lon=near(135)]": x[..., 2], "[lat=near(-15)]": x[:, 2], "[lat=near(99)]": x[:, 0],
                       "[1, lat=[0,2], lon=[4]]": x[1, ::2, 4:], "['lat'=::-1][lat=1..99]": x[:, 1::-1],
                       "[time=0.5..1e9]": x[1:]}.items():
        same(result("convert", "f.nc:sst" + text), want)
    for text, want in {"x.lat": LAT[None, :, None], "coord(x.T[1:], 'lon')": LON[1:, None, None],
                       "swapaxes(x, 'lat', 0)": x.swapaxes(0, 1), "roll(x, 1, 'lon')": np.roll(x, 1, 2),
                       "x[lat=x.lat[0, :, 0] < 1].lat": LAT[None, 2:, None]}.items():
        same(result("run-op", "-e", text, "x=f.nc"), want)


def test_mistakes_with_names():
    make("f.nc", lat=LAT[[0, 2, 1]])
    np.save("x", [1])
    for fragment, ref in {"no axis is named 'depth'": "f.nc:sst[depth=0]", "have no names": "x.npy[lat=0]",
                          "not monotonic": "f.nc[lat=0..60]", "it runs from 0.0 to 315.0": "f.nc[lon=1..2]",
                          "above its end": "f.nc[time=2..0]", "named twice": "f.nc[lon=1:, lon=0]",
                          "lon=near(N)": "f.nc[lon=90]", "must be a number": "f.nc[lon=nan..1]"}.items():
        fails(2, fragment, "convert", ref)
    fails(2, "no axis is named 'depth'", "convert", "f.nc[depth=0]", "-o", "g.nc")
    fails(2, "the axes are time, lat, lon", "run-op", "sum", "f.nc", "--axis", "e")
    fails(2, "no coordinate that is still true", "run-op", "-e", "(x + flip(x)).lon", "x=f.nc")
    fails(2, "2 names for the axes", "reshape", "f.nc", "--axes", "a,b")
    fails(2, "stands twice", "reshape", "f.nc", "--axes", "a,b,a")


@pytest.mark.parametrize("expression, dimensions, coordinates", [
    ("x + y", "time lat lon", "time lat lon"),
    ("x + flip(y, 'lat')", "time lat lon", "time lat lon"),
    ("x + flip(x, 'lat')", "time lat lon", "time lon"),
    ("x[lon=:-2] + x[lon=1:-1] + x[lon=2:]", "time lat lon", "time lat"),
    ("mean(x[time=:1], 'lon')", "time lat", "time lat"),
    ("mean(x[time=:1, lat=:1], 'time')", "lat lon", "lat lon"),
    ("max(x, 'lat', true)", "time lat lon", "time lon"),
    ("quantile(x, [0.1, 0.9], 'lat')", "dim_0 time lon", "time lon"),
    ("sort(x, 'lon') + cumsum(x, 'time')", "time lat lon", "time lat"),
    ("roll(x, 1, 'lat')", "time lat lon", "time lon"),
    ("topk(x, 2)", "time lat dim_0", "time lat"),
    ("mean(sliding_window_view(x, 2, 'time'), -1)", "time lat lon", "lat lon"),
    ("reshape(x, [3, 2, 2, 5])", "time dim_0 dim_1 lon", "time lon"),
    ("x[0] @ x[0].T", "lat dim_0", "lat"),
    ("stack([x, y])", "dim_0 time lat lon", "time lat lon"),
    ("concat([x, zeros([1, 4, 5])])", "time lat lon", "lat lon"),
    ("x[time=0:0] > 0", "time lat lon", "time lat lon")])
def test_what_stays_true(expression, dimensions, coordinates):
    make("f.nc")
    make("g.nc", form="NETCDF3_CLASSIC")
    run("run-op", "-e", expression, "x=f.nc", "y=g.nc", "-o", "out.nc:v")
    assert opened("out.nc", "v")[0] == tuple(dimensions.split())
    assert variables("out.nc") == {"v", *coordinates.split()}


def test_different_names_meet_in_a_values_own_transposition():
    make("f.nc", days=4)
    run("run-op", "-e", "x + swapaxes(x, 0, 1) + x", "x=f.nc", "-o", "out.nc")
    assert opened("out.nc", "data")[0] == ("dim_0", "dim_1", "lon")


def test_hdf5_labels_and_scales():
    with h5py.File("f.h5", "w") as file:
        file["g/x"], file["wave"], file["t"] = sample((3, 2, 4)), [5., 6], [1, 2, 3]
        file["wave"].make_scale("nm")
        file["g/x"].dims[1].attach_scale(file["wave"])
        file["g/x"].dims[0].label = "t"
    assert info("f.h5:g/x")[0]["axes"] == ["t", "wave", None]
    run("convert", "f.h5[t=2..3, wave=near(7)]", "-o", "x.npy")
    same(np.load("x.npy"), sample((3, 2, 4))[1:, 1])
    run("run-op", "-e", "x.T", "x=f.h5", "-o", "g.h5")
    run("run-op", "flip", "f.h5:g/x", "--axis", "t", "-o", "f.h5:flipped")
    with h5py.File("g.h5") as file, h5py.File("f.h5") as old:
        assert list(file) == ["data"] and [dim.label for dim in file["data"].dims] == ["", "wave", "t"]
        assert [dim.label for dim in old["flipped"].dims] == ["", "wave", ""]


def test_zarr_gets_a_group():
    x = make("f.nc")
    run("convert", "f.nc:sst[lat=0..60]", "-o", "x.zarr", "--to", "zarr2")
    group = zarr.open_group("x.zarr", mode="r")
    same(group["lat"][...], LAT[:3])
    assert group["sst"].attrs["_ARRAY_DIMENSIONS"] == ["time", "lat", "lon"]
    same(result("convert", "x.zarr[lat=near(1)]"), x[:, 2])
    same(result("run-op", "max", "x.zarr:sst[lat=[1,2]]", "--axis", "lat"), x[:, 1:3].max(1))
    fails(3, "axis 'lat' with length 4", "convert", "f.nc:sst", "-o", "x.zarr:all")


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_dtypes_in_netcdf(dtype):
    np.save("x", x := sample((2, 3), NUMPY_DTYPES[dtype]))
    if dtype in ("f16", "c64", "c128"):
        fails(2, f"which is {dtype}", "convert", "x.npy", "-o", "x.nc")
        return
    run("reshape", "x.npy", "--axes", "y,", "-o", "x.nc:x", "--compress", "gzip")
    with netCDF4.Dataset("x.nc") as file:
        file.set_auto_mask(False)
        assert file["x"].dimensions == ("y", "dim_0") and file["x"].filters()["zlib"]
        same(file["x"][...], x, "i1" if dtype == "bool" else None)


def test_adding_to_a_netcdf_file():
    x = make("f.nc")
    make("other.nc", lat=LAT + 1)
    for _ in range(2):
        run("run-op", "mean", "f.nc:sst", "--axis", "lon", "-o", "f.nc:zonal")
        run("create", "ones", "--shape", "4,2", "-o", "f.nc:ones")
        run("run-op", "-e", "x + 1", "x=f.nc:lon", "-o", "f.nc:lon", "--in-place")
    before = read("f.nc")
    fails(3, "'lat' with length 2", "convert", "f.nc:sst[lat=:2]", "-o", "f.nc:a")
    fails(3, "'lat' with another coordinate", "convert", "other.nc:sst[lon=0]", "-o", "f.nc:a")
    fails(3, "'lat' with another coordinate", "run-op", "sort", "f.nc:zonal", "-o", "f.nc:a")
    fails(3, "name of an axis", "create", "ones", "--shape", "2,2", "-o", "f.nc:lat")
    assert read("f.nc") == before
    run("convert", "other.nc:sst", "-o", "f.nc:g/sst")
    assert opened("f.nc", "ones")[0] == ("dim_0", "dim_1") and opened("f.nc", "sst")[0][2] == "lon"
    same(opened("f.nc", "lon")[1], LON + 2)
    same(opened("f.nc", "g/lat")[1], LAT + 1)
    close(opened("f.nc", "zonal")[1], x.mean(2), "f4")
    with netCDF4.Dataset("f.nc", "a") as file:
        file["zonal"][3] = 1
        assert file["sst"].shape == (4, 4, 5)
    with h5py.File("f.nc") as file:
        users = [file[user].name for user, _ in file["lat"].attrs["REFERENCE_LIST"]]
        assert sorted(users) == ["/sst", "/zonal"]
    make("old.nc", form="NETCDF3_CLASSIC")
    fails(3, "netCDF-3", "convert", "f.nc:zonal", "-o", "old.nc:z")
    fails(3, "would destroy 'sst'", "convert", "f.nc:zonal[:3]", "f.nc:lon", "-o", "old.nc")


def test_a_whole_file_is_copied():
    make("f.nc", scale_factor=0.5, _FillValue=-1)
    with netCDF4.Dataset("f.nc", "a") as file:
        file.createDimension("station", 2)
        file.createVariable("names", str, "station")[:] = np.array(["a", "bc"], object)
        file.createVariable("station", "i4", ("lat", "station"))[:] = 3
        file.createGroup("g").createVariable("u", "f8", "lon")[:] = 2
    run("convert", "f.nc", "--keep-rest", "--cf", "raw", "-o", "g.nc")
    run("diff", "f.nc", "g.nc", "--cf", "raw")
    # netCDF4-python makes a string of text that is not ASCII, and the C library characters.
    first, copy = (sorted(tool("ncdump", path).replace("\tstring sst:", "\tsst:").splitlines()[1:])
                   for path in ("f.nc", "g.nc"))
    assert first == copy
    run("convert", "f.nc", "--include", "sst", "--exclude", "lon", "--dtype", "i32", "--cf", "raw", "-o",
        "h.nc")
    assert variables("h.nc") == {"sst", "time", "lat"}
    same(opened("h.nc", "sst")[1], opened("f.nc", "sst")[1])
    run("convert", "f.nc:sst", "--cf", "decode", "--to", "nc", "-o", "d/")
    assert opened("d/sst.nc", "sst")[0] == ("time", "lat", "lon")
    write("piped.nc", run("convert", "f.nc:sst", "--cf", "decode", "--to", "nc").stdout)
    assert variables("piped.nc") == {"sst", "time", "lat", "lon"}


def test_ncdump_and_nco():
    x = np.concatenate([make(f"in{i}.nc", 3 * i) for i in range(2)])
    for i in range(2):
        run("convert", f"in{i}.nc:sst[lat=0..60]", "--unset", "day", "-o", f"t{i}.nc")
    header = tool("ncdump", "-h", "t0.nc")
    for line in "time = UNLIMITED ; // (3 currently)", "float sst(time, lat, lon)", 'lat:units = "degrees"':
        assert line in header
    tool("ncrcat", "t0.nc", "t1.nc", "joined.nc")
    same(result("convert", "joined.nc"), x[:, :3])
    tool("ncwa", "-3", "-a", "time", "joined.nc", "mean.nc")
    close(result("run-op", "mean", "t?.nc", "--axis", "time"), result("convert", "mean.nc:sst"), "f4")
    tool("ncks", "-d", "lon,80.,200.", "t0.nc", "cut.nc")
    run("diff", "cut.nc", "t0.nc[lon=80..200]")
    tool("ncatted", "-a", "note,sst,c,c,changed in place", "t0.nc")
    assert info("t0.nc:sst")[0]["attrs"]["note"] == "changed in place"
    tool("ncpdq", "-a", "lon,lat", "t1.nc", "packed.nc")
    assert info("packed.nc:sst")[0]["axes"] == ["time", "lon", "lat"]
