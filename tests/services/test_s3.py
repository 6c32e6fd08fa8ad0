"""Signed S3, from SeaweedFS. Files go in through its own interface."""
import io
import json
import os
import urllib.parse
import urllib.request

import models
import numpy as np
import pytest
import zarr
from support import fails, info, npy_bytes, result, run, same, sample

X = sample((300, 1000))
KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "se/cr+et%41"}


def put(key, data):
    request = urllib.request.Request("http://127.0.0.1:8888/buckets/" + urllib.parse.quote(key), data,
                                     {"Content-Type": "application/octet-stream"}, method="PUT")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def put_folder(folder):
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(f"{parent}/{name}", "rb") as file:
                put(f"data/{parent}/{name}", file.read())


@pytest.fixture(scope="module")
def server(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    credentials = [dict(zip(("accessKey", "secretKey"), KEYS.values()))]
    (folder / "users.json").write_text(json.dumps({"identities": [
        {"name": "tester", "credentials": credentials, "actions": ["Read", "List"]},
        {"name": "anonymous", "actions": ["Read:public"]}]}))
    start([os.environ["WEED"], "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=users.json",
           "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40",
           "-volume.minFreeSpace=0",
           f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3"],
          "bash -c ': </dev/tcp/127.0.0.1/8333'", folder)
    put("data/x.npy", npy_bytes(X))


@pytest.fixture(autouse=True)
def signed(server, in_scratch_folder, monkeypatch):
    for name, text in {**KEYS, "AWS_ENDPOINT_URL": "http://127.0.0.1:8333"}.items():
        monkeypatch.setenv(name, text)


@pytest.mark.parametrize("key", [
    "a b+c.npy", "100%25 & more=(1),2;3!.npy", "é/日本.npy", "a#1$~'*.npy", "t=1/run@2x.npy", "what?.npy"])
def test_awkward_keys(key):
    put(f"data/awkward {key[0]}/{key}", npy_bytes(X))
    same(result("convert", f"s3://data/awkward {key[0]}/{key}{'#' * ('?' in key)}[5:]"), X[5:])
    assert key[:-4] in [item["name"] for item in info(f"s3://data/awkward {key[0]}/")]


def test_signatures_are_needed():
    done = fails(3, "SignatureDoesNotMatch", "info", "s3://data/x.npy",
                 env={"AWS_SECRET_ACCESS_KEY": "wrong1"})
    assert "wrong1" not in done.text
    nobody = dict.fromkeys(KEYS, "")
    fails(3, "403", "info", "s3://data/x.npy", env=nobody)
    put("public/x.npy", npy_bytes(X))
    same(result("convert", "s3://public/x.npy", env=nobody), X)
    fails(3, "404", "info", "s3://data/absent.npy")
    fails(3, "no key begins", "info", "s3://data/absent/")


def test_a_listing_of_several_pages():
    for i in range(2100):
        put(f"data/many/n {i}&.npy", npy_bytes(np.array([i])))
    found = np.load(io.BytesIO(run("convert", "s3://data/many", "--to", "npz").stdout))
    assert [(name, found[name][0]) for name in found] == [(f"n {i}&", i) for i in range(2100)]


def test_a_zarr_group_is_listed():
    group = zarr.open_group("g.zarr", mode="w")
    group.array("a/x", X, chunks=(10, 500))
    group.full("holes", 7, shape=(4, 4), chunks=(2, 2), dtype="i2")[0, 0] = 1
    put_folder("g.zarr")
    run("diff", "s3://data/g.zarr", "g.zarr")
    for index in range(3):
        run("run-op", "max", "s3://data/g.zarr:a/x", "--axis", 0, "--shard", f"{index}/3", "-o", "top.npy")
    same(np.load("top.npy"), X.max(0))


def test_a_checkpoint():
    put_folder(models.save_checkpoint("model", {"a": X, "b": -X}).rstrip("/"))
    run("convert", "s3://data/model/", "-o", "out/")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors"]
    same(models.load_file("out/model.safetensors")[0]["b"], -X)
