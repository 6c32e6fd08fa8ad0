"""Times reads through a server that waits 50 ms before each answer, beside TensorStore: remote.py BUILD"""
import os
import statistics
import sys
import time
import urllib.request

import numpy as np
from data import RNG
from timing import measure, peak_mib, print_heading, print_row, python_for

sys.path.append(os.path.join(os.path.dirname(os.path.abspath(__file__)), "../tests/judge"))

ROUNDS, LATENCY, CHUNKS = int(os.environ.get("ROUNDS", 5)), 0.05, 400
STORES = {"chunks.zarr": "--compress zstd:1", "shards.zarr": "--compress zstd:1 --zarr-shards 20,512,512",
          "chunks.h5": "--compress zstd:1"}
# Its clock starts after its imports. Its default is 32 requests at a time, and tnsr's is 64.
PEER = """
import sys, time, numpy as np, tensorstore as ts
start = time.perf_counter()
x = ts.open({'driver': 'zarr3', 'kvstore': sys.argv[1] + '/',
             'context': {'http_request_concurrency': {'limit': 64}}}).result()
np.save('peer.npy', x.read().result().max(0))
print(time.perf_counter() - start)
"""


def one_after_another(url: str) -> float:
    start = time.perf_counter()
    for index in range(CHUNKS):
        urllib.request.urlopen(f"{url}/chunks.zarr/c/{index}/0/0").read()
    return time.perf_counter() - start


def report(url: str, want: np.ndarray) -> None:
    print(f"\nOne request after another takes {one_after_another(url):.1f} s")
    print_heading("Input", "`--mem`", "tnsr, ms", "TensorStore, ms", "tnsr, MiB", "TensorStore, MiB")
    for name, memory in [(name, "256M") for name in STORES] + [("chunks.zarr", "64M"), ("chunks.h5", "64M")]:
        ours = ["tnsr", "run-op", "max", f"{url}/{name}", "--axis", "0", "--mem", memory, "-o", "out.npy"]
        peer = [python_for(PEER), "-c", PEER, f"{url}/{name}"] if "zarr" in name and memory == "256M" else []
        rounds = [(measure(ours)[0], float(measure(peer)[1]) if peer else 0) for _ in range(ROUNDS)]
        assert all(np.array_equal(np.load(path), want) for path in ["out.npy"] + ["peer.npy"] * bool(peer))
        figures = [1e3 * statistics.median(times) for times in zip(*rounds)]
        print_row(name, memory, *(f"{value:.0f}" if value else "" for value in
                                  (*figures, peak_mib(ours, ()), peak_mib(peer, ()) if peer else 0)))


def main() -> None:
    from server import Server
    build = os.path.abspath(sys.argv[1])
    os.environ.update(PATH=f"{build}:{os.environ['PATH']}", no_proxy="*")
    os.makedirs(f"{build}/bench/remote", exist_ok=True)
    os.chdir(f"{build}/bench/remote")
    x = RNG.poisson(100, (CHUNKS, 512, 512)).astype("u2")
    np.save("x", x)
    for name, flags in STORES.items():
        measure(["tnsr", "convert", "x.npy", "--chunks", "1,512,512", *flags.split(), "-o", name])
    with Server(".") as server:
        server.latency = LATENCY
        report(server.url, x.max(0))


if __name__ == "__main__":
    main()
