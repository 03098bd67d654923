"""Runs the HTTP server and the control socket, and hands their requests to the main thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol, TypeVar

from agent.config.display import Http
from agent.control.local_requests import Reply, Request
from agent.control.operations import Operations
from agent.control.server import ControlServer
from agent.history.types import Action, Page, PastIncident, PastMute, Selection, Series
from agent.model.aggregates import QUARTER_S
from agent.model.status import Status
from agent.model.views import DeviceDetail
from agent.system.log import log
from agent.system.waker import Waker

ANSWER_S = 10.0

_T = TypeVar("_T")


class _Server(Protocol):
    def close(self) -> None: ...


class QueryServer:
    """It is the DaemonQueries of other threads: each call waits until `answer` has run it."""

    def __init__(
        self,
        operations: Operations,
        waker: Waker,
        state_dir: Path,
        set_fault: Callable[[str, str | None], None],
    ) -> None:
        self._set_fault = set_fault
        self._operations = operations
        self._recorder = operations.recorder
        self._waker = waker
        self._requests: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._http: _Server | None = None
        self._http_settings: Http | None = None
        self._control: _Server | None = None
        try:
            self._control = ControlServer(state_dir, self._carry_out)
        except OSError as error:
            self._set_fault(
                "control", f"no control socket in {state_dir} ({error.strerror}); restart"
            )

    def follow(self, http: Http) -> None:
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
                self._http = HttpServer(http, gateway_routes(self))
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

    def answer(self) -> None:
        """For the main thread."""
        for _ in range(len(self._requests)):
            call, future = self._requests.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)

    def status(self) -> Status:
        return self._ask(self._operations.context.status)

    def detail(self, device: str) -> DeviceDetail | None:
        return self._ask(lambda: self._operations.context.engine.detail(device))

    def incidents(self, selection: Selection) -> Page[PastIncident]:
        return self._ask(lambda: self._recorder.incidents(selection))

    def incident(self, incident: str) -> PastIncident | None:
        return self._ask(lambda: self._recorder.incident(incident))

    def mutes(self, selection: Selection) -> Page[PastMute]:
        return self._ask(lambda: self._recorder.page(PastMute, selection))

    def actions(self, selection: Selection) -> Page[Action]:
        return self._ask(lambda: self._recorder.page(Action, selection))

    def fields(self, device: str, start_s: float, end_s: float) -> list[str]:
        return self._ask(lambda: self._recorder.fields(device, start_s, end_s))

    def series(
        self, device: str, field: str, start_s: float, end_s: float, step_s: int = QUARTER_S
    ) -> Series:
        return self._ask(lambda: self._recorder.series(device, field, start_s, end_s, step_s))

    def _carry_out(self, request: Request) -> Reply:
        return self._ask(lambda: self._operations.carry_out_locally(request))

    def _ask(self, call: Callable[[], _T]) -> _T:
        future: Future[_T] = Future()
        self._requests.append((call, future))
        self._waker.wake()
        try:
            return future.result(ANSWER_S)
        finally:
            future.cancel()
