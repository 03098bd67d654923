"""The status for a terminal, in the status page's order. A line is never wrapped or cut."""

from collections.abc import Iterator, Sequence
from itertools import islice

from rich.text import Text

from agent.model.status import LinkStatus, Status
from agent.model.text import printable
from agent.model.views import DeviceView
from agent.render import wording

_STYLES = {
    **dict.fromkeys(("good", "ok"), "green"),
    **dict.fromkeys(("waiting", "calibrating"), "blue"),
    **dict.fromkeys(("bad", "incident", "critical"), "red"),
    **dict.fromkeys(("warning", "muted"), "yellow"),
}
_FIELDS_SHOWN = 3
_WIDEST_COLUMN = 40
"""One long name must not push every other row off the screen."""
_SCREEN_LINES = 24


def status_lines(status: Status) -> list[Text]:
    tone, verdict = wording.verdict(status)
    name = " / ".join(filter(None, (status.site, status.agent)))
    headline = _text(f"{name}: {verdict}", f"bold {_STYLES[tone]}")
    blocks = (_notices(status), _gateway(status), _devices(status))
    lines = [headline, _text(wording.totals(status))]
    for rows in filter(None, blocks):
        lines += [Text(), *_aligned(rows)]
    # The top of a long list has scrolled away by the time that it is read.
    return lines if len(lines) < _SCREEN_LINES else [*lines, Text(), headline]


def _notices(status: Status) -> list[list[Text]]:
    incidents = wording.by_urgency(status.incidents)
    rows = [
        [_text(each.severity, _STYLES[each.severity]), _text(each.summary)] for each in incidents
    ]
    return rows + [[_text("agent", "red"), _text(each)] for each in wording.troubles(status)]


def _gateway(status: Status) -> list[list[Text]]:
    outbox, counts = status.outbox, status.counts
    queue = _text(f"{outbox.queued:,} waiting, {outbox.delivered:,} delivered")
    messages = _text(f"{counts.messages:,} received")
    for line, count, fate in (
        (queue, outbox.refused, "refused"),
        (queue, outbox.dropped, "dropped"),
        (messages, status.inbox.dropped, "lost in a flood"),
    ):
        if count:
            line.append(", ").append(f"{count:,} {fate}", "red")
    rows = [
        [_text("Local broker"), _link(status.local)],
        [_text("Upstream broker"), _link(status.upstream)],
        [_text("Queue"), queue],
        [_text("Messages"), messages],
    ]
    for fate, by_reason in (("  rejected", counts.rejected), ("  ignored", counts.ignored)):
        if by_reason:
            rows.append([_text(fate), _text(wording.reasons(by_reason))])
    return rows


def _link(link: LinkStatus) -> Text:
    state = _text("connected", "green") if link.connected else _text("down", "red")
    again = f", {wording.count(link.connects - 1, 'reconnection')}" if link.connects > 1 else ""
    return state + _text(f" ({link.address}{again})")


def _devices(status: Status) -> list[list[Text]]:
    if not status.devices:
        return [[_text("No device yet. `stare-agent inspect` shows how each message is read.")]]
    titles = ("DEVICE", "STATE", "READINGS", "HEARD", "LAST READING")
    rows = [[_text(title, "bold") for title in titles]]
    for device in wording.by_attention(status.devices):
        rows.append(
            [
                _text(device.device),
                _text(wording.device_state(device, status.time), _STYLES[device.state]),
                _text(f"{device.readings:>8,}"),
                _text(wording.ago(device.last_time, status.time)),
                _text(_values(device)),
            ]
        )
    return rows


def _values(device: DeviceView) -> str:
    shown = islice(device.values.items(), _FIELDS_SHOWN)
    text = ", ".join(f"{name} {wording.number(value)}" for name, value in shown)
    more = len(device.values) - _FIELDS_SHOWN
    return f"{text} and {more} more" if more > 0 else text


def _aligned(rows: Sequence[Sequence[Text]]) -> Iterator[Text]:
    columns = zip(*rows, strict=True)
    widths = [min(max(cell.cell_len for cell in column), _WIDEST_COLUMN) for column in columns]
    for *cells, last in rows:
        for cell, width in zip(cells, widths, strict=False):
            cell.pad_right(max(width - cell.cell_len, 0))
        yield Text("  ").join([*cells, last])


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))
