"""Nothing is lost unasked: files of every format, with all the extras that it can hold, are copied and
written over, and each extra is kept or the file is unchanged."""
import contextlib
import json
import os
import random
import shutil
import subprocess
import zlib
from base64 import b64encode

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from fields import load, save, to
from models import load_file, save_file
from PIL import Image, PngImagePlugin
from support import TNSR, fails, info, read, result, run, same, with_fault, write

X = np.arange(1, 13, dtype="u1").reshape(3, 4)
RECORDS = np.array([(1, 2.5), (3, 4.5)], [("a", "i4"), ("b", "f8")])
DATES = np.array(["2001-01-01", "2020-02-29"], "M8[D]")
VERSION_2 = {"zarr_format": 2} if zarr.__version__ >= "3" else {}


# Each make_ gives the path and the name of a tensor, and each extras_ all else that its file holds.
def make_hdf5():
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(1, 4), compression="gzip").attrs["note"] = "own"
        file["g/other"], file["words"], file["records"] = [7], ["a", "né"], RECORDS
        file["twin"], file["nowhere"] = file["g/other"], h5py.SoftLink("/absent")
        file.create_group("empty").attrs["n"] = 1
        file.attrs.update(title="t", pair=RECORDS[0])
    return "f.h5", "x"


def extras_hdf5(path):
    with h5py.File(path) as file:
        return [file["g/other"][:].tolist(), file["words"][:].tolist(), file["records"][:].tolist(),
                file["twin"] == file["g/other"], file.get("nowhere", getlink=True).path,
                str(dict(file.attrs)),
                dict(file["empty"].attrs), file["x"].attrs["note"], file["x"].chunks]


def make_lone_hdf5():
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("x", data=X).attrs.update(note="own", pair=RECORDS[0])
        file.create_group("empty").attrs["n"] = 1
        file.attrs["title"] = "t"
    return "f.h5", "x"


def extras_lone_hdf5(path):
    with h5py.File(path) as file:
        return [str(dict(file[name].attrs)) for name in ("/", "empty", "x")]


def stations():
    return xr.Dataset({"x": (("station", "time"), X, {"long_name": "level"}),
                       "other": ("time", np.arange(4.)),
                       "owner": ("station", ["a", "", "né"])},
                      {"station": ["Oslo", "Rome", "Åre"], "height": ("station", [1., 2, 3]),
                       "time": ("time", np.arange(4), {"units": "days since 2001-01-01"})}, {"title": "t"})


def make_netcdf():
    return save(stations(), "f.nc"), "x"


def make_zarr():
    return save(stations(), "f.zarr"), "x"


def extras_netcdf(path):
    data = load(path)
    return data.drop_vars("x").to_dict(), data["x"].dims, data["x"].attrs, sorted(data["x"].coords)


def make_npz():
    np.savez("f.npz", x=X, other=[7], dates=DATES, words=["a", "né"], records=RECORDS)
    return "f.npz", "x"


def extras_npz(path):
    with np.load(path) as file:
        return [file[name].tolist() for name in ("other", "dates", "words", "records")]


def make_records():
    np.save("f.npy", RECORDS)
    return "f.npy", "a"


def extras_records(path):
    return np.load(path)["b"].tolist()


def make_safetensors():
    return save_file("f.safetensors", {"x": X, "other": np.int64([7])}, {"step": "9"}), "x"


def extras_safetensors(path):
    tensors, metadata = load_file(path)
    return tensors["other"].tolist(), metadata


def make_table():
    return write("f.csv", "site,x,y\nA,1,2\nB,3,4\n"), "x"


def extras_table(path):
    return [line.split(",")[::2] for line in read(path).decode().splitlines()]


def make_header():
    return write("f.csv", "x,y\n1,2\n3,4\n"), None


def make_comment():
    return write("f.txt", "# measured in May\n# x y\n1 2\n3 4\n"), None


def extras_header(path):
    return read(path).decode().splitlines()[:-2]


def make_json():
    return write("f.json", '{"x": [1, 2], "other": [7], "note": "text"}'), "x"


def extras_json(path):
    return {**json.loads(read(path)), "x": None}


def make_geotiff():
    tifffile.imwrite("f.tif", X, metadata=None, description="survey", resolution=(3, 4), extratags=[
        (33550, "d", 3, (30., 30., 0.), True), (33922, "d", 6, (0., 0., 0., 5e5, 4e6, 0.), True),
        (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633), True), (315, "s", 0, "artist", True)])
    return "f.tif", None


def make_imagej():
    tifffile.imwrite("f.tif", np.stack([X, X]), imagej=True, resolution=(2, 2),
                     metadata={"axes": "ZYX", "spacing": 0.5, "unit": "um", "Labels": ["a", "b"]})
    return "f.tif", None


def extras_geotiff(path):
    with tifffile.TiffFile(path) as file:
        tags = file.pages[0].tags
        return [tags[code].value for code in (270, 282, 283, 315, 33550, 33922, 34735) if code in tags], \
            {key: value for key, value in (file.imagej_metadata or {}).items()}, len(file.pages)


def make_pages():
    with tifffile.TiffWriter("f.tif") as file:
        file.write(X, metadata=None), file.write(X[:2, :2], metadata=None)
    return "f.tif", "0"


def extras_pages(path):
    return tifffile.imread(path, key=1).tolist()


def make_png():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Author", "survey")
    Image.fromarray(X).save("f.png", pnginfo=notes, dpi=(300, 300))
    return "f.png", None


def make_animation():
    Image.fromarray(X).save("f.png", save_all=True, append_images=[Image.fromarray(X + 1)])
    return "f.png", None


def extras_png(path):
    with Image.open(path) as image:
        return image.n_frames, image.info.get("Author"), image.info.get("dpi")


KINDS = [(make_hdf5, extras_hdf5), (make_lone_hdf5, extras_lone_hdf5), (make_netcdf, extras_netcdf),
         (make_zarr, extras_netcdf), (make_npz, extras_npz), (make_records, extras_records),
         (make_safetensors, extras_safetensors), (make_table, extras_table), (make_header, extras_header),
         (make_comment, extras_header), (make_json, extras_json), (make_geotiff, extras_geotiff),
         (make_imagej, extras_geotiff), (make_pages, extras_pages), (make_png, extras_png),
         (make_animation, extras_png)]


def contents(path):
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]
    return {each: read(each) for each in paths}


def random_command(pick, path, name):
    """Its words, and what it multiplies the tensor by."""
    ref = f"{path}:{name}" if name else path
    source, target = pick([ref, ref, path]), pick([ref, path])
    return pick([(["convert", path, "-o", path], 1), (["convert", source, "-o", target], 1),
                 (["convert", path, "--dtype", "i64", "-o", path], 1),
                 (["convert", source, "--compress", "gzip", "-o", target], 1),
                 (["reshape", ref, "-o", target], 1), (["concat", ref, "-o", target], 1),
                 (["run-op", "mul", ref, "2", "-o", target], 2),
                 (["run-op", "-e", "x + x", "x=" + ref, "-o", target], 2),
                 (["run-op", "--each", "mul", path, "2", "--include", name or "*", "-o", path], 2),
                 (["run-op", "--each", "mul", path, "2", "--include", name or "*", "--keep-rest", "-o", path],
                  2)])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TNSR_CASES", 64))))
def test_random_overwrites_keep_each_extra_or_change_nothing(seed):
    (make, extras), pick = KINDS[seed % len(KINDS)], random.Random(seed).choice
    path, name = make()
    ref = f"{path}:{name}" if name else path
    want, values = extras(path), result("convert", ref, warns=True)
    for _ in range(4):
        (words, factor), before = random_command(pick, path, name), contents(path)
        done = subprocess.run([TNSR, *words], capture_output=True, text=True)
        if done.returncode:
            assert done.returncode in (2, 3) and contents(path) == before, (words, done.stderr)
            continue
        values = values * factor
        assert extras(path) == want, words
        assert result("convert", ref).tolist() == values.tolist(), words


@pytest.mark.parametrize("make, extras", [KINDS[i] for i in (0, 1, 2, 3, 4, 6, 8, 11, 12)])
@pytest.mark.parametrize("onto_itself", [False, True])
def test_a_copy_in_its_own_format_keeps_everything(make, extras, onto_itself):
    path = make()[0]
    want, copy = extras(path), path if onto_itself else "copy-" + path
    run("convert", path, "-o", copy)
    assert extras(copy) == want


@pytest.mark.parametrize("make, extras", [KINDS[i] for i in (0, 2, 3, 4)])
def test_shards_keep_everything_too(make, extras):
    path = make()[0]
    for shard in "1/2", "0/2":
        run("convert", path, "--shard", shard, "-o", "copy-" + path)
    assert extras("copy-" + path) == extras(path)


@pytest.mark.parametrize("make, output", [(make_netcdf, "o.zarr"), (make_zarr, "o.nc")])
def test_strings_go_between_netcdf_and_zarr(make, output):
    path = make()[0]
    run("convert", path, *to(output))
    assert extras_netcdf(output) == extras_netcdf(path)
    run("convert", path + ":x[station=1:]", *to("cut-" + output))
    assert list(load("cut-" + output)["station"].values) == ["Rome", "Åre"]


@pytest.mark.parametrize("make", [make_records, make_table, make_json, make_pages, make_png, make_animation])
def test_a_refusal_to_overwrite_has_two_ways_out(make):
    path, name = make()
    words = "run-op", "mul", f"{path}:{name}" if name else path, 2
    want = result(*words, warns=True)
    assert "write to another file, or give --force" in run(*words, "-o", path, code=3).text
    for output in "other-" + path, path:
        run(*words, "-o", output, "--force", warns=True)
        assert result("convert", output).ravel().tolist() == want.ravel().tolist()


@pytest.mark.parametrize("make, extras", [KINDS[i] for i in (0, 2, 3, 4)])
@pytest.mark.parametrize("flags",
                         [["--drop", "y"], ["--exclude", "y", "--force"], ["--keep-rest", "--drop", "y"]])
def test_one_entry_is_deleted_and_no_other(make, extras, flags):
    path = make()[0]
    want = extras(path)
    run("create", "ones", "--shape", "", "-o", path + ":y")
    run("convert", path, *flags, "-o", path)
    assert extras(path) == want and "y" not in [tensor["name"].strip("/") for tensor in info(path)]


@pytest.mark.parametrize("shape", [(), (0,), (3, 2), (2, 70000)])
@pytest.mark.parametrize("route", ["zarr h5", "zarr nc h5", "nc zarr"])
def test_records_go_between_hdf5_netcdf_and_zarr(shape, route):
    want = np.zeros(shape, [("n", ">i4"), ("x", "f8")] + [("name", "S5")] * ("nc" not in route))
    for name in want.dtype.names:
        want[name] = np.arange(want.size).reshape(shape) % 999
    with h5py.File(path := "f.h5", "w") as file:
        file.create_dataset("r", data=want).attrs["note"], file["x"] = "own", [1]
    for kind in route.split():
        run("convert", path, *to(path := "o." + kind))
        run("diff", "f.h5", path)
        if kind == "zarr" and zarr.__version__.startswith("3.0."):
            continue  # it lacks records
        with {"h5": h5py.File, "nc": netCDF4.Dataset}.get(kind, contextlib.nullcontext)(path) as file:
            got = (zarr.open_group(path, mode="r") if kind == "zarr" else file)["r"]
            assert np.asarray(got[...]).tolist() == want.tolist()
            assert (got.note if kind == "nc" else got.attrs["note"]) in ("own", b"own")


def test_records_in_compressed_and_absent_chunks():
    zarr.open_group("s.zarr", mode="w", **VERSION_2)
    os.mkdir("s.zarr/r")
    write("s.zarr/r/0", zlib.compress(RECORDS.tobytes()))
    write("s.zarr/r/.zarray", json.dumps({
        "zarr_format": 2, "shape": [5], "chunks": [2], "dtype": RECORDS.dtype.descr, "order": "C",
        "filters": None, "compressor": {"id": "zlib"},
        "fill_value": b64encode(RECORDS[1:].tobytes()).decode()}))
    run("convert", "s.zarr", "-o", "o.h5")
    with h5py.File("o.h5") as file:
        assert file["r"][:].tolist() == RECORDS[[0, 1, 1, 1, 1]].tolist()


def test_netcdf_keeps_its_own_types():
    with netCDF4.Dataset("f.nc", "w") as file:
        file.createDimension("x", 2)
        pair = file.createCompoundType(RECORDS.dtype, "pair")
        file.createVariable("r", pair, "x")[:] = RECORDS.astype(pair.dtype)
        file.createVariable("e", file.createEnumType("u1", "sky", {"clear": 0, "cloud": 1}), "x")[:] = [0, 1]
        file.createVariable("v", file.createVLType("i4", "ragged"), "x")[0] = np.int32([1, 2])
        file.createVariable("y", "f4", "x")[:] = 1
    want = sorted(subprocess.check_output(["ncdump", "f.nc"]).splitlines())
    run("convert", "f.nc", "-o", "f.nc")
    assert sorted(subprocess.check_output(["ncdump", "f.nc"]).splitlines()) == want
    fails(3, "the names of the values of 'e'", "run-op", "add", "f.nc:e", 1, "-o", "f.nc:e")


def test_hdf5_keeps_how_its_datasets_were_made():
    with h5py.File("f.h5", "w") as file:
        file["kind"], file["b"], file["g/x"] = np.dtype("f4"), [1], [2]
        file["short"], file["folder"] = h5py.SoftLink("g/x"), h5py.SoftLink("/g")
        file.create_dataset("grows", data=[1.], maxshape=(None,), fillvalue=-1)
        file["enum"] = np.array([1], h5py.enum_dtype({"on": 1}))
        file["regions"] = np.array([file["grows"].regionref[:1]], h5py.regionref_dtype)
    shutil.copy("f.h5", "before.h5")
    run("convert", "f.h5", "--drop", "b", "-o", "f.h5")
    run("diff", "f.h5", "before.h5", "--exclude", "b")
    with h5py.File("f.h5") as file:
        assert (file["kind"].dtype, file["grows"].maxshape, file["grows"].fillvalue) == ("f4", (None,), -1)
        assert h5py.check_enum_dtype(file["enum"].dtype) == {"on": 1}
        assert [file.get(name, getlink=True).path for name in ("short", "folder")] == ["g/x", "/g"]


@pytest.mark.parametrize("what", ["user block", "second name", "links to other files"])
def test_what_no_copy_of_hdf5_keeps(what):
    os.rename(make_lone_hdf5()[0], "far.h5")
    with h5py.File("f.h5", "w", userblock_size=512 * (what == "user block")) as file:
        file["g/x"] = [1]
        if what == "second name":
            file["h"] = file["g"]
        if what == "links to other files":
            file["far"] = h5py.ExternalLink("far.h5", "x")
    fails(3, what, "convert", "f.h5", "--dtype", "i8", "-o", "f.h5")
    run("convert", "f.h5:g/x", "--dtype", "i8", "-o", "f.h5:g/x")


def test_a_replaced_variable_keeps_what_is_still_true():
    with netCDF4.Dataset("f.nc", "w") as file:
        file.createDimension("x", 4)
        made = file.createVariable("v", "f4", "x", zlib=True, chunksizes=[2])
        made[:] = [1, 2, 3, 4]
        made.setncatts({"long_name": "level", "units": "m", "valid_max": np.float32(5),
                        "actual_range": [1, 4]})
    for formula, kept in ("sort(v)", {"long_name", "units"}), ("v * v", {"long_name"}):
        run("run-op", "-e", formula, "v=f.nc:v", "-o", "f.nc:v")
        with netCDF4.Dataset("f.nc") as file:
            assert set(file["v"].ncattrs()) - {"_FillValue"} == kept
            assert (file["v"].dimensions, file["v"].chunking(), file["v"].filters()["zlib"]) == (("x",), [2],
                                                                                                 True)
    same(result("convert", "f.nc:v"), [1, 4, 9, 16], "f4")


@pytest.mark.parametrize("fill", [np.nan, -9999])
def test_zarr_to_zarr_is_as_it_was(fill):
    group = zarr.open_group("s.zarr", mode="w", **VERSION_2)
    group.attrs["multiscales"] = [{"version": "0.4", "datasets": [{"path": "0"}]}]
    array = zarr.open_array("s.zarr/0", mode="w", shape=(2, 2), chunks=(1, 1), dtype="f4", fill_value=fill,
                            dimension_separator="/", **VERSION_2)
    array[0], array.attrs["limit"] = 1, float("nan")
    run("convert", "s.zarr", "-o", "t.zarr")
    for name in ".zattrs", "0/.zattrs", "0/.zarray":
        old, new = (json.loads(read(f"{store}.zarr/{name}"),
                               parse_constant=lambda word: (word,)) for store in "st")
        for key in set(old) - {"compressor", "filters"}:
            # zarr 3.0 writes a bare NaN, where the format has a string.
            assert new[key] == ("NaN" if (key, old[key]) == ("fill_value", ("NaN",)) else old[key]), key
    same(zarr.open_array("t.zarr/0", mode="r")[...], [[1, 1], [fill, fill]], "f4")


@pytest.mark.parametrize("kind", ["zarr", "zarr2", "hdf5", "nc", "tiff"])
def test_integers_get_no_fill_value_of_nan(kind):
    with h5py.File("f.h5", "w") as file:
        for name in "f4", "i4":
            file.create_dataset(name, data=[[1, 2]], dtype=name).attrs["_FillValue"] = np.nan
    for command in ["convert", "f.h5:f4"], ["reshape", "f.h5:f4"], ["concat", "f.h5:f4", "f.h5:f4"]:
        run(*command, "--dtype", "i32", "--to", kind, "-o", command[0])
        assert "_FillValue" not in info(command[0])[0].get("attrs", {})
    run("convert", "f.h5:i4", "--to", kind, "-o", "copy")
    assert ("_FillValue" in info("copy")[0].get("attrs", {})) == (kind == "hdf5")


def test_a_member_that_must_be_understood_is_not_ignored():
    run("create", "ones", "--shape", 1, "-o", "g.zarr:a")
    write("g.zarr/zarr.json",
          json.dumps({**json.loads(read("g.zarr/zarr.json")), "odd": {"must_understand": True}}))
    fails(3, "odd", "convert", "g.zarr:a")


@pytest.mark.plain
@pytest.mark.parametrize("fault", ["kill", "full"])
def test_xarray_sees_the_old_array_or_the_new_after_a_fault(fault):
    save(stations(), "c.zarr")
    for at in range(1, 100):
        before = load("c.zarr")["other"].values
        done = with_fault(fault, at, "run-op", "add", "c.zarr:other", "1", "-o", "c.zarr:other", "--threads",
                          "1")
        added = load("c.zarr")["other"].values - before
        assert added.tolist() in {0: [[1] * 4], 3: [[0] * 4]}.get(done.returncode, [[0] * 4, [1] * 4]), at
        if not done.stdout:
            break
    assert 4 < at < 99
