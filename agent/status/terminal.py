"""The status for a terminal, in the status page's order."""

from collections.abc import Iterator
from datetime import datetime, tzinfo

from rich.text import Text

from agent.config.zones import zone_named
from agent.model.events import Incident
from agent.model.status import CommandCounts, LinkStatus, NotifyStatus, Status
from agent.model.text import count, duration, moment, reasons
from agent.model.views import DeviceView
from agent.status import freshness, headline, wording
from agent.status.fields import FieldFacts, view_facts
from agent.system.terminal import STYLES, aligned, text, with_headline_in_view

_FIELDS_SHOWN = 3
_CLAUSES_SHOWN = 2
"""How many clauses of a device's `learning` text are shown: what it knows, and what comes next."""

_Row = list[Text]


def status_lines(status: Status) -> list[Text]:
    tone, verdict = headline.verdict(status)
    name = " / ".join(filter(None, (status.site, status.agent)))
    first = text(f"{name}: {verdict}", f"bold {STYLES[tone]}")
    blocks = (list(_attention_rows(status)), _gateway(status), _devices(status))
    lines = [first, text(headline.totals(status))]
    for rows in filter(None, blocks):
        lines += [Text(), *aligned(rows)]
    return with_headline_in_view(lines)


def _attention_rows(status: Status) -> Iterator[_Row]:
    """The open incidents, the agent's own faults, and the mutes."""
    outdated = freshness.outdated(status.devices, status.incidents, status.local.connected)
    zone = zone_named(status.timezone)
    for incident in wording.by_urgency(status.incidents):
        yield [text(incident.severity, STYLES[incident.severity]), text(incident.summary)]
        news = _incident_progress(incident, incident.incident in outdated, zone)
        yield [Text(), text(f"  {news}")]
    for trouble in headline.troubles(status):
        yield [text("agent", "red"), text(trouble)]
    yield from _mutes(status.devices, zone)


def _incident_progress(incident: Incident, is_outdated: bool, zone: tzinfo) -> str:
    since = f"since {moment(incident.since, zone)}"
    if incident.lasted_s:
        since += f", for {duration(incident.lasted_s)}"
    acknowledged = "acknowledged" if incident.acknowledged is True else ""
    return "; ".join(filter(None, (since, wording.progress(incident, is_outdated), acknowledged)))


def _mutes(devices: list[DeviceView], zone: tzinfo) -> Iterator[_Row]:
    """Devices that were muted together share a line."""
    together: dict[str, list[DeviceView]] = {}
    for device in wording.by_attention(devices):
        if device.is_muted:
            until = device.muted_until
            how = f"until {moment(until, zone)}" if until else "by `mute_during`"
            reason = f" ({device.mute_reason})" if device.mute_reason else ""
            together.setdefault(how + reason, []).append(device)
    for how, muted in together.items():
        names = wording.name(muted[0]) if len(muted) == 1 else count(len(muted), "device")
        yield [text("muted", STYLES["muted"]), text(f"{names}, {how}")]
        if alarms := wording.by_field((wording.name(each), each.alarms_on) for each in muted):
            yield [Text(), text(f"  alarms that stay on: {alarms}")]
        for summary in (summary for device in muted for summary in device.withheld):
            yield [Text(), text(f"  held back: {summary}")]


def _gateway(status: Status) -> list[_Row]:
    outbox, counts = status.outbox, status.counts
    queue = text(f"{outbox.queued:,} waiting, {outbox.delivered:,} delivered")
    messages = text(f"{counts.messages:,} received")
    for line, number, fate in (
        (queue, outbox.refused, "refused"),
        (queue, outbox.dropped, "dropped"),
        (messages, status.inbox.dropped, "lost in a flood"),
    ):
        if number:
            line.append(", ").append(f"{number:,} {fate}", "red")
    rows = [
        [text("Local broker"), _link(status.local)],
        [text("Upstream broker"), _link(status.upstream)],
        [text("Queue"), queue],
        [text("Messages"), messages],
    ]
    for fate, by_reason in (("  rejected", counts.rejected), ("  ignored", counts.ignored)):
        if by_reason:
            rows.append([text(fate), text(reasons(by_reason))])
    rows += ([text(each.address), _notify(each)] for each in status.notify)
    if status.answers is not None:
        rows.append([text("Answers"), _commands(status.answers)])
    if status.commands is not None:
        rows.append([text("Remote commands"), _commands(status.commands)])
    return rows


def _link(link: LinkStatus) -> Text:
    state = text("connected", "green") if link.connected else text("down", "red")
    again = f", {count(link.connects - 1, 'reconnection')}" if link.connects > 1 else ""
    return state + text(f" ({link.address}{again})")


def _notify(entry: NotifyStatus) -> Text:
    """A `notify` entry's counts. Why it fails is printed with the agent's own faults."""
    failing = text("failing: " if entry.problem else "", "red")
    dropped = text(f", {entry.dropped:,} dropped" if entry.dropped else "", "red")
    return failing + text(f"{entry.waiting:,} waiting, {entry.sent:,} sent") + dropped


def _commands(counts: CommandCounts) -> Text:
    refused = f"; refused: {reasons(counts.refused)}" if counts.refused else ""
    return text(f"{counts.accepted:,} accepted") + text(refused, "yellow")


def _devices(status: Status) -> list[_Row]:
    if not status.devices:
        return [[text("No device yet. `stare-agent inspect` shows how each message is read.")]]
    devices, now = wording.by_attention(status.devices), status.time
    columns = {
        "DEVICE": [text(each.device) for each in devices],
        "LABEL": [text(each.label or "") for each in devices],
        "ASSET": [text(each.asset or "") for each in devices],
        "STATE": [_state(each, now) for each in devices],
        "READINGS": [text(f"{each.readings:>8,}") for each in devices],
        "HEARD": [_heard(each, now) for each in devices],
        "LAST READING": [_values(each, now) for each in devices],
        "LEARNED": [
            text("; ".join(each.learning.split("; ")[:_CLAUSES_SHOWN])) for each in devices
        ],
        "COMPARED WITH": [text(each.compared_with) for each in devices],
    }
    shown = [[text(title, "bold"), *cells] for title, cells in columns.items() if any(cells)]
    return [list(row) for row in zip(*shown, strict=True)]


def _state(device: DeviceView, now: datetime) -> Text:
    style = STYLES["warning" if wording.is_counting(device) else device.state]
    return text(wording.device_state(device, now), style)


def _heard(device: DeviceView, now: datetime) -> Text:
    heard = text(wording.ago(device.heard or device.last_time, now))
    if lag_s := freshness.clock_lag_s(device):
        heard += text(f", dated {duration(lag_s)} earlier", "yellow")
    return heard


def _values(device: DeviceView, now: datetime) -> Text:
    """A device's first few fields with their values. Those that need attention come first."""
    fields = view_facts(device)
    shown = Text(", ").join(_value(field, now) for field in fields[:_FIELDS_SHOWN])
    more = len(fields) - _FIELDS_SHOWN
    return shown + text(f" and {more} more" if more > 0 else "")


def _value(field: FieldFacts, now: datetime) -> Text:
    if field.stale and field.last_good:
        return text(f"{field.name} stale, last good {wording.ago(field.last_good, now)}", "yellow")
    if field.outside and field.value is None:
        return text(f"{field.name} outside its limit", "yellow")
    if field.stale or field.value is None:
        return text(f"{field.name} has never had a value", "yellow")
    value = f"{field.name} {field.latest}"
    if field.changed:
        value += f" for {duration((now - field.changed).total_seconds())}"
    return text(f"{value} (outside its limit)", "yellow") if field.outside else text(value)
