"""Where everything that the engine produces collects, until the daemon or a replay takes it."""

from typing import Protocol

from agent.engine.shortages import Shortages
from agent.model.aggregates import Aggregate
from agent.model.events import Event, Withheld
from agent.model.views import Counts, DeviceLimits, Row

MAX_ERRORS = 100


class Listener(Protocol):
    """Is told of every scored reading, so that it can write a trace or a report."""

    def scored(self, row: Row) -> None: ...

    def entered_top_n(self, device: str, seq: int) -> None:
        """Reading `seq` has become a STARE outlier, up to a window of readings after its row."""


class Output:
    """The events, aggregates, errors and counts that all parts of the engine add to.

    Memory: what has been added since it was last taken, and MAX_ERRORS errors.
    """

    def __init__(
        self,
        site: str,
        run_id: str,
        listener: Listener | None = None,
        keeps_history: bool = False,
        counts_only: bool = False,
    ) -> None:
        self.site = site
        self.listener = listener
        self.keeps_history = keeps_history
        """Whether to collect `aggregates`, `withheld` and `limits`, which are for the history."""
        self.counts_only = counts_only
        """Alerts are counted but not built, and no recent readings are kept for charts."""
        self.events: list[Event] = []
        self.aggregates: list[Aggregate] = []
        self.withheld: list[Withheld] = []
        self.withheld_changes = 0
        self.limits: list[DeviceLimits] = []
        """The limits of each device whose limits may have changed."""
        self.errors: list[str] = []
        self.counts = Counts()
        self.shortages = Shortages()
        self.touched: dict[str, None] = {}
        """An ordered set of the keys of the records whose content may have changed.
        checkpoint.py decides which of them must be stored."""
        self._run_id = run_id
        self._ids = 0

    def new_id(self) -> str:
        self._ids += 1
        return f"{self._run_id}-{self._ids}"

    def withhold(self, withheld: Withheld) -> None:
        self.withheld_changes += 1
        if self.keeps_history:
            self.withheld.append(withheld)

    def report_error(self, text: str) -> None:
        self.counts.model_errors += 1
        if len(self.errors) < MAX_ERRORS:
            self.errors.append(text)


def tally(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1
