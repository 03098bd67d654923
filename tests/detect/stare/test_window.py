import numpy as np
import pytest

from agent.detect.stare.window import Window, as_written


@pytest.mark.parametrize("slide", [1, 7, 13, 40])
def test_it_gives_back_the_latest_readings_as_they_were_written(slide):
    random = np.random.default_rng(0)
    window, sent, time_s = Window(40, None), [], 1_780_000_000.0
    for count in range(1, 121):
        time_s = round(time_s + random.uniform(-1, 60), 3)
        values = [round(random.normal(), 3), round(random.normal(101_325), 4), 1e300, -2.5e-300]
        sent.append([*values, time_s])
        if window.add(values, time_s) == slide:
            assert list(window.slide()) == np.ravel(sent[-slide:]).tolist()
        if count % (3 * slide) == 0:
            rows = enumerate(window.values().T.tolist())
            assert [[*map(as_written, row), window.time_s(at)] for at, row in rows] == sent[-40:]
        if count % 31 == 0:
            window = Window(40, window.state())


def test_a_new_column_is_missing_from_earlier_readings():
    window = Window(5, None)
    for values in ([1.0], [2.0, 3.0], [4.0, 5.0, 6.0]):
        window.add(values, 0.0)
        window.slide()
    window.drop(0)
    np.testing.assert_equal(window.values(), [[np.nan, 3, 5], [np.nan, np.nan, 6]])
