import math

import pytest

from agent.web.html import band, multiple


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (band((-19.8312, -18.5871)), "-19.8 to -18.6"),
        (band((5.0, 5.0)), "5"),
        (multiple(math.inf), "over a million times"),
    ],
)
def test_numbers(text, expected):
    assert text == expected
