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

NAMES = (
    *("zigbee2mqtt", "tasmota", "esphome", "shelly", "rtl_433", "theengs", "ruuvi"),
    *("ttn", "chirpstack", "sparkplug"),
)


class PresetRule(Source, frozen=True):
    """The keys of a `sources` entry, and those that only presets have."""

    codec: Literal["ruuvi", "sparkplug"] | None = None
    """A vendor's own payload format."""
    housekeeping: tuple[str, ...] | None = None
    """Files here whose words mark a field as no measurement."""
    is_housekeeping: bool | None = None
    """The topic gives no reading and no sign of life, unless a field of it is asked for."""
    include_states: list[str] | None = None
    """Read only these states, beside `states` and `alarms`. `include` is for numbers."""
    alarms: list[str] = []
    """States that mean danger when true."""
    words: dict[str, bool] = {}
    """The vendor's words for true and false in `states` and `alarms`, in lower case."""
    no_probe: dict[str, list[float]] = {}
    """For a glob of fields, the numbers that say that no probe is plugged in."""
    identity: str | None = None
    """The topic level that tells apart two devices of one name."""
    settle: Duration | None = None
    """One report may come as several whole messages within this time."""


class Sign(Section, frozen=True):
    """A message by which `inspect` knows a vendor's traffic."""

    topic: str
    """A pattern. Where it has `{base}`, the message also gives the base."""
    when: dict[str, str] = {}
    reads: str | None = None
    """The topic to read, where it is not the preset's."""


class Preset(PresetRule, frozen=True):
    housekeeping: tuple[str, ...] | None = ("housekeeping",)
    rules: list[PresetRule] = []
    """Variants of the keys above. The first whose topic and conditions fit reads a message."""
    ignore: dict[IgnoredReason, list[str]] = {}
    """Patterns of the vendor's other topics, by what they carry."""
    bridge_state: str | None = None
    """The topic on which a bridge says `online` before it sends its cached states."""
    signs: list[Sign] = []


@cache
def load_preset(name: str) -> Preset:
    keys = read_file(name)
    shared = read_file(keys.pop("extends"))["preset"] if "extends" in keys else {}
    return build(shared | keys, Preset)


def preset_rules(source: Source) -> list[PresetRule]:
    """The preset's rules, each whole. A topic of the user's drops those that have their own."""
    if source.preset is None:
        return [PresetRule()]
    preset = load_preset(source.preset)
    rules = [rule for rule in preset.rules or [PresetRule()] if not (source.topic and rule.topic)]
    return [overlay(preset, rule) for rule in rules]


def ignored_topics(source: Source) -> list[tuple[IgnoredReason, str]]:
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
    preset, base = _preset_and_base(source)
    topic = preset.bridge_state and with_base(base, preset.bridge_state)
    return topic if topic != source.topic else None


def overlay(lower: PresetRule, upper: Source) -> PresetRule:
    """`upper`'s keys where it has them. Lists and maps add up."""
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
    base = (base or "").rstrip("/")
    return pattern.replace("{base}/", base and f"{base}/")


def read_file(name: str) -> Any:
    return yaml.safe_load(files(__name__).joinpath(f"{name}.yaml").read_bytes())


def _preset_and_base(source: Source) -> tuple[Preset, str | None]:
    preset = load_preset(source.preset) if source.preset else Preset()
    if source.topic and source.base is None and "/{" in source.topic:
        return preset, source.topic.partition("/{")[0]
    return preset, preset.base if source.base is None else source.base
