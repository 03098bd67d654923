"""The paths that a gateway serves."""

from http import HTTPStatus

import msgspec

from agent.model.queries import DaemonQueries
from agent.web.http_server import HTML, JSON, Reply, Request, Routes


def gateway_routes(queries: DaemonQueries) -> Routes:
    def status_page(request: Request) -> Reply:
        from agent.render.pages import status_page

        return Reply(status_page(queries.status(), request.query).encode(), HTML)

    def device_page(request: Request) -> Reply:
        from agent.render.pages import device_page

        detail = queries.detail(request.query.get("name", ""))
        page = device_page(queries.status(), detail).encode()
        return Reply(page, HTML, HTTPStatus.OK if detail else HTTPStatus.NOT_FOUND)

    def metrics(request: Request) -> Reply:
        from agent.render.metrics import metrics
        from agent.render.prometheus import CONTENT_TYPE

        return Reply(metrics(queries.status(), request.dropped_clients), CONTENT_TYPE)

    def health(request: Request) -> Reply:
        queries.status()
        return Reply(b"ok\n")

    return {
        "/": status_page,
        "/device": device_page,
        "/api/status": lambda _: Reply(msgspec.json.encode(queries.status()), JSON),
        "/metrics": metrics,
        "/healthz": health,
    }
