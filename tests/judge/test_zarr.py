"""Zarr, judged by zarr-python. Debian 12's has only version 2; tests/clients has the rest."""
import json
import os
import shutil
import subprocess
import time

import numcodecs
import numpy as np
import pytest
import zarr
from support import (BUILD, NUMPY_DTYPES, TNSR, fails, info, peak_mib, read, result, run, same, sample,
                     under_memory_cap, write)

VERSION_2 = {"zarr_format": 2} if int(zarr.__version__[0]) > 2 else {}


def make(path, x, chunks, **options):
    array = zarr.open_array(path, mode="w", shape=x.shape, dtype=x.dtype, chunks=chunks, **VERSION_2,
                            **options)
    array[...] = x
    return array


def load(path):
    return np.asarray(zarr.open_array(path, mode="r")[...])


def contents(folder):
    return {os.path.join(top, name): read(os.path.join(top, name))
            for top, _, names in os.walk(folder) for name in names}


def edit(path, **members):
    write(path, json.dumps({**json.loads(read(path)), **members}))


@pytest.mark.threads
@pytest.mark.parametrize("dtype, options", [
    (">f4", {"compressor": None, "order": "F"}), ("c16", {"compressor": numcodecs.GZip()}),
    ("?", {"compressor": numcodecs.Zlib(), "dimension_separator": "/"}),
    (">u8", {"compressor": numcodecs.LZ4()}),
    ("f2", {"compressor": numcodecs.Zstd(), "filters": [numcodecs.Shuffle(2)]}),
    *[("i2", {"compressor": numcodecs.Blosc(name, shuffle=shuffle), "order": "F"})
      for shuffle, name in enumerate(["zstd", "lz4", "blosclz"])]])
def test_reading_version_2(dtype, options):
    x = sample((23, 50, 7), dtype)
    make("x.zarr", x, (5, 16, 3), **options)
    x = x.astype(x.dtype.newbyteorder("="))
    same(result("convert", "x.zarr", "--mem", "64K", "--threads", 3), x)
    same(result("convert", "x.zarr/[20:3:-4,17,1:]"), x[20:3:-4, 17, 1:])
    assert [info("x.zarr")[0][key] for key in ("format", "name", "chunks")] == ["zarr2", None, [5, 16, 3]]


@pytest.mark.parametrize("dtype, fill",
                         [(">f4", np.nan), ("u8", 2**64 - 2), ("i8", 1 - 2**63), ("c8", 1 - 2j),
                          ("f8", -np.inf), ("?", True)])
def test_absent_chunks_have_the_fill_value(dtype, fill):
    array = zarr.open_array("x.zarr", mode="w", shape=(5,), chunks=(2,), dtype=dtype, fill_value=fill,
                            **VERSION_2)
    array[2] = 0
    same(result("convert", "x.zarr"), [fill, fill, 0, fill, fill], dtype.lstrip(">"))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_writing_each_dtype(dtype):
    for shape, how in [((9, 40), "gzip"), ((), "zstd:1"), ((0, 3), "none"), ((7,), "blosc")]:
        np.save("x", x := sample(shape, NUMPY_DTYPES[dtype]))
        chunks = ["--chunks", "4,-1"] * (len(shape) == 2)
        run("convert", "x.npy", "-o", "two", "--to", "zarr2", "--compress", how, *chunks)
        same(load("two"), x)
        run("convert", "two", "-o", "three.zarr/", *["--zarr-shards", "8,-1"] * (len(shape) == 2))
        same(result("convert", "three.zarr"), x)


@pytest.mark.threads
def test_shards_are_the_same_for_any_threads():
    np.save("x", x := sample((100, 90), "f4"))
    made = []
    for threads in 1, 3:
        run("reshape", "x.npy", "--permute", "1,0", "-o", "x.zarr", "--chunks", "8,10", "--zarr-shards",
            "32,50", "--mem", "32K", "--threads", threads)
        made.append(contents("x.zarr"))
    assert made[0] == made[1] and len(made[0]) == 1 + 3 * 2
    same(result("convert", "x.zarr", "--threads", 3, "--mem", "32K"), x.T)
    shard = made[0]["x.zarr/c/0/0"]
    write("x.zarr/c/0/0", shard[:-20] + b"\1" + shard[-19:])
    fails(3, "index is damaged", "convert", "x.zarr")
    fails(2, "no whole number of chunks", "convert", "x.npy", "-o", "y.zarr", "--chunks", "8,10",
          "--zarr-shards", "9,10")
    fails(2, "version 3", "convert", "x.npy", "-o", "y.zarr", "--to", "zarr2", "--zarr-shards", "9,10")


def test_groups_attributes_and_consolidated_metadata():
    group = zarr.open_group("s.zarr", mode="w", **VERSION_2)
    attributes = {"big": 2**64 - 1, "list": [[1.5, 2], [3, 4]], "names": ["a", "\u00e9\u6e29\U0001f600"],
                  "yes": True, "nested": {"a": [1, None, "x"], "exact": 2**63 - 1}, "nothing": None}
    group.attrs.update(attributes)
    group.create_group("g")
    make("s.zarr/g/x10", x := sample((4, 3)), (2, 2)).attrs.update(attributes)
    make("s.zarr/g/x9", x + 1, (4, 3))
    make("s.zarr/words", np.array(["ab", "c"]), (2,))
    zarr.consolidate_metadata("s.zarr")
    assert [tensor["name"] for tensor in info("s.zarr")] == ["g/x9", "g/x10", "words"]
    assert info("s.zarr:g/x10")[0]["attrs"] == attributes
    run("convert", "s.zarr", "-o", "t.zarr")
    assert list(zarr.open_array("t.zarr/words", mode="r")[...]) == ["ab", "c"]
    assert dict(zarr.open_group("t.zarr", mode="r").attrs) == attributes
    assert dict(zarr.open_array("t.zarr/g/x10", mode="r").attrs) == attributes
    run("run-op", "add", "s.zarr:g/x9", 1, "-o", "s.zarr:new/y")
    run("run-op", "mul", "s.zarr/g/x10", 2, "-o", "s.zarr/g/x9", "--to", "zarr2")
    shutil.copytree("s.zarr", "before")
    consolidated = zarr.open_consolidated("s.zarr", mode="r")
    same(consolidated["new/y"][...], x + 1 + 1)
    same(consolidated["g/x9"][...], x * 2)
    assert dict(consolidated["g/x10"].attrs) == attributes
    run("diff", "s.zarr", shutil.make_archive("s", "zip", ".", "s.zarr"))
    run("diff", "s.zarr", shutil.make_archive("t", "zip", "s.zarr"))
    zarr.open_array("s.zarr/words", mode="r+")[1] = "d"
    run("diff", "s.zarr", "before", code=1)
    os.mkdir("plain")
    shutil.move("t.zarr", "plain")
    same(result("convert", "plain:t/g/x10"), x)


def test_what_is_not_replaced():
    np.save("x", sample((4, 3)))
    run("convert", "a=x.npy", "g/b=x.npy", "-o", "s.zarr")
    before = contents("s.zarr")
    fails(3, "would destroy 'a'", "convert", "x.npy", "-o", "s.zarr")
    fails(3, "is a group", "convert", "x.npy", "-o", "s.zarr:g", "--force")
    fails(3, "is an array", "convert", "x.npy", "-o", "s.zarr:a/b")
    fails(3, "--no-clobber", "convert", "x.npy", "-o", "s.zarr:a", "--no-clobber")
    fails(3, "cannot hold the name", "convert", "x.npy", "-o", "s.zarr:../up")
    fails(2, "bf16", "convert", "x.npy", "-o", "s.zarr:c", "--dtype", "bf16")
    fails(3, "version 3", "convert", "x.npy", "-o", "s.zarr:c", "--to", "zarr2")
    fails(2, "needs a name", "convert", "x.npy", "--to", "zarr")
    run("run-op", "negative", "x.npy", "-o", "s.zarr:c", "--explain", warns=True)
    assert contents("s.zarr") == before
    for stray in "notes.txt", "g/README", "a/2024", "a/c/0/x":
        write("s.zarr/" + stray, "mine")
        fails(3, stray, "convert", "x.npy", "-o", "s.zarr", "--force")
        if stray[0] == "a":
            fails(3, stray, "convert", "x.npy", "-o", "s.zarr:a", "--force")
        os.remove("s.zarr/" + stray)
    os.mkdir("mine.zarr")
    fails(3, "no part of a Zarr store", "convert", "x.npy", "-o", os.path.dirname(write("mine.zarr/0", "x")),
          "--force")
    fails(3, "Not a directory", "convert", "x.npy", "-o", write("file.zarr", "x"))
    run("convert", "x.npy", "-o", "s.zarr", "--force")
    assert sorted(contents("s.zarr")) == ["s.zarr/c/0/0", "s.zarr/zarr.json"]
    fails(3, "nothing can be added", "convert", "x.npy", "-o", "s.zarr:a")
    run("run-op", "negative", "s.zarr", "-o", "s.zarr")
    same(result("convert", "s.zarr"), -np.load("x.npy"))


@pytest.mark.plain
@pytest.mark.parametrize("fault", ["kill", "full", "term"])
@pytest.mark.parametrize("output", ["s.zarr", "s.zarr:a"])
def test_a_fault_at_each_write_leaves_the_old_array_or_the_new(fault, output):
    np.save("x", x := sample((4, 10)))
    run("convert", "a=x.npy[:1]", "-o", "s.zarr")
    for at in range(1, 100):
        done = subprocess.run(
            [TNSR, "convert", "a=x.npy", "-o", output, "--chunks", "1,-1", "--threads", "1"],
            capture_output=True,
            env={**os.environ, "LD_PRELOAD": f"{BUILD}/faults/system.so", "FAULT": fault,
                 "FAULT_AT": str(at)})
        got = result("convert", "s.zarr:a")
        same(got, x[:len(got)])
        assert fault == "kill" or sorted(os.listdir()) == ["s.zarr", "x.npy"]
        if done.returncode == 0:
            break
    assert 4 < at < 99 and len(got) == 4


@pytest.mark.slow
@pytest.mark.plain
def test_a_new_store_stays_locked_until_its_maker_has_cleared_up():
    maker = subprocess.Popen(["strace", "-o", "/dev/null", "-e", "inject=rename:delay_exit=500000", TNSR,
                              "create", "ones", "--shape", "1", "-o", "s.zarr:a"])
    while not os.path.exists("s.zarr"):
        assert maker.poll() is None or os.path.exists("s.zarr")
    subprocess.run(["strace", "-o", "/dev/null", "-e", "inject=rename:delay_enter=700000", TNSR, "create",
                    "ones", "--shape", "1", "-o", "s.zarr:b"], check=True)
    assert maker.wait() == 0 and len(info("s.zarr")) == 2


def test_rival_writers_all_land():
    run("create", "zeros", "--shape", 3, "--dtype", "i64", "-o", "s.zarr:count")
    rivals = [subprocess.Popen([TNSR, "run-op", "add", "s.zarr:count", "1", "-o", "s.zarr:count"])
              for _ in range(8)]
    rivals += [subprocess.Popen([TNSR, "create", "arange", str(i), "-o", f"new.zarr:g/{i}"])
               for i in range(8)]
    assert [rival.wait() for rival in rivals] == [0] * 16
    same(result("convert", "s.zarr:count"), [8, 8, 8])
    assert len(info("new.zarr")) == 8 and sorted(os.listdir()) == ["new.zarr", "s.zarr"]


def test_an_array_that_is_replaced_while_it_is_read_is_an_error():
    run("create", "ones", "--shape", "64,65536", "--chunks", "1,-1", "-o", "x.zarr")
    reader = subprocess.Popen([TNSR, "convert", "x.zarr", "--mem", "1M"], stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE)
    reader.stdout.read(1000)
    time.sleep(0.02)
    run("create", "ones", "--shape", "1", "-o", "x.zarr")
    assert b"changed" in reader.communicate()[1] and reader.returncode == 3


def test_damage_and_unknown_variants():
    make("x.zarr", x := sample((4, 300)), (1, 300), compressor=numcodecs.Blosc())
    chunk = read("x.zarr/2.0")
    for broken in b"", chunk[:10], chunk[:-1]:
        write("x.zarr/2.0", broken)
        fails(3, "damaged", "convert", "x.zarr", "-o", "y.npy")
        same(result("convert", "x.zarr[:2]"), x[:2])
    os.remove("x.zarr/2.0")
    os.symlink("gone", "x.zarr/2.0")
    fails(3, "2.0: No such file", "convert", "x.zarr", "-o", "y.npy")
    sound = read("x.zarr/.zarray")
    for members, cause in [({"filters": [{"id": "packbits"}]}, "'packbits'"), ({"dtype": "<m8[s]"}, "m8"),
                           ({"chunks": [1]}, "damaged"), ({"chunks": [0, 1]}, "damaged"),
                           ({"order": "K"}, "damaged"),
                           ({"fill_value": "one"}, "fill value"), ({"shape": [2**40, 2**40]}, "limit")]:
        edit(write("x.zarr/.zarray", sound), **members)
        fails(3, cause, "convert", "x.zarr")
    fails(3, "not a JSON object", "info", os.path.dirname(write("x.zarr/.zarray", sound[:-5])))


@pytest.mark.plain
def test_limits_and_memory():
    os.mkdir("x.zarr")
    for text in '{"a":' + "[" * 1000, '{"a":[' + "1," * 3000000 + "1]}", "{" + " " * (65 << 20) + "}":
        write("x.zarr/zarr.json", text)
        fails(3, "limit", "info", "x.zarr", **under_memory_cap(200))
    run("create", "ones", "--shape", "6000,6000", "--chunks", "3000,6000", "--compress", "none", "-o",
        "y.zarr")
    assert peak_mib("run-op", "sum", "y.zarr", "--mem", "16M", "-o", "sum.npy") < 40
    assert np.load("sum.npy") == 36e6


@pytest.mark.threads
@pytest.mark.parametrize("axis", [0, 1])
def test_sums_across_large_chunks(axis):
    make("x.zarr", x := sample((3, 5, 301, 900), "u2"), (2, 2, 300, 899), compressor=None)
    same(result("run-op", "sum", "x.zarr", "--axis", axis, "--dtype", "i64", "--threads", 3), x.sum(axis),
         "i8")
    got = result("run-op", "-e", f"mean(x / 2 + x[0, 0, 0], {axis})", "x=x.zarr", "--dtype", "f64")
    np.testing.assert_allclose(got, (x / 2 + x[0, 0, 0]).mean(axis), 1e-14)


def test_stores_in_a_folder_keep_the_dots_in_their_names():
    os.mkdir("runs")
    for name in ("run.1", "run.2", "last.zarr"):
        make("runs/" + name, sample((2, 3), "f4"), (2, 3))
    assert [own["name"] for own in info("runs")] == ["last", "run.1", "run.2"]


@pytest.mark.parametrize("dtype, filters, compressor", [
    ("i8", [("Delta", "i8", "i2")], "BZ2"), ("u1", [("Delta", "u1")], "Zlib"),
    ("f4", [("Delta", "f4")], None),
    ("f8", [("FixedScaleOffset", 1000.5, 10, "f8", "i2"), ("Delta", "i2")], "Blosc"),
    ("f4", [("FixedScaleOffset", 0.1, 3, "f4")], None),
    ("i4", [("FixedScaleOffset", 7, 0.3, "i4", "i2")], None),
    ("f8", [("Quantize", 2, "f8", "f4")], "BZ2"), ("f4", [("Quantize", 1, "f4")], "Zstd")])
def test_the_filters_of_numcodecs(dtype, filters, compressor):
    version = {"zarr_format": 2} if zarr.__version__ >= "3" else {}
    array = zarr.open_array("x.zarr", mode="w", shape=(23, 50), chunks=(5, 16), dtype=dtype, **version,
                            filters=[getattr(numcodecs, name)(*settings) for name, *settings in filters],
                            compressor=compressor and getattr(numcodecs, compressor)())
    array[...] = abs(sample((23, 50), "f8") * 50).astype(dtype)
    same(result("convert", "x.zarr"), array[...])
    run("convert", "x.zarr", "-o", "y.zarr", warns=True)
    same(zarr.open_array("y.zarr", mode="r")[...], array[...])
    fails(3, "does not write it", "convert", "y.zarr", "-o", "x.zarr", "--append")


@pytest.mark.parametrize("axes", [list("cyx"), [{"name": name, "type": "space"} for name in "cyx"]])
def test_the_axes_of_ome_zarr(axes):
    np.save("x", x := sample((2, 4, 6)))
    run("convert", "0=x.npy", "s1=x.npy[:,::2,::2]", "-o", "x.zarr", "--to", "zarr2")
    for name in "0", "s1":
        write(f"x.zarr/{name}/.zattrs", "{}")
    write("x.zarr/.zattrs",
          json.dumps({"multiscales": [{"axes": axes, "datasets": [{"path": "0"}, {"path": "s1"}]}]}))
    same(result("run-op", "-e", "max(x, 'c')", "x=x.zarr:s1"), x[:, ::2, ::2].max(0))
    assert [entry["axes"] for entry in info("x.zarr")] == [list("cyx")] * 2
