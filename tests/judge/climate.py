"""netCDF files for the tests of named axes, series and appends."""
import netCDF4
import numpy as np
from support import sample

LAT, LON = np.array([60, 30.1, 0, -30], "f4"), np.array([0., 90, 180, 270, 315])


def make(path, first=0, days=3, form="NETCDF4", unlimited=True, lat=LAT, units="days since 2001-01-01",
         **attributes):
    """Writes sst(time, lat, lon), and returns its stored values."""
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, values in ("time", np.arange(first, first + days, 1.)), ("lat", lat), ("lon", LON):
            file.createDimension(name, None if name == "time" and unlimited else len(values))
            file.createVariable(name, values.dtype, name)[:] = values
            file[name].units = units if name == "time" else "degrees"
        values = sample((days, len(lat), 5), "i2" if attributes else "f4", first)
        sst = file.createVariable("sst", values.dtype, ("time", "lat", "lon"), zlib=True,
                                  fill_value=attributes.pop("_FillValue", None))
        sst.set_auto_maskandscale(False)
        sst.setncatts({"long_name": "température", **attributes})
        sst[:] = values
        file.title, file.day = "sea", first
    return values


def opened(path, name):
    """The dimensions of a variable, and its decoded values."""
    with netCDF4.Dataset(path) as file:
        values = file[name][...]
        return file[name].dimensions, values.filled(np.nan) if np.ma.is_masked(values) else np.array(values)


def variables(path):
    with netCDF4.Dataset(path) as file:
        return set(file.variables)
