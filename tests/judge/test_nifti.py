"""NIfTI, which nibabel writes and judges."""
import glob
import os

import numpy as np
import pytest
from support import close, fails, info, read, refuses_each_truncation, result, run, same, sample, write

nib = pytest.importorskip("nibabel")


def oblique(seed):
    rng = np.random.default_rng(seed)
    return nib.affines.from_matvec(np.linalg.qr(rng.standard_normal((3, 3)))[0] * rng.uniform(1, 3, 3),
                                   rng.uniform(-90, 90, 3))


def save(path, x, affine=None, kind=None, order="<", change=lambda image: None):
    kind = kind or nib.Nifti1Image
    header = kind.header_class(endianness=order)
    header.set_data_dtype(x.dtype)
    image = kind(x, oblique(0) if affine is None else affine, header)
    change(image)
    image.to_filename(path)
    return path


def stored(path):
    values = np.asarray(nib.load(path).dataobj.get_unscaled())
    return values.astype(values.dtype.newbyteorder("="))


@pytest.mark.parametrize("seed, dtype", enumerate("u1 i1 i2 u2 i4 u4 i8 u8 f4 f8 c8 c16".split()))
def test_both_ways(seed, dtype):
    rng = np.random.default_rng(seed)
    x = sample(rng.integers(1, 5, 1 + seed % 7), dtype)
    for kind, name in [(nib.Nifti1Image, "a.nii"), (nib.Nifti2Image, "b.nii.gz"), (nib.Nifti1Pair, "c.img"),
                       (nib.Nifti2Pair, "d.hdr.gz")]:
        same(result("convert", save(name, x, oblique(seed), kind, rng.choice(["<", ">"]))), x)
        run("convert", name, "-o", "y.nii")
        same(stored("y.nii"), x)
        np.testing.assert_allclose(nib.load("y.nii").affine, oblique(seed), atol=1e-4)
        assert isinstance(nib.load("y.nii"), nib.Nifti2Image) == (kind.header_class.sizeof_hdr == 540)
    os.remove("y.nii")
    assert [entry["name"] for entry in info(".")] == list("abcd")


def test_scaled_values_are_decoded_or_copied():
    image = nib.Nifti1Image(sample((4, 5, 6), "f8") * 50 + 900, oblique(1))
    image.set_data_dtype("i2")
    image.to_filename("x.nii")
    want = nib.load("x.nii").get_fdata()
    same(result("convert", "x.nii"), want)
    same(result("convert", "x.nii", "--cf", "raw"), stored("x.nii"))
    run("convert", "x.nii[::2]", "-o", "y.nii.gz")
    same(stored("y.nii.gz"), stored("x.nii")[::2])
    same(nib.load("y.nii.gz").get_fdata(), want[::2])
    run("run-op", "-e", "x + 1", "x=x.nii", "-o", "x.nii")
    same(nib.load("x.nii").get_fdata(), want + 1)


def places_of(affine, shape):
    return nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


@pytest.mark.parametrize("form", ["sform", "qform", "both"])
@pytest.mark.parametrize("text", [
    "x[2:, ::-1, 1::3]", "flip(x[:, 4:5], 'z')", "transpose(x, (2, 0, 1, 3))[::-2]", "x * 1 + 0 * x",
    "mean(coarsen(x[1:], [2, 3], ['x', 'z']), (-1, -2))", "mean(stack([x, x], -1), -1)[1:]",
    "pad(x, [[0, 0], [2, 1], [0, 0], [0, 0]], 'edge')[:, 2:-1]",
    "pad(x, [[3, 1], [0, 0], [0, 0], [0, 0]])[3:-1]"])
def test_each_voxel_keeps_its_place(text, form):
    """The image holds each voxel's own place, so the result's affine must give the result."""
    def change(image):
        image.set_qform(oblique(2), code=int(form != "sform"))
        image.set_sform(oblique(2), code=4 * (form != "qform"))

    save("x.nii", places_of(oblique(2), (7, 8, 9)), oblique(2), change=change)
    run("run-op", "-e", text, "x=x.nii", "-o", "y.nii")
    y = nib.load("y.nii")
    assert (y.header["qform_code"], y.header["sform_code"]) == (form != "sform", 4 * (form != "qform"))
    for affine in [y.affine] + [y.get_qform()] * (form != "sform"):
        np.testing.assert_allclose(places_of(affine, y.shape[:3]), y.get_fdata(), atol=2e-3)
    np.testing.assert_allclose(y.header.get_zooms()[:3], nib.affines.voxel_sizes(y.affine), rtol=1e-5)


def test_what_follows_and_what_goes():
    def change(image):
        image.header.set_zooms((2, 3, 4, 1.5))
        image.header.set_xyzt_units("mm", "sec")
        image.header.set_intent("t test", (9,))
        image.header["descrip"] = "a run"
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"kept"))

    affine = np.diag([2., 3, 4, 1])
    save("x.nii.gz", x := sample((4, 5, 6, 8)), affine, change=change)
    run("convert", "x.nii.gz", "-o", "copy.nii")
    run("convert", "-", "-o", "piped.nii", stdin=read("x.nii.gz"))
    for name in "copy.nii", "piped.nii":
        assert nib.load(name).header == nib.load("x.nii.gz").header
        assert nib.load(name).header.extensions[0].get_content() == b"kept"
    run("run-op", "-e", "mean(x, 't') / std(x, 't')", "x=x.nii.gz", "-o", "y.nii")
    y = nib.load("y.nii")
    close(stored("y.nii"), x.mean(3) / x.std(3), "f4", atol=1e-5)
    assert (y.header["descrip"], y.header["intent_code"], y.affine.tolist()) == (b"a run", 0, affine.tolist())
    run("convert", "x.nii.gz[..., 2::3]", "-o", "y.nii")
    assert (nib.load("y.nii").header.get_zooms(), nib.load("y.nii").header["toffset"]) == ((2, 3, 4, 4.5), 3)
    run("concat", "x.nii.gz", "copy.nii", "--axis", "t", "-o", "y.nii")
    assert nib.load("y.nii").header.get_zooms() == (2, 3, 4, 1.5) and nib.load("y.nii").header["sform_code"]
    for text in "mean(x, 'y')", "x[1]", "x.T", "x[[0, 2, 3]]", "x[1:] - x[:-1]", "x.reshape(5, 4, 6, 8)":
        run("run-op", "-e", text, "x=x.nii.gz", "-o", "y.nii")
        assert nib.load("y.nii").header["sform_code"] == nib.load("y.nii").header["qform_code"] == 0, text
    fails(3, "its affine", "run-op", "-e", "x.T", "x=copy.nii", "-o", "copy.nii")
    fails(3, "extensions", "convert", "copy.nii[1:]", "-o", "copy.nii")
    run("convert", "x.nii.gz[1:]", "-o", "x.h5:x")
    assert info("x.h5:x")[0]["attrs"]["affine"][0] == [2, 0, 0, 2]
    run("convert", "x.h5:x", "-o", "y.nii")
    assert nib.load("y.nii").header["sform_code"] == 0
    run("convert", "x.h5:x", "-o", "y.nii", "--attr", f"affine={affine.tolist()}")
    same(nib.load("y.nii").affine, affine)
    fails(2, "no place for such a 'colour'", "convert", "x.h5:x", "-o", "z.nii", "--attr", "colour=red")


@pytest.mark.threads
def test_patterns_folders_and_shards():
    os.mkdir("in")
    x = sample((5, 6, 7, 8))
    for i in range(5):
        save(f"in/s{i}.nii.gz", x[i], oblique(3))
    run("run-op", "-e", "mean(x, 0)", "x=in/*.nii.gz", "-o", "mean.nii")
    run("run-op", "-e", "moveaxis(x, 0, 3)", "x=in/*.nii.gz", "-o", "run.nii")
    run("run-op", "-e", "x * 2", "x=in", "--each", "-o", "out/", "--to", "nifti")
    run("convert", "in", "-o", "copies/", "--to", "nii")
    for name, want in [("mean.nii", x.mean(0)), ("run.nii", np.moveaxis(x, 0, 3)), ("out/s3.nii", x[3] * 2),
                       ("copies/s4.nii", x[4])]:
        close(stored(name), want, "f4")
        np.testing.assert_allclose(nib.load(name).affine, oblique(3), atol=1e-4)
    for i in range(2):
        run("run-op", "-e", "x[1:] + 1", "x=run.nii", "-o", "whole.nii", "--shard", f"{i}/2")
    same(stored("whole.nii"), np.moveaxis(x, 0, 3)[1:] + 1)
    np.testing.assert_allclose(nib.load("whole.nii").affine, nib.load("run.nii").slicer[1:].affine, atol=1e-4)


def test_colours_long_axes_and_other_dtypes():
    rgb = sample((3, 4, 5, 3), "u1")
    same(result("convert", save("x.nii.gz", rgb.view([(c, "u1") for c in "RGB"])[..., 0])), rgb)
    np.save("x", x := sample((40000, 2), "f2"))
    run("convert", "x.npy", "-o", "y.nii")
    same(stored("y.nii"), x, "f4")
    run("run-op", "-e", "x > 0", "x=x.npy[:9]", "-o", "y.nii")
    same(stored("y.nii"), x[:9] > 0, "u1")
    fails(2, "1 to 7 axes", "convert", "x.npy[0,0]", "-o", "z.nii")


def test_damage():
    whole = read(save("x.nii", sample((9, 9, 9))))
    assert refuses_each_truncation("x.nii") == refuses_each_truncation(save("x.nii.gz",
                                                                            sample((9, 9, 9)))) == 24
    for at, data, message in [(42, b"\xff\x7f" * 3, "truncated"), (40, b"\x09", "9 axes"),
                              (70, b"\0\6", "128-bit"),
                              (42, b"\xf0\xff", "negative"), (108, b"\0\0\xc0\x7f", "vox_offset")]:
        fails(3, message, "info", write("bad.nii", whole[:at] + data + whole[at + len(data):]))
    save("pair.img", sample((2, 2, 2)), kind=nib.Nifti1Pair)
    os.remove("pair.img")
    fails(3, "no .img file", "info", "pair.hdr")


def test_public_files(shared):
    paths = glob.glob(f"{shared}/corpus-fields/nipy-nibabel/*")
    assert len(paths) == 4
    for path in paths:
        run("convert", path, "-o", "y.nii")
        theirs, ours = nib.load(path), nib.load("y.nii")
        np.testing.assert_array_equal(result("convert", path), theirs.get_fdata())
        same(ours.get_fdata(), theirs.get_fdata())
        np.testing.assert_allclose([ours.affine, ours.get_qform()], [theirs.affine, theirs.get_qform()],
                                   atol=1e-4)
        assert ours.header.get_zooms() == pytest.approx(theirs.header.get_zooms())
