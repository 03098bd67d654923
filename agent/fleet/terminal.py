"""The fleet for a terminal: a row for each gateway, and below it what is wrong there."""

from collections.abc import Iterator
from datetime import tzinfo

from rich.text import Text

from agent.fleet import wording
from agent.fleet.views import FleetView, GatewayView
from agent.model.text import moment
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
        lines += [row, *(Text("  ") + detail for detail in _details(gateway))]
    if any(each.state == "offline" and each.since is None for each in fleet.gateways):
        lines += [Text(), text(wording.SINCE_UNKNOWN)]
    return with_headline_in_view(lines)


def _row(gateway: GatewayView, zone: tzinfo) -> list[Text]:
    counts = gateway.counts
    numbers = (counts.devices, counts.open_incidents, counts.queued) if counts else (None,) * 3
    return [
        text(gateway.name),
        text(wording.state(gateway), "green" if gateway.state == "online" else "red"),
        text(moment(gateway.since, zone) if gateway.since else "unknown"),
        *(text("-" if number is None else f"{number:,}") for number in numbers),
        text(gateway.version or "-"),
    ]


def _details(gateway: GatewayView) -> Iterator[Text]:
    """The lines below a gateway's row: its worst incidents, and its problems."""
    shown = gateway.incidents[:INCIDENTS_SHOWN]
    for each in shown:
        summary = each.summary + " (acknowledged)" * each.acknowledged
        yield text(f"{each.severity:<10}", STYLES[each.severity]) + text(summary)
    if shown and (more := wording.unlisted(gateway, len(shown))):
        yield text(f"{'':<10}{more}")
    for problem in filter(None, [*gateway.problems, wording.losses(gateway)]):
        yield text(f"{'problem':<10}", "red") + text(problem)
