"""What a replay prints: how the file was read, its incidents, and what was not checked.

The last part keeps a lack of incidents from passing for an all-clear.
"""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from difflib import get_close_matches
from fnmatch import filter as matching
from math import inf

from msgspec import UNSET

from agent.config.site import Site
from agent.model.events import Event, Incident, utc
from agent.model.readings import LEAST_PEERS, MAX_FIELDS, RATE_SUFFIX
from agent.model.text import count, duration, moment, natural, printable
from agent.model.views import EngineView, Row
from agent.replay.types import Account, Tally
from agent.status import freshness
from agent.status.wording import KINDS, ended, quantity

_SHOWN_INCIDENTS = 20
_INDENT = 12

MAX_DEVICES = 20_000
"""How many devices `_Unchecked` keeps track of. Further ones are not counted or named."""
_MAX_NAMED = 20
"""How many names a list shows before it says how many more there are."""
_DEAD_AFTER_GAPS = 5
"""A field is dead if at the end it has been missing for this many times its longest gap."""


class Printout:
    """A listener to the engine, which keeps counts and the first _SHOWN_INCIDENTS incidents."""

    def __init__(self) -> None:
        self.unchecked = _Unchecked()
        self._first_s, self._last_s = inf, -inf
        self._readings = self._scored = self._exceeding = self._outliers = 0
        self._opened: dict[str, Incident] = {}
        self._resolved: dict[str, Incident] = {}

    def scored(self, row: Row) -> None:
        if row.time_s < self._first_s:
            self._first_s = row.time_s
        if row.time_s > self._last_s:
            self._last_s = row.time_s
        self._readings += 1
        self._scored += row.distance is not None
        self._exceeding += row.exceeds
        self.unchecked.add(row)

    def entered_top_n(self, device: str, seq: int) -> None:
        self._outliers += 1

    def add_event(self, event: Event) -> None:
        if not isinstance(event, Incident):
            return
        if event.incident in self._opened:
            self._resolved[event.incident] = event
        elif event.state == "open" and len(self._opened) < _SHOWN_INCIDENTS:
            self._opened[event.incident] = event

    def text(
        self,
        name: str,
        account: Account,
        view: EngineView,
        unchecked: list[str],
        zone: tzinfo,
        width: int,
    ) -> str:
        """The whole printout for the recording `name`, wrapped to `width`.

        `unchecked` is the result of `self.unchecked.sentences`, which the report shows too.
        """
        lines = [self._headline(name, zone), *_in_two_columns(_facts(account), width)]
        if self._readings or view.counts.incidents:
            lines += ["", *self._incidents(view, bool(unchecked), zone, width)]
        if unchecked:
            lines += ["", "Not checked:"]
            lines += [line for sentence in unchecked for line in _wrapped("  - ", sentence, width)]
        if self._scored:
            lines += ["", *_in_two_columns([("Alerts", self._alerts_text(view))], width)]
        return "\n".join(map(printable, lines))

    def _headline(self, name: str, zone: tzinfo) -> str:
        if not self._readings:
            return f"{name}: no readings"
        return (
            f"{name}: {count(self._readings, 'reading')}"
            f" from {count(self.unchecked.device_count, 'device')},"
            f" {moment(utc(self._first_s), zone)} to {moment(utc(self._last_s), zone)}"
        )

    def _incidents(
        self, view: EngineView, has_unchecked: bool, zone: tzinfo, width: int
    ) -> list[str]:
        kinds = Counter(view.counts.incidents)
        span = duration(self._last_s - self._first_s)
        if not kinds.total():
            if has_unchecked:
                return [f"No incidents in {span}, but not everything was checked."]
            return [f"Nothing would have woken you in these {span}."]
        by_kind = ", ".join(
            f"{kinds[kind]:,} {word}" for kind, word in KINDS.items() if kinds[kind]
        )
        lines = [f"{count(kinds.total(), 'incident')} would have opened in {span} ({by_kind}):"]
        latest = {each.incident: each for each in view.incidents} | self._resolved
        for opened in self._opened.values():
            last = latest.get(opened.incident, opened)
            what = f"{opened.condition or KINDS[opened.kind]} ({opened.severity})"
            lines.append(f"  {moment(opened.since, zone)}  {what}, {_outcome(last)}")
            lines += _wrapped(" " * 6, opened.summary, width)
            lines += _wrapped(" " * 6, _end_and_peak(last, zone), width)
        if more := kinds.total() - len(self._opened):
            lines.append(f"  and {more:,} more, which --report or --jsonl shows")
        return lines

    def _alerts_text(self, view: EngineView) -> str:
        return (
            f"{self._exceeding / self._scored:.1%} of judged readings exceeded the threshold, and"
            f" {self._outliers:,} entered the top n. These wake nobody: they go upstream as"
            f" evidence, in {count(sum(view.counts.alerts.values()), 'alert')}."
        )


def _outcome(incident: Incident) -> str:
    """`incident` is its latest message."""
    if incident.resolution:
        return ended(incident.resolution, incident.lasted_s or 0.0)
    return "still open at the end"


def _end_and_peak(incident: Incident, zone: tzinfo) -> str:
    text = f"{duration(incident.lasted_s or 0.0)} so far"
    if incident.resolution:
        text = f"until {moment(incident.until or incident.time, zone)}"
    if incident.peak is not UNSET:
        text += f"; peak {quantity(incident.peak, incident.unit or None)}"
    return text


def account_lines(account: Account) -> list[str]:
    """How the file was read, as plain lines for the report and for `learn`."""
    return [printable(f"{key}: {text}" if key else text) for key, text in _facts(account)]


def _facts(account: Account) -> list[tuple[str, str]]:
    """The account as pairs of a heading and a text. A heading of "" continues the one above."""
    skipped = sum(tally.count for tally in account.skipped.values())
    facts = [*account.used.items(), ("Skipped", count(skipped, account.unit))]
    by_count = sorted(account.skipped.items(), key=lambda item: -item[1].count)
    facts += [("", _tally(reason, tally)) for reason, tally in by_count]
    for index, (oddity, tally) in enumerate(account.oddities.items()):
        facts.append(("" if index else "Noticed", _tally(oddity, tally)))
    return facts


def _tally(what: str, tally: Tally) -> str:
    example = f": {textwrap.shorten(tally.example, 100, placeholder=' ...')}" * bool(tally.example)
    return f"{tally.count:,} x {what} ({'first on ' * (tally.count > 1)}line {tally.line}{example})"


def _in_two_columns(facts: list[tuple[str, str]], width: int) -> list[str]:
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


class _FieldTimes:
    """When each field of one device last had a value, and the longest gaps between values.

    To keep most rows cheap, the fields' own times are updated only when a row has other fields than
    the row before it, and at the end.
    """

    def __init__(self, row: Row) -> None:
        self.last = row
        self.gap_s = 0.0
        """The longest time between two of the device's rows."""
        self.last_s: dict[str, float] = {}
        self.gaps_s: dict[str, float] = {}

    def update_fields(self, next_row: Row | None = None) -> None:
        """Set the time of each field in the last row, and measure the gaps that `next_row` ends."""
        self.last_s |= dict.fromkeys([*self.last.values, *self.last.totals], self.last.time_s)
        if next_row:
            for name in (*next_row.values, *next_row.totals):
                gap_s = next_row.time_s - self.last_s.get(name, next_row.time_s)
                self.gaps_s[name] = max(self.gaps_s.get(name, 0), gap_s)


class _Unchecked:
    """Finds what a replay did not check: unmatched limits, dead fields and devices left out.

    It keeps the last row, and two numbers for each field, of at most MAX_DEVICES devices.
    """

    def __init__(self) -> None:
        self._devices: dict[str, _FieldTimes] = {}

    def add(self, row: Row) -> None:
        device = self._devices.get(row.device)
        if device is None:
            if len(self._devices) < MAX_DEVICES:
                self._devices[row.device] = _FieldTimes(row)
            return
        if row.time_s - device.last.time_s > device.gap_s:
            device.gap_s = row.time_s - device.last.time_s
        if row.values.keys() != device.last.values.keys() and len(device.last_s) < 2 * MAX_FIELDS:
            device.update_fields(row)
        device.last = row

    @property
    def device_count(self) -> int:
        return len(self._devices)

    def sentences(self, site: Site, view: EngineView, account: Account) -> list[str]:
        """Say what was not checked, one finding at a time. Call this after the last row."""
        for device in self._devices.values():
            device.update_fields()
        found = (
            *self._unmatched_limits(site),
            *self._unmatched_comparisons(site),
            *self._dead_fields(site, view, account),
            *self._unchecked_devices(site, view, account),
        )
        return [printable(sentence) for sentence in found]

    def _unmatched_limits(self, site: Site) -> Iterator[str]:
        limited = {
            glob: keys["limits"] for glob, keys in site.devices.items() if keys.get("limits")
        }
        if absent := [glob for glob in limited if not self._matching(glob)]:
            yield (
                f"The limits under {_listed(map(repr, absent))} matched no device: the recording"
                f" has {_listed(map(repr, self._devices)) or 'none'}."
            )
        for glob, limits in limited.items():
            fields = {name for each in self._matching(glob) for name in self._devices[each].last_s}
            for name in limits if glob not in absent else ():
                if fields.isdisjoint((name, name.removesuffix(RATE_SUFFIX))):
                    near = get_close_matches(name, fields, 1)
                    fix = f"did you mean {near[0]!r}?" if near else f"there is {_listed(fields)}."
                    yield f"The limit on {name!r} under {glob!r} matched no field: {fix}"

    def _unmatched_comparisons(self, site: Site) -> Iterator[str]:
        groups: dict[str, set[str]] = {}
        for glob, keys in site.devices.items():
            names = self._matching(glob)
            fields = {field for each in names for field in self._devices[each].last_s}
            for context in keys.get("context", ()):
                if not matching(fields, context):
                    yield f"The context {context!r} under {glob!r} matched no field."
            if group := keys.get("peers"):
                groups.setdefault(group, set()).update(names)
        for group, members in groups.items():
            if len(members) < LEAST_PEERS:
                yield (
                    f"The peers {group!r} were not compared: that needs {LEAST_PEERS} devices, and"
                    f" the recording has {len(members)} of them."
                )

    def _matching(self, glob: str) -> list[str]:
        """The recording's devices that a key under `devices` in the site file matches."""
        return [glob] if glob in self._devices else matching(self._devices, glob)

    def _dead_fields(self, site: Site, view: EngineView, account: Account) -> Iterator[str]:
        # A message may hold only what has changed, so a value that still stands has not ended.
        unheard = freshness.unheard(view.devices, view.incidents)
        standing = {
            each.device: {*each.values, *each.states, *each.texts} - each.stale.keys()
            for each in view.devices
            if account.unit == "message" and each.device not in unheard
        }
        dead = [
            (last_s, name, field)
            for name, device in self._devices.items()
            for field, last_s in device.last_s.items()
            if 0
            < _DEAD_AFTER_GAPS * max(device.gap_s, device.gaps_s.get(field, 0))
            < account.end_s - last_s
            and not (field.endswith(RATE_SUFFIX) or field in standing.get(name, ()))
        ]
        for last_s, name, field in sorted(dead)[:_MAX_NAMED]:
            since, lasted = moment(utc(last_s), site.zone), duration(account.end_s - last_s)
            yield f"{_title(site, name)}: {field} has no value after {since}, the last {lasted}."
        if len(dead) > _MAX_NAMED:
            yield f"{count(len(dead) - _MAX_NAMED, 'more field')} ended early."

    def _unchecked_devices(self, site: Site, view: EngineView, account: Account) -> Iterator[str]:
        known = {device.device for device in view.devices}
        for reason, names in account.unchecked_devices.items():
            if never := [_title(site, name) for name in names if name not in self._devices]:
                yield f"Not judged, {reason}: {_listed(never)}."
        refused = {name for names in account.unchecked_devices.values() for name in names}
        if partly := [_title(site, x) for x in self._devices if x in refused or x not in known]:
            yield (
                f"Judged only part of the time, for lack of room: {_listed(partly)}."
                " Raise max_devices or max_memory_megabytes."
            )
        if early := [each for each in view.devices if each.readings and each.calibration < 1]:
            named = _listed(
                f"{_title(site, x.device)} ({int(100 * x.calibration)}%)" for x in early
            )
            yield (
                f"Not judged for anomalies, being too short to calibrate on: {named}. Use a longer"
                " recording, or lower detect.calibration.readings in a file given to --config."
            )
        if left_out := view.counts.refused_fields:
            yield (
                f"Left out: {count(left_out, 'value')}, since a device may have {MAX_FIELDS} fields"
                " and no more than max_memory_megabytes allows."
            )


def _title(site: Site, device: str) -> str:
    label = site.settings_for(device).label
    return f"{label} ({device})" if label else device


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names, key=natural)
    more = len(ordered) - _MAX_NAMED
    return ", ".join(ordered[:_MAX_NAMED]) + f" and {more:,} more" * (more > 0)
