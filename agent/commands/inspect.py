"""`inspect`: how each message is read or, with no site file, a site file for what is heard."""

import argparse
import math
import re
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from agent.commands.arguments import duration
from agent.config.credentials import locate
from agent.config.delivery import Broker
from agent.config.site import Site
from agent.engine.settings import limited_fields
from agent.ingest.decoder import Decoder, own_filters
from agent.ingest.fields import OnLeftOut
from agent.ingest.guess import guess_sources
from agent.ingest.inspection import Transcript, json_line, suggested_site
from agent.model.errors import AgentError, UsageError
from agent.model.readings import Message, Rejected
from agent.model.text import count
from agent.mqtt.probe import listen
from agent.replay.capture import HOW_TO_CAPTURE, capture_lines, read_capture
from agent.site_file import load_site

SURVEY_S = 30.0
"""How long to listen when there is no site file and no `--for`."""
MAX_HELD = 200_000
"""With no site file, the most messages that are held to guess the sources from."""
MAX_HELD_BYTES = 32 << 20
"""The most bytes of topics and payloads that those messages may take."""

_BROKER_KEYS = ("host", "port", "username", "password_file")
Heard = Message | Rejected
"""A message, or the reason why a line of a capture is none."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="the site file; without one, print one")
    add("--capture", type=Path, metavar="FILE", help="from mosquitto_sub -F %%j; - is stdin")
    add("--jsonl", action="store_true", help="print one line of JSON for each message")
    add(
        "--for",
        dest="duration_s",
        type=duration,
        metavar="TIME",
        help=f"how long to listen (until Ctrl-C; with no site file, {SURVEY_S:g}s)",
    )
    add = parser.add_argument_group("the broker, in place of the site file's `local`").add_argument
    add("--host", help="(127.0.0.1)")
    add("--port", type=_port, help="(1883)")
    add("--username", metavar="NAME")
    add("--password-file", type=lambda path: str(Path(path).absolute()), metavar="FILE")


def main(arguments: argparse.Namespace) -> int:
    config, capture = arguments.config, arguments.capture
    if capture and arguments.duration_s is not None:
        raise UsageError("--for is how long to listen to a broker; leave it out with --capture")
    site = locate(load_site(config), config) if config else Site(site=_site_name(), sources=[])
    site = replace(site, local=_broker(site.local, arguments))
    heard = _captured(capture) if capture else _live(site, arguments.duration_s)
    if not config:
        held = _hold(heard)
        sources = guess_sources(each for each in held if isinstance(each, Message))
        if not sources and not arguments.jsonl:
            raise _nothing_found(len(held), live=not capture)
        site, heard = replace(site, sources=sources), chain(held, heard if capture else ())
    if arguments.jsonl:
        _print_lines(site, heard)
    elif config:
        _print_transcript(site, heard)
    else:
        decoder = _decoder(site)
        messages = (each for each in heard if isinstance(each, Message))
        outcomes = (decoder.decode(each, even_retained=True) for each in messages)
        print(suggested_site(site, outcomes), end="")
    return 0


def _decoder(site: Site, left_out: OnLeftOut = None) -> Decoder:
    """A decoder like the daemon's: a limit brings back a field that a preset leaves out."""
    return Decoder(site.sources, own_filters(site), left_out, limited=limited_fields(site))


def _print_lines(site: Site, heard: Iterable[Heard]) -> None:
    decoder = _decoder(site)
    with suppress(KeyboardInterrupt):
        for each in heard:
            if isinstance(each, Message):
                line = json_line(each.topic, decoder.decode(each), each.stamp.utc_s)
            else:
                line = json_line(None, each, 0)
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _print_transcript(site: Site, heard: Iterable[Heard]) -> None:
    left_out: set[str] = set()
    decoder, transcript = _decoder(site, left_out.add), Transcript()
    with suppress(KeyboardInterrupt):
        for each in heard:
            left_out.clear()
            if isinstance(each, Message):
                if_live = decoder.decode(each, even_retained=True) if each.retained else None
                outcome = decoder.decode(each)
                text = transcript.add(each.topic, outcome, left_out, if_live, each.payload)
            else:
                text = transcript.add(None, each)
            print(text, end="", flush=True)
    print(f"\n{transcript.totals(decoder.problems())}")


def _captured(path: Path) -> Iterator[Heard]:
    """The messages of a capture. Raises AgentError if its first lines hold none."""
    any_message = False
    with nullcontext(sys.stdin.buffer) if path == Path("-") else path.open("rb") as file:
        for number, each in enumerate(read_capture(capture_lines(file))):
            any_message |= isinstance(each, Message)
            if not any_message and number >= 10:
                break
            yield each
    if not any_message:
        raise AgentError(f"{path}: no captured message; {HOW_TO_CAPTURE}")


def _live(site: Site, duration_s: float | None) -> Iterator[Heard]:
    if duration_s is None:
        duration_s = math.inf if site.sources else SURVEY_S
    until = "until Ctrl-C" if duration_s == math.inf else f"for {duration_s:g} s, or until Ctrl-C"
    print(f"Listening to {site.local.address} {until}.", file=sys.stderr)
    # Subscribe to everything, so that a topic which no source has is shown too. `#` does not cover
    # topics that start with $, so the sources' filters for those are added.
    filters = Decoder(site.sources).filters
    wide = ["#", *(each for each in filters if each.startswith("$"))]
    messages = listen(site.local, wide, duration_s)
    try:
        first = list(islice(messages, 1))
    except AgentError:
        if not filters:
            raise
        # Some brokers refuse `#` to a login that may read its own sources.
        first, messages = [], listen(site.local, filters, duration_s)
    yield from chain(first, messages)


def _hold(heard: Iterator[Heard]) -> list[Heard]:
    """Collects messages until they end, Ctrl-C is pressed, or too many are held."""
    held: list[Heard] = []
    size = 0
    with suppress(KeyboardInterrupt):
        for each in heard:
            held.append(each)
            size += len(each.topic) + len(each.payload) if isinstance(each, Message) else 0
            if len(held) >= MAX_HELD or size >= MAX_HELD_BYTES:
                print(f"Guessing from the first {len(held):,} messages.", file=sys.stderr)
                break
    return held


def _nothing_found(messages: int, *, live: bool) -> AgentError:
    found = f"none of {count(messages, 'message')} held a reading" if messages else "heard nothing"
    longer = "listen longer with --for 10m, or " if live else ""
    return AgentError(f"{found}; {longer}write `sources` by hand, as in docs/sources.md")


def _broker(broker: Broker, arguments: argparse.Namespace) -> Broker:
    """The broker, with the options of the command line in place of its own keys."""
    given = {key: value for key in _BROKER_KEYS if (value := getattr(arguments, key)) is not None}
    if "password_file" in given:
        given["password"] = None
    broker = replace(broker, **given)
    for key, problem in broker.problems():
        raise UsageError(f"--{key}: {problem}")
    return broker


def _site_name() -> str:
    return re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0]) or "site"


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 65_536):
        raise argparse.ArgumentTypeError("a port is a number from 1 to 65535")
    return int(text)
