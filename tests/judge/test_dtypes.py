"""The 26 dtypes, their packing and rounding, and layouts."""
import json

import h5py
import numpy as np
import pytest
from support import (ALL_DTYPES, NUMPY_DTYPES, OTHER_BITS, coded, evaluate, fails, info, npy_bytes,
                     read, result, run, same, sample, sample_of, write)

ML_NAMES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2",
            "f8e8m0": "float8_e8m0fnu", "f4e2m1": "float4_e2m1fn"}
PACKED = [name for name, bits in OTHER_BITS.items() if bits < 8]


def vectors(shared, name):
    return json.loads(read(f"{shared}/vectors/{name}.json"))


def every_code(dtype):
    if dtype in OTHER_BITS:
        return coded(np.arange(2 ** OTHER_BITS[dtype]), dtype)
    size = np.dtype(NUMPY_DTYPES[dtype]).itemsize
    if size > 2 or dtype == "bool":
        return sample_of(dtype, 1001)
    return np.arange(256 ** size).astype(f"u{size}").view(NUMPY_DTYPES[dtype])


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_bit_pattern_survives_every_container(dtype):
    x = np.concatenate([every_code(dtype)] * 3)[1:].reshape(1, -1)
    np.save("x", x)
    assert result("convert", "-", stdin=run("convert", "x.npy").stdout).tobytes() == x.tobytes()
    for output, flags in ("a.npz", []), ("b.h5", []), ("c.h5", ["--compress", "gzip"]), ("d.bin", []):
        run("convert", "x.npy", "-o", output, "--mem", "8K", *flags)
        got = result("convert", output + (f"@1x{x.size}x{dtype}" if output == "d.bin" else ""))
        assert (got.dtype, got.shape, got.tobytes()) == (x.dtype, x.shape, x.tobytes())
    assert np.load("a.npz")["data"].tobytes() == x.tobytes()
    with h5py.File("c.h5") as file:
        if dtype == "bf16":
            same(file["data"][()].astype("f4"), (x.view("u2").astype("u4") << 16).view("f4"))
        else:
            assert file["data"][()].tobytes() == read("d.bin")
        assert file["data"].attrs.get("tnsr_dtype", dtype) == dtype


@pytest.mark.parametrize("dtype", [*OTHER_BITS, "f16"])
def test_every_value_survives_decoding_and_encoding(dtype, device):
    x = every_code(dtype)
    wide = evaluate("f32(x)", "--device", device, x=x)
    back = evaluate(f"{dtype}(x)", "--device", device, x=wide)
    assert back[wide == wide].tobytes() == x[wide == wide].tobytes()
    same(evaluate("f32(x)", x=back), wide)


@pytest.mark.parametrize("dtype, values, packed", [
    ("u1", [1, 0, 1], "a0"), ("u2", [2, 0, 1, 3], "d2"), ("i4", [-1, 2, -8], "2f08"),
    ("u3", [2, 3, 0, 1, 4, 5, 6, 7], "b11b0f"), ("u6", [18, 49, 35, 16], "213079"),
    ("nf4", [0, 1], "f7")])
def test_packing(dtype, values, packed):
    assert run("create", "values", values, "--dtype", dtype, "--to", "raw").stdout.hex() == packed


def test_public_packing_vectors(shared):
    for case in vectors(shared, "packed"):
        values, dtype = np.array(case["values"], "d"), case["dtype"]
        packed = run("convert", "-", "--dtype", dtype, "--to", "raw", stdin=npy_bytes(values)).stdout
        assert packed.hex() == case["hex"]
        same(result("convert", f"-@{len(values)}x{dtype}", "--dtype", "f64", stdin=packed), values)


def test_public_decoding_vectors(shared):
    for dtype, bits in vectors(shared, "decode").items():
        want = np.array([int(code, 16) for code in bits], "u4").view("f4")
        got = evaluate("f32(x)", x=every_code(dtype))
        same(got, want)
        assert got[want == want].tobytes() == want[want == want].tobytes()


def test_public_blocked_vectors(shared):
    for case in vectors(shared, "nc4hw4"):
        order, shape = case["from"], case["shape"]
        x = np.arange(1, np.prod(shape) + 1).astype(f"u{case['elem_bytes']}").reshape(shape)
        blocked = {2: "nc4", 3: "nc4w4", 4: "nc4hw4", 5: "nc4dhw4"}[len(shape)]
        packed = result("reshape", "-", "--layout", f"{order}:{blocked}", stdin=npy_bytes(x))
        assert packed.ravel().tolist() == case["c4"]
        same(result("reshape", "-", "--layout", f"{blocked}:{order}", "--channels",
                    shape[order.index("c")], stdin=npy_bytes(packed)), x)


@pytest.mark.conda
@pytest.mark.parametrize("dtype", ML_NAMES)
def test_rounding_equals_ml_dtypes(dtype, device):
    theirs = getattr(pytest.importorskip("ml_dtypes"), ML_NAMES[dtype])
    tops = np.arange(1 << 16, dtype="u4") << 16
    x = np.concatenate([tops + low for low in (0, 1, 0x7fff, 0x8000, 0x8001, 0xffff)]).view("f4")
    got = evaluate(f"{dtype}(x)", "--overflow", "wrap", "--device", device, x=x)
    with np.errstate(all="ignore"):
        assert got.tobytes() == x.astype(theirs).tobytes()
    np.save("theirs", got.view(theirs)[:99])
    fails(3, "FILE@bf16" if dtype == "bf16" else "FILE@u8", "convert", "theirs.npy", "-o", "out.npy")
    assert result("convert", f"theirs.npy@{dtype}").tobytes() == got[:99].tobytes()


def test_f16_rounding_equals_numpy(device):
    steps = np.arange(0x7bff, dtype="u2").view("f2").astype("d")
    middles = (steps[:-1] + steps[1:]) / 2
    for x in middles, middles * (1 + 2.0 ** -40), -middles * (1 - 2.0 ** -40), middles.astype("f4"):
        assert evaluate("f16(x)", "--device", device, x=x).tobytes() == x.astype("f2").tobytes()


def test_rounding_happens_once(device):
    just_above_half = np.array([1 + 2.0 ** -8 + 2.0 ** -40])
    assert evaluate("bf16(x)", "--device", device, x=just_above_half).view("u2") == 0x3f81
    integers = np.array([2 ** 62 + 2 ** 54 + 1, -2 ** 62 - 2 ** 54 - 1, 2 ** 30 + 2 ** 22 + 1])
    same(evaluate("bf16(x)", "--device", device, x=integers).view("u2"),
         [0x5e81, 0xde81, 0x4e81], "u2")
    thresholds = np.array([0.03979015, 0.120255254, 0.20352125, 0.29201376], "f4").astype("d")
    same(evaluate("nf4(x)", "--device", device, x=np.append(thresholds, thresholds + 1e-12))
         .view("u1"), [7, 8, 9, 10, 8, 9, 10, 11], "u1")


@pytest.mark.threads
@pytest.mark.parametrize("dtype", PACKED)
def test_packed_slices_transposes_and_threads(dtype):
    x = sample_of(dtype, (37, 5, 331))
    np.save("x", x)
    flags = "--threads", 4, "--mem", "16K"
    run("convert", "x.npy", "-o", "x.bin", *flags)
    run("convert", "x.npy", "-o", "x.h5", *flags)
    for ref in f"x.bin@37x5x331x{dtype}", "x.h5":
        run("reshape", ref + "[3:,1::2,330:0:-7]", "--transpose", "-o", "t.bin", *flags)
        want = x[3:, 1::2, 330:0:-7].T
        same(result("convert", f"t.bin@48x2x34x{dtype}"), want)


def test_layouts_and_their_label():
    x = sample((2, 3, 4, 5))
    np.save("x", x)
    run("reshape", "x.npy", "--layout", "nhwc:nc4hw4", "-o", "b.h5")
    described = info("b.h5")[0]
    assert [described[key] for key in ("layout", "shape", "channels")] == \
        ["nc4hw4", [2, 2, 3, 4, 4], 5]
    run("convert", "b.h5", "-o", "kept.h5")
    same(result("reshape", "kept.h5", "--layout", "nchw"), x.transpose(0, 3, 1, 2))
    same(result("reshape", "x.npy[0]", "--layout", "hwc:nchw"), x[:1].transpose(0, 3, 1, 2))
    run("reshape", "x.npy", "--relabel", "nchw", "-o", "r.h5")
    with h5py.File("r.h5") as file:
        assert file["data"].attrs["layout"] == "nchw"
        same(file["data"][()], x)
    run("run-op", "abs", "r.h5", "-o", "abs.h5")
    run("reshape", "r.h5", "--shape", "6,20", "-o", "flat.h5")
    assert [tensor["layout"] for tensor in info("abs.h5", "flat.h5")] == ["nd", "nd"]
    fails(2, "needs rank 4", "reshape", "x.npy[0]", "--relabel", "nchw")
    fails(2, "FROM:nchw", "reshape", "x.npy", "--layout", "nchw")
    fails(2, "would be lost", "reshape", "x.npy", "--layout", "nhwc:chw")
    blocked = write("b.npy", run("convert", "b.h5").stdout)
    fails(2, "--channels", "reshape", blocked, "--layout", "nc4hw4:nchw")


def test_reshape_steps_and_resize():
    x = sample((2, 1, 3, 4))
    np.save("x", x)
    same(result("reshape", "x.npy", "--shape", "4,-1", "--squeeze", "--permute", "3,0,1,2"),
         x.transpose(3, 0, 1, 2).reshape(4, -1))
    same(result("reshape", "x.npy", "--shape", "5", "--resize"), x.ravel()[:5])
    same(result("reshape", "x.npy", "--shape", "5x6", "--resize", "--transpose"),
         np.append(x.T, [0] * 6).reshape(5, 6), "f4")
    padded = run("reshape", "-", "--shape", 3, "--resize", stdin=npy_bytes(coded([15], "nf4")))
    same(result("convert", "-", "--dtype", "f32", stdin=padded.stdout), [1, 0, 0], "f4")
    fails(2, "--resize", "reshape", "x.npy", "--shape", "5")
    fails(3, "no zero", "create", "zeros", "--shape", 2, "--dtype", "f8e8m0")
