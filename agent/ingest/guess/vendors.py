"""Knows a vendor's traffic, and the base that it has been moved to, by its preset's signs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from agent.config.sources import Source
from agent.ingest.decoder import Decoder
from agent.ingest.formats.json_text import parse_json
from agent.ingest.names import find_text
from agent.ingest.presets import NAMES, Sign, load_preset, under
from agent.ingest.problems import source_problems
from agent.ingest.reasons import BrokenMessage
from agent.ingest.topics import compile_pattern
from agent.model.readings import Ignored, Message

MAX_SOURCES = 32


def vendor_sources(messages: list[Message]) -> list[Source]:
    found = [(source, message) for message in messages for source in _recognise(message)]
    # A device's name may hold slashes, so of two bases that fit, the shorter is right.
    found.sort(key=lambda pair: (len(pair[0].base or ""), NAMES.index(pair[0].preset)))
    sources: list[Source] = []
    decoders: dict[str | None, Decoder] = {}
    for source, message in found:
        if source in sources or len(sources) == MAX_SOURCES:
            continue
        known = decoders.get(source.preset)
        outcome = known and known.decode(message)
        is_new = outcome is None or (isinstance(outcome, Ignored) and outcome.reason == "no_source")
        if is_new and not any(source_problems(source)):
            sources.append(source)
            decoders[source.preset] = Decoder([s for s in sources if s.preset == source.preset])
    return sources


def _recognise(message: Message) -> Iterator[Source]:
    for name, sign, regex in _signs():
        if (match := regex.fullmatch(message.topic)) and _holds(sign, match, message.payload):
            yield Source(preset=name, base=match.groupdict().get("base"), topic=sign.reads)
            return


def _holds(sign: Sign, match: re.Match[str], payload: bytes) -> bool:
    scopes = [match.groupdict()]
    if sign.when:
        with suppress(BrokenMessage):
            scopes.append(parse_json(payload))
    texts = ((find_text(scopes, path), glob) for path, glob in sign.when.items())
    return all(text is not None and fnmatchcase(text, glob) for text, glob in texts)


@cache
def _signs() -> list[tuple[str, Sign, re.Pattern[str]]]:
    """Every sign under its preset's usual base, and then every sign under any base."""
    presets = {name: load_preset(name) for name in NAMES}
    return [
        (name, sign, compile_pattern(under("{base#}" if moved else preset.base, sign.topic)))
        for moved in (False, True)
        for name, preset in presets.items()
        for sign in preset.signs
    ]
