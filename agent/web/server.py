"""The read-only HTTP server: the pages, /api/status, /metrics and /healthz."""

import io
import ipaddress
import re
import socket
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec

from agent.config.display import Http
from agent.model.queries import DaemonQueries
from agent.system.socket_server import Server

_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[^ ?]*)(?:\?(\S*))? HTTP/1\.[01]")
_HTML = "text/html; charset=utf-8"


class _Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK

    def head(self) -> bytes:
        return (
            f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\n"
            f"Content-Type: {self.content_type}\r\n"
            f"Content-Length: {len(self.body)}\r\n"
            "Allow: GET, HEAD\r\n"
            "Cache-Control: no-store\r\n"
            "X-Content-Type-Options: nosniff\r\n"
            "Connection: close\r\n\r\n"
        ).encode()


class HttpServer:
    """Serves from its own thread until closed. Raises OSError if it cannot listen."""

    def __init__(self, settings: Http, queries: DaemonQueries) -> None:
        self._queries = queries
        host = settings.address[0]
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(settings.address, family=family)
        self._on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        names = ["localhost", host, *settings.hosts]
        if not self._on_loopback:
            names += [socket.gethostname(), f"{socket.gethostname().partition('.')[0]}.local"]
        self._names = {name.strip("[]").lower() for name in names}
        too_long = _Reply(b"", status=HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE).head()
        self._server = Server(listener, b"\r\n\r\n", self._answer, too_long)

    def close(self) -> None:
        self._server.close()

    def _answer(self, request: bytes) -> bytes:
        try:
            reply = self._reply(request)
        except TimeoutError:
            reply = _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The main loop does not answer.")
        return reply.head() + (b"" if request.startswith(b"HEAD ") else reply.body)

    def _reply(self, request: bytes) -> _Reply:
        first, _, rest = request.partition(b"\r\n")
        line = _REQUEST_LINE.fullmatch(first)
        try:
            hosts = parse_headers(io.BytesIO(rest)).get_all("Host", [])
        except HTTPException:
            hosts = []
        if line is None or len(hosts) != 1:
            return _refusal(HTTPStatus.BAD_REQUEST, "This is not an HTTP request with one Host.")
        if not self._expects(hosts[0]):
            fix = "To reach the page by this name, add it to http.hosts in the site file."
            return _refusal(HTTPStatus.FORBIDDEN, f"Unexpected Host header. {fix}")
        method, path, query = (part.decode(errors="replace") for part in line.groups(b""))
        if method not in ("GET", "HEAD"):
            return _refusal(HTTPStatus.METHOD_NOT_ALLOWED, "This server is read-only.")
        return self._get(path, dict(parse_qsl(query)))

    def _expects(self, host: str) -> bool:
        """A web page can point its own name at this computer, and so read what is served here."""
        name = re.sub(r":\d+$", "", host.strip()).strip("[]").removesuffix(".").lower()
        if name in self._names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self._on_loopback
        except ValueError:
            return False

    def _get(self, path: str, query: dict[str, str]) -> _Reply:
        # Jinja2 and prometheus-client take about 2 MB each, so each waits for its first use.
        match path:
            case "/":
                from agent.render.pages import status_page

                return _Reply(status_page(self._queries.status(), query).encode(), _HTML)
            case "/device":
                from agent.render.pages import device_page

                detail = self._queries.detail(query.get("name", ""))
                page = device_page(self._queries.status(), detail).encode()
                return _Reply(page, _HTML, HTTPStatus.OK if detail else HTTPStatus.NOT_FOUND)
            case "/metrics":
                from agent.render.metrics import CONTENT_TYPE, metrics

                return _Reply(metrics(self._queries.status(), self._server.dropped), CONTENT_TYPE)
            case "/api/status":
                return _Reply(msgspec.json.encode(self._queries.status()), "application/json")
            case "/healthz":
                self._queries.status()
                return _Reply(b"ok\n")
        return _refusal(HTTPStatus.NOT_FOUND, "Try /, /api/status, /metrics or /healthz.")


def _refusal(status: HTTPStatus, text: str) -> _Reply:
    return _Reply(f"{text}\n".encode(), status=status)
