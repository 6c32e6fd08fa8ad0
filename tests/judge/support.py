"""Running tnsr from the tests."""
import collections
import io
import json
import os
import resource
import shutil
import subprocess

import numpy as np
import pytest

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
BUILD = os.path.abspath(os.environ.get("TNSR_BUILD", os.path.join(ROOT, "build")))
TNSR = os.path.join(BUILD, "tnsr")
SHARED = os.environ.get("TNSR_SHARED", os.path.join(os.path.dirname(ROOT), "shared"))

# The share of tests whose Vulkan device is made a discrete card. With 0 there is no stand-in at all.
ONE_CARD_IN = int(os.environ.get("TNSR_ONE_CARD_IN", 5))

# Whoever runs the tests says so. If tnsr's own word were enough, a fault could skip any test.
DEVICE_IS_32_BIT = bool(os.environ.get("TNSR_DEVICE_IS_32_BIT"))

NUMPY_DTYPES = {
    "bool": "?", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "u8": "u1", "u16": "u2",
    "u32": "u4", "u64": "u8", "f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"}
OTHER_BITS = {
    "u1": 1, "u2": 2, "u3": 3, "u4": 4, "u6": 6, "i4": 4, "nf4": 4, "f4e2m1": 4, "f8e4m3": 8,
    "f8e5m2": 8, "f8e8m0": 8, "bf16": 16}
ALL_DTYPES = [*NUMPY_DTYPES, *OTHER_BITS]


def run(*words, code=0, stdin=b"", env=None, warns=False, **options):
    """Runs tnsr, and checks its exit code. A success must be silent unless `warns` is set."""
    done = subprocess.run([TNSR, *map(str, words)], input=stdin, capture_output=True, timeout=300,
                          env={**os.environ, **env} if env else None, **options)
    done.text = done.stderr.decode()
    if DEVICE_IS_32_BIT and (done.returncode, code) == (4, 0) and "the device lacks shader" in done.text:
        pytest.skip("the device has no 64-bit types")
    assert done.returncode == code, (words, done.text)
    # The validation layer writes its complaints to standard output.
    assert b"Validation " not in done.stdout and b"VUID-" not in done.stdout, done.stdout[:2000]
    assert code or warns or not done.text, (words, done.text)
    return done


def fails(code, fragment, *words, **options):
    """The command must fail with one line that has the fragment, and then only hints."""
    before = sorted(os.listdir())
    done = run(*words, code=code, **options)
    first, *hints = done.text.splitlines()
    assert first.startswith("tnsr: ") and all(hint.startswith("  ") for hint in hints), done.text
    assert fragment in done.text, done.text
    assert sorted(os.listdir()) == before
    return done


def faulty(faults):
    """The environment in which tests/faults/vulkan.c stands in for the loader, and is taken untested."""
    if ONE_CARD_IN:
        return {"LD_LIBRARY_PATH": f"{BUILD}/faults", "FAULT": faults, "TNSR_VULKAN": "no-test"}
    if faults not in ("", "discrete"):
        pytest.skip("it needs the stand-in for the loader")
    return {}


def logged(faults, *words, env=(), **options):
    """Runs tnsr, and adds up each kind of event that the stand-in saw."""
    write("log", "")
    done = run(*words, env={**faulty(faults + " logged"), "FAULT_LOG": "log", **dict(env)}, **options)
    done.seen = collections.Counter()
    for event, amount in map(str.split, read("log").decode().splitlines()):
        done.seen[event] += int(amount)
    return done


def hollow(name, *shape, dtype="f4"):
    """An operand of zeros that takes no room."""
    np.lib.format.open_memmap(f"{name}.npy", "w+", dtype, shape)
    return f"{name}={name}.npy"


def compile_glsl(*words):
    if not ONE_CARD_IN and not shutil.which("glslangValidator"):
        pytest.skip("it needs glslang")
    subprocess.run(["glslangValidator", "--quiet", "-V", *words], check=True)


def result(*words, **options):
    return np.load(io.BytesIO(run(*words, **options).stdout))


def evaluate(expression, *flags, env=None, **arrays):
    for name, array in arrays.items():
        np.save(name, array)
    operands = [f"{name}={name}.npy" for name in arrays]
    return result("run-op", "-e", expression, *operands, *flags, env=env)


def evaluate_all(expressions, *flags, **arrays):
    """Each expression with its result. One process is quicker, above all where it starts a driver."""
    for name, array in arrays.items():
        np.save(name, array)
    dictionary = ", ".join(f'"{i}": {text}' for i, text in enumerate(expressions))
    results = result("run-op", "-e", "{" + dictionary + "}", *[f"{name}={name}.npy" for name in arrays],
                     *flags, "--to", "npz")
    return [(text, results[str(i)]) for i, text in enumerate(expressions)]


def info(*words, **options):
    return json.loads(run("info", "--json", *words, **options).stdout)["tensors"]


def npy_bytes(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def read(path):
    with open(path, "rb") as file:
        return file.read()


def write(path, data):
    with open(path, "wb") as file:
        file.write(data.encode() if isinstance(data, str) else data)
    return path


def same(got, want, dtype=None, about=""):
    want = np.asarray(want, dtype)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), about
    if not np.array_equal(got, want):  # the quick answer, where there is no NaN
        np.testing.assert_array_equal(got, want, about)


def close(got, want, dtype, rtol=1e-5, atol=1e-6, about=""):
    assert (got.dtype, got.shape) == (np.dtype(dtype), np.shape(want)), about
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=about)


def sample(shape, dtype="f4", seed=0):
    """Random values: normal for floats, and over the whole range for integers."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), True)
        return np.asarray(values).astype(dtype)
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values,
                      dtype)


def coded(codes, dtype):
    """Codes of a dtype that NumPy lacks, as tnsr keeps them in .npy."""
    storage = "<u2" if dtype == "bf16" else "u1"
    return np.asarray(codes, storage).view([(dtype, storage)])


def sample_of(dtype, shape, seed=0):
    if dtype in NUMPY_DTYPES:
        return sample(shape, NUMPY_DTYPES[dtype], seed)
    return coded(np.random.default_rng(seed).integers(0, 2 ** OTHER_BITS[dtype], shape), dtype)


def peak_mib(*words):
    """The peak resident memory of a successful command, by GNU time."""
    subprocess.run(["/usr/bin/time", "-f%M", "-o", "peak", TNSR, *map(str, words)], check=True)
    return int(read("peak")) / 1024


def refuses_each_truncation(path, *suffix, tries=24):
    """A file that is cut short must be refused, or else read as it was. Returns how often it was refused."""
    whole, want = read(path), run("convert", path + "".join(suffix), "--cf", "raw").stdout
    short, refused = "short-" + path, 0
    for end in np.linspace(3, len(whole) - 1, tries, dtype=int):
        done = subprocess.run([TNSR, "convert", write(short, whole[:end]) + "".join(suffix), "--cf", "raw"],
                              capture_output=True)
        assert done.returncode == 3 or (done.returncode, done.stdout) == (0, want), (end, done.stderr)
        refused += done.returncode == 3
    return refused


def under_memory_cap(mib):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (mib << 20, mib << 20))}


def with_fault(fault, at, *words, **env):
    return subprocess.run([TNSR, *words], capture_output=True, timeout=60, env={
        **os.environ, "LD_PRELOAD": f"{BUILD}/faults/system.so", "FAULT": fault,
        "FAULT_AT": str(at), **env})
