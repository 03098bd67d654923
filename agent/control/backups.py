"""The daemon's side of `backup`: the state file stays unchanged while the command copies it."""

from collections.abc import Iterator
from math import inf

from agent.control.context import Context
from agent.control.local_requests import FreezeReply
from agent.control.requests import Done
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.system.log import log
from agent.system.part import Part

SAVE_STEP_BYTES = 1 << 20
"""About this much of the models is saved for each Freeze request."""
LONGEST_FREEZE_S = 900.0
"""A freeze is given up after this long. The command may have died, and SQLite's write-ahead log
grows for as long as the file is frozen."""


class Backups(Part):
    """One backup runs at a time. A new one takes over, since the last command may have died."""

    def __init__(self, context: Context) -> None:
        self._frozen_until_s = inf
        """When the freeze is given up. Infinite while the file is not frozen."""
        self._context = context
        self._backup: str | None = None
        self._unsaved: Iterator[tuple[str, bytes | None]] = iter(())

    @property
    def due_s(self) -> float:
        return self._frozen_until_s

    def turn(self, now: GatewayTime) -> None:
        if now.mono_s >= self._frozen_until_s:
            self._release()

    def freeze(self, backup: str) -> FreezeReply:
        """Save the next chunk of the models and, once all are saved, freeze the file.

        The command asks again for each chunk, so that detection goes on in between.
        """
        context, engine = self._context, self._context.engine
        self._release()
        if backup != self._backup:
            self._backup, self._unsaved = backup, engine.pop_records(everything=True)
        size = 0
        for key, value in self._unsaved:
            context.store.put("records", key, value)
            if (size := size + len(value or b"")) >= SAVE_STEP_BYTES:
                break
        if not context.commit():
            raise AgentError(f"No backup was made: {context.store.failure}.")
        if size >= SAVE_STEP_BYTES:
            return FreezeReply(None)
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
        """End any freeze. Returns True if there was one, and the file stayed unchanged."""
        was_frozen, self._frozen_until_s = self._frozen_until_s < inf, inf
        return was_frozen and self._context.store.thaw()
