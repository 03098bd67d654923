"""Ready-made mappings. Each is a YAML file here, written in the keys of a `sources` entry."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from msgspec.structs import asdict, replace

from agent.config.section import Section
from agent.config.site import build
from agent.config.sources import Source
from agent.ingest.reasons import IgnoredReason
from agent.ingest.topics import compile_pattern

NAMES = ("zigbee2mqtt", "tasmota", "esphome", "shelly", "rtl_433", "theengs", "ttn", "chirpstack")


class Sign(Section, frozen=True):
    """A message by which `inspect` knows a vendor's traffic."""

    topic: str
    """A pattern. Where it has `{base}`, the message also gives the base."""
    when: dict[str, str] = {}
    reads: str | None = None
    """The topic to read, where it is not the preset's."""


class Preset(Source, frozen=True):
    rules: list[Source] = []
    """Variants of the keys above. The first whose topic and conditions fit reads a message."""
    ignore: dict[IgnoredReason, list[str]] = {}
    """Patterns of the vendor's other topics, by what they carry."""
    exclude_lists: tuple[str, ...] = ("housekeeping",)
    """Files here that add to `exclude`."""
    signs: list[Sign] = []


@cache
def load_preset(name: str) -> Preset:
    preset = build(_read(name), Preset)
    shared = [glob for file in preset.exclude_lists for glob in exclude_list(file)]
    return replace(preset, exclude=[*shared, *preset.exclude])


@cache
def exclude_list(name: str) -> list[str]:
    return list(_read(name))


def preset_rules(source: Source) -> list[Source]:
    """The preset's rules, each whole. A topic of the user's drops those that have their own."""
    if source.preset is None:
        return [Source()]
    preset = load_preset(source.preset)
    rules = [rule for rule in preset.rules or [Source()] if not (source.topic and rule.topic)]
    return [overlay(preset, rule) for rule in rules]


def ignored_topics(source: Source) -> list[tuple[IgnoredReason, str]]:
    preset = load_preset(source.preset) if source.preset else Preset()
    base = overlay(preset, source).base
    if source.topic and source.base is None and "/{" in source.topic:
        base = source.topic.partition("/{")[0]
    pairs: list[tuple[IgnoredReason, str]] = []
    pairs += [("excluded_topic", under(base, pattern)) for pattern in source.exclude_topics]
    for reason, patterns in preset.ignore.items():
        for pattern in (under(base, pattern) for pattern in patterns):
            # A user who names one of these topics wants it read.
            if not (source.topic and compile_pattern(pattern).fullmatch(source.topic)):
                pairs.append((reason, pattern))
    return pairs


def overlay(lower: Source, upper: Source) -> Source:
    """`upper`'s keys where it has them. Lists and maps add up."""
    merged = {}
    for key, value in asdict(upper).items():
        if key not in Source.__struct_fields__:
            continue
        below = getattr(lower, key)
        if value is None or below is None:
            merged[key] = below if value is None else value
        elif isinstance(value, list):
            merged[key] = [*below, *value]
        else:
            merged[key] = below | value if isinstance(value, dict) else value
    return Source(**merged)


def under(base: str | None, pattern: str) -> str:
    base = (base or "").rstrip("/")
    return pattern.replace("{base}/", base and f"{base}/")


def _read(name: str) -> Any:
    return yaml.safe_load(files(__name__).joinpath(f"{name}.yaml").read_bytes())
