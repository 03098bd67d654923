"""The history for a terminal: incidents, mutes and commands, oldest first like a log."""

from collections.abc import Iterator
from datetime import datetime, tzinfo

from rich.text import Text

from agent.history.types import Action, PastIncident, PastMute
from agent.history.wording import under_a_mute
from agent.model.text import count, moment
from agent.status import wording
from agent.system.terminal import STYLES, aligned, text

_Item = tuple[datetime, Text, list[str]]
"""One item of the listing: its time, the word in its second column, and its lines of text."""


def history_lines(
    incidents: list[PastIncident],
    mutes: list[PastMute],
    actions: list[Action],
    since: datetime,
    until: datetime | None,
    zone: tzinfo,
) -> list[Text]:
    entries = [
        *((e.since, text(e.severity, STYLES[e.severity]), _incident(e, zone)) for e in incidents),
        *_mutes(mutes, zone),
        *_actions(actions),
    ]
    # The entries come newest first, and the sort keeps the order of those that share a time.
    entries.reverse()
    rows: list[list[Text]] = []
    for time, kind, (first, *more) in sorted(entries, key=lambda entry: entry[0]):
        rows.append([text(moment(time, zone)), kind, text(first)])
        rows += ([Text(), Text(), text(f"  {line}")] for line in more)
    span = f"since {moment(since, zone)}"
    if until is not None:
        span = f"from {moment(since, zone)} to {moment(until, zone)}"
    still_open = sum(each.resolved is None for each in incidents)
    total = count(len(incidents), "incident") if incidents else "No incidents"
    last = text(f"{total} {span}{f', {still_open:,} still open' if still_open else ''}.", "bold")
    return [*aligned(rows), Text(), last] if rows else [last]


def _incident(entry: PastIncident, zone: tzinfo) -> list[str]:
    facts = ["STILL OPEN"]
    if entry.ended and entry.resolution:
        ended = wording.ended(entry.resolution, entry.lasted_s or 0.0)
        facts = [f"{ended}, {moment(entry.ended, zone)}"]
    for name, value in (("latest", entry.latest), ("peak", entry.peak)):
        if value is not None:
            facts.append(f"{name} {wording.quantity(value, entry.unit)}")
    if entry.recorded:
        facts.append(f"the gateway learned of it {moment(entry.recorded, zone)}")
    if entry.label:
        facts.append(f"device {entry.device}")
    if entry.asset:
        facts.append(f"asset {entry.asset}")
    lines = [entry.summary, "; ".join([*facts, f"id {entry.incident}"])]
    if entry.resolution == "retired" and entry.ending:
        lines.append(entry.ending)
    if entry.muted:
        lines.append(under_a_mute(entry))
    for note in entry.notes:
        by, said = f" by {note.by}" if note.by else "", f": {note.text}" if note.text else ""
        did = "called normal" if note.normal else "acknowledged"
        lines.append(f"{did} {moment(note.time, zone)}{by}{said}")
    return lines


def _mutes(mutes: list[PastMute], zone: tzinfo) -> Iterator[_Item]:
    """Devices that were muted together share a line."""
    together: dict[tuple[datetime, datetime, str | None], list[PastMute]] = {}
    for mute in mutes:
        together.setdefault((mute.since, mute.until, mute.reason), []).append(mute)
    for (since, until, reason), group in together.items():
        devices = sorted(each.label or each.device for each in group)
        line = f"{', '.join(devices)}, until {moment(until, zone)}"
        lines = [f"{line} ({reason})" if reason else line]
        left_on = ((each.label or each.device, each.alarms_on) for each in group)
        if alarms := wording.by_field(left_on):
            lines.append(f"alarms left on: {alarms}")
        yield since, text("muted", STYLES["muted"]), lines


def _actions(actions: list[Action]) -> Iterator[_Item]:
    """The commands to list. A local `mute` or `ack` is left out, since its effect is listed."""
    for action in actions:
        if action.origin is not None:
            yield action.time, text(action.command), [f"From {action.origin}: {action.outcome}"]
        elif action.command not in ("mute", "ack"):
            yield action.time, text(action.command), [action.outcome]
