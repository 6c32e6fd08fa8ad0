"""What is particular to the Vulkan device: sizes, failures and users' shaders."""
import json
import os

import numpy as np
import pytest
from support import (BUILD, close, compile_glsl, evaluate, fails, faulty, npy_bytes, read, result, run, same,
                     sample, write)

pytestmark = pytest.mark.vulkan
VULKAN = "--device", "vulkan"
AXPY = f"{BUILD}/axpy.spv"


def test_an_f32_expression_is_one_dispatch():
    np.save("x", sample((30, 30)))
    plan = run("run-op", "-e", "tanh(x * x.T + x[0]) * 0.5", "x=x.npy", "--explain", *VULKAN).stdout
    assert b"device: vulkan:0" in plan and b"passes: 1" in plan and plan.count(b"= map") == 1


@pytest.mark.parametrize("without", ["loader", "driver"])
def test_without_vulkan(without):
    write("libvulkan.so.1", "")
    env = {"LD_LIBRARY_PATH": os.getcwd()} if without == "loader" else \
        {"VK_ICD_FILENAMES": "absent.json", "VK_INSTANCE_LAYERS": ""}
    same(evaluate("x + 1", x=np.ones(2), env=env), [2.0, 2.0])
    fails(4, without, "run-op", "abs", "x.npy", *VULKAN, "-o", "out.npy", env=env)
    report = json.loads(run("devices", "--json", env=env).stdout)
    assert len(report["devices"]) == 1 and without in report["vulkan_unavailable"]


@pytest.mark.parametrize("expression, why", [
    ("topk(x, 129)", "more than 128"), ("cumsum(x)", "cumsum"), ("x * 1j", "complex"),
    ("exp(f64(x))", "exp")])
def test_what_stays_on_the_cpu(expression, why):
    np.save("x", sample(200))
    fails(4, why, "run-op", "-e", expression, "x=x.npy", "-o", "out.npy", env={"TNSR_DEVICE": "vulkan"})
    fails(4, "no such device", "run-op", "abs", "x.npy", "--device", "vulkan:9")


@pytest.mark.slow
def test_past_the_binding_limit_and_65535_groups():
    x = np.arange(36_000_000, dtype="i4")
    same(evaluate("x ^ 5", *VULKAN, "--mem", "8G", x=x), x ^ 5)
    narrow = x[:12_000_000].astype("u1")
    same(evaluate("f32(x)", *VULKAN, "--mem", "8G", x=narrow), narrow, "f4")


@pytest.mark.plain
def test_past_device_memory():
    x = sample((3000, 3000))
    same(evaluate("x + x.T", *VULKAN, x=x, env=faulty("small")), x + x.T)


@pytest.mark.parametrize("memory, rows", [("8M", 3), ("4G", 9)])
@pytest.mark.slow
def test_sums_and_products_of_a_million(memory, rows):
    a, b = sample((rows, 1_000_000), "i1", 1), sample((1_000_000, rows + 1), "i1", 2)
    flags = *VULKAN, "--mem", memory
    want = a.astype("d") @ b.astype("d")
    same(evaluate("a @ b", *flags, a=a, b=b), want, "i4")
    close(evaluate("f32(a[0]) @ b", *flags, a=a, b=b), want[0], "f4", 1e-4, 50)
    same(evaluate("sum(a, 1)", *flags, a=a), a.sum(1))
    same(evaluate("mean(x)", *flags, x=np.full(1_000_000, 1000.1, "f4")), 1000.1, "f4")


@pytest.mark.plain
def test_a_device_without_64_bit_types():
    x, env = sample((200000, 3)) + np.float32(1000), faulty("32-bit")
    for name in "sum", "mean", "var", "std", "max", "argmin":
        got = evaluate(f"{name}(x, 0)", *VULKAN, x=x, env=env)
        np.testing.assert_allclose(got, getattr(np, name)(x.astype("d"), 0), 3e-7)
    close(evaluate("softmax(x)", *VULKAN, x=x, env=env), evaluate("softmax(x)", x=x), "f4")
    fails(4, "shaderFloat64", "run-op", "f64", "x.npy", *VULKAN, "-o", "out.npy", env=env)


def test_the_example_shader():
    np.save("x", x := sample(1001))
    words = "run-op", "--shader", AXPY, "x.npy", "-", "--out-spec", "1001xf32", "--push", "f32:2"
    same(result(*words, stdin=npy_bytes(x)), 3 * x)
    timed = run(*words, "--spec", "0=u32:8", "--groups", 2, "--repeat", 3, "-v", "-o", "y.npy",
                stdin=npy_bytes(x), warns=True)
    assert timed.text.count("timestamps") == 3
    same(np.load("y.npy"), np.where(np.arange(1001) < 16, 3 * x, 0), "f4")


@pytest.mark.plain
def test_shaders_are_checked_before_they_run():
    np.save("x", sample(8))
    write("d.comp", "#version 450\nlayout(binding=0) buffer B { double b[]; };"
                    "void main() { b[0] = 1.0lf; }")
    compile_glsl("d.comp", "-o", "d.spv")
    write("short.spv", read(AXPY)[:-8])
    both, push = ["x.npy", "x.npy"], ["--push", "f32:1"]
    for code, why, words in [
            (3, "not a SPIR-V", ["d.comp"]), (3, "truncated", ["short.spv", *both, *push]),
            (2, "binding 2", [AXPY, "x.npy", *push]), (2, "binding 3", [AXPY, "x.npy", *both, *push]),
            (2, "push constants", [AXPY, *both]), (4, "zero-sized", [AXPY, "x.npy[:0]", "x.npy", *push]),
            (2, "constant 7", [AXPY, *both, *push, "--spec", "7=u32:1"]),
            (4, "local size", [AXPY, *both, *push, "--spec", "0=u32:99999"]),
            (4, "shaderFloat64", ["d.spv"])]:
        fails(code, why, "run-op", "--out-spec", "8xf32", "-o", "out.npy", "--shader", *words,
              env=faulty("32-bit"))


@pytest.mark.parametrize("dtype, scales", [("f4", [1, 2.0 ** -110, 2.0 ** 100]), ("f8", [1, 2.0 ** -990])])
def test_an_exact_quotient_is_exact_where_the_device_multiplies_by_a_reciprocal(dtype, scales):
    y = (np.arange(1, 1001)[:, None, None] * np.array(scales)[:, None]).astype(dtype)
    whole = np.arange(1, 200, 7).astype(dtype)
    assert (y * whole * (1 / y) != whole).any()
    env = faulty("reciprocal")
    same(evaluate("x / y", *VULKAN, x=y * whole, y=y, env=env), y * whole / y)
    a, b = sample(9999, dtype), sample(9999, dtype, 1)
    same(evaluate("a / b", *VULKAN, a=a, b=b, env=env), a / b)
    same(evaluate("mean(x, 1)", *VULKAN, x=np.repeat(whole[:, None], 49, 1), env=env), whole)


def test_the_stand_in_changes_a_plain_division():
    np.save("x", x := np.arange(1, 1001, dtype="f4"))
    write("divide.comp", """#version 450
        layout(local_size_x = 50) in;
        layout(binding = 0) buffer A { float a[]; };
        layout(binding = 1) buffer B { float b[]; };
        layout(binding = 2) buffer C { float c[]; };
        void main() { uint i = gl_GlobalInvocationID.x; c[i] = min(a[i] / b[i], 1.0); }""")
    compile_glsl("divide.comp", "-o", "divide.spv")
    words = "run-op", "--shader", "divide.spv", "x.npy", "x.npy", "--out-spec", "1000xf32"
    same(result(*words, env=faulty("reciprocal")), np.minimum(x * (1 / x), 1))


@pytest.mark.parametrize("dtype, tiny", [("f4", 1e-45), ("f8", 5e-324)])
def test_quotients_of_subnormal_numbers(dtype, tiny):
    x = (np.array([1, -3, 7, 4096, 777777]) * tiny).astype(dtype)
    y = np.stack([x, -x[::-1], np.full(5, 2.0 ** -40, dtype)])
    same(evaluate("x / y", *VULKAN, x=x, y=y)[:2], (x / y)[:2])
    same(evaluate("1e-20 / x", *VULKAN, x=x), 1e-20 / x)


def best(x, k):
    """The positions of the k largest: NaN comes last, and a tie goes to the first."""
    return np.argsort(-x if x.dtype.kind == "f" else ~x, -1, "stable")[..., :k]


@pytest.mark.parametrize("shape, k, dtype, memory, faults", [
    ((300, 7), 7, "f4", "64M", ""), ((1, 1), 1, "f4", "64M", ""), ((5, 3, 129), 128, "f2", "64M", "discrete"),
    ((3, 8193), 1, "i1", "64M", ""), ((700001,), 128, "f4", "64M", "discrete"),
    ((2, 300000), 10, "f8", "1M", ""),
    ((2, 300000), 77, "i8", "1M", "discrete"), ((9, 20000), 3, "u8", "64M", ""),
    ((40, 9000), 33, "i4", "1M", "")])
@pytest.mark.slow
def test_top_k(shape, k, dtype, memory, faults):
    x = sample(shape, dtype)
    if x.dtype.kind == "f":
        x = np.round(x, 1)
        x.flat[::5], x.flat[1::9999], x.flat[2::7] = np.nan, np.inf, -np.inf
    flags, env = (*VULKAN, "--mem", memory), faulty(faults)
    same(evaluate(f"argtopk(x, {k})", *flags, x=x, env=env), best(x, k))
    same(evaluate(f"topk(x, {k})", *flags, x=x, env=env), np.take_along_axis(x, best(x, k), -1))


def test_top_k_where_every_item_beats_those_before_it():
    x = np.arange(40000, dtype="f4") * np.float32([[1], [-1], [0], [np.nan]])
    same(evaluate("argtopk(x, 128)", *VULKAN, x=x), best(x, 128))
    same(evaluate("argtopk(x.T, 100)", *VULKAN, x=x.T.copy()), best(x, 100))


@pytest.mark.threads
@pytest.mark.parametrize("faults, memory", [("", "64M"), ("discrete", "1M")])
def test_a_search(faults, memory):
    q, x = (sample((rows, 48), "i1", rows) // 16 for rows in (70, 9001))
    got = evaluate("argtopk(q @ x.T, 10)", *VULKAN, "--mem", memory, q=q.astype("f2"), x=x.astype("f2"),
                   env=faulty(faults))
    same(got, best(q.astype("i8") @ x.T, 10))


@pytest.mark.threads
@pytest.mark.parametrize("dtype, faults", [("u1", "discrete"), ("i2", ""), ("f4", "discrete"), ("f8", "")])
@pytest.mark.parametrize("text", [
    "sliding_window_view(x, [2, 3, 5])", "sliding_window_view(x, [9, 9], [1, 2])[1, ::-2, 3::3, ::2]",
    "sliding_window_view(pad(x, 2, 'edge'), 4, 2)[:, 5].T",
    "sliding_window_view(x[::-1, ::2], [3, 2], [1, 1])",
    "sliding_window_view(x[:, :20] // 2, [6, 7], [1, 2])[:, ::-1]",
    "reshape(sliding_window_view(x[0, :40], [8, 8]), [-1, 64])", "sliding_window_view(x.T, 8, 0)[::8]",
    "sliding_window_view(x, 3, 2)[:, :, ::50]"])
@pytest.mark.slow
def test_windows(text, dtype, faults):
    x = sample((3, 101, 203), dtype)
    want = eval(text,
                {"x": x, "pad": np.pad, "reshape": np.reshape,
                 "sliding_window_view": np.lib.stride_tricks.sliding_window_view})
    same(evaluate(text, *VULKAN, "--mem", "1M", x=x, env=faulty(faults)), want)


@pytest.mark.parametrize("faults", ["", "discrete"])
@pytest.mark.slow
def test_a_convolution(faults):
    x, k = (sample(shape, "i1") // 32 for shape in ((3, 120, 131), (20, 3, 9, 9)))
    want = np.einsum("chwij,ocij->ohw",
                     np.lib.stride_tricks.sliding_window_view(x.astype("d"), (9, 9), (1, 2)), k)
    got = evaluate("einsum('chwij,ocij->ohw', sliding_window_view(x, [9, 9], [1, 2]), k)", *VULKAN, "--mem",
                   "4M",
                   x=x.astype("f4"), k=k.astype("f4"), env=faulty(faults))
    same(got, want, "f4")


@pytest.mark.parametrize("text, why", [
    ("no-maps", "unknown word 'no-maps'"), ("no-products", "unknown word"), ("tile", "unknown word"),
    ("tile=0", "from 1 to 1024"), ("patch=96", "power of two"), ("no-f64,workers=x", "workers")])
def test_mistakes_in_the_variable(text, why):
    np.save("x", sample(4))
    fails(2, why, "run-op", "abs", "x.npy", *VULKAN, env={"TNSR_VULKAN": text})
    fails(2, why, "devices", "--test", env={"TNSR_VULKAN": text})
