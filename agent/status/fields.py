"""A device's fields as people read them: the value with its unit, its age and its limits."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Protocol

from msgspec import UNSET, Struct

from agent.engine.wording import Wording
from agent.model.events import Culprit
from agent.model.readings import RATE_SUFFIX
from agent.model.text import duration, either, with_unit
from agent.model.views import Band, DeviceDetail, DeviceLimits, DeviceView, LimitView
from agent.status import wording


class FieldFacts(Struct, frozen=True):
    name: str
    value: float | None = None
    """The latest value. A state is 0 or 1."""
    unit: str | None = None
    is_state: bool = False
    stale: bool = False
    """Whether the field is no longer being checked. If so, `value` dates from `last_good`."""
    last_good: datetime | None = None
    usual: Band | None = None
    limits: list[LimitView] = []
    outside: bool = False
    """Whether it is outside a limit now, with or without an incident."""
    changed: datetime | None = None
    """When a state last changed, if it has been seen to."""
    sent_on_change: bool = False
    """Whether it comes at no steady pace, so that a quiet time is no missed reading."""

    sent_text: str | None = None
    """The latest text of a field that has a limit on its text."""

    @property
    def latest(self) -> str:
        """The latest value or text, as people read it."""
        if self.sent_text is not None:
            return self.sent_text or "empty"
        return "–" if self.value is None else self.text(self.value)

    def text(self, value: float) -> str:
        """A value of this field with its unit, or a state as true or false.

        Of a text, the history keeps only whether a limit forbids it.
        """
        if any(limit.is_on_text for limit in self.limits):
            return "wrong" if value else "allowed"
        if self.is_state and value in (0, 1):
            return "true" if value else "false"
        return wording.quantity(value, self.unit)

    def rules(self) -> list[str]:
        """Each limit in full, such as `at most -12 °C, tolerated for 30 min`."""
        return [self._rule(limit) for limit in self.limits]

    def bounds(self) -> dict[float, str]:
        """The label of each value at which a chart draws a limit's line.

        A limit on a share of the time has no place on the value axis, and is left out. Where
        a warning and a critical limit share a bound, the label is the critical one's.
        """
        return {
            bound: f"{side} {_exact(bound, self.unit)}"
            + " on average" * bool(limit.average_s)
            + " at set times" * bool(limit.during)
            + _severity(limit)
            for limit in sorted(self.limits, key=lambda each: each.severity == "critical")
            if not self._on_share(limit)
            for side, bound in (("min", limit.min), ("max", limit.max))
            if bound is not None
        }

    def _on_share(self, limit: LimitView) -> bool:
        """Whether a limit bounds a share of the time, and not the field's value."""
        return self.is_state or limit.above is not None

    def _rule(self, limit: LimitView) -> str:
        share = self._on_share(limit)
        sides = " and ".join(
            f"{side} {f'{100 * bound:g}%' if share else _exact(bound, self.unit)}"
            for side, bound in (("at least", limit.min), ("at most", limit.max))
            if bound is not None
        )
        if limit.is_on_text:
            verb = "must be" if limit.allowed else "must not be"
            sides = f"{verb} {either(limit.allowed or limit.forbidden)}"
        elif limit.must_be is not None:
            sides = f"must be {str(limit.must_be).lower()}"
        elif share:
            on = "true" if limit.above is None else f"above {_exact(limit.above, self.unit)}"
            sides = f"{on} {sides} of the time"
        average = f", averaged over {duration(limit.average_s)}" if limit.average_s else ""
        during = f", during {limit.during}" if limit.during else ""
        tolerated = f", tolerated for {duration(limit.hold_s)}" if limit.hold_s else ""
        return sides + average + during + tolerated + _severity(limit)


def _severity(limit: LimitView) -> str:
    return " (warning)" if limit.severity == "warning" else ""


def _exact(bound: float, unit: str | None) -> str:
    return with_unit(f"{bound:.10g}", unit)


def limit_facts(in_force: DeviceLimits, field: str) -> FieldFacts:
    """A field with the limits that it had at some time, and no value."""
    unit, limits = in_force.units.get(field), in_force.limits.get(field, [])
    return FieldFacts(field, unit=unit, is_state=field in in_force.states, limits=limits)


def view_facts(view: DeviceView, blamed: Collection[str] = ()) -> list[FieldFacts]:
    """Like `detail_facts`, but with no limits or usual ranges, which a view does not have."""
    return detail_facts(DeviceDetail(view, [], [], {}, []), (), blamed)


def detail_facts(
    detail: DeviceDetail | None, others: Iterable[str], blamed: Collection[str] = ()
) -> list[FieldFacts]:
    """A device's fields: first the `blamed`, then those outside a limit, limited or stale.

    `others` are further fields' names, such as from the history. `detail` is None for a device that
    the engine no longer knows.
    """
    if detail is None:
        found = [FieldFacts(name) for name in others]
    else:
        view = detail.view
        known = Wording(view.device, units=view.units)
        values = {
            **view.values,
            **view.states,
            **{name: name in view.outside for name in view.texts},
        }
        found = [
            FieldFacts(
                name,
                value=values.get(name),
                unit=known.unit(name),
                is_state=name in view.states or name in view.texts,
                sent_text=view.texts.get(name),
                stale=name in view.stale,
                last_good=view.stale.get(name),
                usual=detail.bands.get(name),
                limits=detail.limits.get(name, []),
                outside=name in view.outside,
                changed=view.changed.get(name),
                sent_on_change=name.removesuffix(RATE_SUFFIX) in detail.sent_on_change,
            )
            for name in dict.fromkeys(
                [*values, *view.stale, *view.outside, *detail.limits, *others]
            )
        ]
    return sorted(
        found, key=lambda f: (f.name not in blamed, not f.outside, not f.limits, not f.stale)
    )


class _Blaming(Protocol):
    @property
    def fields(self) -> list[Culprit]: ...


def blamed_fields(incidents: Iterable[_Blaming], device: str) -> set[str]:
    """The names of this device's fields in these incidents."""
    return {f.name for each in incidents for f in each.fields if f.device in (UNSET, device)}
