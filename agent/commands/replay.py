"""`replay`: a recording through the daemon's own engine."""

import argparse
import os
import shutil
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.commands.replay_options import add_arguments, table_options
from agent.config.site import Site
from agent.core.engine import Engine, Listener
from agent.model.errors import AgentError, UsageError
from agent.model.events import Event
from agent.model.readings import Ignored, Message, Reading, Rejected, Stamp
from agent.model.recording import Account
from agent.model.views import Row
from agent.recordings.captured import Capture
from agent.recordings.progress import progress_bar
from agent.recordings.source import Progress, Source, open_source
from agent.recordings.table import Table
from agent.recordings.trace import Trace
from agent.render.replay_summary import Summary, reading_notes
from agent.render.report import Report
from agent.site_file import load_site

__all__ = ["add_arguments", "main"]

Step = tuple[int, Stamp, Message | Reading]
"""What the engine is given next, with its line and its time."""


class _Listeners(list[Listener]):
    def judged(self, row: Row) -> None:
        for listener in self:
            listener.judged(row)

    def entered_top_n(self, device: str, seq: int) -> None:
        for listener in self:
            listener.entered_top_n(device, seq)


def main(arguments: argparse.Namespace) -> int:
    site = load_site(arguments.config) if arguments.config else Site(site="replay", sources=[])
    # A bar would be drawn over the lines of JSON.
    bar = progress_bar(wanted=not (arguments.jsonl and sys.stdout.isatty()))
    try:
        with open_source(arguments.file) as source, bar as progress:
            _refuse_overwriting(arguments, source)
            text = _replay(arguments, *_read(arguments, source, site, progress), source)
    except sqlite3.OperationalError as error:
        raise AgentError(
            f"a temporary file cannot be written ({error}); set TMPDIR to a folder with more room"
        ) from None
    print(text, file=sys.stderr if arguments.jsonl else sys.stdout)
    return 0


def _refuse_overwriting(arguments: argparse.Namespace, source: Source) -> None:
    kept = {"the recording": source.identity}
    if arguments.config:
        kept["the site file"] = arguments.config.stat()
    outputs = {"--trace": arguments.trace, "--report": arguments.report}
    for option, path in outputs.items():
        for what, identity in kept.items():
            if path and path.is_file() and os.path.samestat(path.stat(), identity):
                raise UsageError(f"{option} {path} would overwrite {what}; choose another name")
    if all(outputs.values()) and len({*map(os.path.realpath, outputs.values())}) == 1:
        raise UsageError(f"--trace and --report both name {arguments.trace}; choose two names")


def _read(
    arguments: argparse.Namespace, source: Source, site: Site, progress: Progress
) -> tuple[Site, Iterator[Step], Account]:
    options = table_options(arguments, source)
    if not source.is_capture:
        table = Table(source, options, progress)
        return site, table.readings(), table.account
    capture = Capture(source, progress)
    sources = [
        replace(each, exclude=each.exclude + options.ignore)
        for each in site.sources or capture.guess_sources()
    ]
    return replace(site, sources=sources), capture.messages(), capture.account


def _replay(
    arguments: argparse.Namespace,
    site: Site,
    steps: Iterator[Step],
    account: Account,
    source: Source,
) -> str:
    """Write the outputs, and give the summary."""
    first = next(steps)  # a file that cannot be read must leave earlier outputs as they are
    summary, listeners = Summary(), _Listeners()
    engine = Engine(site, run_id="replay", now=first[1], listener=listeners)
    listeners.append(summary)
    takers: list[Callable[[Event], object]] = [summary.add_event]
    if arguments.jsonl:
        takers.append(lambda event: sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n"))
    with ExitStack() as stack:
        if arguments.trace:
            trace_file = stack.enter_context(arguments.trace.open("w", encoding="utf-8"))
            trace = stack.enter_context(closing(Trace()))
            listeners.append(trace)
        if arguments.report:
            report_file = stack.enter_context(arguments.report.open("w", encoding="utf-8"))
            report = Report(Path(source.name).name)
            report.watch(engine.bands)
            listeners.append(report)
            takers.append(report.add_event)
        for event in _events(engine, chain([first], steps), account):
            for take in takers:
                take(event)
        if arguments.trace:
            trace.write(trace_file)
        if arguments.report:
            report_file.write(report.html(reading_notes(account)))
    return summary.text(source.name, account, engine.view(), shutil.get_terminal_size().columns)


def _events(engine: Engine, steps: Iterator[Step], account: Account) -> Iterator[Event]:
    for line, now, item in steps:
        outcome = engine.handle(item) if isinstance(item, Message) else engine.observe(item, now)
        if isinstance(outcome, Ignored | Rejected):
            account.skip(outcome.reason.replace("_", " "), line, outcome.detail)
        yield from engine.take_events()
        for error in engine.take_errors():
            account.note("a model failed", line, error)
    engine.flush(now)
    yield from engine.take_events()
