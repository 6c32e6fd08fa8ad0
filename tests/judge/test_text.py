"""CSV, TSV, whitespace columns and JSON, as people save them."""
import io
import json
import re
from decimal import Decimal

import numpy as np
import pytest
from support import fails, npy_bytes, result, run, same, sample, write

TABLE = [[1.5, -2], [3, 4e-3]]


@pytest.mark.parametrize("name, text", [
    ("a.csv", "1.5,-2\n3,4e-3"), ("a.csv", "\ufeff1.5,-2\r\n3,0.004\r\n"),
    ("a.csv", "1.5,-2\r3,.004\r"), ("a.csv", "x,y\n1.5,-2\n3,4e-3\n"),
    ("a.csv", "A run, second try, by hand\n\n# note\nx (mm),y\n1.5, -2\n\n3 ,4e-3 # late\n"),
    ("a.csv", '"x, mm","y"\n"1.5","-2"\n"3","4E-03"\n'), ("a.csv", "sep=;\nx;y\n1,5;-2\n3;0,004\n"),
    ("a.csv", '"1,5",-2\n3,"0,004"\n'), ("a.csv", "1.5,-2,\n3,4e-3,\n"),
    ("a.csv", "+1.5,\u22122\n3\u00a0,4e-3\n"), ("a.CSV", "1.5\t-2\n3\t4e-3\n"),
    ("a.tsv", "a b\tc\n1,5\t-2\n3\t4e-3\n"), ("a.txt", "  1.5   -2\n\t3\t4e-3  \n"),
    ("a.txt", "1.5\t\t-2\n3\t\t4e-3\n"), ("a.txt", "1.5,-2\n3,4e-3\n"),
    ("a.csv", b"\xb5m,\xb0C\n1.5,-2\n3,4e-3\n"), ("a.tsv", "x\ty\n1.5\t-2\n3\t4e-3".encode("utf-16")),
    ("a.json", "\ufeff[\r\n [1.5, -2],\r\n [3, 4e-3]\r\n]\r\n")])
def test_the_same_table_however_it_was_saved(name, text):
    same(result("convert", write(name, text)), TABLE)


@pytest.mark.parametrize("name, text, want, dtype", [
    ("a.csv", "1\n2\n", [[1], [2]], "i8"), ("a.csv", "1,2\n", [[1, 2]], "i8"),
    ("a.txt", "1\n2\n", [1, 2], "i8"), ("a.csv", "9007199254740993", [[2 ** 53 + 1]], "i8"),
    ("a.csv", "1,,3\nNA,inf,\n", [[1, np.nan, 3], [np.nan, np.inf, np.nan]], "f8"),
    ("a.csv", "1,\n2,5\n", [[1, np.nan], [2, 5]], "f8"), ("a.csv", "1\n#N/A\n", [[1], [np.nan]], "f8"),
    ("a.tsv", "1\t\t3\n", [[1, np.nan, 3]], "f8"), ("a.csv@u8", "1,2", [[1, 2]], "u1"),
    ("a.csv@u64", "18446744073709551615", [[2 ** 64 - 1]], "u8"), ("a.json", "7", 7, "i8"),
    ("a.json", '[null, "-inf", NaN]', [np.nan, -np.inf, np.nan], "f8"),
    ("a.json", "[[], []]", [[], []], "i8"), ("a.json", "[true, false]", [1, 0], "?")])
def test_shapes_and_dtypes(name, text, want, dtype):
    write(name.split("@")[0], text)
    same(result("convert", name), want, dtype)


@pytest.mark.parametrize("name, text, why", [
    ("a.csv", "1,2\n3\n", "line 2: ragged"), ("a.csv", "1,2\n3,4,5\n", "line 2: ragged"),
    ("a.csv", "a,b\n1,2\n3,x\n", "line 3: column 2: 'x'"), ("a.csv", "1,2x\n3,4\n", "line 1: '2x'"),
    ("a.csv", "id,v\nann,1\nbo,2\n", "line 2: 'ann'"), ("a.tsv", "1,234\t5\n", "thousands"),
    ("a.csv", "1.234;2,5\n", "thousands"), ("a.csv", "1;2\n1.234,5;3\n", "line 2"),
    ("a.csv", "a,b\n", "no row of numbers"), ("a.csv", "99999999999999999999\n", "@f64"),
    ("a.csv@u64", "18446744073709551616", "does not fit u64"),
    ("a.csv", "1\n1e999\n", "line 2"), ("a.csv@u8", "300\n", "does not fit u8"),
    ("a.json", "[[1],\n[2, 3]]", "line 2: ragged"), ("a.json", "[1, [2]]", "ragged"),
    ("a.json", '[1, {"a": 1}]', "object"), ("a.json", "[1, 2", "truncated"),
    ("a.json", "[" * 99, "rank limit")])
def test_ambiguous_or_ragged_text_is_refused(name, text, why):
    write(name.split("@")[0], text)
    fails(3, why, "convert", name, "-o", "out.npy")


@pytest.mark.parametrize("text, lines, want", [
    ("1,2\n,\n3,4\n", [2], [[1, 2], [3, 4]]), (",\n1,2\n,\n", [1, 3], [[1, 2]]),
    ("1,2,bad\n3,4,bad\n5,6\n", [1, 2], [[5, 6]]), ("1.5,2.5 3.5\n4.5,5.5,6.5\n", [1], [[4.5, 5.5, 6.5]]),
    ("T,I\nERR,ERR\n2.5,3\n", [2], [[2.5, 3]]), ("T,I\ns,mA\n2.5,3\n", [2], [[2.5, 3]]),
    ("T,I\nERR\n,\n2.5,3\n", [2, 3], [[2.5, 3]]), ("Run 7\nx,y\n1,2\n", [1], [[1, 2]]),
    ("x\n1\n\n3\n", [3], [[1], [3]]), ('""\n1\n', [1], [[1]]), ("x\n1\n\n\n", [], [[1]]),
    ("Title,\n,\nChannel 1,Channel 2\n1,2\n", [], [[1, 2]]), ("x,y\n\n1,2\n\n3,4\n", [], [[1, 2], [3, 4]])])
def test_no_row_vanishes_in_silence(text, lines, want):
    done = run("convert", write("a.csv", text), warns=True)
    assert [int(line) for line in re.findall(r"line (\d+):", done.text)] == lines
    assert np.load(io.BytesIO(done.stdout)).tolist() == want


@pytest.mark.threads
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_long_table_is_read_in_batches(ending):
    x = sample((60000, 2), "f8").round(3)
    lines = ["x,y,note", *(f"{a},{b},n" for a, b in x)]
    lines[30001] = lines[30001][:-1] + '"' + "1,2,3\n" * 60000 + '"'
    for shift in range(3):  # so that some batch ends within a CRLF
        text = " " * shift + "\n".join(lines)
        same(result("convert", write("a.csv", text.replace("\n", ending)) + ":y", "--threads", 3), x[:, 1])
    write("a.csv", (text + "\n1,z,n").replace("\n", ending))
    fails(3, "line 120002: column 2", "convert", "a.csv:y")
    same(result("convert", write("a.csv", f"17,2{ending}" * 200000 + "0.5,1"), "--threads", 3),
         [[17, 2]] * 200000 + [[0.5, 1]])
    done = run("convert", write("a.csv", f"1{ending * 600000}2"), "--threads", 3, warns=True)
    assert re.findall(r"line (\d+):", done.text) == ["600000"]


@pytest.mark.threads
@pytest.mark.parametrize("indent", [None, 1])
def test_long_json_is_read_in_batches(indent):
    x = sample((40, 500, 7), "i2").astype("f8")
    x[-1, -1, -1] = 0.5  # which makes floats of all that were read as integers
    text = json.dumps(x.tolist(), indent=indent).replace(".0", "")
    same(result("convert", write("a.json", text), "--threads", 3), x)
    cut = text.index(",", 600000)
    line = text[:cut].count("\n") + 1
    for wrong, why in (",,", "expected a number"), (" 1,", "expected ','"), (",x,", "not a number: x"):
        fails(3, f"line {line}: {why}", "convert", write("a.json", text[:cut] + wrong + text[cut + 1:-9]),
              "--threads", 3)
    fails(3, "truncated", "convert", write("a.json", text[:cut]), "--threads", 3)


def test_a_comma_below_a_lone_cell():
    fails(3, "line 2: ragged, or ambiguous", "convert", write("a.csv", "3\n10,20\n30,40\n"), "-o", "out.npy")
    same(result("convert", "a.csv", "--from", "tsv"), [[3], [10.2], [30.4]])
    same(result("convert", write("a.csv", '3\n"10,20"\n')), [[3], [10.2]])
    assert "decimal mark" in run("convert", write("a.txt", "3\n10,20\n"), warns=True).text


@pytest.mark.parametrize("name, text, where", [
    ("a.csv", "0.5,1700000000123456789\n", "line 1: column 2"),
    ("a.json", "[0.5,\n9007199254740993]", "line 2"),
    ("a.csv", "1,100000000000000000000001\n0.5,1\n", "column 2")])
def test_an_integer_that_is_rounded(name, text, where):
    assert "@f64" in fails(3, where, "convert", write(name, text)).text
    run("convert", name + "@f64")
    run("convert", write("exact.csv", f"{2 ** 60},0.5,{2 ** 70}\n"))


def test_a_lone_column_that_meets_a_vector():
    np.save("p", [1, 0, 1])
    words = "run-op", "-e", "mean(p == y)", "p=p.npy"
    fails(2, "'y.csv[:,0]'", *words, "y=" + write("y.csv", "1\n0\n0\n"))
    assert result(*words, "y=y.csv[:,0]") == np.float32(2 / 3)
    fails(2, "square", "run-op", "-e", "p - y * 2", "p=p.npy", "y=y.csv")
    assert result("run-op", "-e", "p - y.values", "p=p.npy", "y=y.csv").shape == (3, 3)
    run("run-op", "-e", "y + y.T", "y=y.csv")


@pytest.mark.parametrize("text", ["0,1\n2,3\n", "0.0,1.0\n0.5,2.0\n", "a,b\n0,1\n0.5,2\n", "0\n0.5\n"])
def test_a_first_row_of_numbers_is_data(text):
    assert len(result("convert", write("a.csv", text))) == 2


def test_a_first_row_that_may_number_the_columns_is_refused():
    assert "@f64" in fails(3, "put # before it", "convert", write("a.csv", "0,1\n0.5,2.0\n")).text
    same(result("convert", "a.csv@f64"), [[0, 1], [.5, 2]])
    same(result("convert", write("a.csv", "#0,1\n0.5,2.0\n")), [[.5, 2]])


@pytest.mark.parametrize("text, name, want", [
    ("item,price\n#2 pencil,2.5\npen,3\n", ":price", [2.5, 3]),
    ("k,a,b\nx,1,0.1\ny,2,0.2\nTotal,3,0.3\n", ":a,b", [[1, .1], [2, .2]]),
    ("k;a\nx;1,5\ny;2\nGrand total;3,5\n\n", ":a", [1.5, 2]),
    (",a,b\n0,5,6\n1,7,8\n2,9,9\n", "", [[5, 6], [7, 8], [9, 9]]),
    (",0,1\n0,7,8\n1,9,9\n", "", [[7, 8], [9, 9]]),
    ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ":b", [6, 8]), ("a,b\nr1,5,6\nr2,7,8\n", ":a", [5, 7]),
    ("1.0D+03,2.5d-1\n", "", [[1000, .25]]), ("Readings of May\nv\n1\n2\n", ":v", [1, 2]),
    ("sep=;\nv\n1,5\n2\n", ":v", [1.5, 2])])
def test_tables_as_people_save_them(text, name, want):
    same(result("convert", write("t.csv", text) + name), want)


@pytest.mark.parametrize("cell, cause", [("<0.5", "line 2"), ("ND", "line 2"), ("BDL", "line 2"),
                                         ("#DIV/0!", "line 2"), ("$12.50", "money"), ("12%", "percent"),
                                         ("(3.5)", "bracket")])
def test_a_marked_number_is_no_row_of_units(cell, cause):
    assert cell in fails(3, cause, "convert", write("t.csv", f"site,c\nA,{cell}\nB,0.7\n") + ":c").text


def test_a_lone_column_with_decimal_commas():
    fails(3, "comma", "convert", write("t.csv", "price\n1,5\n2,5\n"))
    same(result("convert", "t.csv:price", "--from", "tsv"), [1.5, 2.5])


def test_a_name_that_is_not_utf_8():
    fails(3, "UTF-8", "convert", write("t.csv", "größe,b\n1,2\n".encode("latin-1")) + ":größe")


def test_a_json_object_is_a_container():
    run("run-op", "-e", '{"a": [1, 2], "b/c": 0.5}', "-o", "o.json")
    same(result("convert", "o.json:a"), [1, 2])
    run("convert", "o.json", "-o", "o.npz")
    assert {name: value.tolist() for name, value in np.load("o.npz").items()} == {"a": [1, 2], "b/c": 0.5}


@pytest.mark.threads
@pytest.mark.parametrize("kind, separator", [("csv", ","), ("tsv", "\t"), ("txt", " "), ("json", 0)])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8", "u8"])
def test_text_reads_back_to_the_same_bits(kind, separator, dtype):
    x = sample((3000, 4), "u" + dtype[1]).view(dtype)
    x[x != x] = 0
    text = run("convert", "-", "--to", kind, "--mem", "64K", stdin=npy_bytes(x)).stdout
    theirs = np.loadtxt(io.BytesIO(text), dtype, delimiter=separator) if separator else \
        np.array(json.loads(text), object).astype(dtype)
    ours = result("convert", f"-@{dtype[0]}{8 * x.itemsize}", "--from", kind, stdin=text)
    assert theirs.tobytes() == ours.tobytes() == x.tobytes()


def test_text_is_short_in_any_locale():
    words = "create", "values", "[[0.1, 1, 1e-7], [-0.0, 123456.7, nan]]", "--to", "csv"
    assert run(*words, env={"LC_ALL": "de_DE.UTF-8"}).stdout == b"0.1,1.0,1e-07\n-0.0,123456.7,nan\n"
    assert json.loads(run("create", "zeros", "--shape", "2,0,3", "--to", "json").stdout) == [[], []]
    fails(2, "rows and columns", "create", "zeros", "--shape", "1,1,1", "-o", "x.csv")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_have_the_digits_that_numpy_prints(dtype):
    limits = np.finfo(dtype)
    with np.errstate(all="ignore"):
        tens = np.array([float(f"1e{power}") for power in range(-323, 309)]).astype(dtype)
        x = np.concatenate([sample(20000, "u" + dtype[1]).view(dtype), sample(5000, dtype), tens,
                            np.nextafter(tens, limits.max), np.nextafter(tens, -limits.max),
                            np.array([limits.max, limits.tiny], dtype)])
    # At a power of two, NumPy may save a digit by printing a decimal that is not the nearest.
    x = x[np.isfinite(x)]
    x = x[abs(np.frexp(x)[0]) != 0.5]
    lines = run("convert", "-", "--to", "txt", stdin=npy_bytes(x)).stdout.decode().split()
    assert [Decimal(line) for line in lines] == [Decimal(np.format_float_scientific(v)) for v in x]
