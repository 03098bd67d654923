"""The status page and the control socket, and the desk at which they wait for the main thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from agent.config.display import Http
from agent.control.server import ControlServer
from agent.model.queries import DaemonQueries
from agent.model.status import Status
from agent.model.views import DeviceDetail
from agent.system.log import log
from agent.system.waker import Waker

ANSWER_S = 10.0

_T = TypeVar("_T")


class _Server(Protocol):
    def close(self) -> None: ...


class QueryServer:
    """A Desk for other threads, in front of one that only the main thread may use."""

    def __init__(
        self,
        inner: Any,
        waker: Waker,
        state_dir: Path,
        set_fault: Callable[[str, str | None], None],
    ) -> None:
        self._set_fault = set_fault
        self._inner = inner
        self._waker = waker
        self._requests: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._http: _Server | None = None
        self._http_settings: Http | None = None
        self._control: _Server | None = None
        try:
            self._control = ControlServer(state_dir, self)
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
            from agent.web.server import HttpServer

            try:
                self._http = HttpServer(http, cast(DaemonQueries, self))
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
        return cast(Status, self._ask(self._inner.status))

    def detail(self, device: str) -> DeviceDetail | None:
        return cast(DeviceDetail | None, self._ask(lambda: self._inner.detail(device)))

    def mute(self, device: str, duration_s: float) -> None:
        self._ask(lambda: self._inner.mute(device, duration_s))

    def relearn(self, device: str) -> None:
        self._ask(lambda: self._inner.relearn(device))

    def _ask(self, call: Callable[[], _T]) -> _T:
        future: Future[_T] = Future()
        self._requests.append((call, future))
        self._waker.wake()
        try:
            return future.result(ANSWER_S)
        finally:
            future.cancel()
