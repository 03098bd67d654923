import random

import pytest

from support.rig import EPOCH_S, Rig


def one_round(rig, number, names="abc", every_s=10):
    for name in names:
        rig.wait(0.02)
        rig.publish(f"f/room/{name}", number + ord(name) / 1000 - number % 2 * 5)
    rig.wait(every_s)


def fields(rig):
    return ["".join(sorted(row.values)) for row in rig.rows]


def test_a_message_with_all_its_fields_is_one_reading_at_once():
    rig = Rig()
    for number in range(5):
        rig.send("room", a=rig.noisy(), b=rig.noisy())
        assert len(rig.rows) == number + 1


def test_fields_on_separate_topics_make_one_reading():
    rig = Rig()
    for number in range(20):
        one_round(rig, number)
    assert fields(rig) == ["abc"] * 20


def test_a_complete_round_is_judged_without_waiting():
    rig = Rig()
    for number in range(4):
        one_round(rig, number)
    one_round(rig, 4, every_s=0)
    assert len(rig.rows) == 5


def test_fields_published_with_no_pause_are_still_paired():
    rig = Rig()
    for number in range(200):
        rig.publish("f/room/a", -number)
        rig.publish("f/room/b", -number)
    assert [row.values for row in rig.rows] == [{"a": -n, "b": -n} for n in range(200)]


@pytest.mark.parametrize("lost", ["a", "b", "c"])
def test_a_lost_message_does_not_shift_later_rounds(lost):
    rig = Rig()
    for number in range(20):
        one_round(rig, number, "abc".replace(lost, "") if number == 10 else "abc")
    assert fields(rig) == ["abc"] * 10 + ["abc".replace(lost, "")] + ["abc"] * 9


def test_a_slow_field_is_used_once_and_does_not_hold_up_a_fast_one():
    rig = Rig()
    for number in range(60):
        one_round(rig, number, "ab" if number % 6 == 0 else "a")
    assert "".join(fields(rig)).count("b") == 10
    assert fields(rig)[-42:] == ["ab", "a", "a", "a", "a", "a"] * 7


def test_every_value_is_used_exactly_once_whatever_the_order():
    rig, chance, sent = Rig(), random.Random(3), []
    for number in range(1500):
        rig.wait(chance.choice([0, 0.01, 1, 30]))
        sent.append((chance.choice("abcd"), -float(number)))
        rig.publish(f"f/room/{sent[-1][0]}", sent[-1][1])
    rig.wait(60)
    assert sorted(item for row in rig.rows for item in row.values.items()) == sorted(sent)


def test_an_alert_on_a_partial_update_carries_the_held_values():
    rig = Rig()
    for _ in range(80):
        rig.wait(60)
        rig.send("room", a=rig.noisy(), b=rig.noisy(50))
    held = rig.rows[-1].values["b"]
    rig.wait(60)
    rig.send("room", a=99)
    rig.wait(60)
    alert = [alert for alert in rig.alerts() if alert.detector == "mahalanobis"][-1]
    assert rig.rows[-1].values == {"a": 99}
    assert (alert.values, alert.fields[0].name) == ({"a": 99, "b": held}, "a")


@pytest.mark.parametrize("later", [{"b": 1.0, "new": 7.0}, {}, {"b": None}])
def test_a_field_that_appears_disappears_or_is_null_blinds_nothing(later):
    rig = Rig()
    for number in range(130):
        rig.wait(60)
        rig.send("room", a=rig.noisy(), **({"b": rig.noisy(1)} if number < 100 else later))
    rig.wait(60)
    rig.send("room", a=30, **later)
    rig.wait(60)
    assert len(rig.rows) == 131
    assert all(row.distance is not None for row in rig.rows[60:])
    assert rig.rows[-1].exceeds


def test_a_retained_replay_is_no_reading():
    rig = Rig()
    rig.publish("s/meter", {"power": 5}, retained=True)
    assert (rig.rows, rig.devices()) == ([], {})
    assert rig.engine.counts.ignored == {"retained": 1}


def test_radio_repeats_count_once():
    rig = Rig(sources=[{"topic": "s/{device}", "repeat": "2s"}])
    for _ in range(4):
        for _ in range(3):
            rig.wait(0.1)
            rig.send("garden", temperature=11.5)
        rig.wait(50)
    assert len(rig.rows) == 4
    assert rig.engine.counts.ignored == {"repeat": 8}


def test_one_change_told_in_two_shapes_counts_once():
    rig = Rig(sources=[{"topic": "s/{device}", "repeat": "2s"}])
    for number in range(1, 11):
        rig.send("plug", power=-number)
        rig.send("plug", power=-number, volts=230)
        rig.wait(60)
    assert [row.values for row in rig.rows[2:]] == [
        {"power": -number, "volts": 230} for number in range(2, 11)
    ]


def test_a_backlog_of_equal_values_is_no_burst():
    rig = Rig(sources=[{"topic": "s/{device}", "repeat": "2s"}])
    for age_s in (120, 60, 0):
        rig.send("garden", temperature=11.5, time=EPOCH_S - age_s)
    assert len(rig.rows) == 3


def test_a_redelivered_reading_counts_once():
    rig = Rig()
    for time_s in (EPOCH_S, EPOCH_S, EPOCH_S + 1):
        rig.wait(5)
        rig.send("room", a=1.5, time=time_s)
    assert [row.time_s for row in rig.rows] == [EPOCH_S, EPOCH_S + 1]


def test_a_batch_is_taken_in_time_order():
    rig = Rig()
    rig.publish("s/room", [{"a": -age, "time": EPOCH_S - 60 * age} for age in (1, 3, 2)])
    assert [row.values["a"] for row in rig.rows] == [-3, -2, -1]


def test_fields_past_the_limit_are_refused_and_counted():
    rig = Rig()
    for number in range(140):
        rig.publish(f"f/room/field{number}", 1)
    rig.wait(60)
    assert len(rig.devices()["room"].values) == 128
    assert rig.engine.counts.refused_fields == 12
