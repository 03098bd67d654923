"""An incident's summary: one plain sentence that a technician can act on."""

from msgspec import UNSET

from agent.model.events import Culprit, Kind, Resolution, utc
from agent.model.text import decimals, duration

_NAMED_FIELDS = 3
_SAME_DAY_S = 12 * 3600

_PATTERNS = {
    "level": "{name} is {value}, usually {band}",
    "jump": "{name} jumped to {value}, usually {band}",
    "drift": "{name} has drifted to {value}, usually {band}",
    "relation": "{name} is {value}, but the other fields suggest {expected}",
    "noise": "{name} swings more than it used to (now {value}, usually {band})",
    "rhythm": "{name} has left its usual cycle (now {value}, usually {band})",
}

_RECOVERED: dict[Kind, str] = {
    "anomaly": "{names} {verb} back to normal",
    "limit": "{names} {verb} back within the limit",
    "silent": "is reporting again",
    "stuck": "{names} {verb} moving again",
    "sensor_fault": "{names} {verb} giving valid values again",
}

_ENDED: dict[Resolution, str] = {
    "relearned": "was closed because the device is being learned afresh",
    "reconfigured": "was closed because the settings changed",
    "retired": "was closed because what it concerned is no longer reported",
}


def opening(device: str, what: str, since_s: float, time_s: float) -> str:
    form = "%H:%M" if abs(time_s - since_s) < _SAME_DAY_S else "%Y-%m-%d %H:%M"
    return f"{device}: {what}, since {utc(since_s).strftime(form)} UTC"


def closing(device: str, kind: Kind, how: Resolution, fields: list[Culprit], span_s: float) -> str:
    names = _listed([field.name for field in fields])
    if how == "recovered":
        what = _RECOVERED[kind].format(names=names, verb="are" if len(fields) > 1 else "is")
    elif how == "adopted":
        now = [f"{f.name} at {_number(f.value, f)}" for f in fields if f.value is not None]
        what = f"the change has lasted, so {_listed(now) or 'it'} was adopted as the new normal"
    else:
        what = f"the {kind.replace('_', ' ')} incident {_ENDED[how]}"
    return f"{device}: {what}, after {duration(span_s)}"


def anomaly(pattern: str, fields: list[Culprit]) -> str:
    first, *others = fields
    what = _PATTERNS[pattern].format(
        name=first.name,
        value=_number(first.value, first),
        expected=_number(first.expected, first),
        band=_band(first),
    )
    if others:
        verb = "are" if len(others) > 1 else "is"
        what += f" ({_listed([field.name for field in others])} {verb} off too)"
    return what


def stuck(field: Culprit) -> str:
    return f"{field.name} is stuck at {field.value:.7g}"


def limit(field: Culprit) -> str:
    assert field.value is not None
    if field.high is not UNSET and field.value > field.high:
        return f"{field.name} is {field.value:.7g}, above its limit of {field.high:.7g}"
    return f"{field.name} is {field.value:.7g}, below its limit of {field.low:.7g}"


def sensor_fault(fields: list[Culprit]) -> str:
    first = fields[0]
    if len(fields) == 1 and first.value is not None:
        return f"{first.name} keeps reading outside its valid range (now {first.value:.7g})"
    verb = "keep" if len(fields) > 1 else "keeps"
    return f"{_listed([field.name for field in fields])} {verb} giving no valid value"


def silent(usual_gap_s: float | None) -> str:
    if usual_gap_s is None:
        return "has sent nothing"
    return f"usually reports every {duration(usual_gap_s)} but has sent nothing"


def all_quiet(devices: int) -> str:
    return f"{'both' if devices == 2 else f'all {devices}'} devices have gone quiet together"


def _listed(items: list[str]) -> str:
    if len(items) > _NAMED_FIELDS:
        items = [*items[:_NAMED_FIELDS], f"{len(items) - _NAMED_FIELDS} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _band(field: Culprit) -> str:
    if field.low is UNSET or field.high is UNSET:
        return _number(field.expected, field)
    low, high = _number(field.low, field), _number(field.high, field)
    return low if low == high else f"{low} to {high}"


def _number(value: float | None, field: Culprit) -> str:
    """With just the digits that the width of the field's usual range makes meaningful."""
    if value is None:
        return "unknown"
    width = 0.0 if field.low is UNSET or field.high is UNSET else field.high - field.low
    places = decimals(width)
    if places is None or abs(value) >= 1e9:
        return f"{value:.6g}"
    return f"{value:z.{places}f}"
