"""Each row of the tables in tnsr-idioms(7) gives what the idiom beside it gives."""
import glob
import io
import os
import re
import subprocess

import climate
import h5py
import netCDF4
import numpy as np
import pytest
import safetensors.numpy
from dated import series
from fields import load, save
from support import BUILD, ROOT, read, sample

TABLES = read(f"{ROOT}/man/tnsr-idioms.7").decode()
ROWS = [(title, *(cell.replace("\\&", "").replace("\\e", "\\") for cell in row))
        for title, body in re.findall(r"^\.Ss (\w+)\n(.*?)^\.El", TABLES, re.M | re.S)
        for row in re.findall(r"^\.It (.*)\n(tnsr .*)", body, re.M)]
assert len(ROWS) == TABLES.count("\n.It ")


def prepare(folder):
    os.mkdir(folder)
    os.chdir(folder)
    x, y = sample((6, 4)), sample((6, 4), seed=1)
    np.save("x", x)
    np.save("y", y)
    x.tofile("x.bin")
    np.savetxt("x.csv", x, delimiter=",")
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("a", data=sample((8, 4), seed=2), maxshape=(None, 4)).attrs["units"] = "K"
        file["b"] = y
    safetensors.numpy.save_file({"a": x, "w": y}, "m.safetensors", {"step": "7"})
    for name, first in ("a.nc", 0), ("b.nc", 3):
        climate.make(name, first)
    return {"np": np, "x": x, "y": y, "save_file": safetensors.numpy.save_file}


def contents(path):
    """What others read from a file; of netCDF, the one variable that is not a coordinate."""
    if path.endswith(".nc"):
        with netCDF4.Dataset(path) as file:
            return {name: np.squeeze(v[...].filled(np.nan)) for name, v in file.variables.items()
                    if name not in ("time", "lat", "lon")}
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            return {(name, v.compression): v[...] for name, v in file.items()}
    if path.endswith(".npz"):
        return dict(np.load(path))
    if path.endswith(".safetensors"):
        return safetensors.numpy.load_file(path)
    return {"": np.fromfile(path, "u1")}


def shell(command):
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], stdout=subprocess.PIPE,
                          env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"})


def agree(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("idiom, line", [row[1:] for row in ROWS if row[0] == "CDO"])
def test_cdo_gives_the_same_and_reads_the_result(idiom, line):
    lat, lon = np.arange(-87.5, 90, 5), np.arange(0., 360, 20)
    values = np.where(np.add.outer(lat, lon) % 47 < 3, np.nan, 280 + sample((1095, 36, 18)))
    save(series(np.arange(1095.), values=values, lat=lat, lon=lon).rename(v="t"), "c.nc",
         t={"_FillValue": -9e9})
    save(series([0], lat=[-41., 3, 58], lon=[7., 133, 351]).isel(time=0, drop=True), "g.nc")
    assert shell(f"{idiom} theirs.nc && {line} -o ours.nc:t && cdo -s copy ours.nc again.nc").returncode == 0
    want = load("theirs.nc")["t"].squeeze()
    for path in "ours.nc", "again.nc":
        got = load(path)["t"].squeeze()
        assert got.shape == want.shape
        # CDO weighs a cell by its area between great circles, which is not quite the cosine.
        np.testing.assert_allclose(got, want, 1e-6, 3e-3 if "fldmean" in idiom else 1e-4)
        for name in {"lat", "lon"} & set(want.dims):
            np.testing.assert_array_equal(got[name], want[name])
    if "sel" in idiom or "runmean" in idiom:
        assert shell("cdo -s showtimestamp ours.nc").stdout == shell("cdo -s showtimestamp theirs.nc").stdout


@pytest.mark.parametrize("library, idiom, line", [row for row in ROWS if row[0] != "CDO"])
def test_an_idiom_and_its_line_agree(library, idiom, line):
    names = prepare("theirs")
    value = None
    if library == "NCO":
        assert shell(idiom).returncode == 0
    else:
        with h5py.File("f.h5", "r+") as f, safetensors.safe_open("m.safetensors", "np") as s:
            is_statement = re.search(r"^del | = |create_dataset", idiom)
            value = (exec if is_statement else eval)(idiom, {**names, "f": f, "s": s})
    theirs = {path: contents(path) for path in glob.glob("*")}
    prepare("../ours")
    done = shell(line)
    assert done.returncode == (value is False)
    if isinstance(value, np.ndarray):
        agree(np.load(io.BytesIO(done.stdout)), value)
    elif isinstance(value, (str, list, tuple)):
        assert re.findall(r"\w+", done.stdout.decode()) == re.findall(r"\w+", str(value))
    assert set(glob.glob("*")) == set(theirs)
    for path, tensors in theirs.items():
        ours = contents(path)
        assert set(ours) == set(tensors), path
        for name in tensors:
            agree(ours[name], tensors[name])
