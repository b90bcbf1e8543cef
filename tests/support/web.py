"""A web server on loopback that records what it is asked, and misbehaves on demand."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    port: int
    """The client's, which tells one connection from another."""
    body: bytes

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.target).path)


@dataclass
class Reply:
    """The connection is closed after a body that has no Content-Length, or another length."""

    status: int
    body: bytes | Iterable[bytes] = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, status: int, body: bytes = b"", **headers: str) -> "Reply":
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return cls(status, body, {"content-length": str(len(body))} | named)


def page(html: str) -> Reply:
    return Reply.of(200, html.encode(), content_type="text/html")


@dataclass
class Site:
    root: Path
    url: str = ""
    has_ranges: bool = True
    validators: tuple[str, ...] = ("etag", "last-modified")
    obeys_conditions: bool = True
    meddle: Callable[[Request, Reply], Reply | None] = lambda request, reply: None
    """Sees each sound reply before it is sent, and may return another."""
    requests: list[Request] = field(default_factory=list)
    sent: int = 0

    @property
    def paths(self) -> list[str]:
        return [request.path for request in self.requests]

    def reply_to(self, request: Request) -> Reply:
        path = self.root / request.path.lstrip("/")
        if ".." in path.parts or not path.exists():
            return Reply.of(404)
        if path.is_file():
            return self._file(path, request)
        if not request.path.endswith("/"):
            return Reply.of(301, location=quote(request.path) + "/")
        names = sorted(quote(child.name) + "/" * child.is_dir() for child in path.iterdir())
        links = "".join(f'<a href="{name}">cut..&gt;</a>\n' for name in ["../", "?C=M", *names])
        return page(f"<html><title>Index of here</title><body>{links}</body></html>")

    def _file(self, path: Path, request: Request) -> Reply:
        stat = path.stat()
        names = {
            "etag": f'"{stat.st_mtime_ns}"',
            "last-modified": formatdate(stat.st_mtime, usegmt=True),
        }
        conditions = {"If-Match": names["etag"], "If-Unmodified-Since": names["last-modified"]}
        fails = any(request.headers.get(name, it) != it for name, it in conditions.items())
        if fails and self.obeys_conditions:
            return Reply.of(412)
        headers = {name: names[name] for name in self.validators}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if not asked or not self.has_ranges:
            return Reply.of(200, path.read_bytes(), **headers)
        first, last = int(asked[1]), min(int(asked[2]), stat.st_size - 1)
        if first > last:
            return Reply.of(416, content_range=f"bytes */{stat.st_size}")
        with path.open("rb") as file:
            file.seek(first)
            body = file.read(last - first + 1)
        return Reply.of(206, body, content_range=f"bytes {first}-{last}/{stat.st_size}", **headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Server"

    def do_GET(self) -> None:
        site = self.server.site
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, self.client_address[1], body)
        site.requests.append(request)
        reply = site.reply_to(request)
        reply = site.meddle(request, reply) or reply
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        length = 0
        for piece in [reply.body] if isinstance(reply.body, bytes) else reply.body:
            length += len(piece)
            site.sent += len(piece)
            self.wfile.write(piece)
        self.close_connection = reply.headers.get("content-length") != str(length)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    site: Site

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up on replies that they refuse."""


@contextmanager
def serving(root: Path, host: str = "127.0.0.1") -> Iterator[Site]:
    with _Server((host, 0), _Handler) as server:
        server.site = Site(root, f"http://{host}:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.site
        finally:
            server.shutdown()
