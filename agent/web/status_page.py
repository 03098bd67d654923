"""How things stand now: `/`, every open incident at `/incidents`, every mute at `/mutes`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from agent.history.types import PastIncident, past_incident
from agent.model.events import Incident
from agent.model.views import DeviceView
from agent.status import headline, wording
from agent.status.fields import blamed_fields, view_facts
from agent.web.http_server import Response
from agent.web.lists import Pager, matches
from agent.web.pages import PageRequest
from agent.web.past import withheld_now

DEVICES_A_PAGE = 100
INCIDENTS_A_PAGE = 100
MUTES_A_PAGE = 50
CARDS_SHOWN = 6
"""The most incidents, and the most mutes, that `/` shows as cards above the list of devices."""


def status_page(request: PageRequest) -> Response:
    """In the query, `q` is words of a device's name, label or asset, and `state` is a state."""
    status, query = request.status, request.query
    search, state = query.get("q", "").strip(), query.get("state", "")
    named = [d for d in status.devices if matches(search, d.device, d.label, d.asset)]
    states = Counter(device.state for device in named)
    pager = Pager(query, DEVICES_A_PAGE)
    incidents = wording.by_urgency(status.incidents)
    critical = {each.device for each in incidents if each.severity == "critical"}
    ordered = wording.by_attention(each for each in named if state in ("", each.state))
    listed = pager.part(sorted(ordered, key=lambda each: each.device not in critical))
    by_device: defaultdict[str, list[Incident]] = defaultdict(list)
    for incident in incidents:
        by_device[incident.device].append(incident)

    def row(view: DeviceView) -> tuple[object, ...]:
        """A device's view, its fields, the names of those at fault, and its open incidents."""
        own = by_device[view.device]
        blamed = blamed_fields(own, view.device)
        return view, view_facts(view, blamed), blamed, own

    muted = _muted(request)
    tone, verdict = headline.verdict(status)
    return request.reply(
        "status.html",
        tone=tone,
        verdict=verdict,
        totals=headline.totals(status),
        incidents=_with_notes(request, incidents[:CARDS_SHOWN]),
        mutes=[(each, withheld_now(request.queries, each)) for each in muted[:CARDS_SHOWN]],
        muted=len(muted),
        states={name: states[name] for name in wording.STATES if states[name]},
        rows=[row(view) for view in listed],
        search=search,
        state=state,
        pager=pager,
    )


def incidents_page(request: PageRequest) -> Response:
    pager = Pager(request.query, INCIDENTS_A_PAGE)
    listed = pager.part(wording.by_urgency(request.status.incidents))
    return request.reply("incidents.html", incidents=_with_notes(request, listed), pager=pager)


def mutes_page(request: PageRequest) -> Response:
    pager, muted = Pager(request.query, MUTES_A_PAGE), _muted(request)
    mutes = [(each, withheld_now(request.queries, each)) for each in pager.part(muted)]
    return request.reply("mutes.html", mutes=mutes, muted=len(muted), pager=pager)


def _muted(request: PageRequest) -> list[DeviceView]:
    """The muted devices, first those whose mute withholds a fault."""
    muted = wording.by_attention(each for each in request.status.devices if each.is_muted)
    return sorted(muted, key=lambda each: not each.withheld)


def _with_notes(request: PageRequest, incidents: Iterable[Incident]) -> list[PastIncident]:
    """Only the history has the notes of an acknowledged incident."""
    return [
        (request.queries.incident(each.incident) if each.acknowledged else None)
        or past_incident(each)
        for each in incidents
    ]
