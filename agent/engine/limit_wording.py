"""What the summary of a `limit` incident says, and the field that it blames."""

from msgspec import UNSET

from agent.config.detection import Bounds, Limit
from agent.engine.wording import Wording
from agent.model.events import Condition, Culprit
from agent.model.text import duration, either
from agent.model.words import words_of

_ALARM_WORDS = (
    "water leak leakage flood smoke gas co carbon monoxide alarm state status sensor detected "
    "detect wet active"
)
"""The words of a field's name that tell no more than the danger itself does."""


def culprit(name: str, value: float | None, bounds: Bounds | None) -> Culprit:
    """A field to blame, with its configured bounds. The bound that it broke is `expected`."""
    if bounds is None:
        return Culprit(name, value, None)
    too_high = bounds.max is not None and value is not None and value > bounds.max
    return Culprit(
        name,
        value,
        None if value is None else bounds.max if too_high else bounds.min,
        UNSET if bounds.min is None else bounds.min,
        UNSET if bounds.max is None else bounds.max,
    )


def describe(field: Culprit, limit: Limit, is_state: bool, wording: Wording) -> str:
    """The middle of the incident's summary, such as "temperature is 9, above its limit of 8"."""
    name, value, bound = field.name, field.value or 0.0, field.expected or 0.0
    during = _during(limit)
    if is_state and not limit.average:
        now, wanted = ("true", "false") if value else ("false", "true")
        return f"{name} is {now}, but must be {wanted}{during}"
    edge = wording.exact(name, bound)
    if not limit.average:
        found = f"is {wording.exact(name, value)}"
    elif is_state or limit.above is not None:
        on = "on" if limit.above is None else f"above {wording.exact(name, limit.above)}"
        share, edge = _shortened(100 * value, 100 * bound, 2), f"{100 * bound:g}%"
        found = f"was {on} {share:g}% of the last {duration(limit.average)}"
    else:
        mean = wording.exact(name, _shortened(value, bound, 3))
        found = f"averaged {mean} over {duration(limit.average)}"
    side = "above" if value > bound else "below"
    which = "warning limit" if limit.severity == "warning" else "limit"
    return f"{name} {found}, {side} its {which} of {edge}{during}"


def describe_alarm(name: str, condition: Condition) -> str:
    """Such as "water leak". The field is named if that may tell which probe it is."""
    is_plain = set(words_of(name)) <= set(_ALARM_WORDS.split()) and not any(map(str.isdigit, name))
    return condition if is_plain else f"{condition} ({name})"


def describe_text(name: str, text: str, limit: Limit) -> str:
    """Such as "mode is IDLE, but must be RUN or AUTO"."""
    wanted = f"but must be {either(limit.allowed)}" if limit.allowed else "which it must not be"
    return f"{name} is {text or 'empty'}, {wanted}{_during(limit)}"


def _during(limit: Limit) -> str:
    return f" for {', '.join(limit.times)}" if limit.times else ""


def _shortened(value: float, bound: float, digits: int) -> float:
    """The value with the fewest digits, from `digits` up, that keep it on its side of the bound."""
    shorter = (float(f"{value:.{places}g}") for places in range(digits, 8))
    return next((each for each in shorter if (each - bound) * (value - bound) > 0), value)
