"""Tests against real servers. tests/services/run gives them a network of their own, so any port is free."""
import contextlib
import os
import signal
import socket
import subprocess
import time

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    assert [name for _, name in socket.if_nameindex() if name.startswith("e")] == [], "use make test-services"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def start():
    """Starts a server, and waits until a shell command succeeds."""
    with contextlib.ExitStack() as stack:
        def start_one(command, ready, folder):
            log = stack.enter_context(open(folder / "log", "a"))
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True,
                                       env={name: text for name, text in os.environ.items()
                                            if not name.lower().endswith("_proxy")})
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            deadline = time.time() + 120
            while subprocess.run(ready, shell=True, cwd=folder, capture_output=True).returncode:
                assert process.poll() is None and time.time() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
        yield start_one
