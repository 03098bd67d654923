"""A read-only HTTP server for a fixed table of paths."""

import io
import ipaddress
import re
import socket
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from typing import NamedTuple
from urllib.parse import parse_qsl

from agent.config.display import Http
from agent.system.socket_server import Server

_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[^ ?]*)(?:\?(\S*))? HTTP/1\.[01]")
HTML = "text/html; charset=utf-8"
JSON = "application/json"


class BadQuery(Exception):
    """Raised by a route, with a sentence that says what to write instead."""


class Request(NamedTuple):
    query: Mapping[str, str]
    dropped_clients: int
    """How many clients this server has cut off so far."""


class Response(NamedTuple):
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


Routes = Mapping[str, Callable[[Request], Response]]
"""The function that answers each path.

A route runs on the server's thread. It may raise BadQuery for a 400, and TimeoutError for a 503.
"""


class HttpServer:
    """Serves from its own thread until closed. Raises OSError if it cannot listen."""

    def __init__(self, settings: Http, routes: Routes) -> None:
        self._routes = routes
        host = settings.address[0]
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(settings.address, family=family)
        self._on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        names = ["localhost", host, *settings.hosts]
        if not self._on_loopback:
            names += [socket.gethostname(), f"{socket.gethostname().partition('.')[0]}.local"]
        self._names = {name.strip("[]").lower() for name in names}
        too_long = Response(b"", status=HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE).head()
        self._server = Server(listener, b"\r\n\r\n", self._answer, too_long)
        self._server.start()

    def close(self) -> None:
        self._server.close()

    def _answer(self, request: bytes) -> bytes:
        """The bytes to send back for the bytes of a request."""
        try:
            reply = self._reply(request)
        except BadQuery as error:
            reply = _refusal(HTTPStatus.BAD_REQUEST, str(error))
        except TimeoutError:
            reply = _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The main loop does not answer.")
        return reply.head() + (b"" if request.startswith(b"HEAD ") else reply.body)

    def _reply(self, request: bytes) -> Response:
        """Check the request line and the Host header, and call the path's route."""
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
        if path not in self._routes:
            return _refusal(HTTPStatus.NOT_FOUND, f"The paths are {', '.join(self._routes)}.")
        return self._routes[path](Request(dict(parse_qsl(query)), self._server.dropped))

    def _expects(self, host: str) -> bool:
        """Whether a Host header names this computer.

        This guards against DNS rebinding, where a web site points its own name at this computer.
        """
        name = re.sub(r":\d+$", "", host.strip()).strip("[]").removesuffix(".").lower()
        if name in self._names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self._on_loopback
        except ValueError:
            return False


def _refusal(status: HTTPStatus, text: str) -> Response:
    return Response(f"{text}\n".encode(), status=status)
