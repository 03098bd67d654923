"""What a replay says in the terminal: how the file was read, and what would have woken the user."""

import textwrap
from collections import Counter
from datetime import tzinfo
from math import inf

from agent.model.events import Event, Incident, utc
from agent.model.text import count, duration, moment, printable
from agent.model.views import EngineView, Row
from agent.replay.types import Account, Tally
from agent.replay.unchecked import Unchecked
from agent.status.wording import KINDS, ended

SHOWN_INCIDENTS = 20
_INDENT = 12


class ReplaySummary:
    """An engine's listener. Memory: counts, the first 20 incidents, and that of `gaps`."""

    def __init__(self) -> None:
        self.gaps = Unchecked()
        self._first_s, self._last_s = inf, -inf
        self._readings = self._judged = self._exceeding = self._outliers = 0
        self._opened: dict[str, Incident] = {}
        self._resolved: dict[str, Incident] = {}

    def judged(self, row: Row) -> None:
        if row.time_s < self._first_s:
            self._first_s = row.time_s
        if row.time_s > self._last_s:
            self._last_s = row.time_s
        self._readings += 1
        self._judged += row.distance is not None
        self._exceeding += row.exceeds
        self.gaps.add(row)

    def entered_top_n(self, device: str, seq: int) -> None:
        self._outliers += 1

    def add_event(self, event: Event) -> None:
        if not isinstance(event, Incident):
            return
        if event.incident in self._opened:
            self._resolved[event.incident] = event
        elif event.state == "open" and len(self._opened) < SHOWN_INCIDENTS:
            self._opened[event.incident] = event

    def text(
        self,
        name: str,
        account: Account,
        view: EngineView,
        gaps: list[str],
        zone: tzinfo,
        width: int,
    ) -> str:
        facts = [*account.used.items(), *_tallies(account)]
        lines = [self._headline(name, zone), *_table(facts, width)]
        if self._readings or view.counts.incidents:
            lines += ["", *self._incidents(view, bool(gaps), zone, width)]
        if gaps:
            lines += ["", "Not checked:"]
            lines += [line for gap in gaps for line in _wrapped("  - ", gap, width)]
        if self._judged:
            lines += ["", *_table([("Alerts", self._evidence(view))], width)]
        return "\n".join(map(printable, lines))

    def _headline(self, name: str, zone: tzinfo) -> str:
        if not self._readings:
            return f"{name}: no readings"
        return (
            f"{name}: {count(self._readings, 'reading')}"
            f" from {count(self.gaps.device_count, 'device')},"
            f" {moment(utc(self._first_s), zone)} to {moment(utc(self._last_s), zone)}"
        )

    def _incidents(self, view: EngineView, has_gaps: bool, zone: tzinfo, width: int) -> list[str]:
        kinds = Counter(view.counts.incidents)
        span = duration(self._last_s - self._first_s)
        if not kinds.total():
            if has_gaps:
                return [f"No incidents in {span}, but not everything was checked."]
            return [f"Nothing would have woken you in these {span}."]
        by_kind = ", ".join(
            f"{kinds[kind]:,} {word}" for kind, word in KINDS.items() if kinds[kind]
        )
        lines = [f"{count(kinds.total(), 'incident')} would have woken you in {span} ({by_kind}):"]
        for opened in self._opened.values():
            lines.append(
                f"  {moment(opened.since, zone)}  {KINDS[opened.kind]}, {self._ending(opened)}"
            )
            lines += _wrapped(" " * 6, opened.summary, width)
        if more := kinds.total() - len(self._opened):
            lines.append(f"  and {more:,} more, which --report or --jsonl shows")
        return lines

    def _ending(self, opened: Incident) -> str:
        resolved = self._resolved.get(opened.incident)
        if resolved is None or not resolved.resolution:
            return "still open at the end"
        return ended(resolved.resolution, (resolved.time - opened.since).total_seconds())

    def _evidence(self, view: EngineView) -> str:
        return (
            f"{self._exceeding / self._judged:.1%} of judged readings exceeded the threshold, and"
            f" {self._outliers:,} entered the top n. These wake nobody: they go upstream as"
            f" evidence, in {count(sum(view.counts.alerts.values()), 'alert')}."
        )


def reading_notes(account: Account) -> list[str]:
    """How the file was read, for the report."""
    facts = [*account.used.items(), *_tallies(account)]
    return [printable(f"{key}: {text}" if key else text) for key, text in facts]


def _tallies(account: Account) -> list[tuple[str, str]]:
    skipped = sum(tally.count for tally in account.skipped.values())
    facts = [("Skipped", count(skipped, account.unit))]
    by_count = sorted(account.skipped.items(), key=lambda item: -item[1].count)
    facts += [("", _tally(reason, tally)) for reason, tally in by_count]
    for index, (oddity, tally) in enumerate(account.noted.items()):
        facts.append(("" if index else "Noticed", _tally(oddity, tally)))
    return facts


def _tally(what: str, tally: Tally) -> str:
    example = f": {textwrap.shorten(tally.example, 100, placeholder=' ...')}" * bool(tally.example)
    return f"{tally.count:,} x {what} ({'first on ' * (tally.count > 1)}line {tally.line}{example})"


def _table(facts: list[tuple[str, str]], width: int) -> list[str]:
    return [
        line for key, text in facts for line in _wrapped(f"  {key}".ljust(_INDENT), text, width)
    ]


def _wrapped(lead: str, text: str, width: int) -> list[str]:
    return textwrap.wrap(
        text,
        max(width, 40),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
