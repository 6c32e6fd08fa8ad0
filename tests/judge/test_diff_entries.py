"""diff of entries that are no tensors."""
import json
import struct
import zipfile

import h5py
import numpy as np
import pytest
from support import fails, read, run, write

RECORD = \
    np.dtype([("id", ">i4"), ("pos", "f8", (2,)), ("tag", "S3"), ("in", [("a", "u1"), ("b", "f4")], (2,))])


def records(**changes):
    values = np.zeros((2, 3), RECORD)
    values["id"], values["pos"], values["tag"] = np.arange(6).reshape(2, 3), 1.5, b"ab"
    for field, value in changes.items():
        values[field][1, 2] = value
    return values


def save(path, **entries):
    if path.endswith(".npz"):
        np.savez(path, fine=[1.0], **entries)
        return path
    with h5py.File(path, "w") as file:
        for name, value in {"fine": [1.0], **entries}.items():
            file[name] = value(file) if callable(value) else value
    return path


def verdict(got, want, *flags, code=1):
    report = json.loads(run("diff", got, want, "--json", *flags, code=code).stdout)
    assert report["equal"] == (code == 0)
    return {entry["name"].lstrip("/"): entry for entry in report["tensors"]}["x"]


def ragged(*rows):
    values = np.empty(len(rows), h5py.vlen_dtype("i4"))
    values[:] = [np.int32(row) for row in rows]
    return values


def words(*items):
    return np.array(items, h5py.string_dtype())


BOTH = [(np.array([b"a", b"bc"]), np.array([b"a", b"bd"])), (records(), records(tag=b"abc")),
        (records(), records(id=9)), (records(), records(**{"in": (0, 0.5)})),
        (np.frombuffer(b"abcd", "V2"), np.frombuffer(b"abce", "V2"))]
CASES = [*((kind, *pair) for pair in BOTH for kind in ("h5", "npz")),
         ("h5", words("é", "b"), words("é", "b ")), ("h5", "text", "test"),
         ("h5", ragged([1], [2, 3]), ragged([1, 2], [3])), ("h5", h5py.SoftLink("/a"), h5py.SoftLink("/b")),
         ("h5", np.longdouble([1]), np.longdouble([2])), ("h5", h5py.Empty("f4"), "text"),
         ("npz", np.array(["é", "b"]), np.array(["é", "c"])), ("npz", np.array([{}]), np.array([{1: 2}])),
         ("npz", np.array([1], "M8[s]"), np.array([1], "M8[ms]")), ("npz", np.array([b"1"]), np.array([1]))]


@pytest.mark.parametrize("kind, got, want", CASES, ids=range(len(CASES)))
def test_any_entry_can_differ_or_be_missing(kind, got, want):
    a, b, without = save(f"a.{kind}", x=got), save(f"b.{kind}", x=want), save(f"c.{kind}")
    assert not verdict(a, b)["equal"] and not verdict(b, a)["equal"]
    assert verdict(a, write(f"same.{kind}", read(a)), code=0)["equal"]
    assert verdict(a, without)["reason"] == "missing from WANT"
    run("diff", a, b, "--exclude", "x")
    assert run("diff", a, b, code=1).stdout.startswith((b"x: ", b"/x: "))


def test_records_compare_by_field_with_the_tolerances():
    got = save("a.h5", x=records(pos=[1.5, 1.501]))
    packed = np.dtype([("tag", "U9"), ("in", RECORD["in"]), ("pos", "f4", (2,)), ("id", "u8")], align=True)
    other = np.zeros((2, 3), packed, order="F")
    for name in RECORD.names:
        other[name] = records()[name]
    found = verdict(got, save("b.npz", x=other))
    assert (found["field"], found["first"], found["mismatches"]) == ("pos", [1, 2, 1], 1)
    assert found["max_abs"] == pytest.approx(0.001)
    verdict(got, "b.npz", "--atol", 0.01, code=0)
    assert "field tag is missing from WANT" in verdict(got,
                                                       save("c.npz", x=records()[["id", "pos"]]))["reason"]


def test_text_is_the_same_however_it_is_stored():
    many = [f"é{i}" for i in range(70000)]
    got, want = save("a.h5", x=words(*many)), save("b.npz", x=np.array(many, ">U8"))
    verdict(got, want, "--mem", "1M", code=0)
    run("diff", "a.h5:x", "b.npz:x")
    many[54321] += "x"
    found = verdict(got, save("c.npz", x=np.char.encode(many)), "--mem", "1M")
    assert (found["first"], found["mismatches"]) == ([54321], 1)


def test_references_compare_by_their_targets_path():
    def pointing(name, region=None):
        return lambda file: file[name].regionref[region] if region else file[name].ref

    a = save("a.h5", other=[1, 2], x=pointing("other"))
    verdict(a, save("b.h5", first=np.zeros(999), other=[1, 2], x=pointing("other")), "--exclude", "first",
            code=0)
    verdict(a, save("c.h5", other=[1, 2], x=pointing("fine")))
    parts = [save(f"{i}.h5", other=[1, 2], x=pointing("other", slice(i % 2, i % 2 + 1))) for i in range(3)]
    verdict(parts[0], parts[1])
    verdict(parts[0], parts[2], code=0)


def test_what_cannot_be_decoded_is_equal_only_if_its_bytes_are():
    for name, data in ("a", b"1234"), ("b", b"1234"), ("c", b"1235"):
        with h5py.File(f"{name}.h5", "w") as file:
            odd = file.create_dataset("x", (4,), "i4", compression=32099, allow_unknown_filter=True)
            odd.id.write_direct_chunk((0,), data)
        header = b'{"x":{"dtype":"F3","shape":[9],"data_offsets":[0,4]}}'
        write(f"{name}.safetensors", struct.pack("<Q", len(header)) + header + data)
        with zipfile.ZipFile(save(f"{name}.npz"), "a") as archive:
            archive.writestr("x", data)
    for kind, why in ("h5", "filter 32099"), ("safetensors", "F3"), ("npz", "not an .npy"):
        verdict(f"a.{kind}", f"b.{kind}", code=0)
        assert why in verdict(f"a.{kind}", f"c.{kind}", "--atol", 9)["reason"]


def test_opaque_bytes_beside_a_tensor():
    run("create", "values", "[1.5, 2]", "--dtype", "bf16", "-o", "b.safetensors:x")
    for data, code in (b"\xc0\x3f\0\x40", 0), (b"\xc0\x3f\1\x40", 1):
        verdict(save("a.h5", x=np.frombuffer(data, "V2")), "b.safetensors", "--exclude", "fine", code=code)


def test_only_what_the_other_format_cannot_hold_is_skipped():
    run("convert", save("a.h5", x=records(), note="text"), "-o", "a.safetensors", warns=True)
    assert run("diff", "a.h5", "a.safetensors", warns=True).text.count("skipped") == 2
    fails(2, "matches no tensor", "diff", "a.h5", "a.h5", "--include", "y")
