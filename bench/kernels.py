"""What AMD's compiler makes of the main kernels, without a card: kernels.py BUILD

RADV's null device compiles each for a model of card, and prints the machine code. The stand-in
loader gives it memory to plan with. This fails where a kernel spills, or falls short of its share.
"""
import glob
import os
import re
import subprocess
import sys
import tempfile
from typing import Iterator, Optional

import numpy as np
from timing import print_heading, print_row

DRIVER = ":".join(glob.glob("/usr/share/vulkan/icd.d/radeon_icd*.json"))
FAMILIES = {"navi21": "RDNA 2", "navi31": "RDNA 3"}
MULTIPLY_ADD = re.compile(r"v_(dual_)?(fma|mac|mad)[a-z]*_f(32|64)|v_wmma")
# name: (dtype, shapes of a and b, expression, which of its pipelines, least share of multiply-adds)
SQUARE = (2048, 2048)
KERNELS: dict[str, tuple[str, tuple[int, ...], tuple[int, ...], str, int, float]] = {
    "matmul f32": ("f4", SQUARE, SQUARE, "a @ b", 0, 0.75),
    "matmul f32, transposed": ("f4", SQUARE, SQUARE, "a.T @ b.T", 0, 0.75),
    "matmul f32, odd sizes": ("f4", (2047, 2047), (2047, 2047), "a @ b", 0, 0.7),
    "matmul f16": ("f2", SQUARE, SQUARE, "a @ b", 0, 0),
    "matmul f64": ("f8", SQUARE, SQUARE, "a @ b", 0, 0),
    "matrix-vector": ("f4", SQUARE, (2048,), "a @ b", 0, 0),
    "vector-matrix": ("f4", (2048,), SQUARE, "a @ b", 0, 0),
    "batched 16x16": ("f4", (9999, 16, 16), (9999, 16, 16), "a @ b", 0, 0),
    "sum of rows": ("f4", SQUARE, (1,), "sum(a, 1)", 1, 0),
    "top-k": ("f4", SQUARE, (1,), "argtopk(a, 10)", 0, 0),
    "fused": ("f4", SQUARE, SQUARE, "tanh(a*b+a)*0.5", 0, 0),
}


def loops(code: str) -> Iterator[list[str]]:
    """The instructions from each label to a later branch back to it."""
    instructions: list[str] = []
    labels = {}
    for line in code.splitlines():
        if label := re.match(r"(BB\d+):", line):
            labels[label[1]] = len(instructions)
        elif line.startswith("\t"):
            instructions += line.split(";")[0].strip().split(" :: ")  # a dual issue counts as two
            if (branch := re.search(r"s_c?branch\w* (BB\d+)", line)) and branch[1] in labels:
                yield instructions[labels[branch[1]]:]


def count(pattern: "re.Pattern[str] | str", instructions: list[str]) -> int:
    return sum(re.match(pattern, instruction) is not None for instruction in instructions)


def run_on(family: str, build: str, *words: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([f"{build}/tnsr", *words], capture_output=True, text=True, env={
        "VK_ICD_FILENAMES": DRIVER, "RADV_FORCE_FAMILY": family, "RADV_DEBUG": "shaderstats,shaders,nocache",
        "LD_LIBRARY_PATH": f"{build}/faults", "FAULT": "large no-memory", "TNSR_VULKAN": "no-test"})


def report_kernel(name: str, family: str, build: str) -> Optional[str]:
    """Returns what is wrong with it."""
    dtype, a, b, expression, index, least = KERNELS[name]
    for path, shape in ("a", a), ("b", b):
        np.lib.format.open_memmap(f"{path}.npy", "w+", dtype, shape)
    printed = run_on(family, build, "run-op", "-e", expression, "a=a.npy", "b=b.npy", "--device", "vulkan",
                     "-o", "out.npy").stderr
    code = printed.split("disasm:")[1 + index]
    stats = {key: int(value) for key, value in re.findall(r"^([\w ]+): (\d+)$", code, re.M)[::-1]}
    spills = stats["Spilled VGPRs"] + stats["Spilled SGPRs"] + stats["Scratch size"]
    is_product = "@" in expression
    inner = max([*loops(code), [""]], key=lambda loop: (count(MULTIPLY_ADD, loop), len(loop)))
    share = count(MULTIPLY_ADD, inner) / len(inner) if is_product else 0
    loads = re.findall(r"buffer_load_(?:dword|b)(\w*)", code if not is_product else " ".join(inner))
    widest = max({"": 32, "x2": 64, "x3": 96, "x4": 128}.get(load) or int(load) for load in loads)
    print_row(name + " (WMMA)" * (count("v_wmma", inner) > 0), FAMILIES[family], stats["VGPRs"], spills,
              stats["LDS size"], widest, f"{share:.0%}" if is_product else "")
    return f"{name} spills" if spills else f"{name} is under {least:.0%}" if share < least else None


def main() -> None:
    build = os.path.abspath(sys.argv[1])
    if not DRIVER:
        sys.exit("The report on the kernels needs RADV, from mesa-vulkan-drivers.")
    # A driver that does not know a family ends at once.
    known = [family for family in FAMILIES if "vulkan:0" in run_on(family, build, "devices").stdout]
    print_heading("Kernel", "Card", "Registers", "Spills", "Shared, bytes", "Widest load, bits",
                  "Multiply-adds in its loop")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        faults = [report_kernel(name, family, build) for family in known for name in KERNELS]
    sys.exit("; ".join(filter(None, faults)) or None if known else "RADV has no null device here.")


if __name__ == "__main__":
    main()
