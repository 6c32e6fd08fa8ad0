"""Fields with dates, as xarray writes and reads them."""
import warnings

import cftime
import numpy as np
import xarray as xr
from fields import load

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
ATTRIBUTES = {"units": "K", "long_name": "sea", "standard_name": "sea_surface_temperature"}


def series(times, units="days since 2001-01-01", calendar="standard", values=None, bounds=None,
           lat=(-30., 0, 40), lon=(0., 90, 180, 270)):
    """A dataset with v(time, lat, lon), whose times are not decoded."""
    times, shape = np.asarray(times), (len(times), len(lat), len(lon))
    if values is None:
        values = np.random.default_rng(len(times)).uniform(270, 310, shape)
    attributes = {"units": units, "calendar": calendar}
    data = xr.Dataset({"v": (("time", "lat", "lon"), values, ATTRIBUTES)},
                      {"lat": ("lat", np.asarray(lat), {"units": "degrees_north"}),
                       "lon": ("lon", np.asarray(lon), {"units": "degrees_east"})}, {"title": "sea"})
    if bounds is not None:
        data["time_bnds"] = ("time", "nv"), bounds
        attributes["bounds"] = "time_bnds"
    return data.assign_coords(time=("time", times, attributes))


def dates(data, name="time"):
    """The times of a dataset that is not decoded, or its bounds, as ISO texts."""
    own = data["time"].attrs
    found = cftime.num2date(data[name].values, own["units"], own.get("calendar", "standard"))
    return np.vectorize(lambda date: date.isoformat(), otypes=[object])(found).tolist()


def decoded(data):
    """With cftime's dates, in every calendar."""
    if "time" not in data.coords:
        return data
    own = data["time"].attrs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = cftime.num2date(data["time"].values, own["units"], own.get("calendar", "standard"))
    return data.assign_coords(time=xr.CFTimeIndex(found))


def load_dated(path):
    return decoded(load(path))
