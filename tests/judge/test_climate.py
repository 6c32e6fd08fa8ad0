"""Random selections, groups, periods, windows and interpolations, judged by xarray. The files are netCDF
or Zarr, one or a series with epochs of their own, in every calendar, with missing values."""
import os
import random

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dated import ATTRIBUTES, CALENDARS, dates, decoded, series
from fields import PACKING, field, load, save, to
from support import fails, result, run, same

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = int(os.environ.get("TNSR_CASES", 132))
HOUR = "h" if pd.__version__ >= "2.2" else "H"
PERIODS = {"year": "YS" if pd.__version__ >= "2.2" else "AS", "season": "QS-DEC", "month": "MS", "day": "D",
           "5d": "5D", "36h": "36" + HOUR, "2month": "2MS"}
REDUCTIONS = "sum mean var std min max median".split()


class Case:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.calendar = CALENDARS[seed // len(JOBS) % len(CALENDARS)]
        self.kind, self.out = self.pick(".nc", ".zarr"), "out" + self.pick(".nc", ".zarr")
        self.units = f"hours since {self.pick(1899, 1999, 2003)}-{self.pick(1, 11)}-{self.pick(1, 17)}"
        self.hours = np.cumsum(self.rng.choice([6, 18, 24, 120, 240], 170))
        self.hours[100:] += self.pick(0, 2400)
        self.lon = self.pick(np.arange(0., 360, 45), np.arange(-157.5, 180, 45, "f4"))
        self.lat = self.pick(np.array([-60., -20, 10, 50]), np.array([70, 30.1, 0, -30], "f4"))
        values = self.rng.uniform(270, 310, (170, 4, 8))
        values[self.rng.random(values.shape) < self.pick(0, 0.1)] = np.nan
        self.ref, self.x = self.write(values)

    def pick(self, *choices):
        return self.random.choice(choices)

    def write(self, values):
        """Returns the REF, and what xarray reads there."""
        cuts, parts = [0, *self.pick([], [60], [1, 99]), 170], []
        for i, (start, stop) in enumerate(zip(cuts, cuts[1:])):
            unit = self.pick("hours", "days") if i else "hours"
            units = f"{unit} since {1990 + 5 * i}-01-01" if i else self.units
            when = cftime.num2date(self.hours[start:stop], self.units, self.calendar)
            data = series(cftime.date2num(when, units, self.calendar), units, self.calendar,
                          values[start:stop],
                          lat=self.lat, lon=self.lon)
            data = data.assign(crs=((), 0, {"grid_mapping_name": "latitude_longitude"}))
            data["v"].attrs["grid_mapping"] = "crs"
            path = save(data, f"in{i}{self.kind}", v=dict(self.pick({}, PACKING, {"_FillValue": -999.})))
            parts.append(decoded(load(path))["v"].astype("f8"))
        return f"in{'?' if len(parts) > 1 else 0}{self.kind}:v", xr.concat(parts, "time")

    def check(self, want, *words, keeps=True):
        """`keeps` says whether the units and names follow."""
        run(*words, *to(self.out + ":v"), "--mem", self.pick("256M", "64K"))
        whole = decoded(load(self.out))
        got = whole["v"]
        assert got.dims == want.dims
        for name in want.dims:
            if name == "time":
                assert [date.isoformat() for date in got.time.values] == \
                    [date.isoformat() for date in want.time.values]
                assert got.time.values[0].calendar == self.x.time.values[0].calendar
            else:
                np.testing.assert_allclose(got[name], want[name], 1e-6, err_msg=name)
                assert got[name].attrs == (self.x[name].attrs if name in self.x.dims else {})
        np.testing.assert_allclose(got, want, 2e-6, 2e-3)
        assert got.attrs == {**(ATTRIBUTES if keeps else {}), "grid_mapping": "crs"}
        assert (whole.attrs, whole["crs"].grid_mapping_name) == ({"title": "sea"}, "latitude_longitude")

    def compute(self, want, text, *operands, **options):
        self.check(want, "run-op", "-e", text, "x=" + self.ref, *operands, **options)

    def date(self, first=0, last=169):
        """A date that has a step, to a random precision."""
        return self.x.time.values[self.random.randint(first, last)].isoformat()[:self.pick(4, 7, 10, 13)]

    def reduction(self):
        """Its name in tnsr and in xarray, xarray's keywords, and whether it keeps the units."""
        name, skips = self.pick(*REDUCTIONS), self.pick(False, True)
        return "nan" * skips + name, name, {"skipna": skips}, name not in ("sum", "var")

    def selection(self):
        first, last = self.date(0, 80), self.date(80)
        west = self.pick(-100, 20, 200, 300)
        box = self.x.assign_coords(lon=(self.x.lon - west) % 360 + west).sortby("lon")
        want = box.sel(time=slice(first, last), lon=slice(west, west + 150))
        east = self.pick(west + 150, west + 150 - 360)
        self.check(want, "convert", f'{self.ref}[time="{first}".."{last}", lon={west}..{east}]')

    def nearest(self):
        hour = int(self.rng.integers(self.hours[-1])) + 0.5
        date = cftime.num2date(hour, self.units, self.calendar)
        want = self.x.isel(time=abs(self.hours - hour).argmin(),
                           lon=abs((self.lon + 88 + 180) % 360 - 180).argmin())
        self.check(want, "convert", f"{self.ref}[time=near({date.isoformat()}), lon=near(-88)]")

    def mask(self):
        name = self.pick("month", "hour", "dayofweek", "days_in_month", "year")
        fields = getattr(self.x.time.dt, name)
        value = int(self.pick(*fields.values))
        self.compute(self.x[fields == value].isel(lat=self.lat > 0),
                     f"x[x.time.{name} == {value}, x.lat > 0]")

    def fields(self):
        name = self.pick("month", "year", "dayofyear", "hour", "season")
        keys = self.x.time.dt.month % 12 // 3 if name == "season" else getattr(self.x.time.dt, name)
        return name, keys.rename(name)

    def groups(self):
        (ours, theirs, keywords, keeps), (name, keys) = self.reduction(), self.fields()
        want = getattr(self.x.groupby(keys), theirs)("time", **keywords)
        self.check(want, "run-op", ours, self.ref, "--by", "time." + name, keeps=keeps)

    def anomalies(self):
        name, keys = self.fields()
        want = self.x.groupby(keys) - self.x.groupby(keys).mean("time")
        if self.pick(False, True):
            self.compute(want, f"x - nanmean(x, by=x.time.{name}, keepdims=true)", keeps=False)
        else:
            want = self.x.groupby("time.month") - self.x.groupby("time.month").mean("time")
            self.compute(want, "c = nanmean(x, by='time.month')\n"
                         "x - c[searchsorted(ravel(c.month), x.time.month)]", keeps=False)

    def regions(self):
        ours, theirs, keywords, keeps = self.reduction()
        labels = field(self.rng.choice([np.nan, 3, 4, 9], (4, 8)), "group", lat=self.lat, lon=self.lon)
        save(labels.T[:, ::-1], "regions" + self.kind)
        want = getattr(self.x.groupby(labels), theirs)(**keywords).transpose("time", "group")
        self.check(want, "run-op", ours, self.ref, "--by", "regions" + self.kind, keeps=keeps)

    def periods(self):
        (ours, theirs, keywords, keeps), period = self.reduction(), self.pick(*PERIODS)
        want = getattr(self.x.resample(time=PERIODS[period]), theirs)(**keywords)
        self.check(want, "run-op", ours, self.ref, "--every", period, keeps=keeps)
        got = load(self.out)
        assert [start for start, _ in dates(got, "time_bnds")] == dates(got)
        assert [end for _, end in dates(got, "time_bnds")][:-1] == dates(got)[1:]

    def rolling(self):
        (ours, theirs, keywords, keeps), count = self.reduction(), self.pick(1, 2, 7, 30, 200)
        axis, center = self.pick("time", "time", "lon"), self.pick(False, True)
        windows = self.x.rolling({axis: count}, center=center).construct("window")
        self.compute(getattr(windows, theirs)("window", **keywords),
                     f"{ours}(rolling(x, {count}, '{axis}', center={center}), -1)", keeps=keeps)

    def coarsen(self):
        blocks = self.pick({"time": 4}, {"lat": 2, "lon": 3}, {"lon": 2, "time": 8})
        want = self.x.coarsen(blocks, boundary="trim").mean()
        self.compute(want, f"nanmean(coarsen(x, {list(blocks.values())}, {list(blocks)}), "
                     f"{list(range(-len(blocks), 0))})")

    def area_mean(self):
        want = self.x.weighted(np.cos(np.deg2rad(self.x.lat))).mean(["lat", "lon"])
        self.compute(want, "nanaverage(x, ['lat', 'lon'], cos(x.lat * pi / 180))")

    def interpolation(self):
        """No new point is an old one, where xarray would spread a missing neighbour."""
        method, lon = self.pick("linear", "nearest"), np.array([-170., 3, 100, 352])
        days = (self.hours[0] + np.array([-31, 1, 499, 2005, 99001])) / 24
        other = series(days, self.units.replace("hours", "days"), self.calendar, lat=[-80, -25, 5, 42],
                       lon=lon)
        save(other, "like.nc")
        round_it = xr.concat([self.x.assign_coords(lon=self.x.lon + turn) for turn in (-360, 0, 360)], "lon")
        want = round_it.sortby("lat").interp(dict(decoded(other).coords), method)
        self.compute(want, f"interp_like(x, y, method='{method}')", "y=like.nc")


JOBS = [Case.selection, Case.nearest, Case.mask, Case.groups, Case.anomalies, Case.regions, Case.periods,
        Case.rolling, Case.coarsen, Case.area_mean, Case.interpolation]


@pytest.mark.parametrize("seed", range(CASES))
def test_random_jobs(seed):
    JOBS[seed % len(JOBS)](Case(seed))


@pytest.mark.parametrize("lon, subscript, want", [
    (np.arange(0, 360, 20), "160..-160", [160, 180, 200]),
    (np.arange(0., 360, 20), "340..20", [340, 360, 380]),
    (np.arange(-180., 180, 20), "160..-160", [160, 180, 200]),
    (np.arange(0., 360, 90), "-180..180", [-180, -90, 0, 90]),
    (np.arange(0., 361, 90), "-90..90", [-90, 0, 90]),
    (np.arange(0., 361, 90), "0..360", [0, 90, 180, 270, 360]),
    (np.arange(0., 361, 90), "0..90", [0, 90]), (np.arange(340., -1, -20), "-20..20", [20, 0, -20]),
    (np.array([340., 350, 0, 10]), "-15..5", [-10, 0]),
    (np.float32([0, 0.1, 180, 359.9]), "-0.1..0.1", [-0.1, 0, 0.1]),
    (np.arange(0, 360, 90, "u2"), "-90..0", [-90, 0]), (np.arange(0., 360, 90), "100..", [180, 270])])
def test_boxes_of_longitude(lon, subscript, want):
    data = series([0], lon=lon, values=np.broadcast_to(lon % 360., (1, 3, len(lon))))
    data["lon_bnds"] = ("lon", "nv"), lon[:, None] + [-1., 1]
    data["lon"].attrs.update(bounds="lon_bnds", valid_range=np.array([lon.min(), lon.max()], lon.dtype))
    save(data.assign_coords(zone=(("lat", "lon"), data.v.values[0] + 1)), "f.nc", lon={"_FillValue": None})
    for ref in "f.nc", "f.nc:v":
        run("convert", f"{ref}[lon={subscript}]", "-o", "o.nc", "--force")
        got = load("o.nc")
        np.testing.assert_allclose(got["lon"], want, atol=1e-4)
        np.testing.assert_allclose(got["lon_bnds"].mean("nv"), want, atol=1e-4)
        np.testing.assert_allclose([got["v"][0, 0], got["zone"][0] - 1], [np.mod(want, 360)] * 2, atol=1e-4)
        assert (result("convert", "o.nc:lon") == got["lon"].values).all()


def test_longitudes_meet_other_features():
    x = save(series([0, 1]), "f.nc") and load("f.nc")["v"].values
    same(result("run-op", "-e", "x[lon=-180..179] - x", "x=f.nc"), np.zeros_like(x))
    same(result("run-op", "-e", "x[lon=-90..0] = 0; x", "x=f.nc"), x * [0, 1, 1, 0])
    same(result("run-op", "-e", "ravel(coarsen(x[..., [3, 0]], 2, 'lon').lon)", "x=f.nc"), [315.])
    fails(2, "no plain slice", "create", "zeros", "--shape", 1, "--region", "lon=-90..0", "-o", "f.nc:v")
    fails(2, "it runs from 0.0 to 270.0", "convert", "f.nc[lon=280..350]")


def test_masks_and_indices_along_their_own_axis():
    x = save(series(np.arange(0, 400, 20)), "f.nc") and decoded(load("f.nc"))["v"]
    july = (x.time.dt.month == 7).values
    for text, want in {"x.T[x.time.month == 7]": x[july].T, "x.values[x.time.month == 7]": x[july],
                       "x[time=x.time.month == 7, lat=0]": x[july, 0], "x[0, x.lat > 0]": x[0, 2:],
                       "x.lat[x.lat > 0]": [40.], "x[x.time.month == 7] = 0; x": x * ~july[:, None, None],
                       "arange(13)[x.time.month]": x.time.dt.month}.items():
        same(result("run-op", "-e", text, "x=f.nc"), want, about=text)


def test_interpolation_at_the_edges():
    values = np.array([1, np.nan, 3, 4.])
    save(field(values, x=np.float32([0.1, 0.2, 0.3, 0.4])),
         "a.nc"), save(field([0] * 4, x=[0.1, 0.3, 0.35, 0.5]), "b.nc")
    np.testing.assert_allclose(result("run-op", "interp_like", "a.nc", "b.nc"), [1, 3, 3.5, np.nan], 1e-6)
    save(field(values[[0, 2, 3]], lon=[350., 0, 10]), "box.nc"), save(field([0] * 3, lon=[-5., 5, 180]),
                                                                      "to.nc")
    same(result("run-op", "interp_like", "box.nc", "to.nc"), [2, 3.5, np.nan])
    fails(2, "no coordinate of one name", "run-op", "interp_like", "a.nc", "to.nc")
    save(field(values, x=[1, 2, 2, 3]), "twice.nc")
    fails(3, "repeats", "run-op", "interp_like", "twice.nc", "b.nc")
    save(series([0]), "s.nc"), save(series([0], calendar="360_day"), "t.nc")
    fails(3, "calendar", "run-op", "interp_like", "s.nc", "t.nc")
    for name, units in ("pa", "Pa"), ("hpa", "hPa"):
        save(xr.Dataset({"v": ("p", [1., 2])}, {"p": ("p", [500, 1000], {"units": units})}), name + ".nc")
    fails(3, "'hPa'", "run-op", "interp_like", "pa.nc", "hpa.nc")


def test_each_variable_of_a_file():
    data = series(np.arange(0, 90, 10), bounds=np.arange(0, 90, 10)[:, None] + [0, 10])
    save(data.assign(w=-data.v), "f.nc")
    run("run-op", "--each", "mean", "f.nc", "--every", "month", "-o", "o.nc")
    got, want = load("o.nc"), decoded(data)["v"].resample(time="MS").mean()
    np.testing.assert_allclose([got["v"], -got["w"]], [want, want])
    assert (got["v"].attrs, dates(got, "time_bnds")[-1][1]) == (ATTRIBUTES, "2001-04-01T00:00:00")
    for month in 1, 2, 3:
        run("run-op", "--each", "mean", f"f.nc[time=2001-0{month}]", "--every", "month", "--append", "-o",
            "all.nc")
        run("run-op", "mean", f"f.nc:v[time=2001-0{month}]", "--every", "month", "--append", "-o", "v.nc:v")
    xr.testing.assert_identical(load("all.nc"), got)
    xr.testing.assert_identical(load("v.nc"), got.drop_vars("w"))


@pytest.mark.parametrize("name, variable, axis, cut", [
    ("SOI_Darwin", "SOI_Darwin", "time", ("1982-06", "1983-05")),
    ("atlantic_profiles", "theta", "lon", (330, 350)),
    ("rotated_pole", "air_pressure_at_sea_level", "grid_latitude", (-5, 5)),
    ("toa_brightness_stereographic", "data", "x", (0, 2000000))])
@pytest.mark.parametrize("kind", [".nc", ".zarr"])
def test_public_files_keep_their_meaning(shared, name, variable, axis, cut, kind):
    path = f"{shared}/corpus-fields/SciTools-iris-sample-data/{name}.nc"

    def opened(path):
        with xr.open_dataset(path, decode_coords="all", engine="zarr" if "zarr" in path else None) as data:
            return data.load()
    whole = opened(path)
    run("convert", path, *to("copy" + kind))
    xr.testing.assert_identical(opened("copy" + kind), whole)
    run("convert", f"{path}:{variable}[{axis}={cut[0]}..{cut[1]}]", *to("cut" + kind))
    want = whole[[variable]].sel({axis: slice(*cut)})
    assert 0 < want[axis].size < whole[axis].size
    xr.testing.assert_identical(opened("cut" + kind), want)
    run("run-op", "nanmean", f"{path}:{variable}", "--axis", axis, *to(f"mean{kind}:{variable}"))
    got, want = opened("mean" + kind), whole[[variable]].astype("f8").mean(axis, keep_attrs=True)
    xr.testing.assert_allclose(got, want, atol=1e-6)
    kept = {key: text for key, text in want[variable].attrs.items() if key in ATTRIBUTES}
    assert (got.attrs, got[variable].attrs) == (whole.attrs, kept)


def test_slabs_are_read_once_and_not_copied():
    save(series(np.arange(400), lat=np.arange(60.), lon=np.arange(0., 360, 4)), "f.nc",
         v={"chunksizes": (1, 60, 90), "zlib": True})
    for text in "mean(rolling(x, 9, 'time'), -1)", "x[lon=-90..90]", "x[:, [50, 3, 4]]":
        plan = run("run-op", "-e", text, "x=f.nc", "--explain").stdout.decode()
        assert (plan.count("pass "), plan.count("load ")) == (1, 1), plan
