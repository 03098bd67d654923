"""Carries out operators' requests, from the control socket or the broker, on the main thread."""

import logging
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from agent.control.answers import Answers
from agent.control.backups import Backups
from agent.control.context import Context
from agent.control.device_commands import CommandOutcome, DeviceCommands
from agent.control.local_requests import (
    Export,
    ExportPage,
    ExportRow,
    FindDevice,
    FoundDevice,
    Freeze,
    Learn,
    Rename,
    Reply,
    Request,
    Thaw,
)
from agent.control.names import known_fields
from agent.control.period import period
from agent.control.requests import (
    Acknowledge,
    Answer,
    Done,
    HistoryReply,
    ListHistory,
    Refusal,
    Relearn,
    RemoteReply,
    RemoteRequest,
    SetMute,
    ShowStatus,
    StatusReply,
)
from agent.history.recorder import Recorder
from agent.history.types import MAX_PAGE, Action, Selection, Series
from agent.model.errors import AgentError
from agent.model.events import utc
from agent.model.text import printable
from agent.system.log import log, sparingly

REMOTE_PAGE = 50
"""The most entries of each kind in a page of history that goes through the broker."""
LOOK_S = 3600.0
"""One sender's looks at the status, or at the history, are put on record once in this time."""
MAX_LOOKS = 100
"""How many recent looks are remembered. One that is forgotten is put on record again."""


class Operations:
    def __init__(self, context: Context, recorder: Recorder, backups: Backups) -> None:
        self._context = context
        self._recorder = recorder
        self._backups = backups
        self._commands = DeviceCommands(context, recorder)
        self.answers = Answers(context, recorder, self.carry_out)
        self._looks_s: dict[tuple[str, str], float] = {}
        """When each sender's look of each kind was last put on record."""

    def carry_out(self, request: RemoteRequest, origin: str | None = None) -> RemoteReply:
        """Carry out a request of the kinds that may come through the broker, and commit it.

        `origin` is the user@host of a request that did. Such a request is added to the history even
        if it changes nothing or is refused, unless it repeats a look.
        """
        try:
            match request:
                case ShowStatus():
                    self._add_look(request, origin, "The status was shown.")
                    return StatusReply(self._context.status())
                case ListHistory():
                    reply = self._history(request, REMOTE_PAGE if origin else MAX_PAGE)
                    self._add_look(request, origin, "The history was shown.")
                    return reply
                case Acknowledge():
                    return self._done(request, self._commands.acknowledge(request, origin), origin)
                case SetMute():
                    return self._done(request, self._commands.mute(request), origin)
                case Answer():
                    return self.answers.take(request)
                case Relearn():
                    return self._done(request, self._commands.relearn(request), origin)
        except Exception as error:
            refusal = _refusal(error)
            self._add_action_if_remote(request, origin, f"Refused: {refusal.text}")
            return refusal

    def carry_out_locally(self, request: Request) -> Reply:
        """Carry out any request from the control socket."""
        try:
            match request:
                case Export():
                    return self._export(request)
                case FindDevice(typed):
                    return self._found(self._commands.find_or_new(typed))
                case Learn():
                    return self._done(request, self._commands.learn(request), None)
                case Rename():
                    return self._done(request, self._commands.rename(request), None)
                case Freeze(backup):
                    return self._backups.freeze(backup)
                case Thaw(backup):
                    return self._backups.thaw(backup)
        except Exception as error:
            return _refusal(error)
        return self.carry_out(request)

    def _history(self, request: ListHistory, page_size: int) -> HistoryReply:
        recorder, site = self._recorder, self._context.site
        device = None if request.device is None else self._commands.find_past(request.device)
        start_s, end_s = period(request.since, request.until, self._context.now.utc_s, site.zone)
        selection = Selection(
            device=device,
            start_s=start_s,
            end_s=end_s,
            offset=request.offset,
            limit=page_size,
            open_first=False,
        )
        incidents = recorder.incidents(selection)
        total, mutes, actions = incidents.total, [], []
        if not request.incidents_only:
            of_mutes = recorder.mutes(selection)
            of_actions = recorder.actions(selection)
            mutes, actions = of_mutes.entries, of_actions.entries
            total = max(total, of_mutes.total, of_actions.total)
        since, until = utc(start_s), None if request.until is None else utc(end_s)
        offset = request.offset + page_size
        more = replace(request, since=since.isoformat(), until=_iso(until), offset=offset)
        return HistoryReply(
            site.timezone,
            since,
            until,
            incidents.entries,
            mutes,
            actions,
            more if offset < total else None,
        )

    def _export(self, request: Export) -> ExportPage:
        site, device = self._context.site, self._commands.find_past(request.device)
        start_s, end_s = period(request.since, request.until, self._context.now.utc_s, site.zone)
        found, next_s = self._recorder.export_page(device, start_s, end_s)
        rows = [row for series in found for row in _export_rows(series)]
        until = None if request.until is None else utc(end_s)
        more = None if next_s is None else Export(device, utc(next_s).isoformat(), _iso(until))
        return ExportPage(site.timezone, rows, more)

    def _found(self, device: str) -> FoundDevice:
        detail = self._context.engine.detail(device)
        return FoundDevice(device, known_fields(detail.view) if detail else [])

    def _done(self, request: Request, outcome: CommandOutcome, origin: str | None) -> Done:
        """Add a command that succeeded to the history, commit it, log it, and make its reply."""
        text = printable(outcome.text)
        self._add_action(request, outcome.device, text, origin)
        is_saved = self._context.commit()
        log.info("%s%s: %s", _command(request), f" from {origin}" if origin else "", text)
        if not is_saved:
            text += " The disk cannot be written, so a restart would undo this."
        return Done(text)

    def _add_look(self, request: Request, origin: str | None, text: str) -> None:
        """The office's page asks at each refresh, which must not fill the history."""
        if origin is None:
            return
        key, now_s = (origin, _command(request)), self._context.now.mono_s
        if key not in self._looks_s or now_s >= self._looks_s[key] + LOOK_S:
            self._looks_s = dict([*self._looks_s.items(), (key, now_s)][-MAX_LOOKS:])
            self._add_action(request, None, text, origin)

    def _add_action_if_remote(self, request: Request, origin: str | None, text: str) -> None:
        """A request that changed nothing is kept only if it came through the broker."""
        if origin is not None:
            self._add_action(request, None, text, origin)

    def _add_action(
        self, request: Request, device: str | None, text: str, origin: str | None
    ) -> None:
        time, command = utc(self._context.now.utc_s), _command(request)
        action = Action(time=time, command=command, device=device, outcome=text, origin=origin)
        self._recorder.entries.add_action(action)


def _export_rows(series: Series) -> Iterator[ExportRow]:
    """A row for each quarter that has a reading of its own."""
    own = series.count > 0
    times, columns = (
        series.start_s[own].tolist(),
        (series.min, series.mean, series.max, series.count),
    )
    values = (column[own].tolist() for column in columns)
    return zip(times, [series.field] * len(times), *values, strict=True)


def _command(request: Request) -> str:
    return str(request.__struct_config__.tag)


def _iso(time: datetime | None) -> str | None:
    return None if time is None else time.isoformat()


def _refusal(error: Exception) -> Refusal:
    """The reply to a request that failed. Even a bug gives a refusal, so the daemon runs on."""
    if isinstance(error, AgentError):
        return Refusal(printable(str(error)))
    sparingly(logging.ERROR, "request failed", f"a request failed: {error!r}")
    return Refusal(printable(f"The agent failed at this ({error!r}). Please report it."))
