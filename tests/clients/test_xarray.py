"""xarray judges named axes: the values, dimensions and coordinates of what tnsr writes."""
import os

import numpy as np
import pytest
import xarray as xr
import zarr
from support import result, run, same, sample
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
KINDS = {"nc": [], "zarr": [], "zarr2": ["--to", "zarr2"]}


def save(data, path):
    if path.endswith(".nc"):
        return data.to_netcdf(path)
    return data.to_zarr(path, zarr_format=2 if path.endswith("2") else 3)


def load(path, **options):
    with xr.open_dataset(path, engine="netcdf4" if path.endswith(".nc") else "zarr",
                         **({} if path.endswith(".nc") else {"consolidated": False}), **options) as data:
        return data.load()


def random_array(rng):
    names = list(rng.permutation(["time", "lev", "lat", "lon"])[:rng.integers(1, 5)])
    shape = rng.integers(1, 7, len(names))
    coords = {}
    for name, n in zip(names, shape):
        values = np.cumsum(rng.integers(1, 4, n))[::rng.choice([1, -1])] - 5
        if rng.random() < 0.85:
            values = (values * 0.1).astype(rng.choice(["f4", "f8"])) if rng.random() < 0.7 else values
            coords[name] = (name, values, {"units": f"{name} units"})
    values = np.where(rng.random(shape) < 0.1, np.nan, rng.standard_normal(shape))
    return xr.DataArray(values, coords, [str(name) for name in names], name="v")


def select(rng, x, name):
    n, kind = x.sizes[name], rng.integers(5)
    if kind == 0:
        return f"x[{name}={(i := int(rng.integers(-n, n)))}]", x.isel({name: i}, drop=True)
    if kind == 1 and name in x.coords and x.indexes[name].is_unique and (
            x.indexes[name].is_monotonic_increasing or x.indexes[name].is_monotonic_decreasing):
        values = x[name].values
        if rng.random() < 0.5:
            near = float(rng.choice(values) + rng.uniform(-0.3, 0.3))
            return f"x[{name}=near({near})]", x.isel({name: np.abs(values - near).argmin()}, drop=True)
        low, high = np.sort(rng.choice(values, 2))
        ends = (high, low) if values[0] > values[-1] else (low, high)
        return f"x[{name}={low!s}..{high!s}]", x.sel({name: slice(*ends)})
    if kind == 2:
        picks = rng.integers(0, n, 3).tolist()
        return f"x[{name}={picks}]", x.isel({name: picks})
    start, step = int(rng.integers(n)), int(rng.choice([1, 2, -1, -3]))
    return f"x[{name}={start}::{step}]", x.isel({name: slice(start, None, step)})


def random_step(rng, x):
    names = [str(name) for name in rng.permutation(x.dims)]
    name, kind = names[0], rng.integers(10)
    if kind == 0:
        return f"transpose(x, {names})", x.transpose(*names)
    if kind == 1:
        return f"flip(x, '{name}')", x.isel({name: slice(None, None, -1)})
    if kind == 2:
        over, keeps = names[:rng.integers(1, 3)], rng.random() < 0.3
        function = rng.choice(["sum", "mean", "max", "std", "median"])
        skips = rng.random() < 0.5
        # Of a reduced axis, xarray keeps a coordinate that had one value.
        return (f"{'nan' * skips}{function}(x, {over}, {keeps})",
                getattr(x, function)(over, skipna=skips, keepdims=keeps).drop_vars(over, errors="ignore"))
    if kind == 3:
        return f"x - nanmean(x, '{name}', true)", x - x.mean(name)
    if kind == 4 and name in x.coords:
        return f"x * x.{name}", x * x[name]
    if kind == 5:
        cut = int(rng.integers(x.sizes[name] + 1))
        return (f"concat([x[{name}={cut}:], x[{name}=:{cut}]], '{name}')",
                xr.concat([x.isel({name: slice(cut, None)}), x.isel({name: slice(cut)})], name))
    return select(rng, x, name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("TNSR_CASES", 60))))
def test_random_work(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    save(source := random_array(rng), f"in.{kind}")
    x, steps = source, []
    for _ in range(rng.integers(1, 6)):
        if x.ndim:
            text, x = random_step(rng, x)
            steps.append(f"x = {text};")
    run("run-op", "-e", " ".join(steps) + "x", f"x=in.{kind}", "-o", f"out.{kind}:v", *KINDS[kind])
    got = load(f"out.{kind}")
    assert (got.v.dims, set(got.variables)) == (x.dims, {"v", *x.coords}), steps
    np.testing.assert_allclose(got.v, x, rtol=1e-6, atol=1e-9, err_msg=str(steps))
    for name in x.coords:
        same(got[name].values, x[name].values)
        assert got[name].attrs == source[name].attrs


def month(index, days=3):
    time = np.datetime64("2001-01-01") + np.arange(index * days, (index + 1) * days).astype("m8[D]")
    data = xr.Dataset({"sst": (("time", "lat"), sample((days, 4), seed=index) * (index + 1)),
                       "mask": ("lat", [1, 0, 0, 1])},
                      {"time": time.astype("M8[ns]"), "lat": [60., 30, 0, -30]}, {"title": "T", "n": index})
    data.time.encoding["units"] = "days since 2001-01-01"
    data.sst.encoding.update(dtype="i2", scale_factor=0.001 * (index + 1), _FillValue=-999)
    return data


def test_a_series_without_an_unlimited_dimension():
    for i in range(11):
        month(i).to_netcdf(f"m{i}.nc")
    want = xr.concat([load(f"m{i}.nc") for i in range(11)], "time", data_vars="minimal")
    for path in "all.nc", "all.zarr":
        run("convert", "m*.nc", "-o", path)
        xr.testing.assert_allclose(load(path), want)
        assert load(path).attrs == {"title": "T"}
    run("convert", "m*.nc[lat=0..30, time=4:]", "-o", "part.nc")
    xr.testing.assert_allclose(load("part.nc"), want.sel(lat=slice(30, 0)).isel(time=slice(4, None)))
    run("run-op", "--each", "-e", "a * 2", "a=all.nc", "-o", "twice.zarr")
    xr.testing.assert_allclose(load("twice.zarr"), want * 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("maker", ["tnsr", "xarray"])
def test_appending_months(kind, maker):
    for i in range(4):
        month(i).to_netcdf(f"m{i}.nc")
    if maker == "xarray":
        save(month(0), f"all.{kind}")
    for i in range(maker == "xarray", 4):
        run("convert", f"m{i}.nc:sst", "--cf", "decode", "--append", "-o", f"all.{kind}:sst", *KINDS[kind])
    want = xr.concat([load(f"m{i}.nc").sst for i in range(4)], "time")
    xr.testing.assert_allclose(load(f"all.{kind}").sst, want, atol=6e-4)
    if maker == "xarray" and kind != "nc":
        xr.testing.assert_allclose(xr.open_zarr(f"all.{kind}", consolidated=True).sst, want, atol=6e-4)


@pytest.mark.parametrize("options", [
    {},
    {"shards": (10, 16), "compressors": [codecs.BloscCodec(shuffle="bitshuffle"), codecs.Crc32cCodec()]},
    {"shards": {"shape": (10, 8), "index_location": "start"}},
    {"filters": codecs.TransposeCodec(order=(1, 0)), "serializer": codecs.BytesCodec(endian="big")},
    {"chunk_key_encoding": {"name": "v2", "separator": "."}, "compressors": codecs.GzipCodec()}])
def test_patching_what_zarr_python_wrote(options):
    zarr.create_array("x.zarr", shape=(13, 21), chunks=(5, 4), dtype="i4", fill_value=7, **options)[3:] = 1
    want = np.concatenate([zarr.open_array("x.zarr")[...], new := sample((19, 21), "i4")])
    np.save("new", new)
    run("convert", "new.npy", "--append", "-o", "x.zarr", "--mem", "1K")
    run("convert", "new.npy[:8, 0, None]", "--region", "25:1:-3, 3:18", "-o", "x.zarr")
    want[25:1:-3, 3:18] = new[:8, 0, None]
    same(zarr.open_array("x.zarr")[...], want)
    same(result("convert", "x.zarr"), want)
    (array := zarr.open_array("x.zarr")).resize((34, 21))
    same(array[32:], np.full((2, 21), 7, "i4"))
