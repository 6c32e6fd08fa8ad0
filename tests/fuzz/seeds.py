"""Writes the first inputs for a fuzzer of a binary format into the present folder: seeds.py TARGET"""
import io
import json
import struct
import sys
import zipfile

import numpy as np

X = np.arange(24, dtype="u2").reshape(2, 4, 3)


def gguf():
    def text(string):
        return struct.pack("<Q", len(string)) + string
    keys = text(b"general.alignment") + struct.pack("<II", 4, 8) + text(b"l") + struct.pack("<IIQ", 9, 8,
                                                                                            1) + text(b"w")
    keys += text(b"n") + struct.pack("<IIQIQB", 9, 9, 1, 0, 1, 7)
    for kind in 0, 2, 7, 11, 13, 16, 17, 18, 19, 21, 22, 23, 29, 34, 35, 39:
        yield struct.pack("<4sIQQ", b"GGUF", 3, 1, 3) + keys + text(b"t") + \
            struct.pack("<IQQIQ", 2, 256 if kind else 3, 1, kind, 0) + bytes(200)


def onnx():
    from onnx import helper, numpy_helper
    tensors = [numpy_helper.from_array(X, "a"), helper.make_tensor("b", 7, [2], [1, -1]),
               helper.make_tensor("c", 1, [2], [1, 2]), helper.make_tensor("d", 8, [1], [b"x"])]
    tensors[0].external_data.add(key="offset", value="8")
    yield helper.make_model(helper.make_graph([], "g", [], [], tensors)).SerializeToString()
    branch = helper.make_graph([], "b", [], [], tensors[2:3])
    nodes = [helper.make_node("Constant", [], ["k"], value=tensors[1]),
             helper.make_node("Constant", [], ["l"], value_floats=[1.5]),
             helper.make_node("If", ["k"], ["y"], then_branch=branch)]
    yield helper.make_model(helper.make_graph(nodes, "g", [], [])).SerializeToString()
    yield tensors[1].SerializeToString()


def netcdf():
    import netCDF4
    for form in "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA":
        with netCDF4.Dataset("seed-" + form, "w", format=form) as file:
            file.createDimension("t", None)
            file.createDimension("x", 3)
            file.createVariable("a", "i2", ("t", "x"))[:] = X[0]
            file.createVariable("c", "S1", ("t", "x")).units = "m"
            file.createVariable("b", "f8", "x", fill_value=1)
    return []


def pickle():
    start = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N."
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nShortStorage\nU\0010NK\6NtQ" \
        b"K\1K\2K\2\x86K\1K\2\x86\x89}tR"
    nested = b"ccollections\nOrderedDict\n)R(U\1a" + tensor + b"q\0K\7](h\0G12345678I01\ne\x8c\1o" \
        b"\x8c\1m\x8c\1n\x93)\x81}U\1xh\0sbU\1l](J1234\x8a\2abeu"
    module = b"cm\nM\n)\x81q\0}(U\13_parameters}U\1w" + tensor + b"sU\10_buffers}U\10_modules}U\1mNs" \
        b"U\33_non_persistent_buffers_setcb\nset\n]U\1ba\x85Rub"
    for value in tensor, nested, module:
        yield start + value + b".](U\0010e." + struct.pack("<q", 6) + bytes(12)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("m/data.pkl", b"c__torch__\nM\n)\x81}U\1w" + tensor + b"sb.")
        archive.writestr("m/code/__torch__.py", 'class M(Module):\n  __parameters__ = ["w", ]\n')
        archive.writestr("m/data/0", bytes(12))
    yield file.getvalue()


def tiff():
    import tifffile
    for options in ({"photometric": "minisblack"}, {"imagej": True, "truncate": True},
                    {"compression": "zlib", "tile": (16, 16), "photometric": "rgb", "bigtiff": True},
                    {"photometric": "minisblack", "planarconfig": "separate", "byteorder": ">"},
                    {"ome": True, "photometric": "minisblack", "metadata": {"axes": "ZYX"}},
                    {"photometric": "miniswhite", "predictor": True, "compression": "zlib", "extratags": [
                        (274, "H", 1, 6, True), (42113, "s", 0, "7", True),
                        (42112, "s", 0, '<GDALMetadata><Item role="scale">2</Item></GDALMetadata>', True)]}):
        tifffile.imwrite(file := io.BytesIO(), X, **options)
        yield file.getvalue()


def jpeg():
    from PIL import Image
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(X.astype("u1")).save(file := io.BytesIO(), "JPEG", exif=exif.tobytes(), optimize=True)
    return [file.getvalue()]


def zarr():
    def codec(name, **settings):
        return {"name": name, "configuration": settings}
    shards = codec("sharding_indexed", chunk_shape=[2], codecs=[codec("bytes")], index_codecs=["bytes"])
    common = {"zarr_format": 3, "node_type": "array", "shape": [4],
              "chunk_grid": codec("regular", chunk_shape=[4]),
              "chunk_key_encoding": "v2", "dimension_names": ["x"], "data_type": "float16",
              "fill_value": "0x7e00",
              "attributes": {"_FillValue": "AAAAAAAA+H8=", "a": [[1, 2.5]], "b": {"c": None}}}
    for metadata in ({**common, "codecs": [codec("transpose", order=[0]), shards]},
                     {**common, "codecs": ["bytes", "crc32c"]},
                     {"zarr_format": 2, "shape": [9], "chunks": [5], "dtype": ">c8", "fill_value": [1, "NaN"],
                      "order": "F", "compressor": None, "filters": [{"id": "shuffle", "elementsize": 2}]},
                     {**common, "codecs": ["vlen-utf8"], "data_type": "string", "fill_value": "x"},
                     {**common, "codecs": ["bytes"], "fill_value": "AAEC", "data_type": codec(
                         "structured",
                         fields=[["a", "int16"], ["b", codec("fixed_length_utf32", length_bytes=8)]])},
                     {"zarr_format": 2, "shape": [3], "chunks": [2], "fill_value": None, "order": "C",
                      "dtype": [["a", "<i4", [2]], ["b", [["c", "|S12"]]]], "compressor": None}):
        yield json.dumps(metadata).encode() + b"\0" + struct.pack("<5q", 7, 0, 4, 4, 4)


def archives():
    for limit, comment in (zipfile.ZIP64_LIMIT, b""), (0, b"a comment"):
        zipfile.ZIP64_LIMIT = limit
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.comment = comment
            for name in "a.npy", "g/b.npy":
                np.save(member := io.BytesIO(), X)
                archive.writestr(name, member.getvalue())
        yield file.getvalue()


def nifti():
    import nibabel
    for kind in nibabel.Nifti1Image, nibabel.Nifti2Image:
        for values in X[..., None], X.astype("u1").view([(colour, "u1") for colour in "RGB"]):
            image = kind(values, np.eye(4))
            image.set_qform(np.diag([-1, 2, 3, 1]), 1)
            yield image.to_bytes()


def mrc():
    for mode, group in (6, 0), (3, 401), (101, 5):
        yield struct.pack("<10i6f3i3f2i100x3f8sfi80s720x", 3, 2, 2, mode, 1, 0, 0, 4, 4, 1, 1, 1, 1, 90, 90,
                          99, 2, 1, 3,
                          0, 0, 0, group, 0, 1, 0, 0, b"MAP DD", 0, 1, b"a label") + X.tobytes()


def mat():
    import scipy.io
    for compresses in False, True:
        scipy.io.savemat(file := io.BytesIO(),
                         {"x": X, "s": {"z": 1j, "t": "a", "c": np.array([[True, []]], "O")}},
                         do_compression=compresses)
        yield file.getvalue()


def fits():
    from astropy.io import fits
    header = fits.Header({"CRPIX1": 1.5, "CTYPE2A": "DEC--TAN", "CD1_2": 2, "PC1_1": 1, "LONG": "a" * 99,
                          "HISTORY": "x"})
    table = fits.BinTableHDU.from_columns([fits.Column("a", "6I", dim="(3,2)", null=0,
                                                       array=np.ones((2, 2, 3)))])
    for hdus in [fits.PrimaryHDU(X, header)], [fits.PrimaryHDU(), table]:
        fits.HDUList(hdus).writeto(file := io.BytesIO())
        yield file.getvalue()


def audio():
    yield b"RF64\xff\xff\xff\xffWAVEds64" + struct.pack("<IQQ", 16, 0, 2) + b"data\xff\xff\xff\xffab"
    yield b"fLaC\0\0\0\2ab\x86\0\0\1c"


def compressed():
    import bz2
    import gzip
    import lzma
    np.save(file := io.BytesIO(), X)
    for module in gzip, bz2, lzma:
        yield module.compress(file.getvalue()[:9]) + module.compress(file.getvalue()[9:]) + bytes(4)
    yield b"\x50\x2a\x4d\x18\0\0\0\0\x28\xb5\x2f\xfd\x20\x0c\x63\0\0a"


def codecs():
    return [bytes([codec, 1, 1, 2]) + struct.pack(">QII", 16, 16, 18) + b"\xf0\1" + bytes(16)
            for codec in range(5)]


for number, data in enumerate(globals()[sys.argv[1]]()):
    with open(f"seed-{number}", "wb") as seed:
        seed.write(data)
