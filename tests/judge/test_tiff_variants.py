"""TIFF files as other programs write them, and how a picture looks once it is another picture."""
import struct
import subprocess
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import TNSR, fails, info, read, result, run, same, sample, write


def by_hand(path, strip, tags):
    """One directory, after the one strip. Each tag has one number."""
    tags = {258: 8, 259: 1, 262: 1, 273: 8, 277: 1, 279: len(strip), **tags}
    entries = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in sorted(tags.items()))
    return write(path, struct.pack("<2sHI", b"II", 42, 8 + len(strip)) + strip +
                 struct.pack("<H", len(tags)) +
                 entries + bytes(4))


def overwrite_first_value(path, code, value):
    with tifffile.TiffFile(path) as file:
        tag = file.pages[0].tags[code]
        place, size = tag.valueoffset, tag.valuebytecount // tag.count
    data = read(path)
    write(path, data[:place] + value.to_bytes(size, "little") + data[place + size:])


@pytest.mark.parametrize("nodata", [None, "7"])
def test_a_sparse_tile(nodata):
    tifffile.imwrite("s.tif", x := np.ones((32, 32), "u1"), tile=(16, 16),
                     extratags=[(42113, "s", 0, nodata, True)] if nodata else [])
    for code in 324, 325:
        overwrite_first_value("s.tif", code, 0)
    x[:16, :16] = int(nodata or 0)
    same(result("convert", "s.tif", "--cf", "raw"), x)


@pytest.mark.parametrize("compression, strip",
                         [(1, bytes([10, 1, 1, 1])), (32773, bytes([3, 10, 1, 1, 1, 128]))])
def test_the_predictor_counts_under_any_compression(compression, strip):
    by_hand("p.tif", strip, {256: 4, 257: 1, 259: compression, 317: 2})
    same(result("convert", "p.tif"), [[10, 11, 12, 13]], "u1")


def test_a_flipped_bit_in_deflate_is_never_other_pixels():
    x = (sample((40, 50), "u1") // 64).astype("u1")
    strip = zlib.compress(x.tobytes())
    want = run("convert", by_hand("d.tif", strip, {256: 50, 257: 40, 259: 8})).stdout
    for bit in np.random.default_rng(0).choice(8 * len(strip), 200, False):
        damaged = bytearray(strip)
        damaged[bit // 8] ^= 1 << bit % 8
        done = subprocess.run([TNSR, "convert", by_hand("d.tif", bytes(damaged), {256: 50, 257: 40, 259: 8})],
                              capture_output=True)
        assert done.returncode == 3 or (done.returncode, done.stdout) == (0, want), bit


def test_ome_has_its_shape_and_names():
    x = sample((2, 3, 4, 5, 6), "u2")
    tifffile.imwrite("a.ome.tif", x, metadata={"axes": "TZCYX"}, photometric="minisblack")
    same(result("convert", "a.ome.tif"), tifffile.imread("a.ome.tif"))
    assert [name.upper() for name in info("a.ome.tif")[0]["axes"]] == list("TZCYX")
    with tifffile.TiffWriter("b.ome.tif") as file:
        for image in x[:, :, 0]:
            file.write(image, metadata={"axes": "ZYX"}, photometric="minisblack")
    for i in range(2):
        same(result("convert", f"b.ome.tif:{i}"), tifffile.imread("b.ome.tif", series=i))


@pytest.mark.parametrize("shape, lines, options", [
    ((6, 5, 7), "images=6\nchannels=2\nslices=3\norder=zct\nhyperstack=true", {"photometric": "minisblack"}),
    ((5, 7, 3), "images=3\nchannels=3", {"photometric": "rgb"})])
def test_imagej_is_as_tifffile_reads_it(shape, lines, options):
    tifffile.imwrite("i.tif", sample(shape, "u1"), description=f"ImageJ=1.53\n{lines}\n", metadata=None,
                     **options)
    same(result("convert", "i.tif"), tifffile.imread("i.tif"))


def test_a_page_that_pillow_took_from_a_stack():
    tifffile.imwrite("stack.tif", x := sample((3, 5, 7), "u1"), imagej=True)
    with Image.open("stack.tif") as image:
        image.save("page.tif", description=image.tag_v2[270])
    same(result("convert", "page.tif"), x[0])


def test_a_metamorph_stack_is_not_one_plane():
    tifffile.imwrite("m.stk", np.ones((4, 5), "u2"), metadata=None,
                     extratags=[(33628, "I", 2, (0, 0), True), (33629, "2I", 3, (1, 1) * 3, True)])
    fails(3, "MetaMorph", "convert", "m.stk")


def picture(kind):
    """Writes one, and returns its path."""
    grey = sample((8, 16), "u1")
    if kind.startswith("cmyk"):
        Image.new("CMYK", (16, 8), (0, 255, 255, 0)).save(kind)
    elif kind == "white.tif":
        tifffile.imwrite(kind, grey, photometric="miniswhite")
    elif kind == "palette.tif":
        Image.fromarray(sample((8, 16, 3), "u1")).quantize(9).save(kind)
    else:
        exif = Image.Exif()
        exif[274] = int(kind[0])
        Image.fromarray(grey).save(kind, exif=exif.tobytes())
    return kind


def look(path):
    with Image.open(path) as image:
        return np.array(ImageOps.exif_transpose(image).convert("RGB"), int)


@pytest.mark.parametrize("kind", ["cmyk.jpg", "cmyk.tif", "white.tif", "palette.tif",
                                  *(f"{turn}.jpg" for turn in range(2, 9)), "6.png"])
@pytest.mark.parametrize("output", ["o.png", "o.tif"])
def test_a_picture_looks_the_same_as_another_picture(kind, output):
    run("convert", picture(kind), "-o", output)
    assert look(output).shape == look(kind).shape and abs(look(output) - look(kind)).max() <= 1


def test_greys_do_not_become_a_heat_map_unasked():
    Image.fromarray(grey := sample((4, 5), "u1")).save("grey.png")
    words = "run-op", "mul", "grey.png", 0.5, "-o", "o.png"
    fails(2, "--dtype u8", *words)
    run(*words, "--dtype", "u8")
    same(np.array(Image.open("o.png")), grey // 2)
    run(*words, "--range", "0,128")
    assert Image.open("o.png").mode == "RGB"
