"""Times tnsr beside its peers: run.py BUILD [jobs | cliffs | growth | products | sweep | NAME | NAME10]..."""
import glob
import json
import os
import pathlib
import re
import shlex
import sys

import h5py
import numpy as np
from data import need, normal
from peers import PRELUDE, PROGRAMS, SCRIPTS, STOP_CLOCK
from sweep import report_sweep
from timing import measure, peak_mib, print_heading, print_row, python_for

ROUNDS = int(os.environ.get("ROUNDS", 5))
LARGEST_TILE = 64 << 20  # a quarter of the default --mem
OUTPUTS = ("plain.out", *(side + ending for side in ("out", "peer")
                          for ending in ("", ".npy", ".npz", ".h5", ".csv", ".safetensors", ".zarr", ".tif",
                                         ".png", ".nc", ".gguf", ".nii")))
IMAGES = "transpose((x/255 - [.485,.456,.406]) / [.229,.224,.225], [0,3,1,2])"

# Beside a NumPy script, which pays for its imports.
JOBS = {
    "start": "info tiny.npy --json",
    "add": "run-op add a.npy b.npy -o out.npy",
    "fused": "run-op -e 'tanh(a*b+c)*0.5' a=a.npy b=b.npy c=c.npy -o out.npy",
    "cast": "convert a.npy --dtype f16 -o out.npy",
    "transpose": "reshape a.npy --transpose -o out.npy",
    "images": f"run-op -e '{IMAGES}' x=images.npy -o out.npy",
    "softmax": "run-op softmax a.npy -o out.npy",
    "stats": "info a.npy --stats --json",
    "diff": "diff near.npy a.npy --rtol 1e-3 --atol 1e-5 --json",
    "gzip-mean": "run-op mean counts.h5 --axis 0 -o out.npy",
    "gzip-write": "convert counts.npy --compress gzip --chunks 1,512,1024 -o out.h5",
    "matmul": "run-op matmul m.npy n.npy -o out.npy",
    "matmul-f16": "run-op matmul m16.npy n16.npy -o out.npy",
    "search": "run-op -e 'topk(q @ e.T, 10)' q=q.npy e=e.npy -o out.npy",
}
STENCIL = "x = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) * 0.25;"
SINKHORN = "k = k / sum(k, 1, true); k = k / sum(k, 0, true);"
RESIDUAL = "x = x + relu(x @ w) * 0.1;"
BLUR = 'mean(sliding_window_view(pad(x, {0} // 2, "edge"), [{0}, {0}]), [2, 3])'
SPECTROGRAM = "abs(rfft(sliding_window_view(s, 1024)[::256] * hanning(1024)))"
# Beside the best library for the job. Its clock starts after its imports.
CONTESTS = {
    "stencil": f"run-op -e '{STENCIL * 20} x' x=grid.npy -o out.npy",
    "sinkhorn": f"run-op -e '{SINKHORN * 30} k' k=kernel.npy -o out.npy",
    "residual": f"run-op -e '{RESIDUAL * 6} x' x=tokens.npy w=weights.npy -o out.npy",
    "virtual-sum": "run-op sum virtual.h5 --axis 0 -o out.npy",
    "merge": "run-op --each -e '0.7*a + 0.3*b' a=base.model b=tuned.model -o out/",
    "lora": "run-op --each -e 'w + 2*(B @ A)' w=base.model:{}.weight A=lora.safetensors:{}.lora_A.weight "
            "B=lora.safetensors:{}.lora_B.weight --keep-rest -o out/",
    "many-tensors": "convert many.safetensors --dtype f16 -o out.safetensors",
    "knn": """run-op -e 's = q @ e.T; {"ids": argtopk(s, 10), "scores": topk(s, 10)}' """
           "q=q.npy e=e.npy -o out.npz",
    "gather": "run-op -e 'e[ids]' e=e.npy ids=ids.npy -o out.npy",
    "median": "run-op median counts.npy --axis 0 -o out.npy",
    "quantile": "run-op -e 'quantile(a, [0.01, 0.5, 0.99])' a=a.npy -o out.npy",
    "sort": "run-op sort values.npy -o out.npy",
    "compiled": "run-op -e 'relu(a * b + c) * 0.5' a=a.npy b=b.npy c=c.npy -o out.npy",
    "histogram": "run-op -e 'histogram(a, 256, [-4, 4])' a=a.npy -o out.npy",
    "blur": f"run-op -e '{BLUR.format(5)}' x=a.npy -o out.npy",
    "wide-blur": f"run-op -e '{BLUR.format(31)}' x=m.npy -o out.npy",
    "gaussian": "run-op -e 'gaussian_filter(a, 3)' a=a.npy -o out.npy",
    "spectrogram": f"run-op -e '{SPECTROGRAM}' s=samples.npy -o out.npy",
    "fft2": "run-op -e 'abs(rfft2(m))' m=m.npy -o out.npy",
    "pca": "run-op -e 'svd(e - mean(e, 0), rank=16).S' e=features.npy -o out.npy",
    "lstsq": "run-op -e 'lstsq(e[:, 1:33], e[:, 0])[0]' e=features.npy -o out.npy",
    "dequantise": "convert q4.gguf --dtype f16 -o out.npy",
    "quantise": "convert f16.gguf --quantize q4_k -o out.gguf",
    "fp8": "convert fp8.model --dtype bf16 -o out/",
    "gram": "run-op -e 'm @ m.T' m=m.npy -o out.npy",
    "zarr-mean": "run-op mean counts.zarr --axis 0 --dtype f32 -o out.npy",
    "zarr-write": "convert counts.npy --chunks 1,512,1024 --compress zstd:1 -o out.zarr",
    "bitshuffle-sum": "run-op sum bitshuffle.h5 --axis 0 --dtype u32 -o out.npy",
    "months": "run-op nanmean months.series/*.nc:sst --axis time -o out.npy",
    "time-mean": "run-op mean days.nc:t --axis time -o out.nc",
    "climatology": "run-op mean days.nc:t --by time.month -o out.nc",
    "frames": "run-op max frames.series/*.tif --axis 0 -o out.npy",
    "photos": "run-op -e 'transpose(resample(x, [224, 224], [0, 1]), [2, 0, 1])' x=album.photos "
              "--each --stack -o out.npy",
    "csv": "convert table.csv -o out.npy",
    "parquet": "convert features.parquet:e -o out.npy",
    "nifti": """run-op -e 'mean(x, "t") / std(x, "t")' x=run.nii.gz -o out.nii""",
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
    "png-write": "convert picture.npy -o out.png",
    "json-read": "convert rows.json -o out.npy",
    "npz-inflate": "run-op add deflated.npz:a deflated.npz:b -o out.npy",
    "field": "run-op max records.h5:data/x -o out.npy",
    "cumsum": "run-op -e 'cumsum(reshape(x, [-1]))' x=u8.npy -o out.npy",
    "sort-axis-0": "run-op sort m.npy --axis 0 -o out.npy",
    "bincount": "run-op bincount bins.npy values.npy[:20000000] -o out.npy",
    "searchsorted": "run-op -e 'searchsorted(sort(x[:100000]), x)' x=values.npy[:8000000] -o out.npy",
}
# The built-in kernel beside OpenBLAS's, both within tnsr: dtype, rows, inner length and columns.
PRODUCTS = [("f4", 4096, 4096, 4096), ("f4", 4001, 4001, 4001), ("f4", 65536, 512, 512),
            ("f4", 512, 65536, 512), ("f4", 8192, 128, 8192), ("f8", 3000, 3000, 3000)]
GROWTH = {**{name: {**JOBS, **CONTESTS}[name] for name in
             "add transpose gzip-mean gather median quantile sort histogram blur quantise fp8".split()},
          "files": "run-op mean files.series/*.npy --axis 0 -o out.npy"}


def inputs_of(text: str) -> list[str]:
    extensions = "npy|npz|h5|nc|csv|json|model|safetensors|gguf|zarr|photos|series|parquet|nii.gz"
    names = re.findall(rf"[\w-]+\.(?:{extensions})", text)
    return [need(name) for name in dict.fromkeys(names) if name not in OUTPUTS]


def files_in(paths: list[str]) -> list[str]:
    found = (glob.glob(f"{path}/**", recursive=True) if os.path.isdir(path) else [path] for path in paths)
    return [file for files in found for file in sorted(files) if os.path.isfile(file)]


def command_of(text: str) -> list[str]:
    return ["sh", "-c", "tnsr " + text] if " | " in text else ["tnsr", *shlex.split(text)]


def check_tensors(ours: list[str], theirs: list[str]) -> None:
    from safetensors import deserialize
    got, want = ({name: x for path in paths for name, x in deserialize(pathlib.Path(path).read_bytes())}
                 for paths in (ours, theirs))
    assert got.keys() == want.keys()
    for name in want:
        assert (got[name]["dtype"], got[name]["shape"]) == (want[name]["dtype"], want[name]["shape"])
        bits = [np.frombuffer(side[name]["data"], "u2") for side in (got, want)]
        values = [x.view("f2") if want[name]["dtype"] == "F16" else (x.astype("u4") << 16).view("f4")
                  for x in bits]
        np.testing.assert_allclose(values[0], values[1], rtol=2 ** -7, atol=2 ** -6, equal_nan=False)


def check_blocks() -> None:
    import gguf
    plain, *sides = ({own.name: own for own in gguf.GGUFReader(f"{name}.gguf").tensors}
                     for name in ("f16", "out", "peer"))
    ours, theirs = (np.linalg.norm([np.linalg.norm(gguf.dequantize(own.data,
                                                                   own.tensor_type) - plain[name].data)
                                    for name, own in side.items()]) for side in sides)
    assert ours <= 1.005 * theirs and os.path.getsize("out.gguf") <= os.path.getsize("peer.gguf")
    print(f"The error of quantise is {ours / theirs:.4f} times its peer's.", file=sys.stderr)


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
    elif name == "png-write":
        from PIL import Image
        assert np.array_equal(np.asarray(Image.open("out.png")), np.load("picture.npy"))
        assert os.path.getsize("out.png") <= 1.05 * os.path.getsize("peer.png")
    elif name == "photos":
        assert abs(np.load("out.npy") - np.load("peer.npy")).max() <= 1  # Pillow rounds to u8, twice
    elif name == "quantise":
        check_blocks()
    elif name in ("merge", "lora", "fp8"):
        check_tensors(glob.glob("out/*.safetensors"), glob.glob("peer/*.safetensors"))
    elif name == "many-tensors":
        check_tensors(["out.safetensors"], ["peer.safetensors"])
    elif name in ("time-mean", "climatology"):
        np.testing.assert_allclose(h5py.File("out.nc")["data"], np.squeeze(h5py.File("peer.nc")["t"]), 1e-6)
    elif name == "nifti":
        import nibabel
        image, theirs_image = (nibabel.load(side + ".nii") for side in ("out", "peer"))
        np.testing.assert_allclose(image.get_fdata(), theirs_image.get_fdata(), 1e-4)
        np.testing.assert_allclose(image.affine, theirs_image.affine)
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
        scale = (2e-3 if want.dtype == "e" or name == "lstsq" else 1e-5) * float(np.nanmax(abs(want)))
        np.testing.assert_allclose(got, want, 0, scale if want.dtype.kind == "f" else 0, err_msg=name)


def time_peer(name: str, peer: list[str]) -> float:
    seconds, printed = measure(peer, OUTPUTS)
    return float(printed) if name in CONTESTS and name not in PROGRAMS else seconds


def compare(name: str, text: str) -> tuple[str, ...]:
    """The two run in turns. Each side's fastest round counts, and of several peers the fastest."""
    inputs, ours = inputs_of(text), command_of(text)
    inputs += glob.glob("counts-?.h5") if "virtual.h5" in inputs else []
    peers = {key: [python_for(script), "-c", PRELUDE + script + STOP_CLOCK * (name in CONTESTS)]
             for key, script in SCRIPTS.items()
             if key.split()[0] == name} or {name: shlex.split(PROGRAMS[name])}
    printed = measure(ours, OUTPUTS)[1]
    written = sum(map(os.path.getsize, files_in(list(OUTPUTS))))
    check_results(name, printed, measure(peers[name])[1])
    limit = ["plain_flops", str(FLOPS[name])] if name in FLOPS else \
        ["plain_io", str(written), *files_in(inputs)]
    rounds = []
    for _ in range(ROUNDS):
        rounds.append((*(time_peer(name, peer) for peer in peers.values()), measure(ours, OUTPUTS)[0],
                       measure(limit, OUTPUTS)[0]))
    *peers_ms, ours_ms, floor_ms = (1e3 * min(times) for times in zip(*rounds))
    theirs_ms, fastest = min(zip(peers_ms, peers))
    print(f"{fastest} is the fastest peer.\n" * (len(peers) > 1), end="", file=sys.stderr)
    return (f"{theirs_ms:.0f}", f"{ours_ms:.{1 if ours_ms < 10 else 0}f}",
            f"{theirs_ms / ours_ms:.2f}x",
            f"{floor_ms:.0f}", f"{peak_mib(peers[fastest], OUTPUTS):.0f}",
            f"{peak_mib(ours, OUTPUTS):.0f}")


def report(commands: dict[str, str]) -> None:
    print_heading("Job", "Peer, ms", "tnsr, ms", "Speed-up", "Limit, ms", "Peer, MiB", "tnsr, MiB")
    for name, text in commands.items():
        print_row(name, *compare(name, text))


def report_products() -> None:
    blas = next(iter(glob.glob(f"{sys.prefix}/lib/libopenblas.so.0")), "libopenblas.so.0")
    devices = measure(["env", f"TNSR_BLAS={blas}", "tnsr", "devices"])[1]
    print("\n" + re.findall(r"OpenBLAS [\d.]+", devices)[0])
    print_heading("Product", "Built in, ms", "OpenBLAS, ms", "Limit, ms", "Share of the peak")
    for dtype, rows, inner, columns in PRODUCTS:
        np.save("left", normal(rows, inner).astype(dtype))
        np.save("right", normal(inner, columns).astype(dtype))
        commands = [["env", f"TNSR_BLAS={choice}", *command_of(f"run-op matmul left.npy right.npy -o {to}")]
                    for choice, to in (("none", "out.npy"), (blas, "peer.npy"))]
        limit = ["plain_flops", str(rows * inner * columns * np.dtype(dtype).itemsize // 2)]
        for command in commands:
            measure(command, (command[-1],))
        check_results("matmul", "", "")
        rounds = [[measure(command, OUTPUTS)[0] for command in (*commands, limit)] for _ in range(ROUNDS)]
        own, blas_seconds, floor = (min(times) for times in zip(*rounds))
        print_row(f"f{8 * np.dtype(dtype).itemsize} {rows}x{inner}x{columns}",
                  *(f"{1e3 * seconds:.0f}" for seconds in (own, blas_seconds, floor)), f"{floor / own:.0%}")


def time_and_limit(name: str, text: str) -> tuple[float, float, float]:
    """The milliseconds of tnsr and of its limit, which run in turns, and tnsr's MiB."""
    ours, first = command_of(text), inputs_of(text)[0]
    limit = ["plain_bands", first, str(len(np.load(first, "r"))), str(LARGEST_TILE)] \
        if name == "transpose" else None
    os.sync()
    peak = peak_mib(ours, OUTPUTS)
    rounds = [(measure(ours, OUTPUTS)[0], measure(limit, OUTPUTS)[0] if limit else 0)
              for _ in range(ROUNDS)]
    ours_ms, limit_ms = (1e3 * min(times) for times in zip(*rounds))
    return ours_ms, limit_ms, peak


def report_growth(names: list[str]) -> None:
    print_heading("Job", "ms", "ms at 10x", "Ratio", "Limit, ms", "Limit at 10x", "MiB", "MiB at 10x")
    for name in names:
        text = GROWTH[name]
        larger = re.sub(r"\b(a|b|counts|ids|values|files|f16|fp8)\.", r"\g<1>10.", text)
        times, limits, peaks = zip(time_and_limit(name, text), time_and_limit(name, larger))
        print_row(name, *(f"{ms:.0f}" for ms in times), f"{times[1] / times[0]:.1f}",
                  *(f"{value:.0f}" if value else "" for value in limits + peaks))


def main() -> None:
    build, wanted = os.path.abspath(sys.argv[1]), sys.argv[2:] or ["jobs"]
    os.environ["PATH"] = f"{build}:{build}/bench:{os.environ['PATH']}:{os.path.dirname(python_for('torch'))}"
    os.makedirs(f"{build}/bench/data", exist_ok=True)
    os.chdir(f"{build}/bench/data")
    print(f"NumPy {np.__version__}, h5py {h5py.__version__}, {len(os.sched_getaffinity(0))} CPUs")
    for group, table in ("jobs", JOBS), ("jobs", CONTESTS), ("cliffs", CLIFFS):
        if commands := {name: text for name, text in table.items() if group in wanted or name in wanted}:
            report(commands)
    if "sweep" in wanted:
        report_sweep()
    if "products" in wanted:
        report_products()
    if names := [name for name in GROWTH if "growth" in wanted or name + "10" in wanted]:
        report_growth(names)


if __name__ == "__main__":
    main()
