"""An HTTP server for a fixed table of paths."""

import io
import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from agent.config.display import ANSWER_PATH, Http
from agent.system.socket_server import Server

_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[^ ?]*)(?:\?(\S*))? HTTP/1\.[01]")
HTML = "text/html; charset=utf-8"
JSON = "application/json"
MAX_SLOW = 8
"""The most requests for a SlowRoute that are answered at once."""


class BadQuery(Exception):
    """Raised by a route, with a sentence that says what to write instead."""


class Request(NamedTuple):
    query: Mapping[str, str]
    """The keys of the query or, in a POST, of the form."""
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
            "Referrer-Policy: no-referrer\r\n"
            "Connection: close\r\n\r\n"
        ).encode()

    def encode(self, method: str) -> bytes:
        return self.head() + (b"" if method == "HEAD" else self.body)


Route = Callable[[Request], Response]
"""It runs on the server's thread. It may raise BadQuery for a 400, and TimeoutError for a 503."""


class SlowRoute(NamedTuple):
    """A route that waits for another computer, and so runs on a thread of its own."""

    route: Route


Routes = Mapping[str, Route | SlowRoute]
"""What answers each path. A key that begins with `POST ` takes a form."""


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
        self._public_name = urlsplit(settings.url or "").hostname
        self._slow_places = threading.Semaphore(MAX_SLOW)
        too_long = Response(b"", status=HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE).head()
        self._server = Server(listener, self._answer, too_long)
        self._server.start()

    def close(self) -> None:
        self._server.close()

    def _answer(self, received: bytes) -> bytes | Future[bytes] | None:
        """The bytes to send back for those of a request, or None while that is incomplete."""
        head, ended, body = received.partition(b"\r\n\r\n")
        if not ended:
            return None
        first, _, rest = head.partition(b"\r\n")
        line = _REQUEST_LINE.fullmatch(first)
        try:
            headers = parse_headers(io.BytesIO(rest))
            (host,), length = headers.get_all("Host", []), int(headers.get("Content-Length", 0))
        except (HTTPException, ValueError):
            line = None
        if line is None:
            text = "This is not an HTTP request with one Host."
            return _refusal(HTTPStatus.BAD_REQUEST, text).encode("GET")
        method, path, query = (part.decode(errors="replace") for part in line.groups(b""))
        route = self._route(method, path, host)
        if isinstance(route, Response):
            return route.encode(method)
        if method == "POST":
            if len(body) < length:
                return None
            query = body[:length].decode(errors="replace")
        request = Request(dict(parse_qsl(query)), self._server.dropped)
        if isinstance(route, SlowRoute):
            return self._in_a_thread(lambda: _call(route.route, request).encode(method))
        return _call(route, request).encode(method)

    def _route(self, method: str, path: str, host: str) -> Route | SlowRoute | Response:
        """The route for a request, or else the refusal."""
        name = re.sub(r":\d+$", "", host.strip()).strip("[]").removesuffix(".").lower()
        # The name in `http.url` may be open to the whole internet, so it leads to answers alone.
        if not (self._expects(name) or (name == self._public_name and path == ANSWER_PATH)):
            fix = "To reach the page by this name, add it to http.hosts in the site file."
            return _refusal(HTTPStatus.FORBIDDEN, f"Unexpected Host header. {fix}")
        is_reading = method in ("GET", "HEAD")
        if route := self._routes.get(path if is_reading else f"{method} {path}"):
            return route
        if not is_reading:
            return _refusal(HTTPStatus.METHOD_NOT_ALLOWED, "This path is read-only.")
        paths = ", ".join(each for each in self._routes if each.startswith("/"))
        return _refusal(HTTPStatus.NOT_FOUND, f"The paths are {paths}.")

    def _in_a_thread(self, work: Callable[[], bytes]) -> bytes | Future[bytes]:
        if not self._slow_places.acquire(blocking=False):
            text = "Too many pages are waiting for gateways. Try again in a moment."
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, text).encode("GET")
        reply: Future[bytes] = Future()

        def run() -> None:
            try:
                reply.set_result(work())
            except Exception as error:
                reply.set_exception(error)
            finally:
                self._slow_places.release()

        threading.Thread(target=run, name="slow route", daemon=True).start()
        return reply

    def _expects(self, name: str) -> bool:
        """Whether a Host header names this computer.

        This guards against DNS rebinding, where a web site points its own name at this computer.
        """
        if name in self._names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self._on_loopback
        except ValueError:
            return False


def _call(route: Route, request: Request) -> Response:
    try:
        return route(request)
    except BadQuery as error:
        return _refusal(HTTPStatus.BAD_REQUEST, str(error))
    except TimeoutError:
        return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The main loop does not answer.")


def _refusal(status: HTTPStatus, text: str) -> Response:
    return Response(f"{text}\n".encode(), status=status)
