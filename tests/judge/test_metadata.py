"""Attributes that are set or follow, chunks and coordinates by name, and appends of whole files."""
import json
import os
import shutil

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from dated import ATTRIBUTES, series
from fields import PACKING, load, save, to
from support import fails, info, read, run, same, with_fault, write


def attributes(path):
    """Of v, of the file, and of lat."""
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            return [{key: value.decode() if isinstance(value, bytes) else value for key,
                     value in own.attrs.items()}
                    for own in (file["v"], file, file["lat"])]
    data = load(path)
    return data["v"].attrs, data.attrs, data["lat"].attrs


@pytest.mark.parametrize("source", [".nc", ".zarr"])
@pytest.mark.parametrize("kind", [".nc", ".zarr", ".h5"])
def test_setting_and_unsetting(source, kind):
    data = series([0]).assign_coords(site=("lat", ["a", "b", "c"]))
    data["v"].attrs.update(level=np.int16(1), note="1", comment="old")
    save(data.assign_attrs(version="1.0", comment="old"), "f" + source)
    write("history.txt", "made\nthus é\n")
    run("convert", "f" + source, *to("o" + kind), "--attr", "units=1", "--attr", "level=2", "--attr",
        "note=2",
        "--attr", "range=[1, 2.5]", "--attr", "id=007", "--attr", "n:u8=3", "--attr", "dc:by=a=b", "--attr",
        "at:str=@x",
        "--meta", "version=1.10", "--meta", "history=@history.txt", "--meta", "n=5", "--unset", "comment")
    own, whole, lat = attributes("o" + kind)
    assert {key: np.ravel(own[key]).tolist() for key in "units level note range id n dc:by at".split()} == {
        "units": ["1"], "level": [2], "note": ["2"], "range": [1, 2.5], "id": ["007"], "n": [3],
        "dc:by": ["a=b"],
        "at": ["@x"]}
    assert (whole["version"], whole["history"], whole["n"], whole["title"]) == ("1.10", "made\nthus é\n", 5,
                                                                                "sea")
    assert ("comment" in own, "comment" in whole, lat["units"]) == (False, False, "degrees_north")
    if source == ".nc" and kind != ".zarr":
        assert (own["level"].dtype, own["n"].dtype) == ("i2", "u1")

    run("run-op", "-e", "x * 2", f"x=f{source}:v", *to(f"o{kind}:w"), "--meta", "n=6", "--unset", "title")
    own, whole, _ = attributes("o" + kind)
    assert (whole["n"], "title" in whole, whole["version"], own["units"]) == (6, False, "1.10", "1")


def test_editing_a_file_in_its_place():
    save(series([0, 1]), "f.nc")
    run("convert", "f.nc", "-o", "f.nc", "--unset", "title", "--unset", "long_name", "--meta", "by=me")
    run("convert", "f.nc", "-o", "f.nc", "--include", "time", "--keep-rest", "--attr", "calendar=noleap")
    got = load("f.nc")
    assert (got.attrs, set(got["v"].attrs), got["time"].calendar) == ({"by": "me"},
                                                                      {"units", "standard_name"}, "noleap")


def metadata(path):
    data = read(path)
    return json.loads(data[8:8 + int.from_bytes(data[:8], "little")]).get("__metadata__")


def test_metadata_of_safetensors():
    run("create", "ones", "--shape", 2, "-o", "m.safetensors:w", "--meta", "step=10", "--meta", "a=[1]")
    run("create", "ones", "--shape", 2, "-o", "m.safetensors:b", "--meta", "step=11", "--unset", "a",
        "--meta", "c=")
    assert metadata("m.safetensors") == {"step": "11", "c": ""}
    run("convert", "m.safetensors", "-o", "model/", "--to", "safetensors", "--meta", "d=1")
    assert metadata("model/model.safetensors") == {"step": "11", "c": "", "d": "1", "format": "pt"}


def test_edits_that_are_refused():
    data = series([0])
    data["v"].attrs["level"] = np.int8(1)
    save(data, "f.nc")
    write("binary", b"a\0b")
    for fragment, words in {
            "cannot take --attr": "-o o.npy --attr a=1", "cannot take --meta": "-o o.csv --meta a=1",
            "safetensors file cannot": "-o o.safetensors --attr a=1", "--unset": "-o o.npz --unset a",
            "only text": "-o o.safetensors --meta a:i32=1", "not KEY=VALUE": "-o o.nc --attr a",
            "does not fit i8": "-o o.nc --attr level=300", "level:TYPE=VALUE": "-o o.nc --attr level=high",
            "for itself": "-o o.nc --meta _NCProperties=x", "NUL": "-o o.nc --meta a=@binary",
            "cannot change its 'units'": "-o f.nc:v --region : --attr units=C"}.items():
        fails(2, fragment, "convert", "f.nc:v", *words.split())
    fails(3, "absent: No such file", "convert", "f.nc", "-o", "o.nc", "--meta", "a=@absent")
    fails(2, "no group", "create", "ones", "--shape", 2, "-o", "o.zarr", "--meta", "a=1")


@pytest.mark.parametrize("text, follows", [
    ("x[0].T", True), ("where(x > 280, x, nan)", True), ("concat([x, x], 'lat')", True), ("f32(x)", True),
    ("roll(x, 1, 'lon')", True), ("quantile(x, 0.9, 'time')", True), ("x + 1", False), ("sum(x, 0)", False),
    ("var(x, 0)", False), ("x > 0", False), ("x.values", False), ("stack([x, y])", False),
    ("pad(x, 1, 'edge')", True), ("where(x > 280, x, y)", False), ("std(x.time)", False)])
def test_units_follow_where_they_stay_true(text, follows):
    data = series([0, 1])
    data["v"].attrs["cell_methods"] = "time: point"
    save(data.assign(w=data.v), "f.nc", v=PACKING)
    run("run-op", "-e", text, "x=f.nc:v", "y=f.nc:w", "-o", "o.nc:r")
    assert load("o.nc")["r"].attrs == (ATTRIBUTES if follows else {})


def test_what_does_not_follow():
    save(series([0, 1]), "f.nc", v=PACKING), save(series([0, 1]).assign_attrs(title="other"), "g.nc")
    run("run-op", "max", "f.nc", "--axis", "time", "--cf", "raw", "-o", "g.nc:raw")
    assert (load("g.nc")["raw"].attrs, load("g.nc").attrs) == ({}, {"title": "other"})
    run("run-op", "sub", "g.nc:v", "f.nc", "-o", "o.nc")
    assert load("o.nc").attrs == {"title": "other"}


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
def test_chunks_by_name(kind):
    save(series(np.arange(6)), "f.nc", v={"chunksizes": (1, 3, 2)}), save(series(np.arange(6)), "flat.nc")
    for source, want in ("f.nc", [6, 2, 2]), ("flat.nc", [6, 2, 4]):
        run("convert", source, "--chunks", "time=-1,lat=2", "-o", "o" + kind, "--force")
        assert info(f"o{kind}:v")[0]["chunks"] == want
    run("convert", "f.nc:v", "--chunks", "time=2", "--zarr-shards", "time=-1,lon=-1", "-o", "s.zarr")
    assert info("s.zarr:v")[0]["shards"] == [6, 3, 4]
    for fragment, text in {"no axis is named 'lev'": "time=1,lev=2", "neither": "time=1,2",
                           "1 or more": "time=0"}.items():
        fails(2, fragment, "convert", "f.nc", "--chunks", text, "-o", "bad" + kind)


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
@pytest.mark.parametrize("words", ["convert f.nc", "convert f.nc:v", "run-op --each abs f.nc",
                                   "run-op --each abs f.nc --keep-rest"])
def test_renaming_a_coordinate_renames_its_axis(kind, words):
    data = series([0, 1], bounds=[[0, 1], [1, 2]])
    save(data, "f.nc")
    run(*words.split(), "--rename", "s/^lat$/y/", "--rename", "s/^time$/t/", "--rename", "s/^v$/w/",
        *to("o" + kind))
    xr.testing.assert_equal(load("o" + kind), data.rename(lat="y", time="t", v="w"))


def test_a_rename_for_the_variable_leaves_its_axes():
    save(series([0]).rename(v="t"), "f.nc")
    run("convert", "f.nc:t", "--rename", "s/t/temp/", "-o", "o.nc")
    assert load("o.nc")["temp"].dims == ("time", "lat", "lon")


def whole(times, **changes):
    times = np.array(times, "f8")
    data = series(times, bounds=np.stack([times, times + 1], 1))
    data = data.assign(w=-data.v, land=data.lat * data.lon).assign_coords(step=("time", times * 2))
    return data.assign(changes)


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
def test_a_whole_file_is_appended(kind):
    parts = [whole([0, 1]), whole([2]), whole([3, 4, 5])]
    for i, part in enumerate(parts):
        run("convert", save(part.isel(lat=slice(None, None, -1 if i else 1)), f"p{i}.nc"), "--append",
            *to("all" + kind), "--attr", "source=model")
    want = xr.concat(parts, "time", "minimal")
    xr.testing.assert_equal(load("all" + kind), want)
    if kind == ".nc":
        with netCDF4.Dataset("all.nc") as file:
            assert [name for name, own in file.dimensions.items() if own.isunlimited()] == ["time"]
    later = whole([6])
    for fragment, bad in {
            "'w' has the axis 'time' too": later.drop_vars("w"), "no 'extra'": later.assign(extra=later.v),
            "differs": later.assign(land=later.land + 1), "repeat it or go back": whole([5]),
            "has bounds": later.drop_vars("time_bnds"), "not its first": later.transpose("lat", ...),
            "another coordinate": later.drop_vars("land").assign_coords(lat=later.lat + 1),
            "units": later.assign(w=later.w.assign_attrs(units="m"),
                                  v=later.v.assign_attrs(units="degC"))}.items():
        fails(3, fragment, "convert", save(bad, "bad.nc"), "--append", "-o", "all" + kind)
    xr.testing.assert_equal(load("all" + kind), want)


def test_a_whole_file_without_names_is_appended():
    np.savez("batch.npz", x=np.ones((2, 3)), y=np.arange(2))
    for _ in range(2):
        run("convert", "batch.npz", "--append", "-o", "all.h5")
    with h5py.File("all.h5") as file:
        assert file["x"].shape == (4, 3)
        same(file["y"][:], [0, 1, 0, 1])


@pytest.mark.plain
@pytest.mark.slow
@pytest.mark.parametrize("kind", [".nc", ".zarr"])
@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_whole_append_that_fails_is_old_or_new_and_can_be_repeated(kind, fault):
    old, new = whole([0, 1]), whole([2, 3])
    save(old, "start" + kind), save(new, "new.nc")
    both, path = xr.concat([old, new], "time", "minimal"), "o" + kind
    for at in range(1, 1000):
        (shutil.copytree if kind == ".zarr" else shutil.copy)("start" + kind, path)
        done = with_fault(fault, at, "convert", "new.nc", "--append", "-o", path)
        got = load(path)
        # All but the consolidated metadata may have been written.
        if kind == ".zarr" and all(own["shape"][0] == 4 for own in info(path) if own["axes"][0] == "time"):
            got = load(path, consolidated=False)
        if done.returncode and got.equals(old):
            run("convert", "new.nc", "--append", "-o", path)
            got = load(path)
        xr.testing.assert_equal(got, both)
        (shutil.rmtree if kind == ".zarr" else os.remove)(path)
        if done.returncode == 0:
            break
    assert 3 < at < 999
