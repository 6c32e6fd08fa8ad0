"""A card is tested before it is trusted: the self-test, what `auto` makes of it, and drivers that fail."""
import concurrent.futures
import fcntl
import glob
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from support import TNSR, fails, faulty, hollow, logged, npy_bytes, read, run, same, sample, write

pytestmark = [pytest.mark.vulkan, pytest.mark.plain]
VULKAN = "--device", "vulkan"
SHUFFLE, FLOAT64, COOPERATIVE = "65", "10", "6022"  # capabilities of SPIR-V
QUICK = {"VK_INSTANCE_LAYERS": ""}


def on_one_core():
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[os.getpid() % len(os.sched_getaffinity(0))]])


def card(faults="", **env):
    """A quick card that is tested as any other would be, with a cache of this test's own."""
    return {**faulty("discrete fast " + faults), **QUICK, "TNSR_VULKAN": "wait=120",
            "XDG_CACHE_HOME": os.path.abspath("cache"), **env}


def self_test(env, code=0):
    report = json.loads(run("devices", "--test", "--json", env=env, code=code).stdout)
    assert report["passed"] == (code == 0)
    return report["devices"][0]


def failed(device):
    return {name for name, outcome in device["features"].items() if outcome == "failed"}


@pytest.fixture
def tested(tmp_path_factory):
    """Gives the test's cache the verdict of a sound card, which is reached once for all tests."""
    whole_run = os.environ.get("PYTEST_XDIST_TESTRUNUID", os.getpid())
    shared = tmp_path_factory.getbasetemp().parent / f"verdicts-{whole_run}"
    with open(f"{shared}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shared.exists():
            self_test(card(XDG_CACHE_HOME=str(shared)))
    shutil.copytree(shared, "cache")


def choice(env, *words):
    done = run("run-op", *words, "-v", "--explain", env=env, warns=True)
    return done.stdout.split()[1].decode(), done.text


def heavy():
    """More than any machine's cores do in several seconds."""
    return "-e", "x @ x", hollow("x", 60000, 60000)


def test_the_self_test_of_the_device_at_hand():
    env = {"XDG_CACHE_HOME": os.path.abspath("cache")}
    done = run("devices", "--test", "vulkan:0", env=env)
    assert b"failed" not in done.stdout and b"GFLOP/s" in done.stdout
    device = self_test(env | QUICK | {"TNSR_VULKAN": "no-topk"})
    listed = json.loads(run("devices", "--json").stdout)["devices"][1]
    assert device["name"] == listed["name"] and device["usable"] and device["features"]["topk"] == "off"
    for name in "f64", "i64", "cooperative_f16", "cooperative_i8":
        assert device["features"][name] == ("passed" if listed[name] else "absent")
    assert device["features"]["subgroups"] == device["features"]["resident"] == "passed"
    assert all(device[key] > 0
               for key in ("start_seconds", "link_bytes_per_second", "f32_flops", "f16_flops"))
    assert (device["f64_flops"] is not None) == listed["f64"]


def test_the_self_test_without_a_device():
    env = {"VK_ICD_FILENAMES": "absent.json", "VK_INSTANCE_LAYERS": ""}
    fails(1, "driver", "devices", "--test", env=env)
    assert "driver" in json.loads(run("devices", "--test", "--json", env=env,
                                      code=1).stdout)["vulkan_unavailable"]
    fails(1, "crashed", "devices", "--test", env=faulty("dead"))
    fails(1, "no such device", "devices", "--test", "vulkan:9")
    fails(2, "vulkan:N", "devices", "--test", "cpu")
    fails(2, "--test", "devices", "vulkan:0")


@pytest.mark.parametrize("fault, why", [
    ("wrong", "should be"), ("crashing", "crashed"), ("frozen", "hung"), ("dropping", "lost"),
    ("stalled", "2 s"),
    ("dead", "crashed")])
def test_a_bad_driver_gives_the_right_result_or_status_4(fault, why):
    env = card(fault, TNSR_VULKAN="wait=2" if fault in ("frozen", "stalled") else "")
    device, text = choice(env, *heavy())
    assert device == "cpu" and why in text
    np.save("x", x := np.ones((3500, 3500), "f4"))
    run("run-op", "matmul", "x.npy", "x.npy", "-o", "y.npy", env=env, preexec_fn=on_one_core)
    same(np.load("y.npy"), 3500 * x)
    shutil.rmtree("cache", True)
    for _ in "tested now", "by the verdict that was kept":
        assert why in run("run-op", "add", "x.npy", "x.npy", *VULKAN, "-o", "z.npy", env=env, code=4).text
    assert not os.path.exists("z.npy")
    assert fault == "dead" or not self_test(env, 1)["usable"]


@pytest.mark.parametrize("fault, capability, feature", [
    ("wrong", SHUFFLE, "subgroups"), ("crashing", SHUFFLE, "subgroups"), ("crashing", FLOAT64, "f64")])
def test_a_feature_that_fails_is_switched_off(fault, capability, feature):
    env = card(fault, FAULT_CAPABILITY=capability)
    x = np.ones((40, 4200), "f2")
    np.save("x", x)
    np.save("d", np.ones(3))
    words = "run-op", "-e", "f32(x @ x.T) + sum(x, 1)", "x=x.npy", *VULKAN, "-o", "y.npy"
    for tuning in f"no-test,no-{feature}", "wait=120":
        run(*words, env=env | {"TNSR_VULKAN": tuning})
        same(np.load("y.npy"), np.full((40, 40), 8400, "f4"))
    device = self_test(env, 1)
    assert failed(device) == {feature} == set(device["reasons"])
    assert device["features"]["resident"] == "passed"
    assert choice(env, *heavy())[0] == "vulkan:0"
    if feature == "f64":
        fails(4, "switched off", "run-op", "abs", "d.npy", *VULKAN, env=env)


def test_auto_tests_a_card_once_and_only_where_it_could_win_by_seconds():
    env, small = card(), ("-e", "x @ x", hollow("x", 4000, 4000), "-v", "--explain")
    done = run("run-op", *small, env=env, warns=True, preexec_fn=on_one_core)
    assert b"device: cpu" in done.stdout and "has not been tested" in done.text
    words = heavy()
    assert "has not been tested" in choice(env | {"TNSR_VULKAN": "no-test"}, *words)[1]
    write("log", "")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        choices = list(pool.map(lambda _: choice(env | {"FAULT_LOG": "log"}, *words)[0], range(4)))
    assert choices == ["vulkan:0"] * 4 and read("log").count(b"start") == 2 * 4 + 1
    assert "testing" not in choice(env, *words)[1]
    path, = glob.glob("cache/tnsr/verdict-*")
    write(path, read(path)[:-1] + b"x")
    assert choice(env | {"TNSR_VULKAN": "no-test"}, *words)[0] == "cpu"


def test_a_card_whose_memory_is_taken_gets_no_verdict():
    assert "out of device memory" in choice(card("no-memory"), *heavy())[1]
    assert not glob.glob("cache/tnsr/verdict-*")


def test_auto_goes_by_the_measured_rates():
    device, text = choice(card(FAULT="discrete"), *heavy())
    assert device == "cpu" and "testing" in text and "and vulkan:0" in text


def test_auto_weighs_transfers_before_loading_vulkan(tested):
    for words in (["-e", "exp(x)", hollow("x", 3500, 3500)], ["-e", "y * y + 1", hollow("y", 99999, 99999)],
                  ["-e", "y @ y[0]", "y=y.npy"], ["-e", "cumsum(y, 0)", "y=y.npy"]):
        device, text = choice(card(LD_DEBUG="libs"), *words)
        assert device == "cpu" and "auto: cpu" in text and "libvulkan" not in text
    assert choice(card(), *heavy())[0] == "vulkan:0"
    assert choice(card(), "-e", "argtopk(x @ x.T, 10)", "x=x.npy")[0] == "vulkan:0"
    assert "software" in choice(card(FAULT=""), *heavy())[1]
    scaling = "-e", "y = y / sum(y, 0); " * 20 + "y", hollow("y", 20000, 20000)
    plan = run("run-op", *scaling, "--explain", env=card("large"), preexec_fn=on_one_core).stdout
    assert plan.split()[1] == b"vulkan:0"


def test_the_choice_does_not_see_the_thread_count(tested):
    for side in 2500, 3500, 5000, 8000:
        words = "-e", "x @ x", hollow("x", side, side)
        assert len({choice(card(), *words, "--threads", threads)[0] for threads in (1, 64)}) == 1


@pytest.mark.parametrize("variable, vendor, visible, want", [
    ("CUDA_VISIBLE_DEVICES", 0x10de, visible, want) for visible, want in [
        (None, 0), ("1", 1), ("1, 0", 0), ("-1", None), ("2,0", None), ("1,x,0", 1), ("GPU-bbbbbbbb-bb", 1),
        ("GPU-cc", None), ("MIG-aa", None)]] + [
    ("ROCR_VISIBLE_DEVICES", 0x1002, "1", 1), ("ROCR_VISIBLE_DEVICES", 0x1002, "", None),
    ("ROCR_VISIBLE_DEVICES", 0x10de, "1", 0), ("CUDA_VISIBLE_DEVICES", 0x1002, "-1", 0),
    ("ZE_AFFINITY_MASK", 0x8086, "1", 1), ("ZE_AFFINITY_MASK", 0x8086, "", 0),
    ("ZE_AFFINITY_MASK", 0x8086, "0.1,1", 1), ("ZE_AFFINITY_MASK", 0x8086, "5", None)])
def test_auto_takes_only_a_card_that_is_ours(variable, vendor, visible, want, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", False)
    env = card("twins", FAULT_VENDOR=str(vendor),
               TNSR_VULKAN="no-test") | ({} if visible is None else {variable: visible})
    words = heavy()
    assert (f"{variable} hides" if want is None else f"as vulkan:{want} ") in choice(env, *words)[1]
    assert choice(env, *words, *VULKAN)[0] == f"vulkan:{want or 0}"
    if want is None:
        assert self_test(env)["skipped"]


def test_auto_takes_no_other_kind_of_device():
    assert "discrete" in choice(card(FAULT="integrated"), *heavy())[1]
    assert "is empty" in choice(card(CUDA_VISIBLE_DEVICES=""), *heavy())[1]


@pytest.mark.skipif(bool(glob.glob("/dev/dri") + glob.glob("/dev/nvidia*") + glob.glob("/dev/dxg")),
                    reason="the machine has a card")
def test_auto_loads_no_driver_on_a_machine_without_a_card():
    words = TNSR, "run-op", *heavy(), "-v", "--explain"
    text = subprocess.run(words, env={"LD_DEBUG": "libs"}, capture_output=True, text=True, check=True).stderr
    assert "has no card" in text and "libvulkan" not in text


@pytest.mark.parametrize("fault, why", [
    ("lost", "lost"), ("dropping", "lost"), ("stalled", "did not finish"),
    ("no-memory", "out of device memory")])
def test_a_card_that_fails_after_its_test(fault, why, tested):
    np.save("x", x := np.ones((3500, 3500), "f4"))
    words = "run-op", "-e", "x @ y", "y=x.npy", "--mem", "32M", "-o", "out.npy"
    env = card("idle " + fault, TNSR_VULKAN="wait=1" if fault == "stalled" else "")
    fails(4, why, *words, "x=x.npy", *VULKAN, env=env)
    assert "again on the CPU" in run(*words, "x=x.npy", env=env, warns=True, preexec_fn=on_one_core).text
    same(np.load("out.npy"), 3500 * x)
    if fault != "no-memory":
        fails(4, why, *words, "x=-", stdin=npy_bytes(x), env=env, preexec_fn=on_one_core)


@pytest.mark.parametrize("faults", ["", "discrete"])
def test_no_submission_is_lost_unnoticed(faults):
    np.save("x", sample((64, 64)))
    words = "run-op", "matmul", "x.npy", "x.npy", *VULKAN
    for kept in range(logged(faults, *words).seen["submit"]):
        fails(4, "lost", *words, "-o", "y.npy", env=faulty(f"dropping {faults}") | {"FAULT_AFTER": str(kept)})
    shader = "--shader", f"{os.path.dirname(TNSR)}/axpy.spv", "x.npy", "x.npy", "--out-spec", "64xf32"
    fails(4, "lost", "run-op", *shader, "--push", "f32:2", "--repeat", 3, env=faulty(f"dropping {faults}"))


def test_a_crash_in_the_driver_is_status_4_and_none_comes_at_exit(tested):
    np.save("x", x := sample(9))
    fails(4, "crashed", "run-op", "abs", "x.npy", *VULKAN, "-o", "y.npy", env=card("crashing"))
    run("run-op", "abs", "x.npy", *VULKAN, "-o", "y.npy", env=card("parting"))
    same(np.load("y.npy"), abs(x))
    run("devices", env=card("parting"))


@pytest.mark.parametrize("expression, on_card", [
    ("cumsum(tanh(x @ x), 1) + 1", "tanh"), ("cumsum(x, 0) @ x", "matmul"), ("topk(x @ x, 200)", "matmul"),
    ("(x @ x) * 1j + 1", "matmul"), ("sort(x @ x[:, :999]) + x[:, :999]", "matmul")])
def test_a_step_that_only_the_cpu_can_do_moves_only_itself(expression, on_card, tested):
    plan = run("run-op", "-e", expression, hollow("x", 40000, 40000), "--explain", "--mem", "1G",
               env=card("large"))
    passes = plan.stdout.decode().split("\npass ")[1:]
    on_cpu = "".join(text for text in passes if "on the CPU" in text)
    assert on_cpu and "matmul" not in on_cpu and on_card not in on_cpu and on_card in "".join(passes)


@pytest.mark.conda
@pytest.mark.skipif(not os.environ.get("TNSR_EXPECT_COOPERATIVE"), reason="needs cooperative matrices")
def test_tensor_cores_that_fail_are_switched_off():
    env = card("crashing", FAULT_CAPABILITY=COOPERATIVE)
    assert failed(self_test(env, 1)) == {"cooperative_f16", "cooperative_i8"}
    np.save("x", np.ones((40, 40), "f2"))
    run("run-op", "matmul", "x.npy", "x.npy", *VULKAN, "-o", "y.npy", env=env)
    same(np.load("y.npy"), np.full((40, 40), 40, "f2"))
