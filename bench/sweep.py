"""Looks for cliffs: runs seeded expressions in tnsr and in NumPy, and lists those that cost tnsr most.

Each expression meets CASES (2 unless given) of the shapes, axes and ways of storing. SEED picks others, and
ONLY is a regular expression for the cases to run. CPU time counts, from the input files to an output file.
"""
import itertools
import os
import random
import re
import resource
import subprocess
import sys
import time
import warnings
from typing import Any, Callable

import h5py
import numpy as np
import scipy.ndimage
import scipy.special
from timing import print_heading, print_row

# The shapes, of 100 MB in f32, and their chunks.
SHAPES = {"tall": ((390_000, 64), (4096, 64)), "wide": ((64, 390_000), (16, 16384)),
          "narrow": ((8_320_000, 3), (65536, 3))}
OPERANDS: dict[str, Callable[[Any, tuple[int, int]], Any]] = {
    "x": lambda rng, shape: rng.standard_normal(shape, "f"),
    "y": lambda rng, shape: rng.random(shape, "f") + np.float32(0.5),
    "n": lambda rng, shape: rng.integers(0, 1000, shape, "i4"),
    "u": lambda rng, shape: rng.integers(0, 256, shape, "u1"),
}
# A is either axis, L the long one and S the short one. T is x with its long axis first.
FAMILIES = {
    "element-wise": """x + y; x * y - x / y; x // y; x % y; y ** x; x ** 2; x ** 3; maximum(x, y); hypot(x, y)
        arctan2(x, y); logaddexp(x, y); copysign(y, x); sqrt(y); cbrt(x); exp(x); expm1(x); log(y); log1p(y)
        sin(x); tan(x); arcsin(y - 0.5); arctan(x); sinh(x); tanh(x); arccosh(y + 1); erf(x); sinc(x)
        floor(x); round(x, 2); sign(x); nan_to_num(x); isnan(x); x > y; (x > 0) & (y < 1); isclose(x, y)
        where(x > 0, x, y); clip(x, -1, 1); select([x > 1, x < -1], [y, -y], 0); x * x[0]; x / y[:, :1]""",
    "integers": """n + n; n * 3 - 7; n // 7; n % 7; n // (n[::-1] + 1); n ** 2; n >> 2; n & 15; n / 3
        u // 2 + 1; u > 128; u / 255; maximum(u, u[::-1]); u.sum(A); u.max(A); n.sum(A); n.mean(A)""",
    "casts": """x.astype(np.float16); x.astype(np.float64); (x * 100).astype(np.int32); n.astype(np.float32)
        clip(x * 50, 0, 255).astype(np.uint8); u.astype(np.float32); x.view(np.uint8); x.view(np.int32)""",
    "complex": "x + 1j * y; abs(x + 1j * y); angle(x + 1j * y); exp(1j * x); (x + 1j * y) * (y - 1j * x)",
    "reductions":
    """x.sum(); x.sum(A); x.mean(A); x.std(A); x.var(); x.max(A); x.min(); ptp(x, A); x.argmax(A)
        x.argmin(); (x > 3).any(A); (x > -9).all(); count_nonzero(x > 0, A); np.linalg.norm(x, axis=A)
        prod(y, S); nanmean(x, A); nanstd(x, A); nanmax(x, A); nanargmax(x, A); average(x, A, y)
        logsumexp(x, A); softmax(x, A); x - x.mean(A, keepdims=True); (x - x.mean()) / x.std()
        y / y.sum(A, keepdims=True); allclose(x, x); cov(T, rowvar=False); corrcoef(T.T)""",
    "scans": """cumsum(x, A); cumsum(x); cumsum(n, A); cumprod(y, S); nancumsum(x, A); diff(x, axis=A)
        diff(x, 2, A); gradient(x, axis=A); trapezoid(x, axis=A); unwrap(x / 4, axis=A)""",
    "order": """sort(x, A); sort(x.ravel()); sort(n, A); sort(u, A); argsort(x, A); partition(x, 1, A)
        argpartition(x, 1, A); median(x, A); median(x); nanmedian(x, L); percentile(x, [5, 95], A)
        topk(x.ravel(), 10); topk(x.ravel(), 1000000); unique(n); unique(x); unique_counts(n)[1]
        searchsorted(sort(T[:1000, 0]), x); searchsorted(sort(x.ravel()), x.ravel()[:3000000])
        digitize(x, [-1, 0, 1]); isin(n, [1, 5, 9]); isin(n, arange(0, 1000, 3))""",
    "counting": """bincount(n.ravel()); bincount(n.ravel(), x.ravel()); bincount(u.ravel())
        np.histogram(x, 100)[0]; np.histogram(x, [-3, -1, 0, 2])[0]""",
    "indexing": """x[::2]; x[:, ::2]; x[::-1]; x[:, ::-1]; x[1:, 1:]; x[:, 1]; x[1]; x[x > 0]; x[x > 3]
        T[T[:, 0] > 0]; flatnonzero(x > 0); argwhere(x > 2); take(x, [2, 0, 1], A); x.ravel()[n]
        cumsum(bincount(u.ravel()))[u]
        take(x, n.ravel()[:len(T)] * 300, L); take_along_axis(x, n % 3, A); x[n[0, :3] % 3, n[1, :3] % 3]
        choose(n % 2, [x, y]); delete(x, 1, A); z = x.copy() :: z[z < 0] = 0 :: z""",
    "shapes": """x.T; x.T.ravel(); x.reshape(-1, 8).T; x.reshape(-1, 4, 6).transpose(2, 0, 1)
        x.reshape(-1, 4, 6).swapaxes(1, 2); x.T + y.T; x + y.reshape(x.T.shape).T; rot90(x); roll(x, 1, A)
        roll(x, 1); pad(x, 1); pad(x, 1, "reflect"); pad(x, 2, "edge"); tile(x, (2, 1)); tile(x, (1, 2))
        repeat(x, 2, A); repeat(x, 2); broadcast_to(x[:, :1], x.shape); broadcast_to(x[:1], x.shape).T.ravel()
        tril(x); concatenate([x, y], A); concatenate([x + 1, x * 2], A); stack([x, y]); stack([x, y], -1)
        stack([x.sum(S), x.max(S)], 1); insert(x, 1, 0, A); append(x, y)""",
    "products": """T.T @ T; T @ T[:8].T; T @ T[0]; T[:, 0] @ T; vdot(x, y); einsum("ij,ij->i", x, y)
        einsum("ij,ij->j", x, y); outer(T[:, 0], T[0]); kron(x, ones((1, 2), np.float32))
        x.reshape(-1, 4, 4) @ y.reshape(-1, 4, 4); cross(x.reshape(-1, 3), y.reshape(-1, 3))""",
    "making":
    """zeros_like(x); arange(x.size); linspace(0, 1, x.size); x + arange(x.shape[1], dtype=np.float32)
        np.random.random(x.shape); np.random.standard_normal(x.shape); np.random.randint(0, 10, x.shape)""",
    "windows": """sliding_window_view(x, 3, A).mean(-1); sliding_window_view(x, 3, A).max(-1)
        sliding_window_view(x.ravel(), 44100)[::22050].mean(1); x.reshape(-1, 100).mean(1)
        convolve(x.ravel(), y.ravel()[:5], "same"); convolve(x.ravel(), y.ravel()[:101], "valid")
        gaussian_filter(x, 1); uniform_filter(x, 3); maximum_filter(x, 3); median_filter(x[::2, ::2], 3)""",
    "fitting": """interp(x, [-9, 0, 9], [0, 1, 0]); interp(x, linspace(-9, 9, 1000), y.ravel()[:1000])
        polyval([1, 2, 3], x); polyfit(x.ravel()[:4000000], y.ravel()[:4000000], 2)""",
    "transforms":
    """abs(np.fft.rfft(x, axis=A)); np.fft.fft(x, axis=A); abs(np.fft.rfft2(x)); np.fft.fftshift(x)
        np.fft.irfft(np.fft.rfft(x, axis=A), axis=A)""",
    "linear algebra":
    """np.linalg.svdvals(x); np.linalg.qr(T, "r") ** 2; np.linalg.lstsq(T[:, 1:], T[:, 0])[0]
        np.linalg.det(x.reshape(-1, 4, 4)); np.linalg.inv(x.reshape(-1, 4, 4) + 20 * eye(4, dtype=np.float32))
        np.linalg.solve(x.reshape(-1, 2, 2) + 20 * eye(2, dtype=np.float32), y.reshape(-1, 2, 2))
        np.linalg.cholesky(x.reshape(-1, 2, 2) + 20 * eye(2, dtype=np.float32)); np.linalg.norm(x)""",
}
NUMPY = {**vars(np), "np": np,
         **{name: getattr(scipy.special, name) for name in ("erf", "logsumexp", "softmax")},
         **{name: own for name, own in vars(scipy.ndimage).items() if name.endswith("_filter")},
         "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
         "topk": lambda x, k: np.sort(np.partition(x, -k)[-k:])[::-1]}
# Ties and random numbers may differ, so only their shapes are compared.
UNORDERED = re.compile("argsort|partition|random")


def spell(template: str, shape: str, axis: int) -> str:
    long = int(shape == "wide")
    words = {"A": str(axis), "L": str(long), "S": str(1 - long), "T": "x.T" if long else "x"}
    return re.sub(r"(?<![.\w])[ALST]\b", lambda word: words[word[0]], template).replace(" :: ", "; ")


def cases() -> list[tuple[str, str, str]]:
    chosen = []
    for template in re.split(r"\s*[;\n]\s*", ";".join(FAMILIES.values())):
        every = sorted({(spell(template, shape, axis), shape, form)
                        for shape, axis, form in itertools.product(SHAPES, (0, 1), ("flat", "chunked"))})
        random.Random(template + os.environ.get("SEED", "")).shuffle(every)
        chosen += every[:int(os.environ.get("CASES", 2))]
    return [case for case in chosen if re.search(os.environ.get("ONLY", ""), " | ".join(case))]


def operand(name: str, shape: str, form: str) -> str:
    path = f"sweep-{name}-{shape}.{'npy' if form == 'flat' else 'h5'}"
    if not os.path.exists(path):
        values = OPERANDS[name](np.random.default_rng(ord(name)), SHAPES[shape][0])
        if form == "flat":
            np.save(path, values)
        else:
            with h5py.File(path, "w") as file:
                file.create_dataset("data", data=values, chunks=SHAPES[shape][1])
    return path


def run_numpy(text: str, paths: dict[str, str]) -> tuple[float, Any]:
    start = time.process_time()
    names = {**NUMPY, **{name: np.load(path) if path.endswith("npy") else h5py.File(path)["data"][...]
                         for name, path in paths.items()}}
    *statements, last = text.split("; ")
    exec("\n".join(statements), names)
    result = np.asarray(eval(last, names), order="C")
    np.save("peer.npy", result)
    return time.process_time() - start, result


def run_tnsr(text: str, paths: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["tnsr", "run-op", "-e", text, *map("=".join, paths.items()), "-o", "out.npy"], check=True,
                   timeout=float(os.environ.get("PATIENCE", 60)))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def agrees(text: str, got: Any, want: Any) -> bool:
    """On a sample, and loosely, since NumPy's long f32 sums drift."""
    if got.shape != want.shape or UNORDERED.search(text):
        return bool(got.shape == want.shape)
    got, want = (side.ravel()[::side.size // 10007 + 1].astype(complex) for side in (got, want))
    return bool(np.mean(abs(got - want) > 1e-2 * abs(want) + 1e-3 * abs(want).mean()) < 1e-3)


def time_case(text: str, shape: str, form: str) -> tuple[float, float]:
    """The milliseconds of NumPy and of tnsr. One that seems slow runs thrice, and the fastest counts."""
    paths = {name: operand(name, shape, form) for name in OPERANDS if re.search(rf"\b{name}\b", text)}
    theirs = ours = float("inf")
    for _ in range(3):
        for path in {"out.npy", "peer.npy"} & set(os.listdir()):
            os.remove(path)
        seconds, want = run_numpy(text, paths)
        theirs, ours = min(theirs, seconds), min(ours, run_tnsr(text, paths))
        assert agrees(text, np.load("out.npy", "r"), want), (text, shape, form)
        if not 1.5 * theirs < ours < 1 + 3 * theirs:
            break
    return 1e3 * theirs, 1e3 * ours


def report_sweep() -> None:
    warnings.simplefilter("ignore")
    print_heading("Expression", "Shape", "Stored", "NumPy, ms", "tnsr, ms", "Ratio")
    ratios, failures = [], 0
    for text, shape, form in cases():
        try:
            theirs, ours = time_case(text, shape, form)
        except (AssertionError, subprocess.SubprocessError) as error:
            print(f"{type(error).__name__}: {text} | {shape} | {form}", file=sys.stderr, flush=True)
            failures += 1
            continue
        ratios.append(ours / theirs)
        if ours > float(os.environ.get("OVER", 2)) * theirs:
            print_row(f"`{text}`", shape, form, f"{theirs:.0f}", f"{ours:.0f}", f"{ours / theirs:.1f}")
    twice, thrice = (sum(ratio > bound for ratio in ratios) for bound in (2, 3))
    print(f"\nOf {len(ratios)} cases, {twice} take over twice the CPU time, and {thrice} over three times.",
          f"The median is {np.median(ratios):.2f}.")
    if failures:
        sys.exit(f"{failures} more failed.")
