"""Random programs of many statements that share their results, judged by NumPy in exact integers."""
import io
import math
import os
import random

import h5py
import numpy as np
import pytest
from support import npy_bytes, run

CASES = int(os.environ.get("TNSR_CASES", 60))
SHAPES = [(24, 36), (6, 8, 12), (48, 48), (2, 3, 4, 10), (720,), (120, 90), (1, 30, 16)]
NAMES = {"sum": lambda x, axis=None, keep=False: np.sum(x, axis, keepdims=keep),
         "max": lambda x, axis=None, keep=False: np.max(x, axis, keepdims=keep),
         "argmin": lambda x, axis=None, keep=False: np.argmin(x, axis, keepdims=keep),
         "topk": lambda x, k: -np.sort(-x)[..., :k], "true": True,
         **{name: getattr(np, name) for name in "reshape transpose cumsum where maximum".split()}}


class Program:
    """Each statement is text that both tnsr and Python can run. Every value stays below 101."""

    def __init__(self, seed, on_cpu):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.values, self.statements = {}, {}, []
        self.moves = [self.combine, self.combine, self.stencil, self.normalise, self.regroup, self.regroup,
                      self.turn, self.multiply, self.broadcast, self.pool, self.again]
        self.moves += [self.scan, self.rank] * on_cpu
        self.new_input(self.random.choice(SHAPES))

    def new_input(self, shape):
        name = f"t{len(self.inputs)}"
        self.inputs[name] = self.values[name] = self.rng.integers(-9, 10, shape)
        return name

    def like(self, shape):
        earlier = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.random.choice(earlier) if earlier else self.new_input(shape)

    def factors(self, size):
        shape = []
        while size > 1 and len(shape) < 3:
            shape.append(self.random.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= shape[-1]
        return shape + [size]

    def axis(self, shape):
        return self.random.randrange(len(shape))

    def combine(self, x, shape):
        y, z = self.like(shape), self.like(shape)
        return self.random.choice([f"{x} * {y} + {z}", f"where({x} > {y}, {z}, {x})", f"{x} - {y}[::-1]"])

    def again(self, x, shape):
        other = self.random.choice([name for name, v in self.values.items() if v.size >= math.prod(shape)])
        return f"{x} + reshape(reshape({other}, [-1])[:{math.prod(shape)}], {list(shape)})"

    def stencil(self, x, shape):
        cuts = [min(self.random.choice([0, 1, 2, 5]), extent // 8) for extent in shape]
        starts = ([self.random.randint(0, cut) for cut in cuts] for _ in range(self.random.randint(2, 4)))
        return " + ".join(x + "[" + ", ".join(f"{at}:{at + n - cut}" for at, n,
                                              cut in zip(start, shape, cuts))
                          + "]" for start in starts)

    def pool(self, x, shape):
        if shape[-1] % 2 == 0 and math.prod(shape) > 200:
            return f"maximum({x}[..., ::2], {x}[..., 1::2])"

    def normalise(self, x, shape):
        fold = self.random.choice(["sum", "max", "argmin"])
        axis = self.random.choice([None, self.axis(shape), self.axis(shape)])
        return f"{x} - {fold}({self.like(shape)} * {x}, {axis}, true)"

    def regroup(self, x, shape):
        return f"reshape({x}, {self.factors(math.prod(shape))})"

    def turn(self, x, shape):
        return f"transpose({x}, {self.random.sample(range(len(shape)), len(shape))})"

    def broadcast(self, x, shape):
        return f"{x} * {self.like([n if self.random.random() < 0.5 else 1 for n in shape])}"

    def multiply(self, x, shape):
        if shape[-1] <= 120:
            product = f"{x} @ {self.like((shape[-1], shape[-1]))}"
            return self.random.choice([product, f"{x} + {product}"])

    def scan(self, x, shape):
        return f"cumsum({x}, {self.axis(shape)}) + {self.random.choice([x, 0])}"

    def rank(self, x, shape):
        return f"topk({x}, {shape[-1] - self.random.randint(0, shape[-1] // 4)})[..., ::-1]"

    def grow(self, count):
        name = "t0"
        while len(self.statements) < count:
            text = self.random.choice(self.moves)(name, self.values[name].shape)
            if text:
                name = f"v{len(self.statements)}"
                text = text if text.startswith(("reshape", "transpose")) else f"({text}) % 101"
                self.values[name] = eval(text, NAMES, self.values)
                self.statements.append(f"{name} = {text}; ")
        last = self.random.choice([name, name, f"sum({name}, {self.axis(self.values[name].shape)})"])
        return "".join(self.statements) + last, eval(last, NAMES, self.values)

    def save_inputs(self):
        operands = []
        for name, array in self.inputs.items():
            kind = self.random.choice(["npy", "npy", "h5", "npz"])
            if kind == "h5":
                with h5py.File(f"{name}.h5", "w") as file:
                    chunks = tuple(self.random.randint(-(-n // 4), n) for n in array.shape)
                    file.create_dataset("x", data=array, chunks=chunks, compression="gzip")
            else:
                (np.save if kind == "npy" else np.savez)(name, array)
            operands.append(f"{name}={name}.{kind}")
        return operands


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(CASES))
def test_random_program(seed, device):
    if device == "vulkan" and seed % 12:
        pytest.skip("a software device takes long to compile so many kernels")
    program = Program(seed, device == "cpu")
    text, want = program.grow(program.random.choice([3, 8, 20, 60] if device == "cpu" else [8]))
    operands = program.save_inputs()
    command = "run-op", "-e", text, "--device", device, "--threads", 3
    outputs = [run(*command, *operands, "--mem", memory).stdout
               for memory in (["6K", "100K", "256M"] if device == "cpu" else ["400K"])]
    outputs.append(run(*command, "t0=-", *operands[1:], "--mem", "1M",
                       stdin=npy_bytes(program.inputs["t0"])).stdout)
    run(*command, *operands, "--mem", "500K", "-o", "out.h5:/y", "--compress", "lzf")
    with h5py.File("out.h5") as file:
        for got in [np.load(io.BytesIO(output)) for output in outputs] + [file["y"][()]]:
            assert got.shape == want.shape and np.array_equal(got, want), text
