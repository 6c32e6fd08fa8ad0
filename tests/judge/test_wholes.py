"""What is one part of a whole is read as the whole, or refused; and a model's side files are known."""
import json
import os
import stat
import struct

import h5py
import numpy as np
import onnx
import pytest
from models import gguf, load_checkpoint, model, save_checkpoint, save_file, text
from onnx import helper, numpy_helper
from support import fails, info, npy_bytes, read, result, run, same, write


def names(*words):
    return sorted(tensor["name"].strip("/") for tensor in info(*words))


def split_gguf(stem, last):
    for number, value in enumerate([0, 1, last]):
        keys = text("split.no") + struct.pack("<IH", 2, number) + text("split.count") + struct.pack("<IH", 2,
                                                                                                    3)
        write(f"{stem}-{number + 1:05}-of-00003.gguf",
              gguf([(f"t{number}", 0, (1,), struct.pack("<f", value))], keys, 2))
    return f"{stem}-00001-of-00003.gguf"


def test_a_split_gguf_is_one_model():
    a, b = split_gguf("a", 2), split_gguf("b", 9)
    assert names(a) == ["t0", "t1", "t2"]
    same(result("convert", a + ":t2"), [2], "f4")
    assert b"t2" in run("diff", a, b, code=1).stdout
    os.remove("b-00002-of-00003.gguf")
    fails(3, "b-00002-of-00003.gguf", "info", b)


def test_onnx_constants_and_subgraphs_count():
    def write_model(path, value):
        def tensor(name):
            return numpy_helper.from_array(np.float32([value]), name)
        branch = helper.make_graph([], "branch", [], [], [tensor("inner")])
        nodes = [helper.make_node("Constant", [], ["constant"], value=tensor("")),
                 helper.make_node("Constant", [], ["sizes"], value_ints=[2, 3]),
                 helper.make_node("If", ["c"], ["y"], then_branch=branch)]
        onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], [],
                                                      [numpy_helper.from_array(np.ones(1), "w")])), path)
    write_model("a.onnx", 1), write_model("b.onnx", 2)
    assert names("a.onnx") == ["constant", "inner", "sizes", "w"]
    same(result("convert", "b.onnx:inner"), [2], "f4")
    same(result("convert", "b.onnx:sizes"), [2, 3], "i8")
    run("diff", "a.onnx", "b.onnx", code=1)


def test_a_second_array_is_not_passed_over():
    two = npy_bytes(np.arange(3)) + npy_bytes(np.arange(2))
    fails(3, "array", "run-op", "sum", "-", stdin=two)
    fails(3, "array", "run-op", "sum", write("two.npy", two))
    fails(3, "array", "run-op", "mul", "two.npy", 2, "-o", "two.npy")
    assert read("two.npy") == two


def test_a_distributed_checkpoint_is_refused():
    os.mkdir("dcp")
    write("dcp/.metadata", "x"), write("dcp/__0_0.distcp", npy_bytes(np.ones(1)))
    for ref in "dcp/", "dcp/__0_0.distcp":
        fails(3, "torch.distributed", "convert", ref)


def test_what_cannot_be_listed_is_an_error():
    for folder in "s/a", "s/b":
        os.makedirs(folder)
        np.save(folder + "/x.npy", [1])
    os.symlink("c", "s/c")
    fails(3, "s/c", "run-op", "mean", "s/*/x.npy")
    run("run-op", "-e", '{"a": [1], "b": [2]}', "-o", "g.zarr")
    os.symlink("gone", "g.zarr/c")
    fails(3, "g.zarr/c", "convert", "g.zarr", "-o", "o.h5")


@pytest.mark.parametrize("name", ["out.bin", "log.txt", "sub/result.json"])
def test_diff_of_folders_compares_other_files_too(name):
    for folder in "got", "want":
        os.makedirs(folder + "/sub")
        np.save(folder + "/x.npy", [1])
        write(f"{folder}/{name}", "one")
    run("diff", "got/", "want/")
    write("got/" + name, "two")
    assert name.encode() in run("diff", "got/", "want/", code=1).stdout
    run("diff", "got/", "want/", "--exclude", name)
    os.remove("got/" + name)
    run("diff", "got/", "want/", code=1)


def test_diff_compares_attributes_of_any_type():
    for path, value in ("a.h5", 1), ("b.h5", 2), ("c.h5", 1):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=[1]).attrs["pair"] = np.array((value, 2.5), "i4,f8")
    run("diff", "a.h5", "b.h5", "--attrs", code=1)
    run("diff", "a.h5", "c.h5", "--attrs")


def test_a_file_that_rivals_the_index_is_refused():
    save_checkpoint("m", model())
    save_file("m/model.safetensors", {"extra": np.ones(1)})
    fails(3, "name the file or the index", "info", "m/")
    assert names("m/model.safetensors.index.json") == sorted(model())
    os.remove("m/model.safetensors")
    assert names("m/") == sorted(model())


def test_a_new_checkpoint_gets_only_the_known_side_files():
    save_checkpoint("base", {"w": np.ones(2, "f4"), "v": np.ones(2, "f4")})
    os.mkdir("base/1_Pooling"), os.mkdir("base/.git")
    write("base/config.json", '{"torch_dtype": "float32", "text_config": {"dtype": "float32"}, "eps": 1e-05}')
    known = ["tokenizer.json", "LICENSE", "README.md", "modeling_x.py", "1_Pooling/config.json"]
    for name in *known, ".env", ".git/config.json", "id_rsa", "notes.txt":
        write("base/" + name, "{}")
    os.chmod("base/tokenizer.json", 0o600)
    run("convert", "base/", "--dtype", "bf16", "-o", "half/", warns=True)
    found = {os.path.join(folder, name)[5:] for folder, _, files in os.walk("half") for name in files}
    assert found == {*known, "config.json", "model.safetensors"}
    assert stat.S_IMODE(os.stat("half/tokenizer.json").st_mode) == 0o600
    assert json.loads(read("half/config.json")) == {"torch_dtype": "bfloat16", "eps": 1e-5,
                                                    "text_config": {"dtype": "bfloat16"}}


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_hdf5_does_not_reach_out_of_its_folder_unasked(kind):
    os.makedirs("inbox/below"), os.mkdir("private")
    for path in "private/p.h5", "inbox/below/p.h5":
        with h5py.File(path, "w") as file:
            file["x"] = [7]
    for name, target in ("out", "../private/p.h5"), ("in", "below/p.h5"):
        with h5py.File(f"inbox/{name}.h5", "w") as file:
            if kind == "link":
                file["x"] = h5py.ExternalLink(target, "x")
            else:
                layout = h5py.VirtualLayout((1,), "i8")
                layout[:] = h5py.VirtualSource(target, "x", (1,))
                file.create_virtual_dataset("x", layout)
    same(result("convert", "inbox/in.h5:x"), [7])
    fails(3, "--follow-external", "convert", "inbox/out.h5", "-o", "share.h5")
    fails(3, "--follow-external", "convert", "inbox/out.h5:x")
    same(result("convert", "inbox/out.h5:x", "--follow-external"), [7])


def test_a_models_integers_do_not_become_floats():
    for folder, steps in ("a", 3), ("b", 3), ("c", 4):
        save_checkpoint(folder,
                        {"w": np.float32([steps]), "position_ids": np.arange(77), "steps": np.int64(steps)})
    words = "run-op", "--each", "-e", "0.7*a + 0.3*b", "a=a/"
    run(*words, "b=b/", "-o", "same/")
    same(load_checkpoint("same")["position_ids"], np.arange(77))
    fails(3, "--exclude 'steps' --keep-rest", *words, "b=c/", "-o", "o/")
    run(*words, "b=c/", "--exclude", "steps", "--keep-rest", "-o", "o/")
    same(load_checkpoint("o")["steps"], np.int64(3))
    fails(3, "cast", "run-op", "--each", "div", "a/", 2, "-o", "half/")
    run("run-op", "--each", "-e", "f32(x / 2)", "x=a/", "-o", "half/", warns=True)
    same(load_checkpoint("half")["steps"], np.float32(1.5))
