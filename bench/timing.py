"""Timing whole processes."""
import os
import shutil
import subprocess
import sys
import time


def measure(command: list[str], outputs: tuple[str, ...] = ()) -> tuple[float, str]:
    """Seconds, and what the command printed. Old outputs go first, so no run pays for another's."""
    for path in outputs:
        if os.path.isdir(path):
            shutil.rmtree(path)
        elif os.path.exists(path):
            os.remove(path)
    start = time.perf_counter()
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return time.perf_counter() - start, done.stdout.decode()


def peak_mib(command: list[str], outputs: tuple[str, ...] = ()) -> float:
    """In a run of its own, by GNU time: a child of this process would inherit our peak."""
    measure(["/usr/bin/time", "-f%M", "-o", "peak", *command], outputs)
    with open("peak") as file:
        return int(file.read()) / 1024


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def python_for(script: str) -> str:
    """The latest PyTorch and TensorStore do not install beside the other peers, so each may have its own."""
    own = [os.environ.get(f"{name.upper()}_PYTHON") for name in ("torch", "tensorstore") if name in script]
    return next(filter(None, own), sys.executable)
