#!/usr/bin/env python3
"""Tests and times tnsr on a GPU. It needs NumPy, and PyTorch for the comparisons.

  verdict   the self-test, the Vulkan tests, and 200 parallel starts
  timings   whole commands and their kernels, beside PyTorch
  sweep     the same under many settings of TNSR_VULKAN

Each step ends within its time, goes on past a failure, and rewrites STEP.json as it goes.
NumPy checks every result. The exit status is 1 if anything failed.
"""
import argparse
import collections
import contextlib
import glob
import importlib.util
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any, Callable, Iterator, NamedTuple, Optional

import numpy as np

HERE = os.path.dirname(os.path.abspath(__file__))
Entry = dict[str, Any]


class Job(NamedTuple):
    data: str  # a dtype, for two square matrices; or "table", for queries a and embeddings b
    ours: str
    judge: Callable[[Any, Any, Any], Any]  # some rows of the result, from a, b and their numbers
    theirs: str = ""  # where PyTorch spells it otherwise
    tolerance: float = 1e-4
    target: Optional[tuple[str, float]] = None  # a ratio of speeds, and what it should reach


def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def product(a: Any, b: Any, rows: Any) -> Any:
    return a[rows] @ b


def convolve(a: Any, b: Any, rows: Any) -> Any:
    return np.einsum("hwij,ij->hw", np.lib.stride_tricks.sliding_window_view(a, (9, 9))[rows], b[:9, :9])


JOBS = {
    "start-up": Job("f32", "a[:1, :1] + 1", lambda a, b, rows: a[rows, :1] + 1),
    "matmul-f32": Job("f32", "a @ b", product, target=("products", 0.7)),
    "matmul-f16": Job("f16", "a @ b", product, tolerance=2e-3, target=("products", 0.5)),
    "matmul-bf16": Job("bf16", "a @ b", product, tolerance=1e-2, target=("products", 0.5)),
    "fused": Job("f32", "tanh(a*b+a)*0.5", lambda a, b, rows: np.tanh(a[rows] * b[rows] + a[rows]) / 2,
                 target=("bandwidth", 0.8)),
    "search": Job("table", "argtopk(a @ b.T, 10)", lambda a, b, rows: a[rows] @ b.T,
                  "torch.cat([(part @ b.T).topk(10).indices for part in a.split(1000)])", 2e-3,
                  ("command", 1)),
    "gram": Job("table", "b.T @ b", lambda a, b, rows: b[:, rows].T @ b, tolerance=4e-3,
                target=("command", 1)),
    "matmul-i8": Job("i8", "a @ b", product, "torch._int_mm(a, b)", 1e-6),
    "convolution": Job("f32", "einsum('hwij,ij->hw', sliding_window_view(a, [9, 9]), b[:9, :9])", convolve,
                       "torch.conv2d(a[None], b[None, None, :9, :9])[0]"),
    "softmax": Job("f32", "softmax(a, -1)", lambda a, b, rows: softmax(a[rows]), "a.softmax(-1)"),
    "sum-rows": Job("f32", "sum(a, 1)", lambda a, b, rows: a[rows].sum(1), "a.sum(1)"),
    "sum-columns": Job("f32", "sum(a, 0)", lambda a, b, rows: a[:, rows].sum(0), "a.sum(0)"),
    "matvec": Job("f32", "a @ b[0]", lambda a, b, rows: a[rows] @ b[0]),
    "batched": Job("f32", "reshape(a, [-1, 16, 16]) @ reshape(b, [-1, 16, 16])",
                   lambda a, b, rows: a.reshape(-1, 16, 16)[rows] @ b.reshape(-1, 16, 16)[rows],
                   "a.view(-1, 16, 16) @ b.view(-1, 16, 16)"),
    "two-layers": Job("f32", "softmax(relu(a @ b) @ b / 10000, -1)",
                      lambda a, b, rows: softmax(np.maximum(a[rows] @ b, 0) @ b / 10000),
                      "((a @ b).relu() @ b / 10000).softmax(-1)"),
}
SWEPT_JOBS = "matmul-f32", "matmul-f16", "fused", "search"
SETTINGS = ("", "tile=16", "tile=64", "tile=512", "patch=64", "subgroup=16", "subgroup=32", "subgroup=64",
            "queues=1", "queues=2", "no-transfer_queue", "workers=1", "workers=2", "workers=8",
            "no-cooperative", "no-resident")
# It prints its time after the imports, that of its kernels alone, and that of copying an operand.
PEER = """
import numpy as np, time, torch
from torch import tanh
start = time.perf_counter()
device = 'cuda' if torch.cuda.is_available() else 'cpu'
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
def load(path):
    x = np.load(path)
    x = torch.from_numpy(x.view('i2')).view(torch.bfloat16) if x.dtype.names else torch.from_numpy(x)
    return x.to(device)
a, b = load('a-{data}.npy'), load('b-{data}.npy')
result = ({expression}).cpu()
np.save('out.npy', (result.float() if result.dtype == torch.bfloat16 else result).numpy())
whole = time.perf_counter() - start
def repeat(action, times=5 if device == 'cuda' else 1):
    action()
    getattr(torch, device).synchronize()
    start = time.perf_counter()
    for _ in range(times):
        action()
    getattr(torch, device).synchronize()
    return (time.perf_counter() - start) / times
copy = torch.empty_like(a)
print(device, whole, repeat(lambda: {expression}), repeat(lambda: copy.copy_(a)))
"""


class Step:
    """A step's time, and its report."""

    def __init__(self, name: str, options: argparse.Namespace, about: Entry) -> None:
        self.options, self.path = options, os.path.join(options.out, f"{name}.json")
        self.deadline = time.monotonic() + options.seconds
        self.entries: list[Entry] = []
        self.report = {"step": name, **about, "finished": False, "entries": self.entries}

    def save(self) -> None:
        with open(self.path + ".new", "w") as file:
            json.dump(self.report, file, indent=1)
        os.replace(self.path + ".new", self.path)

    def seconds_left(self) -> float:
        if time.monotonic() >= self.deadline:
            raise TimeoutError("the step's time is up")
        return self.deadline - time.monotonic()

    @contextlib.contextmanager
    def entry(self, name: str) -> Iterator[Entry]:
        """Whatever goes wrong inside it is recorded, and the step goes on."""
        entry: Entry = {"name": name, "passed": False}
        self.entries.append(entry)
        self.save()
        try:
            yield entry
            entry["passed"] = True
        except Exception as failure:
            entry["error"] = f"{type(failure).__name__}: {failure}"[-2000:]
        self.save()
        print(json.dumps({key: value for key, value in entry.items() if key not in ("log", "report")}),
              flush=True)

    def run(self, *words: str, **env: str) -> tuple[float, str]:
        """Gives its time and all that it printed. One that hangs leaves the others most of the time."""
        start = time.perf_counter()
        done = subprocess.run(words, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True, timeout=min(self.seconds_left(), self.options.seconds / 5))
        if done.returncode:
            raise RuntimeError(f"status {done.returncode}: {done.stdout}")
        return time.perf_counter() - start, done.stdout


def make_operands(data: str, small: bool) -> None:
    side, table = (256, [(40, 96), (3000, 96)]) if small else (8192, [(10000, 768), (1000000, 768)])
    for seed, shape in enumerate(table if data == "table" else [(side, side)] * 2):
        if os.path.exists(path := f"{'ab'[seed]}-{data}.npy"):
            continue
        x = np.random.default_rng(seed).standard_normal(shape, "f")
        if data == "bf16":
            x = (x.view("u4") >> 16).astype("u2").view([("bf16", "<u2")])
        elif data != "f32":
            scale, dtype = {"f16": (1, "f2"), "i8": (20, "i1"), "table": (shape[1] ** -0.5, "f2")}[data]
            x = (x * scale).astype(dtype)
        np.save(path, x)


def widen(x: Any) -> Any:
    return (x.view("u2").astype("u4") << 16).view("f4") if x.dtype.names else x.astype("f4", copy=False)


WANTED: dict[str, Any] = {}


def check(name: str) -> None:
    """Holds rows from all over out.npy to NumPy's, and removes it."""
    job, got = JOBS[name], np.load("out.npy", "r")
    rows = np.linspace(0, len(got) - 1, 37).astype(int)
    if name not in WANTED:
        WANTED[name] = job.judge(widen(np.load(f"a-{job.data}.npy")), widen(np.load(f"b-{job.data}.npy")),
                                 rows)
    got, want = got[rows], WANTED[name]
    os.remove("out.npy")
    if name == "search":  # near ties may go either way, so the scores are compared
        got, want = np.take_along_axis(want, got, 1), -np.sort(np.partition(-want, 10)[:, :10])
    error = abs(widen(got) - want).max() / abs(want).max()
    if got.shape != want.shape or not error <= job.tolerance:
        raise ArithmeticError(f"the result is wrong, by {error:.2g} of its largest value")


def run_job(step: Step, name: str, device: str, *flags: str, tuning: str = "") -> Entry:
    job = JOBS[name]
    step.seconds_left()
    make_operands(job.data, step.options.small)
    seconds, printed = step.run(step.options.tnsr, "run-op", "-e", job.ours, f"a=a-{job.data}.npy",
                                f"b=b-{job.data}.npy", "-v", "--device", device, "-o", "out.npy", *flags,
                                TNSR_VULKAN=tuning)
    check(name)
    return {"command": 1e3 * seconds} | {kind: float(ms) for kind,
                                         ms in re.findall(r"(\w+) ([\d.]+) ms", printed)}


def run_peer(step: Step, name: str) -> Entry:
    job = JOBS[name]
    script = PEER.format(data=job.data, expression=job.theirs or job.ours)
    device, *seconds = step.run(sys.executable, "-c", script)[1].split()[-4:]
    check(name)
    return {"device": device} | {key: 1e3 * float(s) for key,
                                 s in zip(("command", "kernels", "copy"), seconds)}


def speed_ratio(kind: str, ours: Entry, theirs: Entry) -> float:
    if kind == "bandwidth":  # the fused kernel moves three matrices, and a copy two
        return float(3 / ours["maps"] / (2 / theirs["copy"]))
    return float(theirs["command" if kind == "command" else "kernels"] / ours[kind])


def timings(step: Step) -> None:
    device, rounds = step.options.device, 1 if step.options.small else 3
    for name in step.options.jobs or JOBS:
        with step.entry(name) as entry:
            # Kernels are timed with one worker, so that no queue's time holds another's.
            entry["tnsr_ms"] = ours = run_job(step, name, device, "--threads", "1")
            ours["command"] = statistics.median(run_job(step, name, device)["command"] for _ in range(rounds))
            if importlib.util.find_spec("torch"):
                entry["pytorch_ms"] = theirs = run_peer(step, name)
                if target := JOBS[name].target:
                    entry |= {"ratio": speed_ratio(target[0], ours, theirs), "target": target[1]}
            entry["tnsr_on_the_cpu_ms"] = run_job(step, name, "cpu")["command"]


def sweep(step: Step) -> None:
    for tuning in SETTINGS:
        for name in step.options.jobs or SWEPT_JOBS:
            with step.entry(name) as entry:
                entry["TNSR_VULKAN"] = tuning
                try:
                    runs = [run_job(step, name, step.options.device, tuning=tuning)
                            for _ in range(1 if step.options.small else 2)]
                    entry["tnsr_ms"] = runs[-1]  # the first may have compiled its kernels
                except RuntimeError as failure:
                    if "has subgroups of" not in str(failure):
                        raise
                    entry["skipped"] = "the device lacks such subgroups"


def start_together(step: Step, entry: Entry, count: int) -> None:
    np.save("few", x := np.arange(999, dtype="f4"))
    start, limit = time.monotonic(), min(step.seconds_left(), step.options.seconds / 4)
    with tempfile.TemporaryFile("w+") as log:
        children = [subprocess.Popen([step.options.tnsr, "run-op", "add", "few.npy", str(i), "--device",
                                      step.options.device, "-o", f"few-{i}.npy"],
                                     stderr=log) for i in range(count)]
        entry["outcomes"] = outcomes = collections.Counter[str]()
        for i, child in enumerate(children):
            try:
                status = child.wait(max(0, start + limit - time.monotonic()))
                is_right = status == 0 and np.array_equal(np.load(f"few-{i}.npy"), x + i)
                outcomes[f"status {status}" if status else "right" if is_right else "wrong"] += 1
            except subprocess.TimeoutExpired:
                child.kill()
                outcomes["hung"] += 1
        log.seek(0)
        entry |= {"seconds": time.monotonic() - start, "messages": collections.Counter(log)}
    if outcomes["right"] != count:
        raise RuntimeError("not all gave the right result")


def run_tests(step: Step, entry: Entry) -> None:
    """The project's own, less those that need a stand-in for the driver or a package that is absent."""
    tests = os.path.join(HERE if os.path.isdir(f"{HERE}/tests") else os.path.dirname(HERE), "tests", "judge")
    needs: dict[str, list[str]] = {
        "vulkan": [], "cards": [], "ops": [], "property": ["h5py"], "functions": ["h5py"], "dtypes": ["h5py"],
        "deep_graphs": ["h5py"], "function_cases": ["h5py", "PIL"]}
    entry["left_out"] = [name for name in needs if not all(map(importlib.util.find_spec, needs[name]))]
    words = [sys.executable, "-m", "pytest", "-v", "-p", "xdist", "-p", "no:cacheprovider", "-m", "vulkan",
             "-n", str(len(os.sched_getaffinity(0))), "--tb=short",
             *(f"{tests}/test_{name}.py" for name in needs if name not in entry["left_out"]),
             *(["-k", "a_search or example_shader or (comparisons and 32) or without_its"]
               * step.options.small)]
    env = {"TNSR_BUILD": os.path.dirname(step.options.tnsr), "TNSR_ONE_CARD_IN": "0", "PYTHONUNBUFFERED": "1",
           "PYTHONPATH": f"{HERE}/python", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
           "PYTHONDONTWRITEBYTECODE": "1"}
    entry |= {"outcomes": collections.Counter(), "failures": [], "log": ""}
    limit = step.seconds_left()
    with subprocess.Popen(words, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True,
                          start_new_session=True) as child:
        watch = threading.Timer(limit, os.killpg, (child.pid, signal.SIGKILL))
        watch.start()
        for line in child.stdout or ():
            if found := re.search(r"\] (PASSED|SKIPPED|FAILED|ERROR) \S*?(test_\w+\.py.*\S)", line):
                entry["outcomes"][found[1].lower()] += 1
                entry["failures"] += [found[2]] * (found[1] in ("FAILED", "ERROR"))
                step.save()
            elif "::" not in line or line.startswith(("FAILED", "ERROR")):
                entry["log"] = (entry["log"] + line.lstrip("\n"))[-200000:]
        watch.cancel()
    if child.returncode:
        raise RuntimeError("the step's time is up" if child.returncode < 0 else "some tests failed")


def verdict(step: Step) -> None:
    with step.entry("self-test") as entry:
        start = time.monotonic()
        done = subprocess.run([step.options.tnsr, "devices", "--test", step.options.device, "--json"],
                              text=True,
                              capture_output=True, timeout=step.seconds_left() / 3)
        entry |= {"seconds": time.monotonic() - start, "log": done.stderr, "report": json.loads(done.stdout)}
        done.check_returncode()
    with step.entry("parallel starts") as entry:
        start_together(step, entry, 10 if step.options.small else 200)
    with step.entry("tests") as entry:
        run_tests(step, entry)


def write_manifest(path: str, library: str, **more: str) -> str:
    with open(path, "w") as file:
        driver = {"library_path": f"lib{library}_nvidia.so.0", **more}
        json.dump({"file_format_version": "1.0.0", "ICD": driver}, file)
    return os.path.abspath(path)


def driver_settings() -> Iterator[dict[str, str]]:
    """A container often has NVIDIA's driver without its manifests, or the libraries that it needs."""
    yield {}
    folders = [os.environ.get("LD_LIBRARY_PATH"), *glob.glob("/usr/local/nvidia/lib*"), f"{HERE}/fallback"]
    libraries = {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    yield libraries
    for name in "GLX", "EGL":
        yield libraries | {"VK_DRIVER_FILES": write_manifest("vulkan.json", name, api_version="1.3.0"),
                           "__EGL_VENDOR_LIBRARY_FILENAMES": write_manifest("egl.json", "EGL")}


def find_device(tnsr: str) -> Entry:
    """Takes the first settings that show a card, or else a software device."""
    found: Entry = {"device": None, "attempts": []}
    for settings in driver_settings():
        try:
            listing = json.loads(subprocess.run([tnsr, "devices", "--json"], env=os.environ | settings,
                                                text=True,
                                                stdout=subprocess.PIPE, timeout=20).stdout)
        except (subprocess.TimeoutExpired, ValueError) as failure:
            listing = {"devices": [], "vulkan_unavailable": str(failure)}
        found["attempts"].append({"settings": settings, "problem": listing["vulkan_unavailable"]})
        for device in sorted(listing["devices"][1:], key=lambda device: device["type"] != "discrete"):
            if device["type"] != "software":
                os.environ.update(settings)
                return found | {"device": device}
            found["device"] = found["device"] or (None if settings else device)
    return found


def main() -> None:
    steps = {"verdict": verdict, "timings": timings, "sweep": sweep}
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help="all three unless given")
    parser.add_argument("--out", default=".", help="the folder for the reports")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--small", action="store_true", help="rehearse; always so on a software device")
    parser.add_argument("--seconds", type=float, default=500, help="for each step")
    parser.add_argument("--tnsr", default=f"{HERE}/bin/tnsr")
    options = parser.parse_args()
    if set(options.steps) - set(steps):
        parser.error(f"the steps are {', '.join(steps)}")
    options.out, options.tnsr = os.path.abspath(options.out), os.path.abspath(options.tnsr)
    os.makedirs(options.out, exist_ok=True)
    os.chdir(work := tempfile.mkdtemp(prefix="tnsr-gpu-"))
    os.environ.update(XDG_CACHE_HOME=f"{work}/cache", TNSR_VULKAN="")
    about, passed = find_device(options.tnsr), True
    options.device = about["device"]["id"] if about["device"] else "vulkan:0"
    options.small |= not about["device"] or about["device"]["type"] == "software"
    print(json.dumps(about), flush=True)
    for name in options.steps or steps:
        step = Step(name, options, about | {"small": options.small, "cores": len(os.sched_getaffinity(0))})
        steps[name](step)
        step.report |= {"finished": True, "passed": all(entry["passed"] for entry in step.entries)}
        step.save()
        passed &= bool(step.report["passed"])
    shutil.rmtree(work)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
