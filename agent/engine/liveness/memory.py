"""How much memory a device comes to need once its windows are full. These are upper estimates."""

from agent.config.detection import Detect

PROCESS_BYTES = 85_000_000
"""The daemon with no device: its code, its queues and a visited page."""
_DEVICE_BYTES = 50_000
_READING_BYTES = 16
"""For each reading of the window: its time, and its place in the grid."""
_FIELD_BYTES = 12_000
"""The baseline, the recent readings, and the bookkeeping."""
_PAIR_BYTES = 48
"""For each pair of fields: the covariance, and the matrices that are made from it."""


def device_bytes(fields: int, detect: Detect) -> int:
    window = detect.stare.window
    per_field = _FIELD_BYTES + 6 * window + 8 * detect.calibration.readings
    return _DEVICE_BYTES + _READING_BYTES * window + fields * (per_field + _PAIR_BYTES * fields)
