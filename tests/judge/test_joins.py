"""Series, concat and --append join only what belongs together, in its order."""
import os
import subprocess

import numpy as np
import pytest
import xarray as xr
from fields import agree, field, load, save
from support import TNSR, fails, read, result, run, same, write

KINDS = [".nc", ".zarr"]


def steps(times, units="K", epoch="2001-01-01", lat=(10., 20.)):
    made = field(np.float64(times)[:, None] + [0, .5], attrs={"units": units}, time=np.float64(times),
                 lat=list(lat))
    made["time"].attrs["units"] = "days since " + epoch
    return made


@pytest.mark.parametrize("kind", KINDS)
def test_a_series_is_joined_in_the_order_of_its_times(kind):
    for month, day in ("jan", 0), ("feb", 31), ("mar", 59):
        save(steps([day]), f"s_{month}{kind}")
    run("convert", "s_*" + kind, "-o", "o.nc")
    agree(load("o.nc")["v"], steps([0, 31, 59]))
    same(result("convert", f"s_*{kind}:v[time=20..60, lat=0]"), [31., 59.])
    same(result("concat", "s_feb" + kind, "s_jan" + kind)[:, 0], [31., 0.])


@pytest.mark.parametrize("kind", KINDS)
def test_steps_that_repeat_are_refused(kind):
    a, b = save(steps([0, 1, 2]), "r1" + kind), save(steps([1, 2, 3]), "r2" + kind)
    fails(3, "concat", "run-op", "mean", f"r?{kind}:v")
    same(result("concat", a, b + "[time=2:]"), steps([0, 1, 2, 3]))
    fails(3, "time", "convert", b + ":v", "--append", "-o", a + ":v")
    run("convert", b + ":v[time=2:]", "--append", "-o", a + ":v")
    agree(load(a)["v"], steps([0, 1, 2, 3]))


@pytest.mark.parametrize("kind", KINDS)
def test_units_must_agree_along_time(kind):
    a, b = save(steps([0]), "u1" + kind) + ":v", save(steps([1], "degC"), "u2" + kind) + ":v"
    for words in ["convert", f"u?{kind}:v"], ["concat", a, b], ["convert", b, "--append", "-o", a], \
            ["run-op", "-e", "concat([a, b])", "a=" + a, "b=" + b]:
        fails(3, "degC", *words)
    same(result("run-op", "-e", "concat([a, b + 273.15])", "a=" + a, "b=" + b)[:, 0], [0, 274.15])


def test_different_variables_stack_without_units():
    save(xr.Dataset({"t": steps([0]), "p": steps([0], "Pa")}), "f.nc")
    run("concat", "f.nc:t", "f.nc:p", "--stack", "-o", "o.nc:both")
    assert "units" not in load("o.nc")["both"].attrs


def test_times_with_other_epochs_are_not_mixed():
    save(steps([0, 1], epoch="2002-01-01") + 10, "e1.nc"), save(steps([0, 1]), "e2.nc")
    same(result("convert", "e?.nc:v")[:, 0], [0., 1, 10, 11])
    run("convert", "e?.nc:v", "-o", "rebased.nc")
    same(load("rebased.nc")["time"].values, [0., 1, 365, 366])
    run("concat", "e2.nc:v", "e1.nc:v", "--drop", "time", "-o", "o.nc:v")
    assert ("time" in load("o.nc").coords, list(load("o.nc")["v"].values[:, 0])) == (False, [0, 1, 10, 11])


def test_rounding_does_not_stop_a_series():
    for i in range(2):
        data = steps([i], lat=np.array([10, 20]) + i * 1e-13).to_dataset()
        data["lat_bnds"] = (("lat", "side"), data.lat.values[:, None] + [-5, 5])
        data["lat"].attrs["bounds"] = "lat_bnds"
        data["extra"] = ("lat", [i, 7])
        save(data, f"s{i}.nc")
    run("convert", "s?.nc", "--exclude", "extra", "-o", "o.nc")
    agree(load("o.nc")["v"], steps([0, 1]))
    fails(3, "extra", "convert", "s?.nc", "-o", "all.nc")


def test_columns_must_have_the_same_names():
    write("t1.csv", "a,b\n1,2\n"), write("t2.csv", "b,a\n4,3\n")
    fails(3, "FILE:a,b", "concat", "t1.csv", "t2.csv")
    fails(3, "t2.csv", "convert", "t?.csv")
    same(result("concat", "t1.csv:a,b", "t2.csv:a,b"), [[1, 2], [3, 4]])
    same(result("convert", "t?.csv:a,b"), [[1, 2], [3, 4]])
    same(result("concat", "t1.csv", "t2.csv", "--axis", 1), [[1, 2, 4, 3]])


def test_an_integer_column_and_a_float_one_join_as_floats():
    write("t1.csv", "a\n1\n"), write("t2.csv", "a\n2.5\n")
    same(result("concat", "t1.csv:a", "t2.csv:a"), [1, 2.5])
    same(result("convert", "t?.csv:a"), [1, 2.5])


def test_an_output_that_its_pattern_leaves_out_is_not_replaced():
    np.save("log.npy", [1]), np.save("log1.npy", [2]), np.save("log2.npy", [3])
    fails(3, "--force", "concat", "log*.npy", "-o", "log.npy")
    same(np.load("log.npy"), [1])
    run("concat", "log*.npy", "-o", "log.npy", "--force")
    same(np.load("log.npy"), [2, 3])


@pytest.mark.parametrize("kind, other", [(".zarr", "w"), (".zarr", "time_bnds"), (".nc", "time_bnds")])
def test_an_append_leaves_no_variable_behind(kind, other):
    for name, times in ("a", [0, 1]), ("b", [2]):
        data = steps(times).to_dataset()
        data[other] = (("time", "side"), np.ones((len(times), 2)))
        data["time"].attrs.update({"bounds": other} if other == "time_bnds" else {})
        save(data, name + kind)
    want = load("a" + kind)
    fails(3, other, "convert", f"b{kind}:v", *["--drop", other] * (other != "w"), "--append", "-o",
          f"a{kind}:v")
    xr.testing.assert_identical(load("a" + kind), want)
    run("convert", "?" + kind, "-o", "all" + kind)
    run("convert", "b" + kind, "--append", "-o", "a" + kind)
    assert load("all" + kind)[other].shape == (3, 2)
    xr.testing.assert_equal(load("a" + kind), load("all" + kind))


def test_an_append_spares_other_hard_links():
    np.save("a.npy", [1])
    os.link("a.npy", "snapshot.npy")
    before = read("snapshot.npy")
    run("convert", "snapshot.npy", "--append", "-o", "a.npy")
    same(np.load("a.npy"), [1, 1])
    assert read("snapshot.npy") == before


def test_appends_by_either_name_of_an_array_all_land():
    run("create", "zeros", "--shape", "1,3", "-o", "r.zarr:a")
    rivals = [subprocess.Popen([TNSR, "create", "ones", "--shape", "1,3", "--append", "-o", *target])
              for target in [["r.zarr:a"], ["r.zarr/a", "--to", "zarr"]] * 20]
    assert [rival.wait() for rival in rivals] == [0] * 40
    same(result("run-op", "sum", "r.zarr:a", "--axis", 0), [40] * 3, "f4")
