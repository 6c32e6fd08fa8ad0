"""Folders and checkpoints as inputs and outputs, and choosing among their tensors."""
import itertools
import json
import os
import resource
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from models import bf16, load_checkpoint, load_file, model, save_checkpoint, save_file, widened
from support import BUILD, TNSR, fails, info, read, result, run, same, sample, write


def names(*words, **options):
    return run("info", "--field", "name", *words, **options).stdout.decode().split()


def test_a_checkpoint_is_one_container():
    ckpt, tensors = save_checkpoint("ckpt", model()), model()
    for ref in ckpt, "ckpt", ckpt + "model.safetensors.index.json":
        assert sorted(names(ref)) == sorted(tensors)
    os.remove("ckpt/model-00002-of-00002.safetensors")
    same(result("convert", "ckpt:steps[::-1]"), [3, 0])
    fails(3, "model-00002-of-00002.safetensors: No such file", "info", ckpt)


@pytest.mark.parametrize("files, taken", [
    (["model.safetensors", "other.safetensors"], ["model"]), (["a.safetensors", "my_config.json"], ["a"]),
    (["a.safetensors"], ["a/a"]), (["a.safetensors", "b.safetensors", "config.json"], ["a/a", "b/b"])])
def test_what_makes_a_checkpoint(files, taken):
    os.mkdir("d")
    for name in files:
        write("d/" + name, "{}") if name.endswith("json") else save_file("d/" + name, {name.split(".")[0]: 1})
    assert names("d", warns=True) == taken


@pytest.mark.parametrize("places, why", [
    ({"a": "../outside.safetensors"}, "within its folder"), ({"a": "/etc/hostname"}, "within its folder"),
    ({"a": "x/../../outside.safetensors"}, "within its folder"), ({"a": 1}, "within its folder"),
    ({"a": "p.safetensors"}, "which has 'b'"), (dict.fromkeys("abc", "p.safetensors"), "which lacks 'c'"),
    ({"a": "fifo"}, "must be a file"), (None, "weight_map"), ([0] * 2_000_000, "limit")], ids=range(9))
def test_an_index_is_not_trusted(places, why):
    os.mkdir("d")
    os.mkfifo("d/fifo")
    save_file("outside.safetensors", {"a": 1})
    save_file("d/p.safetensors", {"a": 1, "b": 2})
    write("d/model.safetensors.index.json", json.dumps({"weight_map": places}))
    fails(3, why, "convert", "d", "-o", "out.npz")


def test_a_plain_folder():
    os.makedirs("d/sub/.hidden")
    for name in "layer10", "layer2", "layer009", "sub/x", ".secret", "sub/.hidden/y":
        np.save(f"d/{name}.npy", [len(name)])
    np.savez("d/pair", a=[1], b=[2])
    write("d/table.csv", "1,2\n")
    write("d/notes.txt", "1 2\n")
    write("d/README", "words")
    os.symlink("..", "d/sub/loop")
    os.symlink("sub/x.npy", "d/link.npy")
    done = run("info", "d/", "--field", "name", warns=True)
    assert done.stdout.split() == b"layer2 layer009 layer10 link pair/a pair/b sub/x table".split()
    assert done.text.count("\n") == 1 and "2 files are left out" in done.text
    same(result("convert", "d:pair/b"), [2])
    assert names("d:sub") == ["sub/x"] and names("d", "--from", "txt", warns=True) == ["notes"]
    assert "'layer10'" in run("convert", "d:layr10", code=3).text
    write("d/layer2.csv", "1\n")
    assert "both be named 'layer2'" in run("info", "d", code=2).text


def test_cast_and_reshard():
    ckpt, tensors = save_checkpoint("ckpt", model(width=32)), model(width=32)
    for name in "tokenizer.json", "training_args.bin", "pytorch_model.bin":
        write(ckpt + name, name)
    done = run("convert", ckpt, "--dtype", "f32", "--exclude", "*norm*", "--keep-rest", "--max-file-size",
               "5K",
               "-o", "out/", warns=True)
    assert json.loads(read("out/config.json")) == {"dtype": "float32"} and "config.json" not in done.text
    shards = [f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3)]
    assert sorted(os.listdir("out")) == ["config.json", *shards, "model.safetensors.index.json",
                                         "tokenizer.json"]
    got = load_checkpoint("out")
    for name, values in tensors.items():
        same(got[name], values if "norm" in name else widened(values))
    for shard in shards:
        assert os.path.getsize("out/" + shard) <= 5120
        assert load_file("out/" + shard)[1] == {"format": "pt", "origin": "ckpt"}
    index = json.loads(read("out/model.safetensors.index.json"))
    assert index["metadata"]["total_size"] == sum(values.nbytes for values in got.values())
    run("convert", "out", "-o", "one/")
    assert "model.safetensors" in os.listdir("one")
    run("diff", "one", ckpt, "--attrs")


def test_a_file_for_each_tensor():
    with h5py.File("m.h5", "w") as file:
        file["g/w"], file["b"] = sample((2, 3)), [1]
        file["tied"] = file["b"]
    os.mkdir("out", 0o750)
    run("convert", "m.h5", "-o", "out/", "--sync")
    same(np.load("out/g/w.npy"), sample((2, 3)))
    assert np.load("out/tied.npy") == 1 and os.stat("out").st_mode & 0o777 == 0o750
    run("diff", "out", "m.h5")
    fails(3, "not empty", "convert", "m.h5", "-o", "out/", "--force")
    fails(3, "end its name in a slash", "convert", "m.h5", "-o", "out")
    run("convert", "m.h5", "--to", "safetensors", "-o", "st/")
    assert load_file("st/model.safetensors")[1] == {"format": "pt"}
    for kind in "csv", "h5", "npz":
        run("convert", "m.h5", "--to", kind, "-o", kind + "/")
        run("diff", f"{kind}/g/w.{kind}", "m.h5:g/w", "--rtol", 1e-7)
    for name in "../x", "a/../../x", "a//b", "..":
        fails(3, "no path within the folder", "convert", save_file("bad.safetensors", {name: 1}), "-o",
              "new/")


def test_more_files_than_may_be_open():
    np.savez("m", **{f"g{i % 7}/t{i}": [i] for i in range(600)})
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))}
    run("convert", "m.npz", "-o", "out/", **few)
    run("run-op", "--each", "add", "out", "m.npz", "-o", "sum.npz", **few)
    assert {name: int(values[0]) for name, values in np.load("sum.npz").items()} == \
        {f"g{i % 7}/t{i}": 2 * i for i in range(600)}


@pytest.mark.plain
@pytest.mark.parametrize("fault, env", [
    ("kill", {}), ("full", {}), ("term", {}), ("full", {"FAULT_NO_TMPFILE": "1"}),
    ("term", {"FAULT_NO_TMPFILE": "1"})])
def test_a_folder_appears_whole_or_not_at_all(fault, env):
    words = TNSR, "convert", save_checkpoint("ckpt", model()), "--max-file-size", "1K", "-o", "out/"
    for at in itertools.count(1):
        done = subprocess.run(words, capture_output=True, env={
            **os.environ, "LD_PRELOAD": f"{BUILD}/faults/system.so", "FAULT": fault, "FAULT_AT": str(at),
            **env})
        assert done.returncode != 0 or os.path.exists("out")
        if os.path.exists("out"):
            run("diff", "out", "ckpt")
            assert read("out/config.json") == read("ckpt/config.json")
        # Only in the last few calls do the files have names.
        assert set(os.listdir()) <= {"ckpt", "out"} or (fault == "kill" and
                                                        done.stdout in (b"linkat", b"rename"))
        subprocess.run("rm -rf out .tnsr-*", shell=True, check=True)
        if not done.stdout:
            assert at > 8 and done.returncode == 0
            break


def test_choosing():
    ckpt = save_checkpoint("ckpt", model(), 1)
    assert names(ckpt, "--include", "layers.1*", "--include", "*@i64", "--exclude", "*norm*") == \
        ["layers.10.q.weight", "steps"]
    fails(2, "--include 'q'", "convert", ckpt, "--include", "q", "-o", "out/")
    assert "--exclude 'q'" in run("convert", ckpt, "--exclude", "q", "-o", "all.npz", warns=True).text
    same(result("convert", ckpt, "--include", "/steps"), [0, 3])
    with h5py.File("m.h5", "w") as file:
        file["g/a/w"], file["g/b"] = [1], [2]
    assert names("m.h5", "--include", "g*w") == names("m.h5:g", "--include", "a/*") == ["/g/a/w"]


@pytest.mark.parametrize("script", [
    r"s/^blk_/layers./", r"s/(\w+)_([0-9]+)/\2-\1&/", r"s,/,.,g", r"s/\//\&/", r"s/x*/-/g", r"s/^.|$/_/g",
    r"s|[.]|\||g",
    r"s/B/c/Ig", r"s/(z)?b/<\1>/"])
def test_renaming_is_as_sed(script):
    old = ["blk_1.w", "a/blk_22/b", "xxb"]
    np.savez("m", **dict.fromkeys(old, 1))
    run("convert", "m.npz", "--rename", script, "--rename", "s/w/v/", "-o", "out.npz")
    want = subprocess.check_output(["sed", "-E", "-e", script, "-e", "s/w/v/"], input="\n".join(old),
                                   text=True)
    assert list(np.load("out.npz")) == names("m.npz", "--rename", script, "--rename",
                                             "s/w/v/") == want.split()


def test_metadata_survives_choosing():
    a = save_file("a.safetensors", {"x": 1, "y": 2}, {"k": "a", "one": "1"})
    b = save_file("b.safetensors", {"z": 3}, {"k": "b", "two": "2"})
    for words in [a + ":x", a + ":y"], [a, "--include", "x"], [a + ":x"]:
        run("convert", *words, "-o", "out.safetensors", "--force")
        assert load_file("out.safetensors")[1] == {"k": "a", "one": "1"}
    assert "'k'" in run("convert", a, b, "-o", "out.safetensors", warns=True).text
    assert load_file("out.safetensors")[1] == {"k": "a", "one": "1", "two": "2"}


@pytest.mark.parametrize("command", [["convert"], ["run-op", "--each", "-e", "f32(x)"]])
def test_keep_rest_keeps_all_that_hdf5_holds(command):
    with h5py.File("m.h5", "w") as file:
        file["g/w"], file["text"], file["rows"] = [1.5], "words", np.ones(2, "i4,f4")
        file.create_dataset("g/n", data=[1], maxshape=(None,), fillvalue=7)
        file["twin"], file["nowhere"] = file["g/n"], h5py.SoftLink("/absent")
        file["refs"] = np.array([file["g/w"].ref, file["g"].ref], h5py.ref_dtype)
        for item in file, file["g"], file["g/w"], file["text"]:
            item.attrs.update(unit="m", pair=np.ones((), "i4,f4"), to=file["g/n"].ref, none=h5py.Empty("f4"))
    words = *command, "x=m.h5" if len(command) > 1 else "m.h5", "--dtype", "f32"
    warned = run(*words, "--exclude", "*n", "-o", "lossy.h5", warns=True).text
    assert ("--keep-rest keeps it" if len(command) > 1 else "attribute to is left out") in warned
    run(*words, "--include", "g/w", "--keep-rest", "-o", "out.h5")
    run("diff", "out.h5", "m.h5", "--attrs", warns=True)
    with h5py.File("out.h5") as file:
        assert (file["g/w"].dtype, file["g/n"].maxshape, file["g/n"].fillvalue) == ("f4", (None,), 7)
        assert file["twin"] == file["g/n"] and [file[ref].name for ref in file["refs"]] == ["/g/w", "/g"]
        for item in file, file["g"], file["g/w"], file["text"]:
            assert sorted(item.attrs) == ["none", "pair", "to",
                                          "unit"] and file[item.attrs["to"]] == file["g/n"]


def test_keep_rest_keeps_netcdf_dimensions():
    with netCDF4.Dataset("a.nc", "w") as file:
        for name in "yx":
            file.createDimension(name, 2)
        file.createVariable("y", "f8", ("y",))[:] = [5, 6]
        file.createVariable("t", "f8", ("x", "y"))[:] = np.eye(2)
        file.createVariable("name", str, ("x",))[:] = np.array(["a", "b"], object)
    run("convert", "a.nc", "--include", "t", "--dtype", "f32", "--keep-rest", "--to", "h5", "-o", "b.nc")
    with netCDF4.Dataset("b.nc") as file:
        assert (file["t"].dimensions, file["t"].dtype, list(file["name"][:])) == (("x", "y"), "f4",
                                                                                  ["a", "b"])


def test_info_as_a_table():
    ckpt = save_checkpoint("ckpt",
                           {"l10": bf16([[1, 2], [3, np.nan]]), "l9": np.int64([-5, 9]), "a": np.int8(1)})
    rows = [line.split() for line in run("info", ckpt, "--table", "--stats", "--sort",
                                         "name").stdout.decode().splitlines()]
    assert rows[0] == "name dtype shape count size min max mean std nan inf".split()
    assert rows[3] == "l10 bf16 [2,2] 4 8 B 1 3 2 0.816497 1 0".split() and rows[2][0] == "l9"
    assert rows[4] == "total: 3 tensors 7 25 B".split()
    for key, want in ("size", "l10 l9 a"), ("nbytes", "l9 l10 a"), ("min", "l10 a l9"), ("std", "l9 l10 a"):
        assert names(ckpt, "--sort", key, "--stats") == want.split()
        assert [tensor["name"] for tensor in info(ckpt, "--sort", key, "--stats")] == want.split()
    assert json.loads(run("info", ckpt, "--json").stdout)["total"] == {"tensors": 3, "size": 7, "nbytes": 25}
    fails(2, "--stats", "info", ckpt, "--sort", "max")


def test_diff_as_a_table_finds_the_first_layer_that_diverges():
    def table(*words):
        lines = run("diff", *words, "--table", "--rename", "s/^blk_/layers./",
                    code=1).stdout.decode().splitlines()
        return [line.split()[:2] for line in lines[1:]]

    np.savez("port", blk_10=[3.5], blk_2=[2.5], blk_1=[1.0], extra=[0], out=[4.0])
    want = {"out": [4.0], "layers.1": [1.0], "layers.2": [2.0], "layers.10": [3.0]}
    np.savez("ref", **want)
    ordered = [["layers.1", "ok"], ["layers.2", "DIFFERS"], ["layers.10", "DIFFERS"]]
    assert table("port.npz", "ref.npz") == [["out", "ok"], *ordered, ["extra", "DIFFERS"]]
    assert table("port.npz", save_file("ref.safetensors", want), "--include", "layers.*") == ordered


def test_diff_of_attributes():
    for name, unit in ("a", "m"), ("b", "km"):
        with h5py.File(name + ".h5", "w") as file:
            file.create_dataset("g/x", data=[1]).attrs.update(unit=unit, gain=np.nan)
            file["g"].attrs[name] = 1
    run("diff", "a.h5", "b.h5")
    run("diff", "a.h5", "a.h5", "--attrs")
    assert run("diff", "a.h5", "b.h5", "--attrs", code=1).stdout.decode().splitlines() == [
        "/g/x: attribute unit differs", "g: attribute a is missing from WANT",
        "g: attribute b is missing from GOT"]
    report = json.loads(run("diff", "a.h5", "b.h5", "--attrs", "--json", code=1).stdout)
    assert report["tensors"][0]["attrs"] == ["unit"] and report["groups"][0]["attrs"] == ["a", "b"]
