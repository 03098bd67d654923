"""Runs a recording through an engine of its own."""

import re
from ast import literal_eval
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from agent.config.site import Site
from agent.engine.engine import Engine, Listener
from agent.engine.settings import limited_fields
from agent.model.clocks import GatewayTime
from agent.model.events import Event
from agent.model.readings import Ignored, Message, Reading, Rejected
from agent.replay.capture import Capture
from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables.table_file import TableFile
from agent.replay.types import TableOptions

_NO_ROOM = {
    "too_many_devices": "since max_devices was reached",
    "out_of_memory": "since max_memory_megabytes was reached",
}
"""The engine's reasons for refusing a new device, each with its wording for the user."""
_QUOTED = re.compile(r"""(['"]).*\1""")
"""Finds the device's name in the detail of a _NO_ROOM refusal, which quotes it with `repr`."""

Step = tuple[int, GatewayTime, Message | Reading]
"""A line number, a time, and the message or reading that the engine is given at that time."""


class Replay:
    """A recording, and a new engine to run it through.

    Making one raises AgentError if the file cannot be read. A table is checked to its end first.
    """

    def __init__(
        self,
        recording: RecordingFile,
        site: Site,
        options: TableOptions,
        progress: Progress,
        listener: Listener | None = None,
        *,
        counts_only: bool = False,
    ) -> None:
        if options.timezone:
            site = replace(site, timezone=str(options.timezone))
        if recording.is_capture:
            capture = Capture(recording, progress)
            sources = site.sources or capture.guess_sources()
            sources = [replace(each, exclude=each.exclude + options.ignore) for each in sources]
            site = replace(site, sources=sources)
            steps: Iterator[Step] = capture.messages()
            self.account = capture.account
        else:
            zone = options.timezone or (site.zone if site.timezone else None)
            options = replace(options, timezone=zone)
            table = TableFile(recording, options, progress, limited_fields(site))
            if site.timezone is None and not table.is_zoned:
                # Schedules and printed times then agree with the clock times in the file.
                site = replace(site, timezone="UTC")
            steps = table.readings()
            self.account = table.account
        first = next(steps)
        self._steps: Iterator[Step] = chain([first], steps)
        self.site = site
        """The site as the engine has it, with any zone and sources that the replay has filled in.
        """
        self.engine = Engine(
            site, run_id="replay", now=first[1], listener=listener, counts_only=counts_only
        )

    def events(self) -> Iterator[Event]:
        """Give the engine the whole recording, and yield its events. Call this only once."""
        engine, account = self.engine, self.account
        for line, now, item in self._steps:
            outcome = (
                engine.handle(item) if isinstance(item, Message) else engine.observe(item, now)
            )
            if outcome and isinstance(outcome, Ignored | Rejected):
                self._skip(line, outcome)
            if events := engine.pop_events():
                yield from events
            for error in engine.pop_errors():
                account.add_oddity("a model failed", line, error)
        # A table may end in rows that have a time and no values. The engine's clock runs on to the
        # last of them, so that it can find the devices silent.
        if account.end_s > now.utc_s:
            now = GatewayTime.recorded(account.end_s)
        account.end_s = now.utc_s
        engine.flush(now)
        yield from engine.pop_events()

    def _skip(self, line: int, outcome: Ignored | Rejected) -> None:
        """Count in the account a message or reading that the engine did not use."""
        self.account.skip(outcome.reason.replace("_", " "), line, outcome.detail)
        if outcome.reason in _NO_ROOM and (name := _QUOTED.search(outcome.detail)):
            self.account.leave_unchecked(_NO_ROOM[outcome.reason], literal_eval(name[0]))
