"""What llama.cpp and the gguf package make of the GGUF files that tnsr writes."""
import glob
import os
import re
import subprocess
import sys

import gguf
import numpy as np
import pytest
from support import fails, read, result, run, same, sample, write

KINDS = gguf.GGMLQuantizationType
SMALL, LARGE = ["q8_0", "q5_0", "q5_1", "q4_0", "q4_1"], ["q4_k", "q5_k", "q6_k"]


def llama(program, *words):
    done = subprocess.run([os.path.join(os.path.dirname(sys.executable), "llama-" + program),
                           *map(str, words)],
                          capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tensors(path):
    return {own.name: own for own in gguf.GGUFReader(path).tensors}


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def keys(path):
    return {name: (own.types, b"".join(part.tobytes() for part in own.parts))
            for name, own in gguf.GGUFReader(path).fields.items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A Llama of two layers in f16, with weights whose tails are heavy as real ones' are."""
    folder, width, rng = tmp_path_factory.mktemp("llama"), 256, np.random.default_rng(0)
    writer = gguf.GGUFWriter(folder / "f16.gguf", "llama")
    for key, value in dict(context_length=128, embedding_length=width, block_count=2, feed_forward_length=512,
                           head_count=4, head_count_kv=4, layer_norm_rms_eps=1e-5, file_type=1,
                           tokenizer_model="llama", token_scores=[0.0] * 259,
                           token_types=[2, 3, 3] + [6] * 256,
                           token_list=["<unk>", "<s>", "</s>"] + [f"<0x{i:02X}>"
                                                                  for i in range(256)]).items():
        getattr(writer, "add_" + key)(value)
    shapes = {"token_embd": (259, width), "output_norm": (width,), "output": (259, width)}
    for i in range(2):
        shapes.update({f"blk.{i}.{name}": (width, width)
                       for name in ("attn_q", "attn_k", "attn_v", "attn_output")})
        shapes.update({f"blk.{i}.attn_norm": (width,), f"blk.{i}.ffn_norm": (width,),
                       f"blk.{i}.ffn_gate": (512, width),
                       f"blk.{i}.ffn_up": (512, width), f"blk.{i}.ffn_down": (width, 512)})
    for name, shape in shapes.items():
        writer.add_tensor(name + ".weight", np.ones(shape, "f4") if "norm" in name else
                          (rng.standard_t(6, shape) / 20).astype("f2"))
    save(writer)
    write(folder / "text", bytes(rng.integers(33, 127, 1100, "u1")))
    llama("perplexity", "-m", folder / "f16.gguf", "-f", folder / "text", "-c", 128, "-t", 1,
          "--kl-divergence-base", folder / "logits")
    return str(folder / "f16.gguf")


def divergence(path, model):
    """How far its logits are from the f16 model's."""
    text = llama("perplexity", "-m", path, "-c", 128, "-t", 1, "--kl-divergence", "--kl-divergence-base",
                 os.path.join(os.path.dirname(model), "logits"))
    return float(re.search(r"Mean +KLD: +(\S+)", text)[1])


@pytest.mark.parametrize("kind", SMALL + LARGE)
def test_llama_runs_each_encoding_as_well_as_its_own(model, kind):
    run("convert", model, "--quantize", kind, "-o", "ours.gguf")
    llama("quantize", "--pure", model, "theirs.gguf", kind.upper(), 1)
    ours, theirs, plain = tensors("ours.gguf"), tensors("theirs.gguf"), tensors(model)
    assert list(ours) == list(plain)
    for name, tensor in ours.items():
        assert tensor.tensor_type == theirs[name].tensor_type
        errors = [np.linalg.norm(values(own) - plain[name].data) for own in (tensor, theirs[name])]
        assert errors[0] <= 1.005 * errors[1]
    assert keys("ours.gguf") == keys("theirs.gguf")
    assert 0 < divergence("ours.gguf", model) < 1.1 * divergence("theirs.gguf", model)


def odd_values():
    rows = [sample(512, seed=1) * scale for scale in (1, 1e-3, 1e-6, 1e-9, 1e-40, 300)]
    rows += [np.zeros(512), np.full(512, -3), np.arange(512) % 16 - 8, np.arange(512) % 32 / 2,
             abs(rows[0]) + 5,
             np.where(np.arange(512) % 97, rows[1], 9)]
    return np.float32(rows + list(sample((50, 512), "f2")))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", SMALL)
def test_small_blocks_have_the_gguf_packages_bytes(kind):
    x = np.delete(odd_values(), 4, 0)
    np.save("x", x)
    run("convert", "weight=x.npy", "--quantize", kind, "-o", "x.gguf")
    same(tensors("x.gguf")["weight"].data, gguf.quantize(x, KINDS[kind.upper()]))


@pytest.mark.parametrize("kind", LARGE)
def test_large_blocks_come_near_odd_values(kind):
    np.save("x", x := odd_values())
    run("convert", "weight=x.npy", "--quantize", kind, "-o", "x.gguf")
    assert np.all(abs(values(tensors("x.gguf")["weight"]) - x).max(1) <= abs(x).max(1) / 2 ** int(kind[1])
                  * 1.5 + 4e-6)


def test_a_split_model_runs_and_is_joined_again(model):
    words = "convert", model, "--quantize", "q4_k", "--quantize", "output.weight=q6_k", "--quantize", \
        "*.attn_k.*=bf16"
    run(*words, "-o", "whole.gguf")
    run(*words, "--max-file-size", "300K", "-o", "part.gguf")
    parts = sorted(glob.glob("part*"))
    assert len(parts) > 2 and all(os.path.getsize(part) <= 300 << 10 for part in parts)
    assert divergence(parts[0], model) == divergence("whole.gguf", model)
    llama("gguf-split", "--merge", parts[0], "merged.gguf")
    run("diff", "merged.gguf", "whole.gguf")
    llama("gguf-split", "--split-max-tensors", 7, "whole.gguf", "theirs")
    for name in parts[1], "theirs-00002-of-00003.gguf":
        run("convert", name, "-o", "joined.gguf")
        assert read("joined.gguf") == read("whole.gguf")


def test_a_models_metadata_and_tensors_are_edited_where_it_lies(model):
    llama("quantize", model, "m.gguf", "Q3_K_M", 1)
    before, old, distance = read("m.gguf"), keys("m.gguf"), divergence("m.gguf", model)
    run("convert", "m.gguf", "-o", "copy.gguf")
    assert read("copy.gguf") == before
    template = write("chat.jinja", "{% for m in messages %}é\n{{ m.content }}{% endfor %}\n")
    run("convert", "m.gguf", "--meta", "tokenizer.chat_template=@chat.jinja", "--meta",
        "llama.context_length=256",
        "--meta", "llama.rope.freq_base:f32=10000", "-o", "m.gguf")
    fields = gguf.GGUFReader("m.gguf").fields
    assert fields["tokenizer.chat_template"].contents().encode() == read(template)
    assert keys("m.gguf")["llama.context_length"][0] == old["llama.context_length"][0]
    assert divergence("m.gguf", model) == distance
    run("convert", model + ":output.weight", "--quantize", "q8_0", "-o", "m.gguf:output.weight")
    assert [(name, own.data.tobytes()) for name, own in tensors("m.gguf").items()
            if name != "output.weight"] == \
        [(name, own.data.tobytes()) for name, own in tensors("copy.gguf").items() if name != "output.weight"]
    assert divergence("m.gguf", model) < distance
    fails(2, "--quantize", "run-op", "--each", "-e", "(a + b) / 2", "a=m.gguf", "b=copy.gguf", "-o",
          "mean.gguf")
    run("run-op", "--each", "-e", "(a + b) / 2", "a=m.gguf", "b=" + model, "--quantize", "q6_k", "-o",
        "mean.gguf")
    assert divergence("mean.gguf", model) < distance / 2


def test_every_type_of_metadata_carries_over():
    writer = gguf.GGUFWriter("x.gguf", "llama")
    for kind in "uint8 int8 uint16 int16 uint32 int32 uint64 int64 float32 float64 bool".split():
        getattr(writer, "add_" + kind)(kind, kind == "bool" or 7)
    writer.add_array("nested", [[1, 2], [3], [4, 5, 6]])
    writer.add_array("texts", ["a\0b", "", "é"])
    writer.add_custom_alignment(128)
    for dtype in "i1", "f8", "i8", "f2":
        writer.add_tensor(dtype, sample((3, 5), dtype))
    save(writer)
    run("convert", "x.gguf", "-o", "y.gguf")
    assert read("y.gguf") == read("x.gguf") == run("convert", "-", "--to", "gguf",
                                                   stdin=read("x.gguf")).stdout


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S TQ1_0 TQ2_0".split())
def test_lattices_and_ternary_blocks_read_as_the_gguf_package_has_them(name):
    writer, blocks = gguf.GGUFWriter("x.gguf",
                                     "llama"), sample((300, 3 * gguf.GGML_QUANT_SIZES[KINDS[name]][1]), "u1")
    writer.add_tensor("x", blocks, raw_dtype=KINDS[name])
    save(writer)
    same(result("convert", "x.gguf"), gguf.dequantize(blocks, KINDS[name]))
