"""Whole jobs agree with NumPy in f64, in bounded memory."""
import h5py
import numpy as np
import pytest
from support import close, coded, evaluate, peak_mib, result, run, same, sample


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.slow
@pytest.mark.plain
def test_flat_field_correction_of_a_gibibyte():
    frame, dark, flat = (sample((n, 1024, 1024), "u2", n) // 16 + base
                         for n, base in ((1, 9000), (3, 0), (4, 20000)))
    with h5py.File("scan.h5", "w") as file:
        frames = file.create_dataset("x", (512, 1024, 1024), "u2", chunks=(1, 512, 1024))
        for i in range(512):
            frames[i] = frame[0] + np.uint16(i)
        for name, data in ("dark", dark), ("flat", flat):
            file.create_dataset(name, data=data, chunks=(1, 512, 1024), compression="lzf")
    peak = peak_mib("run-op", "-e", "d = mean(dark,0); (x-d) / maximum(mean(flat,0)-d, 1e-6)",
                    "x=scan.h5:x", "dark=scan.h5:dark", "flat=scan.h5:flat", "--mem", "64M",
                    "-o", "out.h5")
    assert peak < 80
    with h5py.File("out.h5") as file:
        for i in 0, 255, 511:
            want = (frame[0].astype("d") + i - dark.mean(0)) / (flat.mean(0) - dark.mean(0))
            close(file["data"][i], want, "f4")


@pytest.mark.plain
def test_search_never_holds_the_scores():
    np.save("q", q := np.round(sample((1000, 16), seed=1) * 50))
    np.save("e", e := np.round(sample((100000, 16), seed=2) * 50))
    words = "run-op", "-e", "argtopk(q @ e.T, 5)", "q=q.npy", "e=e.npy", "-o", "out.npy"
    plan = run(*words, "--explain").stdout
    assert b"passes: 1\n" in plan and b"temporary files: 0" in plan
    assert peak_mib(*words, "--threads", 2) < 64
    same(np.load("out.npy")[::50], np.argsort(-(q[::50].astype("d") @ e.T), -1, "stable")[:, :5])


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("expression", ["x + x[::-1]", "x.T", "x - mean(x, 0)", "reshape(x.T, -1)"])
def test_memory_is_bounded(expression):
    run("create", "ones", "--shape", "6000,6000", "-o", "x.npy")
    assert peak_mib("run-op", "-e", expression, "x=x.npy", "--mem", "16M", "-o", "x.npy") < 28


def test_lora_merge_in_bf16(device):
    bits = [(sample(shape, seed=i).view("u4") >> 16).astype("u2")
            for i, shape in enumerate([(90, 70), (90, 8), (8, 70)])]
    w, b, a = ((part.astype("u4") << 16).view("f4").astype("d") for part in bits)
    got = evaluate("w + 0.5*(B @ A)", "--device", device,
                   **{name: coded(part, "bf16") for name, part in zip("wBA", bits)})
    close((got["bf16"].astype("u4") << 16).view("f4"), w + 0.5 * (b @ a), "f4", 2 ** -7.99)


def test_layer_norm(device):
    x, gain = sample((50, 768)) + 3, sample(768)
    wide = x.astype("d")
    want = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5) * gain
    close(evaluate("(x - mean(x, -1, true)) / sqrt(var(x, -1, true) + 1e-5) * g", "--device", device,
                   x=x, g=gain), want, "f4")


@pytest.mark.parametrize("memory", ["1M", "256M"])
def test_attention(memory, device):
    q, k, v = (sample((n, 64), seed=i) for i, n in enumerate((150, 3000, 3000)))
    close(evaluate("softmax(q @ k.T / 8) @ v", "--mem", memory, "--device", device, q=q, k=k, v=v),
          softmax(q.astype("d") @ k.T / 8) @ v, "f4")


def test_an_image_becomes_a_runtime_input():
    np.save("img", image := sample((20, 30, 3), "u1"))
    normalised = run("run-op", "-e", "(x/255 - [.485,.456,.406]) / [.229,.224,.225]", "x=img.npy")
    run("reshape", "-", "--layout", "hwc:nchw", "--dtype", "f16", "-o", "input.bin",
        stdin=normalised.stdout)
    want = ((image / 255 - [.485, .456, .406]) / [.229, .224, .225]).transpose(2, 0, 1)[None]
    close(np.fromfile("input.bin", "f2"), want.ravel(), "f2", 1e-3)
    np.save("want", want)
    run("diff", "input.bin@1x3x20x30xf16", "want.npy", "--rtol", 1e-3, "--atol", 1e-5)
    run("diff", "input.bin@1x3x20x30xf16", "want.npy", "--rtol", 1e-5, code=1)


def test_long_sums_are_accurate(device):
    same(evaluate("mean(x, 0)", "--device", device, x=np.full((200000, 3), 1000.1, "f4")),
         [1000.1] * 3, "f4")
    ones = run("create", "ones", "--shape", 2048, "--dtype", "bf16").stdout
    same(result("run-op", "sum", "-", "--device", device, stdin=ones), 2048, "f4")
