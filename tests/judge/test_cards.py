"""What happens on a discrete card, which the stand-in loader makes of a software device."""
import glob
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from support import (BUILD, ROOT, TNSR, coded, compile_glsl, evaluate, faulty, hollow, logged, npy_bytes,
                     read, result, run, same, sample, write)

pytestmark = [pytest.mark.vulkan, pytest.mark.plain]
VULKAN = "--device", "vulkan"


@pytest.mark.parametrize("expression, side, memory, matrices", [
    ("a @ b", 8192, 256, 3), ("softmax(relu(a @ b) @ b)", 8192, 256, 3), ("a @ b", 4100, 8, 3),
    ("a @ a.T + b", 2048, 8, 3), ("(a - mean(a, 0)) / std(a) + b", 2048, 8, 3), ("sum(a * b)", 2048, 8, 2),
    ("a = a + relu(a @ b); " * 4 + "a", 2048, 8, 3), ("a[:, :512] @ b[:512, :]", 2048, 1, 1.5)])
def test_operands_cross_once(expression, side, memory, matrices):
    seen = logged("discrete large idle", "run-op", "-e", expression, hollow("a", side, side),
                  hollow("b", side, side), *VULKAN, "--mem", f"{memory}M", "--threads", 4, "-o", "c.npy",
                  env={"VK_INSTANCE_LAYERS": ""}).seen
    assert matrices <= seen["copy"] / (4 * side * side) <= 1.1 * matrices
    assert 0 < seen["map"] <= memory << 20


@pytest.mark.parametrize("faults, most", [("large", 80 << 30), ("large busy", 3 << 30), ("small", 16 << 20)])
def test_the_budget_bounds_what_stays(faults, most):
    words = "run-op", "-e", "softmax(a @ a) @ a", hollow("a", 30000, 30000), *VULKAN, "--explain"
    plan = run(*words, env=faulty("discrete " + faults)).stdout.decode()
    resident = 1024 * int(plan.split("resident on the device: ")[1].split()[0])
    assert resident <= most and ("temporary files: 0" in plan) == (faults == "large")
    assert "resident" not in run(*words, env=faulty("integrated " + faults)).stdout.decode()


@pytest.mark.parametrize("faults", ["", "tight", "narrow"])
@pytest.mark.slow
def test_results_whatever_can_stay(faults):
    a, b = (sample(shape, "i1").astype("i4") // 16 for shape in ((24, 1900), (1900, 1900)))
    np.save("a", a.astype("f4"))
    np.save("b", b.astype("f4"))
    done = logged("discrete " + faults, "run-op", "-e", "(a @ b % 5) @ b.T", "a=a.npy", "b=b.npy", *VULKAN,
                  "--mem", "4M", "-v", "-o", "c.npy", warns=True)
    same(np.load("c.npy"), (a.astype("d") @ b % 5) @ b.T, "f4")
    assert ("keeping only tiles" in done.text) == (faults == "tight")
    assert (done.seen["copy"] < 1.1 * (b.nbytes + 2 * a.nbytes)) == (faults != "tight")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.slow
def test_boxes_of_resident_memory(dtype):
    """The pipe is copied to the card, where it lies across pages."""
    x = sample((3, 701, 1203), dtype)
    for views in ["x", "x[::-1, ::-1, ::-1]"], ["x[:, :400, 1:1202:3].T", "x[::-1, 1:401, 2::3].T"]:
        got = result("run-op", "-e", f"maximum({', '.join(views)})", "x=-", *VULKAN, "--mem", "1M",
                     stdin=npy_bytes(x), env=faulty("discrete narrow"))
        same(got, np.maximum(*(eval(view, {"x": x}) for view in views)))


def multiply(a, b, flipped, faults, *flags, **env):
    """An operand that is flipped lies transposed in its file."""
    stored = [np.ascontiguousarray(x.swapaxes(-1, -2)) if name in flipped else x
              for name, x in zip("ab", (a, b))]
    text = [f"swapaxes({name}, -1, -2)" if name in flipped else name for name in "ab"]
    return evaluate(" @ ".join(text), *VULKAN, *flags, a=stored[0], b=stored[1], env=faulty(faults) | env)


@pytest.mark.parametrize("a, b, flipped, dtype, faults", [
    ((2, 300, 5000), (5000, 272), "", "f4", "discrete"), ((260, 100), (100, 256), "ab", "f4", "discrete"),
    ((257, 77), (77, 259), "a", "f4", ""), ((70, 33), (33, 65), "b", "f8", ""),
    ((40, 9000), (9000, 36), "", "i1", ""), ((40, 50), (50, 36), "", "i8", ""),
    ((999, 1204), (1204,), "", "f4", ""), ((1203, 999), (999, 1), "a", "f4", ""),
    ((1000,), (1000, 808), "", "f2", ""), ((3, 70001), (70001, 2), "b", "f4", ""),
    ((70001,), (70001,), "", "u1", ""), ((300, 7, 9), (300, 9, 5), "", "f4", ""),
    ((20, 1, 16, 32), (7, 32, 32), "b", "f4", "")])
@pytest.mark.slow
def test_each_kernel_for_products(a, b, flipped, dtype, faults):
    a, b = (sample(shape, "u1", seed) // 32 - 4. * (dtype != "u1") for seed, shape in enumerate((a, b)))
    got = multiply(a.astype(dtype), b.astype(dtype), flipped, faults)
    same(got, a @ b, got.dtype)


def test_nothing_past_an_edge_reaches_a_result():
    a, b = np.ones((45, 37), "f4"), np.ones((37, 43), "f4")
    a[1, 0], b[0, 5] = np.inf, np.nan
    for left, right in (a, b), (a, b[:, 0]), (a[:9], b[:, :7]):
        same(multiply(left, right, "", ""), np.einsum("ij,j...->i...", left, right))


def test_tensor_cores():
    for dtype, sides, flipped in [("f2", (144, 4224, 80), ""), ("f2", (131, 101, 70), "ab"),
                                  ("i1", (80, 128, 96), "a"), ("u1", (70, 77, 132), "b"),
                                  ("i1", (64, 48, 84), "")]:
        a, b = sample((2, *sides[:2]), dtype, 1), sample(sides[1:], dtype, 2)
        tolerance = 1e-3 * (dtype == "f2")
        np.testing.assert_allclose(multiply(a, b, flipped, ""), a.astype("d") @ b, tolerance, 60 * tolerance)
    np.save("x", a[0, :40, :40])
    report = run("run-op", "matmul", "x.npy", "x.npy", *VULKAN, "-v", "-o", "c.npy", warns=True)
    able = json.loads(run("devices", "--json").stdout)["devices"][1]["cooperative_f16"]
    assert able or not os.environ.get("TNSR_EXPECT_COOPERATIVE")
    assert ("cooperative" in report.text) == able


def emulate_fragments(dtype, sums, subgroup):
    """Compiles the tensor cores' kernel over the plain GLSL of tests/faults/fragments.glsl."""
    with open(f"{ROOT}/shaders/cooperative.comp") as file:
        source = file.read()
    for old, new in {"#extension GL_KHR_cooperative_matrix : require": "",
                     "coopmat<type, gl_ScopeSubgroup, height, width, use>": "use",
                     "uvec4 read_chunk(": '#include "fragments.glsl"\nuvec4 read_chunk(',
                     "totals[i] = TOTAL(0)": "clear(totals[i])", "total += earlier": "add(total, earlier)",
                     "gl_SubgroupID": f"(gl_LocalInvocationIndex / {subgroup}u)",
                     "gl_SubgroupInvocationID": "LANE", "gl_SubgroupSize": "LANES",
                     "#define MATRIX": f"#define LANES {subgroup}u\n"
                                       "#define LANE (gl_LocalInvocationIndex % LANES)\n#define MATRIX",
                     }.items():
        source = source.replace(old, new)
    write("emulated.comp", source)
    types = {"f2": "FLOATS BYTES=2u CELL=uvec2 SUM=float", "i1": "BYTES=1u CELL=uint SUM=int",
             "u1": "BYTES=1u CELL=uint SUM=uint"}[dtype]
    compile_glsl("--target-env", "vulkan1.3", f"-I{ROOT}/shaders", f"-I{ROOT}/tests/faults",
                 *(f"-D{name}" for name in types.split()), f"-DMOST_OWN={-(-sums // subgroup)}",
                 "emulated.comp", "-o", "emulated.spv")


@pytest.mark.conda
@pytest.mark.skipif(not os.environ.get("TNSR_EXPECT_COOPERATIVE"), reason="needs cooperative matrices")
@pytest.mark.parametrize("dtype, m, n, k, flipped, subgroup, tuning", [
    ("f2", 16, 8, 16, "a", 32, ""), ("f2", 4, 8, 8, "b", 8, ""), ("f2", 64, 32, 16, "", 32, ""),
    ("f2", 16, 16, 16, "", 32, ""), ("f2", 16, 16, 16, "b", 64, ""), ("f2", 16, 16, 16, "a", 32, "patch=64"),
    ("i1", 4, 4, 16, "a", 64, ""), ("i1", 32, 64, 32, "ab", 16, "patch=64"), ("u1", 16, 16, 32, "", 64, "")])
def test_fragments_of_other_cards(dtype, m, n, k, flipped, subgroup, tuning):
    emulate_fragments(dtype, m * n, subgroup)
    a, b = sample((150, 48), dtype, 1), sample((48, 140), dtype, 2)
    env = {"FAULT_SHAPE": f"{m} {n} {k}", "FAULT_MODULE": "emulated.spv", "VK_INSTANCE_LAYERS": "",
           "GALLIVM_PERF": "nopt", "FAULT_SUBGROUP": str(subgroup), "TNSR_VULKAN": tuning}
    assert json.loads(run("devices", "--json", env={**faulty("shaped"), **env}).stdout)["devices"][1][
        "cooperative_f16" if dtype == "f2" else "cooperative_i8"]
    tolerance = 1e-3 * (dtype == "f2")
    np.testing.assert_allclose(multiply(a, b, flipped, "shaped", **env), a.astype("d") @ b, tolerance,
                               10 * tolerance)


def test_bf16_is_multiplied_undecoded():
    x = (sample((48, 48), "u1") // 64).astype("f4")
    np.save("x", coded(x.view("u4") >> 16, "bf16"))
    words = "run-op", "matmul", "x.npy", "x.npy", "--dtype", "f32", *VULKAN
    same(result(*words), x @ x)
    if not os.environ.get("TNSR_EXPECT_COOPERATIVE"):
        return
    taken = (x.view("u4") >> 16).astype("u2").view("f2").astype("f4")
    same(result(*words, env={**faulty("bf16"), "VK_INSTANCE_LAYERS": ""}), taken @ taken)


@pytest.mark.parametrize("faults", ["discrete", "discrete 32-bit"])
@pytest.mark.parametrize("name", ["sum", "var", "argmax"])
def test_reductions_by_subgroups(name, faults):
    x = sample((3, 20011)) + np.float32(5)
    x[1, [777, 15000]] = 99
    got = evaluate(f"{name}(x, 1)", *VULKAN, x=x, env=faulty(faults))
    np.testing.assert_allclose(got, getattr(np, name)(x.astype("d"), 1), 3e-7)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_maps_that_read_four_at_a_time(dtype):
    x = (sample((9, 5, 22), "u1") // 32).astype(dtype)
    views = "x", "x[0]", "x[..., :1]", "x[..., ::-1]", "x[1, 1]", "x[::-1]", "x[2]", "x[3]", "x[4, :, ::-1]"
    got = evaluate(text := " + ".join(views), *VULKAN, x=x, env=faulty("discrete"))
    same(got, eval(text, {"x": x}), got.dtype)


def test_a_software_device_is_named_once_on_a_terminal():
    if json.loads(run("devices", "--json").stdout)["devices"][1]["type"] != "software":
        pytest.skip("the device is a real one")
    np.savez("x", a=np.float32([1]), b=np.float32([2]))
    each = "--each", "abs", "x.npz"
    shader = "--shader", f"{BUILD}/axpy.spv", "x.npz:a", "x.npz:b", "--out-spec", "1xf32", "--push", "f32:2"
    for words, device, notes in (each, "vulkan", 1), (each, "vulkan:0", 0), (shader, "vulkan", 1):
        ours, theirs = pty.openpty()
        subprocess.run([TNSR, "run-op", *words, "--device", device, "-o", f"{words[0][2:]}.npz"],
                       stderr=theirs, check=True)
        os.write(theirs, b".")
        assert os.read(ours, 9999).count(b"software device") == notes


def test_a_card_without_its_driver():
    twins = faulty("twins")
    card = {"LD_PRELOAD": f"{BUILD}/faults/system.so", "FAULT_PRESENT": "/dev/nvidiactl"}
    assert b"NVIDIA_DRIVER_CAPABILITIES" in run("devices", env=card).stdout
    assert "NVIDIA_DRIVER_CAPABILITIES" in json.loads(
        run("devices", "--json", env={**card, "VK_ICD_FILENAMES": "absent.json"}).stdout)["advice"]
    assert b"NVIDIA" not in run("devices", env={**card, **twins}).stdout


def test_the_pipeline_cache():
    np.save("x", np.float32([-2]))

    def loaded(folder=os.path.abspath("cache")):
        done = logged("caching", "run-op", "abs", "x.npy", *VULKAN, env={"XDG_CACHE_HOME": folder})
        assert done.stdout[-4:] == np.float32(2).tobytes()
        return done.seen["cache"]
    assert (loaded(), loaded()) == (0, 1024)
    path, = glob.glob("cache/tnsr/*")
    whole = read(path)
    for damaged in b"", whole[:4], whole[:-1], whole[:99] + b"x" + whole[100:], bytes(len(whole)):
        write(path, damaged)
        assert (loaded(), read(path)) == (0, whole)
    os.remove(path)
    os.mkfifo(path)
    assert loaded() == loaded(os.path.abspath("x.npy")) == 0


def crossing(faults, expression, *operands, memory="256M"):
    return logged(f"discrete idle {faults}", "run-op", "-e", expression, *operands, *VULKAN, "--mem", memory,
                  "--threads", 4, "-o", "out.npy", env={"VK_INSTANCE_LAYERS": ""}).seen["copy"]


def size_of(*names):
    return sum(os.path.getsize(f"{name}.npy") for name in names)


@pytest.mark.parametrize("faults, queries, rows, expression", [
    ("large", 10000, 400000, "argtopk(q @ x.T, 10)"), ("large", 3, 400000, "topk(q @ x.T, 128)"),
    ("large", 2000, 200000, "argtopk(2 * q @ x.T - sum(x * x, 1), 128)"),
    ("", 3000, 400000, "argtopk(q @ x.T / norm(x, 1), 10)"),
    ("", 10000, 1000000, "argtopk(q @ x.T, 10)"),
    ("large busy", 1000, 1200000, "topk(q @ x.T, 1)")])
@pytest.mark.slow
def test_the_scores_of_a_search_never_cross(faults, queries, rows, expression):
    operands = hollow("q", queries, 768, dtype="f2"), hollow("x", rows, 768, dtype="f2")
    assert 1 <= crossing(faults, expression, *operands) / (size_of("q", "x", "out") - 400) <= 1.2


@pytest.mark.parametrize("image, kernel, expression", [
    ((4096, 4096), (9, 9), "einsum('hwij,ij->hw', sliding_window_view(x, [9, 9]), k)"),
    ((4096, 4096), (15, 15), "sum(sliding_window_view(pad(x, 7, 'reflect'), [15, 15]) * k, [2, 3])"),
    ((16, 1024, 1024), (8, 16, 9, 9), "einsum('chwij,ocij->ohw', sliding_window_view(x, [9, 9], [1, 2]), k)"),
    ((4096, 4096), (1,), "max(sliding_window_view(x, [3, 3])[::2, ::2], [2, 3]) * k"),
    ((4096, 4096), (3, 3), "einsum('hwij,ij->hw', sliding_window_view(tanh(x), [3, 3]), k)"),
    ((1 << 24,), (255,), "sliding_window_view(x, 255) @ k")])
def test_the_input_of_windows_crosses_once(image, kernel, expression):
    sent = crossing("large", expression, hollow("x", *image), hollow("k", *kernel), memory="16M")
    assert 0.99 <= (sent - size_of("out")) / size_of("x") <= 1.05


@pytest.mark.parametrize("expression", [
    "einsum('hwij,ij->hw', sliding_window_view(x, [9, 9]), k)",
    "sum(sliding_window_view(x, [9, 9]) * k, [2, 3])"])
@pytest.mark.slow
def test_a_convolution_of_an_image_that_cannot_stay(expression):
    sent = crossing("", expression, hollow("x", 8192, 12000), hollow("k", 9, 9))
    assert 1 < (sent - size_of("out")) / size_of("x") <= 1.5


def test_kernels_and_transfers_have_queues_of_their_own():
    np.save("x", x := sample((700, 700)))
    for tuning, transfers in ("", True), ("no-transfer_queue queues=1 workers=8 tile=1", False):
        done = logged("discrete", "run-op", "-e", "x + x.T", "x=x.npy", *VULKAN, "--threads", 8, "-o",
                      "y.npy",
                      env={"TNSR_VULKAN": "no-test " + tuning})
        same(np.load("y.npy"), x + x.T)
        assert done.seen["compute-queue"] >= (1 if transfers else 5) and not done.seen["graphics-queue"]
        assert bool(done.seen["transfer-queue"]) == transfers


def test_a_driver_is_given_only_what_a_kernel_calls():
    np.save("x", sample(5))
    assert 0 < logged("", "run-op", "add", "x.npy", "x.npy", *VULKAN).seen["functions"] < 20


@pytest.mark.parametrize("tuning, declared", [("", True), ("no-subnormals", False)])
def test_subnormals_are_asked_for_where_offered(tuning, declared):
    np.save("x", sample(5))
    seen = logged("subnormal", "run-op", "abs", "x.npy", *VULKAN,
                  env={"TNSR_VULKAN": tuning, "VK_INSTANCE_LAYERS": ""}).seen
    assert bool(seen["keeps-subnormals"] & 32) == declared
