"""The engine's records, from format 2 to format 3.

Format 2 is read as plain MessagePack, so that this file needs none of that release's classes.
"""

import ast
from array import array
from math import inf
from typing import Any

import msgspec
from msgspec import UNSET, json, msgpack

from agent.engine.aggregates import StandingValue
from agent.engine.cadence import RECENT_GAPS, Cadence
from agent.engine.debounce import Debounce
from agent.engine.excursion import Excursion, Side
from agent.engine.field import BadValues, Field, Joined, JoinState
from agent.engine.incidents import OpenIncident
from agent.engine.join import Joiner
from agent.engine.limit_check import LimitState
from agent.engine.limits import StoredLimit
from agent.engine.liveness import Liveness
from agent.engine.mute import StoredMute
from agent.engine.stored import DEVICE, MODELS, OUTAGES, StoredDevice, StoredOutages
from agent.engine.throttle import PendingDigest
from agent.engine.timing import DeviceClock, StatedAt
from agent.model.arrays import pack
from agent.model.clocks import DeviceSeconds, DeviceTime, GatewayTime, UtcSeconds
from agent.model.events import Alert, Culprit, Incident
from agent.model.views import LimitView

_Plain = dict[str, Any]
_SCALES = ("columns", "middle", "spread", "resolution", "low", "high")
_FRAME = ("least", "most", "origin", "axes", "cell_size")
_CELLS = ("cells", "homes", "offsets", "cut")


def convert(key: str, packed: bytes) -> bytes:
    """The record in format 3. One that cannot be read stays as it is, and the engine reports it."""
    try:
        old = msgpack.decode(packed)
        if key.startswith(DEVICE):
            return pack(_device(old))
        if key.startswith(MODELS):
            return pack(_models(old))
        if key == OUTAGES:
            # Format 2 kept only UTC here, so UTC serves as the monotonic clock of that run too.
            zero = DeviceTime(DeviceSeconds(0), UtcSeconds(0))
            incidents = {scope: [_incident(i, zero) for i in each] for scope, each in old.items()}
            return pack(StoredOutages(GatewayTime.recorded(0), incidents))
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.MsgspecError):
        pass
    return packed


def _device(old: _Plain) -> StoredDevice:
    liveness, clock = _liveness(old["interval"]), _clock(old["clock"])
    saved = GatewayTime(liveness.last_s, liveness.last_utc_s).moved_to(old["saved_s"])
    fields = {name: _field(field, old, clock) for name, field in old["fields"].items()}
    incidents = [_incident(each, clock.time) for each in old["incidents"]]
    subjects = [*old["breaches"], *(i.subjects[0] for i in incidents if i.kind == "limit")]
    return StoredDevice(
        saved,
        old["source"],
        liveness,
        clock,
        old["topic"],
        old["established"],
        fields=fields,
        message_gaps=liveness.cadence,
        heard_s=clock.time.device_s if liveness.messages else None,
        joiner=_joiner(old, clock),
        incidents=incidents,
        recoveries=old["resolved"],
        limits=[_limit(each, old, incidents, clock.time) for each in dict.fromkeys(subjects)],
        standing={
            name: StandingValue(field.value, clock.time.utc_s, clock.time)
            for name, field in fields.items()
            if field.value is not None and not field.bad_values
        },
        mute=old["mute"] and StoredMute(*old["mute"]),
        alerts_sent=[GatewayTime(*each) for each in old["alerts_sent"]],
        digest=old["digest"] and _digest(old["digest"]),
        checksums=old["seen"],
    )


def _liveness(old: _Plain) -> Liveness:
    earlier_longest_s, recent_longest_s = old["longest_s"]
    return Liveness(
        old["first_s"],
        old["last_s"],
        old["last_utc_s"],
        old["report_s"],
        old["run_s"],
        old["messages"],
        old["reports"],
        old["steady_reports"],
        Cadence(array("f", old["gaps_s"]), recent_longest_s, earlier_longest_s),
        aged_s=old["period_s"],
        pauses=old["pauses"],
        excused_s=old["excused_s"],
        is_buffered=old["buffered"],
        by_exception=old["by_exception"],
        has_predecessor=old["successor"],
        has_successor=old["succeeded"],
    )


def _clock(old: _Plain) -> DeviceClock:
    clock = DeviceClock(DeviceTime(old["device_s"], old["utc_s"]), old["arrival_s"])
    if old["stated_s"] is not None:
        clock.last = StatedAt(old["stated_s"], old["stated_device_s"], old["stated_arrival_s"])
        clock.newest = StatedAt(old["newest_s"], old["stated_device_s"], old["newest_arrival_s"])
    if old["step_s"]:
        clock.steps = Cadence(array("f", [old["step_s"]] * RECENT_GAPS))
    clock.error_s, clock.is_wrong, clock.uploads = old["error_s"], old["wrong"], old["batches"]
    return clock


def _field(old: _Plain, device: _Plain, clock: DeviceClock) -> Field:
    field = Field(old["kind"], old["topic"], old["value"], came_live=not clock.uploads)
    field.stated_s = clock.newest.stated_s if clock.newest else -inf
    if old["presence"]:
        last_s, heard_s, count, sum_s, squares, longest_s, absence_s, always = old["presence"]
        field.heard_s, field.cadence = heard_s or None, _cadence(count, sum_s, squares, longest_s)
        field.absent_s = device["listened_s"] - last_s
        field.missed, field.always_comes = int(field.absent_s > 0), always
        field.last_absence_s = absence_s
    if old["turn"]:
        row, utc_s, _, last_gap, gap = old["turn"]
        field.joined = JoinState(row, DeviceTime(clock.time.device_s, utc_s), last_gap, gap)
    if old["bad_values"]:
        since_s, began_s, level, good_run, bad, values = old["bad_values"]
        excursion, debounce = Excursion(DeviceTime(began_s, since_s)), Debounce(level=max(level, 0))
        field.bad_values = BadValues(excursion, debounce, bad, values, good_run)
    return field


def _cadence(count: int, sum_s: float, squares: float, longest_s: float) -> Cadence:
    """Format 2 kept only sums. These gaps have the same mean, and are as even or uneven."""
    mean_s = sum_s / count if count else 0.0
    is_even = squares * count <= 1.5 * sum_s**2
    gaps_s = [mean_s, mean_s] if is_even else [0.0, 2 * mean_s]
    return Cadence(array("f", gaps_s * RECENT_GAPS)[: min(count, RECENT_GAPS)], longest_s)


def _joiner(old: _Plain, clock: DeviceClock) -> Joiner:
    joiner = Joiner(old["rounds"])
    if old["unjoined"]:
        values, heard, utc_s, joiner.close_by_s, joiner.wait_until_s = old["unjoined"]
        values = {name: value for name, value in values.items() if name in old["fields"]}
        joiner.waiting = Joined(values, DeviceTime(clock.time.device_s, utc_s))
        joiner.heard = set(heard)
    return joiner


def _at(utc_s: UtcSeconds, known: DeviceTime) -> DeviceTime:
    """Format 2 kept only the UTC of a fault's beginning."""
    return DeviceTime(known.device_s - (known.utc_s - utc_s), utc_s)


def _incident(old: _Plain, known: DeviceTime) -> OpenIncident:
    fields, settled_s = json.decode(old["fields"], type=list[Culprit]), old["settled_s"]
    side: Side = 0
    if fields and (value := fields[0].value) is not None:
        low, high = fields[0].low, fields[0].high
        side = 1 if high is not UNSET and value > high else -1 if low is not UNSET else 0
    return OpenIncident(
        old["kind"],
        old["severity"],
        old["what"],
        _at(old["since_s"], known),
        fields,
        old["subjects"],
        side,
        old["peak"],
        old["abnormal"],
        old["opened"] and json.decode(old["opened"], type=Incident),
        latest=old["latest"],
        acknowledged=old["acknowledged"],
        recurrences=old["recurrences"],
        settled_s=settled_s,
    )


def _limit(
    subject: str, device: _Plain, incidents: list[OpenIncident], known: DeviceTime
) -> StoredLimit:
    """Format 2 did not keep a limit's bounds. Its subject told the rest, in up to three lines."""
    field, *lines = subject.split("\n")
    shape = next((ast.literal_eval(x) for x in lines if x.startswith("(")), (None,) * 4)
    must_be, average_s, above, during = shape
    incident = next((i for i in incidents if i.kind == "limit" and subject in i.subjects), None)
    low, high = (-inf, None if "min" in lines else inf) if must_be is None else (None, None)
    if incident and must_be is None:
        low, high = (
            None if x is UNSET else x for x in (incident.fields[0].low, incident.fields[0].high)
        )
    times = during if isinstance(during, str) else ", ".join(during or ())
    limit = LimitView(low, high, must_be, above, 0, average_s or 0, times)
    if (old := device["breaches"].get(subject)) is None:
        return StoredLimit(field, subject, limit, None)
    kept = old["judged"], old["applies"], old["parts"], old["newest"], old["stands"]
    state = LimitState(old["value"], old["at_s"], *kept)
    if incident:
        state.recovery.level = old["level_s"]
    elif old["since_s"] is not None:
        # The first check sets the threshold again. Any finite one says that the count goes on.
        state.fault = Debounce(old["level_s"] + 1, old["level_s"])
        state.excursion = Excursion(_at(old["since_s"], known))
    return StoredLimit(field, subject, limit, state)


def _digest(old: _Plain) -> PendingDigest:
    worst = json.decode(old["worst"], type=Alert)
    weight = worst.detector == "mahalanobis", worst.score / (worst.threshold or 1)
    times = old["first_s"], old["last_s"]
    return PendingDigest(old["id"], old["due_s"], old["count"], *times, worst, weight)


def _models(old: _Plain) -> _Plain:
    """The plain form of a StoredModels. The arrays stay packed as they are.

    The baseline has no counterpart. The engine rebuilds one from STARE's window and the history.
    """
    mahalanobis, stare = old["mahalanobis"], old["stare"]
    mahalanobis["moments"] = {name: mahalanobis.pop(name) for name in ("count", "mean", "scatter")}
    grid = stare["grid"]
    stare["frame"] = grid and {"fields": _only(grid, _SCALES)} | _only(grid, _FRAME)
    stare["grid"] = grid and _only(grid, _CELLS)
    alerts = _only(old, ("readings", "alerts", "names", "seq_offsets", "slide_due")) | {
        "mahalanobis_settings": mahalanobis.pop("settings"),
        "mahalanobis": mahalanobis,
        "stare_settings": stare.pop("settings"),
        "stare": stare,
    }
    counters = {
        name: _only(each, ("readings", "rises", "rises_since_fall", "first_rise_s"))
        | {"has_slipped": each["slipped"], "is_confirmed": each["confirmed"]}
        for name, each in old["counters"].items()
    }
    return {"alerts": alerts, "counters": counters, "baseline": None}


def _only(plain: _Plain, keys: tuple[str, ...]) -> _Plain:
    return {key: plain[key] for key in keys}
