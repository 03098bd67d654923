"""A site file for what `inspect` heard, with the devices and their fields as comments."""

from collections.abc import Iterable
from textwrap import shorten

import yaml
from msgspec import Struct
from msgspec.structs import asdict

from agent.config.site import Site
from agent.model.readings import MAX_FIELDS, Decoded, Outcome
from agent.model.text import count, printable

MAX_DEVICES = 10_000
_DEVICES_SHOWN = 40
_NO_WRAPPING = 10_000


def suggested_site(site: Site, outcomes: Iterable[Outcome]) -> str:
    """`outcomes` are what the site's sources make of the messages. Memory: MAX_DEVICES names."""
    text = "# Written by `stare-agent inspect`. Add `upstream` to send alerts to another broker.\n"
    settings: dict[str, object] = {"site": site.site}
    if local := _changed(site.local):
        settings["local"] = local
    text += _dump(settings) + "sources:\n"
    for source in site.sources:
        text += "".join(f"  {line}\n" for line in _dump([_changed(source)]).splitlines())
    return text + "\n" + "".join(f"# {line}\n" for line in _device_lines(outcomes))


def _device_lines(outcomes: Iterable[Outcome]) -> list[str]:
    devices: dict[str, dict[str, None]] = {}
    for outcome in outcomes:
        for reading in outcome.readings if isinstance(outcome, Decoded) else ():
            if len(devices) < MAX_DEVICES:
                fields = devices.setdefault(reading.device, {})
                if len(devices) <= _DEVICES_SHOWN and len(fields) < MAX_FIELDS:
                    fields |= dict.fromkeys([*reading.values, *reading.states])
    if not devices:
        return ["No device sent a reading yet; these sources are known by their other messages."]
    lines = [f"{count(len(devices), 'device')} heard:"]
    for name in sorted(list(devices)[:_DEVICES_SHOWN]):
        lines.append(f"  {printable(name)}: {shorten(', '.join(devices[name]), 200)}")
    if len(devices) > _DEVICES_SHOWN:
        lines.append(f"  and {len(devices) - _DEVICES_SHOWN:,} more")
    return lines


def _changed(section: Struct) -> dict[str, object]:
    """The keys that differ from their defaults. A list becomes a tuple, to be written in a line."""
    defaults = asdict(type(section)())
    changed = {key: value for key, value in asdict(section).items() if value != defaults[key]}
    keys = sorted(changed, key=lambda key: key != "preset")
    return {key: tuple(v) if isinstance(v := changed[key], list) else v for key in keys}


class _Dumper(yaml.SafeDumper):
    def represent_in_a_line(self, items: tuple[str, ...]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


_Dumper.add_representer(tuple, _Dumper.represent_in_a_line)


def _dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NO_WRAPPING)
