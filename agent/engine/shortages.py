"""The devices and messages that have gone unwatched for lack of room, as problems with a fix."""

from agent.model.clocks import DAY_S, MonotonicSeconds
from agent.model.readings import Rejected

SHOWN_S = DAY_S
"""A shortage is shown for this long after it last cost something, or until a reload. It must
outlast the gap between a slow device's messages."""
MEMORY_FIX = "raise max_memory_megabytes, or leave out devices or fields under sources"

_TOO_LARGE = ("too_many_fields", "batch_too_long", "too_large", "too_deep", "name_too_long")
"""The reasons to reject a message that may be sound, and only exceeds one of the agent's bounds."""


class Shortages:
    """Memory: a sentence for each kind of shortage."""

    def __init__(self) -> None:
        self._shown: dict[str, tuple[MonotonicSeconds, str]] = {}

    def note_device(self, detail: str, now_s: MonotonicSeconds) -> None:
        """A device has been refused a place, or has lost it. `detail` says why, and the fix."""
        self._note("devices", f"a device is not being watched: {detail}", now_s)

    def note_rejection(self, rejected: Rejected, topic: str, now_s: MonotonicSeconds) -> None:
        if rejected.reason in _TOO_LARGE:
            text = f"messages on {topic!r} are not being read: {rejected.detail}"
            self._note("messages", f"{text}; if they are not needed, use exclude_topics", now_s)

    def clear(self) -> None:
        self._shown.clear()

    def problems(self, now_s: MonotonicSeconds) -> list[str]:
        return [text for until_s, text in self._shown.values() if now_s < until_s]

    def _note(self, kind: str, text: str, now_s: MonotonicSeconds) -> None:
        """The first example of a kind stays, so that the status does not change with each one."""
        until_s, first = self._shown.get(kind, (now_s, text))
        self._shown[kind] = now_s + SHOWN_S, first if now_s < until_s else text
