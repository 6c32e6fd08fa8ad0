"""Parquet, which pyarrow writes and judges."""
import decimal
import glob
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from server import Server
from support import (SHARED, fails, info, peak_mib, read, refuses_each_truncation, result, run, same, sample,
                     write)

CODES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()


def as_lists(x, mask=None):
    column = pa.array(x.ravel(), mask=None if mask is None else mask.ravel())
    for extent in x.shape[:0:-1]:
        column = pa.ListArray.from_arrays(np.arange(0, len(column) + 1, extent, "i4"), column)
    return column


def to_numpy(column):
    column, shape = column.combine_chunks(), [len(column)]
    while pa.types.is_list(column.type):
        shape.append(len(column[0]))
        column = column.flatten()
    values = column.to_numpy(zero_copy_only=False)
    return (np.array([np.nan if v is None else v for v in values], "f8") if values.dtype == "O"
            else values).reshape(shape)


def random_options(rng, table):
    options = {"compression": str(rng.choice(["none", "snappy", "gzip", "zstd", "lz4"])),
               "data_page_version": str(rng.choice(["1.0", "2.0"])),
               "data_page_size": int(rng.choice([200, 5000, 1 << 20])),
               "row_group_size": int(rng.choice([97, 1000, 10 ** 6])),
               "write_statistics": bool(rng.integers(2)),
               "write_page_checksum": bool(rng.integers(2)), "write_batch_size": 50,
               "use_compliant_nested_type": bool(rng.integers(2)), "dictionary_pagesize_limit": 2000}
    if rng.integers(2):
        return options
    pq.write_table(table.slice(0, 1), "probe.parquet",
                   use_compliant_nested_type=options["use_compliant_nested_type"])
    encodings = {"BOOLEAN": ["RLE"], "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
                 "FLOAT": ["BYTE_STREAM_SPLIT"],
                 "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]}
    encodings.update(INT64=encodings["INT32"], DOUBLE=encodings["FLOAT"])
    return {**options, "use_dictionary": False, "column_encoding": {
        leaf.path: str(rng.choice(["PLAIN"] + encodings[leaf.physical_type]))
        for leaf in pq.ParquetFile("probe.parquet").schema}}


@pytest.mark.parametrize("seed", range(24))
def test_what_pyarrow_writes(seed):
    rng = np.random.default_rng(seed)
    rows, columns, want = int(rng.choice([1, 130, 2500])), {}, {}
    for code in CODES:
        for kind in "plain", "nulls":
            x = sample((rows, *rng.integers(1, 6, rng.integers(3))), code, seed)
            mask = rng.random(x.shape) < rng.choice([0.001, 0.3,
                                                     1]) if kind == "nulls" else np.zeros(x.shape, "?")
            x = x >> 12 if kind == "nulls" and code in ("i8", "u8") else x
            columns[name := f"{kind}_{np.dtype(code)}"] = as_lists(x, mask)
            want[name] = np.where(mask, np.nan, x if code[0] == "f" else x.astype("f8")) if mask.any() else x
    cents = rng.integers(-10 ** 9, 10 ** 9, rows)
    for precision in 11, 30:
        columns[f"decimal{precision}"] = pa.array([decimal.Decimal(int(c)) / 100 for c in cents],
                                                  pa.decimal128(precision, 2))
        want[f"decimal{precision}"] = cents / 100
    for unit in "D", "ms", "us", "ns":
        want[unit] = np.where(rng.random(rows) < 0.1, np.datetime64("NaT", unit),
                              (cents // 1000).astype(f"M8[{unit}]"))
        columns[unit] = pa.array(want[unit], from_pandas=True)
    columns["s"] = pa.StructArray.from_arrays([pa.array(cents), as_lists(x := sample((rows, 2)))], ["a", "b"])
    want.update({"s/a": cents, "s/b": x})
    table = pa.table(columns)
    pq.write_table(table, "x.parquet", **random_options(rng, table))
    got = result("convert", "x.parquet", "--to", "npz")
    assert list(got) == list(want)
    for name in want:
        same(got[name], want[name], about=name)
    for name in rng.choice([name for name in want if "_" in name], 4):
        same(result("convert", f"x.parquet:{name}[::-3]", "--mem", "1M"), want[name][::-3], about=name)


@pytest.mark.parametrize("compression", ["zstd", "gzip", "none"])
@pytest.mark.parametrize("rows", [0, 5, 70000])
def test_what_tnsr_writes(rows, compression):
    want = {f"{np.dtype(code)}{len(tail)}": sample((rows, *tail), code) for code in CODES
            for tail in ([], [1], [9, ])}
    want["wide"] = sample((rows, 300))
    for unit in "D", "s", "ns":
        want[unit] = np.where(np.arange(rows) % 7 == 3, np.datetime64("NaT", unit),
                              (np.arange(rows) - 2).astype(f"M8[{unit}]"))
    np.savez("x", **want)
    run("convert", "x.npz", "-o", "x.parquet", "--compress", compression)
    table, back = pq.read_table("x.parquet", page_checksum_verification=True), \
        result("convert", "x.parquet", "--to", "npz")
    assert table.column_names == list(want) and table.num_rows == rows
    assert pq.ParquetFile("x.parquet").num_row_groups == -(-rows // 32768)
    for name in want if rows else []:
        same(to_numpy(table[name]), want[name], "M8[ms]" if name == "s" else None, name)
        same(back[name], want[name], "M8[ms]" if name == "s" else None, name)
    assert run("convert", "x.npz", "--to", "parquet", "--compress", compression, "--threads",
               1).stdout == read("x.parquet")


def test_tables_and_their_headers():
    run("convert", write("t.csv", "a,b c\n" + "1,2.5\n3,\n" * 200000), "-o", "t.parquet")
    table = pq.read_table("t.parquet")
    assert table.column_names == ["a", "b c"] and table["a"].to_pylist() == [1, 3] * 200000
    same(result("convert", "t.parquet:b c,a[:2]"), [[2.5, 1], [np.nan, 3]])
    assert run("convert", "t.parquet[:1]", "--to", "csv").stdout == b"a,b c\n1.0,2.5\n"
    run("convert", "t.parquet", "c=t.csv:a", "-o", "t.parquet")
    assert pq.read_table("t.parquet").column_names == ["a", "b c", "c"]
    fails(2, "only whole", "convert", "t.csv:a", "-o", "t.parquet:d")
    fails(2, "of one length", "convert", "a=t.csv[:3]", "b=t.csv[:4]", "-o", "u.parquet")
    fails(3, "no tensor named 'a,z'", "convert", "t.parquet:a,z")


def test_null_lists_patterns_and_old_times():
    times = np.array(["1900-01-01T00:00:00.000000001", "NaT", "2200-05-06"], "M8[ns]")
    for i, (ids, lists) in enumerate([([1, 2, 3], [[1, 2], None, [3, None]]),
                                      ([4, None, 6], [None, None, [5, 6]])]):
        pq.write_table(pa.table({"id": ids, "e": lists, "t": times, "text": ["a"] * 3}), f"p{i}.parquet",
                       use_deprecated_int96_timestamps=True)
    same(result("convert", "p*.parquet:id"), [1, 2, 3, 4, np.nan, 6])
    same(result("convert", "p*.parquet:e[:, 1]"), [2, np.nan, np.nan, np.nan, np.nan, 6])
    same(result("convert", "p0.parquet:t"), times)
    run("diff", "p0.parquet:text", "p1.parquet:text")
    fails(3, "would destroy 'text'", "convert", "p0.parquet", "--exclude", "text", "-o", "p0.parquet")


def test_what_is_refused():
    for column, message, options in [
            ([[1, 2], [3]], "differ in length", {}), ([[1, 2], []], "differ in length", {}),
            ([[1, 2, 3], [4]], "differ in length", {}), ([2 ** 53 + 1, None], "would round", {}),
            ([[1, 2]] * 999 + [[1, 2, 3], [4]], "differ in length",
             {"data_page_size": 9, "write_batch_size": 9}),
            (["a"], "text", {}), ([1], "Brotli", {"compression": "brotli"})]:
        pq.write_table(pa.table({"x": column}), "x.parquet", **options)
        fails(3, message, "convert", "x.parquet:x", "-o", "y.npy")
    pq.write_table(pa.table({"x": sample(1000)}), "x.parquet", write_page_checksum=True)
    assert refuses_each_truncation("x.parquet") == 24
    whole = read("x.parquet")
    fails(3, "checksum", "show", write("x.parquet", whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]))


def test_only_what_is_needed_is_read():
    x = sample((8, 1 << 20))
    pq.write_table(pa.table({f"c{i}": x[i] for i in range(8)}), "x.parquet", row_group_size=1 << 18,
                   use_dictionary=False)
    with Server(".") as web:
        for ref, want, share in [("c3", x[3], 1 / 8), ("c5[-1000:]", x[5, -1000:], 1 / 32)]:
            web.forget()
            same(result("convert", f"{web.url}/x.parquet:{ref}"), want)
            assert web.sent < share * os.path.getsize("x.parquet") + 300000
    pq.write_table(pa.table({"e": as_lists(np.tile(x.reshape(-1, 256), (4, 1)))}), "e.parquet")
    assert peak_mib("convert", "e.parquet", "-o", "e.npy") < 48


@pytest.mark.skipif(not os.path.isdir(SHARED), reason="the folder of shared test data is absent")
def test_public_files():
    checked = 0
    for path in glob.glob(f"{SHARED}/corpus-fields/apache-parquet-testing/*"):
        table = pq.read_table(path)
        for entry, column in zip(info(path, warns=True), table.columns):
            is_other = any(word in str(column.type) for word in ("list", "string", "binary"))
            assert ("unsupported" in entry) == is_other, entry
            if not is_other:
                same(result("convert", f"{path}:{entry['name']}"), to_numpy(column))
                checked += 1
    assert checked == 38
