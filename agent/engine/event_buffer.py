"""Where everything that the engine produces collects until its driver takes it."""

from typing import Protocol

from agent.model.aggregates import Aggregate
from agent.model.events import Event
from agent.model.views import Counts, Row

MAX_ERRORS = 100


class Listener(Protocol):
    """Follows every reading, for a trace or a report."""

    def judged(self, row: Row) -> None: ...

    def entered_top_n(self, device: str, seq: int) -> None:
        """Comes later than the reading's row: by up to a window of readings."""


class EventBuffer:
    """Memory: the events and summaries since they were last taken, and MAX_ERRORS errors."""

    def __init__(
        self,
        site: str,
        run_id: str,
        listener: Listener | None,
        keeps_aggregates: bool,
        counts_only: bool = False,
    ) -> None:
        self.site = site
        self.listener = listener
        self.counts_only = counts_only
        self.events: list[Event] = []
        self.aggregates: list[Aggregate] | None = [] if keeps_aggregates else None
        self.errors: list[str] = []
        self.counts = Counts()
        self.unsaved: dict[str, None] = {}
        """In order, the keys of the records that must be stored together with `events`."""
        self._run_id = run_id
        self._ids = 0

    def new_id(self) -> str:
        self._ids += 1
        return f"{self._run_id}-{self._ids}"

    def report_error(self, text: str) -> None:
        self.counts.model_errors += 1
        if len(self.errors) < MAX_ERRORS:
            self.errors.append(text)


def tally(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1
