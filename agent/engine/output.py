"""Where everything that the engine produces collects, until the daemon or a replay takes it."""

from typing import Protocol

from agent.model.aggregates import Aggregate
from agent.model.events import Event
from agent.model.views import Counts, Row

MAX_ERRORS = 100


class Listener(Protocol):
    """Is told of every scored reading, so that it can write a trace or a report."""

    def scored(self, row: Row) -> None: ...

    def entered_top_n(self, device: str, seq: int) -> None:
        """Reading `seq` has become a STARE outlier, up to a window of readings after its row."""


class Output:
    """The events, aggregates, errors and counts that all parts of the engine add to.

    Memory: the events and aggregates since they were last taken, and MAX_ERRORS errors.
    """

    def __init__(
        self,
        site: str,
        run_id: str,
        listener: Listener | None = None,
        keeps_aggregates: bool = False,
        counts_only: bool = False,
    ) -> None:
        self.site = site
        self.listener = listener
        self.keeps_aggregates = keeps_aggregates
        self.counts_only = counts_only
        """Alerts are counted but not built, and no recent readings are kept for charts."""
        self.events: list[Event] = []
        self.aggregates: list[Aggregate] = []
        self.errors: list[str] = []
        self.counts = Counts()
        self.touched: dict[str, None] = {}
        """An ordered set of the keys of the records whose content may have changed.
        checkpoint.py decides which of them must be stored."""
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
