"""MATLAB's files of version 5, which SciPy writes and judges."""
import glob
import struct
import zlib

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import NUMPY_DTYPES, fails, info, read, refuses_each_truncation, result, run, same, sample, write


def leaves(name, value):
    """Each array of numbers, under the name that tnsr gives it."""
    if not isinstance(value, np.ndarray):
        return
    for i, item in enumerate(value.ravel("F") if value.dtype.kind in "OV" else []):
        for field in value.dtype.names or []:
            yield from leaves(f"{name}/{i}/{field}" if value.size > 1 else f"{name}/{field}", item[field])
        if not value.dtype.names:
            yield from leaves(f"{name}/{i}", item)
    if value.dtype.kind in "biufc":
        yield name, value.astype(value.dtype.newbyteorder("="))


def by_scipy(path):
    real, plain = [dict(pair for item in scipy.io.loadmat(path, mat_dtype=keeps_class).items()
                        for pair in leaves(*item))
                   for keeps_class in (True, False)]
    return {name: value if value.dtype.kind == "c" else real[name] for name, value in plain.items()}


@pytest.mark.threads
@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("compresses", [False, True])
def test_what_scipy_writes(compresses):
    rng = np.random.default_rng(0)
    arrays = {name: sample(rng.integers(1, 6, rng.integers(1, 5)), code)
              for name, code in NUMPY_DTYPES.items() if name != "f16"}
    records = np.array([[(1.5, sample(3)), (2, "t")]], [("a", "O"), ("b", "O")])
    cells = np.array([[1, "text"], [sample((2, 2), "c16"), {"deep": [1, 2]}]], "O")
    scipy.io.savemat("x.mat", {**arrays, "empty": np.zeros((0, 3)), "big": sample((300, 400)),
                               "s": {"t": arrays},
                               "records": records, "cells": cells}, do_compression=compresses)
    want, got = by_scipy("x.mat"), result("convert", "x.mat", "--to", "npz", warns=True)
    assert sorted(got) == sorted(want) and len(want) == 34
    for name in want:
        same(got[name], want[name], about=name)
    same(result("convert", "-:big[::-7, 5:]", stdin=read("x.mat")), want["big"][::-7, 5:])
    run("diff", "x.mat", write("copy.mat", read("x.mat")))
    scipy.io.savemat("x.mat", {"x": sample((30, 40))}, do_compression=compresses)
    assert refuses_each_truncation("x.mat") >= 23


def test_what_is_refused():
    scipy.io.savemat("x.mat", {"s": scipy.sparse.eye(3).tocsc(), "x": np.eye(2)})
    fails(3, "a sparse matrix", "convert", "x.mat", "-o", "y.npz")
    fails(2, "not write", "convert", "x.mat:x", "-o", "y.mat")
    scipy.io.savemat("x.mat", {"x": sample((30, 40))})
    head, variable = read("x.mat")[:128], read("x.mat")[128:]

    def compressed(data):
        return write("y.mat", head + struct.pack("<II", 15, len(data)) + data)

    assert info(compressed(zlib.compress(variable)))[0]["shape"] == [30, 40]
    fails(3, "size that it states", "show", compressed(zlib.compress(variable + bytes(1 << 24))))
    fails(3, "damaged", "show", compressed(zlib.compress(variable)[:-1] + b"?"))
    fails(3, "do not fit its shape", "info",
          write("y.mat", head + variable.replace(b"\x1e\0\0\0", b"\xff\xff\xff\x7f", 1)))
    scipy.io.savemat("old.mat", {"x": np.eye(2)}, format="4")
    fails(3, "version 5", "info", "old.mat")


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_public_files(shared):
    paths = [path for path in glob.glob(f"{shared}/corpus-fields/scipy-scipy/*.mat") if "sparse" not in path]
    assert len(paths) == 11
    for path in paths:
        want, got = by_scipy(path), result("convert", path, "--to", "npz", warns=True)
        assert sorted(got) == sorted(want)
        for name in want:
            same(got[name], want[name], about=name)
