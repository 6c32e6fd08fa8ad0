"""The shapes of plans, as --explain prints them. Inputs are sparse files, since nothing is run."""
import math
import re
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from support import close, evaluate, npy_bytes, run, same, sample

RESIDUAL = "x = x + relu(x @ w) * 0.1;"
SINKHORN = "k = k / sum(k, 1, true); k = k / sum(k, 0, true);"
STENCIL = "x = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) * 0.25;"
POOLING = "x = (x[::2, ::2] + x[1::2, ::2] + x[::2, 1::2] + x[1::2, 1::2]) / 4;"
RECURRENT = "z = sigmoid(h@w + x[{0}]@w); h = z*h + (1-z)*tanh(h@w);"


def summary(text):
    def number(pattern):
        return sum(map(int, re.findall(pattern, text)))
    return SimpleNamespace(
        text=text, passes=number(r"passes: (\d+)"), disk=number(r"temporary files: (\d+)") << 10,
        memory=number(r"memory: (\d+)") << 10, products=text.count("= matmul"), loads=text.count("= load"),
        steps=text.count(" = "))


def plan(expression, *flags, **shapes):
    for name, shape in shapes.items():
        with open(f"{name}.bin", "wb") as file:
            file.truncate(4 * math.prod(shape))
    operands = [f"{name}={name}.bin@{'x'.join(map(str, shape))}xf32" for name, shape in shapes.items()]
    return summary(run("run-op", "-e", expression, *operands, "--explain", "--device", "cpu", "--threads", 2,
                       "-o", "out.npy", *flags).stdout.decode())


def recurrent(steps):
    return "".join(RECURRENT.format(t) for t in range(steps)) + "h"


def test_each_product_of_a_residual_chain_is_planned_once():
    made = plan(RESIDUAL * 6 + "x", x=(8192, 1024), w=(1024, 1024))
    assert (made.products, made.disk) == (6, 0) and made.memory <= 256 << 20


def test_equal_products_are_shared():
    assert plan(recurrent(29), h=(64, 64), w=(64, 64), x=(29, 64, 64)).products <= 3 * 29
    assert plan("(a @ b) * 2 + sqrt(a @ b)", a=(500, 500), b=(500, 500)).products == 1


@pytest.mark.parametrize("step, result, shapes", [
    (RESIDUAL, "x", {"x": (512, 256), "w": (256, 256)}), (SINKHORN, "k", {"k": (2000, 3000)}),
    (STENCIL, "x", {"x": (4000, 4000)}), ("x = softmax(x, 0) + x.T;", "x", {"x": (300, 300)}),
    ("x = x + x[::-1];", "x", {"x": (9,)})])
def test_ten_times_the_steps_are_ten_times_the_plan(step, result, shapes):
    short, long = (plan(step * count + result, **shapes) for count in (100, 1000))
    assert long.steps <= 11 * short.steps and long.passes <= 11 * short.passes
    assert long.memory <= 256 << 20 and long.disk == 0


def test_the_room_of_an_intermediate_is_used_again():
    made = plan(STENCIL * 40 + "x", x=(20000, 20000))
    assert made.passes > 4 and 0 < made.disk <= 3 * 4 * 20000 ** 2


def test_neighbours_share_one_load():
    made = plan(STENCIL + "x", x=(2000, 2000))
    assert (made.passes, made.loads) == (1, 1) and "halo" in made.text


@pytest.mark.parametrize("expression", [
    "sum(reshape(x * 2, [-1, 32]), 1)", "max(reshape(exp(x[64:]), [-1, 4, 2048]), 1)",
    "g = reshape(x + r, [8192, -1, 32]); g / max(abs(g), 2, true)", "sum(reshape(x * r, [-1]), 0)",
    "sum(reshape(x.T + 1, [64, 128, 8192]), 1)", "softmax(x)", "reshape(x.T, [-1])"])
def test_one_pass_is_enough(expression):
    made = plan(expression, x=(8192, 8192), r=(8192,))
    assert (made.passes, made.disk) == (1, 0)


@pytest.mark.parametrize("expression, passes",
                         [("x - mean(x, 0)", 2), ("softmax(x, 0)", 3), ("x / sum(x)", 2)])
def test_a_large_input_is_read_again_and_not_copied(expression, passes):
    made = plan(expression, x=(100000, 8192))
    assert (made.passes, made.disk) == (passes, 0)


def test_attention_does_not_store_its_scores():
    assert plan("softmax(q @ k.T) @ v", q=(32768, 64), k=(32768, 64), v=(32768, 64)).disk == 0


def test_only_the_corners_of_a_product_are_computed():
    made = plan("s = a @ a; sum(s[:9, :9] * s[:9, :9].T) + sum(s[-9:, -9:] * s[-9:, -9:].T)",
                a=(40000, 40000))
    assert made.disk == 0 and "loop [40000" not in made.text


def test_a_pass_has_few_inputs_open():
    made = plan("+".join(f"a{i}" for i in range(600)), **{f"a{i}": (1000,) for i in range(600)})
    assert max(text.count("= load") for text in made.text.split("\npass ")) < 140


@pytest.mark.parametrize("flags", [[], ["--dtype", "f16"], ["--axis", "1"], ["--stack"]])
@pytest.mark.parametrize("second", ["f4", "i2"])
def test_a_join_goes_straight_into_chunks(second, flags):
    np.save("a", a := sample((300, 400)))
    np.save("b", b := sample((300, 400), second, 1) // 2)
    flags = flags if second == "f4" or "--dtype" in flags else [*flags, "--dtype", "f32"]
    done = run("concat", "a.npy", "b.npy", *flags, "--compress", "lzf", "--chunks",
               "1,70,90" if "--stack" in flags else "70,90", "--mem", "1M", "-v", "-o", "c.h5", warns=True)
    assert (summary(done.text).passes, summary(done.text).disk) == (1, 0)
    want = np.stack([a, b]) if "--stack" in flags else np.concatenate([a, b], int("--axis" in flags))
    with h5py.File("c.h5") as file:
        same(file["data"][()], want, "f2" if "f16" in flags else "f4")


def test_a_large_chunk_is_not_decoded_for_each_band_of_a_heat_map():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=sample((600, 600)), chunks=(600, 600), compression="gzip")
    assert run("show", "x.h5", "--heatmap", "-v", warns=True).text.count("load x.h5") == 2


def test_a_pipe_that_is_read_twice_is_copied_once():
    done = run("run-op", "-e", "x - mean(x, 0) + x[0]", "x=-", "--explain", "--device", "cpu",
               stdin=npy_bytes(sample((500, 500))))
    assert done.stdout.count(b"load -") == 1


def test_long_chains_give_numpys_values():
    names = {"relu": lambda x: np.maximum(x, 0), "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "tanh": np.tanh,
             "sum": lambda x, axis, keep: x.sum(axis, keepdims=keep), "true": True}
    for text, arrays in [
            (RESIDUAL * 6 + "x", {"x": sample((700, 600)), "w": sample((600, 600), seed=1) / 25}),
            (SINKHORN * 30 + "k", {"k": abs(sample((700, 900)))}),
            (STENCIL * 25 + "x", {"x": sample((600, 700))}),
            (POOLING * 7 + "x", {"x": sample((128, 128))}),
            (recurrent(200), {"h": sample((64, 64)), "w": sample((64, 64), seed=1) / 16,
                              "x": sample((200, 64, 64))})]:
        values = {name: array.astype("d") for name, array in arrays.items()}
        exec(text, names, values)
        for memory in "1M", "256M":
            close(evaluate(text, "--mem", memory, **arrays), values[text[-1]], "f4", 1e-4, 1e-5)
