"""The page `/site`: one gateway's incidents, devices and history."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from msgspec.structs import replace

from agent.config.office import Office
from agent.fleet import wording as fleet_wording
from agent.fleet.looks import HISTORY_DAYS, Look, Looks
from agent.fleet.views import FleetView, GatewayView, by_need, known_incident
from agent.model.events import Incident
from agent.model.status import Status
from agent.status import freshness, wording
from agent.status.fields import blamed_fields, view_facts
from agent.upstream.report import briefs
from agent.web.html import render
from agent.web.http_server import HTML, Response
from agent.web.lists import Pager

_TEMPLATE = Path(__file__).with_name("templates") / "site.html"

ROWS_A_PAGE = 100
"""A page lists up to this many incidents, and as many withheld faults and as many devices."""
FRESH_S, COSTLY_FRESH_S = 3.0, 60.0
"""How long a look is shown again without asking: usually, and if the gateway may not be polled."""
_LOOKS = ("status", "history")
"""The commands that change nothing, and that the page leaves out of the history."""


def site_page(office: Office, looks: Looks, fleet: FleetView, query: Mapping[str, str]) -> Response:
    """In the query, `name` is a gateway's. `page` and `incidents` choose pages of its lists."""
    name = query.get("name", "")
    gateway = next((each for each in fleet.gateways if each.name == name), None)
    common = {"fleet": fleet, "now": fleet.time, "zone": office.zone, "words": fleet_wording}
    if gateway is None:
        text = render(_TEMPLATE.with_name("no_site.html"), name=name, **common)
        return Response(text.encode(), HTML, HTTPStatus.NOT_FOUND)
    fresh_s = FRESH_S if gateway.may_be_polled else COSTLY_FRESH_S
    obstacle = _obstacle(office, fleet, gateway)
    look = Look(problem=obstacle) if obstacle else looks.latest(name, fresh_s)
    status, history = look.status, look.history
    if status and (look.age_s <= FRESH_S or gateway.unknown_incidents):
        # The look is newer than the gateway's last listing, or has incidents which that lacks.
        incidents = [known_incident(status.site, each) for each in briefs(status, status.incidents)]
        gateway = replace(gateway, incidents=incidents, unknown_incidents=0)
    devices, faults = (
        Pager(query, ROWS_A_PAGE),
        Pager({"page": query.get("incidents", "")}, ROWS_A_PAGE),
    )

    def link(**changed: object) -> str:
        kept = {"name": name, "page": devices.number, "incidents": faults.number} | changed
        return f"site?{urlencode({key: x for key, x in kept.items() if x != 1})}"

    past = history.incidents if history else []
    text = render(
        _TEMPLATE,
        **common,
        gateway=gateway,
        look=look,
        asked=fleet.time - timedelta(seconds=look.age_s if status else 0),
        faults=faults.part([*by_need(gateway.incidents), *gateway.withheld]),
        fault_pager=faults,
        fault_link=lambda page: link(incidents=page),
        entries={each.incident: each for each in past},
        past=[each for each in past if each.resolved],
        actions=[x for x in history.actions if x.command not in _LOOKS] if history else [],
        history_days=HISTORY_DAYS,
        views={each.device: each for each in status.devices} if status else {},
        rows=_device_rows(status, devices) if status else [],
        names=[] if status else devices.part(gateway.devices),
        pager=devices,
        link=link,
    )
    return Response(text.encode(), HTML)


def _obstacle(office: Office, fleet: FleetView, gateway: GatewayView) -> str:
    """Why the gateway cannot be asked, and what would help. It is empty if it can be."""
    if office.commands.secret_file is None:
        return (
            "The office has no secret to ask it with. Set `commands.secret_file` in the office "
            "file and in its site file."
        )
    if not fleet.connected:
        return "It can be asked once the broker is back."
    if gateway.state != "online":
        return "It can be asked once it is online. On the site, its own page has them."
    return "It can be asked once it has its name to itself." if gateway.is_shared else ""


def _device_rows(status: Status, pager: Pager) -> list[tuple[object, ...]]:
    """For each device of the page: its view, its fields, those at fault, and if it is unheard."""
    own: defaultdict[str, list[Incident]] = defaultdict(list)
    for incident in status.incidents:
        own[incident.device].append(incident)
    unheard = freshness.unheard(status.devices, status.incidents, status.local.connected)
    rows: list[tuple[object, ...]] = []
    for view in pager.part(wording.by_attention(status.devices)):
        blamed = blamed_fields(own[view.device], view.device)
        rows.append((view, view_facts(view, blamed), blamed, view.device in unheard))
    return rows
