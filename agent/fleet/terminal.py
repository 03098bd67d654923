"""The fleet for a terminal: a row for each gateway, and below it what is wrong there."""

from collections.abc import Iterator
from datetime import tzinfo

from rich.text import Text

from agent.fleet import wording
from agent.fleet.views import FleetView, GatewayView, KnownIncident, by_need
from agent.model.text import moment
from agent.status.wording import KINDS
from agent.system.terminal import STYLES, aligned, text, with_headline_in_view

INCIDENTS_SHOWN = 3
_TITLES = ("SITE", "STATE", "SINCE", "DEVICES", "INCIDENTS", "QUEUE", "VERSION")


def fleet_lines(fleet: FleetView, zone: tzinfo) -> list[Text]:
    tone, verdict = wording.verdict(fleet)
    headline = text(verdict, f"bold {STYLES[tone]}")
    lines = [headline, text(wording.totals(fleet) if fleet.gateways else wording.NO_GATEWAYS)]
    lines += [text(problem, "red") for problem in fleet.problems]
    if not fleet.gateways:
        return lines
    titles = [text(title, "bold") for title in _TITLES]
    heading, *rows = aligned([titles, *(_row(gateway, zone) for gateway in fleet.gateways)])
    lines += [Text(), heading]
    for gateway, row in zip(fleet.gateways, rows, strict=True):
        lines += [row, *(Text("  ") + detail for detail in _details(gateway, zone))]
    if any(each.state == "offline" and each.since is None for each in fleet.gateways):
        lines += [Text(), text(wording.SINCE_UNKNOWN)]
    return with_headline_in_view(lines)


def _row(gateway: GatewayView, zone: tzinfo) -> list[Text]:
    counts = gateway.counts
    numbers = (counts.devices, gateway.open_incidents, counts.queued) if counts else (None,) * 3
    return [
        text(gateway.name, STYLES[wording.tone(gateway)]),
        text(wording.state(gateway), "green" if gateway.state == "online" else "red"),
        text(moment(gateway.since, zone) if gateway.since else "unknown"),
        *(text("-" if number is None else f"{number:,}") for number in numbers),
        text(gateway.version or "-"),
    ]


def _details(gateway: GatewayView, zone: tzinfo) -> Iterator[Text]:
    """The lines below a gateway's row: its worst faults, and its problems."""
    incidents = by_need(gateway.incidents)[:INCIDENTS_SHOWN]
    withheld = gateway.withheld[:INCIDENTS_SHOWN]
    for each in incidents:
        marks = "".join(f" ({mark})" for mark in wording.marks(each))
        yield _line(each.severity, each.severity, _fault(each, gateway, zone) + marks)
        yield _line("", "warning", f"raised as: {each.summary}")
    for each in withheld:
        yield _line("withheld", "warning", _fault(each, gateway, zone))
    if more := wording.unshown(gateway, len(incidents), len(withheld)):
        yield _line("", "warning", more)
    for problem in gateway.problems:
        yield _line("problem", "bad", problem)
    for word, caution in wording.cautions(gateway):
        yield _line(word, "warning", caution)


def _fault(incident: KnownIncident, gateway: GatewayView, zone: tzinfo) -> str:
    since = f" since {moment(incident.since, zone)}" if incident.since else ""
    progress = incident.progress if gateway.state == "online" else wording.last_progress(incident)
    what = f"{wording.name(incident)}, {incident.condition or KINDS[incident.kind]}{since}"
    return f"{what}: {progress}" if progress else what


def _line(word: str, tone: str, content: str) -> Text:
    return text(f"{word:<10}", STYLES[tone]) + text(content)
