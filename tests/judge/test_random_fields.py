"""Random commands, with no --cf, on packed, masked, flipped and transposed files, judged by xarray."""
import io
import os
import random

import numpy as np
import pytest
import xarray as xr
from fields import PACKING, agree, field, load, save, to
from support import run

CASES = int(os.environ.get("TNSR_CASES", 160))
ENCODINGS = [
    {}, PACKING, {"_FillValue": -999.0}, {"dtype": "f4", "_FillValue": None, "missing_value": -1e30},
    {"dtype": "u1", "scale_factor": 0.25, "add_offset": 260.0, "_FillValue": 255},
    {"dtype": "i4", "scale_factor": -0.001, "add_offset": 100.0, "_FillValue": -2 ** 31 + 1}]
# Each packing rounds to half of its step.
STEP = 0.126


class Case:
    """Two files of one square grid. The second may have its axes turned, reversed, rolled or shuffled."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.kind = self.pick(".nc", ".zarr")
        self.out = "out" + self.pick(".nc", ".zarr")
        self.coords = {"time": np.arange(4.), "lat": np.array([-45, -15, 15.1, 45]),
                       "lon": np.array([0., 90, 180, 270])}
        self.a_path, self.a = self.write("f1", self.make(self.coords))

    def pick(self, *choices):
        return self.random.choice(choices)

    def make(self, coords):
        values = self.rng.uniform(270, 310, [len(values) for values in coords.values()])
        values[self.rng.random(values.shape) < self.pick(0, 0.1)] = np.nan
        made = field(values, attrs={"units": "K"}, **coords)
        made["time"].attrs["units"] = "days since 2001-01-01"
        made["lon"].attrs["units"] = "degrees_east"
        return made

    def write(self, stem, data):
        path = save(data, stem + self.kind, v=dict(self.pick(*ENCODINGS)))
        return path, load(path)["v"]

    def second(self, first_day=0, turns=True):
        """The file's REF, and its values on the first one's grid."""
        data = self.make({**self.coords, "time": self.coords["time"] + first_day})
        data = data.isel(lat=self.pick(slice(None), slice(None, None, -1), [2, 0, 3, 1]))
        data = data.assign_coords(lat=data.lat.astype(self.pick("f4", "f8")))
        if self.pick(False, True):
            data = data.assign_coords(lon=("lon", [0., 90, -180, -90], data.lon.attrs)).sortby("lon")
        if turns:
            data = data.transpose(*self.random.sample(data.dims, 3))
        path, stored = self.write("f2", data)
        stored = stored.assign_coords(lon=stored.lon % 360).sortby(["lat", "lon"])
        return path + ":v", stored.assign_coords(lat=self.a.lat, lon=self.a.lon).transpose(*self.a.dims)

    def check(self, want, *words, atol=1e-4):
        """The result goes to a file, or down a pipe."""
        if self.pick(True, True, False):
            run(*words, *to(self.out + ":v"))
            agree(load(self.out)["v"], want, atol)
        else:
            np.testing.assert_allclose(np.load(io.BytesIO(run(*words).stdout)), want, 1e-6, atol)


def reduction(case):
    name, axis = case.pick("mean", "max", "sum", "std"), case.pick(*case.a.dims)
    skips = case.pick("", "nan")
    want = getattr(case.a.astype("f8"), name)(axis, skipna=bool(skips))
    case.check(want, "run-op", skips + name, case.a_path + ":v", "--axis", axis)


def arithmetic(case):
    ref, b = case.second()
    formula, want = case.pick(("a - b", case.a - b), ("a / b", case.a / b),
                              ("where(b > 290, a, b)", xr.where(b > 290, case.a, b).transpose(*b.dims)))
    if formula.startswith("where"):
        formula = "a * 0 + " + formula
        want = case.a * 0 + want
    case.check(want, "run-op", "-e", formula, f"a={case.a_path}:v", "b=" + ref)


def anomaly(case):
    (ref, b), axis = case.second(), case.pick(*case.a.dims)
    case.check(case.a - b.mean(axis), "run-op", "-e", f'a - nanmean(b, "{axis}")', f"a={case.a_path}:v",
               "b=" + ref)


def selection(case):
    subscript, want = case.pick(("[lat=-20..20]", case.a.sel(lat=slice(-20, 20))),
                                ("[time=::-1]", case.a[::-1]), ("[lon=near(100)]", case.a[..., 1]),
                                ("[:, [3, 0]]", case.a[:, [3, 0]]), ("", case.a))
    case.check(want, "convert", f"{case.a_path}:v{subscript}", *case.pick([], ["--dtype", "f64"]))


def transposition(case):
    order = case.random.sample(case.a.dims, 3)
    case.check(case.a.transpose(*order), "reshape", case.a_path + ":v", "--permute", ",".join(order))


def concatenation(case):
    ref, b = case.second(4)
    case.check(xr.concat([case.a, b], "time"), "concat", case.a_path + ":v", ref, "--axis", "time")


def series(case):
    first_day = case.pick(4, -4)
    _, b = case.second(first_day, turns=False)
    case.check(xr.concat([case.a, b], "time").sortby("time"), "convert", f"f*{case.kind}:v")


def replacement(case):
    ref = case.a_path + ":v"
    formula, want = case.pick(("x + 1000", case.a + 1000),
                              ('x - nanmean(x, "lon")', case.a - case.a.mean("lon")))
    run("run-op", "-e", formula, "x=" + ref, "-o", ref)
    agree(load(case.a_path)["v"], want, 1e-4)


def append(case):
    ref, b = case.second(4)
    run("convert", ref, "--append", "-o", case.a_path + ":v")
    agree(load(case.a_path)["v"], xr.concat([case.a, b], "time"), STEP)


def region(case):
    ref, b = case.second()
    run("convert", ref + "[time=1:3]", "--region", "1:3", "-o", case.a_path + ":v")
    case.a[1:3] = b[1:3]
    agree(load(case.a_path)["v"], case.a, STEP)


def every_tensor(case):
    ref, b = case.second()
    formula, want = case.pick(("a - b", case.a - b), ('flip(a + b, "lat")', (case.a + b)[:, ::-1]),
                              ("(a + b).T", (case.a + b).T))
    run("run-op", "--each", "-e", formula, "a=" + case.a_path, "b=" + ref[:-2], *to(case.out),
        *case.pick([], ["--keep-rest"]))
    agree(load(case.out)["v"], want, 1e-4)


def comparison(case):
    path, b = case.write("f2", case.a + case.pick(0, 5))
    is_near = np.allclose(case.a, b, 0, 1, equal_nan=True)
    run("diff", case.a_path + ":v", path + ":v", "--atol", 1, code=0 if is_near else 1)


def other_grid(case):
    path, _ = case.write("f2", case.make({**case.coords, "time": case.coords["time"] + 4,
                                          "lat": case.coords["lat"] + 0.01}))
    words = case.pick(["run-op", "sub", case.a_path + ":v", path + ":v"], ["convert", f"f*{case.kind}:v"],
                      ["concat", case.a_path + ":v", path + ":v"],
                      ["convert", path + ":v", "--append", "-o", case.a_path + ":v"])
    assert "lat" in run(*words, code=3).text
    agree(load(case.a_path)["v"], case.a)


COMMANDS = [reduction, arithmetic, anomaly, selection, transposition, concatenation, series, replacement,
            append, region, every_tensor, comparison, other_grid]


@pytest.mark.parametrize("seed", range(CASES))
def test_random_commands_give_what_xarray_computes(seed):
    COMMANDS[seed % len(COMMANDS)](Case(seed))
