"""Checkpoints in fp8, GPTQ, AWQ and MXFP4, which are packed here from their values."""
import json
import os

import numpy as np
import pytest
from models import bf16, configuration, load_checkpoint, load_file, save_checkpoint, save_file, widened
from support import coded, fails, info, peak_mib, read, result, run, same, sample, write

RNG = np.random.default_rng
NORM = {"norm.weight": bf16([1, 2])}


def fp8(shape, seed=0):
    """Codes, and their values."""
    codes = RNG(seed).integers(0, 127, shape) + 128 * RNG(seed + 1).integers(0, 2, shape)
    exponent, fraction = codes >> 3 & 15, codes & 7
    values = np.where(exponent, (8 + fraction) * 2.0 ** (exponent - 10), fraction * 2.0 ** -9)
    return coded(codes, "f8e4m3"), np.where(codes > 127, -values, values).astype("f4")


def by_blocks(seed=0, shape=(20, 36), block=(8, 16), name="l", ending="_scale_inv"):
    codes, values = fp8(shape, seed)
    scales = abs(sample((*shape[:-2], *(-(-n // b) for n, b in zip(shape[-2:], block))), seed=seed))
    spread = scales.repeat(block[0], -2).repeat(block[1], -1)[..., :shape[-2], :shape[-1]]
    return {f"{name}.weight": codes, f"{name}.weight{ending}": scales}, values * spread


def fp8_model(folder, seed=0):
    (first, a), (second, b) = by_blocks(seed), by_blocks(seed + 9, name="m")
    save_checkpoint(folder, {**first, **second, **NORM, "l.input_scale": np.float32(3)},
                    quantization_config={"quant_method": "fp8", "weight_block_size": [8, 16]})
    return {"l.weight": a, "m.weight": b, "norm.weight": np.float32([1, 2])}


def check_plain(folder, want, dtype=None):
    got = load_checkpoint(folder)
    assert sorted(got) == sorted(want) and "quantization_config" not in configuration(folder)
    for name, values in want.items():
        same(got[name], values.astype(dtype) if dtype else bf16(values), about=name)


def packed(codes, bits):
    """Down each column, as one stream of bits."""
    stream = (codes.T[..., None] >> np.arange(bits) & 1).reshape(codes.shape[1], -1)
    return np.ascontiguousarray(np.packbits(stream, 1, "little").view("i4").T)


def gptq(bits=4, form="gptq", shuffled=False, inputs=96, outputs=64, group=32):
    rng = RNG(bits)
    codes, zeros = (rng.integers(0, 2 ** bits, (n, outputs)) for n in (inputs, inputs // group))
    scales, groups = sample(zeros.shape, "f2"), np.arange(inputs, dtype="i4") // group
    groups = rng.permutation(groups) if shuffled else groups
    tensors = {"l.qweight": packed(codes, bits), "l.scales": scales, "l.g_idx": groups,
               "l.qzeros": packed((zeros - (form == "gptq")).T % 2 ** bits, bits).T.copy()}
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "checkpoint_format": form}
    return tensors, settings, {"l.weight": ((codes - zeros[groups]) * scales[groups].astype("f4")).T}


def awq():
    codes, zeros = RNG(0).integers(0, 16, (64, 24)), RNG(1).integers(0, 16, (4, 24))
    scales = sample((4, 24), "f2")

    def words(x):
        return packed(x.reshape(len(x), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]].reshape(x.shape).T, 4).T.copy()
    values = (codes - zeros.repeat(16, 0)) * scales.repeat(16, 0).astype("f4")
    return ({"l.qweight": words(codes), "l.qzeros": words(zeros), "l.scales": scales},
            {"quant_method": "awq", "version": "GEMM", "bits": 4}, {"l.weight": values.T})


def mxfp4():
    codes, powers = RNG(0).integers(0, 16, (2, 6, 3, 32)), RNG(1).integers(110, 140, (2, 6, 3))
    levels = np.float32([0, .5, 1, 1.5, 2, 3, 4, 6])
    values = np.concatenate([levels, -levels])[codes] * 2.0 ** (powers[..., None] - 127)
    return ({"e.up_blocks": (codes[..., ::2] | codes[..., 1::2] << 4).astype("u1"),
             "e.up_scales": powers.astype("u1")},
            {"quant_method": "mxfp4"}, {"e.up": values.reshape(2, 6, 96).swapaxes(1, 2)})


METHODS = {"awq": awq, "mxfp4": mxfp4, "shuffled": lambda: gptq(shuffled=True),
           **{f"{form}-{bits}": lambda bits=bits, form=form: gptq(bits, form)
              for bits in (2, 3, 4, 8) for form in ("gptq", "gptq_v2")}}


@pytest.mark.parametrize("method", METHODS)
def test_each_packing_gives_its_weights(method):
    tensors, settings, want = METHODS[method]()
    save_checkpoint("q", {**tensors, **NORM}, quantization_config=settings)
    want["norm.weight"] = np.float32([1, 2])
    run("convert", "q/", "--dtype", "f32", "-o", "wide/")
    check_plain("wide", want, "f4")
    run("run-op", "--each", "-e", "x", "x=q/", "-o", "plain/", "--mem", "16M")
    check_plain("plain", want)
    for other in "wide/", "plain/", "q/":
        run("diff", "q/", other)
    run("convert", "q/", "--max-file-size", "1K", "-o", "copy/")
    assert configuration("copy") == configuration("q") and sorted(load_checkpoint("copy")) == sorted(
        load_checkpoint("q"))


@pytest.mark.parametrize("method", ["awq", "mxfp4", "gptq-3", "shuffled"])
def test_they_are_decoded_on_any_device(method, device):
    tensors, settings, want = METHODS[method]()
    save_checkpoint("q", tensors, quantization_config=settings)
    run("run-op", "--each", "-e", "x", "x=q/", "--dtype", "f32", "--device", device, "-o", "out/")
    check_plain("out", want, "f4")


def test_autogptq_keeps_its_settings_apart_and_may_list_no_groups():
    tensors, settings, want = gptq()
    del tensors["l.g_idx"]
    save_checkpoint("q", tensors)
    write("q/quantize_config.json", '{"bits": 4, "group_size": 32, "desc_act": false}')
    run("convert", "q/", "--dtype", "f32", "-o", "out/")
    check_plain("out", want, "f4")
    assert "quantize_config.json" not in os.listdir("out")


@pytest.mark.parametrize("shape, scale", [((6, 6), ()), ((6, 6), (1,)), ((6, 6), (6,)), ((4, 6), (4, 1)),
                                          ((4, 6), (1, 6)), ((2, 4, 6), (2,)), ((2, 4, 6), (2, 4, 1))])
def test_fp8_by_tensor_and_channel_in_any_container(shape, scale):
    (codes, values), scales = fp8(shape), sample(scale)
    save_file("q.safetensors", {"l.weight": codes, "l.weight_scale": scales})
    want = values * scales.reshape(scale + (1,) * (len(shape) - len(scale)))
    for kind in "safetensors", "npz", "h5":
        run("convert", "q.safetensors", "-o", f"same.{kind}")
        same(result("convert", f"same.{kind}", "--dtype", "f32"), want)
        same(result("convert", f"same.{kind}[1:]", "--dtype", "f32"), want[1:])
        same(result("convert", f"same.{kind}:l.weight", "--dtype", "f32"), values)
        run("convert", f"same.{kind}", "--dtype", "f32", "-o", f"same.{kind}")
        assert [own["name"].lstrip("/") for own in info(f"same.{kind}")] == ["l.weight"]
        os.remove(f"same.{kind}")
    same(result("convert", "-", "--dtype", "f32", stdin=read("q.safetensors")), want)


@pytest.mark.parametrize("shape, block", [((256, 384), (128, 128)), ((576, 256), (128, 128)),
                                          ((192, 256), (128, 128)), ((2, 8, 64), (1, 32))])
def test_blocks_are_told_from_the_shapes_where_nothing_states_them(shape, block):
    tensors, want = by_blocks(0, shape, block)
    same(result("convert", save_file("q.safetensors", tensors), "--dtype", "f32"), want)


def test_what_sees_the_plain_model_and_what_the_stored_one():
    want = fp8_model("q")
    assert {own["name"]: (own["dtype"], own["stats"]["max"]) for own in info("q/", "--stats")} == \
        {name: ("bf16", values.max()) for name, values in want.items()}
    assert len(info("q/")) == len(info("q/", "--stats", "--cf", "raw")) == 6
    run("convert", "q/", "--dtype", "f16", "--include", "l.*", "--keep-rest", "-o", "mixed/")
    assert {name: x.dtype for name, x in load_checkpoint("mixed").items()} == \
        {"l.weight": "f2", "m.weight": "u2", "norm.weight": "u2"}
    other = fp8_model("r", 1)
    run("run-op", "--each", "-e", "(a + b) / 2", "a=q/", "b=r/", "-o", "mean/")
    check_plain("mean", {name: (want[name] + other[name]) / 2 for name in want})
    run("run-op", "--each", "-e", "sum(x, 0) / 2", "x=?/", "-o", "soup/")
    run("diff", "soup/", "mean/")
    run("diff", "q/", "r/", code=1)
    for shard in 0, 1:
        run("convert", "q/", "--dtype", "bf16", "--shard", f"{shard}/2", "-o", "joint/")
    check_plain("joint", want)


@pytest.mark.parametrize("choice", [[], ["--include", "l.*"]])
def test_weights_that_a_formula_dequantises_are_not_scaled_again(choice):
    want = fp8_model("q")
    run("run-op", "--each", "-e", "bf16(f32(w) * repeat(repeat(s, 8, 0), 16, 1)[:20, :36])", "w=q/:{}.weight",
        "s=q/:{}.weight_scale_inv", *choice, "--keep-rest", "-o", "out/")
    check_plain("out", want)


def test_a_weight_that_is_replaced_by_floats_loses_its_scale():
    (first, _), (second, _) = by_blocks(block=(4, 4)), by_blocks(1, name="m", block=(4, 4))
    save_file("q.safetensors", {**first, **second})
    fails(3, "without their scales", "convert", "q.safetensors:l.weight", "--dtype", "f32", "-o",
          "q.safetensors:l.weight")
    run("create", "ones", "--shape", "20,36", "-o", "q.safetensors:l.weight")
    assert sorted(load_file("q.safetensors")[0]) == ["l.weight", "m.weight", "m.weight_scale_inv"]
    fp8_model("two")
    fails(3, "dequantise it first", "create", "ones", "--shape", "20,36", "-o", "two/:l.weight")
    run("create", "ones", "--shape", 2, "--dtype", "bf16", "-o", "two/:norm.weight")
    assert "quantization_config" in configuration("two")
    tensors, settings, _ = gptq()
    save_checkpoint("one", tensors, 1, quantization_config=settings)
    run("create", "ones", "--shape", "64,96", "-o", "one/:l.weight")
    check_plain("one", {"l.weight": np.ones((64, 96))}, "f4")


def test_another_method_is_taken_if_it_has_only_such_pairs():
    (codes, values), scale = fp8((4, 6)), sample((4, 1))
    tensors = {"l.weight": codes, "l.weight_scale": scale, "attention.k_scale": np.float32(2)}
    save_checkpoint("q", tensors, text_config={"quantization_config": {"quant_method": "compressed-tensors"}})
    run("convert", "q/", "--dtype", "f32", "-o", "out/")
    check_plain("out", {"l.weight": values * scale}, "f4")
    assert configuration("out") == {"dtype": "float32", "text_config": {}}


def changed(method, settings=(), **changes):
    tensors, own, _ = method()
    tensors.update({"l." + name: values for name, values in changes.items()})
    return {name: x for name, x in tensors.items() if x is not None}, {**own, **dict(settings)}


@pytest.mark.parametrize("tensors, settings, cause", [
    ({"l.weight": np.int8([[1]]), "l.SCB": np.float32([1])}, {"quant_method": "bitsandbytes"},
     "bitsandbytes"),
    ({**by_blocks()[0], "m.weight_packed": np.int32([[1]])}, {"quant_method": "hqq"}, "hqq"),
    (*changed(gptq, {"checkpoint_format": "marlin"}), "marlin"),
    (*changed(awq, {"version": "gemv"}), "gemv"),
    (*changed(gptq, qzeros=None), "missing or do not fit"),
    (*changed(gptq, scales=sample((3, 8), "f2")), "missing or do not fit"),
    (*changed(gptq, {"desc_act": True}, g_idx=None), "missing or do not fit"),
    (*changed(gptq, g_idx=np.full(96, -1, "i4")), "negative"),
    (*changed(awq, **{"act.scales": sample(3, "f2")}), "act.scales"),
    ({"l.weight": fp8((4, 4))[0]}, {"quant_method": "fp8"}, "missing"),
    (by_blocks()[0], {"quant_method": "fp8", "weight_block_size": [4, 4]}, "weight_block_size"),
    (by_blocks(0, (96, 96), (64, 64))[0], {"quant_method": "fp8"}, "weight_block_size"),
    ({**by_blocks()[0], "l.weight_zero_point": np.float32(1)}, {"quant_method": "fp8"}, "zero point")])
def test_codes_are_never_taken_for_weights(tensors, settings, cause):
    save_checkpoint("q", {**tensors, **NORM}, quantization_config=settings)
    for words in (["convert", "q/", "--dtype", "bf16", "-o", "out/"], ["diff", "q/", "q/"],
                  ["run-op", "--each", "-e", "x * 2", "x=q/", "-o", "out/"], ["info", "--stats", "q/"]):
        fails(3, cause, *words)
    run("convert", "q/", "-o", "copy/")
    run("diff", "q/", "copy/", "--cf", "raw")
    run("convert", "q/", "--dtype", "f32", "--include", "norm*", "-o", "norms.npz")


def test_a_configuration_that_is_damaged_or_differs():
    fp8_model("q1"), fp8_model("q2")
    write("q2/config.json", json.dumps({"quantization_config": {"quant_method": "fp8"}}))
    fails(3, "not quantised as", "run-op", "--each", "-e", "mean(x, 0)", "x=q?/", "-o", "out/")
    write("q2/config.json", read("q1/config.json")[:-1])
    fails(3, "not JSON", "convert", "q2/", "--dtype", "f32", "-o", "out/")
    write("q2/config.json", b"\xef\xbb\xbf" + read("q1/config.json").replace(b", ", b",\r\n"))
    run("diff", "q1/", "q2/")
    write("q2/config.json", " " * (17 << 20))
    fails(3, "limit", "convert", "q2/", "--dtype", "f32", "-o", "out/")


@pytest.mark.plain
def test_memory_does_not_grow_with_a_weight():
    scales = sample((64, 32))
    save_file("q.safetensors",
              {"l.weight": coded(np.full((8192, 4096), 56), "f8e4m3"), "l.weight_scale_inv": scales})
    assert peak_mib("convert", "q.safetensors", "--dtype", "bf16", "-o", "out.safetensors") < 40
    same(widened(load_file("out.safetensors")[0]["l.weight"][::128, 5::128]), widened(bf16(scales)))
