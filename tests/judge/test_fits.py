"""FITS, which astropy writes and judges."""
import glob
import os

import numpy as np
import pytest
from support import close, fails, info, read, refuses_each_truncation, result, run, same, sample, write

fits = pytest.importorskip("astropy.io.fits")
wcs = pytest.importorskip("astropy.wcs")
pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
INTEGERS = "u1 i1 i2 u2 i4 u4 i8 u8".split()


def native(values):
    return np.asarray(values, values.dtype.newbyteorder("="))


def data_of(path, which=0, **options):
    with fits.open(path, **options) as hdus:
        hdus.verify("exception")
        return native(np.array(hdus[which].data))


def save(path, *hdus, **options):
    fits.HDUList(list(hdus)).writeto(path, overwrite=True, **options)
    return path


@pytest.mark.parametrize("seed, dtype", enumerate(INTEGERS + ["f4", "f8"]))
def test_both_ways(seed, dtype):
    np.save("x", x := sample(np.random.default_rng(seed).integers(1, 9, 1 + seed % 4), dtype))
    same(result("convert", save("x.fits", fits.PrimaryHDU(x))), x)
    same(result("convert", "x.fits:0[::-2]"), x[::-2])
    run("convert", "x.npy", "-o", "y.fits")
    same(data_of("y.fits"), x)
    assert run("convert", "x.npy", "--to", "fits").stdout == read("y.fits")
    run("convert", "x.npy", "-o", "y.fits.fz")
    same(result("convert", "y.fits.fz"), x)
    if x.ndim < 4:  # older versions of astropy read no more
        np.testing.assert_array_equal(fits.getdata("y.fits.fz"), x)


@pytest.mark.threads
@pytest.mark.parametrize("codec, dtype", [("RICE_1", "i2"), ("RICE_1", "u2"), ("RICE_1", "f4"),
                                          ("GZIP_1", "u1"),
                                          ("GZIP_2", "f8"), ("HCOMPRESS_1", "i2"), ("PLIO_1", "i4")])
def test_tiles(codec, dtype):
    x = sample((600, 500), dtype)
    x = x % 1000 if codec == "PLIO_1" else x
    if dtype == "f4":
        x[5, 7] = np.nan
    save("x.fz", fits.PrimaryHDU(), fits.CompImageHDU(x, compression_type=codec))
    want = data_of("x.fz", 1)
    same(result("convert", "x.fz", "--mem", "2M"), want)
    same(result("convert", "x.fz:1[::-7, 3::50]"), want[::-7, 3::50])
    assert refuses_each_truncation("x.fz", ":1", tries=6) >= 5


def test_scaled_and_blank_values():
    hdu = fits.PrimaryHDU(x := sample((5, 6), "i2"))
    hdu.header.update(BSCALE=0.25, BZERO=100.5, BLANK=int(x[1, 2]))
    want = np.where(x == x[1, 2], np.nan, x * 0.25 + 100.5)
    same(result("convert", save("x.fits", hdu)), want)
    run("convert", "x.fits[1:]", "-o", "y.fits")
    same(data_of("y.fits", do_not_scale_image_data=True), x[1:])
    np.testing.assert_array_equal(data_of("y.fits"), want[1:])
    run("run-op", "-e", "x + 1", "x=x.fits", "-o", "x.fits")
    same(data_of("x.fits"), want + 1)


def make_table():
    rows = 7
    columns = {"flag": ("L", sample(rows, "?")), "name": ("5A", ["a"] * rows),
               "id": ("K", sample(rows, "i8")),
               "FLUX": ("E", sample(rows)), "z": ("M", sample(rows, "c16")),
               "bits": ("11X", np.ones((rows, 11), "?")),
               "spectrum": ("4D", sample((rows, 4), "f8")),
               "ragged": ("PJ()", [[1] * i for i in range(rows)])}
    return fits.BinTableHDU.from_columns(
        [fits.Column(name, form, array=values) for name, (form, values) in columns.items()] +
        [fits.Column("stamp", "6I", dim="(3,2)", array=sample((rows, 2, 3), "i2")),
         fits.Column("count", "I", bzero=32768, array=sample(rows, "u2"), unit="ct"),
         fits.Column("gaps", "J", null=-1, array=np.arange(rows) - 1)], name="EVENTS")


def make_several(path, **options):
    primary = fits.PrimaryHDU()
    primary.header["TELESCOP"] = ("Small", "where it was taken")
    return save(path, primary, *[fits.ImageHDU(sample((3, 4), seed=i), name="SCI", ver=i) for i in (1, 2)],
                fits.ImageHDU(sample((3, 4), "u2"), name="DQ"), make_table(), **options)


def test_names_and_columns():
    make_several("x.fits")
    assert [entry["name"] for entry in info("x.fits")] == ["1", "2", "DQ", "EVENTS"]
    for name, number in [("1", 1), ("SCI,2", 2), ("DQ", 3), ("dq", 3), ("3", 3)]:
        same(result("convert", "x.fits:" + name), data_of("x.fits", number))
    fails(3, "no tensor named 'SCI'", "convert", "x.fits:SCI")
    table = fits.getdata("x.fits", 4, uint=True)
    for name in "flag id flux z spectrum stamp count".split():
        same(result("convert", "x.fits:4/" + name), native(table[name]))
    same(result("convert", "x.fits:EVENTS/gaps[:3]"), [np.nan, 0, 1])
    same(result("convert", "x*.fits:EVENTS/id"), native(table["id"]))
    for name, why in [("name", "text"), ("bits", "bits"), ("ragged", "varying length"),
                      ("nil", "no field named")]:
        fails(3, why, "convert", "x.fits:EVENTS/" + name)
    fails(3, "name a field", "convert", "x.fits:EVENTS")


def test_a_whole_file_is_kept():
    # astropy 5.2 sums a table's heap rightly only when it copies the table.
    with fits.open(make_several("plain.fits")) as hdus:
        hdus.writeto("x.fits", checksum=True)
    run("convert", "x.fits", "-o", "y.fits")
    difference = fits.FITSDiff("x.fits", "y.fits", ignore_keywords=["CHECKSUM", "DATASUM"],
                               ignore_comments=["SIMPLE", "XTENSION", "BITPIX", "NAXIS*", "?COUNT", "EXTEND"])
    assert difference.identical, difference.report()
    run("run-op", "-e", "x * 2", "x=y.fits:2", "-o", "y.fits:2")
    run("run-op", "-e", "x > 9", "x=y.fits:DQ", "-o", "y.fits:MASK")
    with fits.open("y.fits") as hdus:
        assert [(hdu.name, hdu.ver) for hdu in hdus] == [("PRIMARY", 1), ("SCI", 1), ("SCI", 2), ("DQ", 1),
                                                         ("EVENTS", 1), ("MASK", 1)]
        assert [(hdu.verify_checksum(), hdu.verify_datasum()) for hdu in hdus] == [(1, 1)] * 6
    same(data_of("y.fits", 2), data_of("x.fits", 2) * 2)
    fails(3, "would destroy", "convert", "y.fits:1", "-o", "y.fits")
    run("diff", "x.fits:EVENTS", "y.fits:EVENTS")
    run("convert", "x.fits", "-o", "y.fits.fz", "--meta", "OBSERVER=nobody")
    assert fits.getval("y.fits.fz", "OBSERVER") == "nobody"
    with fits.open("y.fits.fz", disable_image_compression=True) as hdus:
        assert [hdu.verify_checksum() for hdu in hdus] == [1] * 5
    run("diff", "x.fits", "y.fits.fz")


def test_cards():
    hdu = fits.PrimaryHDU(sample((3, 4)))
    cards = {"OBJECT": "M 31's " + "long name " * 20 + "end", "EXPTIME": 100.0,
             "TINY": 1.2345678901234567e-30,
             "COUNT": -2 ** 40, "FLAT": True, "BUNIT": "adu", "DATAMAX": 9.0, "HIERARCH ESO DET GAIN": 2.5}
    hdu.header.update(cards)
    hdu.header.comments["EXPTIME"] = "[s] how long"
    hdu.header.add_history("first")
    hdu.header.add_history("second")
    run("convert", save("x.fits", hdu), "-o", "y.fits", "--attr", "FILTER=r", "--unset", "FLAT")
    header = fits.getheader("y.fits")
    assert {key: header.get(key) for key in cards} == {**cards, "FLAT": None,
                                                       "TINY": fits.getval("x.fits", "TINY")}
    assert (header["FILTER"], header.comments["EXPTIME"]) == ("r", "[s] how long")
    assert list(header["HISTORY"]) == ["first", "second"] and isinstance(header["EXPTIME"], float)
    run("run-op", "-e", "x * x", "x=x.fits", "-o", "y.fits")
    assert [key for key in cards if key not in fits.getheader("y.fits")] == ["BUNIT", "DATAMAX"]
    for edit in "NAXIS1=3", "OBJECT=\u00e9", "LIST=[1,2]":
        fails(2, edit.split("=")[0], "convert", "x.fits", "-o", "z.fits", "--attr", edit)


SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 30.0, "CRPIX1": 4.5,
       "CRPIX2": -3.0,
       "CTYPE3": "FREQ", "CRVAL3": 1000.0, "CRPIX3": 2.0}
MATRICES = {
    "CD": {"CD1_1": -2e-3, "CD1_2": 5e-4, "CD2_1": 4e-4, "CD2_2": 3e-3, "CD3_3": 10.0},
    "PC": {"PC1_1": 0.8, "PC1_2": 0.6, "PC2_1": -0.6, "PC2_2": 0.8, "CDELT1": -2e-3, "CDELT2": 3e-3},
    "CROTA": {"CDELT1": -2e-3, "CDELT2": 3e-3, "CROTA2": 25.0, "CDELT3": 5.0}}


def world_of(path, kind):
    header = fits.getheader(path)
    system = wcs.WCS(header)
    world = system.all_pix2world(*np.indices(data_of(path).shape)[::-1], 0)
    return world[[name[:3] for name in system.wcs.ctype].index(kind)]


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("text", ["x[1:, 2::2, ::-3]", "mean(x[:, 1:], 0)", "x[1]",
                                  "swapaxes(x[::2], 1, 2)[:, 1:]",
                                  "mean(coarsen(x, [2, 3], [1, 2]), (-1, -2))",
                                  "pad(x, 2)[2:-2, 2:-2, 2:-2]"])
def test_each_pixel_keeps_its_place(matrix, text):
    """The image holds a world coordinate of each pixel, so the result's header must give the result."""
    header = fits.Header({**SKY, **MATRICES[matrix]})
    save("x.fits", fits.PrimaryHDU(np.zeros((4, 8, 9)), header))
    for kind in ["RA-", "DEC"] + ["FRE"] * (text not in ("x[1]", "mean(x[:, 1:], 0)")):
        save("x.fits", fits.PrimaryHDU(world_of("x.fits", kind), header))
        run("run-op", "-e", text, "x=x.fits", "-o", "y.fits")
        if matrix == "CROTA" and "swapaxes" in text:
            assert "CRPIX1" not in fits.getheader("y.fits")
        else:
            np.testing.assert_allclose(world_of("y.fits", kind), data_of("y.fits"), atol=1e-6, rtol=0)


def test_coordinates_that_cannot_follow_go():
    sip = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 0.01,
           "B_0_2": 0.02}
    header = fits.Header({key: value for key, value in {**SKY, **MATRICES["CD"], **sip}.items()
                          if "3" not in key})
    save("x.fits", fits.PrimaryHDU(np.zeros((8, 9)), header))
    run("convert", "x.fits[2:, 3:]", "-o", "y.fits")
    np.testing.assert_allclose(world_of("y.fits", "DEC"), world_of("x.fits", "DEC")[2:, 3:], atol=1e-9,
                               rtol=0)
    for text in "x[::2]", "x.T", "x[0]", "x[[1, 5, 6]]", "x.reshape(9, 8)":
        run("run-op", "-e", text, "x=x.fits", "-o", "y.fits")
        assert not set(header) & set(fits.getheader("y.fits")), text
    fails(3, "world coordinates", "convert", "x.fits[::2]", "-o", "x.fits")


def test_a_stack_of_frames():
    x = sample((5, 6, 7))
    for i in range(5):
        save(f"f{i}.fits.gz", fits.PrimaryHDU(x[i], fits.Header({"CRPIX1": 3.0, "OBJECT": "M1", "FRAME": i})))
    run("run-op", "-e", "median(x, 0)[:, 2:]", "x=f*.fits.gz", "-o", "y.fits")
    close(data_of("y.fits"), np.median(x, 0)[:, 2:], "f4")
    assert [fits.getheader("y.fits").get(key) for key in ("CRPIX1", "OBJECT", "FRAME")] == [1, "M1", None]


def test_damage():
    make_several("x.fits", checksum=True)
    whole = read("x.fits")
    for end in range(1000, len(whole) - 2880, 1441):
        fails(3, "cut.fits", "convert", write("cut.fits", whole[:end]), "-o", "y.fits")
    start = fits.open("x.fits")[1].fileinfo()["datLoc"]
    fails(3, "DATASUM", "show", write("bad.fits", whole[:start] + b"\1" + whole[start + 1:]) + ":1")
    fails(3, "CHECKSUM", "show", write("bad.fits", whole.replace(b"data type", b"data tape")) + ":1")
    fails(3, "truncated", "info",
          write("bad.fits", whole.replace(b"=" + b"4".rjust(21), b"=" + b"4000000000".rjust(21))))
    save("x.fits", fits.PrimaryHDU(x := sample((3, 4))))
    same(result("convert", write("unpadded.fits", read("x.fits")[:2880 + x.nbytes])), x)
    os.rename("x.fits", "ftp:a[1]+2.fits")
    same(result("convert", "ftp:a[1]+2.fits"), x)


def test_public_files(shared):
    checked = 0
    for path in glob.glob(f"{shared}/corpus-fields/astropy-astropy/*"):
        run("convert", path, "-o", "y.fits", "--force")
        for name in path, "y.fits":
            for number, hdu in enumerate(fits.open(path)):
                parts = {"": hdu.data} if hdu.is_image else {"/" + n: hdu.data[n] for n in hdu.data.names}
                for part, want in parts.items():
                    if want is not None and want.dtype.kind in "iuf":
                        np.testing.assert_allclose(result("convert", f"{name}:{number}{part}"), want,
                                                   atol=1e-3)
                        checked += 1
    assert checked == 28
