"""Each row of the tables in tnsr-examples(7) gives what the idiom beside it gives."""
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
from support import BUILD, ROOT, read, sample

TABLES = read(f"{ROOT}/man/tnsr-examples.7").decode().split(".Sh IDIOMS")[1]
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


@pytest.mark.parametrize("library, idiom, line", ROWS)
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
