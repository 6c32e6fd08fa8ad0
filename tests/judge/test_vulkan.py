"""What is particular to the Vulkan device: sizes, failures and users' shaders."""
import json
import os
import subprocess

import numpy as np
import pytest
from support import BUILD, close, evaluate, fails, faulty, npy_bytes, read, result, run, same, sample, write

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
    ("topk(x, 1)", "topk"), ("cumsum(x)", "cumsum"), ("x * 1j", "complex"), ("exp(f64(x))", "exp")])
def test_what_stays_on_the_cpu(expression, why):
    np.save("x", sample(4))
    fails(4, why, "run-op", "-e", expression, "x=x.npy", "-o", "out.npy", env={"TNSR_DEVICE": "vulkan"})
    fails(4, "no such device", "run-op", "abs", "x.npy", "--device", "vulkan:9")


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


@pytest.mark.plain
@pytest.mark.parametrize("fault, why", [("lost", "lost"), ("no-memory", "out of device memory")])
def test_a_failing_device(fault, why):
    np.save("x", np.ones((3500, 3500), "f4"))
    words = "run-op", "-e", "x @ y", "y=x.npy", "--threads", 1, "--mem", "32M", "-o", "out.npy"
    env = faulty("discrete idle " + fault)
    fails(4, why, *words, "x=x.npy", *VULKAN, env=env)
    assert "again on the CPU" in run(*words, "x=x.npy", env=env, warns=True).text
    same(np.load("out.npy"), np.full((3500, 3500), 3500, "f4"))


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
    subprocess.run(["glslangValidator", "--quiet", "-V", "d.comp", "-o", "d.spv"], check=True)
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
    subprocess.run(["glslangValidator", "--quiet", "-V", "divide.comp", "-o", "divide.spv"], check=True)
    words = "run-op", "--shader", "divide.spv", "x.npy", "x.npy", "--out-spec", "1000xf32"
    same(result(*words, env=faulty("reciprocal")), np.minimum(x * (1 / x), 1))
