"""What a device's baseline has learned, and what is still to come, for `status` and the page."""

from agent.detect.baseline import days, schedule, wear
from agent.detect.baseline.detector import Detector

_WEEK = 7


def describe(detector: Detector, calibration: int) -> str:
    """Such as `knows ranges and cycles; weekly pattern in 9 days; slow wear in 3 days`."""
    monitors = [m for m in detector.fields.values() if m.state.count >= calibration]
    if not monitors:
        return ""
    known = ["ranges"]
    if detector.has_relations:
        known.append("relations")
    if any(m.hours.usual_cycles and m.hours.usual_cycles.most for m in monitors):
        known.append("cycles")
    table = max((monitor.state.days for monitor in monitors), key=lambda table: len(table.rows))
    seen = [days.weekday(int(day)) for day in days.table(table)[:, days.DAY].tolist()]
    to_come = []
    for name, wait in (
        ("daily pattern", _days_until(seen, table.day, 1, 0, 0)),
        ("slow wear", _days_until(seen, table.day, 0, 2 * wear.LEAST_DAYS - 3, 0)),
        ("weekly pattern", _days_until(seen, table.day, 1, 0, schedule.LEAST_DAYS)),
    ):
        if wait is None:
            continue
        if wait:
            to_come.append(f"{name} in {wait} day{'s' * (wait > 1)}")
        else:
            known.append(name)
    if "weekly pattern" in known:
        known.remove("daily pattern")
    return "; ".join([f"knows {', '.join(known)}", *to_come])


def _days_until(seen: list[int], today: int, each: int, working: int, weekend: int) -> int | None:
    """Until `each` of every weekday has been seen, and so many working and weekend days.

    A weekday on which the device has been silent for two weeks is not waited for. None if it is
    silent on all that are needed.
    """
    expected = set(seen) if len(seen) >= 2 * 5 else set(range(_WEEK))
    seen = list(seen)
    for wait in range(days.KEPT):
        at_weekends = sum(weekday >= 5 for weekday in seen)
        whole_week = all(seen.count(weekday) >= each for weekday in expected)
        if whole_week and at_weekends >= weekend and len(seen) - at_weekends >= working:
            return wait
        if days.weekday(today + wait) in expected:
            seen.append(days.weekday(today + wait))
    return None
