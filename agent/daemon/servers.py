"""Starts and stops the control socket and the HTTP server.

A server that cannot listen is shown as a fault in the status, and the daemon runs on without it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from agent.config.display import Http
from agent.control.local_requests import Reply, Request
from agent.control.queries import Queries
from agent.control.server import ControlServer
from agent.system.log import log

if TYPE_CHECKING:
    from agent.web.http_server import HttpServer


class Servers:
    def __init__(
        self,
        state_dir: Path,
        carry_out: Callable[[Request], Reply],
        queries: Queries,
        set_fault: Callable[[str, str | None], None],
    ) -> None:
        """Open the control socket. The servers' own threads call `carry_out` and `queries`."""
        self._queries = queries
        self._set_fault = set_fault
        self._http: HttpServer | None = None
        self._http_settings: Http | None = None
        self._control: ControlServer | None = None
        try:
            self._control = ControlServer(state_dir, carry_out)
        except OSError as error:
            set_fault("control", f"no control socket in {state_dir} ({error.strerror}); restart")

    def configure_http(self, http: Http) -> None:
        """Start, restart or stop the HTTP server, unless it already runs with these settings."""
        if http == self._http_settings:
            return
        if self._http is not None:
            self._http.close()
        self._http = self._http_settings = None
        self._set_fault("http", None)
        if http.enabled:
            from agent.web.gateway import gateway_routes
            from agent.web.http_server import HttpServer

            try:
                self._http = HttpServer(http, gateway_routes(self._queries, bool(http.url)))
            except OSError as error:
                cause = f"cannot listen on {http.listen} ({error.strerror})"
                self._set_fault("http", f"the status page {cause}; change http.listen, and reload")
                return
            log.info("the status page is at http://%s/", http.listen)
        self._http_settings = http

    def close(self) -> None:
        for server in (self._http, self._control):
            if server is not None:
                server.close()
