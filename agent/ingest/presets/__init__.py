"""Ready-made mappings. Each is a YAML file here, written in the keys of a `sources` entry."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from msgspec.structs import asdict, replace

from agent.config.site import build
from agent.config.sources import Source
from agent.ingest.reasons import IgnoredReason

NAMES = ("zigbee2mqtt", "tasmota", "esphome", "shelly", "rtl_433", "theengs", "ttn", "chirpstack")


class Preset(Source, frozen=True):
    rules: list[Source] = []
    """Variants of the keys above. The first whose topic and conditions fit reads a message."""
    ignore: dict[IgnoredReason, list[str]] = {}
    """Patterns of the vendor's other topics, by what they carry."""


@cache
def load_preset(name: str) -> Preset:
    preset = build(_read(name), Preset)
    return replace(preset, exclude=[*housekeeping(), *preset.exclude])


@cache
def housekeeping() -> list[str]:
    """Globs of the fields that are no measurement, whoever sends them."""
    return list(_read("housekeeping"))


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
    ignore = {"excluded_topic": source.exclude_topics} | preset.ignore
    pairs: list[Any] = [(why, under(base, topic)) for why in ignore for topic in ignore[why]]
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
