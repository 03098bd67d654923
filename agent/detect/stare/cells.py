"""The table of a grid's cells, kept in the order of their coordinates.

An emptied cell stays while a skipped cell still counts it as a neighbour, but never so long that
the table grows past three times the occupied cells, plus one slide.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.model.arrays import Floats, Ints

Table = NDArray[np.void]
Places = NDArray[np.integer[Any]]

UNCOMPUTED = -np.inf
"""The slack of a cell that is new or empty, or has lost neighbours."""

MAX_COORDINATE = {4: 2.0**29, 8: 2.0**50}
"""How far from the origin a point may lie, in cells, by the bytes in a coordinate."""
_COORDINATE = {width: np.dtype(f">i{width}") for width in MAX_COORDINATE}


@lru_cache(maxsize=32)
def cell_type(dimensions: int, neighbours: int, window: int, width: int) -> np.dtype[np.void]:
    """`width` is the bytes in a coordinate and in a density: 4 to save memory, or 8 for speed."""
    count = np.min_scalar_type(4 * window + 8)
    index = count if width == 4 else np.intp
    fields: list[Any] = [
        # Big-endian coordinates, so that comparing bytes compares one axis after the other.
        ("key", f"S{width * dimensions}"),
        ("reach", "f8"),  # The squared distance of the furthest neighbour.
        ("surface", f"f{width}", (3 + 2 * dimensions,)),  # See density.py.
        (
            "entry_density",
            f"f{width}",
        ),  # The density below which a point here entered the last top n.
        ("slack", "f4"),  # How much weight may change within reach before it is computed again.
        ("weight", index),  # Its count of points.
        ("size", index),  # Its count of neighbours. Spare places hold itself, with no weight.
        ("neighbours", index, (neighbours,)),
        ("weights", count, (neighbours,)),  # The neighbours', when the cell was last computed.
    ]
    return np.dtype(fields, align=True)


def add_cells(cells: Table, homes: Places, keys: NDArray[np.bytes_]) -> tuple[Table, Places, Ints]:
    """Give each key a cell. Returns the table, `homes` renumbered, and the place of each key.

    `homes` is the cell of each point. The table is a new one only if a cell had to be added.
    """
    if not len(cells):
        cells = np.zeros(1, cells.dtype)
        cells["key"], cells["entry_density"], cells["slack"] = keys[0], np.inf, UNCOMPUTED
    known = cells["key"]
    places = known.searchsorted(keys)
    nearest = known.take(places, mode="clip")
    if nearest.tobytes() == keys.tobytes():
        return cells, homes, places
    new = set(keys[nearest != keys].tolist())
    if 4 * np.count_nonzero(cells["weight"]) < 3 * len(cells) - 16:
        cells, homes = _drop_empty(cells, homes)
        known = cells["key"]
        new = set(keys.tolist()).difference(known.tolist())
    known = np.concatenate((known, np.array(list(new), known.dtype)))
    order = known.argsort(kind="stable")
    renumber: Places = order.argsort(kind="stable")
    if homes.dtype != renumber.dtype:
        renumber = renumber.astype(np.min_scalar_type(len(order)))  # as a rule, a byte a point
    fresh = renumber[len(cells) :]
    cells = cells.take(order, mode="clip")
    cells["key"] = known = known.take(order)
    cells["weight"][fresh], cells["slack"][fresh] = 0, UNCOMPUTED
    cells["neighbours"] = renumber.take(cells["neighbours"])
    return cells, renumber.take(homes), known.searchsorted(keys)


def _drop_empty(cells: Table, homes: Places) -> tuple[Table, Places]:
    """Remove the empty cells that are no cell's neighbours, or all of them if too many are."""
    occupied = cells["weight"] > 0
    keep = occupied.copy()
    keep.put(cells["neighbours"][occupied], True)
    too_many_empty = np.count_nonzero(keep) > 2 * np.count_nonzero(occupied)
    kept = (occupied if too_many_empty else keep).nonzero()[0]
    renumber = np.zeros(len(cells), homes.dtype)
    renumber[kept] = np.arange(len(kept))
    cells = cells.take(kept)
    cells["neighbours"] = renumber.take(cells["neighbours"])
    if too_many_empty:
        cells["slack"] = UNCOMPUTED  # they have lost neighbours
    return cells, renumber.take(homes)


def keys_of(cells: Table, corners: Floats) -> NDArray[np.bytes_]:
    """The keys of the cells with these corners, which are whole numbers in a column for each."""
    width = cells.dtype["entry_density"].itemsize
    coordinates = (corners + MAX_COORDINATE[width]).T.astype(_COORDINATE[width], order="C")
    return coordinates.view(cells.dtype["key"]).ravel()


def centres(keys: bytes, dimensions: int, width: int) -> Floats:
    """The coordinates of the cells with these keys, less a constant, in a column for each."""
    coordinates = np.frombuffer(keys, _COORDINATE[width]).reshape(-1, dimensions)
    return coordinates.T.astype(np.float64, order="C")
