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
"""A row for each cell, with the fields of `cell_type`."""
Places = NDArray[np.integer[Any]]
"""Row numbers in a table of cells."""

UNCOMPUTED = -np.inf
"""The slack of a cell that is new or empty, or has lost neighbours. Being below 0, it has the cell
computed as soon as that holds a point."""

MAX_COORDINATE = {4: 2.0**29, 8: 2.0**50}
"""How far from the origin a point may lie, in cells, for coordinates of 4 and of 8 bytes."""
_COORDINATE = {width: np.dtype(f">i{width}") for width in MAX_COORDINATE}


@lru_cache(maxsize=32)
def cell_type(dimensions: int, neighbours: int, window: int, width: int) -> np.dtype[np.void]:
    """The type of a row in the table. A compact grid's rows are stored on disk in this layout.

    `width` is the bytes in a coordinate and in a density: 4 to save memory, or 8 for speed.
    """
    count = np.min_scalar_type(4 * window + 8)
    index = count if width == 4 else np.intp
    fields: list[Any] = [
        # Big-endian coordinates, so that comparing bytes compares one axis after the other.
        ("key", f"S{width * dimensions}"),
        # The squared distance of the furthest neighbour. Changes within it add to the error.
        ("reach", "f8"),
        # The density over the cell, as density.py describes it.
        ("surface", f"f{width}", (3 + 2 * dimensions,)),
        # The density below which a point in this cell would enter the latest top n.
        ("entry_density", f"f{width}"),
        # The paper's (γ - error) × the neighbourhood's weight: how much more weight may change
        # within reach. The cell is computed again when this falls below 0.
        ("slack", "f4"),
        # The cell's count of points.
        ("weight", index),
        # The count of neighbours. Spare places in the next two fields hold the cell itself and 0.
        ("size", index),
        # The neighbours' rows, and their weights when the cell was last computed.
        ("neighbours", index, (neighbours,)),
        ("weights", count, (neighbours,)),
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
        # A compact grid keeps `homes` in the smallest type that fits, usually a byte a point.
        renumber = renumber.astype(np.min_scalar_type(len(order)))
    fresh = renumber[len(cells) :]
    cells = cells.take(order, mode="clip")
    cells["key"] = known = known.take(order)
    cells["weight"][fresh], cells["slack"][fresh] = 0, UNCOMPUTED
    cells["neighbours"] = renumber.take(cells["neighbours"])
    return cells, renumber.take(homes), known.searchsorted(keys)


def _drop_empty(cells: Table, homes: Places) -> tuple[Table, Places]:
    """The table without the empty cells that are no cell's neighbours, and `homes` renumbered.

    If empty cells would still outnumber the occupied ones, all of them go, and every cell is marked
    to be computed again.
    """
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
        cells["slack"] = UNCOMPUTED  # The remaining cells may have lost neighbours.
    return cells, renumber.take(homes)


def keys_of(cells: Table, corners: Floats) -> NDArray[np.bytes_]:
    """The key of the cell at each of these lower corners, which are columns of whole numbers."""
    width = cells.dtype["entry_density"].itemsize
    coordinates = (corners + MAX_COORDINATE[width]).T.astype(_COORDINATE[width], order="C")
    return coordinates.view(cells.dtype["key"]).ravel()


def centres(keys: bytes, dimensions: int, width: int) -> Floats:
    """The coordinates of the cells with these keys, less a constant, in a column for each."""
    coordinates = np.frombuffer(keys, _COORDINATE[width]).reshape(-1, dimensions)
    return coordinates.T.astype(np.float64, order="C")
