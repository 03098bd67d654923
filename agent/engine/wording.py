"""An incident's summary: one plain sentence that a technician can act on."""

from datetime import UTC, tzinfo

from msgspec import UNSET, Struct

from agent.model.clocks import DAY_S, HOUR_S
from agent.model.events import Condition, Culprit, Kind, Resolution, utc
from agent.model.readings import RATE_SUFFIX
from agent.model.text import decimals, duration, with_unit

_NAMED_FIELDS = 3
"""A summary names this many fields, and counts the rest."""
_SAME_DAY_S = 12 * HOUR_S
"""A fault that began more recently than this is dated by its time alone."""
_SAME_WEEK_S = 6 * DAY_S
"""A fault that began more recently than this is dated by its weekday, and an older one by date."""

_RECOVERED: dict[Kind, str] = {
    "anomaly": "{names} {verb} back to normal",
    "limit": "{names} {verb} back within the limit",
    "silent": "is reporting again",
    "stuck": "{names} {verb} moving again",
    "sensor_fault": "{names} {verb} giving valid values again",
}

_CAUSES: dict[Resolution, str] = {
    "relearned": "the device is being learned afresh",
    "reconfigured": "the settings changed",
    "retired": "what it concerned is no longer reported",
}


class Wording(Struct, frozen=True):
    """How people know one device: by its label, in its units, and on the site's clock."""

    device: str
    label: str | None = None
    asset: str | None = None
    units: dict[str, str] = {}
    zone: tzinfo = UTC

    def opening(self, what: str, since_s: float, time_s: float) -> str:
        """The summary of an `open` message that is sent at `time_s`."""
        age_s = abs(time_s - since_s)
        day = "" if age_s < _SAME_DAY_S else "%A " if age_s < _SAME_WEEK_S else "%Y-%m-%d "
        since = utc(since_s).astimezone(self.zone).strftime(f"{day}%H:%M %Z")
        return f"{self.label or self.device}: {what}, since {since}"

    def closing(
        self,
        kind: Kind,
        how: Resolution,
        fields: list[Culprit],
        lasted_s: float,
        cause: str | None,
        condition: Condition | None = None,
    ) -> str:
        """The summary of a `resolved` message. `cause` completes "was closed because"."""
        if how == "recovered" and condition == "low battery":
            what = "the battery is no longer low"
        elif how == "recovered" and condition:
            what = f"the {condition} alarm has cleared"
        elif how == "recovered":
            names = listed([self._title(field) for field in fields])
            what = _RECOVERED[kind].format(names=names, verb="are" if len(fields) > 1 else "is")
        elif how == "adopted" and cause is None:
            now = [f"{self._title(f)} at {self.value(f)}" for f in fields if f.value is not None]
            what = (
                f"nothing recovered, but the change has lasted, so {listed(now) or 'it'} "
                "was adopted as the new normal"
            )
        else:
            what = f"the {condition or kind.replace('_', ' ')} incident was closed because "
            what += cause or _CAUSES[how]
        return f"{self.label or self.device}: {what}, after {duration(lasted_s)}"

    def _title(self, field: Culprit) -> str:
        return (
            field.name if field.device in (UNSET, self.device) else f"{field.device} {field.name}"
        )

    def unit(self, field: str) -> str | None:
        """A counter's rate, `NAME per hour`, takes the counter's unit unless it has its own."""
        counted = self.units.get(field.removesuffix(RATE_SUFFIX))
        return self.units.get(field) or (counted and f"{counted}/h")

    def exact(self, field: str, value: float) -> str:
        """A value as it was sent or configured, with its unit."""
        return with_unit(f"{value:z.7g}", self.unit(field))

    def value(self, field: Culprit) -> str:
        """The field's value, rounded to suit its usual range, with its unit."""
        unit = self.unit(field.name) if field.device in (UNSET, self.device) else None
        return with_unit(rounded(field.value, field), unit)


def listed(items: list[str]) -> str:
    """The items as in "a, b and c", or "a, b, c and 2 more"."""
    if len(items) > _NAMED_FIELDS:
        items = [*items[:_NAMED_FIELDS], f"{len(items) - _NAMED_FIELDS} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def rounded(value: float | None, field: Culprit) -> str:
    """The value with just the digits that the width of the field's usual range makes useful."""
    if value is None:
        return "unknown"
    width = 0.0 if field.low is UNSET or field.high is UNSET else field.high - field.low
    places = decimals(width)
    if places is None or abs(value) >= 1e9:
        return f"{value:.6g}"
    return f"{value:z.{places}f}"
