"""Adapters, tied heads, patterns of checkpoints, and changes to one where it lies."""
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from models import bf16, configuration, load_checkpoint, model, save_checkpoint, save_file, widened
from support import TNSR, close, fails, npy_bytes, read, result, run, same, sample, with_fault, write

EACH = "run-op", "--each", "-e"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


def save_adapter(folder, tensors, **settings):
    os.mkdir(folder)
    write(f"{folder}/adapter_config.json",
          json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 6, **settings}))
    save_file(f"{folder}/adapter_model.safetensors",
              {"base_model.model." + name: x for name, x in tensors.items()})


def factors(module="model.q", seed=0, rank=2):
    return {f"{module}.lora_A.weight": sample((rank, 6), seed=seed),
            f"{module}.lora_B.weight": sample((4, rank), seed=seed + 1)}


def product(pair):
    a, b = pair.values()
    return b @ a


def test_adapters_scale_and_add_up():
    weight, head = sample((4, 6)), sample((3, 4))
    save_checkpoint("base", {"model.q.weight": weight, "score.weight": head})
    save_adapter("a", {**factors(), "score.weight": head + 2}, modules_to_save=["score"])
    save_adapter("b=1", factors(seed=5), use_rslora=True)
    run("convert", "base/", "--lora", "a=0.5", "--lora", "b=1", "--lora", "a/=-2", "-o", "out/")
    got = load_checkpoint("out")
    close(got["model.q.weight"], weight - 4.5 * product(factors()) + 6 / 2 ** .5 * product(factors(seed=5)),
          "f4", atol=1e-5)
    close(got["score.weight"], head - 3, "f4")


@pytest.mark.parametrize("pattern, takes", [
    ("q", True), ("l.1.q", True), ("1.q", True), ("^model.l.1.q", True), ("^l.1.q", False),
    ("odel.l.1.q", False),
    (r"l\.\d+\.(?:q|k)", True), (r".*?[0-9]{1,2}\.\w", True), ("l.[^1].q", False), ("k|q$", True),
    ("l", False)])
def test_an_adapters_patterns_are_pythons(pattern, takes):
    save_file("base.safetensors", {"model.l.1.q.weight": np.zeros((4, 6), "f4")})
    save_adapter("a", factors("model.l.1.q"), alpha_pattern={pattern: 10})
    close(result("convert", "base.safetensors", "--lora", "a"), (5 if takes else 3) * product(factors()),
          "f4")


@pytest.mark.parametrize("tensors, settings, cause", [
    ({}, {"peft_type": "IA3"}, "IA3"), ({}, {"init_lora_weights": "pissa"}, "pissa"),
    ({}, {"a_new_setting": 1}, "a_new_setting"), ({}, {"layer_replication": [[0, 1]]}, "layer_replication"),
    ({}, {"r": 3}, "rank"), ({}, {"lora_alpha": "6"}, "lora_alpha"), ({}, {"use_dora": True}, "magnitude"),
    ({}, {"rank_pattern": {"(?!k)q": 2}}, "pattern"), ({}, {"rank_pattern": {"(q{9}){9}": 2}}, "pattern"),
    ({"model.q.lora_B.weight": None}, {}, "other factor"),
    ({"model.q.lora_A.weight": None}, {}, "does not know"),
    ({"model.q.lora_E": sample(2)}, {}, "does not know"), ({"model.q.bias": sample(4)}, {}, "does not know"),
    (factors("model.k"), {}, "no weight"), ({"model.q.lora_B.bias": sample(4)}, {}, "no bias"),
    ({"model.q.lora_B.weight": sample((5, 2))}, {}, "does not fit")])
def test_an_adapter_is_never_half_applied(tensors, settings, cause):
    save_checkpoint("base", {"model.q.weight": sample((4, 6)), "other": sample(2)})
    save_adapter("a", {name: x for name, x in {**factors(), **tensors}.items() if x is not None}, **settings)
    fails(3, cause, "convert", "base/", "--lora", "a", "--include", "other", "-o", "out/")


def tied(folder, seed, head=None, is_tied=True):
    embedding = sample((5, 4), seed=seed)
    heads = {} if head is None else {HEAD: embedding + head}
    save_checkpoint(folder, {EMBEDDING: embedding, "norm": sample(4, seed=seed), **heads},
                    tie_word_embeddings=is_tied)
    return embedding


@pytest.mark.parametrize("first", [None, 0])
@pytest.mark.parametrize("second, is_tied", [(None, True), (0, True), (0, False), (1, False)])
def test_a_tied_head_is_the_embedding(first, second, is_tied):
    a, b = tied("a", 0, first), tied("b", 1, second, is_tied)
    run(*EACH, "a + b", "a=a/", "b=b/", "-o", "out/")
    got = load_checkpoint("out")
    assert (HEAD in got, configuration("out")["tie_word_embeddings"]) == (first == 0 or second == 1,
                                                                          second != 1)
    same(got.get(HEAD, got[EMBEDDING]), a + (b + np.float32(second or 0)))
    tied("c", 1, first)
    for sides in ("b/", "c/"), ("c/", "b/"):
        run("diff", *sides, code=int(second == 1))


def test_a_copy_of_the_embedding_follows_it():
    tied("a", 0, 0)
    run(*EACH, "x * (rand(*x.shape) < 0.5)", "x=a/", "-o", "thinned/")
    run(*EACH, "pad(x, [[0, 3], [0, 0]])", "x=a/", "--include", EMBEDDING, "--keep-rest", "-o", "grown/")
    run("convert", "-", "-o", f"a/:{EMBEDDING}", stdin=npy_bytes(sample((6, 4))))
    for folder in "thinned", "grown", "a":
        same(load_checkpoint(folder)[HEAD], load_checkpoint(folder)[EMBEDDING])
        assert configuration(folder)["tie_word_embeddings"]
    run(*EACH, "2 * x", "x=a/", "--include", HEAD, "--keep-rest", "-o", "doubled/")
    run("create", "ones", "--shape", "6,4", "-o", f"a/:{HEAD}")
    assert not configuration("doubled")["tie_word_embeddings"] \
        and not configuration("a")["tie_word_embeddings"]


def test_a_pattern_of_checkpoints_has_a_new_axis_and_leads_as_its_first():
    models = [{**model(seed), "steps": np.int64([7])} for seed in range(3)]
    for number, tensors in zip((2, 10, 100), models):
        save_checkpoint(f"ck-{number}", tensors, step=number)
    name = "layers.0.q.weight"
    same(result("convert", f"ck-*/:{name}", "--dtype", "f32"), [widened(own[name]) for own in models])
    run(*EACH, "tensordot(f32([4, 2, 2]), x, 1) / 8", "x=ck-*/", "--exclude", "*norm*",
        "--exclude", "steps", "--keep-rest", "-o", "weighed/")
    got = load_checkpoint("weighed")
    same(got[name], bf16(sum(widened(own[name]) * weight for own, weight in zip(models, (4, 2, 2))) / 8))
    same(got["layers.2.norm.weight"], models[0]["layers.2.norm.weight"])
    run(*EACH, "mean(x, 0)", "x=ck-*/", "-o", "soup/")
    assert configuration("soup") == configuration("ck-2")
    assert {name: x.dtype for name, x in load_checkpoint("soup").items()} == {name: x.dtype for name,
                                                                              x in got.items()}


@pytest.mark.parametrize("formula, dtype", [
    ("concat([x, new])", "u2"), ("vstack([new, x[1:]])[:-1]", "u2"), ("pad(x, [[0, 2], [0, 0]])", "u2"),
    ("concat([x, mean(f32(x), 0, keepdims=true)])", "u2"), ("f32(concat([x, new]))", "f4"),
    ("x @ new.T", "f4")])
def test_a_result_that_only_grows_its_lead_keeps_its_dtype(formula, dtype):
    save_checkpoint("a", {"e": bf16(sample((5, 4)))}, 1)
    np.save("new", sample((3, 4)))
    run(*EACH, formula, "x=a/", "new=new.npy", "-o", "out/")
    assert load_checkpoint("out")["e"].dtype == dtype


def test_only_the_keys_that_are_given_change_in_the_configuration():
    save_checkpoint("a", model())
    text = \
        '{\r\n\t"a" : [1.50, {"b": Infinity}],\r\n\t"in": {"size": 1}, "size": 2,\r\n\t"é": "\\"}"\r\n}\r\n'
    write("a/config.json", text)
    run("convert", "a/", *[word for own in ("size=30", "name=llama 3", "tie=False", 'v="4"', "l=[1, 2]")
                           for word in ("--config", own)], "-o", "out/")
    assert read("out/config.json").decode() == text.replace(": 2", ": 30").replace(
        '"\r\n}', '",\r\n\t"name": "llama 3",\r\n\t"tie": false,\r\n\t"v": "4",\r\n\t"l": [1, 2]\r\n}')
    for setting in "size=32k", "size", "=1", "l=[1,":
        fails(2, "--config", "convert", "a/", "--config", setting, "-o", "bad/")


def files(folder="ck"):
    return {os.path.join(place, name): read(os.path.join(place, name))
            for place, _, names in os.walk(folder) for name in names}


def inodes():
    return {name: os.stat("ck/" + name).st_ino for name in os.listdir("ck") if name != "logs"}


def busy_checkpoint():
    save_checkpoint("ck", model())
    index = json.loads(read("ck/model.safetensors.index.json"))
    write("ck/model.safetensors.index.json", json.dumps({"metadata": {"total_size": 448}, **index}))
    os.makedirs("ck/logs/empty")
    write("ck/logs/today", "private")


@pytest.mark.parametrize("name, shape, changes", [
    ("layers.0.q.weight", "8,8", ["model-00001-of-00002.safetensors"]),
    ("layers.0.q.weight", "9,8", ["model-00001-of-00002.safetensors", "model.safetensors.index.json"]),
    ("new.bias", "3", ["model-00002-of-00002.safetensors", "model.safetensors.index.json"])])
def test_one_tensor_is_written_into_a_checkpoint(name, shape, changes):
    busy_checkpoint()
    before = inodes()
    run("create", "ones", "--shape", shape, "--dtype", "bf16", "-o", f"ck/:{name}")
    got, want = load_checkpoint("ck"), {**model(), name: bf16(np.ones(json.loads(f"[{shape}]")))}
    assert sorted(got) == sorted(want) and all(np.array_equal(got[own], want[own]) for own in want)
    assert sorted(own for own, inode in inodes().items() if before[own] != inode) == changes
    assert json.loads(read("ck/model.safetensors.index.json"))["metadata"]["total_size"] == \
        sum(x.nbytes for x in want.values())
    assert read("ck/logs/today") == b"private" and os.listdir("ck/logs/empty") == [] \
        and os.listdir() == ["ck"]
    fails(3, "--no-clobber", "create", "ones", "--shape", 1, "--no-clobber", "-o", f"ck/:{name}")


def test_several_tensors_and_a_setting_are_written_at_once():
    busy_checkpoint()
    run(*EACH, "x * 2", "x=ck/", "--include", "layers.2.*", "--config", "doubled=true", "-o", "ck/:/")
    for name, values in load_checkpoint("ck").items():
        same(widened(values), widened(model()[name]) * (2 if ".2." in name else 1))
    assert configuration("ck")["doubled"] is True


def test_a_file_that_a_checkpoint_links_to_is_left_alone():
    save_checkpoint("cache", model())
    os.mkdir("ck")
    for name in os.listdir("cache"):
        os.symlink("../cache/" + name, "ck/" + name)
    before = files("cache")
    run("run-op", "add", "ck/:steps", 1, "-o", "ck/:steps")
    same(load_checkpoint("ck")["steps"], [1, 4])
    assert files("cache") == before and os.path.islink("ck/config.json")


def test_force_replaces_only_a_checkpoint():
    save_checkpoint("ck", model())
    write("ck/tokenizer.json", "{}")
    fails(3, "--force", "convert", "ck/", "--dtype", "f32", "-o", "ck/")
    for _ in range(2):
        run("convert", "ck/", "--dtype", "f32", "--force", "-o", "ck/")
    assert sorted(os.listdir("ck")) == ["config.json", "model.safetensors", "tokenizer.json"]
    for other in "optimizer.pt", ".git/HEAD", "logs/today":
        shutil.copytree("ck", "more")
        os.makedirs(os.path.dirname("more/" + other), exist_ok=True)
        write("more/" + other, "x")
        fails(3, other.replace("/HEAD", ""), "convert", "ck/", "--force", "-o", "more/")
        shutil.rmtree("more")
    os.mkdir("code")
    write("code/train.py", "x")
    fails(3, "no checkpoint", "convert", "ck/", "--force", "-o", "code/")
    fails(3, "no checkpoint", "create", "ones", "--shape", 1, "-o", "code/:w")


CHANGES = {"one file": ["create", "ones", "--shape", "2", "--dtype", "i64", "-o", "ck/:steps"],
           "three": ["create", "ones", "--shape", "9", "--config", "n=9", "-o", "ck/:new"],
           "all": ["convert", "ck/", "--dtype", "f32", "--max-file-size", "900", "--force", "-o", "ck/"]}


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_fault_at_each_step_leaves_the_old_checkpoint_or_the_new(change, fault):
    save_checkpoint("old", model())
    shutil.copytree("old", "ck")
    old = files()
    run(*CHANGES[change])
    new = files()
    for at in range(1, 200):
        shutil.rmtree("ck")
        shutil.copytree("old", "ck")
        done = with_fault(fault, at, *CHANGES[change])
        now = {name: data for name, data in files().items() if "/.tnsr-" not in name or fault != "kill"}
        assert now == new or (now == old and done.returncode), (at, done.stderr)
        if done.returncode == 0:
            break
    assert 3 < at < 199 and sorted(os.listdir()) == ["ck", "old"]


def test_rival_writers_of_a_checkpoint_all_arrive():
    save_checkpoint("ck", model())
    commands = [["run-op", "add", "ck/:steps", "1", "-o", "ck/:steps"]] * 6 + \
        [["create", "ones", "--shape", "2", "-o", f"ck/:new{i}"] for i in range(6)] + \
        [["convert", "ck/", "--force", "--max-file-size", "600", "-o", "ck/"]] * 2
    writers = [subprocess.Popen([TNSR, *words]) for words in commands[::2] + commands[1::2]]
    assert [writer.wait(60) for writer in writers] == [0] * 14
    got = load_checkpoint("ck")
    assert (len(got), list(got["steps"]), os.listdir()) == (13, [6, 9], ["ck"])
