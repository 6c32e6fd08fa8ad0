"""Fixtures for the tests in which NumPy and h5py write the inputs and judge the outputs."""
import collections
import ctypes
import gc
import importlib.util
import os
import sys
import tempfile
import zlib

import pytest
from support import ONE_CARD_IN, SHARED, faulty

LIBM = ctypes.CDLL("libm.so.6")

# No test needs it, and Zarr 2 would search the disk for it each time that it touches an array.
if not importlib.util.find_spec("fsspec"):
    sys.modules["fsspec"] = None


@pytest.fixture(autouse=True)
def in_scratch_folder(monkeypatch):
    """It is removed at once, as some tests write gibibytes."""
    # An HDF5 plugin built with -ffast-math turns subnormal numbers off in the process that loads it.
    LIBM.fesetenv(ctypes.c_void_p(-1))
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        yield


@pytest.fixture(params=["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def device(request, monkeypatch):
    number = zlib.crc32(request.node.name.encode())
    # Validation and LLVM's optimiser each double a run's time.
    if number % 3:
        monkeypatch.setenv("VK_INSTANCE_LAYERS", "")
        monkeypatch.setenv("GALLIVM_PERF", "nopt")
    # The stand-in dirties new memory. Some meet a discrete card, which has other plans and kernels.
    if request.param == "vulkan" and ONE_CARD_IN:
        for name, value in faulty("" if number % ONE_CARD_IN else "discrete").items():
            monkeypatch.setenv(name, value)
    return request.param


@pytest.fixture
def shared():
    if not os.path.isdir(SHARED):
        pytest.skip("the folder of shared test data is absent")
    return SHARED


def pytest_configure(config):
    for line in ("vulkan: runs on a Vulkan device", "threads: worth running under ThreadSanitizer",
                 "plain: needs a program built without sanitizers",
                 "slow: takes seconds, as it waits, writes gibibytes or fails at each step in turn",
                 "conda: needs a judge or a driver that Debian lacks, and `make test-portable` has"):
        config.addinivalue_line("markers", line)


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    """The judges' modules are a million objects that never become garbage."""
    gc.freeze()
    gc.enable()


def pytest_collection_modifyitems(config, items):
    """With TNSR_SAMPLE=N, each test keeps one in N of its cases on each device, and never none.
    Those that Debian cannot run have had no other chance, so they all stay."""
    share, seen = int(os.environ.get("TNSR_SAMPLE") or 1), collections.Counter()
    kept = set()
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
        kind = item.nodeid.split("[")[0], item.get_closest_marker("vulkan") is None
        if seen[kind] % share == 0 or item.get_closest_marker("conda"):
            kept.add(item)
        seen[kind] += 1
    items[:] = [item for item in items if item in kept]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """With conda-forge's judges, a test that is waiting for them may not be skipped."""
    report = (yield).get_result()
    if report.skipped and item.get_closest_marker("conda") and os.environ.get("TNSR_EXPECT_CONDA"):
        report.outcome = "failed"
