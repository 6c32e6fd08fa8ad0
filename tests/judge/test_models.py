"""ONNX, judged by its own package; and PyTorch and GGUF files that are made here, mostly to be bad.
tests/clients has those that PyTorch and gguf write."""
import collections
import io
import os
import pickle
import struct
import sys
import types
import zipfile

import numpy as np
import onnx
import pytest
from models import gguf, text
from onnx import helper, numpy_helper
from support import (NUMPY_DTYPES, coded, fails, info, read, refuses_each_truncation, result, run, same,
                     sample, under_memory_cap, write)


def save_model(path, tensors, **options):
    onnx.save(helper.make_model(helper.make_graph([], "g", [], [], tensors)), path, **options)
    return path


def test_onnx_raw_and_typed_fields():
    arrays = {name: sample((3, 5), code) for name, code in NUMPY_DTYPES.items()}
    arrays.update(scalar=sample(()), empty=sample((0, 2)))
    raw = [numpy_helper.from_array(x, name) for name, x in arrays.items()]
    typed = [helper.make_tensor(t.name, t.data_type, t.dims, arrays[t.name].ravel()) for t in raw]
    np.savez("want", **arrays)
    for tensors in raw, typed:
        run("convert", save_model("m.onnx", tensors), "-o", "got.npz")
        for name, x in arrays.items():
            same(np.load("got.npz")[name], x)
    rows = run("diff", "want.npz", "m.onnx", "--table").stdout.decode().splitlines()
    assert [row.split()[0] for row in rows[1:1 + len(arrays)]] == list(arrays)
    os.mkdir("set")
    same(result("convert", write("set/input_0.pb", typed[3].SerializeToString())), arrays["i32"])
    same(result("convert", "set:input_0"), arrays["i32"])
    same(result("convert", "-", "--from", "onnx", stdin=raw[3].SerializeToString()), arrays["i32"])
    assert refuses_each_truncation("m.onnx", ":u8") > 20


def test_onnx_unpacked_fields_and_four_bits():
    floats = b"\x08\x02\x10\x01" + b"".join(b"\x25" + struct.pack("<f", x) for x in (1.5, -2))
    same(result("convert", write("x.pb", floats)), [1.5, -2], "f4")
    for data in b"\x4a\x02\xf1\x07", b"\x28\xf1\x01\x28\x07":
        same(result("convert", write("x.pb", b"\x08\x03\x10\x16" + data), "--dtype", "i8"), [1, -1, 7], "i1")
    fails(3, "do not fit", "convert", write("x.pb", floats[:-5]))
    fails(3, "FLOAT8E4M3FNUZ", "convert", write("x.pb", b"\x10\x12\x4a\x01\x00"))
    fails(3, "limit of 32", "info", write("x.pb", b"\x08\x01" * 33 + b"\x10\x01"))
    fails(3, "not an ONNX", "info", write("x.pb", b"\x08\x01"))


def test_onnx_external_data():
    os.mkdir("m")
    x = sample((40, 50))
    save_model("m/m.onnx", [numpy_helper.from_array(x + i, f"w{i}") for i in range(2)],
               save_as_external_data=True, location="weights")
    same(result("convert", "m/m.onnx:w1[3]"), x[3] + 1)
    model = read("m/m.onnx")
    for place in b"../m/ab", b"/etc/xy":
        fails(3, "within the model's folder", "convert",
              write("m/bad.onnx", model.replace(b"weights", place)) + ":w0")
    write("m/weights", read("m/weights")[:-1])
    fails(3, "truncated", "convert", "m/m.onnx:w1")


def test_safetensors_f4():
    np.save("x", x := coded([[1, 2, 3, 15]], "f4e2m1"))
    run("convert", "x.npy", "-o", "x.safetensors")
    assert b'"F4","shape":[1,4]' in read("x.safetensors") and read("x.safetensors")[-2:] == b"\x21\xf3"
    same(result("convert", "x.safetensors"), x)
    fails(2, "must be even", "convert", "x.npy[:,:3]", "-o", "y.safetensors")


class Call:
    """Pickles as a call, as a tensor does."""

    def __init__(self, module, name, *arguments):
        self.function = vars(sys.modules.setdefault(module, types.ModuleType(module))).setdefault(
            name, type(name, (), {"__module__": module}))
        self.arguments = arguments

    def __reduce__(self):
        return self.function, self.arguments


@pytest.fixture
def torch_save(monkeypatch):
    for name in "torch", "torch._utils":
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))

    def save(path, value, storage, protocol=2, compression=zipfile.ZIP_STORED, order="little"):
        class Pickler(pickle.Pickler):
            def persistent_id(self, item):
                if item is storage:
                    return "storage", Call("torch", "FloatStorage").function, "0", "cpu", storage.size
        with zipfile.ZipFile(path, "w", compression) as archive:
            Pickler(pickled := io.BytesIO(), protocol).dump(value)
            archive.writestr("a/data.pkl", pickled.getvalue())
            archive.writestr("a/data/0", storage.tobytes())
            archive.writestr("a/byteorder", order)
        return path
    return save


def view(storage, offset, shape, strides):
    return Call("torch._utils", "_rebuild_tensor_v2", storage, offset, shape, strides, False, {})


@pytest.mark.threads
@pytest.mark.parametrize("protocol, compression, order", [
    (1, zipfile.ZIP_STORED, "little"), (2, zipfile.ZIP_DEFLATED, "little"), (5, zipfile.ZIP_STORED, "big")])
def test_torch_views(torch_save, protocol, compression, order):
    storage = sample(200000, ">f4" if order == "big" else "<f4")
    views = [(5, (300, 400), (1, 300)), (7, (30, 40, 50), (50, 1500, 1)), (0, (9, 100), (0, 3)), (3, (), ()),
             (0, (3, 4, 5), (2, 40000, 0)), (1, (190000, 2), (1, 1)), (0, (0, 4), (4, 1))]
    state = {"layers": [view(storage, *own) for own in views], "epoch": 3, "lr": [0.5, 1], "name": "x",
             7: None}
    torch_save("x.pt", collections.OrderedDict(state=state), storage, protocol, compression, order)
    run("convert", "x.pt:state", "-o", "x.npz", "--mem", "64K", "--threads", 3)
    for i, (offset, shape, strides) in enumerate(views):
        want = np.lib.stride_tricks.as_strided(storage[offset:], shape, [4 * stride for stride in strides])
        same(np.load("x.npz")[f"layers/{i}"], want, "f4")
    assert b'"attrs":{"epoch":3,"lr":[0.5,1.0],"name":"x"}' in run("info", "x.pt",
                                                                   "--json").stdout.replace(b" ", b"")
    assert refuses_each_truncation("x.pt", ":state/layers/3") > 20


def test_a_pickle_is_only_data(torch_save):
    storage = sample(4)
    torch_save("x.pt", {"w": view(storage, 0, (4,), (1,)), "evil": Call("os", "system", "touch ran")},
               storage)
    assert "system" in info("x.pt")[1]["unsupported"]
    assert "skipped" in run("convert", "x.pt", "-o", "x.npz", warns=True).text and not os.path.exists("ran")
    run("diff", "x.pt", write("y.pt", read("x.pt")))
    torch_save("y.pt", {"w": view(storage, 0, (4,), (1,)), "evil": Call("os", "system", "true")}, storage)
    run("diff", "x.pt", "y.pt", code=1)
    fails(3, "past its storage", "info", torch_save("x.pt", view(storage, 1, (4,), (1,)), storage))
    fails(3, "bad shape or strides", "info", torch_save("x.pt", view(storage, 3, (4,), (-1,)), storage))


@pytest.mark.slow
@pytest.mark.plain
def test_pickles_past_the_limits(torch_save):
    storage = sample(1)
    cycle, bomb = [], [view(storage, 0, (), ())]
    cycle.append(cycle)
    for _ in range(60):
        bomb = [bomb, bomb]
    for value in cycle, bomb, [[]] * 5000000, {"k" * 5000: bomb[0]}, list(range(2100000)):
        fails(3, "limit", "info", torch_save("x.pt", value, storage), **under_memory_cap(400))


@pytest.mark.threads
def test_gguf():
    codes, scales = sample((300, 3, 32), "i1"), sample((300, 3, 1), "f2")
    blocks = np.concatenate([scales.view("i1"), codes], 2).tobytes()
    powers, levels = np.arange(256, dtype="u1")[:, None], np.arange(16, dtype="u1")
    mxfp4 = np.hstack([powers, np.tile(levels | levels[::-1] << 4, (256, 1))]).tobytes()
    keys = text("words") + struct.pack("<IIQ", 9, 8, 20) + text("w") * 20 + text("n") + struct.pack("<Ii", 5,
                                                                                                    -3)
    write("x.gguf",
          gguf([("q", 8, (300, 96), blocks), ("m", 39, (256, 32), mxfp4), ("i", 40, (64,), bytes(36)),
                ("f", 1, (2, 3), scales[:2].tobytes())], keys, 2))
    want = (codes * scales.astype("f4")).reshape(300, 96)
    same(result("convert", "x.gguf:q", "--mem", "16K", "--threads", 3), want)
    same(result("convert", "x.gguf:q[::7,5:70:3]"), want[::7, 5:70:3])
    values = np.float64([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
    with np.errstate(over="ignore"):
        same(result("convert", "x.gguf:m"), np.r_[values, values[::-1]] * 2.0 ** (powers - 127.0), "f4")
    listed = info("x.gguf")
    assert [listed[0][key] for key in ("dtype", "encoding", "stored_bytes")] == ["f32", "Q8_0", len(blocks)]
    assert "encoding" not in listed[3] and b"w, w, ...\n" in run("info", "x.gguf").stdout
    fails(3, "NVFP4", "convert", "x.gguf", "-o", "x.npz")
    run("convert", "x.gguf", "-o", "copy.gguf")
    assert read("copy.gguf") == read("x.gguf")
    run("diff", "x.gguf", write("y.gguf", read("x.gguf")))
    assert refuses_each_truncation("x.gguf", ":q") > 20


@pytest.mark.plain
@pytest.mark.parametrize("data, cause", [
    (gguf([], version=1), "version 1"), (gguf([], version=3 << 24), "big-endian"),
    (gguf([], key_count=2**40), "limit"),
    (gguf([], text("k") + struct.pack("<IIQ", 9, 8, 2**40), 1), "truncated"),
    (gguf([], text("k") + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 50, 1), "limit"),
    (gguf([("a", 8, (33,), bytes(68))]), "whole blocks"), (gguf([("a", 0, (2**40, 2**40), b"")]), "a: "),
    (gguf([("a", 0, (), bytes(4))] * 2), "two tensors")], ids=range(8))
def test_bad_gguf(data, cause):
    fails(3, cause, "info", write("x.gguf", data), **under_memory_cap(200))
