"""What npz, safetensors and HDF5 share, PNG, and the files of other projects."""
import hashlib
import json
import struct
import subprocess
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from support import TNSR, fails, info, npy_bytes, read, result, run, same, sample, write

KINDS = ["h5", "npz", "safetensors"]


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def contents(path):
    """Every tensor by name, read without tnsr."""
    if path.endswith("npz"):
        return dict(np.load(path))
    found = {}
    if path.endswith("h5"):
        with h5py.File(path) as file:
            file.id.links.visit(lambda name: found.update(
                {name.decode(): file[name][()]} if isinstance(file[name], h5py.Dataset) else {}))
        return found
    data = read(path)
    start = 8 + struct.unpack("<Q", data[:8])[0]
    for name, piece in json.loads(data[8:start]).items():
        if name != "__metadata__":
            dtype = piece["dtype"][0].lower() + str(int(piece["dtype"][1:]) // 8)
            found[name] = np.frombuffer(data[start:][slice(*piece["data_offsets"])],
                                        dtype).reshape(piece["shape"])
    return found


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
def test_whole_containers_convert_with_their_names(first, second):
    tensors = {"odd": sample(3, "u1"), "layer/w": sample((4, 5)), "é": sample((), "i8"),
               "empty": sample((0, 2), "f2")}
    np.savez_compressed("start.npz", **tensors)
    run("convert", "start.npz", "-o", f"a.{first}")
    write(f"b.{second}", run("convert", "-", "--to", second, stdin=read(f"a.{first}")).stdout)
    got = contents(f"b.{second}")
    assert set(got) == set(tensors)
    for name, want in tensors.items():
        same(np.asarray(got[name]), want)
    run("diff", "start.npz", f"b.{second}")


@pytest.mark.parametrize("kind", KINDS)
def test_naming_and_updating(kind):
    path = f"m.{kind}"
    np.save("a", [1])
    np.save("b", [2.5])
    run("create", "ones", "--shape", 2, "-o", path)
    assert list(contents(path)) == ["data"]
    fails(3, "would destroy", "convert", "a.npy", "b.npy", "-o", path)
    run("convert", "a.npy", "--force", "-o", f"{path}:w")
    run("convert", "w=b.npy", "--force", "-o", path)
    run("run-op", "-e", "w * 2", f"w={path}", "-o", path)
    run("convert", "a.npy", "z=b.npy", "-o", f"{path}:/g")
    run("run-op", "-e", "w + 1", f"w={path}:w", "-o", f"{path}:y", "--alias", "also")
    assert {name: value.tolist() for name, value in contents(path).items()} == \
        {"w": [5], "g/a": [1], "g/z": [2.5], "y": [6], "also": [6]}
    fails(3, "--no-clobber", "convert", "a.npy", "-o", f"{path}:w", "--no-clobber")
    fails(3, "--no-clobber", "convert", "a.npy", "-o", "b.npy", "--no-clobber")
    fails(2, "two tensors", "convert", "a.npy", "a=b.npy", "-o", f"new.{kind}")
    fails(3, "nothing can be added", "convert", "a.npy", "-o", write(f"x.{kind}", "junk") + ":a")
    if kind == "h5":
        fails(3, "is a group", "convert", "a.npy", "-o", f"{path}:g")
        fails(3, "not a group", "convert", "a.npy", "-o", f"{path}:w/below")
        assert info(f"{path}:y")[0]["aliases"] == ["/also"]


def test_npz_storage():
    x = sample((300, 300))
    np.savez("x.npz", x=np.asfortranarray(x), text=np.array("a"))
    same(result("convert", "x.npz:x[250:,::-1]"), x[250:, ::-1])
    same(result("run-op", "-e", "a + b.T", "a=x.npz", "b=x.npz:x"), x + x.T)
    run("create", "zeros", "--shape", 9999, "-o", "x.npz:z", "--compress", "gzip")
    assert [member.compress_type for member in zipfile.ZipFile("x.npz").infolist()] == [0, 0, 8]
    assert np.load("x.npz")["text"] == "a"
    damaged = bytearray(read("x.npz"))
    damaged[5000] ^= 1
    fails(3, "CRC", "convert", write("bad.npz", damaged) + ":x", "-o", "out.npy")
    fails(3, "truncated", "info", write("short.npz", damaged[:9000]))
    fails(2, "--compress", "convert", "x.npz:x", "-o", "y.npz", "--compress", "zstd")


@pytest.mark.threads
def test_npz_members_in_pieces():
    np.save("x", x := sample((700, 1000), "i2") // 999)
    np.save("none", np.zeros((0, 3)))
    for memory in "100K", "256M":
        run("convert", "x.npy", "none.npy", "--compress", "gzip", "--mem", memory, "--threads", 3,
            "-o", "x.npz")
        same(np.load("x.npz")["x"], x)
        assert zipfile.ZipFile("x.npz").testzip() is None and len(read("x.npz")) < x.nbytes * 0.6
    np.savez("x.npz", x=x)
    damaged = bytearray(read("x.npz"))
    damaged[900000] ^= 1
    write("bad.npz", damaged)
    for expression in "x.T", "x - max(x, 0)", "x[:400] + x[300:]":
        words = "run-op", "-e", expression, "--mem", "300K", "--threads", 3, "-o", "y.npy"
        run(*words, "x=x.npz")
        same(np.load("y.npy"), eval(expression, {**vars(np), "x": x}), np.load("y.npy").dtype)
        fails(3, "CRC", *words, "x=bad.npz")


@pytest.mark.threads
def test_deflated_members_are_read_side_by_side():
    a, b = (sample((600, 1000), "i2", seed) // 999 for seed in (1, 2))
    np.savez_compressed("x", a=a, b=b)
    words = "run-op", "-e", "a - b[::-1]", "a=x.npz:a", "b=x.npz:b", "--mem", "300K", "--threads", 3
    same(result(*words), a - b[::-1])
    whole, crc = read("x.npz"), struct.pack("<I", zipfile.ZipFile("x.npz").getinfo("b.npy").CRC)
    write("x.npz", whole.replace(crc, bytes(4)))
    fails(3, "CRC", *words, "-o", "y.npy")
    write("x.npz", whole[:9000] + b"\xff" * 999 + whole[9999:])
    fails(3, "damaged", *words, "-o", "y.npy")


@pytest.mark.slow
@pytest.mark.plain
def test_npz_past_4_gib():
    with open("big.bin", "wb") as file:
        file.seek(2 ** 32 + 3)
        file.write(b"\7\7")
    np.save("after", np.arange(3, dtype="f4"))
    run("convert", "big.bin@u8", "after.npy", "-o", "big.npz")
    same(np.load("big.npz")["after"], [0, 1, 2], "f4")
    same(result("convert", "big.npz:after"), [0, 1, 2], "f4")
    same(result("convert", "big.npz:big[-2:]"), [7, 7], "u1")


def test_safetensors_unaligned_with_metadata():
    header = {"__metadata__": {"format": "pt"},
              "a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
              "b": {"dtype": "F32", "shape": [1], "data_offsets": [1, 5]}}
    write("m.safetensors", safetensors_bytes(header, b"\7" + struct.pack("<f", 1.5)))
    same(result("convert", "m.safetensors:b"), [1.5], "f4")
    run("convert", "m.safetensors", "-o", "m.h5")
    run("convert", "m.h5", "-o", "back.safetensors")
    run("create", "ones", "--shape", 1, "-o", "back.safetensors:c")
    assert b'"__metadata__":{"format":"pt"}' in read("back.safetensors")
    fails(2, "u4", "convert", "m.h5:a", "--dtype", "u4", "-o", "u4.safetensors")
    fails(3, "truncated", "info", write("short.safetensors", read("m.safetensors")[:-1]))
    header["b"]["data_offsets"] = [0, 4]
    fails(3, "overlap", "info", write("bad.safetensors", safetensors_bytes(header, bytes(5))))


@pytest.mark.parametrize("zip64_from", [0, 300, zipfile.ZIP64_LIMIT])
@pytest.mark.parametrize("comment", [b"", b"PK in a comment"])
def test_a_stored_member_is_read_where_it_lies(zip64_from, comment, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    x = sample((500, 1000))
    with zipfile.ZipFile("m.npz", "w") as archive:
        archive.comment = comment
        for name, array in ("first", x[:9]), ("x", x):
            archive.writestr(name + ".npy", npy_bytes(array))
    # Through libzip the whole member would be read, and its checksum would find this.
    write("m.npz", read("m.npz").replace(x[250].tobytes(), bytes(4000)))
    same(result("convert", "m.npz:x[-2:]"), x[-2:])
    fails(3, "m.npz", "convert", "m.npz:x", "-o", "out.npy")


@pytest.mark.conda
def test_the_safetensors_package_agrees():
    package = pytest.importorskip("safetensors.numpy")
    tensors = {dtype: sample((3, 5), dtype) for dtype in "? u1 i2 f2 f4 u8 f8".split()}
    package.save_file(tensors, "theirs.safetensors", {"k": "v"})
    run("convert", "theirs.safetensors", "-o", "ours.safetensors")
    run("convert", "theirs.safetensors:f2", "-o", "ours.safetensors:added", "--alias", "twin")
    ours = package.load_file("ours.safetensors")
    for name, want in {**tensors, "added": tensors["f2"], "twin": tensors["f2"]}.items():
        same(ours[name], want)


def png_bytes(size, bits, colour, rows, interlaced=0, **extra):
    chunks = {"IHDR": struct.pack(">IIBBBBB", size[1], size[0], bits, colour, 0, 0, interlaced), **extra,
              "IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind.encode() + data +
        struct.pack(">I", zlib.crc32(kind.encode() + data)) for kind, data in chunks.items())


def test_png_interlaced_with_a_palette_and_of_one_bit():
    x, palette = sample((9, 11), "u1"), sample((256, 3), "u1", 1)
    passes = [x[::8, ::8], x[::8, 4::8], x[4::8, ::4], x[::4, 2::4], x[2::4, ::2], x[::2, 1::2], x[1::2]]
    rows = [row for part in passes for row in part]
    same(result("convert", "-", stdin=png_bytes(x.shape, 8, 3, rows, 1, PLTE=palette.tobytes())), palette[x])
    same(result("convert", "-", stdin=png_bytes(x.shape, 1, 0, np.packbits(x & 1, 1))), (x & 1) * 255, "u1")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels, colour", [((), 0), ((2,), 4), ((3,), 2), ((4,), 6)])
def test_png(dtype, channels, colour):
    x = sample((5, 7, *channels), dtype)
    write("x.png", png_bytes(x.shape, 8 * x.itemsize, colour, x.astype(">" + dtype)))
    same(result("convert", "x.png"), x)
    assert info("x.png")[0]["layout"] == ("hwc" if channels else "hw")
    ours = run("convert", "-", "--to", "png", "--mem", "1K", stdin=npy_bytes(x)).stdout
    same(result("convert", "-", stdin=ours), x)
    fails(3, "truncated", "convert", write("short.png", ours[:-20]), "-o", "out.npy")


def test_a_float_matrix_becomes_a_heat_map():
    np.save("x", np.array([[-5, 0, 5, np.nan]], "f4"))
    run("convert", "x.npy", "-o", "x.png")
    same(result("convert", "x.png"), [[[60, 10, 90], [30, 145, 140], [250, 230, 40], [0, 0, 0]]], "u1")
    fails(2, "hw or hwc", "create", "zeros", "--shape", "3,8,8", "--dtype", "u8", "-o", "y.png")


@pytest.mark.parametrize("name, start, what", [
    ("x.mat", b"MATLAB 5.0 MAT-file", "not a MATLAB file"),
    ("x.pt", b"\x80\x02\x8a", "Python pickle"), ("x.xyz", b"abc", "not a format"),
    ("x.safetensors", b"version https://git-lfs.github.com/spec/v1", "Git LFS")])
def test_foreign_files_are_named(name, start, what):
    fails(3, what, "info", write(name, start + bytes(200)))


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["corpus", "corpus-formats"])
def test_public_corpus(shared, corpus):
    wrong = []
    for line in map(json.loads, read(f"{shared}/{corpus}/manifest.jsonl").splitlines()):
        path = f"{shared}/{corpus}/{line['file']}"
        ref = path + (f":{line['name']}" if line["name"] else "")
        done = subprocess.run([TNSR, "convert", ref, "--cf", "raw", "--to", "raw"],
                              capture_output=True)
        listed = [tensor for tensor in info(path)
                  if line["name"] in [tensor["name"], *tensor["aliases"]]] or info(ref)
        if line["expect"] == "read" or (line["expect"] == "read-or-refuse" and done.returncode == 0):
            got = listed[0]["dtype"], listed[0]["shape"], hashlib.sha256(done.stdout).hexdigest()
            holds = done.returncode == 0 and got == (line["dtype"], line["shape"], line["sha256"])
        else:
            holds = done.returncode == 3 and listed[0]["unsupported"] in done.stderr.decode()
        wrong += [] if holds else [(ref, done.stderr)]
    assert not wrong
