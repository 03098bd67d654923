"""What `inspect` prints: a JSON line or a transcript for messages, or a suggested site file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from textwrap import fill, shorten

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import asdict

from agent.config.site import Site
from agent.ingest.suggestions import suggestions
from agent.model.events import utc
from agent.model.readings import MAX_FIELDS, Decoded, Ignored, Outcome, Reading, Rejected
from agent.model.text import count, printable, reasons

MAX_REMEMBERED = 50_000
"""The most outcomes, and the most devices, that a Transcript remembers. Past it, an outcome may be
shown again."""
_READINGS_SHOWN = 3
_TOPIC_CHARS = 200
_PAYLOAD_BYTES = 80

MAX_DEVICES = 10_000
"""The most devices that are counted for a suggested site file."""
_DEVICES_COMPARED = 1000
"""Settings are suggested from the names of this many devices."""
_DEVICES_SHOWN = 40
_NO_WRAPPING = 10_000


def json_line(topic: str | None, outcome: Outcome, arrival_s: float) -> bytes:
    line: dict[str, object] = {"topic": topic and topic.encode(errors="backslashreplace").decode()}
    if isinstance(outcome, Decoded):
        line["readings"] = [
            {"device": each.device, "values": each.values, "time": utc(each.time_s or arrival_s)}
            | ({"states": each.states} if each.states else {})
            | ({"alarms": list(each.alarms)} if each.alarms else {})
            | ({"texts": each.texts} if each.texts else {})
            | ({"historical": True} if each.historical else {})
            | ({"faults": each.faults} if each.faults else {})
            for each in outcome.readings
        ]
    else:
        verdict = "ignored" if isinstance(outcome, Ignored) else "rejected"
        line |= {verdict: outcome.reason, "detail": printable(outcome.detail)}
        if isinstance(outcome, Ignored) and outcome.dead:
            line["dead"] = outcome.dead
    return msgspec.json.encode(line) + b"\n"


class Transcript:
    """Shows a topic's first message, and each later one that is read differently."""

    def __init__(self) -> None:
        self._shown: set[int] = set()
        self._devices: set[str] = set()
        self._messages = 0
        self._ignored: Counter[str] = Counter()
        self._rejected: Counter[str] = Counter()

    def add(
        self,
        topic: str | None,
        outcome: Outcome,
        left_out: Iterable[str] = (),
        if_live: Outcome | None = None,
        payload: bytes = b"",
    ) -> str:
        """Counts a message, and returns the lines to print, or "" if one like it has been shown.

        `left_out` names the fields that were not read. `if_live` is how a retained message would
        have been read if it had not been retained.
        """
        self._messages += 1
        verdict: object
        if isinstance(outcome, Decoded):
            verdict = frozenset(
                (
                    r.device,
                    *sorted(r.values),
                    *sorted((r.states | r.texts).items()),
                    r.faults,
                    r.historical,
                )
                for r in outcome.readings
            )
            if len(self._devices) < MAX_REMEMBERED:
                self._devices.update(reading.device for reading in outcome.readings)
        else:
            verdict = outcome.reason if topic else outcome.detail
            (self._ignored if isinstance(outcome, Ignored) else self._rejected)[outcome.reason] += 1
        key = hash((topic, verdict))
        if key in self._shown:
            return ""
        if len(self._shown) >= MAX_REMEMBERED:
            self._shown.clear()
        self._shown.add(key)
        lines = list(_verdict_lines(outcome))
        if isinstance(if_live, Decoded):
            lines += [f"if sent now, {line}" for line in _verdict_lines(if_live)]
        if isinstance(outcome, Rejected) and payload:
            start = payload[:_PAYLOAD_BYTES].decode(errors="replace")
            shown = start + "..." * (len(payload) > _PAYLOAD_BYTES)
            is_text = "".join(start.split()).isprintable()
            lines.append(f"payload: {shown if is_text else count(len(payload), 'byte')}")
        if names := ", ".join(sorted(left_out)):
            lines.append(f"left out: {names}")
        title = printable((topic or "(no topic)")[:_TOPIC_CHARS])
        return "".join([f"{title}\n", *(f"{_indented(printable(line))}\n" for line in lines)])

    def totals(self, problems: Iterable[str] = ()) -> str:
        """The closing lines: how many messages were read, ignored and rejected, and why."""
        read = self._messages - self._ignored.total() - self._rejected.total()
        lines = [
            f"{count(self._messages, 'message')}: {read:,} read, "
            f"from {count(len(self._devices), 'device')}"
        ]
        for verdict, counts in (("ignored", self._ignored), ("rejected", self._rejected)):
            if counts:
                lines.append(_indented(f"{counts.total():,} {verdict}: {reasons(counts)}"))
        lines += [fill(printable(problem), 100, break_on_hyphens=False) for problem in problems]
        return "\n".join(lines)


def _verdict_lines(outcome: Outcome) -> Iterator[str]:
    if isinstance(outcome, Decoded):
        yield from map(_reading_line, outcome.readings[:_READINGS_SHOWN])
        if (more := len(outcome.readings) - _READINGS_SHOWN) > 0:
            yield f"and {count(more, 'more reading')}"
    else:
        verdict = "REJECTED" if isinstance(outcome, Rejected) else "ignored"
        yield f"{verdict} ({outcome.reason}): {outcome.detail}"
        if isinstance(outcome, Ignored) and outcome.dead:
            yield f"silent at once: {', '.join(outcome.dead)}"


def _reading_line(reading: Reading) -> str:
    when = f" at {utc(reading.time_s):%Y-%m-%d %H:%M:%S} UTC" if reading.time_s else ""
    fields = [f"{name}={value:.12g}" for name, value in reading.values.items()]
    fields += [
        f"{name}={str(state).lower()}"
        + (f" (alarm when true: {reading.alarms[name]})" if name in reading.alarms else "")
        for name, state in reading.states.items()
        if name not in reading.texts
    ]
    fields += [f'{name}="{text}"' for name, text in reading.texts.items()]
    fields += [f"{name}=FAULT" for name in reading.faults]
    return (
        f"device {reading.device}{when}{' (historical)' * reading.historical}: {', '.join(fields)}"
    )


def _indented(line: str) -> str:
    return fill(line, 100, initial_indent="  ", subsequent_indent="      ", break_on_hyphens=False)


def suggested_site(site: Site, outcomes: Iterable[Outcome]) -> str:
    """The text of a site file, with the devices and their fields as comments.

    `outcomes` are what the site's sources make of the messages.
    """
    text = "# Written by `stare-agent inspect`. Add `upstream` to send alerts to another broker.\n"
    settings: dict[str, object] = {"site": site.site}
    if local := _changed(site.local):
        settings["local"] = local
    text += _dump(settings) + "sources:\n"
    for source in site.sources:
        text += "".join(f"  {line}\n" for line in _dump([_changed(source)]).splitlines())
    devices = _fields_by_device(outcomes)
    lines = [*_device_lines(devices), *_suggestion_lines(devices)]
    return text + "\n" + "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _fields_by_device(outcomes: Iterable[Outcome]) -> dict[str, dict[str, None]]:
    devices: dict[str, dict[str, None]] = {}
    for outcome in outcomes:
        for reading in outcome.readings if isinstance(outcome, Decoded) else ():
            if len(devices) < MAX_DEVICES:
                fields = devices.setdefault(reading.device, {})
                if len(devices) <= _DEVICES_COMPARED and len(fields) < MAX_FIELDS:
                    fields |= dict.fromkeys([*reading.values, *reading.states])
    return devices


def _suggestion_lines(devices: dict[str, dict[str, None]]) -> list[str]:
    usable = {name: fields for name, fields in devices.items() if fields and name.isprintable()}
    found = list(suggestions(usable).items())[:_DEVICES_SHOWN]
    entries = (_dump({key: _InALine(settings)}).rstrip() for key, settings in found)
    lines = [f"  {entry}" for entry in entries if entry.isprintable()]
    advice = [
        "Their names suggest these settings, which find more faults. Enable the right ones.",
        "A `context` field explains others, and opens no anomaly of its own.",
    ]
    return ["", *advice, "devices:", *lines] if lines else []


def _device_lines(devices: dict[str, dict[str, None]]) -> list[str]:
    if not devices:
        return ["No device sent a reading yet; these sources are known by their other messages."]
    lines = [f"{count(len(devices), 'device')} heard:"]
    for name in sorted(list(devices)[:_DEVICES_SHOWN]):
        lines.append(f"  {printable(name)}: {shorten(', '.join(devices[name]), 200)}")
    if len(devices) > _DEVICES_SHOWN:
        lines.append(f"  and {len(devices) - _DEVICES_SHOWN:,} more")
    return lines


def _changed(section: Struct) -> dict[str, object]:
    """The keys that differ from their defaults. A list becomes a tuple, for `_Dumper`."""
    defaults = asdict(type(section)())
    changed = {key: value for key, value in asdict(section).items() if value != defaults[key]}
    keys = sorted(changed, key=lambda key: key != "preset")
    return {key: tuple(v) if isinstance(v := changed[key], list) else v for key in keys}


class _InALine(dict[str, object]):
    """A mapping that is written on one line, as `{a: b}`."""


class _Dumper(yaml.SafeDumper):
    """Writes a tuple on one line, as `[a, b]`."""

    def represent_in_a_line(self, items: tuple[str, ...]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


_Dumper.add_representer(tuple, _Dumper.represent_in_a_line)
_Dumper.add_representer(
    _InALine, lambda dumper, keys: dumper.represent_mapping("tag:yaml.org,2002:map", keys, True)
)


def _dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NO_WRAPPING)
