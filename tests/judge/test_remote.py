"""URLs as inputs. Each format is held to the local file, which other tests hold to its own library."""
import base64
import gzip
import json
import os
import shutil
import socket
import urllib.parse
import zipfile

import climate
import h5py
import models
import numpy as np
import onnx.numpy_helper
import pytest
import tifffile
import zarr
from PIL import Image
from server import Server
from support import fails, info, peak_mib, read, result, run, same, sample, write

pytestmark = pytest.mark.threads
X = sample((300, 400))
SECRET = "hunter2"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, in_scratch_folder):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("TNSR_RETRY_TIMEOUT", "1")


@pytest.fixture
def web():
    np.save("x", X)
    with Server(".") as server:
        yield server


@pytest.fixture
def other():
    with Server(".", "127.0.0.2") as server:
        yield server


def make_zarr(path, values, **options):
    version = {"zarr_format": 2} if zarr.__version__ >= "3" else {}
    array = zarr.open_array(path, mode="w", shape=values.shape, dtype=values.dtype, **version, **options)
    array[...] = values
    return path


def make_h5(path, values=X, name="x", userblock_size=None, **options):
    with h5py.File(path, "a", userblock_size=userblock_size) as file:
        file.create_dataset(name, data=values, **options)


def make_onnx():
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(X, "w")])
    onnx.save(onnx.helper.make_model(graph), "f.onnx", save_as_external_data=True, location="w 1%.bin")


def make_zipped_zarr():
    make_zarr("inner", X, chunks=(64, 64))
    with zipfile.ZipFile("f.zip", "w") as archive:
        for name in os.listdir("inner"):
            archive.write(f"inner/{name}", name)


def convert(*words):
    return lambda: run("convert", "x.npy", *words)


PIXELS = sample((200, 300, 3), "u1")
FORMATS = {
    "x.npy[::-2,7:]": lambda: None,
    "f.npy": lambda: np.save("f", np.asfortranarray(X)),
    "f.raw@300x400xf32[5:]": lambda: X.tofile("f.raw"),
    "e.raw@0xf32": lambda: write("e.raw", ""),
    "p.raw@100x7xu3[3::9]": lambda: write("p.raw", X.tobytes()[:264]),
    "f.npz:b": lambda: np.savez("f", a=-X, b=X),
    "z.npz:b[1:]": lambda: np.savez_compressed("z", a=-X, b=X),
    "f.h5:x[:,::3]": lambda: make_h5("f.h5"),
    "z.h5": lambda: make_h5("z.h5", chunks=(32, 50), compression="gzip"),
    "s.h5": lambda: make_h5("s.h5", (X * 99).astype("i4"), chunks=(64, 64), scaleoffset=0),
    "u.h5": lambda: make_h5("u.h5", userblock_size=1 << 16),
    "f.nc:sst[lat=0..40]": lambda: climate.make("f.nc"),
    "c.nc:sst": lambda: climate.make("c.nc", form="NETCDF3_CLASSIC"),
    "f.safetensors:b": lambda: models.save_file("f.safetensors", {"a": -X, "b": X}),
    "m/model.safetensors.index.json:b": lambda: models.save_checkpoint("m", {"a": -X, "b": X}),
    "f.onnx:w": make_onnx,
    "f.tif[1]": lambda: tifffile.imwrite("f.tif", np.stack([X, -X]), compression="zlib", tile=(64, 64)),
    "f.png": lambda: Image.fromarray(PIXELS).save("f.png"),
    "f.jpg": lambda: Image.fromarray(PIXELS).save("f.jpg"),
    "f.csv": lambda: np.savetxt("f.csv", X, delimiter=","),
    "f.json": lambda: write("f.json", json.dumps(X.tolist())),
    "v2.zarr": lambda: make_zarr("v2.zarr", X, chunks=(64, 64)),
    "plain/[100:]": lambda: make_zarr("plain", np.tile(X, (10, 1)), chunks=(3000, 400), compressor=None),
    "v3.zarr[::7]": convert("-o", "v3.zarr", "--chunks", "50,90"),
    "g.zarr:a/x": convert("-o", "g.zarr:a/x"),
    "s.zarr": convert("-o", "s.zarr", "--chunks", "20,50", "--zarr-shards", "100,200"),
    "f.zip": make_zipped_zarr,
}


@pytest.mark.parametrize("ref", FORMATS)
def test_each_format_reads_as_the_local_file(web, ref):
    FORMATS[ref]()
    want = run("convert", ref).stdout
    for memory in "256M", "1M":
        assert run("convert", f"{web.url}/{ref}", "--mem", memory).stdout == want
    web.fault = lambda handler: handler.give_file(has_ranges=False)
    assert run("convert", f"{web.url}/{ref}").stdout == want


def test_files_that_others_wrote(web, shared):
    web.root = f"{shared}/corpus-formats"
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(web.root) for name in names
             if name.endswith((".gguf", ".pt", ".pth", ".ckpt"))]
    assert paths
    for path in paths:
        url = web.url + path[len(web.root):]
        assert run("info", url, "--stats", "--json", warns=True).stdout.replace(url.encode(),
                                                                                path.encode()) == \
            run("info", path, "--stats", "--json", warns=True).stdout


def test_where_a_url_ends(web):
    make_h5("a b@main.h5", name="g/x?")
    os.rename("x.npy", "x=1.npy")
    for ref in ("a b@main.h5:g/x?[1]", "a%20b@main.h5?k=a:b[0]#g/x?[1]", "a%20b@main.h5#:g/x?[1]",
                "x=1.npy[1]"):
        same(result("convert", f"{web.url}/{ref}"), X[1])
    assert {"/a%20b@main.h5", "/a%20b@main.h5?k=a:b[0]", "/x=1.npy"} == {item.path for item in web.requests}
    same(result("run-op", "-e", "a - b", f"a={web.url}/x=1.npy?v=1#[0]", f"b={web.url}/x=1.npy[1]"),
         X[0] - X[1])


def test_urls_that_differ_only_in_their_query(web):
    np.save("y", -X)
    web.fault = lambda handler: setattr(handler, "path", f"/{handler.path[-1]}.npy")
    same(result("run-op", "sub", f"{web.url}/get?id=x", f"{web.url}/get?id=y"), 2 * X)


def test_a_url_comes_before_a_local_path_of_its_spelling(web):
    os.makedirs(web.url)
    np.save(f"{web.url}/x", -X)
    same(result("convert", f"{web.url}/x.npy"), X)
    same(result("convert", f"./{web.url}/x.npy"), -X)


def test_info_fetches_only_headers(web):
    large = np.zeros((1000, 1000), "f4")
    models.save_checkpoint("m", {f"layer.{i}": large for i in range(8)}, 4)
    assert len(info(f"{web.url}/m/model.safetensors.index.json")) == 8
    assert len(web.requests) == 5 and web.sent < 5 * 16384  # the index and four headers
    for name in "l.npy", "l.h5", "l.npz", "l.tif", "l.zarr":
        run("run-op", "abs", "m/:layer.0", "-o", name)
        web.forget()
        assert info(f"{web.url}/{name}")[0]["shape"] == [1000, 1000]
        assert web.sent < 150000 and len(web.requests) <= 6, name


def test_a_slice_fetches_its_part(web):
    x = sample((2000, 2000))
    np.save("l", x)
    make_h5("l.h5", x, chunks=(100, 2000))
    for name in "l.npy", "l.h5":
        web.forget()
        same(result("convert", f"{web.url}/{name}[1000:1500]"), x[1000:1500])
        assert x.nbytes / 4 <= web.sent < 1.03 * x.nbytes / 4 and len(web.requests) < 12


@pytest.mark.slow
@pytest.mark.parametrize("name, words", [
    ("l.zarr", ["--chunks", "1,256"]), ("l.zarr", ["--chunks", "1,256", "--zarr-shards", "2,256"]),
    ("l.h5", ["--chunks", "1,32768"]), ("l.npy", [])])
def test_requests_run_side_by_side(web, name, words):
    x = sample((200, 32768 if "zarr" not in name else 256))
    np.save("source", x)
    run("convert", "source.npy", "-o", name, *words)
    web.latency = 0.1
    same(result("run-op", "max", f"{web.url}/{name}[::2,:256]", "--axis", 0, "--threads", 1),
         x[::2, :256].max(0))
    assert web.most_busy >= 16
    web.forget()
    same(result("run-op", "-e", "x[[190,5,100,50,150,20]]", f"x={web.url}/{name}"),
         x[[190, 5, 100, 50, 150, 20]])
    # Each lookup in HDF5's index waits for its node.
    assert web.most_busy >= (2 if name == "l.h5" else 4)


def test_neighbours_are_merged_and_a_stream_is_read_ahead(web):
    x = sample((2000, 1000))
    make_h5("l.h5", x, chunks=(1, 1000))
    # With several threads, what is merged depends on which asks first.
    for threads, most in (1, 50), (2, 1000):
        web.forget()
        same(result("convert", f"{web.url}/l.h5", "--threads", threads), x)
        assert len(web.requests) < most
    np.savez_compressed("l", x)
    web.forget()
    same(result("convert", f"{web.url}/l.npz"), x)
    assert len(web.requests) < 40 and web.sent < 1.05 * os.path.getsize("l.npz")


@pytest.mark.slow
@pytest.mark.plain
@pytest.mark.parametrize("name", ["l.npy", "l.zarr"])
def test_memory_keeps_to_the_limit(web, name):
    run("create", "uniform", "--shape", "200,512,512", "-o", name)
    least = peak_mib("run-op", "max", f"{web.url}/x.npy", "-o", "o.npy")
    assert peak_mib("run-op", "max", f"{web.url}/{name}", "--axis", 0, "--mem", "32M", "-o",
                    "o.npy") < least + 32
    same(np.load("o.npy"), result("run-op", "max", name, "--axis", 0))


@pytest.mark.parametrize("options", [{}, {"Content_Length": None}])
def test_a_server_without_ranges_is_read_once(web, options):
    web.fault = lambda handler: handler.give_file(has_ranges=False, **options)
    same(result("run-op", "-e", "x.T[::-1] + x[0, 0]", f"x={web.url}/x.npy", "--mem", "1M"),
         X.T[::-1] + X[0, 0])
    assert len(web.requests) == 1


FAULTS = {
    "drop": lambda handler: handler.give_file(cut=5000),
    "drop without ranges": lambda handler: handler.give_file(has_ranges=False, cut=handler.number * 200000),
    "hang up": lambda handler: setattr(handler, "close_connection", True) or True,
    "short range": lambda handler: handler.give_file(most=5000),
    "range ignored": lambda handler: handler.number > 1 and handler.give_file(has_ranges=False),
    "429": lambda handler: handler.answer(429, Retry_After="0"),
    "500": lambda handler: handler.answer(500, b"x" * 100000),
    "503": lambda handler: handler.answer(503),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_passing_faults_are_retried(web, fault):
    web.fault = lambda handler: handler.number in (1, 2, 4, 5) and FAULTS[fault](handler)
    same(result("convert", f"{web.url}/x.npy", env={"TNSR_RETRY_TIMEOUT": "20"}), X)
    assert len(web.requests) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.npy", "z.h5", "z.npz", "z.zarr", "z.tif", "z.csv"])
@pytest.mark.parametrize("fault, message", [
    ("503", "answers 503"), ("hang up", "the connection dropped"), ("403", "answers 403")])
def test_a_lasting_fault_is_named(web, name, fault, message):
    if name != "x.npy":
        run("convert", "x.npy", "-o", name, *["--compress", "gzip"] * (name != "z.csv"))
    act = FAULTS.get(fault, lambda handler: handler.answer(403))
    web.fault = lambda asked: ("/c/" in asked.path if "zarr" in name else asked.number > 1) and act(asked)
    fails(3, message, "convert", f"{web.url}/{name}", "-o", "out.npy", env={"TNSR_RETRY_TIMEOUT": "0.2"})


def test_mistakes(web):
    fails(3, "no.npy: the server answers 404", "info", f"{web.url}/no.npy")
    fails(3, "local files only", "info", f"{web.url}/*.npy")
    os.mkdir("d")
    fails(3, "HTTP cannot list", "info", f"{web.url}/d")
    fails(2, "does not write them", "convert", "x.npy", "-o", f"{web.url}/y.npy")
    fails(2, "no valid host", "info", "http://")
    fails(2, "bucket's name", "info", "s3:///x.npy")
    fails(2, "TNSR_RETRY_TIMEOUT", "info", f"{web.url}/x.npy", env={"TNSR_RETRY_TIMEOUT": "soon"})
    write("short.npy", read("x.npy")[:100000])
    fails(3, "truncated", "info", f"{web.url}/short.npy")
    make_h5("f.h5")
    fails(2, "local HDF5", "concat", "--virtual", f"{web.url}/f.h5", "f.h5", "-o", "v.h5")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        fails(3, "refused", "info", f"http://127.0.0.1:{unused.getsockname()[1]}/x.npy")
    web.fault = lambda handler: handler.answer(429, Retry_After="3600")
    fails(3, "too many requests", "info", f"{web.url}/x.npy")
    for place in "bytes 7-16390/480128", "lines":
        web.fault = lambda handler: handler.give_file(Content_Range=place)
        fails(3, "another range", "info", f"{web.url}/x.npy")


def test_a_file_that_changes_is_an_error(web):
    web.fault = lambda handler: handler.give_file(ETag=f'"{min(handler.number, 2)}"')
    fails(3, "changed while", "convert", f"{web.url}/x.npy", "-o", "out.npy")
    run("convert", "x.npy", "-o", "z.zarr")
    web.fault = lambda handler: "/c/" in handler.path and os.utime("z.zarr/zarr.json", (1, 1))
    fails(3, "changed while", "convert", f"{web.url}/z.zarr", "-o", "out.npy")


def test_zarr_groups_and_absent_chunks(web):
    climate.make("c.nc")
    for store, form in ("v2.zarr", "zarr2"), ("v3.zarr", "zarr"):
        run("convert", "c.nc", "--to", form, "-o", store)
        fails(3, "name an array", "info", f"{web.url}/{store}")
        fails(3, "no tensor named 'ssd'", "info", f"{web.url}/{store}:ssd")
        same(result("convert", f"{web.url}/{store}:sst[lat=0..40]"), result("convert", "c.nc:sst[lat=0..40]"))
    zarr.consolidate_metadata("v2.zarr")
    root = json.loads(read("v3.zarr/zarr.json"))
    write("v3.zarr/zarr.json",
          json.dumps({**root, "consolidated_metadata": {"kind": "inline", "metadata": {}}}))
    run("convert", "x.npy", "-o", "v3.zarr:in/100% x?#")
    for store in "v2.zarr", "v3.zarr":
        run("diff", f"{web.url}/{store}/", store)
    make_zarr("holes.zarr", X, chunks=(100, 400), fill_value=7)
    os.remove("holes.zarr/1.0")
    # A bucket that may not be listed refuses what it lacks.
    web.fault = lambda handler: handler.path.endswith(("zarr.json", ".zgroup")) and handler.answer(403)
    same(result("convert", f"{web.url}/holes.zarr"), zarr.open_array("holes.zarr", mode="r")[...])


def test_a_checkpoint_brings_its_other_files(web):
    models.save_checkpoint("m", {"a": X, "b": -X})
    run("run-op", "--each", "negative", f"{web.url}/m/model.safetensors.index.json?token=1", "-o", "out/")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors"]
    same(models.load_file("out/model.safetensors")[0]["b"], X)
    assert all(item.path.endswith("?token=1") for item in web.requests)


def credentials(server):
    return {item.headers.get(name) for item in server.requests for name in ("Authorization",
                                                                            "X-Key")} - {None}


def basic(user):
    return "Basic " + base64.b64encode(f"{user}:{SECRET}".encode()).decode()


def test_credentials_stay_with_their_host(web, other):
    url = f"{web.url}/x.npy"
    with Server(".") as same_host:
        for target in other, same_host:
            web.fault = lambda handler: handler.answer(302, Location=target.url + handler.path)
            write(".netrc", f"machine 127.0.0.1 login rc password {SECRET}")
            same(result("convert", url, "--header", f"X-Key: {SECRET}"), X)
            same(result("convert", url.replace("//", f"//me:{SECRET}@")), X)
            assert target.requests and not credentials(target)
    assert credentials(web) == {SECRET, basic("rc"), basic("me")}
    assert len(web.requests) == 4, "the redirect is remembered"
    fails(2, "for one host", "diff", url, f"{other.url}/x.npy", "--header", "X-Key: 1")
    web.forget()
    web.fault = lambda handler: "old" in handler.path and handler.answer(301, Location="/x.npy")
    same(result("convert", f"{web.url}/old", "--header", f"X-Key: {SECRET}"), X)
    assert all(item.headers["X-Key"] == SECRET for item in web.requests)


def test_redirects(web, other):
    web.fault = lambda handler: handler.answer(302, Location=f"{other.url}/x.npy?n={handler.number}")
    other.fault = lambda handler: handler.number > 1 and handler.path.endswith("=1") and handler.answer(403)
    same(result("convert", f"{web.url}/x.npy"), X)
    web.fault = lambda handler: handler.answer(302, Location=handler.path)
    fails(3, "too many times", "info", f"{web.url}/x.npy")
    web.fault = lambda handler: handler.answer(302, Location=f"file://{os.getcwd()}/x.npy")
    fails(3, "not HTTP", "info", f"{web.url}/x.npy")


def test_secrets_are_never_printed(web):
    def url(name, rest=""):
        return f"{web.url.replace('//', f'//me:{SECRET}@')}/{name}?sig={SECRET}{rest}"

    header = "--header", f"X-Key: {SECRET}"
    for code, *words in [
            (0, "info", url("x.npy"), "--json", "-v", *header), (0, "info", url("x.npy")),
            (0, "run-op", "negative", url("x.npy"), "--explain"),
            (1, "diff", url("x.npy", "#[0]"), "x.npy[1]"),
            (0, "convert", url("x.npy"), "-o", "out.h5"), (3, "info", url("no.npy"), *header),
            (2, "info", url("x.npy", "#[9999]")), (2, "run-op", "-e", "x", url("x.npy")), (2, url("x.npy")),
            (2, "devices", url("x.npy")), (2, "convert", "x.npy", "-o", url("y.npy")),
            (2, "info", url("x.npy"), "--header", SECRET), (2, "info", f"http://me:a/{SECRET}@127.0.0.1/x")]:
        done = run(*words, code=code, warns=True)
        assert SECRET.encode() not in done.stdout + done.stderr, words
    assert SECRET.encode() not in read("out.h5")
    web.fault = lambda handler: handler.answer(403, f"<Code>Denied</Code>{handler.headers}".encode())
    keys = {"AWS_ENDPOINT_URL": web.url, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key",
            "AWS_SESSION_TOKEN": SECRET}
    assert SECRET not in fails(3, "403 (Denied)", "info", "s3://bucket/x.npy", env=keys).text
    assert web.requests[-1].headers["x-amz-security-token"] == SECRET


def test_a_bucket_in_another_region(web):
    os.mkdir("bucket")
    np.save("bucket/x", X)
    web.fault = lambda handler: ("/eu-west-3/s3/" not in handler.headers["Authorization"] and
                                 handler.answer(400, x_amz_bucket_region="eu-west-3"))
    keys = {"AWS_ENDPOINT_URL": web.url + "/", "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    same(result("convert", "s3://bucket/x.npy", env=keys), X)
    fails(3, "cannot be signed", "convert", "s3://bucket/other/../x.npy", env=keys)


def test_links_stay_beside_their_file(web, other):
    os.makedirs("served/in")
    for path in "served/in/near.h5", "served/above.h5", "local.h5":
        make_h5(path, chunks=(50, 400))
    X.tofile("served/in/raw")
    places = {"near": "./near.h5", "moved": "/gone/near.h5", "above": "../above.h5", "here": "local.h5",
              "local": os.path.abspath("local.h5"), "url": f"{other.url}/local.h5"}
    with h5py.File("served/in/f.h5", "w") as file:
        for name, place in places.items():
            file[f"link-{name}"] = h5py.ExternalLink(place, "x")
            layout = h5py.VirtualLayout(X.shape, X.dtype)
            layout[...] = h5py.VirtualSource(place, "x", X.shape)
            file.create_virtual_dataset(f"virtual-{name}", layout)
        file.create_dataset("raw", X.shape, X.dtype,
                            external=[(os.path.abspath("served/in/raw"), 0, X.nbytes)])
    web.root = os.path.abspath("served")
    for name in places:
        for ref in f"{web.url}/in/f.h5:link-{name}", f"{web.url}/in/f.h5:virtual-{name}":
            if name in ("near", "moved"):
                same(result("convert", ref), X)
            else:
                fails(3, name, "convert", ref, "--follow-external")
    fails(3, "external storage", "convert", f"{web.url}/in/f.h5:raw", "--follow-external")
    for place in "../../local.h5", os.path.abspath("local.h5"), f"{other.url}/local.h5", "%2e%2e/above.h5":
        write("served/in/m.index.json", json.dumps({"weight_map": {"x": place}}))
        run("info", f"{web.url}/in/m.index.json", code=3)
    assert all(item.path.startswith("/in/") and ".." not in item.path for item in web.requests)
    # A local file's reach no URL, not even one that the command has.
    shutil.copy("served/in/f.h5", "served/f.h5")
    os.remove("local.h5")
    fails(3, "virtual source", "diff", "served/f.h5:virtual-url", f"{other.url}/x.npy")
    assert {item.path for item in other.requests} <= {"/x.npy"}


@pytest.mark.parametrize("code", [401, 403, 404])
def test_a_listed_array_that_cannot_be_had_is_an_error(web, code):
    run("run-op", "-e", '{"a": [1], "b": [2]}', "--to", "zarr2", "-o", "g.zarr")
    zarr.consolidate_metadata("g.zarr")
    web.fault = lambda handler: "/b/" in handler.path and handler.answer(code)
    fails(3, "g.zarr/b", "convert", f"{web.url}/g.zarr", "-o", "o.h5")


def test_compressed_responses_and_odd_ranges(web):
    write("x.bin", data := X.tobytes())
    ref = f"{web.url}/x.bin@f32"
    web.fault = lambda handler: handler.answer(200, gzip.compress(data), Content_Encoding="gzip")
    fails(3, "curl --compressed", "convert", ref)
    assert web.requests[-1].headers["Accept-Encoding"] == "identity"
    web.fault = lambda handler: handler.answer(416, Content_Range=f"bytes */{len(data)}")
    fails(3, "416", "convert", ref)
    np.save("small", [1, 2, 3])
    web.fault = lambda handler: handler.give_file(Content_Range="bytes 0-151/*")
    same(result("convert", f"{web.url}/small.npy"), [1, 2, 3])
    web.fault = lambda handler: handler.answer(503, Retry_After="3600")
    fails(3, "3600", "convert", ref)


def test_a_bucket_that_may_not_be_listed(web):
    os.mkdir("bucket")
    np.save("bucket/wrf_00:00:00.npy", X)
    make_zarr("bucket/a.zarr", X)
    if os.path.exists("bucket/a.zarr/.zattrs"):
        os.remove("bucket/a.zarr/.zattrs")
    web.fault = lambda handler: (not os.path.isfile(urllib.parse.unquote(handler.path[1:])) and
                                 handler.answer(403))
    for key in "wrf_00:00:00.npy", "a.zarr":
        same(result("convert", "s3://bucket/" + key, env={"AWS_ENDPOINT_URL": web.url}), X)
