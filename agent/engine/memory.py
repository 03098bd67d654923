"""Keeps the devices within `max_memory_megabytes`, by estimating what each will come to need.

The figures are upper estimates for a device whose windows are full.
"""

from agent.config.detection import Detect
from agent.model.readings import MAX_FIELDS

PROCESS_BYTES = 75_000_000
"""What the daemon takes with no device and short queues: its code and a visited page."""
_DEVICE_BYTES = 50_000
_READING_BYTES = 16
"""Each reading in STARE's window takes this for its time and its place in the grid."""
_FIELD_BYTES = 32_000
"""Each field takes this for its baseline, its recent readings and its Field."""
_PAIR_BYTES = 48
"""Each pair of fields takes this in the covariance and the matrices that are made from it."""


def device_bytes(fields: int, detect: Detect) -> int:
    window = detect.stare.window
    per_field = _FIELD_BYTES + 6 * window + 8 * detect.calibration.readings
    return _DEVICE_BYTES + _READING_BYTES * window + fields * (per_field + _PAIR_BYTES * fields)


class MemoryBudget:
    """Adds up the estimated memory of the devices, and tells how much of the limit is left."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.used: dict[str, int] = {}
        """The bytes that each device has been granted."""
        self._used_bytes = 0

    @property
    def free_bytes(self) -> int:
        return self.max_bytes - PROCESS_BYTES - self._used_bytes

    def grant(self, device: str, fields: int, detect: Detect) -> None:
        """Count a device with this many fields, in place of what it was counted with before."""
        size = device_bytes(fields, detect)
        self._used_bytes += size - self.used.get(device, 0)
        self.used[device] = size

    def release(self, device: str) -> None:
        self._used_bytes -= self.used.pop(device)

    def room_for_fields(self, device: str, fields: int, wanted: int, detect: Detect) -> int:
        """How many of `wanted` new fields fit, for a device that has `fields` already."""
        free, room = self.free_bytes + self.used[device], min(wanted, MAX_FIELDS)
        while room and device_bytes(fields + room, detect) > free:
            room -= 1
        return room
