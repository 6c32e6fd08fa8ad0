"""TIFF, judged by tifffile; JPEG and PNG's palettes, judged by Pillow."""
import os

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import (NUMPY_DTYPES, close, fails, info, peak_mib, read, refuses_each_truncation, result, run,
                     same, sample, write)

GREY = {"photometric": "minisblack"}


@pytest.mark.threads
@pytest.mark.parametrize("shape, dtype, options", [
    ((5, 40, 50), "u2", GREY), ((2, 3, 40, 50), ">f4", {**GREY, "bigtiff": True}),
    ((5, 40, 50), "i4", {**GREY, "compression": "zlib", "rowsperstrip": 7, "predictor": True}),
    ((2, 40, 50, 3), "u1", {"photometric": "rgb", "tile": (16, 32)}), ((40, 50), "c8", {"tile": (16, 16)}),
    ((2, 3, 40, 50), "f2", {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 9}),
    ((2, 40, 50, 1), ">i8", {"compression": "zlib"}), ((40, 51), "?", {}), ((1, 40, 50), "f8", {}),
    ((2, 3, 4, 40, 50), "u2", {"imagej": True}), ((6, 40, 50), "f4", {"imagej": True, "truncate": True}),
    ((2, 40, 50, 3), "u1", {"imagej": True}), ((5, 40, 50), "u2", {**GREY, "metadata": None})])
def test_reading_tiff(shape, dtype, options):
    x = sample(shape, dtype)
    tifffile.imwrite("x.tif", x, byteorder=">" if dtype[0] == ">" else "<", **options)
    x = x.astype(x.dtype.newbyteorder("="))
    same(result("convert", "x.tif", "--mem", "32K", "--threads", 3), x)
    same(result("convert", "-[::-1,3:29:5]", stdin=read("x.tif")), x[::-1, 3:29:5])
    assert refuses_each_truncation("x.tif", tries=8) >= 6


def test_pages_one_by_one():
    x = sample((5, 20, 30), "u2")
    with tifffile.TiffWriter("even.tif") as even, tifffile.TiffWriter("odd.tif") as odd:
        for i, page in enumerate(x):
            even.write(page, metadata=None, contiguous=False)
            odd.write(page, rowsperstrip=i + 3, compression="zlib" if i % 2 else None)
    for name in "even.tif", "odd.tif":
        same(result("reshape", name, "--permute", "2,0,1"), x.transpose(2, 0, 1))
    tifffile.imwrite("odd.tif", x[0, :5], append=True)
    assert [(page["name"], page["shape"]) for page in info("odd.tif")[4:]] == [("4", [20, 30]),
                                                                               ("5", [5, 30])]
    same(result("convert", "odd.tif:3"), x[3])
    tifffile.imwrite("planes.tif", x[:3], photometric="rgb", planarconfig="separate", metadata=None)
    same(result("convert", "planes.tif"), x[:3].transpose(1, 2, 0))


def test_a_description_that_no_longer_fits_is_not_followed():
    x = sample((4, 6, 3), "u1")
    for stored, planes, described in [(x.transpose(2, 0, 1), "separate", [4, 6, 3]), (x, "contig", [3, 4, 6]),
                                      (x, "contig", [6, 4, 3])]:
        tifffile.imwrite("x.tif", stored, photometric="rgb", planarconfig=planes, metadata=None,
                         description=f'{{"shape": {described}}}')
        same(result("convert", "x.tif"), x)


def test_a_slice_reads_only_its_strips():
    tifffile.imwrite("x.tif", x := sample((3, 40, 50), "u2"), compression="zlib", rowsperstrip=10, **GREY)
    with tifffile.TiffFile("x.tif") as file:
        at = file.pages[1].dataoffsets[2]
    write("x.tif", read("x.tif")[:at] + bytes(20) + read("x.tif")[at + 20:])
    same(result("convert", "x.tif[:,:20]"), x[:, :20])
    fails(3, "damaged", "convert", "x.tif", "-o", "x.npy")


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "jpeg", "group4"])
def test_codecs_that_libtiff_has(compression):
    picture = Image.fromarray(sample((40, 48, 3), "u1"))
    picture.convert("1" if compression == "group4" else "RGB").save("x.tif", compression=compression)
    same(result("convert", "x.tif"), np.asarray(Image.open("x.tif")))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_writing_tiff(dtype):
    for shape, how in [((300, 901), "gzip"), ((2, 5, 9, 3), "none"), ((2, 3, 9, 7), "gzip:1"),
                       ((5,), "none")]:
        np.save("x", x := sample(shape, NUMPY_DTYPES[dtype]))
        write("x.tif", run("convert", "x.npy", "--to", "tiff", "--compress", how, "--mem", "64K").stdout)
        same(tifffile.imread("x.tif"), x)
        run("convert", "x.tif", "-o", "y.tiff", "--compress", "zstd")
        same(result("convert", "y.tiff"), x)


def test_what_tiff_cannot_hold():
    fails(2, "bf16", "create", "zeros", "--shape", "2,2", "--dtype", "bf16", "-o", "x.tif")
    fails(2, "empty", "create", "zeros", "--shape", "0,2", "-o", "x.tif")
    fails(2, "--compress", "create", "zeros", "--shape", "2,2", "-o", "x.tif", "--compress", "lzf")
    fails(2, "not write one", "create", "zeros", "--shape", "2,2", "-o", "x.jpg")
    tifffile.imwrite("x.tif", np.zeros((2, 16, 16), "u1"), volumetric=True, tile=(2, 16, 16))
    fails(3, "volume", "convert", "x.tif")


@pytest.mark.plain
def test_a_large_stack_keeps_to_its_memory():
    run("create", "ones", "--shape", "100,1000,1000", "--dtype", "u8", "--compress", "gzip:1", "-o", "x.tif")
    assert peak_mib("run-op", "sum", "x.tif", "--mem", "16M", "-o", "sum.npy") < 40
    assert np.load("sum.npy") == 10**8


@pytest.mark.parametrize("mode, options", [
    ("L", {}), ("RGB", {}), ("RGB", {"subsampling": 0, "progressive": True}), ("RGB", {"subsampling": 1}),
    ("CMYK", {})])
def test_jpeg_is_as_pillow_reads_it(mode, options):
    Image.fromarray(sample((201, 155, 3), "u1")).convert(mode).save("x.jpg", **options)
    want = np.asarray(Image.open("x.jpg"))
    same(result("convert", "x.jpg", "--mem", "64K"), want)
    same(result("convert", "-[5]", stdin=read("x.jpg")), want[5])
    assert info("x.jpg")[0]["layout"] == ("hw" if mode == "L" else "hwc") and "note" not in info("x.jpg")[0]
    assert refuses_each_truncation("x.jpg") >= 24


def test_jpeg_rotation_is_noted_and_damage_is_refused():
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(sample((80, 160), "u1")).save("x.jpg", exif=exif.tobytes())
    assert "orientation 6" in info("x.jpg")[0]["note"] and result("convert", "x.jpg").shape == (80, 160)
    data = read("x.jpg")
    fails(3, "Corrupt JPEG", "convert", write("y.jpg", data[:2000] + data[4000:]), "-o", "y.npy")
    Image.new("RGB", (8, 8)).save("x.jpg", progressive=True)
    at = read("x.jpg").index(b"\xff\xc2") + 5
    huge = write("x.jpg", read("x.jpg")[:at] + b"\xf0\0\xf0\0" + read("x.jpg")[at + 4:])
    fails(3, "limit of 1024 MiB", "convert", huge + "[0]")


@pytest.mark.threads
@pytest.mark.parametrize("dtype, channels", [("u1", (3,)), ("u2", ())])
def test_a_png_is_coded_in_bands(dtype, channels):
    ramp = np.add.outer(np.arange(900), np.arange(701) * 3) * (1 if channels else 21)
    x = (ramp.reshape(900, 701, *[1] * len(channels)) + sample((900, 701, *channels), "u1") % 4).astype(dtype)
    x[100:200], x[300:400] = 7, x[299]
    np.save("x", x)
    Image.fromarray(x).save("theirs.png")
    ours = {run("convert", "x.npy", "--to", "png", "--threads", threads).stdout for threads in (1, 3)}
    assert len(ours) == 1
    same(np.asarray(Image.open(write("x.png", ours.pop())), dtype), x)
    same(result("convert", "x.png"), x)
    assert len(read("x.png")) < 1.15 * len(read("theirs.png"))  # level 4, beside Pillow's 6


@pytest.mark.parametrize("bits", [2, 8])
def test_png_indices(bits):
    indices = sample((9, 13), "u1") >> 8 - bits
    picture = Image.frombytes("P", (13, 9), indices.tobytes())
    picture.putpalette(sample(3 << bits, "u1").tobytes())
    picture.save("x.png", bits=bits)
    same(result("convert", "x.png:index"), indices)
    same(result("convert", "x.png"), np.asarray(picture.convert("RGB")))
    picture.convert("L").save("grey.png")
    fails(3, "no palette", "convert", "grey.png:index")
    fails(2, "has no name", "convert", "x.png:other")


def test_an_animation_gets_a_warning():
    frames = [Image.fromarray(frame) for frame in sample((3, 4, 5), "u1")]
    frames[0].save("x.png", save_all=True, append_images=frames[1:])
    assert "3 frames" in run("convert", "x.png", "-o", "x.npy", warns=True).text
    same(np.load("x.npy"), np.asarray(frames[0]))


def test_a_missing_library_is_named_with_its_package():
    Image.new("L", (4, 4)).save("x.jpg")
    run("convert", "x.jpg", "-o", "x.tif")
    run("convert", "x.jpg", "--compress", "blosc", "-o", "x.zarr")
    run("convert", "x.jpg", "-o", "x.npy")
    for name in "libtiff.so.6", "libjpeg.so.62", "libjpeg.so.8", "libblosc.so.1":
        write(name, "")
    without = {"env": {"LD_LIBRARY_PATH": "."}}
    for path, package in ("x.tif", "libtiff6"), ("x.jpg", "libjpeg62-turbo"), ("x.zarr", "libblosc1"):
        fails(3, package, "convert", path, **without)
    same(result("convert", "x.npy", **without), np.zeros((4, 4)), "u1")


@pytest.mark.threads
@pytest.mark.parametrize("memory", ["256M", "64K"])
def test_photographs_of_unlike_sizes_become_one_batch(memory):
    os.mkdir("album")
    want = []
    for i in range(12):
        Image.fromarray(sample((30 + 9 * i, 70 - i, 3), "u1", i)).save(f"album/{i}.jpg")
        planes = [Image.fromarray(np.asarray(plane, "f4")) for plane in Image.open(f"album/{i}.jpg").split()]
        want.append([np.asarray(plane.resize((40, 32), Image.BILINEAR)) for plane in planes])
    words = ["run-op", "--each", "--stack", "x=album", "--mem", memory, "--threads", 3, "-e"]
    text = "transpose(resample(x, [32, 40], [0, 1]), [2, 0, 1])"
    close(result(*words, text), want, "f4", 1e-5, 1e-4)
    close(result(*words, text, "--shard", "1/3"), want[4:8], "f4", 1e-5, 1e-4)
    run(*words, text, "--chunks", "5,2,7,40", "-o", "batch.zarr")
    close(result("convert", "batch.zarr"), want, "f4", 1e-5, 1e-4)
    fails(3, "does not fit", *words, f"i8({text})", "-o", "batch.npy")
    fails(2, "--stack", *words, "x", "-o", "batch.npy")
    write("album/7.jpg", read("album/7.jpg")[:-99])
    fails(3, "7.jpg", *words, text, "-o", "batch.npy")


@pytest.mark.threads
@pytest.mark.parametrize("flags", [[], ["--compress", "gzip:1"], ["--compress", "gzip", "--mem", "1500K"],
                                   ["--compress", "gzip", "--mem", "200K"]])
def test_tiff_strips_are_written_whatever_the_tiles(flags):
    np.save("x", x := sample((3, 333, 1001), "u2") // 999)
    run("convert", "x.npy", "--threads", 3, "-o", "x.tif", *flags)
    same(tifffile.imread("x.tif"), x)
    run("reshape", "x.npy", "--shape", "333,1001,3", "--threads", 3, "-o", "x.tif", *flags)
    same(tifffile.imread("x.tif"), x.reshape(333, 1001, 3))
