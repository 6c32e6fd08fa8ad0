"""JSON Lines, and lists of JSON objects. pandas judges."""
import io
import json

import numpy as np
import pandas
import pytest
from support import fails, info, read, result, run, same, write


def make_records(seed, count):
    rng = np.random.default_rng(seed)
    for step in range(count):
        record = {"step": step, "loss": rng.standard_normal() * 10.0 ** rng.integers(-30, 30),
                  "best": step % 3 == 0,
                  "note": 'a "quoted" } \\ ] \u00e9' * int(rng.integers(3)), "gr\u00fcn\t": -step,
                  "eval": {"top": {"one": rng.random()}, "count": int(rng.integers(9))},
                  "emb": rng.random((2, 3)).tolist(), "tags": [{"a": [1, {}]}]}
        keys = [key for key in rng.permutation(list(record)) if key in ("step", "best") or step == 0
                or rng.random() < 0.8]
        yield {key: None if key in ("loss", "emb") and step % 11 == 5 else record[key] for key in keys}


def as_lines(records, ending="\n"):
    return "".join(json.dumps(record) + ending for record in records)


@pytest.mark.parametrize("seed, count", [(0, 1), (1, 40), (2, 3000)])
def test_columns(seed, count):
    records = list(make_records(seed, count))
    want = pandas.json_normalize(records, sep="/")
    forms = {"x.jsonl:": as_lines(records),
             "y.ndjson:": "\ufeff\r\n" + as_lines(records, " \r\n\r\n").rstrip(),
             "list.json:": json.dumps(records, indent=1, ensure_ascii=False),
             "state.json:log/history/": json.dumps({"epoch": 3, "log": {"history": records}, "end": [1]})}
    for ref, text in forms.items():
        path, group = ref.split(":")
        got = result("convert", write(path, text), "--to", "npz", "--mem", "1M", warns=True)
        for name in "step", "loss", "best", "gr\u00fcn\t", "eval/top/one", "eval/count":
            same(got[group + name], want[name].to_numpy(), about=name)
        same(got[group + "emb"],
             [item if isinstance(item, list) else np.full((2, 3), np.nan) for item in want["emb"]])
        same(result("convert", ref + "step,loss"), want[["step", "loss"]].to_numpy("f8"))
        fails(3, "text", "convert", ref + "note")
        run("diff", path, write("copy-" + path, text), "--equal-nan")
    np.testing.assert_array_equal(result("convert", "x.jsonl:loss"),
                                  pandas.read_json("x.jsonl", lines=True, precise_float=True)["loss"])


def test_as_people_save_it():
    write("x.jsonl",
          '{"a": NaN, "b": "NaN", "c": 1}\n{"a": -Infinity, "b": 2, "c": 2}\n'
          '{"a": 1E2, "b": "Infinity", "c": 3}')
    same(result("convert", "x.jsonl:a,b"), [[np.nan, np.nan], [-np.inf, 2], [100, np.inf]])
    same(result("convert", "x.jsonl:c@u8"), [1, 2, 3], "u1")
    same(result("convert", write("wide.jsonl", read("x.jsonl").decode().encode("utf-16")) + ":c"), [1, 2, 3])
    same(result("convert", "-:c", "--from", "jsonl", stdin=read("x.jsonl")), [1, 2, 3])
    same(result("convert", write("rows.jsonl", "[1, 2]\n[3, null]\n")), [[1, 2], [3, np.nan]])
    fails(3, "--from jsonl", "info", write("x.json", read("x.jsonl")))
    write("log1.jsonl", '{"a": 1}\n'), write("log2.jsonl", '{"a": 2}\n{}\n')
    same(result("convert", "log*.jsonl:a"), [1, 2, np.nan])
    table = pandas.read_csv(io.BytesIO(run("convert", "x.jsonl", "--to", "csv").stdout))
    assert list(table) == ["a", "b", "c"] and list(table["c"]) == [1, 2, 3]
    run("diff", write("a.jsonl", '{"t": "one"}'), write("b.jsonl", '{"t": "two"}'), code=1)
    assert [entry["name"] for entry in info("x.jsonl")] == ["a", "b", "c"]


@pytest.mark.parametrize("second, message", [
    ('{"a": 2', "line 2: truncated"), ('{"a": 2,}', "line 2: a name in quotes"),
    ("{'a': 2}", "line 2: a name in quotes"),
    ('{"a": 1.2.3}', "line 2: expected a value"), ('{"a": 1e999}', "line 2: expected a value"),
    ('{"a": 2 "b": 3}', "line 2: expected ','"), ('{"a": "2"}', "line 2: it has numbers and text"),
    ('{"a": [2]}', "not nested to one depth"), ('{"a": 2, "a": 3}', "line 2: a record has the key twice"),
    ('{"a": 9007199254740993}\n{}', "@f64"), ('{"b": "open\n{"a": 1}', "line 2: a string is not closed"),
    ('{"b": ' + "[" * 200, "limit of 100"), ('{"' + "k" * 5000 + '": 1}', "limit of 4096"),
    (json.dumps({str(i): 1 for i in range(70000)}), "limit of 65536")], ids=lambda text: text[:20])
def test_what_is_refused(second, message):
    fails(3, message, "convert", write("x.jsonl", '{"a": 1}\n' + second) + ":a")


def test_ragged_lists_are_not_passed_over():
    write("x.jsonl", '{"a": 1, "ids": [1, 2]}\n{"a": 2, "ids": [3]}\n')
    fails(3, "line 2: its lists differ in length", "convert", "x.jsonl", "-o", "y.npz")
    same(result("convert", "x.jsonl:a"), [1, 2])
