"""HDF5 and its dialects, with h5py on the other side."""
import os
import subprocess
import time

import h5py
import numpy as np
import pytest
from support import (NUMPY_DTYPES, close, fails, info, read, result, run, same, sample, write)

STORAGE = [{}, {"chunks": (3, 7)}, {"chunks": (4, 5), "compression": "gzip", "shuffle": True},
           {"chunks": (9, 20), "compression": "lzf", "fletcher32": True}]


def make(path="x.h5", **datasets):
    with h5py.File(path, "w") as file:
        for name, data in datasets.items():
            file[name] = data
    return path


def load(path, name="data"):
    with h5py.File(path) as file:
        return file[name][()]


def test_the_main_job(device):
    x, w, b = sample((200, 96), seed=1), sample((96, 80), seed=2), sample(80, seed=3)
    np.save("x", x)
    make("model.h5", w=w, b=b)
    run("run-op", "-e", "relu(x @ w + b)", "x=x.npy", "w=model.h5:/w", "b=model.h5:/b",
        "-o", "out.h5:/y", "--device", device)
    close(load("out.h5", "y"), np.maximum(x.astype("d") @ w + b, 0), "f4", atol=1e-4)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("order", "<>")
def test_reading_every_storage(dtype, order):
    x = sample((9, 20), NUMPY_DTYPES[dtype])
    with h5py.File("x.h5", "w", userblock_size=1024) as file:
        for i, storage in enumerate(STORAGE):
            file.create_dataset(str(i), data=x.astype(x.dtype.newbyteorder(order)), **storage)
    for i in range(len(STORAGE)):
        same(result("convert", f"x.h5:{i}"), x)
        same(result("convert", f"-:/{i}[7:0:-2,3::6]", stdin=read("x.h5")), x[7:0:-2, 3::6])


@pytest.mark.threads
@pytest.mark.parametrize("how", ["none", "gzip", "gzip:9", "lzf", "zstd:5"])
@pytest.mark.parametrize("shape", [(), (0, 3), (70, 130)])
def test_writing(how, shape):
    x = sample(shape, "u2") % np.uint16(50)
    np.save("x", np.asarray(x, "u2"))
    flags = ["--compress", how, "--mem", "16K"] + ["--chunks", "16,32"] * (x.size > 1)
    run("convert", "x.npy", "-o", "x.h5:/a/b", "--threads", 4, *flags)
    same(result("convert", "x.h5"), x, "u2")
    if not how.startswith("zstd"):
        same(np.asarray(load("x.h5", "a/b")), x, "u2")
    if x.size > 1 and how != "none":
        assert info("x.h5")[0]["filters"] == ["shuffle", how.split(":")[0]]
    assert b'DATASET "b"' in subprocess.check_output(["h5dump", "-H", "x.h5"])


@pytest.mark.slow
def test_output_is_the_same_bytes_every_time():
    np.save("x", sample((300, 300)))
    outputs = []
    for threads in 1, 4:
        run("convert", "a/b=x.npy", "c=x.npy", "--compress", "gzip", "--chunks", "20,50", "--mem",
            "64K", "--threads", threads, "-o", f"{threads}.h5")
        run("convert", f"{threads}.h5", "-o", f"{threads}.npz")
        outputs.append((read(f"{threads}.h5"), read(f"{threads}.npz")))
        time.sleep(2.1 if threads == 1 else 0)  # zip counts time in twos of seconds
    assert outputs[0] == outputs[1]


def test_fill_values_enums_arrays_and_odd_types():
    with h5py.File("x.h5", "w", userblock_size=512) as file:
        file.create_dataset("partly", (9, 9), ">i2", chunks=(2, 4), fillvalue=-7,
                            compression="gzip")[3:5, 1] = 5
        file.create_dataset("unwritten", (4,), "f4", fillvalue=2.5)
        file.create_dataset("enum", data=[0, 42], dtype=h5py.enum_dtype({"A": 0, "B": 42}, "i2"))
        file.create_dataset("array", (4,), "(2,3)i4", chunks=(2,))[...] = sample((4, 2, 3), "i4")
        file.create_dataset("packed", data=np.arange(99), scaleoffset=0)
        file["opaque"] = np.array([0x3f80], "u2").view("V2")
        wants = {name: file[name][()] for name in file if name != "opaque"}
    for name, want in wants.items():
        same(result("convert", f"x.h5:{name}[::-2,...]"), want[::-2], want.dtype.str[1:])
    same(result("convert", "x.h5:array[1::2,1,::2]"), wants["array"][1::2, 1, ::2])
    same(result("convert", "x.h5:opaque@bf16", "--dtype", "f32"), [1], "f4")


def test_links_and_cycles():
    make("other.h5", far=[1, 2])
    with h5py.File("x.h5", "w") as file:
        file["g/real"] = [3]
        file["g/hard"] = file["g/real"]
        file["g/loop"] = file["g"]
        file["a_soft"] = h5py.SoftLink("/g/real")
        file["outside"] = h5py.ExternalLink("other.h5", "/far")
        file["again"] = h5py.ExternalLink("x.h5", "/")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["lost"] = h5py.ExternalLink("gone.h5", "/x")
    listed = {tensor["name"]: tensor for tensor in info("x.h5")}
    assert set(listed) == {"/g/hard", "/outside", "/dangling", "/lost"}
    assert listed["/g/hard"]["aliases"] == ["/g/real", "/a_soft"]
    assert info("x.h5:g/real")[0]["aliases"] == ["/g/hard"]
    same(result("convert", "x.h5:g/loop/loop/real"), [3])
    same(result("convert", "x.h5:outside"), [1, 2])
    fails(3, "/nowhere", "show", "x.h5:dangling")
    fails(3, "gone.h5:/x", "show", "x.h5:lost/below")
    fails(3, "did you mean 'outside'", "show", "x.h5:outsied")
    fails(2, "name one", "show", "x.h5")


def test_what_is_not_a_tensor_is_listed_refused_and_skipped():
    make(text="words", record=np.zeros(2, "i4,f4"), nothing=h5py.Empty("f4"), number=[1.5])
    assert {tensor["name"] for tensor in info("x.h5") if tensor["dtype"] is None and
            tensor["unsupported"]} == {"/text", "/record", "/nothing"}
    fails(3, "string", "convert", "x.h5:text", "-o", "out.npy")
    assert run("convert", "x.h5", "-o", "x.npz", warns=True).text.count("skipped") == 3
    done = run("diff", "x.h5", "x.npz", code=1)
    assert done.text.count("skipped") == 2 and done.stdout == b"/record: missing from WANT\n"
    fails(3, "destroy", "convert", "x.h5:number", "-o", "x.h5")


def test_a_missing_filter_is_named_and_never_skipped():
    with h5py.File("x.h5", "w") as file:
        file["fine"] = [1]
        file.create_dataset("odd", (4,), "i4", compression=32099, allow_unknown_filter=True)
    fails(3, "filter 32099", "convert", "x.h5:odd", "-o", "out.npy")
    fails(3, "HDF5_PLUGIN_PATH", "convert", "x.h5", "-o", "out.npz")


@pytest.mark.parametrize("storage", [{"fletcher32": True}, {"compression": "gzip"}])
def test_a_damaged_chunk_is_an_error(storage):
    with h5py.File("x.h5", "w") as file:
        chunk = file.create_dataset("x", data=sample(999), **storage).id.get_chunk_info(0)
    data = bytearray(read("x.h5"))
    data[chunk.byte_offset + 50] ^= 1
    fails(3, "chunk at [0]", "convert", write("x.h5", data), "-o", "out.npy")
    fails(3, "truncated", "info", write("short.h5", data[:-10]))


def test_hdf5_to_hdf5_keeps_storage_and_plain_attributes():
    with h5py.File("x.h5", "w") as file:
        data = file.create_dataset("g/x", data=sample((9, 20)), chunks=(4, 5), compression="gzip",
                                   compression_opts=7, fletcher32=True)
        data.attrs.update(unit="µm", gain=np.float32(1.5), box=[[1, 2], [3, 4]], tags=["a", "b"],
                          fixed=np.bytes_("abc"), big=2 ** 63 - 1, reference=data.ref)
        file.attrs["title"], file["g"].attrs["n"], file["same"] = "t", 3, data
        file["count"] = [7]
    assert info("x.h5:g/x")[0]["attrs"] == {"unit": "µm", "gain": 1.5, "box": [[1, 2], [3, 4]],
                                            "tags": ["a", "b"], "fixed": "abc", "big": 2 ** 63 - 1}
    run("convert", "x.h5", "--dtype", "f16", "-o", "y.h5")
    with h5py.File("y.h5") as file:
        data = file["g/x"]
        assert (data.chunks, data.compression_opts, data.fletcher32) == ((4, 5), 7, True)
        assert (data.dtype, file["count"].dtype, file["same"]) == ("f2", "i8", data)
        assert (data.attrs["unit"], data.attrs["fixed"]) == ("µm", b"abc")
        assert file[data.attrs["reference"]] == data
        assert (file.attrs["title"], file["g"].attrs["n"]) == ("t", 3)
    run("convert", "x.h5:/g", "--compress", "none", "-o", "z.h5:/into/")
    assert [(tensor["name"], tensor["chunks"]) for tensor in info("z.h5")] == [("/into/x", None)]


def test_cf_conventions_and_netcdf_dimensions():
    with h5py.File("x.nc", "w") as file:
        file["t"] = np.array([10, -99, 30], "i2")
        file["t"].attrs.update(scale_factor=np.float32(0.5), add_offset=np.float32(1),
                               _FillValue=np.array([-99], "i2"))
        file.create_dataset("n", (3,), "f4").make_scale(
            "This is a netCDF dimension but not a netCDF variable.         3")
        file["t"].dims[0].attach_scale(file["n"])
    same(result("convert", "x.nc"), [6, np.nan, 16], "f4")
    same(result("convert", "x.nc", "--cf", "raw"), [10, -99, 30], "i2")
    run("convert", "x.nc", "--cf", "decode", "-o", "y.h5")
    same(load("y.h5", "t"), [6, np.nan, 16], "f4")
    assert [(tensor["axes"], tensor["attrs"]) for tensor in info("y.h5:t")] == [(["n"], {})]


def test_matlab():
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        file["z"] = np.array([[(1, 2)]], [("real", "f8"), ("imag", "f8")])
        file["none"] = np.array([0, 3], "u8")
        file["none"].attrs["MATLAB_empty"] = np.uint8(1)
        for data in file.values():
            data.attrs["MATLAB_class"] = np.bytes_("double")
    same(result("convert", "x.mat:z"), [[1 + 2j]])
    same(result("convert", "x.mat:none"), np.empty((3, 0)))
    assert "reversed" in info("x.mat:z")[0]["note"]


def test_virtual_datasets():
    os.mkdir("parts")
    x = sample((5, 6))
    for i, part in enumerate((x[:, :2], x[:, 2:])):
        np.save("part", part)
        run("convert", "part.npy", "-o", f"parts/{i}%.h5", "--compress", "lzf")
    run("concat", "parts/0%.h5", "parts/1%.h5", "--axis", 1, "--virtual", "-o", "all.h5")
    run("concat", "parts/0%.h5", "parts/0%.h5", "--stack", "--virtual", "-o", "parts/two.h5")
    same(load("all.h5"), x)
    same(result("convert", "all.h5[1:,::2]"), x[1:, ::2])
    same(result("convert", "parts/two.h5"), [x[:, :2]] * 2)
    os.remove("parts/1%.h5")
    fails(3, "parts/1%.h5", "convert", "all.h5", "-o", "out.npy")


def test_external_storage_stays_in_its_folder():
    os.mkdir("sub")
    write("secret", b"abcd")
    write("sub/own", b"efgh")
    os.symlink("../secret", "sub/link")
    with h5py.File("sub/x.h5", "w") as file:
        for name, path in dict(own="own", up="../secret", link="link",
                               full=os.path.abspath("secret")).items():
            file.create_dataset(name, (4,), "u1", external=[(path, 0, 4)])
        layout = h5py.VirtualLayout((4,), "u1")
        layout[:] = h5py.VirtualSource(".", "full", (4,))
        file.create_virtual_dataset("indirect", layout)
    assert result("convert", "sub/x.h5:own").tobytes() == b"efgh"
    for name in "up", "link", "full", "indirect":
        fails(3, "--follow-external", "show", f"sub/x.h5:{name}")
        assert result("convert", f"sub/x.h5:{name}", "--follow-external").tobytes() == b"abcd"


def test_exact_names_win_over_parsed_ones():
    make(**{"a": [1, 2], "a[0]": [7], "b@f32": [8, 9]})
    same(result("convert", "x.h5:a[0]"), [7])
    same(result("convert", "x.h5:a[1]"), 2)
    same(result("convert", "x.h5:/b@f32[1]"), 9)


def test_updating_in_place():
    make(w=[1.0, 2.0], keep=[5])
    inode = os.stat("x.h5").st_ino
    run("run-op", "-e", "w * 2", "w=x.h5:/w", "-o", "x.h5:/w", "--in-place")
    assert os.stat("x.h5").st_ino == inode
    same(load("x.h5", "w"), [2.0, 4.0])
    same(load("x.h5", "keep"), [5])


@pytest.mark.threads
@pytest.mark.parametrize("how", ["bitshuffle", "lz4", "blosc", "blosc:9"])
def test_block_codecs_need_no_plugin(how):
    without = {"env": {"HDF5_PLUGIN_PATH": "/nonexistent"}}
    for dtype, shape in ("u2", (3, 5003)), ("f8", (300, 70)), ("u1", (5,)), ("c16", (999,)):
        np.save("x", x := sample(shape, dtype) * (sample(shape, "f4") > 0))
        run("convert", "x.npy", "--compress", how, "-o", "x.h5", **without)
        run("convert", "x.h5", "--dtype", "c128", "-o", "y.h5", **without)
        assert info("y.h5")[0]["filters"][-1] == how.split(":")[0]
        same(result("convert", "y.h5", "--threads", 3, **without), x, "c16")
        with h5py.File("x.h5", "r+") as file:
            start = (0,) * x.ndim
            mask, stored = file["data"].id.read_direct_chunk(start)
            file["data"].id.write_direct_chunk(start, stored[:-1], mask)
        fails(3, "cannot be read", "convert", "x.h5", "-o", "y.npy", **without)
