"""Seeded random calls of the functions that move, index, order and count, with NumPy as the judge."""
import io
import os
import random
import subprocess
import warnings

import h5py
import numpy as np
import pytest
from support import TNSR, NUMPY_DTYPES, npy_bytes, run, sample

CASES = int(os.environ.get("TNSR_CASES", 40))


def logsumexp(x, axis=None, keepdims=False):
    with np.errstate(all="ignore"):
        top = np.max(x, axis, keepdims=True, initial=-np.inf)
        top = np.where(np.isfinite(top), top, 0)
        return np.log(np.sum(np.exp(x - top), axis, keepdims=keepdims)) + np.max(top, axis, keepdims=keepdims)


def histogram(x, bins=10, range=None):
    return np.histogram(x[np.isfinite(x)], bins, range)[0]


NUMPY = {**vars(np), "logsumexp": logsumexp, "histogram": histogram, "concat": np.concatenate,
         "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
         "argsort": lambda x, axis=-1: np.argsort(x, axis, "stable"), "sum": np.sum, "max": np.max,
         "view": lambda x, dtype: np.ascontiguousarray(x).view(NUMPY_DTYPES[dtype])}


class Case:
    """Each family gives the text of an expression that both tnsr and Python can run."""

    def __init__(self, seed):
        self.random, self.seed, self.inputs = random.Random(seed), seed, {}
        self.choice, self.randint = self.random.choice, self.random.randint
        self.is_exact, self.dtype = True, None

    def shape(self, least_rank=1, least=0, longest=3000):
        extents = [least, 1, 2, 3, 5, 8, 13, 40] if self.random.random() < 0.3 else [2, 3, 4, 7, 16, 33]
        shape = [self.choice(extents) for _ in range(self.randint(least_rank, 3))]
        if shape and longest and self.random.random() < 0.4:
            shape = [min(extent, 7) for extent in shape]
            shape[self.random.randrange(len(shape))] = self.randint(longest // 6, longest)
        return shape

    def tensor(self, shape, kinds="biufc", name="x", specials=True):
        dtype = np.dtype(self.choice([t for t in NUMPY_DTYPES.values() if np.dtype(t).kind in kinds]))
        x, rng = sample(shape, dtype, self.seed + len(self.inputs)), np.random.default_rng(self.seed)
        if x.size and self.random.random() < 0.4:
            x = np.asarray(rng.choice(x.ravel()[:self.choice([1, 3, 50])], shape))
        if dtype.kind == "f" and specials and self.random.random() < 0.5:
            odd = rng.choice([np.nan, -np.nan, -0.0, 0.0] + [np.inf, -np.inf] * (specials is True), shape)
            x = np.where(rng.random(shape) < self.choice([0.001, 0.3]), odd, x).astype(dtype)
        self.inputs[name] = x
        self.dtype = self.dtype or dtype
        return x

    def indices(self, shape, extent):
        dtype = self.choice(["i8", "i4", "i2", "u2", "u8"])
        low = 0 if dtype[0] == "u" else -extent
        self.inputs["i"] = np.random.default_rng(self.seed).integers(low, extent, shape).astype(dtype)

    def axis(self, x):
        return self.random.randrange(-x.ndim, x.ndim)

    def axes(self, x, least=1):
        picked = self.random.sample(range(x.ndim), self.randint(least, x.ndim))
        return tuple(axis - x.ndim * self.randint(0, 1) for axis in picked)

    def over(self, x):
        axis = self.choice([None, self.axis(x), self.axes(x)])
        return f"axis={axis}, keepdims={self.choice([True, False])}"

    def rearrange(self, kinds):
        x = self.tensor(self.shape(2), kinds)
        a, b = self.random.sample(range(x.ndim), 2)
        moved, k = self.axes(x), self.randint(-4, 4)
        return self.choice([
            f"flip(x, {self.choice([None, moved])})", f"swapaxes(x, {a}, {b - x.ndim})", "squeeze(x)",
            f"moveaxis(x, {moved}, {self.random.sample(range(x.ndim), len(moved))})", f"tril(x, {k})",
            f"expand_dims(x, {self.choice([a, (0, -1)])})", f"diagonal(x, {k}, {a}, {b})", f"triu(x, {k})",
            f"broadcast_to(x[..., :1], {[2, *x.shape[:-1], 3 * min(x.shape[-1], 1)]})",
            f"concatenate([x, x[::-1], x], axis={self.choice([None, self.axis(x)])})",
            f"stack([x, flip(x)], {self.axis(x)})",
            "reshape(x, [x.shape[0], x.size // x.shape[0]])" if len(x) else "x"])

    def repeat(self, kinds):
        x = self.tensor(self.shape(), kinds)
        axes = self.axes(x)
        return self.choice([
            f"roll(x, {self.randint(-50, 50)})",
            f"tile(x, {[self.randint(0, 3) for _ in range(len(axes) + 1)]})",
            f"roll(x, {[self.randint(-900, 900) for _ in axes]}, {axes})", f"tile(x, {self.randint(1, 4)})",
            f"repeat(x, {self.randint(0, 4)}, {self.choice([None, self.axis(x)])})"])

    def pad(self, kinds):
        mode = self.choice(["constant", "constant", "edge", "reflect", "symmetric", "wrap"])
        x = self.tensor(self.shape(least=int(mode != "constant")), kinds)
        # Older NumPy is wrong where a margin goes round more than once.
        most = 9 if mode in ("constant", "edge") else max(min(x.shape) - 1, 1)
        pairs = [[self.randint(0, min(most, 9)) for _ in "ab"] for _ in x.shape]
        values = self.choice(["", ", constant_values=1", ", constant_values=(1, 0)"]) * (mode == "constant")
        return f"pad(x, {self.choice([pairs, pairs[0], pairs[0][0]])}, '{mode}'{values})"

    def windows(self, kinds):
        x = self.tensor(self.shape(least=1), "u" if "c" not in kinds else kinds, specials=False)
        axes = self.axes(x)
        text = f"sliding_window_view(x, {[self.randint(1, min(x.shape[a], 4)) for a in axes]}, {axes})"
        return self.choice([text, text + "[::2]"] + [f"max({text}, -1)"] * (x.dtype.kind != "c"))

    def bits(self, kinds):
        shape = self.shape(0, longest=90)[:2] + [16 * self.randint(0, 9)]
        self.tensor(shape, kinds.replace("b", ""), specials=False)
        self.dtype = np.dtype(NUMPY_DTYPES[to := self.choice("u8 i8 u16 i16 u32 i32 i64 u64".split())])
        name = next(name for name, code in NUMPY_DTYPES.items() if self.inputs["x"].dtype == code)
        if self.randint(0, 1):
            self.dtype = self.inputs["x"].dtype
            return f"view(view(x, '{to}'), '{name}')"
        return f"view(x, '{to}')"

    def make(self, kinds):
        n, k = self.choice([0, 1, 7, 300]), self.randint(-3, 3)
        self.is_exact = False
        return self.choice([
            f"arange({n * n})", f"arange({k}, {n * k * 200}, {k or 1})", f"arange(0.5, {n}, 0.003)",
            f"eye({n})", f"linspace({k}, 2.5, {n * n}, {k > 0})", f"eye({n}, {n + 2}, {k})",
            f"zeros([{n}, 300])", f"ones({n}) / 4", f"full([{n}, 3], {k})",
            f"outer(arange({n}), linspace(0, 1, 301))"])

    def statistics(self, kinds):
        x = self.tensor(self.shape(least=1), "f", specials="nan")
        self.inputs["x"] = x = x.astype(self.choice(["f4", "f8"]))
        self.is_exact, self.dtype, axis = False, x.dtype, self.axis(x)
        self.inputs["w"] = np.abs(sample(x.shape[axis], x.dtype)) + 1
        matrix = "x" + "[0]" * (x.ndim == 3) + "[:40]" + "[:, :50]" * (x.ndim > 1)
        if self.randint(0, 5) == 0:
            self.dtype = np.dtype("i8")
            np.moveaxis(x, axis, 0)[-1] = 0.5
            return f"nanarg{self.choice(['min', 'max'])}(x, {self.choice([None, axis])})"
        return self.choice([
            f"nanvar(x, {self.over(x)}, ddof={self.randint(0, 1)})", f"nanstd(x, {self.over(x)})",
            f"average(x, {axis}, w)", "average(x, weights=abs(x) + 1)", f"logsumexp(x * 99, {self.over(x)})",
            f"diff(x, {self.randint(0, 3)}, {axis})", f"cov({matrix} + 0, rowvar={axis > 0 or 1 in x.shape})",
            f"corrcoef({matrix} + arange({matrix}.shape[-1]))"])

    def products(self, kinds):
        extents = {letter: self.choice([1, 2, 3, 9, 20]) for letter in "abcde"}
        extents[self.choice("abcde")] = self.choice([0, 1, 70, 70, 70])
        spread = self.choice(["", "", "..."])
        terms = ["".join(self.random.choices("abcde", k=self.randint(0, 3)))
                 for _ in range(self.randint(1, 4))]
        self.dtype = np.dtype(self.choice(["f4", "f8", "i8"] + ["c8"] * ("c" in kinds)))
        for k, term in enumerate(terms):
            shape = [self.choice([1, 2])] * bool(spread) + [extents[letter] for letter in term]
            self.inputs["xyzw"[k]] = np.asarray(sample(shape, "i1", self.seed + k) % 3 - 1, self.dtype)
        letters = sorted(set("".join(terms)))
        out = "->" + spread + "".join(self.random.sample(letters, self.randint(0, min(len(letters), 3))))
        return f"einsum('{','.join(spread + t for t in terms)}{self.choice([out, out, ''])}', " \
               f"{', '.join(self.inputs)})"

    def index(self, kinds):
        x = self.tensor(self.shape(least=1), kinds)
        axis = self.axis(x) % x.ndim
        if self.randint(0, 3) == 0:
            self.indices([self.randint(0, 40) if a == axis else self.choice([1, n, n])
                          for a, n in enumerate(x.shape)], x.shape[axis])
            self.inputs["i"] = self.inputs["i"].astype("i8")
            return f"take_along_axis(x, i, {axis})"
        self.indices(self.choice([[], [0], [5], [3, 2], [200000 // x.size + 1][:1]]), x.shape[axis])
        items = [self.choice([":", "::-2", "0", "-1", "None, :"]) for _ in x.shape]
        items[axis] = self.choice(["i", "i", str([self.random.randrange(x.shape[axis]) for _ in "abc"])])
        if self.inputs["i"].dtype == "u8":
            self.inputs["i"] = self.inputs["i"].astype("i8")
        return self.choice([f"x[{', '.join(items)}]"] * 3 + [f"take(x, i, {axis})", "take(x, i)"])

    def mask(self, kinds):
        x = self.tensor(self.shape(), "biuf")
        axis = self.axis(x) % x.ndim
        self.inputs["m"] = sample(x.shape[axis:self.randint(axis + 1, x.ndim)], "?", self.seed)
        if self.randint(0, 2) == 0:
            self.dtype = np.dtype("i8")
            return self.choice(["flatnonzero(x > 0)", "argwhere(x)", "argwhere(x != x) + 1"])
        return self.choice(["x[x > 0]", f"x[{':, ' * axis}m]", "x[x == x][::-1]",
                            "concat([x[x > 0], x[x < 0]])"])

    def sort(self, kinds):
        x = self.tensor(self.shape(longest=20000), "biuf")
        axis = self.choice([None, self.axis(x), self.axis(x)])
        if self.randint(0, 1):
            return self.choice([f"sort(x, {axis})", f"sort(x, {axis})[::-3]", "unique(x)"])
        self.dtype = np.dtype("i8")
        self.inputs["s"] = np.sort(x, None)[::self.choice([1, 7, 5000])]
        return self.choice([f"argsort(x, {axis})"] * 2
                           + [f"searchsorted(s, x, '{self.choice(['left', 'right'])}')"])

    def quantiles(self, kinds):
        name, nan = self.choice(["median", "quantile", "percentile"]), self.choice(["", "nan"])
        x = self.tensor(self.shape(least=1, longest=20000), "iuf", specials="nan")
        over = self.over(x)
        # NumPy takes rows with NaN one at a time.
        while nan and eval(f"np.any(x, {over})").size > 1000:
            over = self.over(x)
        self.is_exact = False
        self.dtype = np.dtype("f8" if x.dtype == "f8" or (x.dtype.kind != "f" and x.itemsize > 2) else "f4")
        q = self.choice([0, 1, 0.5, self.random.random(), [0.99, 0.01, 0.5, 0.5],
                         [k / 40 for k in range(41)]])
        whole = 100 if name == "percentile" else 1
        given = "" if name == "median" else f"{(np.array(q) * whole).tolist()}, "
        return f"{nan}{name}(x, {given}{over})"

    def count(self, kinds):
        self.dtype = np.dtype("i8")
        if self.randint(0, 1):
            self.tensor(self.shape(), "iuf")
            self.inputs["x"] = self.inputs["x"].astype(self.choice(["f4", "f8"])).clip(-1e3, 1e3)
            bins = self.choice([f"{self.randint(1, 300)}, (-1.5, 0.7)", "[-2, 0, 0.25, 1000]"])
            return f"histogram(x, {bins})"
        count, top = self.choice([0, 5, 9000]), self.choice([1, 9, 5000, 30000])
        self.inputs["x"] = np.random.default_rng(self.seed).integers(0, top, count).astype("i4")
        if count and self.randint(0, 1):
            self.inputs["w"], self.dtype = sample(count, "i1").astype("f8"), np.dtype("f8")
            return "bincount(x, w)"
        return self.choice([f"bincount(x, minlength={self.randint(0, 20)})", f"histogram(x, {top + 3})"])

    def scan(self, kinds):
        x = self.tensor(self.shape(), "i")
        self.dtype = np.dtype("i8")
        return f"cumprod(x | 1, {self.choice([None, self.axis(x)])})"

    def judge(self, text):
        inputs = {name: x if self.is_exact else x.astype("f8") for name, x in self.inputs.items()}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return np.asarray(eval(text, NUMPY, inputs))

    def operands(self):
        """Each input comes from a file, from chunks, from a file in Fortran order, or from the pipe."""
        words, piped = [], b""
        for name, x in self.inputs.items():
            way = self.choice(["npy", "npy", "h5", "fortran", "pipe"])
            if way == "pipe" and not piped:
                ref, piped = "-", npy_bytes(x)
            elif way == "h5" and x.size and x.ndim:
                with h5py.File(ref := f"{name}.h5", "w") as file:
                    chunks = tuple(max(extent // self.randint(1, 4), 1) for extent in x.shape)
                    file.create_dataset("data", data=x, chunks=chunks)
            else:
                np.save(ref := f"{name}.npy", np.array(x, order="F" if way == "fortran" else "C"))
            words.append(f"{name}={ref}")
        return words, piped


ANYWHERE = "rearrange repeat pad windows bits make statistics products".split()
ON_CPU = "index mask sort quantiles count scan".split()


def check(family, seed, device):
    case = Case(seed)
    text = getattr(case, family)("biufc" if device == "cpu" else "biuf")
    want, (operands, piped) = case.judge(text), case.operands()
    memory = case.choice(["24K", "300K", "256M"])
    words = ["run-op", "-e", text, *operands, "--device", device, "--mem", memory]
    written = run(*words, "--threads", 3, stdin=piped).stdout
    got = np.load(io.BytesIO(written))
    about = f"seed {seed}: {words} {[x.dtype.name + str(x.shape) for x in case.inputs.values()]}"
    assert (got.shape, got.dtype) == (want.shape, case.dtype or want.dtype), about
    if case.is_exact:
        np.testing.assert_array_equal(got, want, about)
    else:
        error = 1e-12 if got.dtype == "f8" else 1e-7 if family == "quantiles" else 3e-5
        size = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, error, error * size, err_msg=about)
    if device == "cpu":
        assert run(*words, "--threads", 1, stdin=piped).stdout == written, about


@pytest.mark.threads
@pytest.mark.parametrize("family", ANYWHERE + ON_CPU)
def test_random_calls(family):
    for seed in range(CASES):
        check(family, seed, "cpu")


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_order_and_counting_with_older_instructions(isa, monkeypatch):
    monkeypatch.setenv("TNSR_ISA", isa)
    if subprocess.run([TNSR, "run-op", "-e", "1"], capture_output=True).returncode:
        pytest.skip("this processor lacks them")
    for seed in range(CASES // 2):
        check(["sort", "quantiles", "count"][seed % 3], 20000 + seed, "cpu")


@pytest.mark.vulkan
@pytest.mark.parametrize("family", ANYWHERE)
@pytest.mark.slow
def test_random_calls_on_vulkan(family):
    for seed in range(CASES // 8):
        check(family, 10000 + seed, "vulkan")
