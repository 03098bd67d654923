import doctest
import pickle
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from agent.detect import Stare
from agent.detect.stare import stream

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def gaussian(count, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(count, columns))


def test_the_docstring_example_runs():
    assert doctest.testmod(stream) == (0, 4)


def test_the_manual_example_prints_what_it_says(capsys):
    manual = (Path(__file__).parents[3] / "docs/stare.md").read_text()
    code, printed = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", manual, re.S).groups()
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_it_imports_neither_paho_nor_yaml():
    code = "import sys; from agent.detect import Stare; print({'paho', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_results_depend_neither_on_batch_size_nor_on_asking():
    points = gaussian(930, 2).cumsum(0) / 5

    def result(batch, ask):
        stare = Stare(window=300, slide=40, cell_diagonal=0.3)
        for start in range(0, len(points), batch):
            stare.push(points[start : start + batch])
            if ask:
                stare.top(start % 9)
        return stare.top(20)

    whole = result(len(points), ask=False)
    assert len(whole) == 20
    assert result(1, ask=False) == result(7, ask=True) == result(333, ask=True) == whole


@pytest.mark.parametrize("columns", [2, 4])
def test_a_20_sigma_spike_makes_the_top_5_where_the_papers_score_saturates(columns):
    caught = {"log": 0, "paper": 0}
    for seed in range(8):
        points = gaussian(1000, columns, seed)
        points[700, 0] = 20
        for score in caught:
            stare = Stare(slide=1000, cell_diagonal=0.25 * columns**0.5, score=score)
            stare.push(points)
            caught[score] += 700 in dict(stare.top(5))
    assert caught["log"] == 8
    assert caught["paper"] < 8


def test_a_point_between_two_clusters_is_the_strangest():
    points = gaussian(1000, 2) + np.resize([[-10, 0], [10, 0]], (1000, 2))
    points[800] = 0
    stare = Stare(cell_diagonal=0.5)
    stare.push(points)
    assert stare.top(1)[0][0] == 800


@pytest.mark.parametrize("score", ["log", "paper"])
def test_identical_points_have_finite_scores_and_the_oldest_come_first(score):
    stare = Stare(window=100, slide=10, cell_diagonal=1, score=score)
    stare.push(np.full((250, 3), 21.5))
    seqs, scores = zip(*stare.top(3), strict=True)
    assert seqs == (150, 151, 152)
    assert len(set(scores)) == 1
    assert abs(scores[0]) < 2


@pytest.mark.parametrize("wild", [1e300, -1.7e308, 1e19])
def test_a_huge_value_is_the_strangest_and_leaves_no_trace(wild):
    points = gaussian(500, 2)
    spoiled = points.copy()
    spoiled[150, 1] = wild
    settings = {"window": 200, "slide": 20, "cell_diagonal": 0.5, "skip_threshold": 0}
    stare, clean = Stare(**settings), Stare(**settings)
    stare.push(spoiled[:200])
    assert stare.top(1)[0][0] == 150
    assert np.isfinite(stare.top(200)).all()
    stare.push(spoiled[200:])
    clean.push(points)
    assert stare.top(10) == clean.top(10)


@pytest.mark.parametrize("score", ["log", "paper"])
def test_hundreds_of_columns_neither_underflow_nor_overflow(score):
    points = gaussian(60, 600)
    points[40] += 20
    stare = Stare(window=60, slide=30, cell_diagonal=0.5, score=score)
    stare.push(points)
    assert np.isfinite(stare.top(60)).all()
    assert score == "paper" or stare.top(1)[0][0] == 40


def test_the_origin_moves_the_grid():
    points, shift = np.round(gaussian(300, 2) * 64) / 64, np.array([1000.25, -3.125])
    found = []
    for offset, origin in ((0, None), (shift, shift), (shift, None)):
        stare = Stare(cell_diagonal=1.0, origin=origin)
        stare.push(points + offset)
        found.append(stare.top(10))
    assert found[0] == found[1] != found[2]


def test_few_points_give_few_results():
    stare = Stare(cell_diagonal=1)
    assert stare.top(5) == []
    stare.push([])
    stare.push(np.empty((0, 7)))
    stare.push([[1, 2], [3, 4]])
    assert sorted(seq for seq, _ in stare.top(5)) == [0, 1]
    assert stare.top(0) == []


def test_the_callers_array_is_neither_changed_nor_kept():
    points = gaussian(70, 2)
    stare = Stare(cell_diagonal=1)
    stare.push(points)
    assert (points == gaussian(70, 2)).all()
    before = stare.top(5)
    points[:] = 9
    assert stare.top(5) == before


@pytest.mark.parametrize("threshold", [0.1, 10])
def test_memory_stays_bounded_while_the_stream_moves_on(threshold):
    stare = Stare(window=100, slide=10, cell_diagonal=1, neighbours=8, skip_threshold=threshold)
    sizes = []
    for points in np.split(np.arange(4000.0)[:, None] * 3, 40):
        stare.push(points)
        sizes.append(len(pickle.dumps(stare)))
    assert max(sizes) < 3 * sizes[0]


def test_no_matrix_of_cells_by_cells_is_made():
    points = gaussian(3000, 3)
    tracemalloc.start()
    stare = Stare(window=3000, slide=1500, cell_diagonal=0.02, neighbours=5)
    stare.push(points)
    stare.top(5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 0}, "window must be a whole number from 1 up, not 0"),
        ({"window": 10.5}, "window must be a whole number"),
        ({"window": 10, "slide": 11}, "slide must be at most the window of 10, not 11"),
        ({"slide": True}, "slide must be a whole number"),
        ({"neighbours": 1}, "neighbours must be a whole number from 2 up"),
        ({"cell_diagonal": 0}, "cell_diagonal must be a number above 0, not 0"),
        ({"cell_diagonal": float("nan")}, "cell_diagonal must be"),
        ({"cell_diagonal": "1"}, "cell_diagonal must be"),
        ({"skip_threshold": -0.1}, "skip_threshold must be a number from 0 up"),
        ({"origin": [0, float("inf")]}, "origin must be one finite number, or one for each"),
        ({"origin": [[0, 0]]}, "origin must be one finite number, or one for each"),
        ({"score": "lof"}, 'score must be "log" or "paper"'),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Stare(**{"cell_diagonal": 1} | settings)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([1, 2], "write one point as [[x, y]]"),
        (3.0, "must have the shape (points, columns)"),
        ([[]], "must have the shape (points, columns)"),
        ([[1, 2, 3]], "these points have 3 columns, but earlier ones 2"),
        ([[1, 2], [3]], "must be an array of numbers"),
        ([["1", "two"]], "must be an array of numbers"),
        ([[1, 2j]], "must be an array of numbers"),
        ([[1, 10**400]], "must be an array of numbers"),
        ([[1, 2], [3, float("nan")]], "row 1, column 1 is nan"),
        ([[1, None]], "row 0, column 1 is nan"),
        ([[float("-inf"), 2]], "row 0, column 0 is -inf"),
    ],
)
def test_bad_points_are_refused_and_nothing_is_added(points, message):
    stare = Stare(cell_diagonal=1)
    stare.push(gaussian(60, 2))
    before = stare.top(100)
    with pytest.raises(ValueError, match=re.escape(message)):
        stare.push(points)
    assert stare.top(100) == before


def test_points_must_match_the_origin_and_n_must_be_a_count():
    stare = Stare(cell_diagonal=1, origin=[0, 0, 0])
    with pytest.raises(ValueError, match="points have 2 columns, but origin has 3"):
        stare.push([[1, 2]])
    with pytest.raises(ValueError, match="n must be a whole number from 0 up, not -1"):
        stare.top(-1)
