"""What `fleet --serve` answers over HTTP."""

from collections.abc import Callable
from datetime import tzinfo

from agent.fleet.json_output import fleet_json
from agent.fleet.metrics import fleet_metrics
from agent.fleet.page import fleet_page
from agent.fleet.types import FleetView
from agent.model.readings import GatewayTime
from agent.web.http_server import HTML, JSON, Request, Response, Routes
from agent.web.prometheus import CONTENT_TYPE, process_metrics


def routes(view: Callable[[], FleetView], zone: tzinfo, started: GatewayTime) -> Routes:
    def page(request: Request) -> Response:
        return Response(fleet_page(view(), zone, request.query).encode(), HTML)

    def statuses(_request: Request) -> Response:
        return Response(fleet_json(view()), JSON)

    def metrics(_request: Request) -> Response:
        text = fleet_metrics(view()) + process_metrics(started.utc_s)
        return Response(text.encode(), CONTENT_TYPE)

    def health(_request: Request) -> Response:
        view()
        return Response(b"ok\n")

    page(Request({}, 0))  # compiles the templates, so that the first visitor does not wait for it
    return {"/": page, "/api/fleet": statuses, "/metrics": metrics, "/healthz": health}
