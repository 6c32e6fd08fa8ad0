"""run-op --each, and several results from one expression."""
import csv
import io
import json

import h5py
import numpy as np
import pytest
from models import bf16, load_checkpoint, load_file, model, save_checkpoint, save_file, widened
from support import close, fails, npy_bytes, peak_mib, read, result, run, same, sample

EACH = "run-op", "--each", "-e"
LORA = ("w + 2 * (B @ A)", "w=base/:{}.weight", "A=lora.safetensors:m.{}.lora_A",
        "B=lora.safetensors:m.{}.lora_B")


def adapter(*layers, **more):
    parts = {f"m.layers.{i}.q.lora_{part}": sample(shape, seed=i)
             for i in layers for part, shape in (("A", (2, 8)), ("B", (8, 2)))}
    save_file("lora.safetensors",
              {name: values for name, values in {**parts, **more}.items() if values is not None})
    return parts


def several(*words, **options):
    return dict(np.load(io.BytesIO(run(*words, "--to", "npz", **options).stdout)))


def test_an_average_of_two_checkpoints(device):
    a, b = model(1), model(2)
    words = *EACH, "0.75*a + 0.25*b", "a=" + save_checkpoint("a", a), "b=" + save_checkpoint("b", b, 3)
    fails(3, "steps: its integers would become floats", *words, "-o", "floats/", "--device", device)
    run(*words, "--exclude", "steps", "--keep-rest", "--device", device, "-o", "out/")
    got = load_checkpoint("out")
    assert got.keys() == a.keys() and load_file("out/model.safetensors")[1]["origin"] == "a"
    for name in a:
        same(got[name], a[name] if name == "steps"
             else bf16(0.75 * widened(a[name]) + 0.25 * widened(b[name])))


def test_an_adapter_is_merged():
    base, parts = model(), adapter(0, 10)
    save_checkpoint("base", base)
    run(*EACH, *LORA, "--keep-rest", "-o", "out/")
    for name, values in load_checkpoint("out").items():
        stem = "m." + name.replace(".weight", ".lora_")
        want = widened(base[name]) + 2 * parts[stem + "B"] @ parts[stem +
                                                                   "A"] if stem + "A" in parts else None
        assert values.dtype == base[name].dtype
        np.testing.assert_allclose(widened(values), widened(base[name]) if want is None else want,
                                   0 if want is None else 2 ** -8)
    assert list(several(*EACH, *LORA, "--include", "layers.0.q*", "--dtype", "f32")) == ["layers.0.q.weight"]


@pytest.mark.parametrize("more, flags, why, excuse", [
    ({"m.layers.0.q.lora_B": None}, ["--keep-rest"], "no partner lora.safetensors:m.layers.0.q.lora_B",
     "layers.0.*"),
    ({"m.embed": [1.0]}, ["--keep-rest"], "m.embed matches no operand", "m.embed"),
    ({"m.layers.5.q.lora_A": [1.0]}, ["--keep-rest"], "no partner base/:layers.5.q.weight", "*.5.*"),
    ({}, [], "3 tensors do not pair up", "*norm*")])
def test_an_adapter_is_never_half_applied(more, flags, why, excuse):
    save_checkpoint("base", model())
    adapter(0, 2, 10, **more)
    fails(3, why, *EACH, *LORA, *flags, "-o", "out/")
    run(*EACH, *LORA, *flags, "--exclude", excuse, "-o", "out/")


def test_mistakes_name_the_tensor_before_any_work():
    np.savez("a", first=np.ones(2), second=np.ones(3))
    np.savez("b", first=np.ones(2), second=np.full(4, 1e9))
    done = fails(2, "second: expression: shapes [3] and [4]", *EACH, "a + b", "a=a.npz", "b=b.npz", "--to",
                 "json")
    assert not done.stdout
    fails(3, "b.npz:second, for o.npz:second: value out of range at [0]", *EACH, "f16(b)", "b=b.npz", "-o",
          "o.npz")
    fails(2, "no operand is a whole container", *EACH, "a", "a=a.npz:first")
    fails(3, "matches no tensor", *EACH, "a", "a=a.npz:{}.weight")
    fails(2, "go with --each", "run-op", "abs", "a.npz:first", "--keep-rest")


def test_other_operands_are_the_same_each_time():
    with h5py.File("m.h5", "w") as file:
        file["g/a"], file["g/b"], file["k"] = [1.0, 2.0], [3.0, 4.0], 10.0
    got = several(*EACH, "x * k + p + n", "n=1", "x=m.h5:g[::-1]", "k=m.h5:k", "p=-",
                  stdin=npy_bytes(np.arange(2)))
    assert {name: values.tolist() for name, values in got.items()} == {"a": [21, 12], "b": [41, 32]}
    same(result("run-op", "--each", "sum", "m.h5:g", "--stack"), [3.0, 7.0])
    got = several(*EACH, '{"low": min(x), "all": x}', "x=m.h5:g", "--stack")
    assert (got["low"].tolist(), got["all"].tolist()) == ([1, 3], [[1, 2], [3, 4]])
    fails(2, "--stack: /k gives shape []", *EACH, "x", "x=m.h5", "--stack")


@pytest.mark.parametrize("expression, flags, want", [
    ("f32(x) * 2", [], {"h": "f2", "d": "f8"}), ("f32(x * 2)", [], {"h": "f4", "d": "f4"}),
    ("x * 2", ["--dtype", "f32"], {"h": "f4", "d": "f4"}), ("sum(x)", [], {"h": "f4", "d": "f8"}),
    ("x > 0", [], {"h": "?", "d": "?"}),
    ('{"{}": f32(x) + 1, "{}_b": f32(x) + 1, "n": 1}', ["--include", "h"],
     {"h": "f2", "h_b": "f4", "h.n": "i8"})])
def test_the_dtypes_and_names_of_results(expression, flags, want):
    np.savez("m", h=np.ones(2, "f2"), d=np.ones(2))
    assert {name: values.dtype
            for name, values in several(*EACH, expression, "x=m.npz", *flags).items()} == want


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.parametrize("output", ["out.safetensors", "out.npz", "out.h5", "out.json"])
def test_small_and_large_tensors_give_the_same_bytes_on_any_threads(output):
    tensors = {f"t{i}": sample((600, 500) if i == 300 else (i % 5, 7), seed=i) for i in range(700)}
    words = *EACH, 's = max(abs(w), 1, true) / 127; {"{}": i8(round(w / s)), "{}_scale": s}', \
        "w=m.safetensors"
    save_file("m.safetensors", tensors)
    outputs = []
    for threads in 1, 5:
        run(*words, "--threads", threads, "-o", output)
        outputs.append(read(output))
    assert outputs[0] == outputs[1]
    got = json.loads(outputs[0]) if output == "out.json" else several("convert", output)
    for name, w in tensors.items():
        scale = abs(w).max(1, keepdims=True) / np.float32(127)
        assert np.array_equal(np.ravel(got[name]), np.round(w / scale).ravel())
        assert np.array_equal(np.float32(got[name + "_scale"]).ravel(), scale.ravel())


@pytest.mark.plain
def test_memory_does_not_grow_with_the_tensors():
    save_file("m.safetensors", {f"t{i}": np.zeros((4000, 4000), "f4") for i in range(2)})
    assert peak_mib(*EACH, '{"{}": w * 2, "b": w + 1}', "w=m.safetensors", "--mem", "16M", "-o", "out/") < 40


def test_one_progress_bar_for_the_whole_job():
    lines = run(*EACH, "x", "x=" + save_checkpoint("m", model()), "--progress", "-o", "out/", warns=True).text
    assert lines.count("\n") <= 3 and "100%" in lines.splitlines()[-1]


def test_shared_work_is_done_once():
    np.save("q", q := sample((50, 64)))
    np.save("e", e := sample((9000, 64), seed=1))
    words = "run-op", "q=q.npy", "e=e.npy", "--mem", "4M", "--device", "cpu", "-e"
    knn = 's = q @ e.T; {"ids": argtopk(s, 10), "scores": topk(s, 10)}'
    got = several(*words, knn)
    same(got["ids"], np.argsort(-(q.astype("f8") @ e.T), 1)[:, :10])
    close(got["scores"], -np.sort(-(q @ e.T), 1)[:, :10], "f4", 1e-4)
    for expression in knn, 's = q @ e.T; {"s": s, "rows": max(s, 1), "all": sum(s)}':
        assert run(*words, expression, "--explain", "-o", "o.npz").stdout.count(b"= matmul") == 1


PIECES = ["x", "x.T", "x * y", "sum(x, 0)", "max(x * y, 0)", "argmax(x, 1)", "mean(x)", "x @ y.T",
          "x[::-2, 1:]",
          "cumsum(x, 0)", "cumsum(x, 1)", "x - mean(x, 0)", "reshape(x * y, [-1])", "x[:0]", "var(y, 1)",
          "x[1] * 0 + 3"]


@pytest.mark.parametrize("seed", range(12))
def test_results_together_are_what_they_are_alone(seed, device):
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(-9, 9, (70, 70)).astype("f8") for _ in "xy")
    np.save("y", y)
    pieces = rng.choice([piece for piece in PIECES if device == "cpu" or "cumsum" not in piece], 7)
    got = several("run-op", "-e", "{" + "".join(f"'r{i}': {piece}," for i, piece in enumerate(pieces)) +
                  "}", "x=-",
                  "y=y.npy", "--mem", ["16K", "100K", "9M"][seed % 3], "--device", device, stdin=npy_bytes(x))
    for i, piece in enumerate(pieces):
        want = eval(piece, {**vars(np), "max": np.max, "x": x, "y": y})
        close(got[f"r{i}"], want, want.dtype, 1e-12, 1e-12)


def test_several_tensors_as_text():
    odd = {"a,b": 1, '"q"': 2.5, "=1+1": True, "-x\ny": -3}
    np.savez("scalars", **odd)
    np.savez("vectors", **{name: [value] * 70000 for name, value in odd.items()})
    cells = ["a,b", '"q"', "'=1+1", "'-x\ny"]
    for kind, separator in ("csv", ","), ("tsv", "\t"):
        def rows(path):
            text = run("convert", path, "--to", kind).stdout.decode()
            return list(csv.reader(io.StringIO(text), delimiter=separator))
        assert rows("scalars.npz") == [list(pair) for pair in zip(cells, ["1", "2.5", "1", "-3"])]
        assert rows("vectors.npz") == [cells] + [["1", "2.5", "1", "-3"]] * 70000
    assert json.loads(run("convert", "scalars.npz", "--to", "json").stdout) == odd
    assert json.loads(run("run-op", "-e", '{"m": [[1], [2]], "e": []}', "--to", "json").stdout) == \
        {"m": [[1], [2]], "e": []}
    fails(2, "'b' has shape [2]", "run-op", "-e", '{"a": 1, "b": [1, 2]}', "-o", "out.csv")
    fails(2, "there are 2 tensors", "run-op", "-e", '{"a": 1, "b": [1, 2]}', "-o", "out.npy")
