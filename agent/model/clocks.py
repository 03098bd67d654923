"""The three clocks that the agent tells time by, each with a type of its own.

| type | clock | used for |
|---|---|---|
| `MonotonicSeconds` | The gateway's monotonic clock. It never steps. | Deadlines and silence |
| `DeviceSeconds` | The sum of the times between one device's readings | How long a value lasted |
| `UtcSeconds` | Seconds since 1970. It may step either way. | What people see, and schedules |

At run time all three are plain floats. To mypy they are points in time: a duration may be added to
one, and two of the same clock may be compared or subtracted, but two of different clocks may not.
"""

from math import inf
from typing import TYPE_CHECKING, Any, Self, overload

from msgspec import Struct

MINUTE_S = 60
HOUR_S = 3600
DAY_S = 86_400
WEEK_S = 7 * DAY_S

NEVER: Any = inf
"""A time that is later than every other, on any of the clocks."""
LONG_AGO: Any = -inf
"""A time that is earlier than every other, on any of the clocks."""

if TYPE_CHECKING:

    class _Instant(float):
        def __add__(self, duration_s: float, /) -> Self: ...
        @overload
        def __sub__(self, earlier: Self, /) -> float: ...  # type: ignore[overload-overlap]
        @overload
        def __sub__(self, of_another_clock: "_Instant", /) -> None: ...  # type: ignore
        @overload
        def __sub__(self, duration_s: float, /) -> Self: ...
        def __sub__(self, other: float, /) -> float | None: ...
        def __lt__(self, other: Self, /) -> bool: ...  # type: ignore[override]
        def __le__(self, other: Self, /) -> bool: ...  # type: ignore[override]
        def __gt__(self, other: Self, /) -> bool: ...  # type: ignore[override]
        def __ge__(self, other: Self, /) -> bool: ...  # type: ignore[override]

    class MonotonicSeconds(_Instant): ...

    class DeviceSeconds(_Instant): ...

    class UtcSeconds(_Instant): ...

else:
    MonotonicSeconds = DeviceSeconds = UtcSeconds = float


class GatewayTime(Struct, frozen=True, gc=False):
    """A moment on the gateway's two clocks. Deadlines go by `mono_s`, and people by `utc_s`."""

    mono_s: MonotonicSeconds
    utc_s: UtcSeconds

    @classmethod
    def recorded(cls, time_s: float) -> "GatewayTime":
        """A moment in a recording, whose own times serve as the monotonic clock too."""
        return cls(MonotonicSeconds(time_s), UtcSeconds(time_s))

    @property
    def utc_offset_s(self) -> float:
        """What to add to a monotonic time to get UTC, until the wall clock is next set."""
        return float(self.utc_s) - float(self.mono_s)

    def moved_to(self, mono_s: MonotonicSeconds) -> "GatewayTime":
        """An earlier or later moment, supposing that UTC does not step in between."""
        return GatewayTime(mono_s, self.utc_s - (self.mono_s - mono_s))


class DeviceTime(Struct, frozen=True, gc=False):
    """When something happened to a device. For a buffered reading, that is before its arrival."""

    device_s: DeviceSeconds
    utc_s: UtcSeconds

    def moved_to(self, device_s: DeviceSeconds) -> "DeviceTime":
        """An earlier or later moment, supposing that UTC does not step in between."""
        return DeviceTime(device_s, self.utc_s - (self.device_s - device_s))
