"""The daemon's side of `backup`: it keeps the state file still, while the command copies it."""

from collections.abc import Iterator
from math import inf

from agent.control.context import Context
from agent.control.local_requests import FreezeReply
from agent.control.requests import Done
from agent.history.recorder import Recorder
from agent.model.errors import AgentError
from agent.model.readings import GatewayTime
from agent.system.log import log
from agent.system.part import Part

SAVE_STEP_BYTES = 1 << 20
LONGEST_FREEZE_S = 900.0
"""Commits gather in SQLite's log meanwhile, so a command that died must not be awaited for ever."""


class Backups(Part):
    """One at a time. A new one takes over, since the command of the one before may have died."""

    def __init__(self, context: Context, recorder: Recorder) -> None:
        self._frozen_until_s = inf
        """When the freeze is given up. Infinite while the file is not frozen."""
        self._context = context
        self._recorder = recorder
        self._backup: str | None = None
        self._unsaved: Iterator[tuple[str, bytes | None]] = iter(())

    @property
    def due_s(self) -> float:
        return self._frozen_until_s

    def turn(self, now: GatewayTime) -> None:
        if now.mono_s >= self._frozen_until_s:
            self._release()

    def freeze(self, backup: str) -> FreezeReply:
        """The models are saved first, a part with each request, so that detection goes on."""
        context, engine = self._context, self._context.engine
        self._release()
        if backup != self._backup:
            self._backup, self._unsaved = backup, engine.take_records(everything=True)
        size = 0
        for key, value in self._unsaved:
            context.store.put("records", key, value)
            if (size := size + len(value or b"")) >= SAVE_STEP_BYTES:
                break
        if not context.commit():
            raise AgentError(f"No backup was made: {context.store.failure}.")
        if size >= SAVE_STEP_BYTES:
            return FreezeReply(None)
        self._recorder.collect_aggregates()
        unfinished = (s for name in engine.device_names() for s in engine.open_aggregates(name))
        with self._recorder.aggregates.including(unfinished):
            path = context.store.freeze()
        self._frozen_until_s = context.now.mono_s + LONGEST_FREEZE_S
        log.info("a backup is being made")
        return FreezeReply(path.name)

    def thaw(self, backup: str) -> Done:
        if backup != self._backup or not self._release():
            raise AgentError(
                "No backup was made: the state file changed while it was copied. The agent "
                "restarted, its disk filled, another backup began, or the copy took over "
                f"{LONGEST_FREEZE_S / 60:g} minutes. Try again."
            )
        return Done("The state file stayed as it was.")

    def _release(self) -> bool:
        """True if the file was frozen, and has stayed untouched."""
        was_frozen, self._frozen_until_s = self._frozen_until_s < inf, inf
        return was_frozen and self._context.store.thaw()
