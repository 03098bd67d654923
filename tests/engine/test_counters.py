import pytest

from support.rig import Rig

RATE = "energy per hour"


def meter(rig, times, start=1000.0, rise=0.1):
    for _ in range(times):
        rig.wait(60)
        start += rise * rig.noisy(1)
        rig.send("meter", energy=start, volts=rig.noisy(230))
    return start


def test_a_counter_is_modelled_by_its_rate_and_stays_quiet():
    rig = Rig(readings=100)
    meter(rig, 900)
    assert set(rig.rows[-1].values) == {RATE, "volts"}
    assert rig.rows[-1].values[RATE] == pytest.approx(6, rel=0.4)
    assert rig.incidents() == []
    assert sum(row.exceeds for row in rig.rows) < 80


def test_a_reset_is_no_fault():
    rig = Rig(readings=100)
    meter(rig, 300)
    meter(rig, 200, start=0)
    assert RATE not in rig.rows[300].values
    assert all(3 < row.values[RATE] < 9 for row in rig.rows[302:])
    assert rig.incidents() == []


def test_a_lone_counter_survives_its_reset():
    rig = Rig()
    for number in range(300):
        rig.wait(60)
        rig.send("meter", pulses=number % 150 * 10 + rig.random.randrange(5))
    assert (len(rig.rows), rig.errors, rig.incidents()) == (300, [], [])


def test_a_changed_rate_is_an_incident_that_names_the_rate():
    rig = Rig(readings=100)
    meter(rig, 40, start=meter(rig, 400), rise=0.6)
    [incident] = rig.incidents()
    assert (incident.kind, incident.fields[0].name) == ("anomaly", RATE)


def test_a_warm_up_is_not_taken_for_a_counter_for_good():
    rig = Rig(readings=100)
    for number in range(300):
        rig.wait(60)
        rig.send("oven", temperature=20 + number if number < 130 else rig.noisy(150))
    assert set(rig.rows[-1].values) == {"temperature"}


def test_a_switch_is_no_counter():
    rig = Rig()
    for number in range(300):
        rig.wait(60)
        rig.send("fan", power=40 * (number // 5 % 2))
    assert all(set(row.values) == {"power"} for row in rig.rows)


def test_a_meter_that_slips_back_while_it_calibrates_is_still_a_counter():
    rig = Rig(readings=100)
    meter(rig, 100, start=meter(rig, 70) - 2)
    assert set(rig.rows[-1].values) == {RATE, "volts"}


def test_a_counter_stays_one_through_resets_in_quick_succession():
    rig = Rig(readings=100)
    meter(rig, 150)
    for _ in range(3):
        meter(rig, 3, start=0)
    meter(rig, 10, start=1)
    assert set(rig.rows[-1].values) == {RATE, "volts"}


def test_a_steady_room_that_warms_without_a_pause_gets_no_all_clear():
    rig = Rig(readings=100)
    for number in range(500):
        rig.wait(60)
        rig.send("room", temperature=round(4 + max(0, number - 200) * 0.05, 1))
    assert set(rig.rows[-1].values) == {"temperature"}
    assert rig.story() == [("room", "open")]


def test_a_meter_that_was_idle_becomes_a_counter_after_a_day():
    rig = Rig(readings=100)
    meter(rig, 150, rise=0)
    meter(rig, 1500)
    assert set(rig.rows[-1].values) == {RATE, "volts"}


@pytest.mark.parametrize(("per_hour", "story"), [(6, []), (60, [("plug", "open")])])
def test_a_limit_and_the_models_see_one_rate_where_a_report_is_two_messages(per_hour, story):
    """Zigbee2MQTT sends the new power with the old total, and then the new total."""
    limits = {"plug": {"limits": {RATE: {"min": 3, "max": 30}}}}
    rig, total = Rig(sources=[{"preset": "zigbee2mqtt"}], devices=limits), 100.0
    for _ in range(80):
        rig.wait(59.95)
        power = rig.noisy()
        rig.publish("zigbee2mqtt/plug", {"power": power, "energy": total})
        rig.wait(0.05)
        total += per_hour / 60
        rig.publish("zigbee2mqtt/plug", {"power": power, "energy": total})
    assert rig.rows[-1].values[RATE] == pytest.approx(per_hour, rel=0.01)
    assert rig.story("limit") == story


@pytest.mark.parametrize("command", ["rename", "learn"])
def test_a_counter_is_still_one_under_a_name_that_has_not_been_heard(command):
    rig = Rig(readings=100)
    meter(rig, 300)
    if command == "rename":
        rig.engine.rename("meter", "new", rig.now)
    else:
        rig.engine.import_models("new", rig.engine.export_models("meter"), rig.now)
    rig.restart()
    for minute in range(5):
        rig.wait(60)
        rig.send("new", energy=minute / 10)
    assert rig.rows[-1].values == {RATE: pytest.approx(6)}


@pytest.mark.parametrize("topics", [False, True])
@pytest.mark.parametrize(("every_s", "down_s"), [(900, 80), (60, 7), (2, 1.5)])
def test_a_brief_restart_adds_nothing_to_a_rate(every_s, down_s, topics):
    rig = Rig(devices={"meter": {"limits": {RATE: {"max": 105}}}})
    for number in range(40):
        energy, is_restarted = 100 * number * every_s / 3600, number == 30
        if topics:
            rig.publish("f/meter/energy", energy)
        else:
            rig.send("meter", energy=energy)
        if is_restarted:
            rig.restart(down_s=down_s)
        if topics:
            rig.publish("f/meter/volts", rig.noisy())
        rig.wait(every_s - down_s * is_restarted)
    rates = [row.values[RATE] for row in rig.rows if RATE in row.values]
    assert len(rates) > 25
    assert rates == pytest.approx([100] * len(rates))
    assert rig.incidents() == []
