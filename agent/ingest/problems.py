"""Finds the mistakes in a `sources` entry that take the presets or the topic patterns to see.

The simpler checks are in `Source.problems`, since `agent.config` cannot import this package.
"""

from collections.abc import Callable, Iterator
from difflib import get_close_matches

from agent.config.section import Problem
from agent.config.sources import Source
from agent.config.zones import check_database_zone
from agent.ingest.names import Template
from agent.ingest.presets import NAMES, preset_rules, with_base
from agent.ingest.topics import compile_pattern
from agent.model.readings import MAX_NAME_CHARS
from agent.model.text import printable


def source_problems(source: Source) -> Iterator[Problem]:
    """The source's mistakes. If `source.problems()` is empty too, a Decoder can be made of it."""
    checks: list[tuple[str, str | None, Callable[[str], object]]] = [
        ("preset", source.preset, lambda _: _check_preset(source)),
        ("topic", source.topic, lambda topic: _check_topic(with_base(source.base, topic))),
        ("base", source.base, _check_base),
        ("device", source.device, Template),
        ("field", source.field, Template),
        ("timezone", source.timezone, check_database_zone),
        *(("exclude_topics", topic, compile_pattern) for topic in source.exclude_topics),
        *(("rename", name, _check_name) for name in source.rename.values()),
        *(("columns", name, _check_name) for name in source.columns),
    ]
    for key, text, check in checks:
        try:
            if text is not None:
                check(text)
        except ValueError as error:
            yield key, str(error)
    if len(set(source.rename.values())) < len(source.rename):
        yield "rename", "two fields get the same name, so one would hide the other"


def _check_preset(source: Source) -> None:
    if source.preset not in NAMES:
        near = get_close_matches(str(source.preset).lower(), NAMES, n=1)
        fix = f"did you mean {near[0]}?" if near else f"choose from {', '.join(NAMES)}"
        raise ValueError(f"there is no preset {source.preset!r}; {fix}")
    if not preset_rules(source):
        raise ValueError(f"{source.preset} reads several topics; move them with base, not topic")


def _check_topic(topic: str) -> None:
    names = compile_pattern(topic).groupindex
    for meant in ("device", "field"):
        if meant not in names and (near := get_close_matches(meant, names, n=1, cutoff=0.8)):
            raise ValueError(f"{{{near[0]}}} names nothing; did you mean {{{meant}}}?")


def _check_base(base: str) -> None:
    if "{" in base or "#" in base:
        raise ValueError("write only the levels before the device, such as home/zigbee2mqtt")
    compile_pattern(f"{base}/+")


def _check_name(name: str) -> None:
    if not 0 < len(printable(name)) <= MAX_NAME_CHARS:
        raise ValueError(f"a field's name has 1 to {MAX_NAME_CHARS} characters")
