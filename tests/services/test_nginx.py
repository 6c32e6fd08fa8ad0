"""HTTP and HTTPS, from nginx."""
import http.client
import os
import subprocess
import time

import h5py
import numpy as np
import pytest
import zarr
from support import fails, info, result, same, sample

X = sample((40, 200, 300))
SETTINGS = """
daemon off; master_process off; user root; pid pid; error_log stderr;
events {}
http {
    log_format sizes '$server_port $request_uri $body_bytes_sent $http_authorization';
    access_log requests sizes;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    root files;
    ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    server {
        listen 127.0.0.1:8001; listen 127.0.0.1:8002 ssl; listen 127.0.0.2:8002 ssl;
        location = /status { stub_status; access_log off; }
        location /whole/ { alias files/; max_ranges 0; }
        location /private/ { alias files/; auth_basic on; auth_basic_user_file users; }
        location /down/ { return 302 http://127.0.0.1:8001/x.npy; }
        location /up/ { return 302 https://127.0.0.1:8002/x.npy; }
    }
}
"""
PLAIN, SECURE = "http://127.0.0.1:8001", "https://127.0.0.1:8002"


@pytest.fixture(scope="module")
def folder(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    (folder / "files").mkdir()
    np.save(folder / "files/x.npy", X)
    with h5py.File(folder / "files/é x.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(1, 100, 100), compression="gzip")
    group = zarr.open_group(str(folder / "files/g.zarr"), mode="w")
    group.array("x", X, chunks=(1, 100, 100))
    zarr.consolidate_metadata(str(folder / "files/g.zarr"))
    (folder / "nginx.conf").write_text(SETTINGS)
    (folder / "users").write_text("me:{PLAIN}word\n")
    subprocess.run("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -days 2 "
                   "-subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(), cwd=folder, check=True)
    start(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], "test -s pid", folder)
    return folder


def wait_until_idle():
    """nginx logs a request after it has answered, but before it lets the connection go."""
    deadline, asker = time.time() + 60, http.client.HTTPConnection("127.0.0.1", 8001)
    while True:
        asker.request("GET", "/status")
        if asker.getresponse().read().startswith(b"Active connections: 1 "):
            return asker.close()
        assert time.time() < deadline
        time.sleep(0.01)


@pytest.fixture
def requests(folder, monkeypatch):
    def logged():
        wait_until_idle()
        return [line.split(maxsplit=3) for line in (folder / "requests").read_text().splitlines()]

    monkeypatch.setenv("CURL_CA_BUNDLE", str(folder / "certificate.pem"))
    wait_until_idle()
    os.truncate(folder / "requests", 0)
    return logged


@pytest.mark.parametrize("root", [PLAIN, SECURE, SECURE + "/whole"])
@pytest.mark.parametrize("name", ["x.npy", "é x.h5", "g.zarr", "g.zarr/x/"])
def test_reading(requests, root, name):
    same(result("convert", f"{root}/{name}"), X)
    same(result("convert", f"{root}/{name}[3::9,150:]"), X[3::9, 150:])


def test_info_is_one_small_request(requests):
    assert info(f"{SECURE}/x.npy")[0]["shape"] == list(X.shape)
    assert [size for _, _, size, _ in requests()] == ["16384"]


def test_certificates_are_checked(requests):
    fails(3, "certificate cannot be verified", "info", f"{SECURE}/x.npy", env={"CURL_CA_BUNDLE": ""})
    fails(3, "certificate cannot be verified", "info", "https://127.0.0.2:8002/x.npy")
    fails(3, "from HTTPS to a URL without it", "info", f"{SECURE}/down/x.npy")
    assert {path for _, path, _, _ in requests()} == {"/down/x.npy"}


def test_passwords(requests):
    fails(3, "401", "info", f"{SECURE}/private/x.npy")
    same(result("convert", f"{SECURE}/private/x.npy", "--header", "Authorization: Basic bWU6d29yZA=="), X)
    with open(".netrc", "w") as file:
        file.write("machine 127.0.0.1 login me password word\n")
    same(result("convert", f"{SECURE}/private/g.zarr:x"), X)
    same(result("convert", f"{PLAIN}/up/x.npy", "--header", "Authorization: Bearer 1"), X)
    assert {port for port, _, _, sent in requests() if "Bearer" in sent} == {"8001"}
