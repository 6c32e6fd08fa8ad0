"""Fixtures for the tests in which NumPy and h5py write the inputs and judge the outputs."""
import ctypes
import os
import shutil
import zlib

import pytest
from support import SHARED


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path)  # some tests write gibibytes


@pytest.fixture(autouse=True)
def with_subnormal_numbers():
    # An HDF5 plugin built with -ffast-math turns them off in the process that h5py loads it into.
    ctypes.CDLL("libm.so.6").fesetenv(ctypes.c_void_p(-1))


@pytest.fixture(params=["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def device(request, monkeypatch):
    # Validation doubles a run's time, and hundreds of these tests differ only in a kernel's arithmetic.
    if request.module.__name__ == "test_ops" and zlib.crc32(request.node.name.encode()) % 8:
        monkeypatch.setenv("VK_INSTANCE_LAYERS", "")
    return request.param


@pytest.fixture
def shared():
    if not os.path.isdir(SHARED):
        pytest.skip("the folder of shared test data is absent")
    return SHARED


def pytest_configure(config):
    for line in ("vulkan: runs on a Vulkan device", "threads: worth running under ThreadSanitizer",
                 "plain: needs a program built without sanitizers"):
        config.addinivalue_line("markers", line)
