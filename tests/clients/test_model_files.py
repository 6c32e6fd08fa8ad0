"""Files that PyTorch, gguf, onnx and safetensors write."""
import argparse
import json
import os
import sys

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
import xxhash
from support import fails, info, read, refuses_each_truncation, result, run, same, sample, sample_of, write


def raw(tensor):
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize("zipped, protocol", [(True, 2), (True, 5), (False, 2), (False, 1), (False, 4)])
def test_pytorch(zipped, protocol):
    torch.manual_seed(0)
    base = torch.randn(20, 30, 7)
    marked = base[3].clone()
    marked.note = "an attribute"
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64 complex64 complex128 uint16 uint32 " \
            "uint64 float8_e4m3fn float8_e5m2".split()
    tensors = {"base": base, "turned": base.permute(2, 0, 1), "part": base[3:9:2, :, 4], "t": base[1].T,
               "spread": base[0, 0].expand(5, 7), "scalar": base[1, 2, 3], "empty": base[:0],
               "marked": marked,
               "parameter": torch.nn.Parameter(base[5]),
               **{name: (base.abs() * 9).to(getattr(torch, name)) for name in names}}
    model = torch.nn.Linear(3, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    torch.save({"state_dict": tensors, "model": model.state_dict(),
                "optimizer_states": [optimizer.state_dict()],
                "args": argparse.Namespace(a=1), "random": np.arange(3), "whole": model, "epoch": 4},
               "last.ckpt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert [(own["name"], own["shape"]) for own in info("last.ckpt:state_dict")] == \
        [("state_dict/" + name, list(x.shape)) for name, x in tensors.items()]
    tensors = {"state_dict/" + name: x for name, x in tensors.items()}
    tensors.update({"model/bias": model.bias,
                    "optimizer_states/0/state/1/exp_avg": optimizer.state[model.bias]["exp_avg"]})
    for name, x in tensors.items():
        assert run("convert", "last.ckpt:" + name, "--to", "raw").stdout == raw(x), name
    assert [own["name"] for own in info("last.ckpt") if "unsupported" in own] == ["args", "random"]
    assert [own["name"] for own in info("last.ckpt:whole")] == ["whole/weight", "whole/bias"]
    run("diff", "last.ckpt", write("copy.ckpt", read("last.ckpt")))
    assert refuses_each_truncation("last.ckpt", ":model/bias") > 20


@pytest.fixture(autouse=True)
def without_transformers(monkeypatch):
    """pickle asks every module for a quantised tensor's scheme, and those of transformers then fail."""
    for name in [name for name in sys.modules if name.startswith("transformers")]:
        monkeypatch.delitem(sys.modules, name)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.constant = torch.nn.Parameter(torch.randn(2)), torch.ones(2)
        self.register_buffer("cache", torch.zeros(2), persistent=False)
        self.register_buffer("absent", None)
        self.body = torch.nn.Sequential(torch.nn.Linear(2, 2, bias=False), torch.nn.BatchNorm1d(2))
        self.layers = torch.nn.ModuleList([torch.nn.Linear(2, 3), torch.nn.Linear(3, 2)])

    def forward(self, x):
        return self.layers[1](self.layers[0](self.body(x))) * self.scale + self.constant + self.cache


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("form", ["pickle 2", "pickle 5", "older", "script", "trace"])
def test_a_module_gives_its_state_dictionary(form):
    module = Network().eval()
    if form in ("script", "trace"):
        (torch.jit.script(module) if form == "script"
         else torch.jit.trace(module, torch.ones(3, 2))).save("m.pt")
        module = torch.jit.load("m.pt")
    else:
        torch.save(module, "m.pt", pickle_protocol=5 if "5" in form else 2,
                   _use_new_zipfile_serialization=form != "older")
    run("convert", "m.pt", "-o", "m.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file("m.safetensors"), dict(module.state_dict()),
                               atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_module_says_what_it_has_packed_away():
    torch.save(torch.ao.quantization.quantize_dynamic(Network()), "m.pt")
    assert "layers.0._packed_params" in run("convert", "m.pt", "-o", "m.npz", warns=True).text


@pytest.mark.parametrize("dtype", ["f32", "bf16", "bool", "c64", "i4", "u3"])
@pytest.mark.parametrize("shape", [(), (0,), (7, 3), (700, 1001)])
def test_a_hash_is_xxh3_of_the_raw_bytes(dtype, shape):
    np.save("x", sample_of(dtype, shape))
    want = xxhash.xxh3_128_hexdigest(run("convert", "x.npy", "--to", "raw").stdout)
    run("convert", "x.npy", "-o", "x.h5",
        *(["--chunks", "5,2" if shape[0] < 9 else "64,64"] if len(shape) == 2 else []))
    assert [own["hash"] for own in info("x.npy", "x.h5", "-", "--hash", "--stats", "--mem", "1M",
                                        stdin=read("x.npy"))] == [want] * 3


def test_pytorch_tensors_that_are_refused():
    x = torch.ones(2, 2)
    for tensor, cause in [(x.to_sparse(), "sparse"), (x.to("meta"), "meta"),
                          (x.to(torch.complex64).conj(), "conj"),
                          (torch.quantize_per_tensor(x, 0.1, 3, torch.qint8), "qtensor"),
                          (x.to(torch.float8_e4m3fnuz), "float8_e4m3fnuz")]:
        torch.save({"x": tensor, "y": x}, "x.pt")
        fails(3, cause, "convert", "x.pt", "-o", "x.npz")
        same(result("convert", "x.pt:y"), x.numpy())


def test_a_checkpoint_of_pytorch_files():
    tensors = {f"layers.{i}.weight": torch.randn(4, 5) for i in range(3)}
    os.mkdir("old")
    files = {name: f"pytorch_model-{i}.bin" for i, name in enumerate(tensors)}
    for name, file in files.items():
        torch.save({name: tensors[name]}, "old/" + file)
    write("old/pytorch_model.bin.index.json", json.dumps({"weight_map": files}))
    os.mkdir("single")
    torch.save(tensors, "single/pytorch_model.bin")
    for folder in "old", "single":
        run("convert", folder, "-o", f"new-{folder}/")
        assert os.listdir(f"new-{folder}") == ["model.safetensors"]
        torch.testing.assert_close(safetensors.torch.load_file(f"new-{folder}/model.safetensors"), tensors)


def test_safetensors_f4():
    packed = torch.arange(12, dtype=torch.uint8).reshape(3, 4) * 21
    safetensors.torch.save_file({"x": packed.view(torch.float4_e2m1fn_x2)}, "x.safetensors")
    assert [info("x.safetensors")[0][key] for key in ("dtype", "shape")] == ["f4e2m1", [3, 8]]
    run("convert", "x.safetensors[1:]", "-o", "y.safetensors")
    assert raw(safetensors.torch.load_file("y.safetensors")["x"]) == raw(packed[1:])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_gguf_encodings():
    writer, want = gguf.GGUFWriter("x.gguf", "llama"), {}
    writer.add_token_list([f"token{i}" for i in range(100000)])
    writer.add_token_scores([0.5] * 100000)
    writer.add_custom_alignment(64)
    for name in "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS BF16".split():
        kind = gguf.GGMLQuantizationType[name]
        blocks = sample((2, 40, 3 * gguf.GGML_QUANT_SIZES[kind][1]), "u1")
        writer.add_tensor(name, blocks, raw_dtype=kind)
        want[name] = gguf.dequantize(blocks, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for name, values in want.items():
        same(result("convert", "x.gguf:" + name, "--dtype", "f32"), values)
    for output in "x.h5", "x.zarr", "x.safetensors":
        run("convert", "x.gguf", "--include", "Q*", "-o", output, warns=True)
        same(result("convert", output + ":Q6_K[1,:,200:300]"), want["Q6_K"][1, :, 200:300])


@pytest.mark.parametrize("name",
                         ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn",
                          "int4", "uint4", "uint2"])
def test_onnx_narrow_dtypes(name):
    x = np.float32([[1, 2, 1, 1, 2]] * 3).astype(getattr(ml_dtypes, name))
    tensor = onnx.numpy_helper.from_array(x)
    for own in tensor, onnx.helper.make_tensor("x", tensor.data_type, x.shape, x.astype("f4").ravel()):
        same(result("convert", write("x.pb", own.SerializeToString()), "--dtype", "f32"), x, "f4")
