"""What `fleet --serve` answers over HTTP: the pages, the gateways' JSON, and metrics."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from agent.config.display import ANSWER_PATH
from agent.config.office import Office
from agent.fleet import wording as fleet_wording
from agent.fleet.answers import OfficeAnswers
from agent.fleet.looks import Looks
from agent.fleet.site_page import site_page
from agent.fleet.views import FleetView, GatewayView, by_need, fleet_json
from agent.model.clocks import GatewayTime
from agent.web.answer_page import answer_page
from agent.web.html import render
from agent.web.http_server import HTML, JSON, Request, Response, Routes, SlowRoute
from agent.web.lists import Pager, matches
from agent.web.prometheus import CONTENT_TYPE, metric, process_metrics

_TEMPLATE = Path(__file__).with_name("templates") / "fleet.html"

GATEWAYS_A_PAGE = 50
INCIDENTS_SHOWN = 3
"""How many incidents, and how many withheld faults, a gateway's card shows."""
INCIDENTS_ALONE = 100
"""The same for a gateway that is listed alone."""

_GROUPS: dict[str, Callable[[GatewayView], object]] = {
    "down": lambda gateway: gateway.is_down,
    "incidents": lambda gateway: gateway.open_incidents,
    "withheld": lambda gateway: gateway.withheld_faults,
    "problems": lambda gateway: gateway.problems or gateway.has_losses,
}
"""The page's tabs, each with the test of whether a gateway belongs there."""

_GATEWAY_METRICS: dict[str, tuple[str, Callable[[GatewayView], float]]] = {
    "up": ("0 while it is known to be offline, overdue or missing.", lambda g: not g.is_down),
    "open_incidents": ("Its open incidents, as last told.", lambda g: g.open_incidents),
    "withheld_faults": ("Faults that its mutes hold back.", lambda g: g.withheld_faults),
    "problems": ("Faults of the agent itself, as last told.", lambda g: len(g.problems)),
    "devices": ("Its devices, as last told.", lambda g: g.counts.devices if g.counts else 0),
    "queued_messages": ("Its outbox, as last told.", lambda g: g.counts.queued if g.counts else 0),
}
"""The meaning and the value of each metric that has a series for every gateway."""


def fleet_routes(
    view: Callable[[], FleetView], office: Office, answers: OfficeAnswers, started: GatewayTime
) -> Routes:
    """`view` is called on the server's threads, and raises TimeoutError if the main loop hangs."""
    looks = Looks(office)

    def page(request: Request) -> Response:
        return Response(_page(view(), office.zone, request.query).encode(), HTML)

    def site(request: Request) -> Response:
        return site_page(office, looks, view(), request.query)

    def statuses(_request: Request) -> Response:
        return Response(fleet_json(view()), JSON)

    def metrics(_request: Request) -> Response:
        text = _metrics(view(), answers.refused.total()) + process_metrics(started.utc_s)
        return Response(text.encode(), CONTENT_TYPE)

    def health(_request: Request) -> Response:
        view()
        return Response(b"ok\n")

    def answer(request: Request, *, is_posted: bool = False) -> Response:
        return answer_page(answers.ask, request.query, is_posted=is_posted)

    answering = {
        ANSWER_PATH: SlowRoute(answer),
        f"POST {ANSWER_PATH}": SlowRoute(partial(answer, is_posted=True)),
    }
    page(Request({}, 0))  # compiles the templates, so that the first visitor does not wait for it
    return {
        "/": page,
        "/site": SlowRoute(site),
        "/api/fleet": statuses,
        "/metrics": metrics,
        "/healthz": health,
        **(answering if office.http.url else {}),
    }


def _page(fleet: FleetView, zone: tzinfo, query: Mapping[str, str]) -> str:
    """`query` narrows the list: `site` is a name, `q` part of one, and `show` one of _GROUPS."""
    search, show = query.get("q", "").strip(), query.get("show", "")
    named = [
        gateway
        for gateway in fleet.gateways
        if query.get("site") in (None, gateway.name)
        and (not search or matches(search, gateway.name))
    ]
    groups = {name: list(filter(belongs, named)) for name, belongs in _GROUPS.items()}
    listed = groups.get(show, named)
    pager = Pager(query, GATEWAYS_A_PAGE)
    tone, verdict = fleet_wording.verdict(fleet)

    def url(**changed: object) -> str:
        kept = {"q": search, "show": show} | changed
        return f"./?{urlencode({key: value for key, value in kept.items() if value})}"

    return render(
        _TEMPLATE,
        fleet=fleet,
        now=fleet.time,
        zone=zone,
        words=fleet_wording,
        tone=tone,
        verdict=verdict,
        groups={name: len(members) for name, members in groups.items() if members},
        total=len(fleet.gateways) if "site" in query else len(named),
        gateways=pager.part(listed),
        by_need=by_need,
        shown=INCIDENTS_ALONE if len(listed) == 1 else INCIDENTS_SHOWN,
        search=search,
        show="site" if "site" in query else show,
        pager=pager,
        url=url,
    )


def _metrics(fleet: FleetView, refused_tokens: int) -> str:
    gateways = fleet.gateways
    families = [
        metric("stare_fleet_broker_up", "Whether it reaches the broker.", int(fleet.connected)),
        metric("stare_fleet_problems", "Faults of the office's own.", len(fleet.problems)),
        metric("stare_fleet_refused_tokens_total", "Answers with a bad token.", refused_tokens),
        metric("stare_fleet_gateways", "Gateways that are known or expected.", len(gateways)),
        metric(
            "stare_gateway_info",
            "Its state and version.",
            (({"site": g.name, "state": g.state, "version": g.version}, 1) for g in gateways),
        ),
    ]
    for name, (meaning, value) in _GATEWAY_METRICS.items():
        samples = [({"site": gateway.name}, value(gateway)) for gateway in gateways]
        families.append(metric(f"stare_gateway_{name}", meaning, samples))
    return "".join(families)
