"""Named axes meet by name and by coordinate, and no output keeps a coordinate that is no longer true."""
import numpy as np
import pytest
import xarray as xr
from fields import agree, field, grid, load, save, to
from support import close, fails, read, result, run, same, write

Q = grid()


def evaluate(expression, *flags, **refs):
    return result("run-op", "-e", expression, *(f"{name}={ref}" for name, ref in refs.items()), *flags)


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
@pytest.mark.parametrize("other", [Q[::-1], Q.T, Q.T[::-1], Q.assign_coords(lon=[0., -270]).sortby("lon"),
                                   Q.assign_coords(lat=Q.lat + 1e-13)], ids=range(5))
def test_one_field_in_another_order(kind, other):
    a, b = save(Q, "a" + kind), save(other, "b" + kind)
    run("run-op", "sub", a, b, "-o", "out.nc:v")
    agree(load("out.nc")["v"], Q * 0)
    same(result("concat", a, b, "--stack"), [Q, Q])
    same(evaluate("x[m > 2]", x=a, m=b), [3., 4.])
    same(evaluate("average(x, None, w)", x=a, w=b), 3.)
    same(evaluate('cov(sum(x, "lon"), sum(y, "lon"))', x=a, y=b), np.full((2, 2), 8.))
    same(evaluate('bincount(sum(x, "lon") > 5, sum(w, "lon"))', x=a, w=b), [3., 7.])
    if other.dims == Q.dims:
        same(result("convert", "?" + kind, "--stack-files"), [Q, Q])


@pytest.mark.parametrize("other", [Q[::-1], Q.T], ids=range(2))
def test_the_same_numbers_on_other_axes_differ(other):
    save(Q, "a.nc"), save(other.copy(data=Q.values), "b.nc")
    run("diff", "a.nc:v", "b.nc:v", code=1)
    run("diff", "a.nc:v", "b.nc:v", "--atol", 2)


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
def test_a_variable_keeps_its_axes_when_a_pipe_replaces_it(kind):
    ref = save(Q, "q" + kind) + ":v"
    run("run-op", "add", "-", 1, "-o", ref, stdin=run("convert", ref).stdout)
    agree(load("q" + kind)["v"], Q + 1)


@pytest.mark.parametrize("kind", [".nc", ".zarr", "3.nc"])
def test_a_coordinate_of_strings_counts_too(kind):
    def write_stations(stem, data):
        if kind != "3.nc":
            return save(data, stem + kind)
        data.to_dataset().to_netcdf(stem + kind, format="NETCDF3_CLASSIC")
        return stem + kind
    data = field([[1., 2.], [3., 4.]], time=[0., 1.], station=["Oslo", "Rome"])
    later = data.assign_coords(time=[2., 3.])
    a, b = write_stations("s1", data), write_stations("s2", later[:, ::-1])
    same(result("run-op", "sub", a, b), data * 0)
    run("convert", "s?" + kind, "-o", "all.nc")
    xr.testing.assert_identical(load("all.nc")["v"], xr.concat([data, later], "time"))
    same(result("convert", f"s?{kind}:v"), np.vstack([data, data]))
    other = write_stations("s3", data.assign_coords(time=[4., 5.], station=["Oslo", "Bern"]))
    for words in ["run-op", "sub", a, other], ["concat", a, other], ["convert", f"s?{kind}:v"]:
        fails(3, "--drop station", *words)
        run(*words, "--drop", "station")
    fails(2, "strings", "convert", a + ":v[station=near(1)]")
    fails(3, "another coordinate", "run-op", "mean", b, "--axis", "time", "-o", "all.nc:mean")
    run("run-op", "mean", a, "--axis", "time", "-o", "all.nc:mean")


def test_a_reduction_meets_its_operand_by_name():
    save(Q, "q.nc")
    for axis in Q.dims:
        same(evaluate(f'x - mean(x, "{axis}")', x="q.nc"), Q - Q.mean(axis))
        same(evaluate(f'mean(x, "{axis}") - x', x="q.nc"), (Q.mean(axis) - Q).transpose(*Q.dims))


def test_what_stays_by_position():
    save(Q, "q.nc")
    x = Q.values
    same(evaluate("x[1:] - x[:-1]", x="q.nc"), x[1:] - x[:-1])
    same(evaluate("x + x.T", x="q.nc"), x + x.T)
    same(evaluate("x - x[::-1]", x="q.nc"), x - x[::-1])
    same(evaluate("x[0][:, None] - x[0]", x="q.nc"), x[0][:, None] - x[0])
    np.save("plain.npy", x.T)
    same(evaluate("x - y", x="q.nc", y="plain.npy"), x - x.T)
    run("convert", "plain.npy", "-o", "unnamed.nc")
    same(evaluate("x - y", x="q.nc", y="unnamed.nc"), x - x.T)


def test_times():
    for path, times in ("a.nc", [0, 1]), ("b.nc", [10, 11]), ("c.nc", [1, 2]):
        save(field(np.float64(times), time=times), path)
    same(result("run-op", "sub", "b.nc", "a.nc"), [10., 10.])
    fails(3, "x.values", "run-op", "sub", "c.nc", "a.nc")
    same(evaluate("c.values - a", c="c.nc", a="a.nc"), [1., 1.])
    same(result("run-op", "sub", "c.nc[time=1..1]", "a.nc[time=1..1]"), [0.])


def test_other_coordinates_and_other_names_are_refused():
    save(Q, "a.nc"), save(grid(lat=(10, 21)), "b.nc"), save(Q.rename(lat="y", lon="x"), "renamed.nc")
    save(grid(lat=(1, 2)).rename(lat="depth"), "deep.nc")
    fails(3, "--drop lat", "run-op", "sub", "a.nc", "b.nc")
    same(result("run-op", "sub", "a.nc", "b.nc", "--drop", "lat"), Q * 0)
    same(result("run-op", "sub", "a.nc", "renamed.nc"), Q * 0)
    fails(2, "x.values", "run-op", "sub", "a.nc", "deep.nc")
    same(evaluate("a - b.values", a="a.nc", b="deep.nc"), Q * 0)


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
@pytest.mark.parametrize("formula, want", [('flip(x, "lat")', Q[::-1]), ("x.T", Q.T), ("x[:1]", Q[:1])])
def test_coordinates_follow_under_keep_rest(kind, formula, want):
    run("run-op", "--each", "-e", formula, "x=" + save(Q, "q" + kind), "--keep-rest", "-o", "o" + kind)
    agree(load("o" + kind)["v"], want)


def test_the_rest_cannot_share_an_axis_that_has_moved():
    save(xr.Dataset({"v": Q, "w": Q}), "q.nc")
    words = "run-op", "--each", "-e", 'flip(x, "lat")', "x=q.nc", "--include=v", "--keep-rest", "-o", "o.nc"
    fails(3, "--drop", *words)
    run(*words, "--drop", "w")
    agree(load("o.nc")["v"], Q[::-1])
    before = read("q.nc")
    fails(3, "another coordinate", "run-op", "-e", 'flip(x, "lat")', "x=q.nc:v", "-o", "q.nc:v")
    assert read("q.nc") == before


def curvilinear(path):
    data = xr.Dataset({"t": (("time", "y", "x"), np.arange(8.).reshape(2, 2, 2), {"grid_mapping": "crs"}),
                       "time_bnds": (("time", "side"), [[0., 1], [1, 2]]),
                       "crs": ((), 0, {"grid_mapping_name": "polar_stereographic"})},
                      {"lat": (("y", "x"), [[-86., 0], [45, 90]]),
                       "time": ("time", [.5, 1.5], {"bounds": "time_bnds"})})
    return load(save(data, path))


@pytest.mark.parametrize("source, output", [("c.nc", "o.nc"), ("c.nc", "o.zarr"), ("c.zarr", "o.nc")])
@pytest.mark.parametrize("flags", [[], ["--keep-rest"]])
def test_what_describes_a_variable_is_no_data(source, output, flags):
    want = curvilinear(source)
    run("run-op", "--each", "-e", "x + 273.15", "x=" + source, *flags, *to(output))
    xr.testing.assert_allclose(load(output), want.assign(t=want.t + 273.15))
    close(result("run-op", "max", source), 7, "f8")


@pytest.mark.parametrize("subscript, taken", [("", {}), ("[y=::-1]", {"y": slice(None, None, -1)}),
                                              ("[time=1:, x=:1]", {"time": [1], "x": [0]})])
def test_it_goes_along_with_the_variable(subscript, taken):
    want = curvilinear("c.nc").isel(taken)
    run("convert", "c.nc:t" + subscript, "-o", "o.nc")
    xr.testing.assert_identical(load("o.nc"), want)


def test_it_is_renamed_where_it_is_named():
    want = curvilinear("c.nc").rename(lat="latitude")
    run("convert", "c.nc", "--rename", "s/lat/latitude/", "-o", "o.nc")
    xr.testing.assert_identical(load("o.nc"), want)


@pytest.mark.parametrize("dates, numbers, want", [
    ("2001-01-01..2003-01-01", "0..730", [0, 1, 2]), ("near(2001-11-15)", "near(318)", 1),
    ('"2001".."2002"', "0..729", [0, 1])])
def test_a_date_is_not_taken_for_a_subtraction(dates, numbers, want):
    times = field(np.arange(4), time=[0, 365, 730, 1995])
    times["time"].attrs["units"] = "days since 2001-01-01"
    save(times, "t.nc")
    for values in dates, numbers:
        same(result("convert", f"t.nc:v[time={values}]"), want)


def test_longitudes_from_another_origin_are_found():
    save(field(np.arange(36), lon=np.arange(0., 360, 10)), "g.nc")
    same(result("convert", "g.nc:v[lon=-20..20]"), [34, 35, 0, 1, 2])
    same(result("concat", "g.nc:v[lon=340..]", "g.nc:v[lon=..20]"), [34, 35, 0, 1, 2])
    same(result("convert", "g.nc:v[lon=near(-88)]"), 27)


def test_a_lone_column_is_not_spread_against_a_vector():
    write("c.csv", "1\n2\n")
    fails(2, "c.csv[:,0]", "run-op", "sub", "c.csv", "[1, 2]")
    same(result("run-op", "sub", "c.csv[:,0]", "[1, 2]"), [0, 0])
