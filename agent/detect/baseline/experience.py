"""A field's past excursions beyond its usual ranges, and how much of another they excuse.

A range leaves out what is rare, and nothing abnormal is learned into it. Without experience, a
shower, a cleaning or a weekly test would therefore be an incident for good.

The extent of each recent incident is kept apart from the excursions, which run together within a
day. So an operator can call one incident normal after it has ended, and excuse no other.
"""

from collections.abc import Iterable
from math import inf, isnan

from msgspec import Raw, Struct, msgpack

from agent.detect.baseline.cusum import Comparison, Finding
from agent.detect.baseline.parameters import FEATURES, JUMP, MOVEMENT, Parameters
from agent.model.arrays import pack
from agent.model.clocks import DAY_S, HOUR_S, WEEK_S

MAX_EXCURSIONS = 24
"""How many are kept for each chart, which is enough to reach back three weeks."""
ANY_LEVEL = "any level"
"""Under this name and a side, the level that was last adopted is kept for all charts."""
APART_S = 3 * HOUR_S
"""Two excursions are one unless this, and the feature's span, lies between them."""
SAME_DAY_S = 20 * HOUR_S
"""They are also one if they begin within this, so that a fault which comes and goes counts once."""
MAX_INCIDENTS = 20
"""The extents of this many of a field's latest incidents are kept, for `memory_s` at most."""
STUCK = "stuck"
"""Under this name, an extent has the seconds for which a value stood still."""

Extent = dict[str, tuple[float, float]]
"""How far one fault went: by chart, the `size` and the `furthest` that an Excursion would have."""


class Excursion(Struct, array_like=True, gc=False):
    first_s: float
    last_s: float
    size: float
    """Its largest distance from the centre of the usual range, in the field's unit."""
    excess: float
    furthest: float
    """The value that lay furthest out, negated on the low side."""
    accepted_s: float = 0.0
    """If it has been adopted or called normal, for how long after `last_s` its like is quiet."""


_unpacked = msgpack.Decoder(list[Excursion]).decode


def _packed(excursions: list[Excursion]) -> Raw:
    # The copy leaves out the spare room of the encoder's buffer.
    return Raw(memoryview(pack(excursions))).copy()


class Experience(Struct):
    """Memory: MAX_EXCURSIONS for each of a field's charts, and MAX_INCIDENTS extents."""

    by_chart: dict[str, Raw] = {}
    """Each chart's list of excursions. It is seldom needed, so it stays encoded as it is stored,
    in a third of the memory."""
    incidents: dict[str, tuple[float, Extent]] = {}
    """By an incident's id, when its fault was last seen, and its extent."""
    called_normal: dict[str, Excursion] = {}
    """By chart, the extents of the incidents that an operator has called normal, together."""

    def __post_init__(self) -> None:
        # A Raw that has just been decoded would keep the whole stored record in memory.
        self.by_chart = {key: past.copy() for key, past in self.by_chart.items()}

    def excursions(self, key: str) -> list[Excursion]:
        """A copy of one chart's excursions, oldest first."""
        return _unpacked(self.by_chart[key]) if key in self.by_chart else []

    def note(self, comparison: Comparison, since_s: float, p: Parameters) -> None:
        """Remember a value that is well beyond its range, as part of any fault since `since_s`."""
        finding = comparison.finding
        value = finding.value if isnan(comparison.unmasked) else comparison.unmasked
        time_s, size = finding.end_s, finding.side * (value - finding.usual.centre)
        excess, furthest = finding.usual.excess(value, finding.side), finding.side * value
        if not (comparison.is_to_blame and excess > comparison.feature.allowance / 2):
            return
        charts = self._charts_for(comparison)
        past, accepted = charts[comparison.chart_key], self._accepted(charts, time_s)
        if like := next((each for each in accepted if size <= _reach(each, finding, p)), None):
            like.last_s = time_s
        elif past and not (last := past[-1]).accepted_s and _goes_on(last, comparison, since_s):
            last.last_s, last.size = time_s, max(last.size, size)
            last.excess, last.furthest = max(last.excess, excess), max(last.furthest, furthest)
        else:
            past[:] = [each for each in past if 0 <= time_s - each.last_s < p.memory_s]
            past[:] = [
                *past[1 - MAX_EXCURSIONS :],
                Excursion(time_s, time_s, size, excess, furthest),
            ]
        for key, changed in charts.items():
            if changed:
                self.by_chart[key] = _packed(changed)

    def accept(self, since_s: float, for_s: float) -> None:
        """Excuse the like of all that has happened since this time.

        A new level is excused for every feature of levels, since a long span has yet to see it.
        """
        levels: dict[str, list[Excursion]] = {}
        for key in self.by_chart:
            name, side = key.removesuffix(" related").rsplit(" ", 1)
            past = self.excursions(key)
            for each in past:
                if each.last_s >= since_s:
                    each.accepted_s = for_s
                    if name in FEATURES and FEATURES[name].is_of_level:
                        levels.setdefault(f"{ANY_LEVEL} {side}", []).append(each)
            self.by_chart[key] = _packed(past)
        for key, found in levels.items():
            last_s, size = max(each.last_s for each in found), max(each.size for each in found)
            furthest = max(each.furthest for each in found)
            self.by_chart[key] = _packed([Excursion(since_s, last_s, size, 0, furthest, for_s)])

    def remember(self, incident: str, extent: Extent, time_s: float, p: Parameters) -> None:
        """The fault of this incident goes on at this time, and has gone this far."""
        if incident not in self.incidents:
            kept = [each for each in self.incidents.items() if time_s - each[1][0] < p.memory_s]
            self.incidents = dict([*kept[1 - MAX_INCIDENTS :], (incident, (time_s, {}))])
        whole = self.incidents[incident][1]
        for key, reach in extent.items():
            _widen(whole, key, *reach)
        self.incidents[incident] = time_s, whole

    def call_normal(self, incident: str, time_s: float, for_s: float, p: Parameters) -> bool:
        """Excuse the like of this incident from now on. Returns False if it is not remembered."""
        seen_s, extent = self.incidents.get(incident, (-inf, {}))
        if time_s - seen_s >= p.memory_s:
            return False
        current = (x for x in self.called_normal.items() if time_s - x[1].last_s < x[1].accepted_s)
        self.called_normal = dict(current)
        for key, (size, furthest) in extent.items():
            like = self.called_normal.get(key) or Excursion(time_s, time_s, size, 0, furthest)
            like.size, like.furthest = max(like.size, size), max(like.furthest, furthest)
            like.last_s, like.accepted_s = time_s, for_s
            self.called_normal[key] = like
        return True

    def normal_rest_s(self, time_s: float) -> float:
        """For how long a value stood still in the longest `stuck` that has been called normal."""
        like = self.called_normal.get(STUCK)
        return like.size if like and time_s - like.last_s < like.accepted_s else 0.0

    def accept_way_back(self, jump: Finding) -> None:
        """A jump has been adopted, so for a day the jump back is no news."""
        key = f"{jump.feature} {-jump.side:+d}"
        back = Excursion(jump.end_s, jump.end_s, jump.size, 0, 0, DAY_S)
        self.by_chart[key] = _packed([*self.excursions(key)[1 - MAX_EXCURSIONS :], back])

    def allowance(
        self,
        comparison: Comparison,
        since_s: float,
        age_s: float,
        peers: Iterable["Experience"],
        p: Parameters,
    ) -> float:
        """The excess that is no news for this field. `peers` includes its own experience."""
        finding, time_s = comparison.finding, comparison.finding.end_s
        charts = self._charts_for(comparison)
        own = charts[comparison.chart_key]
        sizes = [_reach(each, finding, p) for each in self._accepted(charts, time_s)]
        tail = 0.0
        if not comparison.is_tight:
            over = [e for e in own if not (e.accepted_s or _goes_on(e, comparison, since_s))]
            recent = [_reach(e, finding, p) for e in over if time_s - e.last_s < p.routine_within_s]
            # A young field has had few days in which to show its routines.
            sizes.append(_largest(recent, int(min(max(age_s / DAY_S / 2, 1), p.routine_days))))
            weekly = [
                _reach(each, finding, p)
                for member in peers
                for each in member.excursions(comparison.chart_key)
                if _is_weeks_before(each, time_s, p)
            ]
            sizes.append(_largest(weekly, 2))
            if comparison.feature.span_h:
                # The reference of single readings is made of daily extremes, and has its tail.
                excesses = [each.excess for each in over if time_s - each.last_s < p.memory_s]
                tail = p.tail_tolerance * min(_largest(excesses, 2), p.tail_cap)
        routine = finding.usual.centre + finding.side * max(sizes, default=0)
        return max(tail, finding.usual.excess(routine, finding.side))

    def _charts_for(self, comparison: Comparison) -> dict[str, list[Excursion]]:
        """The excursions that may excuse this value, by their key in `by_chart`."""
        feature, finding = comparison.feature, comparison.finding
        keys = [comparison.chart_key]
        if feature.span_h and feature.column != MOVEMENT:
            keys.append(f"{ANY_LEVEL} {finding.side:+d}")
        return {key: self.excursions(key) for key in keys}

    def _accepted(self, charts: dict[str, list[Excursion]], time_s: float) -> list[Excursion]:
        """What has been adopted or called normal on these charts, and still holds at this time."""
        past = [each for excursions in charts.values() for each in excursions]
        past += [self.called_normal[key] for key in charts if key in self.called_normal]
        return [each for each in past if time_s - each.last_s < each.accepted_s]


def extend(extent: Extent, comparison: Comparison) -> None:
    """Let a fault's extent take in any value beyond its range, since margins narrow with age.

    A level counts for every feature of levels, so their spans need not see the hours that are
    masked, which may be another fault's. A jump counts for the jump back too.
    """
    feature, finding = comparison.feature, comparison.finding
    is_unmasked = feature.column == MOVEMENT and not isnan(comparison.unmasked)
    value, side = comparison.unmasked if is_unmasked else finding.value, finding.side
    if finding.usual.excess(value, side) > 0:
        keys = [comparison.chart_key]
        if feature is JUMP:
            keys.append(f"{JUMP.name} {-side:+d}")
        elif feature.is_of_level:
            keys.append(f"{ANY_LEVEL} {side:+d}")
        for key in keys:
            _widen(extent, key, side * (value - finding.usual.centre), side * value)


def _widen(extent: Extent, key: str, size: float, furthest: float) -> None:
    before = extent.get(key, (size, furthest))
    extent[key] = max(before[0], size), max(before[1], furthest)


def _reach(excursion: Excursion, finding: Finding, p: Parameters) -> float:
    """How far from the finding's centre the excursion excuses a value, if it is a routine.

    The centre moves as a new level is learned, so the value that was reached is a bound too.
    """
    size = excursion.size
    if finding.basis == "own" and finding.feature != JUMP.name:
        size = min(size, excursion.furthest - finding.side * finding.usual.centre)
    return size + (p.routine_tolerance - 1) * excursion.size


def _goes_on(excursion: Excursion, comparison: Comparison, since_s: float) -> bool:
    time_s, apart_s = comparison.finding.end_s, max(APART_S, comparison.feature.span_h * HOUR_S)
    is_recent = excursion.last_s >= min(since_s, time_s - apart_s)
    return time_s >= excursion.first_s and (is_recent or time_s - excursion.first_s < SAME_DAY_S)


def _is_weeks_before(excursion: Excursion, time_s: float, p: Parameters) -> bool:
    """Whether the excursion was going on at this time of an earlier week."""
    weeks = (time_s - excursion.first_s + p.weekly_slack_s) // WEEK_S
    then_s = time_s - weeks * WEEK_S
    return 0 < weeks * WEEK_S < p.memory_s and then_s <= excursion.last_s + p.weekly_slack_s


def _largest(values: list[float], rank: int) -> float:
    return sorted(values)[-rank] if len(values) >= rank else 0.0
