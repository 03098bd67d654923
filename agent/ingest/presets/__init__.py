"""Ready-made mappings. Each is a YAML file here, written in the keys of a `sources` entry."""

from functools import cache
from importlib.resources import files
from typing import Any, Literal

import yaml

from agent.config.section import Duration, Section
from agent.config.site import build
from agent.config.sources import Source
from agent.ingest.reasons import IgnoredReason
from agent.ingest.topics import compile_pattern
from agent.model.events import Condition

NAMES = (
    *("zigbee2mqtt", "tasmota", "esphome", "shelly", "rtl_433", "theengs", "ruuvi"),
    *("ttn", "chirpstack", "sparkplug"),
)
"""The presets, in the order in which `guess` tries their signs."""


class AlarmEntry(Section, frozen=True):
    """The fields in which a vendor reports one danger, or a low battery."""

    of: Condition
    fields: list[str]
    """Globs of the last parts of their paths, in any case. `_` is a separator or none, `?` a
    number, and `*_` any words or none. A path may go on with `.value`."""
    numbers: Literal["state", "percent", "percent or volts", "ok", "sound"] | None = None
    """What a number there is. Left out, it is a measurement. As a `state`, all but 0 is raised.
    The others are a battery's: its level; `ok`, which is 1, 0 or a share; or a sign that it is
    `sound`, since a low one is reported as text."""
    raised: list[str] = []
    """With `calm`, globs of the only texts that count, for a field that reports other things too.
    Left out, booleans count, and the words in alarms.yaml."""
    calm: list[str] = []
    when: dict[str, str] = {}
    """With `unless`, conditions on the values beside it, for a name that other devices use for
    other things."""
    unless: dict[str, str] = {}


class PresetRule(Source, frozen=True):
    """The keys of a `sources` entry, and those that only presets have."""

    codec: Literal["ruuvi", "sparkplug"] | None = None
    """A vendor's own payload format."""
    housekeeping: tuple[str, ...] | None = None
    """The YAML files in this folder whose words mark a field as no measurement."""
    is_housekeeping: bool | None = None
    """Whether the topic's messages are ignored, even as a sign of life, unless the user asks for
    one of their fields."""
    include_states: list[str] | None = None
    """Read only these states, beside `states` and `alarms`. `include` is for numbers."""
    alarms: list[AlarmEntry] = []
    """Of the entries that fit a field, the first counts."""
    unit_keys: dict[str, list[str]] = {}
    """For each key in which the payload states a unit, globs of the fields that are in it."""
    no_probe: dict[str, list[float]] = {}
    """For a glob of fields, the numbers that say that no probe is plugged in."""
    identity: str | None = None
    """The name of the topic level that tells apart two devices of one name."""
    settle: Duration | None = None
    """One report may come as several whole messages within this time."""


class Sign(Section, frozen=True):
    """A kind of message by which `inspect` recognises a vendor's traffic."""

    topic: str
    """A topic pattern. If it has `{base}`, the message also shows the vendor's base topic."""
    when: dict[str, str] = {}
    """Globs that the topic's named levels or the payload must match, as in a source."""
    reads: str | None = None
    """The `topic` for the guessed source, where the preset's own would not fit."""


class Preset(PresetRule, frozen=True):
    """The contents of a preset's file.

    A file with `extends: NAME` starts from the keys under `preset` in NAME.yaml.
    """

    housekeeping: tuple[str, ...] | None = ("housekeeping",)
    rules: list[PresetRule] = []
    """Variants of the preset, each laid over its other keys. A message is read by the first whose
    topic and conditions fit."""
    ignore: dict[IgnoredReason, list[str]] = {}
    """Patterns of the vendor's other topics, by the reason for which they are ignored."""
    bridge_state: str | None = None
    """The topic on which a bridge says `online` before it sends its cached states."""
    signs: list[Sign] = []


@cache
def load_preset(name: str) -> Preset:
    keys = read_file(name)
    shared = read_file(keys.pop("extends"))["preset"] if "extends" in keys else {}
    return build(shared | keys, Preset)


def preset_rules(source: Source) -> list[PresetRule]:
    """The rules of a source's preset, each laid over the preset's common keys.

    If the source sets `topic`, the rules that have a topic of their own are left out.
    """
    if source.preset is None:
        return [PresetRule()]
    preset = load_preset(source.preset)
    rules = [rule for rule in preset.rules or [PresetRule()] if not (source.topic and rule.topic)]
    return [overlay(preset, rule) for rule in rules]


def ignored_topics(source: Source) -> list[tuple[IgnoredReason, str]]:
    """The patterns of the topics that a source does not read, each after its reason."""
    preset, base = _preset_and_base(source)
    pairs: list[tuple[IgnoredReason, str]] = []
    pairs += [("excluded_topic", with_base(base, pattern)) for pattern in source.exclude_topics]
    for reason, patterns in preset.ignore.items():
        for pattern in (with_base(base, pattern) for pattern in patterns):
            # A user who names one of these topics wants it read.
            if not (source.topic and compile_pattern(pattern).fullmatch(source.topic)):
                pairs.append((reason, pattern))
    return pairs


def bridge_state_topic(source: Source) -> str | None:
    """The topic on which the source's bridge says `online`, unless the source itself reads it."""
    preset, base = _preset_and_base(source)
    topic = preset.bridge_state and with_base(base, preset.bridge_state)
    return topic if topic != source.topic else None


def overlay(lower: PresetRule, upper: Source) -> PresetRule:
    """`lower` with the keys that `upper` sets laid over it. Lists and dicts are joined."""
    merged = {}
    for key in PresetRule.__struct_fields__:
        value, below = getattr(upper, key, None), getattr(lower, key)
        if value is None or below is None:
            merged[key] = below if value is None else value
        elif isinstance(value, list):
            merged[key] = [*below, *value]
        else:
            merged[key] = below | value if isinstance(value, dict) else value
    return PresetRule(**merged)


def with_base(base: str | None, pattern: str) -> str:
    """The pattern with its `{base}` filled in, or removed if the base is empty."""
    base = (base or "").rstrip("/")
    return pattern.replace("{base}/", base and f"{base}/")


def read_file(name: str) -> Any:
    return yaml.safe_load(files(__name__).joinpath(f"{name}.yaml").read_bytes())


def _preset_and_base(source: Source) -> tuple[Preset, str | None]:
    """A source's preset, and its base topic.

    If the source sets `topic` but no `base`, the base is the levels before the topic's first name.
    """
    preset = load_preset(source.preset) if source.preset else Preset()
    if source.topic and source.base is None and "/{" in source.topic:
        return preset, source.topic.partition("/{")[0]
    return preset, preset.base if source.base is None else source.base
