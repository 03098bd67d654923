"""`replay`: runs a recording through the same engine as the daemon's, and writes the results."""

import argparse
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TextIO

import msgspec

from agent.commands.replay_options import add_table_arguments, table_options
from agent.config.site import Site
from agent.engine.engine import Listener
from agent.model.errors import UsageError
from agent.model.events import Event
from agent.model.views import Row
from agent.replay.printout import Printout, account_lines
from agent.replay.progress import progress_bar
from agent.replay.recording import Progress, RecordingFile, open_recording
from agent.replay.replay import Replay
from agent.replay.trace import Trace
from agent.site_file import load_site


class _Listeners(list[Listener]):
    """Passes each of the engine's calls on to several listeners."""

    def scored(self, row: Row) -> None:
        for listener in self:
            listener.scored(row)

    def entered_top_n(self, device: str, seq: int) -> None:
        for listener in self:
            listener.entered_top_n(device, seq)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV table or a .jsonl capture; - is stdin")
    add("--config", type=Path, metavar="FILE", help="a site file; without one, the defaults apply")

    add = parser.add_argument_group("output").add_argument
    add("--jsonl", action="store_true", help="print the messages that a live run would publish")
    add("--trace", type=Path, metavar="OUT.csv", help="write how each reading was judged")
    add("--report", type=Path, metavar="OUT.html", help="write one page with charts")
    add_table_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    site = load_site(arguments.config) if arguments.config else Site(site="replay", sources=[])
    # A bar would be drawn over the lines of JSON.
    bar = progress_bar(wanted=not (arguments.jsonl and sys.stdout.isatty()))
    with open_recording(arguments.file) as recording, bar as progress:
        _refuse_overwriting(arguments, recording)
        for path in filter(None, (arguments.trace, arguments.report)):
            _check_writable(path)
        text = _replay(arguments, recording, site, progress)
    print(text, file=sys.stderr if arguments.jsonl else sys.stdout)
    return 0


def _refuse_overwriting(arguments: argparse.Namespace, recording: RecordingFile) -> None:
    kept = {"the recording": recording.identity}
    if arguments.config:
        kept["the site file"] = arguments.config.stat()
    outputs = {"--trace": arguments.trace, "--report": arguments.report}
    for option, path in outputs.items():
        for what, identity in kept.items():
            if path and path.is_file() and os.path.samestat(path.stat(), identity):
                raise UsageError(f"{option} {path} would overwrite {what}; choose another name")
    if all(outputs.values()) and len({*map(os.path.realpath, outputs.values())}) == 1:
        raise UsageError(f"--trace and --report both name {arguments.trace}; choose two names")


def _replay(
    arguments: argparse.Namespace, recording: RecordingFile, site: Site, progress: Progress
) -> str:
    """Run the replay, write the outputs that were asked for, and return the text to print."""
    printout = Printout()
    listeners = _Listeners([printout])
    listener = listeners if arguments.trace or arguments.report else printout
    options = table_options(arguments, recording)
    counts_only = not (arguments.jsonl or arguments.report)
    replay = Replay(recording, site, options, progress, listener, counts_only=counts_only)
    engine, account = replay.engine, replay.account
    trace, report = None, None
    consumers: list[Callable[[Event], object]] = [printout.add_event]
    if arguments.jsonl:
        consumers.append(lambda event: sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n"))
    with ExitStack() as stack:
        if arguments.trace:
            trace = stack.enter_context(closing(Trace()))
            listeners.append(trace)
        if arguments.report:
            # The report is imported here, since its templates take a while to load.
            from agent.replay.report.page import Report

            report = Report(Path(recording.name).name, replay.site.zone)
            report.watch(engine.bands, engine.detail)
            listeners.append(report)
            consumers.append(report.add_event)
        for event in replay.events():
            for consume in consumers:
                consume(event)
        view = engine.view()
        unchecked = printout.unchecked.sentences(replay.site, view, account)
        outputs: dict[Path, Callable[[TextIO], object]] = {}
        if trace:
            outputs[arguments.trace] = trace.write
        if report:
            page = report.html(account_lines(account), doubts=unchecked, units=account.units)
            outputs[arguments.report] = lambda file: file.write(page)
        _write_together(outputs)
    width = shutil.get_terminal_size().columns
    return printout.text(recording.name, account, view, unchecked, replay.site.zone, width)


def _check_writable(path: Path) -> None:
    """Raise now the OSError that `_write_together` would raise after a long replay."""
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _write_together(outputs: dict[Path, Callable[[TextIO], object]]) -> None:
    """Write each path with its function, and replace earlier files only once all are complete."""
    with ExitStack() as stack:
        drafts: dict[Path, Path] = {}
        for path, write in outputs.items():
            draft = path
            if not _is_stream(path):
                target = path.resolve()
                folder = tempfile.TemporaryDirectory(prefix=".replay-", dir=target.parent)
                draft = drafts[target] = Path(stack.enter_context(folder), target.name)
            with draft.open("w", encoding="utf-8") as file:
                write(file)
        for target, draft in drafts.items():
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def _is_stream(path: Path) -> bool:
    """Whether the path is a stream, such as /dev/stdout or a pipe, which must not be replaced."""
    return path.exists() and (not path.is_file() or path.absolute().parent.match("/dev"))
