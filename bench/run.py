"""Times tnsr beside its peers: run.py BUILD [jobs | cliffs | growth | NAME | NAME10]..."""
import glob
import json
import os
import re
import shlex
import statistics
import sys

import h5py
import numpy as np
from data import need
from peers import PRELUDE, SCRIPTS, STOP_CLOCK
from timing import measure, peak_mib, print_heading, print_row

ROUNDS = int(os.environ.get("ROUNDS", 5))
LARGEST_TILE = 64 << 20  # a quarter of the default --mem
OUTPUTS = ("plain.out", *(side + ending for side in ("out", "peer")
                          for ending in ("", ".npy", ".npz", ".h5", ".csv", ".safetensors", ".zarr", ".tif")))
IMAGES = "transpose((x/255 - [.485,.456,.406]) / [.229,.224,.225], [0,3,1,2])"

# name: (command, speed-up aimed at, MiB allowed)
JOBS = {
    "start": ("info tiny.npy --json", 25, 16),
    "add": ("run-op add a.npy b.npy -o out.npy", 2.5, 64),
    "fused": ("run-op -e 'tanh(a*b+c)*0.5' a=a.npy b=b.npy c=c.npy -o out.npy", 3.5, 64),
    "cast": ("convert a.npy --dtype f16 -o out.npy", 5, 64),
    "transpose": ("reshape a.npy --transpose -o out.npy", 4, 288),
    "images": (f"run-op -e '{IMAGES}' x=images.npy -o out.npy", 3, 64),
    "softmax": ("run-op softmax a.npy -o out.npy", 3, 64),
    "stats": ("info a.npy --stats --json", 8, 64),
    "diff": ("diff near.npy a.npy --rtol 1e-3 --atol 1e-5 --json", 8, 64),
    "gzip-mean": ("run-op mean counts.h5 --axis 0 -o out.npy", 4, 64),
    "gzip-write": ("convert counts.npy --compress gzip --chunks 1,512,1024 -o out.h5", 4, 64),
    "matmul": ("run-op matmul m.npy n.npy -o out.npy", 1.1, 288),
    "matmul-f16": ("run-op matmul m16.npy n16.npy -o out.npy", 1.2, 288),
    "search": ("run-op -e 'topk(q @ e.T, 10)' q=q.npy e=e.npy -o out.npy", 2, 288),
}
STENCIL = "x = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) * 0.25;"
SINKHORN = "k = k / sum(k, 1, true); k = k / sum(k, 0, true);"
RESIDUAL = "x = x + relu(x @ w) * 0.1;"
SMOOTH = 'mean(sliding_window_view(pad(a, 2, "edge"), [5, 5]), [2, 3])'
# The same, beside the best library for the job. Its clock starts after its imports.
CONTESTS = {
    "stencil": (f"run-op -e '{STENCIL * 20} x' x=grid.npy -o out.npy", 1.5, 288),
    "sinkhorn": (f"run-op -e '{SINKHORN * 30} k' k=kernel.npy -o out.npy", 1, 288),
    "residual": (f"run-op -e '{RESIDUAL * 6} x' x=tokens.npy w=weights.npy -o out.npy", 0.9, 288),
    "virtual-sum": ("run-op sum virtual.h5 --axis 0 -o out.npy", 3, 64),
    "merge": ("run-op --each -e '0.7*a + 0.3*b' a=base.model b=tuned.model -o out/", 2, 64),
    "lora": ("run-op --each -e 'w + 2*(B @ A)' w=base.model:{}.weight A=lora.safetensors:{}.lora_A.weight "
             "B=lora.safetensors:{}.lora_B.weight --keep-rest -o out/", 2, 96),
    "many-tensors": ("convert many.safetensors --dtype f16 -o out.safetensors", 1.5, 48),
    "knn": ("""run-op -e 's = q @ e.T; {"ids": argtopk(s, 10), "scores": topk(s, 10)}' """
            "q=q.npy e=e.npy -o out.npz", 2, 64),
    "gather": ("run-op -e 'e[ids]' e=e.npy ids=ids.npy -o out.npy", 1.2, 288),
    "median": ("run-op median counts.npy --axis 0 -o out.npy", 3, 64),
    "quantile": ("run-op -e 'quantile(a, [0.01, 0.5, 0.99])' a=a.npy -o out.npy", 2, 64),
    "sort": ("run-op sort values.npy -o out.npy", 0.7, 288),
    "histogram": ("run-op -e 'histogram(a, 256, [-4, 4])' a=a.npy -o out.npy", 8, 64),
    "smooth": (f"run-op -e '{SMOOTH}' a=a.npy -o out.npy", 2, 64),
    "dequantise": ("convert q4.gguf --dtype f16 -o out.npy", 8, 64),
    "gram": ("run-op -e 'm @ m.T' m=m.npy -o out.npy", 1, 288),
    "zarr-mean": ("run-op mean counts.zarr --axis 0 --dtype f32 -o out.npy", 1.3, 64),
    "zarr-write": ("convert counts.npy --chunks 1,512,1024 --compress zstd:1 -o out.zarr", 1, 64),
    "bitshuffle-sum": ("run-op sum bitshuffle.h5 --axis 0 --dtype u32 -o out.npy", 2, 64),
    "months": ("run-op nanmean months.series/*.nc:sst --axis time --cf decode -o out.npy", 3, 64),
    "frames": ("run-op max frames.series/*.tif --axis 0 -o out.npy", 2, 64),
    "photos": ("run-op -e 'transpose(resample(x, [224, 224], [0, 1]), [2, 0, 1])' x=album.photos "
               "--each --stack -o out.npy", 1.5, 64),
    "csv": ("convert table.csv -o out.npy", 2.5, 64),
}
# The jobs whose limit is their multiply-adds. That of any other is its reads and writes.
FLOPS = {"matmul": 2 * 4096 ** 3, "matmul-f16": 2 * 4096 ** 3, "gram": 4096 ** 3,
         "residual": 6 * 2 * 8192 * 1024 ** 2, **dict.fromkeys(("search", "knn"), 2 * 1000 * 200000 * 64)}
CLIFFS = {
    "u8": "run-op -e '(x + x[::-1]) // 2' x=u8.npy -o out.npy",
    "i16": "run-op -e 'x // 4 * 3 + 7' x=i16.npy -o out.npy",
    "inner-3": "run-op -e 'x * [1,2,3]' x=points.npy -o out.npy",
    "sum-inner-3": "run-op sum points.npy --axis 1 -o out.npy",
    "fortran": "run-op add fortran.npy b.npy -o out.npy",
    "big-endian": "run-op add big.npy b.npy -o out.npy",
    **{f"sum-axis-{axis}": f"run-op sum cube.npy --axis {axis} -o out.npy" for axis in range(3)},
    "argmax-axis-0": "run-op argmax a.npy --axis 0 -o out.npy",
    "strided": "convert a.npy[::2,::3] -o out.npy",
    "tiny-chunks": "convert tiny-chunks.h5 -o out.npy",
    "huge-chunk": "run-op max huge-chunk.h5 --axis 0 -o out.npy",
    "across-grain": "convert counts.h5[:,100:900,5] -o out.npy",
    "permute-grain": "reshape counts.h5 --permute 1,2,0 -o out.npy",
    "batched": "run-op matmul batch.npy batch.npy -o out.npy",
    "matvec": "run-op matmul a.npy b.npy[0] -o out.npy",
    "matmul-i8": "run-op matmul i8.npy i8.npy -o out.npy",
    "pipe": "run-op mul a.npy 2 | tnsr run-op add - 1 | tnsr convert - --dtype f16 -o out.npy",
    "csv-read": "convert rows.csv -o out.npy",
    "csv-write": "convert rows.npy -o out.csv",
    "npz-read": "run-op sum stored.npz --axis 0 -o out.npy",
    "npz-write": "convert counts.npy[:8] --compress gzip:6 -o out.npz",
    "tiff-write": "convert counts.npy[:32] --compress gzip:6 -o out.tif",
}
GROWTH = {**{name: {**JOBS, **CONTESTS}[name][0] for name in
             "add transpose gzip-mean gather median quantile sort histogram smooth".split()},
          "files": "run-op mean files.series/*.npy --axis 0 -o out.npy"}


def inputs_of(text: str) -> list[str]:
    names = re.findall(r"[\w-]+\.(?:npy|npz|h5|csv|model|safetensors|gguf|zarr|photos|series)", text)
    return [need(name) for name in dict.fromkeys(names) if name not in OUTPUTS]


def files_in(paths: list[str]) -> list[str]:
    found = (glob.glob(f"{path}/**", recursive=True) if os.path.isdir(path) else [path] for path in paths)
    return [file for files in found for file in sorted(files) if os.path.isfile(file)]


def command_of(text: str) -> list[str]:
    return ["sh", "-c", "tnsr " + text] if " | " in text else ["tnsr", *shlex.split(text)]


def check_tensors(ours: list[str], theirs: list[str]) -> None:
    import torch
    from safetensors.torch import load_file
    got, want = ({name: x for path in paths for name, x in load_file(path).items()}
                 for paths in (ours, theirs))
    assert got.keys() == want.keys()
    for name in want:
        torch.testing.assert_close(got[name], want[name], rtol=2 ** -7, atol=2 ** -6)


def check_results(name: str, ours: str, theirs: str) -> None:
    if name == "gzip-write":
        assert np.array_equal(h5py.File("out.h5")["data"], h5py.File("peer.h5")["data"])
        assert os.path.getsize("out.h5") <= 1.05 * os.path.getsize("peer.h5")
    elif name == "zarr-write":
        import zarr
        assert np.array_equal(zarr.open_array("out.zarr")[...], zarr.open_array("peer.zarr")[...])
    elif name == "npz-write":
        assert np.array_equal(np.load("out.npz")["data"], np.load("peer.npz")["data"])
        assert os.path.getsize("out.npz") <= 1.02 * os.path.getsize("peer.npz")
    elif name == "tiff-write":
        import tifffile
        assert np.array_equal(tifffile.imread("out.tif"), tifffile.imread("peer.tif"))
    elif name == "photos":
        assert abs(np.load("out.npy") - np.load("peer.npy")).max() <= 1  # Pillow rounds to u8, twice
    elif name in ("merge", "lora"):
        check_tensors(glob.glob("out/*.safetensors"), glob.glob("peer/*.safetensors"))
    elif name == "many-tensors":
        check_tensors(["out.safetensors"], ["peer.safetensors"])
    elif name == "knn":
        found, known = np.load("out.npz"), np.load("peer.npz")
        np.testing.assert_allclose(found["scores"], known["scores"], 1e-5)
        assert (found["ids"] == known["ids"]).mean() > 0.999  # rounding may swap near ties
    elif name in ("start", "stats", "diff"):
        report = json.loads(ours)["tensors"][0]
        report = report.get("stats", report)
        keys = {"start": "shape", "stats": "min max mean std nan zeros",
                "diff": "mismatches max_abs max_rel rmse cosine"}[name].split()
        np.testing.assert_allclose(np.ravel([report[key] for key in keys]),
                                   json.loads(theirs.splitlines()[-1]), 0.01)
    else:
        want = np.load("peer.npy")
        got = np.loadtxt("out.csv", "f", delimiter=",") if name == "csv-write" else \
            np.load("out.npy")
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        scale = (2e-3 if want.dtype == "e" else 1e-5) * float(np.nanmax(abs(want)))
        np.testing.assert_allclose(got, want, 0, scale if want.dtype.kind == "f" else 0, err_msg=name)


def time_peer(name: str, peer: list[str]) -> float:
    seconds, printed = measure(peer, OUTPUTS)
    return float(printed) if name in CONTESTS else seconds


def compare(name: str, text: str) -> tuple[str, str, float, str, str, str]:
    """The two run in turns. Where there are several peers, each round takes the fastest."""
    inputs, ours = inputs_of(text), command_of(text)
    inputs += glob.glob("counts-?.h5") if "virtual.h5" in inputs else []
    peers = [[sys.executable, "-c", PRELUDE + script + STOP_CLOCK * (name in CONTESTS)]
             for key, script in SCRIPTS.items() if key.split()[0] == name]
    printed = measure(ours, OUTPUTS)[1]
    written = sum(map(os.path.getsize, files_in(list(OUTPUTS))))
    check_results(name, printed, measure(peers[0])[1])
    limit = ["plain_flops", str(FLOPS[name])] if name in FLOPS else \
        ["plain_io", str(written), *files_in(inputs)]
    rounds = []
    for _ in range(ROUNDS):
        rounds.append((min(time_peer(name, peer) for peer in peers), measure(ours, OUTPUTS)[0],
                       measure(limit, OUTPUTS)[0]))
    theirs_ms, ours_ms, floor_ms = (1e3 * statistics.median(times) for times in zip(*rounds))
    return (f"{theirs_ms:.0f}", f"{ours_ms:.{1 if ours_ms < 10 else 0}f}",
            statistics.median(peer / own for peer, own, _ in rounds),
            f"{floor_ms:.0f}", f"{peak_mib(peers[0], OUTPUTS):.0f}",
            f"{peak_mib(ours, OUTPUTS):.0f}")


def report_jobs(names: list[str]) -> None:
    print_heading("Job", "Peer, ms", "tnsr, ms", "Speed-up", "Aim", "Limit, ms", "Peer, MiB",
                  "tnsr, MiB", "Aim, MiB")
    for name in names:
        text, aim, memory = {**JOBS, **CONTESTS}[name]
        theirs, ours, ratio, floor, *peaks = compare(name, text)
        print_row(name, theirs, ours, f"{ratio:.2f}x", f"{aim}x" + " (missed)" * (ratio < aim),
                  floor, *peaks, memory)


def report_cliffs(names: list[str]) -> None:
    print_heading("Case", "Peer, ms", "tnsr, ms", "Speed-up", "Peer, MiB", "tnsr, MiB")
    for name in names:
        theirs, ours, ratio, _, *peaks = compare(name, CLIFFS[name])
        print_row(name, theirs, ours, f"{ratio:.2f}x", *peaks)


def time_and_limit(name: str, text: str) -> tuple[float, float, float]:
    """The milliseconds of tnsr and of its limit, which run in turns, and tnsr's MiB."""
    ours, first = command_of(text), inputs_of(text)[0]
    limit = ["plain_bands", first, str(len(np.load(first, "r"))), str(LARGEST_TILE)] \
        if name == "transpose" else None
    os.sync()
    peak = peak_mib(ours, OUTPUTS)
    rounds = [(measure(ours, OUTPUTS)[0], measure(limit, OUTPUTS)[0] if limit else 0)
              for _ in range(ROUNDS)]
    ours_ms, limit_ms = (1e3 * statistics.median(times) for times in zip(*rounds))
    return ours_ms, limit_ms, peak


def report_growth(names: list[str]) -> None:
    print_heading("Job", "ms", "ms at 10x", "Ratio", "Limit, ms", "Limit at 10x", "MiB", "MiB at 10x")
    for name in names:
        text = GROWTH[name]
        larger = re.sub(r"\b(a|b|counts|ids|values|files)\.", r"\g<1>10.", text)
        times, limits, peaks = zip(time_and_limit(name, text), time_and_limit(name, larger))
        print_row(name, *(f"{ms:.0f}" for ms in times), f"{times[1] / times[0]:.1f}",
                  *(f"{value:.0f}" if value else "" for value in limits + peaks))


def main() -> None:
    build, wanted = os.path.abspath(sys.argv[1]), sys.argv[2:] or ["jobs"]
    os.environ["PATH"] = f"{build}:{build}/bench:{os.environ['PATH']}"
    os.makedirs(f"{build}/bench/data", exist_ok=True)
    os.chdir(f"{build}/bench/data")
    print(f"NumPy {np.__version__}, h5py {h5py.__version__}, {len(os.sched_getaffinity(0))} CPUs")
    for group, table, report in [("jobs", [*JOBS, *CONTESTS], report_jobs),
                                 ("cliffs", [*CLIFFS], report_cliffs)]:
        names = [name for name in table if group in wanted or name in wanted]
        if names:
            report(names)
    if names := [name for name in GROWTH if "growth" in wanted or name + "10" in wanted]:
        report_growth(names)


if __name__ == "__main__":
    main()
