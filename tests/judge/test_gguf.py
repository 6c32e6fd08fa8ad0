"""Writing GGUF, where it meets tnsr's other features. tests/clients has llama.cpp judge the blocks."""
import glob
import os
import subprocess

import numpy as np
import pytest
from support import TNSR, close, fails, info, npy_bytes, peak_mib, read, result, run, same, sample, with_fault

TYPES = "q8_0 q5_0 q5_1 q4_0 q4_1 q4_k q5_k q6_k".split()
SHAPES = {"token_embd.weight": (9, 512), "blk.0.ffn_up_exps.weight": (2, 3, 256),
          "blk.0.attn_norm.weight": (256,),
          "blk.0.ffn_gate_inp.weight": (2, 256), "blk.0.odd.weight": (4, 40), "blk.0.bias": (2, 256)}


def encodings(path):
    return [own.get("encoding", own["dtype"]) for own in info(path)]


@pytest.fixture
def model():
    np.savez("m.npz", **{name: sample(shape, "f2", len(name)) for name, shape in SHAPES.items()})
    run("convert", "m.npz", "-o", "m.gguf")
    return "m.gguf"


@pytest.mark.threads
@pytest.mark.parametrize("kind", TYPES)
def test_the_bytes_depend_on_neither_the_cpu_nor_the_tiles(kind):
    np.save("x", x := sample((67, 768)) * np.float32(10) ** np.linspace(-7, 2, 67, dtype="f4")[:, None])
    words = "convert", "weight=x.npy", "--quantize", kind, "--to", "gguf"
    want = run(*words).stdout
    for isa in "baseline", "avx2", "avx512":
        done = subprocess.run([TNSR, *words], env={**os.environ, "TNSR_ISA": isa}, capture_output=True)
        assert done.stdout == want or (isa != "baseline" and done.returncode and b"TNSR_ISA" in done.stderr)
    assert run(*words, "--mem", "64K", "--threads", 3).stdout == want
    assert run("convert", "weight=-", *words[2:], stdin=npy_bytes(np.asfortranarray(x))).stdout == want
    close(result("convert", "-", stdin=want)[-1], x[-1], "f4", 0,
          abs(x[-1]).max() / 2 ** (int(kind[1]) - 1.1))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e30])
@pytest.mark.parametrize("kind", ["q8_0", "q4_1", "q4_k", "q6_k"])
def test_a_value_that_no_block_holds_is_refused(kind, value):
    np.save("x", np.where(np.arange(1536).reshape(3, 512) == 1500, value, 1))
    fails(3, "weight: a value is not finite", "convert", "weight=x.npy", "--quantize", kind, "-o", "x.gguf")


def test_which_tensors_are_quantised(model):
    run("convert", model, "--quantize", "q4_k", "-o", "a.gguf")
    assert encodings("a.gguf") == ["Q4_K", "Q4_K", "f16", "f16", "f16", "f16"]
    run("convert", "a.gguf", "--quantize", "*.bias=q5_0", "--quantize", "*bias=q8_0", "--quantize",
        "*norm*=f32", "-o", "a.gguf")
    assert encodings("a.gguf") == ["Q4_K", "Q4_K", "f32", "f16", "f16", "Q8_0"]
    run("convert", model, "--quantize", "q6_k", "--exclude", "token*", "--keep-rest", "-o", "b.gguf")
    assert encodings("b.gguf")[:2] == ["f16", "Q6_K"]
    run("run-op", "--each", "-e", "2 * x", "x=a.gguf", "-o", "c.gguf")
    assert encodings("c.gguf") == encodings("a.gguf")
    run("convert", "a.gguf", "--dtype", "f32", "-o", "d.gguf")
    assert set(encodings("d.gguf")) == {"f32"}
    run("diff", "d.gguf", "a.gguf")
    run("convert", "a.gguf:token_embd.weight", "-o", "b.gguf:output.weight")
    assert encodings("b.gguf")[-1] == "Q4_K"
    same(result("convert", "b.gguf:output.weight"), result("convert", "a.gguf:token_embd.weight"))


@pytest.mark.parametrize("words", [["convert", "m.gguf", "--quantize", "q4_k"], ["convert", "q.gguf"],
                                   ["run-op", "--each", "-e", "x / 2", "x=q.gguf"],
                                   ["convert", "m.gguf:token_embd.weight", "--quantize", "q5_1"]])
def test_shards_make_the_same_file(model, words):
    run("convert", model, "--quantize", "q5_k", "-o", "q.gguf")
    run(*words, "-o", "whole.gguf")
    for shard in range(3):
        run(*words, "--shard", f"{shard}/3", "-o", "joint.gguf")
    assert read("joint.gguf") == read("whole.gguf")


def test_a_folder_of_gguf_files(model):
    run("convert", model, "--quantize", "q8_0", "--to", "gguf", "-o", "each/")
    assert encodings("each/token_embd.weight.gguf") == ["Q8_0"]


def test_the_parts_of_a_split_model_are_replaced_only_together(model):
    words = "convert", model, "--max-file-size", "10K", "-o", "p.gguf"
    run(*words)
    first, second = sorted(glob.glob("p*"))
    fails(3, "--force", *words)
    fails(3, "is an input", "convert", first, *words[2:], "--force")
    fails(2, "one part", "create", "ones", "--shape", 1, "-o", second + ":x")
    writers = [subprocess.Popen([TNSR, "run-op", "--each", "-e", f"0 * x + {i}", "x=" + model, *words[2:],
                                 "--force"])
               for i in range(6)]
    assert [writer.wait(60) for writer in writers] == [0] * 6
    assert len({own["stats"]["mean"] for own in info(first, "--stats")}) == 1


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_never_mixes_the_parts_of_two_models(model, fault):
    split = "--max-file-size", "10K", "-o", "p.gguf", "--force"
    for at in range(1, 200):
        run("run-op", "--each", "-e", "0 * x", "x=" + model, *split)
        done = with_fault(fault, at, "run-op", "--each", "-e", "0 * x + 1", "x=" + model, *split)
        if os.path.exists("p-00001-of-00002.gguf") or done.returncode == 0:
            means = {own["stats"]["mean"] for own in info("p-00001-of-00002.gguf", "--stats")}
            assert means == {1} or (means == {0} and done.returncode)
        if not done.stdout:
            break
    assert 5 < at < 199


@pytest.mark.plain
def test_quantising_streams():
    np.lib.format.open_memmap("x.npy", "w+", "f2", (16384, 4096))
    assert peak_mib("convert", "weight=x.npy", "--quantize", "q4_0", "-o", "x.gguf") < 40
