"""The status for a terminal, in the status page's order. A line is never wrapped or cut."""

from itertools import islice

from rich.text import Text

from agent.model.status import LinkStatus, Status
from agent.model.views import DeviceView
from agent.render import wording
from agent.render.terminal import STYLES, aligned, text

_FIELDS_SHOWN = 3
_SCREEN_LINES = 24


def status_lines(status: Status) -> list[Text]:
    tone, verdict = wording.verdict(status)
    name = " / ".join(filter(None, (status.site, status.agent)))
    headline = text(f"{name}: {verdict}", f"bold {STYLES[tone]}")
    blocks = (_notices(status), _gateway(status), _devices(status))
    lines = [headline, text(wording.totals(status))]
    for rows in filter(None, blocks):
        lines += [Text(), *aligned(rows)]
    # The top of a long list has scrolled away by the time that it is read.
    return lines if len(lines) < _SCREEN_LINES else [*lines, Text(), headline]


def _notices(status: Status) -> list[list[Text]]:
    incidents = wording.by_urgency(status.incidents)
    rows = [[text(each.severity, STYLES[each.severity]), text(each.summary)] for each in incidents]
    return rows + [[text("agent", "red"), text(each)] for each in wording.troubles(status)]


def _gateway(status: Status) -> list[list[Text]]:
    outbox, counts = status.outbox, status.counts
    queue = text(f"{outbox.queued:,} waiting, {outbox.delivered:,} delivered")
    messages = text(f"{counts.messages:,} received")
    for line, count, fate in (
        (queue, outbox.refused, "refused"),
        (queue, outbox.dropped, "dropped"),
        (messages, status.inbox.dropped, "lost in a flood"),
    ):
        if count:
            line.append(", ").append(f"{count:,} {fate}", "red")
    rows = [
        [text("Local broker"), _link(status.local)],
        [text("Upstream broker"), _link(status.upstream)],
        [text("Queue"), queue],
        [text("Messages"), messages],
    ]
    for fate, by_reason in (("  rejected", counts.rejected), ("  ignored", counts.ignored)):
        if by_reason:
            rows.append([text(fate), text(wording.reasons(by_reason))])
    return rows


def _link(link: LinkStatus) -> Text:
    state = text("connected", "green") if link.connected else text("down", "red")
    again = f", {wording.count(link.connects - 1, 'reconnection')}" if link.connects > 1 else ""
    return state + text(f" ({link.address}{again})")


def _devices(status: Status) -> list[list[Text]]:
    if not status.devices:
        return [[text("No device yet. `stare-agent inspect` shows how each message is read.")]]
    titles = ("DEVICE", "STATE", "READINGS", "HEARD", "LAST READING")
    rows = [[text(title, "bold") for title in titles]]
    for device in wording.by_attention(status.devices):
        rows.append(
            [
                text(device.device),
                text(wording.device_state(device, status.time), STYLES[device.state]),
                text(f"{device.readings:>8,}"),
                text(wording.ago(device.last_time, status.time)),
                text(_values(device)),
            ]
        )
    return rows


def _values(device: DeviceView) -> str:
    shown = islice(device.values.items(), _FIELDS_SHOWN)
    listed = ", ".join(f"{name} {wording.number(value)}" for name, value in shown)
    more = len(device.values) - _FIELDS_SHOWN
    return f"{listed} and {more} more" if more > 0 else listed
