"""A web server on loopback that can misbehave."""

import gzip
import hashlib
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


class Handler(SimpleHTTPRequestHandler):
    """A fault is the name of a `reply_` method, a status, or a function of the handler and data."""

    def do_GET(self):
        file = self.locate()
        self.server.requests.append((self.path, self.headers.get("Range")))
        self.server.logins.add(self.headers.get("Authorization"))
        with suppress(ConnectionError):
            if self.path in self.server.pages:
                self.misbehave(self.server.pages[self.path], b"")
            elif file.is_file():
                is_victim = self.server.faults and self.path.endswith(self.server.victim)
                fault = self.server.faults.pop(0) if is_victim else "none"
                self.misbehave(fault, file.read_bytes())
            else:
                super().do_GET()

    def do_HEAD(self):
        file = self.locate()
        if not self.server.knows_head:
            self.send_error(501)
        elif file.is_file():
            self.send(b"", length=file.stat().st_size)
        else:
            super().do_HEAD()

    def send_error(self, code, *details):
        super().send_error(self.server.absent if code == 404 else code, *details)

    def locate(self):
        self.path = urlsplit(self.path).path  # a proxy is asked for the whole URL
        self.file = Path(self.translate_path(self.path.removeprefix("/moved")))
        return self.file

    def misbehave(self, fault, data):
        if callable(fault):
            fault(self, data)
        elif isinstance(fault, bytes):
            self.send(fault)
        elif fault.isdecimal():
            self.send(b"no", int(fault))
        else:
            getattr(self, f"reply_{fault}")(data)

    def validators(self):
        if not self.file.is_file() or not self.server.validator:
            return {}
        if self.server.validator == "ETag":
            digest = hashlib.md5(self.file.read_bytes() + self.server.etag_salt).hexdigest()
            return {"ETag": f'"{digest}"'}
        return {"Last-Modified": self.date_time_string(self.file.stat().st_mtime)}

    def send(self, data, status=200, length=None, **headers):
        self.send_response(status)
        headers = {"Content_Length": length or len(data), **self.validators(), **headers}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def reply_none(self, data, most=None):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if self.headers.get("If-Range") not in (None, *self.validators().values()):
            start = 0
        extent = {"Content_Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        self.send(data[start:][:most], 206 if start else 200, len(data) - start, **extent)

    def reply_trickle(self, data):
        """An eighth of the file from where it is asked for, and then the link drops."""
        self.reply_none(data, len(data) // 8)

    def reply_whole(self, data):
        self.send(data)

    def reply_cut(self, data):
        self.send(data[: len(data) // 2], length=len(data))

    def reply_unmeasured(self, data):
        """Cut short, with no Content-Length to show it."""
        self.send_response(200)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2])

    def reply_stall(self, data):
        self.reply_cut(data)
        self.server.stalling.set()
        self.server.closing.wait(60)

    def reply_held(self, data):
        """Half of the file, and the rest once the test sets `releasing`."""
        self.reply_cut(data)
        self.server.stalling.set()
        self.server.releasing.wait(60)
        self.wfile.write(data[len(data) // 2 :])

    def reply_flip(self, data):
        self.send(data[:-20] + bytes([data[-20] ^ 1]) + data[-19:])

    def reply_misnamed(self, data):
        self.send(data.replace(b"primary.xml", b"primbry.xml"))

    def reply_login(self, _data):
        self.send(b'<!DOCTYPE html><html><body><form><input type="password"></form></body></html>')

    def reply_endless(self, data):
        self.send(data, length=1 << 40)
        for _ in range(64):
            self.wfile.write(bytes(1 << 20))

    def reply_encoded(self, data):
        self.send(gzip.compress(data), Content_Encoding="gzip")

    def reply_labelled(self, data):
        self.send(data, Content_Encoding="gzip")

    def reply_redirect(self, _data):
        self.send(b"", 302, Location=f"/moved{self.path}")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=directory))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = []  # what to do, in turn, with requests for files whose names end in `victim`
        self.victim = ".rpm"
        self.pages = {}  # a fault or a page's bytes, for every request of a path
        self.validator = "Last-Modified"  # or "ETag", or none
        self.etag_salt = b""  # changes every ETag, as uploading the same bytes again may
        self.absent = 404  # the answer for a file that is not there
        self.knows_head = True
        self.requests = []  # the path and Range of each GET
        self.logins = set()
        self.stalling = threading.Event()
        self.releasing = threading.Event()
        self.closing = threading.Event()

    def ranges(self, suffix):
        """The Range of each GET for a path with this suffix."""
        return [extent for path, extent in self.requests if path.endswith(suffix)]


@contextmanager
def serve(directory):
    with Server(directory) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.releasing.set()
            server.shutdown()
