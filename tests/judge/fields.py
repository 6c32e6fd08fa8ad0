"""Gridded fields as xarray writes and reads them."""
import warnings

import numpy as np
import xarray as xr
import zarr

PACKING = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 290.0, "_FillValue": -32767}
SST = np.array([[280, 290], [np.nan, 300]])


def save(data, path, **encodings):
    """An array must have a name. Each keyword gives the encoding of a variable."""
    dataset = data if isinstance(data, xr.Dataset) else data.to_dataset()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (dataset.to_zarr if path.endswith(".zarr") else dataset.to_netcdf)(path, encoding=encodings)
    return path


def load(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with xr.open_dataset(path, engine="zarr" if path.endswith(".zarr") else "netcdf4",
                             decode_times=False, **options) as dataset:
            return dataset.load()


def to(ref):
    """The options that write to it, in a version of Zarr that this machine's xarray reads."""
    return ["-o", ref] + ["--to", "zarr2"] * (".zarr" in ref and zarr.__version__ < "3")


def field(values, name="v", attrs=None, **coords):
    """The keywords are its axes in order, with their coordinates."""
    return xr.DataArray(np.asarray(values), coords, list(coords), name, attrs)


def packed(path="p.nc", values=SST, **packing):
    sst = xr.DataArray(values, dims=("time", "x"), name="sst", attrs={"units": "K", "long_name": "sea"})
    return save(sst, path, sst={**PACKING, **packing})


def grid(values=((1., 2.), (3., 4.)), lat=(10., 20.), lon=(0., 90.)):
    return field(values, lat=list(lat), lon=list(lon))


def near(got, want):
    """In whichever float dtype: that of decoded values depends on xarray's version."""
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, 1e-6)


def agree(got, want, atol=1e-9):
    """In their axes, coordinates and values."""
    assert got.dims == want.dims
    for name in want.dims:
        assert (name in got.coords) == (name in want.coords), name
        np.testing.assert_allclose(got[name], want[name], 1e-6, err_msg=name)
    np.testing.assert_allclose(got, want, 1e-6, atol)
