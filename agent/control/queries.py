"""How the threads of the HTTP server and the control socket get answers from the main thread.

Only the main thread may touch the engine and the store. Another thread queues a call, and waits
until the main loop has run it between two turns.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

from agent.control.answers import Answers
from agent.control.context import Context
from agent.control.requests import SheetReply, answer_of, expected_reply
from agent.history.incident_sheet import IncidentSheet
from agent.history.recorder import Recorder
from agent.system.waker import Waker

ANSWER_S = 10.0
"""How long a thread waits for the main thread to answer."""

_P = ParamSpec("_P")
_T = TypeVar("_T")


class MainThread:
    def __init__(self, waker: Waker) -> None:
        self._waker = waker
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def proxy(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        """A version of `function` that other threads may call, and that runs on the main thread."""
        return lambda *args, **kwargs: self.ask(partial(function, *args, **kwargs))

    def ask(self, call: Callable[[], _T]) -> _T:
        """Wait for the main thread to run `call`. Raises TimeoutError after ANSWER_S."""
        future: Future[_T] = Future()
        self._calls.append((call, future))
        self._waker.wake()
        try:
            return future.result(ANSWER_S)
        finally:
            future.cancel()

    def answer(self) -> None:
        """Run the calls that wait, except those that have timed out. The main loop calls this."""
        for _ in range(len(self._calls)):
            call, future = self._calls.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)


class Queries:
    """What the web pages may ask. `agent.web.queries.DaemonQueries` describes each call."""

    def __init__(
        self, main_thread: MainThread, context: Context, recorder: Recorder, answers: Answers
    ) -> None:
        self._take_answer = main_thread.proxy(answers.take)
        self.status = main_thread.proxy(context.status)
        self.detail = main_thread.proxy(context.engine.detail)
        self.incidents = main_thread.proxy(recorder.incidents)
        self.incident = main_thread.proxy(recorder.incident)
        self.mutes = main_thread.proxy(recorder.mutes)
        self.limits = main_thread.proxy(recorder.limits)
        self.actions = main_thread.proxy(recorder.actions)
        self.fields = main_thread.proxy(recorder.fields)
        self.series = main_thread.proxy(recorder.series)

    def answer(self, keys: dict[str, object]) -> IncidentSheet:
        return expected_reply(self._take_answer(answer_of(keys)), SheetReply).sheet
