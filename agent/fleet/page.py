"""The page of all gateways."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from urllib.parse import urlencode

from agent.fleet import wording as fleet_wording
from agent.fleet.types import FleetView, GatewayView
from agent.web.html import render
from agent.web.pages import Pager
from agent.web.search import matches

GATEWAYS_A_PAGE = 50
INCIDENTS_SHOWN = 3
"""Of each gateway, unless it is listed alone."""

_GROUPS: dict[str, Callable[[GatewayView], object]] = {
    "down": lambda gateway: gateway.state != "online",
    "incidents": lambda gateway: gateway.open_incidents,
    "problems": lambda gateway: gateway.problems,
}


def fleet_page(fleet: FleetView, zone: tzinfo, query: Mapping[str, str]) -> str:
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
        "fleet.html",
        fleet=fleet,
        now=fleet.time,
        zone=zone,
        words=fleet_wording,
        tone=tone,
        verdict=verdict,
        groups={name: len(members) for name, members in groups.items() if members},
        total=len(fleet.gateways) if "site" in query else len(named),
        gateways=pager.part(listed),
        incidents_shown=None if len(listed) == 1 else INCIDENTS_SHOWN,
        search=search,
        show="site" if "site" in query else show,
        pager=pager,
        url=url,
    )
