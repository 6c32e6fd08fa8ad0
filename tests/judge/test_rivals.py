"""Other programs that write while tnsr reads or writes."""
import fcntl
import os
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
from support import BUILD, TNSR, fails, info, npy_bytes, read, result, run, same, sample, write

LOCKS = [None, pytest.param("nfs", marks=pytest.mark.plain), pytest.param("none", marks=pytest.mark.plain)]


def with_locks(kind):
    return {"LD_PRELOAD": f"{BUILD}/faults/system.so", "FAULT_LOCKS": kind} if kind else {}


def start(*words, env=None, **options):
    return subprocess.Popen([TNSR, *map(str, words)], env={**os.environ, **(env or {})}, **options)


def stalled(*words, **options):
    """A command that has opened its files, and waits for the last value of its operand -."""
    process = start(*words, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    # This is more than the pipe holds, so it has begun to compute when the write returns.
    process.stdin.write(npy_bytes(np.zeros(400000))[:-8])
    process.stdin.flush()
    return process


def resume(process):
    text = process.communicate(bytes(8), 60)[1].decode()
    return process.returncode, text


@pytest.mark.parametrize("locks", LOCKS)
@pytest.mark.parametrize("ref", ["r.h5:c", "r.npz:c", "r.safetensors:c", "r.npy", "r.h5"])
def test_ten_increments_at_once_make_ten(ref, locks):
    run("create", "zeros", "--shape", 3, "-o", ref)
    writers = [start("run-op", "add", ref, 1, "-o", ref, env=with_locks(locks)) for _ in range(10)]
    assert [writer.wait(60) for writer in writers] == [0] * 10
    same(result("convert", ref), [10] * 3, "f4")
    assert os.listdir() == [ref.split(":")[0]]


@pytest.mark.parametrize("locks", LOCKS)
def test_sixteen_updates_at_once_all_land(locks):
    words = "create", "ones", "--shape", 1, "-o"
    writers = [start(*words, f"m.h5:t{i}", env=with_locks(locks)) for i in range(16)]
    assert [writer.wait(60) for writer in writers] == [0] * 16
    run("run-op", "-e", "a + 1", "a=m.h5:t0", "-o", "m.h5:b", "--in-place", env=with_locks(locks))
    assert len(info("m.h5")) == 17 and os.listdir() == ["m.h5"]


@pytest.mark.slow
@pytest.mark.parametrize("locks", LOCKS)
def test_a_wait_for_another_writer_is_told_of_and_ends(locks):
    np.savez("m.npz", a=[1.0])
    env, words = with_locks(locks), ("create", "ones", "--shape", 1, "-o", "m.npz:c")
    holder = stalled("run-op", "sum", "-", "-o", "m.npz:b", env=env)
    fails(3, "another writer after waiting 0.1 s", *words, "--lock-timeout", 0.1, env=env)
    if not locks:
        began, waiter = time.monotonic(), start(*words, stderr=subprocess.PIPE)
        assert b"m.npz: locked by another writer; waiting up to 600 s" in waiter.stderr.readline()
        assert time.monotonic() - began >= 2
        waiter.terminate()
    holder.terminate()
    holder.wait()
    assert os.listdir() == ["m.npz"]
    run(*words, env=env)


@pytest.mark.plain
def test_the_hint_for_a_lock_that_a_kill_left():
    np.savez("m.npz", a=[1.0])
    env, words = with_locks("none"), ("create", "ones", "--shape", 1, "-o", "m.npz:c", "--lock-timeout", 0)
    holder = stalled("run-op", "sum", "-", "-o", "m.npz:b", env=env)
    holder.kill()
    holder.wait()
    os.remove(fails(3, "remove ", *words, env=env).text.split()[-1])
    run(*words, env=env)


APPENDER = """
import h5py, sys
with h5py.File("s.h5", "w", libver="latest") as file:
    x = file.create_dataset("x", data=[1.0, 2.0], maxshape=(None,), chunks=(2,))
    file.swmr_mode = True
    while print(flush=True) or sys.stdin.readline():
        x.resize((len(x) + 1000,))
        x[-1000:] = 5
        x.flush()
"""


def test_a_live_swmr_file_is_read_but_not_replaced():
    with subprocess.Popen([sys.executable, "-c", APPENDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as appender:
        appender.stdout.readline()
        for output in ["s.h5:/mean"], ["s.h5:/mean", "--in-place"], ["s.h5:/mean", "--force"], ["s.h5"]:
            fails(3, "open for writing", "run-op", "mean", "s.h5:/x", "-o", *output)
        reader = stalled("run-op", "-e", "sum(p) + sum(x)", "x=s.h5:x", "p=-", "-o", "sum.npy")
        appender.stdin.write(b"\n")
        appender.stdout.readline()
        assert resume(reader) == (0, "") and np.load("sum.npy") == 3
        assert result("run-op", "sum", "s.h5:x") == 5003
        write("dead.h5", read("s.h5"))
    run("run-op", "mean", "s.h5:/x", "-o", "s.h5:/mean")
    assert [tensor["shape"] for tensor in info("s.h5")] == [[], [1002]]
    fails(3, "h5clear -s --increment", "run-op", "mean", "dead.h5:/x", "-o", "dead.h5:/mean")
    subprocess.run(["h5clear", "-s", "--increment", "dead.h5"], check=True)
    run("run-op", "mean", "dead.h5:/x", "-o", "dead.h5:/mean")


@pytest.mark.parametrize("ref", ["x.npy", "x.bin@f64", "x.h5:x", "x.safetensors", "x.npz", "virtual.h5"])
@pytest.mark.parametrize("shortened", [False, True])
def test_an_input_that_is_rewritten_while_it_is_read(ref, shortened):
    path = ref.split(":")[0].split("@")[0].replace("virtual", "x")
    np.save("source", sample(400000, "f8"))
    run("convert", "x=source.npy", "-o", path)
    if ref == "virtual.h5":
        run("concat", "x.h5", "--virtual", "-o", ref)
    os.utime(path, (1, 1))
    reader = stalled("run-op", "add", ref, "-", "-o", "out.npy", "--mem", "1M")
    with open(path, "r+b") as file:
        file.truncate(2000) if shortened else file.write(read(path))
    code, text = resume(reader)
    assert code == 3 and "changed while it was being read" in text and not os.path.exists("out.npy")


def test_an_input_that_is_only_replaced_is_read_whole():
    np.save("x", x := sample(400000, "f8"))
    reader = stalled("run-op", "add", "x.npy", "-", "-o", "out.npy", "--mem", "1M")
    run("create", "ones", "--shape", 2, "-o", "x.npy")
    assert resume(reader) == (0, "")
    same(np.load("out.npy"), x)


def test_an_update_does_not_undo_what_another_program_wrote_meanwhile():
    np.savez("m.npz", a=[1.0])
    writer = stalled("run-op", "sum", "-", "-o", "m.npz:b")
    np.savez("new.npz", late=[2.0])
    os.rename("new.npz", "m.npz")
    code, text = resume(writer)
    assert code == 3 and "changed" in text and list(np.load("m.npz")) == ["late"]


@pytest.mark.slow
def test_a_lock_held_by_an_hdf5_program_is_waited_for():
    words = "create", "ones", "--shape", 1, "-o", "m.h5:/b"
    with h5py.File("m.h5", "w") as file:
        file["a"] = [1]
        assert "waiting 0.1 s" in run(*words, code=3, env={"TNSR_LOCK_TIMEOUT": "0.1"}).text
        waiting = start(*words, stderr=subprocess.PIPE)
        assert b"waiting" in waiting.stderr.readline()
        file["late"] = np.arange(9999)
    assert waiting.wait(60) == 0
    with h5py.File("m.h5") as reader:
        assert list(reader) == ["a", "b", "late"]
        run(*words)
    with open("m.h5") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        run(*words, env={"HDF5_USE_FILE_LOCKING": "FALSE"})
