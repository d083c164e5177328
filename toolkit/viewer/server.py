"""Serves the page and one asset on the loopback interface."""

import contextlib
import os
import secrets
import socketserver
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from exporters.asset import AssetError
from toolkit.errors import ToolkitError
from toolkit.viewer.source import GlbCache

LOOPBACK = "127.0.0.1"
_PACKAGE_DIRECTORY = Path(__file__).parent
# Not `mimetypes`: on Windows it reads the registry, which often calls .js plain text.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # The browser itself then stops the page from reaching any other host.
    "Content-Security-Policy": "default-src 'self'; connect-src 'self' blob:; img-src blob: data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextlib.contextmanager
def serving(path: str | os.PathLike[str], *, port: int = 0, splat_axes: str | None = None) -> Iterator[str]:
    """Serve an asset file until the block exits, and yield the page's URL.

    Args:
        port: On 127.0.0.1; 0 selects a free one.
        splat_axes: As for `read_asset`.

    Raises:
        AssetError: The file cannot be read.
        ToolkitError: The file has too many splats, or the port is unavailable.
    """
    source = GlbCache(Path(path), splat_axes)
    try:
        server = _Server(port, source)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ToolkitError(f"cannot listen on port {port}: {cause}; choose another, or omit --port") from error
    with server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.1}, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}/{server.token}/"
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    """Not http.server's, which makes a DNS query for its own name."""

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # on Windows it would let two servers share a port
    request_queue_size = 32  # a browser requests all the modules at once

    def __init__(self, port: int, source: GlbCache) -> None:
        self.source = source
        # Other users of this machine, and other sites in the browser, can find the port but not this.
        self.token = secrets.token_hex(12)
        files = [*(_PACKAGE_DIRECTORY / "page").iterdir(), _PACKAGE_DIRECTORY / "vendor" / "three.min.js"]
        self.files = {file.name: file for file in files if file.suffix in _CONTENT_TYPES}
        super().__init__((LOOPBACK, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a tab closed in mid-load
            super().handle()

    def do_GET(self) -> None:
        token, slash, name = self.path.partition("?")[0].removeprefix("/").partition("/")
        file = self.server.files.get(name or "index.html")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._send_response(HTTPStatus.NOT_FOUND, b"Open the full URL that toolkit view printed.")
        elif not slash:
            self._send_response(HTTPStatus.FOUND, b"", headers={"Location": f"/{self.server.token}/"})
        elif name == "asset.glb":
            self._send_asset()
        elif file is None:
            self._send_response(HTTPStatus.NOT_FOUND, b"The viewer has no such file.")
        else:
            self._send_response(HTTPStatus.OK, file.read_bytes(), f"{_CONTENT_TYPES[file.suffix]}; charset=utf-8")

    def _send_asset(self) -> None:
        source = self.server.source
        try:
            glb, lod_count = source.get_glb(int(parse_qs(urlsplit(self.path).query).get("lod", ["0"])[0]))
        except (AssetError, ToolkitError, OSError, ValueError) as error:
            self._send_response(HTTPStatus.UNPROCESSABLE_ENTITY, str(error).encode(errors="replace"))
        else:
            name = quote(source.display_name, errors="replace")
            self._send_response(
                HTTPStatus.OK, glb, "model/gltf-binary", {"X-Avatar-Name": name, "X-Lod-Count": str(lod_count)}
            )

    def _send_response(
        self,
        status: HTTPStatus,
        body: bytes,
        content_type: str = "text/plain; charset=utf-8",
        headers: dict[str, str] | None = None,
    ) -> None:
        self.send_response(status)
        for name, value in (
            _HEADERS | {"Content-Type": content_type, "Content-Length": len(body)} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Suppress request logging."""
