"""What a `Monitor` says about a reading."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Pattern = Literal["level", "jump", "drift", "relation", "noise", "rhythm"]
Sensitivity = Literal["low", "normal", "high"]


class Blame(Struct):
    """A column's value, what was expected of it, and its usual range."""

    column: int
    value: float
    expected: float
    low: float
    high: float


class Change(Struct):
    """An incident opens or ends. `blame` is worst first; for `stuck` it is one column."""

    kind: Literal["anomaly", "stuck"]
    state: Literal["open", "recovered", "adopted"]
    since_s: float
    blame: list[Blame]
    pattern: Pattern


class Verdict(Struct):
    """`distance` and `threshold` are None while calibrating."""

    distance: float | None
    threshold: float | None
    exceeds: bool
    changes: Sequence[Change]
