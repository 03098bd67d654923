import pytest

from agent.model.views import LimitView
from agent.status import wording
from agent.status.fields import FieldFacts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (wording.number(101_325.2), "101325"),
        (wording.number(-19.25), "-19.25"),
        (wording.number(-0.0), "0"),
        (wording.ended("adopted", 90_000), "adopted as normal after 1 d 1 h"),
    ],
)
def test_numbers(text, expected):
    assert text == expected


@pytest.mark.parametrize(
    ("limit", "rule", "lines"),
    [
        (LimitView(min=2, max=8), "at least 2 W and at most 8 W", ["min 2 W", "max 8 W"]),
        (LimitView(max=9, hold_s=1800), "at most 9 W, tolerated for 30 min", ["max 9 W"]),
        (
            LimitView(max=20, average_s=3600, during="00:00-05:00"),
            "at most 20 W, averaged over 1 h, during 00:00-05:00",
            ["max 20 W on average at set times"],
        ),
        (
            LimitView(above=50, average_s=21_600, max=0.8),
            "above 50 W at most 80% of the time, averaged over 6 h",
            [],
        ),
        (LimitView(must_be=False), "must be false", []),
    ],
)
def test_a_limit_is_worded_in_full_and_drawn_only_in_its_own_unit(limit, rule, lines):
    field = FieldFacts("power", unit="W", limits=[limit])
    assert (field.rules(), [*field.bounds().values()]) == ([rule], lines)
