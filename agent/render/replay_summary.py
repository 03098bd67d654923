"""What a replay says in the terminal: how the file was read, and what would have woken the user."""

import textwrap
from collections import Counter
from datetime import datetime
from math import inf

from agent.model.events import Alert, Digest, Event, Incident, utc
from agent.model.readings import MAX_FIELDS
from agent.model.recording import Account, Tally
from agent.model.text import duration, printable
from agent.model.views import EngineView, Row
from agent.render.wording import count

SHOWN_INCIDENTS = 20
_SHOWN_DEVICES = 5
_INDENT = 12


class Summary:
    """Memory: counts, and the first 20 incidents."""

    def __init__(self) -> None:
        self._first_s, self._last_s = inf, -inf
        self._readings = self._judged = self._exceeding = self._outliers = 0
        self._sent: Counter[type[Event]] = Counter()
        self._opened: dict[str, Incident] = {}
        self._resolved: dict[str, Incident] = {}

    def judged(self, row: Row) -> None:
        self._first_s, self._last_s = min(self._first_s, row.time_s), max(self._last_s, row.time_s)
        self._readings += 1
        self._judged += row.distance is not None
        self._exceeding += row.exceeds

    def entered_top_n(self, device: str, seq: int) -> None:
        self._outliers += 1

    def add_event(self, event: Event) -> None:
        self._sent[type(event)] += 1
        if not isinstance(event, Incident):
            return
        if event.incident in self._opened:
            self._resolved[event.incident] = event
        elif event.state == "open" and len(self._opened) < SHOWN_INCIDENTS:
            self._opened[event.incident] = event

    def text(self, name: str, account: Account, view: EngineView, width: int) -> str:
        facts = [*account.used.items(), *_tallies(account)]
        lines = [self._headline(name, view), *_table(facts, width)]
        if self._readings:
            lines += ["", *self._incidents(view, width), "", *_table(self._evidence(view), width)]
        return "\n".join(map(printable, lines))

    def _headline(self, name: str, view: EngineView) -> str:
        if not self._readings:
            return f"{name}: no readings"
        return (
            f"{name}: {count(self._readings, 'reading')}"
            f" from {count(len(view.devices), 'device')},"
            f" {_minute(utc(self._first_s))} to {_minute(utc(self._last_s))} UTC"
        )

    def _incidents(self, view: EngineView, width: int) -> list[str]:
        kinds = Counter(view.counts.incidents)
        span = duration(self._last_s - self._first_s)
        if not kinds.total():
            if not self._judged:
                return ["No incidents, but the recording is too short to show much."]
            return [f"Nothing would have woken you in these {span}."]
        by_kind = ", ".join(f"{n:,} {kind}" for kind, n in kinds.most_common())
        lines = [f"{count(kinds.total(), 'incident')} would have woken you in {span} ({by_kind}):"]
        for opened in self._opened.values():
            lines.append(f"  {_minute(opened.time)}  {opened.kind}, {self._ending(opened)}")
            lines += _wrapped(" " * 6, opened.summary, width)
        if more := kinds.total() - len(self._opened):
            lines.append(f"  and {more:,} more, which --report or --jsonl shows")
        return lines

    def _ending(self, opened: Incident) -> str:
        resolved = self._resolved.get(opened.incident)
        if resolved is None:
            return "still open at the end"
        lasted = duration((resolved.time - opened.time).total_seconds())
        how = "adopted as normal" if resolved.resolution == "adopted" else resolved.resolution
        return f"{how} after {lasted}"

    def _evidence(self, view: EngineView) -> list[tuple[str, str]]:
        facts = []
        if self._judged:
            text = (
                f"{self._exceeding / self._judged:.1%} of judged readings exceeded the threshold,"
                f" and {self._outliers:,} entered the top n. These wake nobody: they go upstream"
                f" as evidence, in {count(self._sent[Alert], 'alert')}"
                f" and {count(self._sent[Digest], 'digest')}."
            )
            facts.append(("Alerts", text))
        if refused := view.counts.refused_fields:
            text = f"{count(refused, 'value')}, since a device may have {MAX_FIELDS} fields."
            facts.append(("Left out", text))
        if evicted := view.counts.evicted:
            text = f"{count(evicted, 'device')} gave way to others; raise max_devices."
            facts.append(("Crowded", text))
        early = [device for device in view.devices if device.calibration < 1]
        if early:
            named = [f"{d.device} ({d.calibration:.0%})" for d in early[:_SHOWN_DEVICES]]
            if len(early) > _SHOWN_DEVICES:
                named.append(f"and {len(early) - _SHOWN_DEVICES:,} more")
            text = (
                f"Still calibrating at the end: {', '.join(named)}. Use a longer recording, or"
                " lower detect.calibration.readings in a file given to --config."
            )
            facts.append(("Too short", text))
        return facts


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


def _minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
