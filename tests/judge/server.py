"""A small HTTP server on the loopback address, which can be made slow or faulty."""
import http.server
import os
import re
import threading
import time
import urllib.parse


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *words):
        pass

    def answer(self, code, body=b"", cut=None, **headers):
        """Where `cut` is given, the connection drops after that many bytes."""
        # Counted first, as a test may look as soon as tnsr has its answer.
        self.record.sent = len(body[:cut])
        self.send_response(code)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.close_connection = cut is not None or headers.get("Content_Length", 0) is None
        self.wfile.write(body[:cut])
        return True

    def give_file(self, has_ranges=True, most=None, **options):
        path = os.path.join(self.server.root, urllib.parse.unquote(self.path.split("?")[0][1:]))
        if os.path.isdir(path):
            return self.answer(403) if path.endswith("/") else self.answer(301, Location=self.path + "/")
        if not os.path.exists(path):
            return self.answer(404)
        status = os.stat(path)
        options = {"ETag": f'"{status.st_mtime_ns}-{status.st_size}"', **options}
        asked = has_ranges and re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", ""))
        with open(path, "rb") as file:
            if not asked:
                return self.answer(200, file.read(), **options)
            first = int(asked[1]) if asked[1] else max(status.st_size - int(asked[2]), 0)
            file.seek(first)
            body = file.read(int(asked[2]) + 1 - first if asked[1] else -1)[:most]
        if not body:
            return self.answer(416, Content_Range=f"bytes */{status.st_size}")
        place = f"bytes {first}-{first + len(body) - 1}/{status.st_size}"
        return self.answer(206, body, **{"Content_Range": place, **options})

    def do_GET(self):
        server, self.record = self.server, Request(self.path, self.headers)
        with server.lock:
            server.requests.append(self.record)
            self.number = len(server.requests)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(server.latency)
        with server.lock:
            server.busy -= 1
        server.fault(self) or self.give_file()


class Request:
    def __init__(self, path, headers):
        self.path, self.headers, self.sent = path, headers, 0


class Server(http.server.ThreadingHTTPServer):
    """`fault` sees each request first, and returns true if it has answered."""
    request_queue_size = 256
    block_on_close = False

    def __init__(self, root, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.root, self.url = os.path.abspath(root), f"http://{host}:{self.server_port}"
        self.lock, self.latency, self.fault = threading.Lock(), 0, lambda handler: False
        self.forget()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def forget(self):
        self.requests, self.busy, self.most_busy = [], 0, 0

    @property
    def sent(self):
        return sum(request.sent for request in self.requests)

    def handle_error(self, request, address):
        """tnsr hangs up on what it no longer needs."""

    def __exit__(self, *cause):
        self.shutdown()
        self.server_close()
