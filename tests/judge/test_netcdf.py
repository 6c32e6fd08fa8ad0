"""netCDF-4 and its CF attributes, as netCDF4-python reads them; and MATLAB's conventions."""
import io

import h5py
import re
import subprocess

import netCDF4
import numpy as np
import pytest
from support import TNSR, fails, info, read, refuses_each_truncation, result, run, same, sample, write

pytestmark = pytest.mark.filterwarnings("ignore")
DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


def add(file, name, values, dimensions=None, fill=None, **attributes):
    values = np.asarray(values)
    dimensions = dimensions or [f"{name}_{i}" for i in range(values.ndim)]
    for dimension, extent in zip(dimensions, values.shape):
        if dimension not in file.dimensions:
            file.createDimension(dimension, extent)
    variable = file.createVariable(name, values.dtype, dimensions, fill_value=fill)
    variable.set_auto_maskandscale(False)
    variable[:] = values
    variable.setncatts(attributes)
    return variable


def random_variable(rng):
    dtype = np.dtype(rng.choice(DTYPES))
    values = np.concatenate([sample(12, dtype, rng.integers(1 << 30)), np.arange(-2, 4).astype(dtype)])
    low, high = np.sort(rng.choice(values, 2))
    real = np.dtype(rng.choice(["f4", "f8"])).type
    choices = {
        "scale_factor": real(rng.choice([0.5, 0.01, 1])), "add_offset": real(rng.choice([273.15, -1, 0])),
        "missing_value": rng.choice(values, rng.integers(1, 4)), "valid_min": low, "valid_max": high,
        "valid_range": np.sort(rng.choice(values, 2)), "fill": rng.choice(values), "_Unsigned": "true"}
    attributes = {name: value for name, value in choices.items() if rng.random() < 0.3}
    # On packed integers, tnsr takes a float bound to be in decoded units.
    if rng.random() < 0.1 and (dtype.kind == "f" or not {"scale_factor", "add_offset"} & set(attributes)):
        attributes["valid_min"] = np.float64(rng.choice([2, 2.000000001, 1e300]))
    # Where an integer is not decoded anyway, tnsr keeps it an integer.
    if dtype.kind == "f" or {"scale_factor", "missing_value", "valid_max"} & set(attributes):
        values[5] = netCDF4.default_fillvals[dtype.str[1:]]
    if "fill" not in attributes and rng.random() < 0.3:
        attributes["fill"] = False
    return values, attributes


@pytest.mark.parametrize("seed", range(20))
def test_decoding_agrees_with_netcdf4_python(seed):
    rng = np.random.default_rng(seed)
    variables = {f"v{i}": random_variable(rng) for i in range(30)}
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, (values, attributes) in variables.items():
            add(file, name, values, **attributes)
    run("convert", "a.nc", "--cf", "raw", "-o", "raw.npz")
    # Each refusal names an integer variable that has a value which no float can stand for.
    refused = []
    while (done := subprocess.run([TNSR, "convert", "a.nc", *(f"--exclude={name}" for name in refused), "-o",
                                   "decoded.npz"], capture_output=True, text=True)).returncode:
        refused.append(name := re.search(r"^tnsr: a.nc:/(\w+)", done.stderr, re.M)[1])
        values = variables[name][0]
        assert done.returncode == 3 and values.dtype.kind in "iu"
        assert netCDF4.default_fillvals[values.dtype.str[1:]] in values or values.dtype.itemsize == 8
    assert len(refused) < 12
    raw, decoded = dict(np.load("raw.npz")), dict(np.load("decoded.npz"))
    judge = netCDF4.Dataset("judge.nc", memory=read("a.nc"))
    for name, (values, attributes) in variables.items():
        same(raw[name], values)
        if name in refused:
            continue
        try:
            want = np.ma.filled(judge[name][:].astype("f8"), np.nan)
        except TypeError:  # it cannot make its own masked array of some unsigned bytes
            continue
        if decoded[name].dtype.kind != "f":
            # A byte keeps its default fill value, and no other integer has a missing one.
            is_default = values == netCDF4.default_fillvals[values.dtype.str[1:]]
            want = np.where(is_default, decoded[name], want)
        np.testing.assert_allclose(decoded[name], want, 1e-6, 1e-4, err_msg=str((values, attributes)))


@pytest.mark.parametrize("values, attributes, want", [
    (np.int16([1, -999]), {"missing_value": np.int16(-999)}, np.float32([1, np.nan])),
    (np.int16([-25536]), {"_Unsigned": "true", "scale_factor": np.float32(0.5)}, np.float32([20000])),
    (np.int8([-1, 1]), {"_Unsigned": "true"}, np.uint8([255, 1])),
    (np.int16([-32766, 1]), {}, np.int16([-32766, 1])),
    (np.float32([1e20, 1]), {"missing_value": 1e20}, np.float32([np.nan, 1]))])
def test_decoded_dtypes(values, attributes, want):
    with netCDF4.Dataset("a.nc", "w") as file:
        add(file, "x", values, **attributes)
    same(result("convert", "a.nc:x", "--cf", "decode"), want)


def test_the_default_fill_counts_only_in_netcdf():
    values = np.float32([1, netCDF4.default_fillvals["f4"]])
    with h5py.File("a.h5", "w") as plain, netCDF4.Dataset("a.nc", "w") as file:
        plain["x"] = values
        add(file, "x", values)
    same(result("convert", "a.h5"), values)
    same(result("convert", "a.nc"), [1, np.nan], "f4")
    same(result("convert", "a.nc", "--cf", "raw"), values)


@pytest.mark.parametrize("how", [[], ["--virtual"], ["--stack"]])
def test_concat_keeps_what_all_inputs_share(how):
    for name, scale in ("a", 0.5), ("b", 0.5), ("c", 2.0):
        with h5py.File(f"{name}.h5", "w") as file:
            data = file.create_dataset("x", data=np.int16([[2, 4], [-1, 8]]), chunks=(1, 2), compression=6)
            data.attrs.update(scale_factor=scale, _FillValue=np.int16(-1), units="K", day=name)
    run("concat", "a.h5", "b.h5", *how, "--cf", "raw", "-o", "ab.h5")
    assert np.nansum(result("convert", "ab.h5", "--cf", "decode")) == 14
    with h5py.File("ab.h5") as file:
        assert set(file["data"].attrs) == {"scale_factor", "_FillValue", "units"}
        if how != ["--virtual"]:
            assert (file["data"].chunks[-2:], file["data"].compression_opts) == ((1, 2), 6)
    run("concat", "a.h5", "b.h5", "c.h5", *how, "--cf", "raw", "-o", "abc.h5")
    assert info("abc.h5")[0]["attrs"] == {"units": "K"}
    if how == ["--virtual"]:
        fails(3, "leave --virtual out", "concat", "a.h5", "c.h5", *how, "-o", "ac.h5")
    assert np.nansum(result("concat", "a.h5", "c.h5")) == 35


def test_variables_that_are_short_or_named_like_a_dimension():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 2)
        file.createVariable("long", "f4", ("time", "x"))[:5] = np.ones((5, 2))
        file.createVariable("time", "f8", ("time",))[:3] = [1, 2, 3]
        file.createVariable("short", "i2", ("time", "x"), fill_value=-9, zlib=True)[:2] = np.ones((2, 2))
        file.createVariable("empty", "f4", ("time",))
        file.createGroup("g").createVariable("inner", "i4", ("time", "x"))[:1, :2] = [[7, 8]]
        file.createVariable("x", "i4", ("time", "x"))[:5] = np.full((5, 2), 4)
    run("convert", "a.nc", "--cf", "raw", "-o", "a.npz")
    with netCDF4.Dataset("a.nc") as file:
        file.set_auto_mask(False)
        assert sorted(np.load("a.npz")) == sorted([*file.variables, "g/inner"])
        for name, values in np.load("a.npz").items():
            same(values, file[name][:])
            same(result("convert", f"a.nc:{name}[1::2]", "--cf", "raw"), file[name][:][1::2])
    same(result("convert", "a.nc:_nc4_non_coord_x"), np.load("a.npz")["x"])
    fails(2, "shorter than its dimension", "concat", "a.nc:time", "--virtual", "-o", "v.h5")


@pytest.mark.parametrize("name", ["t", "y"])
def test_an_update_that_would_detach_dimensions_is_refused(name):
    with netCDF4.Dataset("f.nc", "w") as file:
        add(file, "y", [1.0, 2.0], ["y"])
        add(file, "t", np.eye(2), ["y", "x"])
    words = "run-op", "-e", "t * 1", f"t=f.nc:{name}", "-o", f"f.nc:{name}", "--to", "h5"
    fails(3, "tied to the file's dimensions", *words)
    run(*words, "--force")


@pytest.mark.parametrize("words, want", [
    ("reshape a.h5 --transpose", ["", "y", "t"]), ("convert a.h5[0]", ["y", ""]),
    ("convert a.h5[:,0,None]", ["t", "", ""]), ("reshape a.h5 --permute 1,0,2 --dtype f16", ["y", "t", ""]),
    ("reshape a.h5 --shape 3,8", ["", ""]), ("concat a.h5 a.h5 --stack --axis 1", ["t", "", "y", ""]),
    ("convert a.h5", ["t", "y", ""])])
def test_labels_follow_their_axes(words, want):
    with h5py.File("a.h5", "w") as file:
        file["data"] = sample((2, 3, 4))
        file["data"].dims[0].label, file["data"].dims[1].label = "t", "y"
    run(*words.split(), "-o", "b.h5")
    with h5py.File("b.h5") as file:
        assert [axis.label for axis in file["data"].dims] == want


def test_matlab_objects_and_sparse_matrices_are_refused():
    with h5py.File("a.mat", "w") as file:
        file["when"] = np.uint32([[3707764736, 2, 1, 1, 1, 1]])
        file["when"].attrs.update(MATLAB_class=np.bytes_("datetime"), MATLAB_object_decode=3)
        file["zeros/jc"] = np.uint64([0, 0, 0])
        file["zeros"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(2))
        file["plain"] = [1.0]
    fails(3, "MATLAB datetime object", "convert", "a.mat:when", "-o", "out.npy")
    fails(3, "sparse matrix", "convert", "a.mat:zeros", "-o", "out.npy")
    same(result("convert", "a.mat:zeros/jc"), [0, 0, 0], "u8")
    done = run("convert", "a.mat", "--to", "npz", warns=True)
    assert done.text.count("skipped") == 2 and list(np.load(io.BytesIO(done.stdout))) == ["plain"]
    run("diff", "a.mat", "a.mat")


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("in_records", [["i2"], ["i1", "f8", "i2", "S1"]])
def test_netcdf_3(form, in_records):
    fixed = ["i1", "i2", "i4", "f4", "f8"] + ["u1", "u2", "u4", "i8", "u8"] * form.endswith("DATA")
    for path, own in ("x.nc", form), ("four.nc", "NETCDF4"):
        with netCDF4.Dataset(path, "w", format=own) as file:
            file.title = "odd"
            for name, length in ("time", None), ("y", 3), ("x", 5):
                file.createDimension(name, length)
            for code in fixed:
                file.createVariable(code, code, ("y", "x"))[:] = sample((3, 5), code)
            for code in in_records:
                values = np.full((70, 5), b"c") if code == "S1" else sample((70, 5), code)
                file.createVariable("r" + code, code, ("time", "x"))[:] = values
            packed = file.createVariable("packed", "i2", "x")
            packed.scale_factor, packed.valid_range = np.float32(0.5), np.int16([0, 50])
            packed[:2] = [1.5, 40]
    for code in fixed:
        same(result("convert", "x.nc:" + code, "--cf", "raw"), sample((3, 5), code))
    same(result("convert", "-:ri2[::-3,1:]", "--cf", "raw", stdin=read("x.nc")),
         sample((70, 5), "i2")[::-3, 1:])
    same(result("convert", "x.nc:packed", "--cf", "decode"), [1.5] + [np.nan] * 4, "f4")
    run("diff", "x.nc", "four.nc", "--cf", "raw")
    assert [info("x.nc:ri2")[0][key] for key in ("format", "axes")] == ["nc", ["time", "x"]]
    assert refuses_each_truncation("x.nc", ":ri2") > 20
    streamed = read("x.nc")[:4] + b"\xff" * (8 if form.endswith("DATA") else 4)
    assert info(write("s.nc", streamed + read("x.nc")[len(streamed):]) + ":ri2")[0]["shape"] == [70, 5]
