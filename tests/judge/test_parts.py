"""What is reached by NAME only: a record's fields, and a table's columns."""
import csv
import io

import h5py
import numpy as np
import pytest
from support import fails, info, npy_bytes, read, result, run, same, sample, write

RECORD = np.dtype([("flag", "?"), ("x", ">f8"), ("name", "S3"), ("v", "<i2", (2, 3)),
                   ("at", [("y", "<f4"), ("z", "<c8")])])


def records(shape):
    x = np.zeros(shape, RECORD)
    for i, field in enumerate([x["flag"], x["x"], x["v"], x["at"]["y"], x["at"]["z"]]):
        field[...] = sample(field.shape, field.dtype, i)
    return x


@pytest.mark.threads
@pytest.mark.parametrize("ref", ["r.npy:", "f.npy:", "r.npz:r/", "r.h5:g/plain/", "r.h5:/g/chunked/"])
def test_fields(ref):
    x = records((50, 70))
    np.save("r", x)
    np.save("f", np.asfortranarray(x))
    np.savez_compressed("r", r=x)
    with h5py.File("r.h5", "w") as file:
        file["g/plain"] = x
        file.create_dataset("g/chunked", data=x, chunks=(8, 9), compression="gzip")
    for name, want in [("flag", x["flag"]), ("x", x["x"]), ("v", x["v"]), ("at/z", x["at"]["z"])]:
        want = want.astype(want.dtype.newbyteorder("="))
        same(result("convert", ref + name, "--mem", "16K", "--threads", 3), want)
        same(result("convert", f"{ref}{name}[40:3:-5,7]"), want[40:3:-5, 7])
    assert info(ref[:-1])[0]["fields"] == ["flag", "x", "name", "v", "at/y", "at/z"]
    fails(3, "at/y", "convert", ref[:-1])
    fails(3, "cannot be read as a tensor", "convert", ref + "name")
    fails(3, "did you mean 'flag'", "convert", ref + "flags")


@pytest.mark.parametrize("storage", [{}, {"chunks": (7,)}, {"chunks": (9,), "shuffle": True}])
@pytest.mark.parametrize("before", ["S3", h5py.string_dtype(), h5py.vlen_dtype("i2"), h5py.ref_dtype])
def test_a_field_is_found_whatever_lies_before_it(storage, before):
    with h5py.File("r.h5", "w") as file:
        x = file.create_dataset("r", (50,), [("first", before), ("x", ">i4"), ("y", "<f8")], **storage)
        x[:20, "x"] = want = sample(20, "i4")
    same(result("convert", "r.h5:r/x"), [*want, *[0] * 30], "i4")


def test_fields_are_no_tensors_of_their_file():
    x = records(9)
    same(result("run-op", "add", "-:x", "-:at/y", stdin=npy_bytes(x)), x["x"] + x["at"]["y"])
    fails(3, "truncated", "convert", write("r.npy", npy_bytes(x)[:-1]) + ":x")
    with h5py.File("r.h5", "w") as file:
        file["r"], file["plain"] = x, [1]
        file["v"] = np.array([("a", 2.5)], [("s", h5py.string_dtype()), ("n", "f4")])
    assert [tensor["name"] for tensor in info("r.h5")] == ["/plain", "/r", "/v"]
    same(result("convert", "r.h5:v/n"), [2.5], "f4")
    run("convert", "r.h5", "-o", "o.npz", warns=True)
    assert np.load("o.npz").files == ["plain"]


HEADER = ["date", "note, free", "count", "temp\n(K)", "ok"]
ROWS = [["2020-01-01", 'a "b", c; d', 1, 271.5, "true"],
        ["2020-01-02", "two\nlines,\n\n7,8", -2, "", "false"],
        ["2020-01-03", "Room #4", 2**53 + 1, 1e-5, "TRUE"]]


def table(rows, separator=",", **options):
    text = io.StringIO()
    cells = [[str(cell).replace(".", ",") if separator == ";" and isinstance(cell, float) else cell
              for cell in row]
             for row in rows]
    csv.writer(text, delimiter=separator, **options).writerows(cells)
    return text.getvalue()


@pytest.mark.parametrize("text", [
    table([HEADER, *ROWS]), table([HEADER, *ROWS], ";"), table([HEADER, *ROWS], "\t", lineterminator="\n"),
    table([HEADER, *ROWS], quoting=csv.QUOTE_ALL), "\ufeff" + table([HEADER, *ROWS]),
    table([HEADER, *ROWS], "\t").encode("utf-16"), table([["Station 12, north"], [], HEADER, *ROWS]),
    table([["Log", "", "", "", ""], [""] * 5, HEADER, *ROWS], ";"),
    "# a, comment\n" + table([HEADER, *ROWS]) + "\n\n",
    table([row + [""] for row in [HEADER, *ROWS]])], ids=range(10))
def test_columns_as_spreadsheets_save_them(text):
    write("log.csv", text)
    assert info("log.csv")[0]["columns"] == HEADER
    same(result("convert", "log.csv:count"), [1, -2, 2**53 + 1])
    same(result("convert", "log.csv:temp (K)"), [271.5, np.nan, 1e-5])
    same(result("convert", "log.csv:ok[1:]"), [False, True])
    same(result("convert", "log.csv:temp\n(K),ok,temp (K)@f32"),
         [[271.5, 1, 271.5], [np.nan, 0, np.nan], [1e-5, 1, 1e-5]], "f4")
    assert "count" in fails(3, "its column 'date' is text", "convert", "log.csv").text.split("\n")[1]
    fails(3, "'2020-01-01' is not a number", "convert", "log.csv:date,count")
    same(result("run-op", "-e", "t.year", "t=log.csv:date"), [2020] * 3)
    fails(3, "no column named 'cuont'", "convert", "log.csv:ok,cuont")


@pytest.mark.parametrize("text, name, want, warning", [
    ("x\n1\n2\n", "x", [1, 2], ""), ("# a b\n1 2 # first\n3 4\n", "b", [2, 4], ""),
    (",a,b\n0,5,6\n1,7,8\n", "b,a", [[6, 5], [8, 7]], ""), ("a,b\nx,\ny,2\n", "b", [np.nan, 2], ""),
    ("t [s],v\n1,2\n", "t [s]", [1], ""), ("#,v\n1,2\n3,4\n", "v", [2, 4], ""),
    ("a,b,note\n1,2,first\n3,4,\n5,6,\n", "b", [2, 4, 6], ""), ("t,v\ns,K\n1,2\n", "v", [2], "line 2"),
    ("day,v\nMonday,1\nTotal,1\n", "v", [1], ""),
    ("land,2019,2020\nPeru,1,2\n", "2020", [2], "taken for the header"),
    ("colour,v\nred,1\n#00ff00,2\nblue,3\n", "v", [1, 2, 3], "")])
def test_kinds_of_header(text, name, want, warning):
    assert warning in run("convert", write("t.csv", text) + ":" + name, "-o", "t.npy", warns=warning).text
    same(np.load("t.npy"), want)


@pytest.mark.parametrize("text, name, code, cause", [
    ("a,a\n1,2\n", "a", 3, "both named"), ("1,2\n3,4\n", "a", 2, "no header"),
    ("n,v\nx,1\ny,z,2\nw,3\n", "v", 3, "line 3: ragged"),
    ('n,v\nx,1\n"y,2\nz,3\n', "v", 3, "line 3: a quote"),
    ("a;b\n1.234;0,5\n", "a", 3, "could separate thousands"), ('n,v\nx,"1,234"\n', "v", 3, "thousands")])
def test_columns_that_are_refused(text, name, code, cause):
    fails(code, cause, "convert", write("t.csv", text) + ":" + name)


@pytest.mark.threads
def test_a_long_table_on_several_threads():
    x = sample((30000, 3), "f8") * 10.0 ** sample((30000, 3), "i1").clip(-20, 20)
    forms = ["%r", "%.18e", "%.7g"]
    cells = [[form % value for form, value in zip(forms, row)] for row in x.tolist()]
    write("t.csv", table([["i", "note", "a", "b", "c"]] + [[i, "x\ny" * (i % 2), *row] for i,
                                                           row in enumerate(cells)]))
    want = np.array([[float(cell) for cell in row] for row in cells])
    same(result("convert", "t.csv:a,b,c", "--threads", 4), want)
    same(result("run-op", "add", "-:i", "-:a", "--from", "csv", stdin=read("t.csv")),
         np.arange(30000) + want[:, 0])
    write("t.csv", "1,2\n" * 200000 + "0.5,3\n" + "1,x\n" * 100000)
    fails(3, "line 200002: column 2", "convert", "t.csv", "--threads", 4)
    same(result("convert", write("t.csv", "1,2\n" * 200000 + "0.5,3\n") + "[-2:]", "--threads", 4),
         [[1, 2], [0.5, 3]])
