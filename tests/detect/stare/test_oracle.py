"""The incremental, pruned top n against plain loops."""

import math

import numpy as np
import pytest

from agent.detect import Stare
from agent.detect.stare import nearest
from support import plain_stare


def stream(kind, rng, count, columns):
    """Points in cell sides. Eighths are exact in a float, so mirror images tie exactly."""
    noise = rng.normal(size=(count, columns))
    match kind:
        case "smooth":
            return noise * 3
        case "lattice":
            return rng.integers(-3, 4, (count, columns)) + 0.5
        case "edges":
            return rng.integers(-8, 9, (count, columns)) / 2
        case "duplicates":
            return np.round(noise[:9] * 32)[rng.integers(0, 9, count)] / 8
        case "moving":
            return np.round(noise.cumsum(0) * 16) / 8
        case "jumping":
            return noise + 40 * (np.arange(count)[:, None] // 37 % 3)
        case "wide":
            return noise * 300
        case "wild":
            return noise * np.where(rng.random((count, 1)) < 0.04, 1e7, 4)


KINDS = ["smooth", "lattice", "edges", "duplicates", "moving", "jumping", "wide", "wild"]


def unit_cells(columns, **settings):
    return Stare(cell_diagonal=math.sqrt(columns), **settings)


def assert_same(found, expected):
    assert [seq for seq, _ in found] == [seq for seq, _ in expected]
    assert [score for _, score in found] == pytest.approx([s for _, s in expected], abs=1e-7)


@pytest.mark.parametrize("score", ["log", "paper"])
@pytest.mark.parametrize("kind", KINDS)
def test_with_no_threshold_the_top_n_is_exact(kind, score):
    for seed, columns in enumerate([1, 2, 3, 5]):
        rng = np.random.default_rng([seed, KINDS.index(kind), score == "log"])
        window, slide, neighbours = rng.integers([45, 1, 2], [90, 25, 14]).tolist()
        points = stream(kind, rng, 240, columns)
        settings = {"window": window, "neighbours": neighbours, "score": score}
        stare = unit_cells(columns, slide=slide, skip_threshold=0, **settings)
        for end in range(40, 241, 40):
            stare.push(points[end - 40 : end])
            expected = plain_stare.exact(points[:end].tolist(), **settings)
            for n in (3, 1, window, 10):
                assert_same(stare.top(n), expected[:n])


def test_a_neighbourhood_of_exactly_all_the_cells_reaches_the_furthest():
    cells = np.random.default_rng(1).integers(0, 999, (150, 2)) + 0.5
    points = np.vstack((cells, cells[:1]))
    stare = unit_cells(2, window=200, slide=150, neighbours=150, skip_threshold=0)
    stare.push(points)
    assert_same(stare.top(5), plain_stare.exact(points.tolist(), 200, 150, "log")[:5])


@pytest.mark.parametrize("kind", ["smooth", "lattice", "wild"])
def test_working_in_small_blocks_changes_nothing(kind, monkeypatch):
    monkeypatch.setattr(nearest, "BLOCK", 64)
    points = stream(kind, np.random.default_rng(2), 300, 2)
    stare = unit_cells(2, window=150, slide=30, neighbours=9, skip_threshold=0)
    stare.push(points)
    assert_same(stare.top(40), plain_stare.exact(points.tolist(), 150, 9, "log")[:40])


@pytest.mark.parametrize("threshold", [0.1, 0.3])
@pytest.mark.parametrize(
    ("kind", "columns", "slide"),
    [("smooth", 1, 1), ("smooth", 2, 3), ("moving", 1, 3), ("duplicates", 2, 1), ("edges", 1, 10)],
)
def test_skipping_follows_the_cumulative_error_even_when_a_neighbour_has_emptied(
    kind, columns, slide, threshold
):
    points = stream(kind, np.random.default_rng(3), 180, columns)
    stare = unit_cells(columns, window=80, slide=slide, neighbours=10, skip_threshold=threshold)
    slides = plain_stare.skipping(points.tolist(), 80, slide, 10, threshold)
    for start, (expected, computed) in zip(range(0, 180, slide), slides, strict=True):
        stare.push(points[start : start + slide])
        assert stare.computed == computed
        count = 6 - start % 7 // 3
        assert_same(stare.top(count), expected[:count])


def test_a_cell_is_computed_again_in_the_very_slide_that_takes_its_error_past_the_threshold():
    """The change is large for two light cells, but a tiny share of the window."""
    points = [[0.5]] * 100 + [[1.5]] * 100 + [[50.5]] * 12 + [[51.5]] * 12
    stare = unit_cells(1, window=1000, slide=1, neighbours=2, skip_threshold=0.1)
    stare.push(points)
    arrivals = [[50.5]] * 12
    slides = list(plain_stare.skipping(points + arrivals, 1000, 1, 2, 0.1))[len(points) :]
    assert len({computed for _, computed in slides}) > 3
    for point, (expected, computed) in zip(arrivals, slides, strict=True):
        stare.push([point])
        assert_same(stare.top(30), expected[:30])
        assert stare.computed == computed


def test_updates_really_are_skipped_and_the_outliers_stay():
    points = np.random.default_rng(4).normal(size=(4000, 2))
    points[[3300, 3600, 3900]] = [[7, 0], [-6, 6], [0, -8]]
    computed = {}
    for threshold in (None, 0, 0.1):
        stare = Stare(window=1000, slide=20, cell_diagonal=0.5, skip_threshold=threshold)
        stare.push(points)
        computed[threshold] = stare.computed
        assert {seq for seq, _ in stare.top(3)} == {3300, 3600, 3900}
    assert computed[0.1] < computed[0] / 2
    assert computed[0] < computed[None]


@pytest.mark.parametrize("score", ["log", "paper"])
@pytest.mark.parametrize("kind", KINDS)
def test_pruning_changes_nothing_in_a_large_window(kind, score):
    points = stream(kind, np.random.default_rng(5), 1200, 3)
    stare = unit_cells(3, window=600, slide=50, neighbours=12, score=score)
    for arrivals in np.split(points, 6):
        stare.push(arrivals)
        found = {n: stare.top(n) for n in (5, 1, 30)}
        everything = stare.top(600)
        assert found == {n: everything[:n] for n in found}
