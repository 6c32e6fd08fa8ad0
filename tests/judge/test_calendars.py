"""Dates in each calendar, judged by cftime, NumPy and pandas."""
import io
import os

import cftime
import numpy as np
import pandas as pd
import pytest
import zarr
from dated import CALENDARS, dates, series
from fields import field, load, save, to
from support import fails, info, npy_bytes, read, result, run, same, write

FIELDS = {"year": "year", "month": "month", "day": "day", "hour": "hour", "minute": "minute",
          "second": "second", "dayofyear": "dayofyr", "dayofweek": "dayofwk", "days_in_month": "daysinmonth"}


def timed(times, units, calendar="standard", path="t.nc"):
    data = field(np.arange(len(times)), time=times)
    data["time"].attrs.update(units=units, calendar=calendar)
    return save(data, path)


def check_fields(times, units, calendar):
    timed(times, units, calendar)
    got = result("run-op", "-e", "{" + ", ".join(f"'{name}': x.time.{name}" for name in [*FIELDS, "season"])
                 + "}", "x=t.nc", "--to", "npz")
    want = cftime.num2date(times, units, calendar)
    for name, theirs in FIELDS.items():
        same(got[name], [getattr(date, theirs) for date in want], "i8", name)
    same(got["season"], got["month"] % 12 // 3)
    return want


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.slow
def test_every_day_from_1500_to_1910(calendar):
    want = check_fields(np.arange(150000), "days since 1500-01-01", calendar)
    printed = run("convert", "t.nc:v", "--coords", "--to", "csv").stdout.decode().split()[1:]
    assert [line[:10] for line in printed] == [date.isoformat()[:10] for date in want]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("calendar", CALENDARS)
def test_other_ages_and_units(calendar):
    rng = np.random.default_rng(0)
    check_fields(np.arange(-3000, 3000), "days since 0001-01-01", calendar)
    check_fields(rng.integers(-10**11, 10**11, 3000), "seconds since 1970-1-1T06:30:15Z", calendar)
    check_fields(rng.integers(0, 24 * 10**5, 3000) / 24, "days since 1850-01-01 00:00:00.0", calendar)


@pytest.mark.parametrize("units, calendar", [
    ("hours since 1-1-1 00:00:0.0", "gregorian"), ("Minutes since 2000-02-30", "360_day"),
    ("months since 1960-01-01", "360_day"), ("s since 1992-10-8 15:15:42.5 -06:00", "STANDARD"),
    ("milliseconds since 2004-02-28 23:59:59 UTC", "365_day"), ("d since 2001-02-29", "366_day"),
    ("hr since 1999-12-31T23:00+01:30", "julian"), ("common_years since 1900-01-01", "noleap")])
def test_units_as_files_spell_them(units, calendar):
    check_fields(np.array([0, 1, 59, 1000]), units, calendar.lower())
    timed([0], units, calendar)
    assert result("run-op", "-e", "x.time.dt.day", "x=t.nc") == cftime.num2date(0, units,
                                                                                calendar.lower()).day


def test_an_hour_that_f64_rounds_is_still_that_hour():
    timed(737000 + np.arange(48) / 24, "days since 0001-01-01", "noleap")
    same(result("run-op", "-e", "x.time.hour", "x=t.nc"), np.arange(48) % 24)


@pytest.mark.parametrize("subscript, want", [
    ("2007-03", "2007-03"), ('"2007"', "2007"), ("2007-03-15", slice("2007-03-15", "2007-03-15")),
    ("2007-03-15..2007-06", slice("2007-03-15", "2007-06")), ("'2007'..\"2008\"", slice("2007", "2008")),
    ("..2006-2", slice("2006-02")), ("2008-12-30T12..", slice("2008-12-30T12", None)),
    ("2007-03-15 06:00..2007-03-16T06:00:00.000", slice("2007-03-15T06", "2007-03-16T06")),
    ("2007-03-15T07:00+01:00..2007-03-15T12Z", slice("2007-03-15T06", "2007-03-15T12")),
    ("0..2006-01-02", slice("2006-01-02"))])
def test_a_partial_date_covers_its_period_as_in_pandas(subscript, want):
    index = pd.date_range("2006-01-01", "2009-01-01", freq="6h")
    timed(np.arange(len(index)) / 4, "days since 2006-01-01")
    positions = pd.Series(np.arange(len(index)), index).loc[want].values
    same(result("convert", f"t.nc[time={subscript}]"), positions)
    same(result("run-op", "-e", f"x[::-1][time={subscript}]", "x=t.nc"), positions[::-1])


def test_near_takes_the_later_of_two():
    timed([0, 12, 24], "hours since 2020-11-15")
    for date, want in {"2020-11-15T05:59": 0, "2020-11-15T06:00": 1, '"2020"': 0, "2021-01": 2}.items():
        same(result("convert", f"t.nc[time=near({date})]"), want)
    same(result("convert", "t.nc[time=2]"), 2)


def test_mistakes_with_dates():
    span = "it runs from 2001-01-01 to 2006-06-20"
    timed([0, 365, 1995], "days since 2001-01-01", "noleap")
    for subscript, fragments in {
            "2004-02-29": ["no 2004-02-29 in the noleap calendar", span], "2001-13": ["no 2001-13", span],
            "2003-04": ["no value in 2003-04", span], "2010-01..": ["no value from 2010-01", span],
            "3.5..4": [span, "from 0 to 1995 days since"], "2001..2002": ['"2001"', "2001.0"],
            "near(2002)": ['"2002"', "2002.0"], "2003-01..2002-01": ["above its end"],
            "2001-01:2002-01": ["A..B"], '"spring"': ["expected a date"], "2001-01-01T25": ["a date"],
            "2001-03-15 + 1": ["expected a date"], "[2001-01-01]": ["a date is no number"]}.items():
        for fragment in fragments:
            fails(2, fragment, "convert", f"t.nc[time={subscript}]")
    fails(2, "a date is no number", "run-op", "-e", "x.time > 2001-11-15", "x=t.nc")
    fails(2, "no units", "run-op", "-e", "(x.time + 1).month", "x=t.nc")
    timed([-1, 0], "days since 1582-10-15", path="gap.nc")
    fails(2, "from 1582-10-04 to 1582-10-15", "convert", "gap.nc[time=1582-10-10]")
    timed([0, 1], "months since 2001-01-01", path="m.nc")
    for words in (["convert", "m.nc[time=2001-01]"], ["run-op", "mean", "m.nc", "--every", "year"],
                  ["run-op", "mean", "m.nc", "--by", "time.month"]):
        fails(2, "no fixed length", *words)
    same(result("convert", "m.nc[time=0..0]"), [0])


def test_info_shows_ranges():
    save(series([0.5, 59], calendar="360_day", lat=[40., 0, -30]), "f.nc")
    want = {"time": ["2001-01-01T12:00:00", "2001-02-30"], "lat": [40, -30], "lon": [0, 270]}
    assert info("f.nc:v")[0]["ranges"] == want
    assert {name: own for tensor in info("f.nc") for name, own in tensor.get("ranges", {}).items()} == want
    assert b"time from 2001-02-30 to 2001-02-30, 360_day" in run("info", "f.nc:v[time=1:]").stdout


@pytest.mark.parametrize("unit", ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "15m"])
def test_datetime64(unit):
    times = np.array(["1969-07-20T20:17:40.123456789", "2020-02-29T23:59:59.999999999"], "M8[ns]")
    times = times.astype(f"M8[{unit}]")
    index, with_gap = pd.DatetimeIndex(times.astype("M8[ns]")), np.array([times[0], "NaT"], times.dtype)
    np.save("t.npy", times.astype(times.dtype.newbyteorder(">")))
    np.savez("t.npz", t=times, gap=with_gap)
    np.save("r.npy", np.rec.fromarrays([[1, 2], times], names="a,t"))
    zarr.save_array("t.zarr", times, **{"zarr_format": 2} if zarr.__version__.startswith("3.0") else {})
    for ref in "t.npy", "t.npz:t", "r.npy:t", "t.zarr":
        same(result("run-op", "-e", "stack([t.year, t.dayofyear, t.minute])", f"t={ref}"),
             [index.year, index.dayofyear, index.minute], "i8")
        assert (result("convert", ref) == times).all()
    run("convert", "t.npz", "-o", "copy.npz")
    same(np.load("copy.npz")["gap"], with_gap)
    run("convert", "t.npz:t", "-o", "t.nc")
    assert info("t.nc:t")[0]["attrs"]["units"].endswith("since 1970-01-01")
    same(result("run-op", "-e", "t.dayofweek", "t=t.nc"), index.dayofweek, "i8")
    run("diff", "t.npz:t", "t.npy")


def test_not_a_time_is_missing():
    times = np.array(["2001-03-01", "NaT", "2001-07-01", "2002-07-31"], "M8[ns]")
    np.save("t.npy", times)
    same(result("run-op", "-e", "t.month", "t=t.npy"), [3, np.nan, 7, 7])
    same(result("run-op", "-e", "t.month", "t=-", stdin=npy_bytes(times)), [3, np.nan, 7, 7])
    same(result("run-op", "-e", "sum(arange(4), by=t.month)", "t=t.npy"), [0, 5])
    same(result("convert", "t.npy[1:]"), times[1:])
    run("convert", "t.npy", "--append", "-o", "t.npy")
    same(np.load("t.npy"), np.tile(times, 2))
    run("convert", "t.npy", "-o", "t.nc:t")
    assert np.isnan(load("t.nc")["t"].values).sum() == 2
    np.save("months.npy", times.astype("M8[M]"))
    fails(3, "only reads", "convert", "t.npy", "--append", "-o", "months.npy")


@pytest.mark.parametrize("text", [
    "date,v\n2020-02-29,1\n,2\n1969-12-31T23:59:59.5,3\n",
    '\ufeffv;date\r\n1,5;"2020-02-29 00:00"\r\n2;NaT\r\n3;1970-01-01T00:59:59.500+01:00\r\n',
    "date,site\n2020-02-29T00:00:00Z,Room 1\nNA,B\n1969-12-31 23:59:59.5,C\n",
    'date\n2020-02-29\n""\n1969-12-31T23:59:59.5\n'])
def test_a_column_of_dates(text):
    write("d.csv", text)
    same(result("convert", "d.csv:date"), [pd.Timestamp("2020-02-29").timestamp(), np.nan, -0.5])
    same(result("run-op", "-e", "t.dayofyear", "t=d.csv:date"), [60, np.nan, 365])


def test_dates_that_a_table_cannot_have():
    fails(3, "line 3: column 1: '2021-02-29' is no day", "convert",
          write("d.csv", "date,v\n2021-02-28,1\n2021-02-29,2\n") + ":date")
    fails(3, "not an ISO date", "convert", write("d.csv", "date,v\n2021-02-28,1\n1/3/2021,2\n") + ":date")
    for date in "27/02/2020", "27.02.2020":
        fails(3, "only ISO dates", "convert", write("d.csv", f"date,v\n{date},1\n") + ":date")
    write("d.csv", "date,v\n1970-01-01,about 1\n1970-01-02,2\n")
    same(result("convert", "d.csv:date"), [0, 86400])
    fails(3, "line 2", "convert", "d.csv:v")
    write("wide.csv", "Cases,,\nland,2020-01-22,2020-01-23\nA,1,2\nB,3,4\n")
    same(result("convert", "wide.csv:2020-01-23"), [2, 4])


@pytest.mark.parametrize("kind", [".csv", ".tsv"])
def test_coords_gives_xarrays_table(kind):
    data = series([0, 0.25], lat=np.float32([-30.1, 40])).rename(lon="site")
    data = data.assign_coords(site=["a,b", "=1", "é", 'q"']).assign(w=lambda own: -own.v)
    save(data, "f.nc")
    want = data.to_dataframe(["time", "lat", "site"]).reset_index()
    want["time"] = pd.Timestamp("2001") + pd.to_timedelta(want["time"], "D")
    want["site"] = want["site"].replace("=1", "'=1")
    for ref, columns in ("f.nc", ["v", "w"]), ("f.nc:w", ["w"]):
        run("convert", ref, "--coords", "-o", "o" + kind)
        got = pd.read_csv("o" + kind, sep=",\t"[kind == ".tsv"], parse_dates=["time"], dtype={"lat": "f4"})
        pd.testing.assert_frame_equal(got, want[["time", "lat", "site", *columns]], check_dtype=False)
    same(result("run-op", "-e", "t.hour[::8]", f"t=o{kind}:time"), [0, 6])


def test_coords_without_coordinates():
    np.save("x.npy", np.arange(4).reshape(2, 2))
    assert run("convert", "x.npy", "--coords", "--to", "csv").stdout.split() == \
        b"dim_0,dim_1,value 0,0,0 0,1,1 1,0,2 1,1,3".split()
    fails(2, "--coords", "convert", "x.npy", "--coords", "-o", "y.npy")
    save(series([0]).assign(land=lambda own: own.v[0].drop_vars("time")), "f.nc")
    fails(2, "make no table", "convert", "f.nc", "--coords", "-o", "o.csv")
    fails(3, "still true", "run-op", "-e", "sort(x, 1)", "x=f.nc:v", "--coords", "-o", "o.csv")
    timed(np.arange(5000), "hours since 2001-01-01")
    run("run-op", "-e", "stack([x, -x])", "x=t.nc", "--coords", "-o", "o.csv")
    table = pd.read_csv(io.BytesIO(read("o.csv")), parse_dates=["time"])
    assert (table["time"] == np.tile(pd.date_range("2001", periods=5000, freq="h"), 2)).all()


JOINS = {"pattern": lambda kind, out: run("convert", "p?" + kind, *to(out)),
         "variable": lambda kind, out: run("run-op", "-e", "x + 0", f"x=p?{kind}:v", *to(out + ":v")),
         "concat": lambda kind, out: run("concat", f"p2{kind}:v", f"p1{kind}:v", *to(out + ":v")),
         "append": lambda kind, out: [run("convert", f"p{i}{kind}", "--append", *to(out)) for i in (2, 1)]}


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("kind", [".nc", ".zarr"])
@pytest.mark.parametrize("dtype, units, widened", [
    ("i2", "days since 2002-01-01", "i2"), ("i2", "days since 2101-01-01", "i8"),
    ("i4", "hours since 2002-01-01 06:00", "f8"), ("f4", "days since 2002-01-01 12:00", "f4"),
    ("f4", "seconds since 2002-01-01", "f8")])
def test_joins_rebase_times_exactly(join, kind, dtype, units, widened):
    """The file that comes first in time has the later name."""
    times = np.array([0, 1, 7], dtype)
    parts = [series(times, own, calendar, bounds=np.stack([times, times + 1], 1))
             for own, calendar in (("days since 2001-01-01", "noleap"), (units, "365_day"))]
    save(parts[0], "p2" + kind), save(parts[1], "p1" + kind)
    if (join, kind) == ("append", ".zarr") and widened != dtype:
        fails(3, "cannot hold", "convert", "p1.zarr", "--append", "-o", "p2.zarr")
        assert dates(load("p2.zarr")) == dates(parts[0])
        return
    JOINS[join](kind, "out" + kind)
    got = load("out" + kind, mask_and_scale=False)
    assert (got["time"].dtype, got["time"].units) == (widened, "days since 2001-01-01")
    for name in "time", "time_bnds":
        assert dates(got, name) == dates(parts[0], name) + dates(parts[1], name)
    same(got["v"].values, np.concatenate([part["v"] for part in parts]))


def test_times_that_are_data_are_rebased_too():
    timed([0, 1], "days since 2001-01-01", path="a.nc"), timed([0, 12], "hours since 2001-01-03", path="b.nc")
    run("concat", "a.nc:time", "b.nc:time", "-o", "o.nc:time")
    assert dates(load("o.nc"))[1:] == ["2001-01-02T00:00:00", "2001-01-03T00:00:00", "2001-01-03T12:00:00"]
    same(result("run-op", "-e", "concat([a, b])", "a=a.nc:time", "b=b.nc:time"), [0, 1, 2, 2.5])
    os.remove("o.nc")
    same(result("convert", "?.nc:time"), [0, 1, 2, 2.5])


def test_joins_that_cannot_be_exact():
    save(series([0]), "a1.nc"), save(series([1], calendar="noleap"), "a2.nc")
    for words in (["convert", "a?.nc:v"], ["concat", "a1.nc:v", "a2.nc:v", "-o", "o.nc"],
                  ["concat", "a1.nc:time", "a2.nc:time"], ["convert", "a2.nc", "--append", "-o", "a1.nc"]):
        fails(3, "calendar", *words)
    save(series([1], "nanoseconds since 2030-01-01"), "a2.nc")
    fails(3, "exactly", "convert", "a?.nc", "-o", "o.nc")
