"""Adds this version's files to the set that all later versions must read: write.py TNSR VERSION"""
import filecmp
import glob
import json
import os
import subprocess
import sys

import numpy as np

DTYPES = """bool i4 i8 i16 i32 i64 u1 u2 u3 u4 u6 u8 u16 u32 u64 f16 bf16 f32 f64 f8e4m3 f8e5m2
    f8e8m0 f4e2m1 nf4 c64 c128""".split()
NOT_IN_SAFETENSORS = "i4 u1 u2 u3 u4 u6 f4e2m1 nf4 c128".split()
LAYOUTS = "nc ncw nwc nchw nhwc ncdhw ndhwc chw hwc hw".split()
ROWS = {"bool": [1, 0, 1], "u1": [1, 0, 1], "u2": [3, 0, 2], "u6": [63, 0, 18], "nf4": [-1, 0, 1],
        "f8e8m0": [0.25, 1, 4], "u": [7, 0, 5], "i": [-8, 0, 5], "f": [-1.5, 0, 6]}

program, version = os.path.abspath(sys.argv[1]), sys.argv[2]
os.chdir(os.path.dirname(os.path.abspath(__file__)))
os.mkdir(version)
cases = json.load(open("expected.json")) if os.path.exists("expected.json") else {}


def add(ref, dtype, values, *flags, layout="nd", spec=""):
    made = subprocess.check_output([program, "create", "values", str(values), "--dtype", dtype])
    subprocess.run([program, "reshape", "-", *flags, "-o", f"{version}/{ref}"], input=made, check=True)
    cases[f"{version}/{ref}{spec}"] = dtype, layout, values


for dtype in DTYPES:
    row = ROWS.get(dtype) or ROWS.get(dtype[0], ROWS["f"])
    values = [row, row[::-1], row]
    for kind in ["h5", "npz"] + ["safetensors"] * (dtype not in NOT_IN_SAFETENSORS):
        add(f"all.{kind}:{dtype}", dtype, values)
    add(f"{dtype}.npy", dtype, values)
    if dtype in NOT_IN_SAFETENSORS:
        add(f"{dtype}.bin", dtype, values, spec=f"@3x3x{dtype}")
for layout in LAYOUTS:
    add(f"all.h5:{layout}", "u8", np.ones([1] * len(layout), int).tolist(), "--relabel", layout,
        layout=layout)
for plain, blocked in ("nc", "nc4"), ("ncw", "nc4w4"), ("nchw", "nc4hw4"), ("ncdhw", "nc4dhw4"):
    shape = [1, 5] + [1] * (len(plain) - 2)
    values = np.arange(5).reshape(shape).tolist()
    add(f"all.h5:{blocked}", "u8", values, "--layout", f"{plain}:{blocked}", layout=blocked)
for how in "gzip", "lzf", "zstd":
    add(f"all.h5:{how}", "u4", [[1] * 90], "--compress", how)
add("all.h5:aliased", "f32", [1], "--alias", "other")
for dtype in "bool", "i8", "u64", "f16", "f32", "c64":
    values = [ROWS.get(dtype) or ROWS.get(dtype[0], ROWS["f"])] * 2
    add(f"3.zarr:{dtype}", dtype, values, "--axes", "y,x")
    add(f"2.zarr:{dtype}", dtype, values, "--to", "zarr2", "--compress", "blosc")
    add(f"{dtype}.tif", dtype, values, layout="hw")
    if dtype in ("i8", "u64", "f32"):
        add(f"all.nc:{dtype}", dtype, values, "--axes", "y,x")
add("3.zarr:sharded", "i16", [[1, 2], [3, 4]], "--chunks", "1,1", "--zarr-shards", "2,2")
for how in "blosc", "lz4", "bitshuffle":
    add(f"all.h5:{how}", "i16", [list(range(90))], "--compress", how)
add("checkpoint/", "bf16", [1, 2], "--to", "safetensors")
for name in "x.gguf", "x.parquet", "x.nii.gz", "x.fits", "x.fits.fz", "x.mrc", "x.npy.gz", "x.npy.zst":
    add(name, "f32", [ROWS["f"]] * 2)
for name in "x.wav", "x.flac":
    add(name, "i16", [[-8, 5]] * 3, "--attr", "sample_rate=8000")
    cases[f"{version}/{name}"] = "i16", "nd", [[-8 / 32768, 5 / 32768]] * 3
add("q8_0.gguf:a.weight", "f32", [[127, -3] * 16] * 2, "--quantize", "q8_0")
add("dated.nc:time", "f64", [0, 31], "--axes", "time", "--attr", "units=days since 2001-01-01")
for ref in "grown.npy", "all.h5:grown", "3.zarr:grown":
    for _ in range(2):
        add(ref, "i32", [[1, 2]], "--append")
    cases[f"{version}/{ref}"] = "i32", "nd", [[1, 2]] * 2
# A file that an earlier version wrote just so is kept once.
for path in filter(os.path.isfile, glob.glob(f"{version}/*")):
    if any(other != path and filecmp.cmp(other, path) for other in glob.glob(f"*/{os.path.basename(path)}")):
        os.remove(path)
        cases = {ref: case for ref, case in cases.items() if not ref.startswith(path)}
with open("expected.json", "w") as file:
    file.write("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in cases.items()) + "\n}\n")
