"""Zarr 3 by zarr-python, TensorStore and xarray; TIFF's and HDF5's codecs by imagecodecs and hdf5plugin."""
import h5py
import hdf5plugin
import numpy as np
import pytest
import tensorstore
import tifffile
import xarray
import zarr
from support import NUMPY_DTYPES, fails, info, result, run, same, sample
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NO_PLUGINS = {"env": {"HDF5_PLUGIN_PATH": "/nonexistent"}}


def by_tensorstore(path, driver="zarr3", **options):
    return tensorstore.open({"driver": driver, "kvstore": {"driver": "file", "path": path},
                             **options}).result()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES.values())
def test_what_tnsr_writes(dtype):
    np.save("x", x := sample((23, 50), dtype))
    for words in ([], ["--compress", "blosc", "--chunks", "5,7"],
                  ["--compress", "gzip:9", "--zarr-shards", "10,32"],
                  ["--compress", "none", "--chunks", "4,7", "--zarr-shards", "8,-1"]):
        for name, driver in [("zarr", "zarr3"), ("zarr2", "zarr")][:2 - ("--zarr-shards" in words)]:
            run("convert", "x.npy", "-o", "x.zarr", "--to", name, *words)
            same(zarr.open_array("x.zarr")[...], x)
            same(by_tensorstore("x.zarr", driver).read().result(), x)


@pytest.mark.parametrize("options", [
    {},
    {"shards": (10, 32, 6), "compressors": [codecs.BloscCodec(shuffle="bitshuffle"), codecs.Crc32cCodec()]},
    {"filters": codecs.TransposeCodec(order=(2, 0, 1)), "serializer": codecs.BytesCodec(endian="big")},
    {"filters": [{"name": "numcodecs.quantize", "configuration": {"digits": 2, "dtype": "<f4"}},
                 {"name": "numcodecs.fixedscaleoffset",
                  "configuration": {"offset": 1, "scale": 8, "dtype": "<f4"}}],
     "compressors": {"name": "numcodecs.bz2", "configuration": {}}},
    {"chunk_key_encoding": {"name": "v2", "separator": "."}, "compressors": codecs.GzipCodec()},
    {"chunk_key_encoding": {"name": "default", "separator": "."}, "compressors": None},
    {"shards": {"shape": (10, 16, 3), "index_location": "start"},
     "filters": codecs.TransposeCodec(order=(1, 2, 0))},
    {"compressors": [{"name": "numcodecs.shuffle", "configuration": {"elementsize": 4}},
                     {"name": "numcodecs.lz4", "configuration": {}},
                     {"name": "numcodecs.zlib", "configuration": {}}]}])
def test_what_zarr_python_writes(options):
    for store in "x.zarr", zarr.storage.ZipStore("x.zip", mode="w"):
        array = zarr.create_array(store, shape=(23, 50, 7), dtype="f4", chunks=(5, 16, 3), fill_value=np.nan,
                                  **options)
        array[3:14] = sample((11, 50, 7))
        array.attrs["changed"] = 1
        want = array[...]
        array.store.close()
    for path in "x.zarr", "x.zip":
        same(result("convert", path, "--mem", "32K"), want)
        same(result("convert", path + "[::3,40:2:-7]"), want[::3, 40:2:-7])
        assert info(path)[0]["attrs"] == {"changed": 1}


def turned(*order):
    return {"name": "transpose", "configuration": {"order": order}}


def sharded(shape, *inner):
    return {"name": "sharding_indexed", "configuration": {"chunk_shape": shape, "codecs": [*inner]}}


def test_what_tensorstore_writes():
    def make(path, dtype, codec):
        array = by_tensorstore(path, create=True, metadata={
            "shape": [23, 50, 7], "data_type": dtype, "codecs": [codec],
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [10, 32, 6]}}})
        array.write(sample((23, 50, 7)).astype(array.dtype.numpy_dtype)).result()
        return array.read().result()

    want = make("a", "bfloat16", sharded([5, 8, 3], turned(1, 2, 0)))
    same(result("convert", "a", "--dtype", "f32"), want, "f4")
    make("b", "float32", sharded([5, 16, 6], sharded([5, 8, 3])))
    fails(3, "'sharding_indexed' within a shard", "convert", "b")


def test_a_transposition_around_shards():
    inner = sharded([2, 4, 3], turned(1, 2, 0), {"name": "bytes", "configuration": {"endian": "little"}})
    array = zarr.create((23, 50, 7), chunks=(12, 12, 12), dtype="f4", store="x",
                        codecs=[turned(2, 0, 1), inner])
    array[...] = sample((23, 50, 7))
    same(result("convert", "x"), sample((23, 50, 7)))


@pytest.mark.parametrize("version", [2, 3])
def test_xarray(version):
    values = np.float32([[1.5, np.nan, 3], [4, 5, np.nan]])
    dataset = xarray.Dataset({name: (("y", "x"), values) for name in ("packed", "plain", "marked")},
                             {"x": [0, 1, 2], "height": 2.5}, {"title": "t"})
    dataset.to_zarr("s.zarr", zarr_format=version, encoding={
        "packed": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9}, "marked": {"_FillValue": -999.0}})
    for name in dataset:
        same(result("convert", "s.zarr:" + name, "--cf", "decode", "--dtype", "f32"), values)
    same(result("convert", "s.zarr:x", "--cf", "decode"), [0, 1, 2])
    for to in "zarr", "zarr2":
        run("convert", "s.zarr", "--cf", "raw", "-o", to, "--to", to)
        assert xarray.open_zarr(to, consolidated=False,
                                chunks=None).identical(xarray.open_zarr("s.zarr", chunks=None))
    run("reshape", "s.zarr:marked", "--permute", "1,0", "--cf", "raw", "-o", "s.zarr:turned")
    turned = xarray.open_zarr("s.zarr", consolidated=True, chunks=None)["turned"]
    assert turned.dims == ("x", "y")
    same(turned.values, values.T)


def test_consolidated_metadata_of_nested_groups():
    zarr.open_group("s.zarr", mode="w").create_group("g").create_array("a", data=np.arange(3))
    zarr.consolidate_metadata("s.zarr")
    zarr.consolidate_metadata("s.zarr", "g")
    for name in "g/a", "g/h/b":
        run("create", "arange", 5, "--dtype", "i64", "-o", "s.zarr:" + name)
        same(zarr.open_consolidated("s.zarr")[name][...], np.arange(5))
        same(zarr.open_consolidated("s.zarr", path="g")[name[2:]][...], np.arange(5))


@pytest.mark.parametrize("plugin", [
    hdf5plugin.Bitshuffle(), hdf5plugin.Bitshuffle(nelems=64, cname="zstd"),
    hdf5plugin.Bitshuffle(cname="none"),
    hdf5plugin.LZ4(), hdf5plugin.LZ4(nbytes=1000), hdf5plugin.Blosc(), hdf5plugin.Blosc("zstd", shuffle=2)])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_hdf5plugin(plugin, dtype):
    x = sample((40, 1001), dtype) * (sample((40, 1001)) > 0)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(13, 999), **plugin)
        file.create_dataset("r", data=np.rec.fromarrays([x[0], x[1].astype("f4")], names="a,b"), **plugin)
    same(result("convert", "x.h5:x", **NO_PLUGINS), x)
    same(result("convert", "x.h5:r/a", **NO_PLUGINS), x[0])
    for words in ["--dtype", "c128"], *(["--compress", how] for how in ("bitshuffle", "lz4", "blosc")):
        run("convert", "x.h5:x", "-o", "y.h5", *words, **NO_PLUGINS)
        with h5py.File("y.h5") as file:
            np.testing.assert_array_equal(file["x"], x)


@pytest.mark.parametrize("dtype, options", [
    ("f4", {"compression": "zstd", "predictor": True}), ("u2", {"compression": "lzw", "tile": (16, 16)}),
    ("u2", {"bitspersample": 12}), ("u1", {"bitspersample": 4}), ("u1", {"compression": "jpeg"})])
def test_tiff_codecs(dtype, options):
    x = sample((2, 33, 47, 3), dtype)
    x = x >> 4 if "bitspersample" in options else x
    tifffile.imwrite("x.tif", x, photometric="rgb", **options)
    same(result("convert", "x.tif"), tifffile.imread("x.tif"))
    run("convert", "x.tif", "--compress", "zstd", "-o", "y.tif")
    same(tifffile.imread("y.tif"), tifffile.imread("x.tif"))


@pytest.mark.filterwarnings("ignore")
def test_records_and_strings_in_zarr_3():
    records = np.array([(1, 2.5, b"ab"), (3, 4.5, b"c")], [("a", "i4"), ("b", "f8"), ("c", "S2")])
    group = zarr.open_group("s.zarr", mode="w")
    group["records"], group["x"] = records, np.ones(1)
    group.create_array("unwritten", shape=(2,), dtype=records.dtype, fill_value=records[0].tolist())
    group.create_array("words", shape=(2,), dtype=str)[:] = ["Oslo", "Åre"]
    run("convert", "s.zarr", "-o", "o.h5")
    run("convert", "o.h5", "-o", "back.zarr")
    back = zarr.open_group("back.zarr", mode="r")
    assert (back["records"][:].tolist(), list(back["words"][:])) == (records.tolist(), ["Oslo", "Åre"])
    assert back["unwritten"][:].tolist() == records[[0, 0]].tolist()
    run("diff", "s.zarr", "back.zarr")
