"""What a C program gets from libtnsr, judged by NumPy, h5py and netCDF4."""
import contextlib
import ctypes as c
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import netCDF4
import numpy as np
import pytest
from library import Failure, Report, Tensor, call, computed, lib, made, operand, operands, options
from server import Server
from support import NUMPY_DTYPES, npy_bytes, read, run, same, sample

pytestmark = pytest.mark.plain
VIEWS = ["x", "x.T", "x[1:, ::2]", "x[::-1, :, ::-3]", "x[2, 3, 4, ...]", "x[:0]", "x[:, 1:2]",
         "np.lib.stride_tricks.as_strided(x, (3, 5), (0, x.strides[1]))", "x.transpose(1, 2, 0)[::-2]"]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [name for name in NUMPY_DTYPES if name != "bool"])
def test_dlpack_shares_memory_both_ways(dtype, view):
    x = eval(view, {"np": np, "x": sample((6, 5, 7), NUMPY_DTYPES[dtype])})
    tensor = Tensor.of(x)
    back = np.from_dlpack(tensor)
    assert tensor.dtype == dtype
    same(back, x)
    if x.size > 1:
        assert tensor.address == back.ctypes.data == x.ctypes.data
        assert [(ours * x.itemsize, again) for ours, again, n in zip(tensor.strides, back.strides, x.shape)
                if n > 1] == [(theirs, theirs) for theirs, n in zip(x.strides, x.shape) if n > 1]
    call("save", tensor.handle, "x.npy", None)
    same(np.load("x.npy"), x)
    same(np.from_dlpack(Tensor(made("tensor_clone", tensor.handle))), x)
    same(np.from_dlpack(computed("reshape(x.T, [-1])[::-1]", x=tensor)), x.T.reshape(-1)[::-1])


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_strided_operands_are_tiled(device):
    x = sample((300, 200, 6))[::-1, ::3, 2].T
    got = computed("x @ x.T + sum(x, 1)", "mem=64K", f"device={device}", x=Tensor.of(x))
    np.testing.assert_allclose(np.from_dlpack(got), x @ x.T + x.sum(1), rtol=1e-4, atol=1e-2)


def test_dlpack_keeps_memory_as_long_as_either_side_needs_it():
    x = sample((100, 100))
    holders = sys.getrefcount(x)
    tensor = Tensor.of(x)
    back = np.from_dlpack(tensor)
    del tensor
    assert sys.getrefcount(x) == holders + 1
    del back
    assert sys.getrefcount(x) == holders


@contextlib.contextmanager
def opened(ref, *words):
    container = made("container_open", ref, options(*words))
    try:
        yield container
    finally:
        lib.tnsr_container_free(container)


def entries(container):
    count = lib.tnsr_container_count(container)
    return [lib.tnsr_container_entry(container, i).contents for i in range(count)]


def attributes(entry):
    return {a.name.decode(): [t.decode() for t in a.texts[:a.count]] if a.texts else
            [lib.tnsr_attribute_number(c.byref(a), c.c_int64(i)) for i in range(a.count)]
            for a in entry.attributes[:entry.attribute_count]}


def loaded(container, entry):
    return np.from_dlpack(Tensor(made("container_load", container, c.byref(entry))))


def test_a_container_lists_what_h5py_wrote():
    arrays = {"/a/b[0]@x": sample((4, 6), "i2"), "/scalar": sample((), "f8"), "/z": sample((0, 3), "f2")}
    with h5py.File("m.h5", "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, chunks=(2, 3) if array.size > 1 else None)
        file["a/b[0]@x"].attrs.update(units="°C", range=np.array([[1.5, 2], [3, 4]], "f2"))
        file["twin"], file["words"] = file["z"], ["one", "two"]
        file["records"] = np.zeros(2, [("t", "f4"), ("n", "i1")])
        file.attrs["step"], file["a"].attrs["tags"] = 7, ["p", "q"]
    with opened("m.h5") as container:
        listed = {name.decode(): e for e in entries(container)
                  for name in [e.name, *e.aliases[:e.alias_count]]}
        assert set(listed) == {*arrays, "/twin", "/words", "/records"}
        for name, array in arrays.items():
            entry = lib.tnsr_container_find(container, name[1:].encode()).contents
            assert (tuple(entry.shape[:entry.rank]), entry.unsupported) == (array.shape, None)
            assert np.dtype(NUMPY_DTYPES[lib.tnsr_dtype_name(entry.dtype).decode()]) == array.dtype
            same(loaded(container, entry), array)
        first = listed["/a/b[0]@x"]
        assert (first.chunks[:2], attributes(first)) == ([2, 3], {"units": ["°C"], "range": [1.5, 2, 3, 4]})
        assert listed["/records"].fields[:listed["/records"].field_count] == [b"t", b"n"]
        assert attributes(lib.tnsr_container_find(container, b"/").contents) == {"step": [7]}
        assert attributes(lib.tnsr_container_find(container, b"a").contents) == {"tags": ["p", "q"]}
        assert not lib.tnsr_container_find(container, b"absent")
        assert not lib.tnsr_container_group(container, 2)
        with pytest.raises(Failure, match="3: .*cannot be read as a tensor"):
            loaded(container, listed["/words"])
        same(loaded(container, first), arrays["/a/b[0]@x"])


def test_a_series_is_listed_with_its_slice_axes_and_decoding():
    for month in range(3):
        with netCDF4.Dataset(f"{month}.nc", "w") as file:
            file.createDimension("time"), file.createDimension("x", 4)
            file.createVariable("time", "f8", "time")[:] = [month]
            sst = file.createVariable("sst", "i2", ("time", "x"))
            sst.scale_factor, sst.units = np.float32(0.5), "K"
            sst[:] = [np.arange(4) + month]
    with opened("*.nc:sst[x=1:3]", "cf=decode") as container:
        entry, = entries(container)
        assert (entry.shape[:2], entry.axes[:2]) == ([3, 2], [b"time", b"x"])
        assert attributes(entry)["units"] == ["K"] and "scale_factor" not in attributes(entry)
        assert lib.tnsr_dtype_name(entry.dtype) == b"f32"
        same(loaded(container, entry), np.add.outer(np.arange(3), [1, 2]).astype("f4"))


@pytest.mark.parametrize("output", ["m.npz", "m.h5", "m.nc", "m.zarr", "m.safetensors", "m/"])
def test_several_tensors_make_one_output(output):
    arrays = {"ids": sample((5,), "i8"), "w": sample((3, 4), "f8").T}
    np.save("b", sample((7,)))
    call("save_all", *operands(b="b.npy", **{k: Tensor.of(v) for k, v in arrays.items()}), output,
         options("dtype=f32"))
    np.savez("want", b=np.load("b.npy"), ids=arrays["ids"], w=arrays["w"].astype("f4"))
    run("diff", output, "want.npz")
    with opened(output, "exclude=b", "rename=s/ids/labels/") as container:
        assert {e.name.lstrip(b"/") for e in entries(container) if not e.unsupported} == {b"labels", b"w"}
        same(loaded(container, lib.tnsr_container_find(container, b"labels").contents), arrays["ids"])
    with pytest.raises(Failure, match="3: .*(does not fit|it is not empty)"):
        call("save_all", *operands(w=Tensor.of(np.zeros(2)), ids=Tensor.of(np.array([300]))), output,
             options("dtype=u8", "force"))
    run("diff", output, "want.npz")


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors", "x.h5", "x.npz"])
def test_a_pipe_is_opened_and_then_loaded(name):
    np.save("x", sample((50,)))
    run("convert", *(["x.npy"] if name == "x.npy" else ["a=x.npy", "b=x.npy"]), "-o", "piped-" + name)
    ours, theirs = os.pipe()
    os.write(theirs, read("piped-" + name))
    os.close(theirs)
    with opened(f"/dev/fd/{ours}") as container:
        assert entries(container)
        for entry in entries(container):
            same(loaded(container, entry), np.load("x.npy"))
    os.close(ours)


def test_a_file_that_changes_is_not_read_under_its_old_listing():
    np.save("x", np.zeros(10))
    with opened("x.npy") as container:
        with open("x.npy", "r+b") as file:
            file.write(npy_bytes(np.ones(20, "i4")) + bytes(8))
        with pytest.raises(Failure, match="changed while"):
            loaded(container, entries(container)[0])


def test_a_report_has_the_figures_of_numpy():
    got = sample((40, 50), "f8")
    want = got + (sample((40, 50), "u1", 1) > 250) * sample((40, 50), "f8", 2)
    np.savez("got", w=got, same=got, shape=got, only=got)
    np.savez("want", w=want, same=got, shape=got.T)
    for sides in ("got.npz", "want.npz"), (Tensor.of(got), "want.npz:w"), (Tensor.of(got), Tensor.of(want)):
        report = made("diff", *(c.byref(operand(side)) for side in sides), options("atol=0.01"),
                      kind=c.POINTER(Report))
        pairs = [pair.contents for pair in report.contents.pairs[:report.contents.count]]
        w, off = pairs[-1], abs(got - want)
        assert not report.contents.equal
        assert (w.equal, w.count, w.mismatches) == (False, 2000, (off > 0.01).sum())
        assert w.first.index[:2] == list(np.argwhere(off > 0.01)[0])
        assert (w.worst.got, w.worst.want) == (got.flat[off.argmax()], want.flat[off.argmax()])
        cosine = (got * want).sum() / np.linalg.norm(got) / np.linalg.norm(want)
        assert [w.max_abs, w.rmse, w.cosine] == pytest.approx([off.max(), (off ** 2).mean() ** 0.5, cosine])
        assert [(p.name, p.equal, p.mismatches, p.reason) for p in pairs[:-1]] == [
            (b"only", False, -1, b"missing from WANT"), (b"same", True, 0, None),
            (b"shape", False, -1, b"shapes differ: [40,50] and [50,40]")] * (sides[0] == "got.npz")
        lib.tnsr_report_free(report)


def test_threads_read_urls_at_once():
    arrays = {f"t{i}": sample((100, 100), seed=i) for i in range(4)}
    np.savez("m", **arrays)
    with Server(".") as server, ThreadPoolExecutor(4) as pool:
        def fetch(name):
            with opened(f"{server.url}/m.npz") as container:
                return loaded(container, lib.tnsr_container_find(container, name.encode()).contents)

        for got, want in zip(pool.map(fetch, arrays), arrays.values()):
            same(got, want)
