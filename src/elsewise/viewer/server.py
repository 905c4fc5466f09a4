"""The server. It only reads, and only for its own page on this machine."""

import re
import secrets
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

from elsewise.core.errors import InputError
from elsewise.viewer.replies import Reply, refusal
from elsewise.viewer.routes import Routes

LOOPBACK = "127.0.0.1"
# Any port, since an SSH tunnel may end on another. It is the name that gives away a site that points to loopback.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer(ThreadingTCPServer):
    """Listens as soon as it is made, and answers from `serve_forever` on."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There, it would let two servers share a port.
    request_queue_size = 64

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.routes, self.token = Routes(folder), secrets.token_urlsafe(24)
        try:
            super().__init__((LOOPBACK, port or 0), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on that port ({error.strerror}). Give another --port, or none.") from None
        self.address = f"http://{LOOPBACK}:{self.server_address[1]}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A page drops the requests that it no longer needs.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Any method but GET is refused by the base class."""

    server: Viewer
    timeout = 60

    def do_GET(self) -> None:
        reply = self._reply()
        self.send_response(reply.status)
        for name, value in (_HEADERS | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the token and the users' searches out of logs."""

    def _reply(self) -> Reply:
        if not self._is_from_own_page():
            return refusal(HTTPStatus.FORBIDDEN, "The viewer answers no other site. Paste its address into a new tab.")
        path, _, query = self.path.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        if not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            return refusal(HTTPStatus.FORBIDDEN, "Open the whole address that `elsewise view` printed.")
        return self.server.routes.reply(unquote(name, errors="surrogateescape"), dict(parse_qsl(query)))

    def _is_from_own_page(self) -> bool:
        host = self.headers.get("Host", "")
        return (
            _OWN_HOST.fullmatch(host) is not None
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        )
