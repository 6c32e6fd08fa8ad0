"""MRC, which mrcfile writes and judges."""
import glob
import io
import struct

import numpy as np
import pytest
from support import fails, read, refuses_each_truncation, result, run, same, sample, write

mrcfile = pytest.importorskip("mrcfile")


def save(path, x, change=lambda file: None):
    with mrcfile.new(path, x, overwrite=True) as file:
        file.voxel_size = (1.5, 2.0, 2.5)
        change(file)
    return path


def judged(path):
    report = io.StringIO()
    assert mrcfile.validate(path, report), report.getvalue()
    with mrcfile.open(path) as file:
        return file.data, file.voxel_size.item(), file.header, file.extended_header


@pytest.mark.parametrize("shape", [(5, 7), (1, 5, 7), (4, 5, 7), (2, 3, 4, 5)])
@pytest.mark.parametrize("dtype", "i1 i2 u2 f2 f4 c8".split())
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_both_ways(dtype, shape):
    x = sample(shape, dtype)
    for order in "<>":
        same(result("convert", save("x.mrc", x.astype(order + dtype))), x)
        run("convert", "x.mrc", "-o", "y.map")
        with mrcfile.open("y.map") as file:
            same(file.data, x)
            assert file.voxel_size.item() == (1.5, 2, 2.5)
    if dtype != "f2":  # mrcfile sums those in 16 bits
        judged("y.map")


def test_modes_that_mrcfile_does_not_write():
    def remade(mode, data, **fields):
        header = bytearray(read(save("x.mrc", np.zeros((2, 3, 5), "i1")))[:1024])
        for offset, value in {"12": mode, **fields}.items():
            struct.pack_into("<i", header, int(offset), value)
        return write("x.mrc", bytes(header) + data.tobytes())

    pairs, nibbles = sample((2, 3, 5, 2), "i2"), sample((2, 3, 6), "u1") % 16
    same(result("convert", remade(3, pairs)), pairs @ [1, 1j], "c8")
    same(result("convert", remade(101, nibbles[..., ::2] | nibbles[..., 1::2] << 4)), nibbles[..., :5])
    same(result("convert", remade(0, x := sample((2, 3, 5), "u1"), **{"152": 1146047817})), x)
    run("convert", "x.mrc", "-o", "y.mrc")
    same(judged("y.mrc")[0], x, "u2")
    fails(3, "mode 16", "info", remade(16, x))
    fails(3, "truncated", "info", remade(2, x, **{"0": 2 ** 31 - 1, "4": 2 ** 20}))
    fails(3, "truncated", "info", remade(0, x, **{"92": 2 ** 31 - 1}))


@pytest.mark.parametrize("origin", [(0, 0, 0), (10, -20, 30)])
@pytest.mark.parametrize("text, sizes", [
    ("x[1:, 2:, 3:]", (1.5, 2, 2.5)), ("x[::2, 1::3]", (1.5, 6, 5)),
    ("transpose(x, (2, 0, 1))[1:]", (2, 2.5, 1.5)),
    ("mean(coarsen(x, [2, 2, 2], [0, 1, 2]), (3, 4, 5))", (3, 4, 5)),
    ("pad(x, 1)[1:-1, 1:-1, 1:-1]", (1.5, 2, 2.5))])
def test_each_voxel_keeps_its_place(text, sizes, origin):
    def places(path):
        data, voxel, header, _ = judged(path)
        corner = np.array(header.origin.item())
        corner = corner if corner.any() else np.array([header.nxstart, header.nystart,
                                                       header.nzstart]) * voxel
        return sum(index * size + at for index, size, at in zip(np.indices(data.shape)[::-1], voxel, corner))

    def change(file):
        file.header.origin = origin

    save("x.mrc", places(save("x.mrc", np.zeros((6, 8, 10), "f4"), change)).astype("f4"), change)
    run("run-op", "-e", text, "x=x.mrc", "-o", "y.mrc")
    assert judged("y.mrc")[1] == sizes
    np.testing.assert_allclose(places("y.mrc"), judged("y.mrc")[0], atol=1e-4)


def test_what_follows_and_what_goes():
    def change(file):
        file.set_image_stack()
        file.voxel_size = (1.5, 2.0, 2.5)
        file.set_extended_header(np.frombuffer(b"tilt angles!", "V1"))
        file.header.exttyp = b"SERI"

    x = sample((4, 6, 8))
    run("convert", save("x.st", x, change), "-o", "y.mrcs")
    data, sizes, header, extended = judged("y.mrcs")
    assert (sizes, header.ispg, header.exttyp, extended.tobytes()) == ((1.5, 2, 2.5), 0, b"SERI",
                                                                       b"tilt angles!")
    assert header.label[0] == mrcfile.open("x.st").header.label[0].strip()
    assert run("convert", "-", "--to", "mrc", stdin=read("x.st")).stdout == read("y.mrcs")
    fails(3, "extended header", "convert", "x.st[1:]", "-o", "x.st")
    for text, want in [("mean(x, 0)", (1.5, 2)), ("irfftn(rfftn(x))", (1.5, 2)), ("x[:, ::-1]", (1.5, 2)),
                       ("x.reshape(4, 8, 6)", (0, 0))]:
        run("run-op", "-e", text, "x=x.st", "-o", "y.mrc")
        assert judged("y.mrc")[1][:2] == want, text
    np.save("x", x.astype("f8"))
    fails(2, "--dtype f32", "convert", "x.npy", "-o", "z.mrc")
    run("convert", "x.npy", "-o", "z.mrc", "--dtype", "f32", "--attr", "voxel_size=1.25")
    assert judged("z.mrc")[1] == (1.25,) * 3
    assert refuses_each_truncation("z.mrc") == 24


def test_public_files(shared):
    paths = glob.glob(f"{shared}/corpus-fields/ccpem-mrcfile/*")
    assert len(paths) == 2
    for path in paths:
        run("convert", path, "-o", "y.mrc")
        with mrcfile.open(path) as file:
            same(result("convert", path), file.data)
            for name in "nxstart nystart nzstart mx my mz cella cellb mapc mapr maps ispg origin".split():
                assert judged("y.mrc")[2][name] == file.header[name]
