"""The promises of docs/reliability.md."""
import itertools
import json
import os
import resource
import struct
import subprocess
import time

import h5py
import numpy as np
import pytest
from support import (ROOT, TNSR, fails, info, npy_bytes, read, result, run, same, sample,
                     with_fault, write)

CONTAINERS = ["h5", "npz", "safetensors", "gguf"]
OUTPUTS = ["out.npy", "out.bin", "out.csv", "out.json", "out.png", "out.tif",
           *[f"out.{kind}{name}" for kind in CONTAINERS for name in ("", ":new")]]


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def start(*words, **options):
    return subprocess.Popen([TNSR, *map(str, words)], **options)


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("fault, env", [
    ("kill", {}), ("full", {}), ("full", {"FAULT_NO_TMPFILE": "1"}),
    ("term", {"FAULT_NO_TMPFILE": "1"}), ("interrupt", {"FAULT_NO_TMPFILE": "1"})])
@pytest.mark.parametrize("output", OUTPUTS)
def test_a_fault_at_each_write_leaves_the_old_file_or_the_new(output, fault, env):
    path = output.split(":")[0]
    np.save("x", sample((40, 100), "i2" if "gguf" in output else "u2"))
    run("convert", "x.npy[:9]", "-o", path)
    old = read(path)
    words = ["convert", "x.npy", "-o", output, "--mem", "32K", "--threads", "1"]
    words += ["--compress", "gzip", "--chunks", "10,100"] if output == "out.h5:new" else []
    run(*words)
    new = read(path)
    for at in itertools.count(1):
        write(path, old)
        done = with_fault(fault, at, *words, **env)
        assert read(path) in ((new,) if done.returncode == 0 else (old, new))
        if fault == "full":
            assert done.returncode == 0 or (done.returncode == 3 and b"No space" in done.stderr)
        leftovers = set(os.listdir()) - {"x.npy", path}
        # The one instant that has a temporary name: between its link and its rename.
        assert not leftovers or (fault, done.stdout) == ("kill", b"rename")
        for name in leftovers:
            os.remove(name)
        if not done.stdout:
            assert at > 2 and done.returncode == 0
            break


@pytest.mark.plain
@pytest.mark.parametrize("output", OUTPUTS)
def test_past_the_file_size_limit(output):
    np.save("x", sample((400, 100), "i2" if "gguf" in output else "u2"))
    run("convert", "x.npy[:2]", "-o", output)
    old = read(output.split(":")[0])
    fails(3, "too large", "convert", "x.npy", "-o", output, **limited(resource.RLIMIT_FSIZE, 30000))
    assert read(output.split(":")[0]) == old


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("command, stride", [
    ("run-op -e softmax(x@x.T)[::2]+[1] x=x.npy -o out.npy", 1), ("info x.npy --json --stats", 1),
    ("convert a=x.csv x.png -o out.safetensors", 1), ("diff x.npz x.npy", 1), ("show x.csv", 1),
    ("convert x.h5 --compress zstd -o out.h5:/y", 13)])
def test_a_failed_allocation_is_an_error(command, stride):
    if ("x.h5" in command or "x.npz" in command) and b"libhdf5" in subprocess.check_output(["ldd", TNSR]):
        pytest.skip("shared libraries that start TLS do not survive every failed allocation")
    for kind in "npy", "csv", "png", "npz", "h5":
        run("create", "arange", 12, "--shape", "3,4", "--dtype", "u8", "-o", f"x.{kind}")
    words = [*command.split(), "--threads", "1"]
    for at in itertools.count(1, stride):
        done = with_fault("memory", at, *words)
        assert done.returncode in (0, 3), (at, done.stderr)
        assert done.returncode == 0 or done.stderr.startswith(b"tnsr: ")
        if b"alloc" not in done.stdout:
            assert at > 5 and done.returncode == 0
            break


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("exists", [False, True])
def test_eight_writers_all_arrive(kind, exists):
    if exists:
        run("create", "ones", "--shape", 1, "-o", f"m.{kind}:old")
    writers = [start("convert", "-", "-o", f"m.{kind}:t{i}", stdin=subprocess.PIPE) for i in range(8)]
    # Each has opened its output by the time that the ends of the inputs arrive.
    for part in slice(1000), slice(1000, None):
        for i, writer in enumerate(writers):
            writer.stdin.write(npy_bytes(np.full(500, i))[part])
            writer.stdin.flush()
        time.sleep(0.3)
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(60) for writer in writers] == [0] * 8
    assert len(info(f"m.{kind}")) == 8 + exists
    for i in range(8):
        same(result("convert", f"m.{kind}:t{i}"), np.full(500, i))


@pytest.mark.parametrize("ref", ["m.npy", *[f"m.{kind}:w" for kind in CONTAINERS]])
def test_the_output_may_be_an_input(ref):
    np.save("x", x := sample((300, 300)))
    run("convert", "x.npy", "-o", ref)
    run("run-op", "-e", "w.T + 1", f"w={ref}", "-o", ref, "--mem", "64K")
    same(result("convert", ref), x.T + 1)


@pytest.mark.plain
def test_limits_are_refused_in_little_memory():
    def npy(header):
        return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()

    little = limited(resource.RLIMIT_AS, 200 << 20)
    shaped = "{'descr': '<f8', 'fortran_order': False, 'shape': (%s)}"
    crowded = b"{" + b'"":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},' * 1_000_001
    with h5py.File("deep.h5", "w") as file:
        file.create_group("g/" * 300)
    for name, data, why in [
            ("a.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", "limit"), ("deep.h5", None, "limit"),
            ("a.npy", npy(shaped % ("1," * 33)), "rank"),
            ("a.npy", npy(shaped % "1000000000000,"), "truncated"),
            ("a.npy", npy(shaped % "99999999999,99999999999"), "overflows"),
            ("a.safetensors", struct.pack("<Q", len(crowded)) + crowded, "more tensors"),
            ("a.safetensors", struct.pack("<Q", 2 ** 31) + b"{}", "limit"),
            ("a.safetensors", struct.pack("<Q", 99_000_000) + b"{}", "truncated")]:
        fails(3, why, "convert", write(name, data) if data else name, "-o", "out.npy", **little)
    np.save("x", sample((1500, 1500)))
    fails(2, "limit", "run-op", "-e", "(" * 300 + "x" + ")" * 300, "x=x.npy", **little)
    run("run-op", "-e", "x" + "+x" * 20000, "x=x.npy[:9]", "-o", "out.npy", **little)
    run("run-op", "matmul", "x.npy", "x.npy", "--threads", 2, "-o", "out.npy", **little)


@pytest.mark.slow
@pytest.mark.plain
def test_more_than_2_to_the_32_elements():
    count = 2 ** 32 + 7
    with open("big.bin", "wb") as file:
        file.seek(count - 2)
        file.write(b"\7\5")
    same(result("run-op", "argmax", "big.bin@u8"), count - 2)
    same(result("run-op", "-e", "sum(x + 1)", "x=big.bin@u8"), count + 12)
    same(result("convert", "big.bin@u8[:2147483648:-2147483651]"), [5, 0], "u1")


def test_text_from_files_stays_text():
    name = "../a\x1b[31m\n\x7f"
    with h5py.File("m.h5", "w") as file:
        file.create_dataset(name[3:] + "\x9b", data=[1]).attrs["k\a"] = np.bytes_(b"\xff\x1b\"")
        file[b"\xfe"] = "words"
    np.savez("m.npz", **{name: [1], "b": [2]})
    for words, code in [("info m.h5", 0), ("info m.h5 --json", 0), ("info m.npz --field name", 0),
                        ("show m.npz", 2), ("diff m.h5 m.npz", 1), ("diff m.h5 m.npz --json", 1),
                        ("convert m.npz -o n.safetensors", 0)]:
        done = run(*words.split(), code=code, warns=True)
        assert all(c == "\n" or c.isprintable() for c in done.stdout.decode() + done.text)
    assert info("m.h5")[0]["attrs"] == {"k\a": "\ufffd\x1b\""}
    assert info("n.safetensors")[0]["name"] == name and len(os.listdir()) == 3


def test_files_of_earlier_versions_still_read():
    folder = f"{ROOT}/tests/compat"
    cases = json.loads(read(f"{folder}/expected.json"))
    assert len(cases) > 100
    for ref, (dtype, layout, values) in cases.items():
        described = info(f"{folder}/{ref}")[0]
        assert (described["dtype"], described["layout"]) == (dtype, layout), ref
        words = ["reshape", "--layout", layout.replace("4", "")] if "4" in layout else ["convert"]
        assert result(*words, f"{folder}/{ref}", "--dtype", "c128").tolist() == values, ref
    assert info(f"{folder}/0.1.0/all.h5:aliased")[0]["aliases"] == ["/other"]


@pytest.mark.slow
@pytest.mark.plain
def test_a_full_container_takes_no_more():
    header = "{" + ",".join(f'"{i}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}'
                            for i in range(10 ** 6))
    write("m.safetensors", struct.pack("<Q", len(header) + 1) + header.encode() + b"}")
    fails(3, "more tensors than the limit", "create", "ones", "--shape", 1, "-o", "m.safetensors:new")


@pytest.mark.plain
def test_a_flipped_bit_in_hdf5_is_an_error_or_harmless():
    with h5py.File("x.h5", "w") as file:
        data = file.create_dataset("x", data=(x := sample((8, 8)) + 9), chunks=(4, 4), compression="gzip")
        data.attrs["unit"] = "kelvin"
    whole = read("x.h5")
    # Chunk 2's key is its size, its filter mask, and then its place. The attribute is its length,
    # the heap's address, and then its index there.
    key = whole.index(struct.pack("<IQQQ", 0, 4, 0, 0), whole.index(b"TREE\1")) + 4
    index = whole.index(struct.pack("<IQ", 6, whole.index(b"GCOL"))) + 12
    refused = 0
    for at, bit in [(key, 2), (key, 3), (key + 8, 4), (key + 1, 0), (index, 1), (index + 2, 0),
                    (index + 3, 6)]:
        data = bytearray(whole)
        data[at] ^= 1 << bit
        done = subprocess.run([TNSR, "convert", write("bad.h5", data), "-o", "out.npy"], capture_output=True)
        refused += done.returncode == 3
        if done.returncode == 0:
            same(np.load("out.npy"), x)
        else:
            assert done.returncode == 3 and done.stderr.startswith(b"tnsr: bad.h5"), (at, bit, done)
    assert refused >= 4
