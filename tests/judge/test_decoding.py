"""Stored numbers are decoded wherever they are interpreted, and copied where their meaning goes along."""
import json

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from fields import SST, field, load, near, packed, save, to
from support import close, fails, info, read, result, run, same

KINDS = ["p.nc", "p.zarr"]


def variable(path, values, dtype, form="NETCDF4", length=None, fill_value=None, **attributes):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("x", length or len(values))
        made = file.createVariable("v", dtype, "x", fill_value=fill_value)
        made.set_auto_maskandscale(False)
        made.setncatts(attributes)
        made[:len(values)] = values
    return path + ":v"


def geotiff(path, values, nodata=None, scaling=None):
    tags = [(42113, "s", 0, nodata, True)] if nodata else []
    if scaling:
        items = "".join(f'<Item name="{role.upper()}" sample="0" role="{role}">{value}</Item>'
                        for role, value in zip(("scale", "offset"), scaling))
        tags.append((42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True))
    tifffile.imwrite(path, values, extratags=tags, metadata=None)
    return path


@pytest.mark.parametrize("path", KINDS)
def test_what_interprets_values_decodes_them(path):
    ref = packed(path) + ":sst"
    close(result("run-op", "nanmean", ref), 290, "f8")
    close(result("convert", ref), SST, "f8")
    assert run("show", ref).stdout.split() == b"[[280. 290.] [ nan 300.]]".split()
    assert info(ref, "--stats")[0]["stats"]["max"] == 300
    assert (info(ref)[0]["dtype"], "scale_factor 0.01" in info(ref)[0]["decoding"]) == ("i16", True)
    same(result("convert", ref, "--cf", "raw"), [[-1000, 0], [-32767, 1000]], "i2")
    for other in "o.npy", "o.npz", "o.safetensors", "o.csv", "o.tif":
        run("convert", ref, "-o", other)
        close(result("convert", other), SST, "f8")


@pytest.mark.parametrize("path", KINDS)
@pytest.mark.parametrize("output", ["o.nc", "o.zarr", "o.h5"])
@pytest.mark.parametrize("words, want", [(["convert", ""], SST), (["convert", "[::-1]"], SST[::-1]),
                                         (["reshape", "", "--transpose"], SST.T)])
def test_a_copy_keeps_the_stored_values_and_their_meaning(path, output, words, want):
    run(words[0], f"{packed(path)}:sst{words[1]}", *words[2:], *to(output))
    assert info(output + ":sst")[0]["dtype"] == "i16"
    near(load(output)["sst"], want)


def test_a_copy_is_decoded_on_request_or_with_another_dtype():
    run("convert", packed(), "--cf", "decode", "-o", "a.nc")
    run("convert", "p.nc", "--dtype", "f32", "-o", "b.nc")
    for path, dtype in ("a.nc", "f8"), ("b.nc", "f4"):
        close(load(path, mask_and_scale=False)["sst"].values, SST, dtype)


@pytest.mark.parametrize("path", KINDS)
def test_writing_into_a_packed_variable(path):
    ref = packed(path) + ":sst"
    run("create", "values", "[[281, 281]]", "--append", "-o", ref)
    run("create", "values", "[285]", "--region", "0", "-o", ref)
    want = np.array([[285, 285], SST[1], [281, 281]])
    near(load(path)["sst"], want)
    assert info(ref)[0]["dtype"] == "i16"
    fails(3, "", "create", "values", "[[1e4, 0]]", "--append", "-o", ref)
    run("run-op", "add", ref, 1, "-o", ref)
    after = load(path)["sst"]
    close(after.values, want + 1, "f8")
    assert (after.dims, after.attrs["long_name"], "scale_factor" in after.encoding) == (("time", "x"), "sea",
                                                                                        False)


def test_missing_values_of_each_kind():
    for number, (ref, want) in enumerate([
            (variable("a.nc", [280, -999, 300], "f4", fill_value=-999), 290),
            (variable("b.nc", [280, 300], "f4", length=3), 290),
            (variable("c.nc", [280, 300], "f4", "NETCDF3_CLASSIC", length=3), 290),
            (variable("d.nc", [280, -999, 300], "f4", missing_value="-999"), 290),
            (variable("e.nc", [-1000, 1000, 3000], "i2", scale_factor=.01, add_offset=290.,
                      valid_range=[270., 300.]), 290),
            (geotiff("f.tif", np.int16([[1, 2], [3, -9999]]), "-9999"), 2),
            (geotiff("g.tif", np.int16([[1, 2], [3, -9999]]), "-9999", (0.5, 100)), 101)]):
        assert result("run-op", "nanmean", ref) == pytest.approx(want), ref
        for output in f"{number}.zarr:v", f"{number}.h5:v", f"{number}.npy", f"{number}.tif":
            run("convert", ref + "[None]" * ref.endswith(":v"), "-o", output)
            assert result("run-op", "nanmean", output) == pytest.approx(want), (ref, output)


def test_integers_that_cannot_be_decoded_are_refused():
    partly = variable("a.nc", [1, 2], "i4", length=3)
    fails(3, "--cf raw", "run-op", "sum", partly)
    same(result("run-op", "-e", "sum(where(x == -2147483647, 0, x))", "x=" + partly, "--cf", "raw"), 3, "i8")
    large = variable("b.nc", [2 ** 53 + 1, -1], "i8", fill_value=-1)
    fails(3, "--cf raw", "run-op", "max", large)
    same(result("run-op", "max", large, "--cf", "raw"), 2 ** 53 + 1, "i8")
    run("create", "values", "[-32767, 1]", "--dtype", "i16", "-o", "own.nc:v")
    same(result("convert", "own.nc:v"), [-32767, 1], "i2")
    same(result("convert", variable("c.nc", [255, 1], "u1")), [255, 1], "u1")


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_copy_still_says_what_was_never_written(form):
    ref = variable("a.nc", [1, 2], "i4", form, length=3)
    run("convert", ref, "-o", "b.nc")
    with netCDF4.Dataset("b.nc") as file:
        assert file["v"][:].tolist() == [1, 2, None]
    fails(3, "default fill", "run-op", "sum", "b.nc")
    run("diff", "a.nc", "b.nc")


def test_a_grid_mapping_needs_no_value():
    variable("a.nc", [1], "f4", grid_mapping="crs")
    with netCDF4.Dataset("a.nc", "a") as file:
        file.createVariable("crs", "i4").grid_mapping_name = "mercator"
    assert info("a.nc", "--stats", "--include", "v")[0]["stats"]["max"] == 1
    run("info", "a.nc", "--stats")
    run("convert", "a.nc", "-o", "a.npz")
    run("diff", "a.nc", "a.npz")


def test_a_default_fill_value_is_named_where_there_is_none():
    run("convert", variable("f.nc", [1], "f4", length=2), *to("f.zarr"))
    same(load("f.zarr")["v"].values, [1, np.nan], "f4")
    run("convert", variable("i.nc", [1, 2], "i4"), "-o", "i.h5")
    with h5py.File("i.h5") as file:
        assert "_FillValue" not in file["v"].attrs


@pytest.mark.parametrize("output", ["o.nc", "o.zarr", "o.h5"])
@pytest.mark.parametrize("dtype, stored, attributes", [
    ("i1", -1, {"_FillValue": np.uint8(255), "_Unsigned": "true"}),
    ("f4", -999, {"_FillValue": "-999"}), ("i2", -999, {"_FillValue": "-999s"}),
    ("f4", np.finfo("f4").min, {"_FillValue": -3.4028235e38})])
def test_a_fill_value_of_another_type_still_marks_a_copy(output, dtype, stored, attributes):
    for path in "a1.h5", "a2.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=[1, stored], dtype=dtype).attrs.update(attributes)
    for words, times in ((["convert", "a1.h5:v"], 1), (["reshape", "a1.h5:v"], 1),
                         (["convert", "a?.h5:v"], 2), (["concat", "a1.h5:v", "a2.h5:v"], 2)):
        path = f"{words[0]}{times}{output}"
        run(*words, *to(path + ":v"))
        assert np.isnan(result("convert", path + ":v")).ravel().tolist() == [False, True] * times
        if output == "o.nc":
            assert load(path)["v"].isnull().values.ravel().tolist() == [False, True] * times


@pytest.mark.parametrize("words", [["convert", "a1.{}"], ["reshape", "a1.{}:v"],
                                   ["convert", "a?.{}:v", "--stack-files"], ["concat", "a1.{}:v", "a2.{}:v"]])
def test_no_value_becomes_missing_by_a_copy_to_netcdf(words):
    def command(kind, **attributes):
        for path in f"a1.{kind}", f"a2.{kind}":
            if kind == "nc":
                variable(path, [2, -32767], "i2", scale_factor=0.5)
                continue
            with h5py.File(path, "w") as file:
                file["v"] = np.array([2, -32767], "i2")
                file["v"].attrs.update({"scale_factor": 0.5, **attributes})
        return [word.format(kind) for word in words] + ["-o", "o.nc", "--force"]

    def written():
        with netCDF4.Dataset("o.nc") as file:
            return file["v" if "v" in file.variables else "data"][:].ravel()[:2].tolist()

    fails(3, "--cf decode", *command("h5"))
    fails(3, "--cf decode", *command("h5", _FillValue=np.nan))
    run(*command("h5"), "--cf", "decode")
    assert written() == [1, -16383.5]
    run(*command("h5", _FillValue=np.int16(0)))
    assert written() == [1, -16383.5]
    for kind, attributes in ("h5", {"missing_value": -32767}), ("h5", {"valid_min": 0}), ("nc", {}):
        run(*command(kind, **attributes))
        assert written() == [1, None]
    run(*command("h5", scale_factor=1.0))
    run("convert", "o.nc", "-o", "back.h5")
    assert result("convert", "back.h5").ravel()[1] == -32767


def test_a_fill_value_of_0_in_zarr_2_marks_nothing_unasked():
    version = {"zarr_format": 2} if zarr.__version__ >= "3" else {}
    group = zarr.open_group("z.zarr", mode="w", **version)
    array = group.full(name="v", shape=(2,), dtype="i4", fill_value=0)
    array[:], array.attrs["_ARRAY_DIMENSIONS"] = [0, 4], ["x"]
    assert result("run-op", "nanmean", "z.zarr:v") == 2
    assert result("run-op", "nanmean", "z.zarr:v", "--cf", "decode") == 4


def test_diff_compares_what_the_numbers_mean():
    packed("a.nc"), packed("b.nc", SST + 10, add_offset=300.), packed("c.zarr", add_offset=280.)
    run("diff", "a.nc", "b.nc", code=1)
    run("diff", "a.nc", "b.nc", "--cf", "raw")
    run("diff", "a.nc", "c.zarr", "--atol", 1e-9)
    save(field(SST[1], x=[0, 1]), "marked.nc")
    save(field(SST[1], x=[0, 1]), "unmarked.nc", v={"_FillValue": None})
    run("diff", "marked.nc", "marked.nc")
    assert b"nan" in run("diff", "unmarked.nc", "unmarked.nc", "--table", code=1).stdout


@pytest.mark.parametrize("words", [["concat", "p1.nc:sst", "p2.nc:sst"],
                                   ["convert", "p?.nc:sst", "--stack-files"]])
def test_joins_copy_what_is_packed_alike_and_decode_the_rest(words):
    packed("p1.nc")
    for offset, dtype in (290., "i16"), (300., "f64"):
        packed("p2.nc", SST + 10, add_offset=offset)
        run(*words, "-o", "o.nc:sst", "--force", warns=True)
        assert info("o.nc:sst")[0]["dtype"] == dtype
        near(load("o.nc")["sst"].values.reshape(4, 2), np.vstack([SST, SST + 10]))


def test_a_whole_files_dtype_leaves_its_coordinates_alone():
    time = 1.7e9 + np.array([0, 30, 60, 90])
    data = field(np.arange(4.), time=time).to_dataset()
    data["time_bnds"] = xr.DataArray(time[:, None] + [0, 30], dims=("time", "side"))
    data["time"].attrs["bounds"] = "time_bnds"
    run("convert", save(data, "T.nc"), "--dtype", "f32", "-o", "o.nc")
    got = load("o.nc")
    same(got["time"].values, time)
    same(got["time_bnds"].values, data["time_bnds"].values)
    assert got["v"].dtype == "f4"


def test_a_scale_factor_is_a_scalar_in_zarr():
    run("convert", packed(), "-o", "o.zarr")
    assert json.loads(read("o.zarr/sst/zarr.json"))["attributes"]["scale_factor"] == 0.01


def test_nothing_is_rounded_unasked():
    fails(3, "--dtype i64", "create", "values", "[20240101]")
    same(result("create", "values", "[20240101]", "--dtype", "i64"), [20240101], "i8")
    same(result("create", "values", "[20240101]", "--dtype", "f32"), [20240100], "f4")
    np.save("n.npy", np.int32([1]))
    np.save("f.npy", [0.9, 1.9])
    fails(3, "round(", "convert", "f.npy", "--append", "-o", "n.npy")
    fails(3, "round(", "convert", "f.npy[:1]", "--region", ":", "-o", "n.npy")
    run("run-op", "round", "f.npy", "--append", "-o", "n.npy")
    same(np.load("n.npy"), [1, 1, 2], "i4")


@pytest.mark.parametrize("path", ["m.h5", "m.npz", "m.safetensors"])
def test_check_covers_the_rest(path):
    run("run-op", "-e", '{"a": [1.], "b": [nan]}', "-o", path)
    fails(1, "holds nan", "convert", path, "--include", "a", "--keep-rest", "--check", "finite", "-o", "o" +
          path)
    run("convert", path, "--include", "a", "--keep-rest", "--drop", "b", "--check", "finite", "-o", "o" +
        path)
    assert [tensor["name"].strip("/") for tensor in info("o" + path)] == ["a"]


def test_a_spec_can_be_big_endian():
    np.arange(6, dtype=">i2").tofile("x.bin")
    fails(2, "i16be", "convert", "x.bin@>i2")
    same(result("convert", "x.bin@2x3xi16be"), np.arange(6).reshape(2, 3), "i2")
