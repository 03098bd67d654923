"""A device's large record: what it has learned. An array is its type's name, shape and bytes."""

from typing import Any

from msgspec import Struct
from numpy.typing import NDArray

Array = NDArray[Any]


class StoredMahalanobis(Struct):
    settings: str
    """The settings that shaped it. With others, it starts afresh."""
    count: Array
    mean: Array
    scatter: Array
    finest: Array
    waiting: Array
    calibrated: bool
    scale: float
    wild_run: int


class StoredWindow(Struct):
    """STARE's readings: the first 4 and the next 2 bytes of each value, and the open slide."""

    high: Array
    low: Array
    gaps_s: Array
    last_s: float
    size: int
    waiting: Array


class StoredGrid(Struct):
    """STARE's scale for each field, its axes, and its cells."""

    columns: Array
    middle: Array
    spread: Array
    resolution: Array
    low: Array
    high: Array
    least: Array
    most: Array
    origin: Array
    axes: Array
    cell_size: float
    cells: Array
    homes: Array
    offsets: Array
    cut: float


class StoredStare(Struct):
    settings: str
    window: StoredWindow | None
    grid: StoredGrid | None
    behind: int
    expiry_seq: int
    next_seq: int
    first_judged_seq: int
    surveyed_seq: int
    entered: list[int]
    held: Array


class StoredCounter(Struct):
    value: float
    time_s: float
    readings: int
    rises: int
    rises_since_fall: int
    first_rise_s: float
    slipped: bool
    step_s: float
    confirmed: bool


class StoredModels(Struct):
    readings: int
    alerts: int
    names: list[str]
    """The field of each column."""
    mahalanobis: StoredMahalanobis
    stare: StoredStare
    counters: dict[str, StoredCounter]
    slide_due: tuple[float, float] | None = None
    """The seconds left, and the time in UTC."""
    seq_offsets: list[tuple[int, int]] = []
    """From each of STARE's reading numbers on, what to add to get the device's."""
    baseline: bytes | None = None
    """Packed apart. Without it, the baseline is learned from STARE's window."""
