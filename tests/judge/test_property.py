"""Random expressions, shapes, dtypes and slices agree with NumPy, however they are run."""
import io
import os
import random

import h5py
import numpy as np
import pytest
from support import npy_bytes, run

CASES = int(os.environ.get("TNSR_PROPERTY_CASES", 150))


class Generator:
    """Grows an expression and its value together. Values stay small whole numbers, so every
    order of arithmetic in every dtype gives exactly the same result."""

    def __init__(self, seed, on_cpu):
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.inputs = {}
        self.forms = [self.binary, self.binary, self.unary, self.sliced, self.transposed,
                      self.reshaped, self.reduced, self.centred, self.product]
        self.forms += [self.scanned, self.top] if on_cpu else []

    def extent(self):
        return self.random.choices([0, 1, 2, 3, 5, 8, 17, 40], [0.25, 2, 3, 3, 3, 2, 2, 1])[0]

    def leaf(self, shape=None):
        if shape is None:
            shape = [self.extent() for _ in range(self.random.choice([0, 1, 2, 2, 3, 3, 4]))]
        dtype = self.random.choice(["u1", "i1", "<i2", ">i4", "i8", "u4", "f2", "f4", ">f4", "f8"])
        array = np.asarray(self.rng.integers(0 if "u" in dtype else -3, 4, shape)).astype(dtype)
        name = f"t{len(self.inputs)}"
        self.inputs[name] = array.copy("F") if self.random.random() < 0.2 else array
        return name, array.astype("d")

    def grow(self, depth):
        if depth == 0:
            return self.leaf()
        text, value = self.grow(depth - 1)
        grown = self.random.choice(self.forms)(text, value)
        if grown is None or np.size(grown[1]) > 200000 or np.abs(grown[1]).max(initial=0) > 2 ** 20:
            return text, value
        return grown[0], np.asarray(grown[1], "d")

    def axis(self, value):
        return self.random.randrange(-value.ndim, value.ndim)

    def binary(self, text, value):
        shape = [n if self.random.random() < 0.7 else 1 for n in value.shape]
        other, operand = self.leaf(shape[self.random.randint(0, len(shape)) // 2:])
        form = self.random.choice(["({} + {})", "({} - {})", "({} * {})", "maximum({}, {})",
                                   "(({} < {}) * 2)", "where({1} > 0, {0}, 5)"])
        return form.format(text, other), eval(form.format("a", "b"), vars(np),
                                              {"a": value, "b": operand})

    def unary(self, text, value):
        form = self.random.choice(["abs({})", "(-{})", "({} // 2)", "({} % 5)", "clip({}, -2, 9)"])
        return form.format(text), eval(form.format("a"), vars(np), {"a": value})

    def sliced(self, text, value):
        items = []
        for extent in value.shape[:self.random.randint(0, value.ndim)]:
            bounds = [self.random.choice(["", "", self.random.randint(-extent - 1, extent + 1)])
                      for _ in range(2)]
            step = self.random.choice(["", "", 2, 3, -1, -2])
            index = extent and self.random.random() < 0.25
            items.append(self.random.randrange(-extent, extent) if index else
                         f"{bounds[0]}:{bounds[1]}:{step}")
        items.insert(self.random.randint(0, len(items)), "None")
        subscript = "[" + ", ".join(map(str, items + ["..."])) + "]"
        return text + subscript, eval("value" + subscript)

    def transposed(self, text, value):
        axes = self.random.sample(range(value.ndim), value.ndim)
        return f"transpose({text}, {axes})", value.transpose(axes)

    def reshaped(self, text, value):
        shape = self.random.choice([[value.size], list(value.shape[::-1])])
        return f"reshape({text}, {shape})", value.reshape(shape)

    def reduced(self, text, value):
        name = self.random.choice(["sum", "sum", "max", "min", "argmax", "argmin", "count_nonzero"])
        axes = tuple(self.random.sample(range(value.ndim), self.random.randint(0, value.ndim)))
        axes = None if not axes else axes[0] if name.startswith("arg") else axes
        keep = self.random.random() < 0.5
        if value.size or name in ("sum", "count_nonzero"):
            return f"{name}({text}, {axes}, {keep})", getattr(np, name)(value, axes, keepdims=keep)

    def centred(self, text, value):
        if value.ndim and value.size:
            axis = self.axis(value)
            return f"({text} - max({text}, {axis}, true))", value - value.max(axis, keepdims=True)

    def product(self, text, value):
        if value.ndim and self.random.random() < 0.5:
            other, operand = self.leaf([value.shape[-1], self.extent()][:self.random.randint(1, 2)])
            return f"({text} @ {other})", value @ operand
        if value.ndim:
            other, operand = self.leaf([self.extent(), value.shape[max(-2, -value.ndim)]])
            return f"({other} @ {text})", operand @ value

    def scanned(self, text, value):
        if value.ndim:
            axis = self.axis(value)
            return f"cumsum({text}, {axis})", np.cumsum(value, axis)

    def top(self, text, value):
        if value.ndim:
            k = self.random.randint(0, value.shape[-1])
            return f"argtopk({text}, {k})", np.argsort(-value, -1, "stable")[..., :k]


def save_inputs(generator):
    operands = []
    for name, array in generator.inputs.items():
        if array.size and array.ndim and generator.random.random() < 0.3:
            with h5py.File(f"{name}.h5", "w") as file:
                chunks = tuple(generator.random.randint(1, n) for n in array.shape)
                file.create_dataset("x", data=array, chunks=chunks, compression="gzip")
            operands.append(f"{name}={name}.h5")
        else:
            np.save(name, array)
            operands.append(f"{name}={name}.npy")
    return operands


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(CASES))
def test_random_expression(seed, device):
    if device == "vulkan" and seed % 5:
        pytest.skip("a fifth of the cases is enough for a software device")
    generator = Generator(seed, device == "cpu")
    text, want = generator.grow(generator.random.randint(1, 6))
    operands = save_inputs(generator)
    command = "run-op", "-e", text, "--dtype", "f64", "--device", device
    tiny = "--mem", generator.random.choice(["2K", "20K"] if device == "cpu" else ["200K"])
    piped = npy_bytes(generator.inputs["t0"])
    run(*command, *operands, *tiny, "--threads", 3, "-o", "out.h5:/y", "--compress", "lzf")
    outputs = [run(*command, *operands).stdout,
               run(*command, "t0=-", *operands[1:], *tiny, "--threads", 4, stdin=piped).stdout]
    with h5py.File("out.h5") as file:
        for got in [np.load(io.BytesIO(output)) for output in outputs] + [file["y"][()]]:
            assert got.shape == want.shape and np.array_equal(got, want), text


@pytest.mark.threads
@pytest.mark.parametrize("memory", ["64K", "256M"])
@pytest.mark.parametrize("expression", [
    "sum(x)", "mean(x, 0)", "var(x, 0)", "std(x)", "x.T @ x", "softmax(x, 0)", "tanh(x) * 1.1",
    "cumsum(x, 0)", "norm(x @ x[:50].T, 0)", "topk(x.T, 3)"])
def test_threads_do_not_change_a_bit(expression, memory):
    np.save("x", np.random.default_rng(0).standard_normal((9000, 130)) * 1e3)
    one, four = (run("run-op", "-e", expression, "x=x.npy", "--mem", memory, "--threads", n).stdout
                 for n in (1, 4))
    assert one == four
