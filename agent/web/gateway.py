"""The paths that a gateway serves."""

import importlib
from collections.abc import Callable
from functools import partial
from math import inf

import msgspec

from agent.config.display import ANSWER_PATH
from agent.config.section import Duration
from agent.history.types import MAX_PAGE, Selection
from agent.web.http_server import JSON, BadQuery, Request, Response, Routes
from agent.web.metrics import metrics
from agent.web.prometheus import CONTENT_TYPE
from agent.web.queries import DaemonQueries


def gateway_routes(queries: DaemonQueries, takes_answers: bool = False) -> Routes:
    def page(path: str, module: str, function: str) -> Callable[[Request], Response]:
        # The pages take a few megabytes, so they are imported when someone first looks at one.
        def route(request: Request) -> Response:
            from agent.web.pages import PageRequest

            answer = getattr(importlib.import_module(f"agent.web.{module}"), function)
            reply: Response = answer(PageRequest(queries, path, request.query))
            return reply

        return route

    def health(request: Request) -> Response:
        queries.status()  # raises TimeoutError, and so gives a 503, if the main loop hangs
        return Response(b"ok\n")

    def answer(request: Request, *, is_posted: bool = False) -> Response:
        from agent.web.answer_page import answer_page

        return answer_page(queries.answer, request.query, is_posted=is_posted)

    answers: Routes = {ANSWER_PATH: answer, f"POST {ANSWER_PATH}": partial(answer, is_posted=True)}
    return {
        **(answers if takes_answers else {}),
        "/": page("./", "status_page", "status_page"),
        "/incidents": page("incidents", "status_page", "incidents_page"),
        "/mutes": page("mutes", "status_page", "mutes_page"),
        "/device": page("device", "device_page", "device_page"),
        "/history": page("history", "history_page", "history_page"),
        "/month": page("month", "month_page", "month_page"),
        "/api/status": lambda _: Response(msgspec.json.encode(queries.status()), JSON),
        "/api/history": lambda request: _history(queries, request),
        "/metrics": lambda request: Response(
            metrics(queries.status(), request.dropped_clients), CONTENT_TYPE
        ),
        "/healthz": health,
    }


def _history(queries: DaemonQueries, request: Request) -> Response:
    """The answer to `/api/history`. The query may have `device`, `since` and `offset`."""
    query, start_s = request.query, -inf
    offset = query.get("offset", "0")
    if not offset.isdecimal() or len(offset) > 9:
        raise BadQuery(f"Write offset as a whole number, such as {MAX_PAGE}.")
    if "since" in query:
        try:
            start_s = queries.status().time.timestamp() - Duration.parse(query["since"])
        except ValueError:
            raise BadQuery("Write since like 90m, 24h or 30d.") from None
    selection = Selection(
        device=query.get("device"), start_s=start_s, offset=int(offset), limit=MAX_PAGE
    )
    return Response(msgspec.json.encode(queries.incidents(selection).entries), JSON)
