"""The recipes of docs/scaling.md, under a Slurm of one node and under Open MPI."""
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, close, read, result, sample, write

X = sample((1000, 64))
SOFTMAX = np.exp(X) / np.exp(X).sum(1, keepdims=True)
MPI, STEPS, ARRAY = re.findall(r"^```sh\n(.*?)^```", read(f"{ROOT}/docs/scaling.md").decode(), re.M | re.S)
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={0}/munge
StateSaveLocation={0}
SlurmdSpoolDir={0}
SlurmctldPidFile={0}/controller.pid
SlurmdPidFile={0}/node.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES
"""


@pytest.fixture(scope="module")
def cluster(start):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "slurm.conf").write_text(SETTINGS.format(folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
        start(["/usr/sbin/munged", "--foreground", "--force", f"--key-file={folder}/key",
               *(f"--{what}={folder}/{file}" for what, file in
                 (("socket", "munge"), ("pid-file", "munge.pid"), ("seed-file", "seed")))],
              "test -S munge", folder)
        start(["/usr/sbin/slurmctld", "-D", "-i"], "scontrol ping | grep UP", folder)
        start(["/usr/sbin/slurmd", "-D"], "sinfo -h | grep idle", folder)
        yield


@pytest.fixture(autouse=True)
def with_input(in_scratch_folder):
    np.save("x", X)


def submit(script, *flags):
    """Returns all that the job printed."""
    subprocess.run(["sbatch", "--output=printed", "--open-mode=append", *flags, write("job", script)],
                   check=True)
    deadline = time.time() + 120
    while subprocess.check_output(["squeue", "-h"]):
        assert time.time() < deadline
        time.sleep(0.2)
    return read("printed").decode()


def test_steps_under_srun(cluster):
    assert submit(STEPS) == ""
    close(result("convert", "y.zarr"), X - X.mean(0, "f8"), "f4")
    assert "start it with srun" in submit(STEPS.replace("srun ", ""))


def test_a_job_array_of_which_one_task_is_run_again(cluster):
    assert submit(ARRAY, "--array=0,1,3") == ""
    assert not os.path.exists("y.h5")
    assert submit(ARRAY, "--array=2") == ""
    close(result("convert", "y.h5"), SOFTMAX, "f4")
    os.remove("y.h5")
    assert submit(ARRAY) == ""
    assert sorted(os.listdir()) == ["job", "printed", "x.npy", "y.h5"]


def test_open_mpi():
    flags = "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo"
    subprocess.run(MPI.replace("mpirun", f"mpirun {flags}"), shell=True, check=True)
    close(np.load("y.npy"), SOFTMAX, "f4")
