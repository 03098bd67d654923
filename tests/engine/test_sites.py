"""The calendar, context fields, peers and assets."""

import numpy as np
import pytest

from agent.model.aggregates import Aggregate
from support.rig import Rig
from support.signals import correlated_in_time, noise
from support.watch import ONE_INCIDENT, Watch, hours, watch, working


def press(idle=(), days=38):
    """Day 0 is Monday 2 March 2026, and days 32 and 35 are Good Friday and Easter Monday."""
    hour = hours(days, 1800)
    return (200 + 4800 * (working(hour) & ~np.isin(hour // 24, idle))) * (
        1 + 0.02 * noise(len(hour))
    )


@pytest.mark.parametrize(
    ("keys", "days"),
    [
        ({"holidays": "DE-SN"}, [37]),
        ({"holidays": None, "timezone": "Africa/Accra"}, [37]),
        ({"holidays": None}, [32, 37]),
    ],
    ids=["named", "by the time zone", "UTC has none"],
)
def test_a_holiday_is_no_failure_to_start(keys, days):
    run = watch(press(idle=(32, 35, 37) if len(days) == 1 else (32, 37)), 1800, **keys)
    assert [day for _, day in run.openings] == days


def test_a_machine_that_runs_while_its_site_is_closed_is_found():
    run = watch(press(idle=(21, 22, 24, 25), days=27), 1800, closed="2026-03-23 to 2026-03-29")
    assert run.openings == [("unit", 23)] and "on a closed day at 0" in run.summary


def solar(days=20):
    hour = hours(days, 900)
    cloud = (0.6 + 0.25 * correlated_in_time(len(hour), 0.95)).clip(0.1, 1)
    sun = np.sin((hour % 24 - 6) * np.pi / 12).clip(0) * cloud
    powers = sun[:, None] * (900 + 20 * np.arange(6) + 15 * noise(len(hour), 6))
    return hour, {"sky.sun": sun} | {f"inverter-{n}.power": powers[:, n] for n in range(6)}


def out(hour, *days):
    return np.isin(hour // 24, days) & (hour % 24 >= 10) & (hour % 24 < 14)


def test_the_sun_explains_an_inverter_and_is_never_blamed():
    hour, rows = solar()
    rows = {name: rows[name] for name in ("sky.sun", "inverter-0.power")}
    rows["inverter-0.power"][out(hour, 1, 15)] = 0
    for name in rows:
        rows[name][hour // 24 == 17] *= 3
    run = watch(rows, 900, devices={"sky": {"context": ["*"]}})
    assert run.openings[0] == ("inverter-0", 15) and "at this sky sun" in run.summary
    assert "sky" not in dict(run.openings)
    assert run.unit("inverter-0").anomalies.compared_with() == "sky sun"


def test_peers_find_each_outage_and_the_healthy_are_not_blamed_when_most_are_out():
    hour, rows = solar(14)
    del rows["sky.sun"]
    rows["inverter-0.power"][out(hour, 1, 2, 6, 7, 8, 9, 10)] = 0
    for n in range(2, 6):
        rows[f"inverter-{n}.power"][out(hour, 12)] = 0
    run = watch(rows, 900, devices={"inverter-*": {"peers": "inverters"}})
    found = [each for each in run.openings if each[0] in ("inverter-0", "inverter-1")]
    assert found == [("inverter-0", day) for day in range(6, 11)]
    assert run.unit("inverter-1").anomalies.compared_with() == "the 5 other inverters"


def test_a_machine_that_was_bad_from_new_is_told_once_with_its_share():
    count = 14 * 48
    uses = np.array([158, 97, 99, 100, 101, 103]) * (1 + 0.2 * noise(count, 6))
    rows = {f"plug-{n}.power": uses[:, n] for n in range(6)}
    run = watch(rows, 1800, readings=100, devices={"plug-*": {"peers": "freezer-plugs"}})
    assert run.story == ["anomaly open", "anomaly adopted"]
    assert run.day(run.events[0].since) < 0.2
    share, _, rest = run.summary.partition("24 hours, ")[2].partition("% ")
    assert 40 < int(share) < 75 and rest.startswith("more than the 5 other freezer-plugs")


def pump(worn_days):
    hour = hours(18, 1200)
    load = np.random.default_rng(4).uniform(0.5, 1, 18 * 18).repeat(4)
    wear = 1 + 0.6 * np.isin(hour // 24, worn_days)
    rows = np.c_[1450 * load, 2 * load * wear, 30 * load * wear]
    rows = rows * (1 + [0.003, 0.02, 0.02] * noise(len(hour), 3))
    return dict(zip(("drive.rpm", "bearing.level", "casing.level"), rows.T, strict=True))


def test_one_fault_on_an_asset_is_one_incident_that_names_each_device():
    run = watch(pump([15]), 1200, devices={"*": {"asset": "pump"}})
    assert run.story == ONE_INCIDENT and run.events[0].device != "drive"
    assert sorted(each.device for each in run.events[1].fields) == ["bearing", "casing"]


def test_calling_an_assets_incident_normal_quiets_all_its_devices():
    rows, run = pump([15, 16, 17]), Watch(devices={"*": {"asset": "pump"}})
    run.feed({name: each[: 16 * 72] for name, each in rows.items()}, 1200)
    run.call_normal(run.events[0].device)
    run.feed({name: each[16 * 72 :] for name, each in rows.items()}, 1200)
    assert run.story == ["anomaly open", "anomaly adopted"]


def both(rig, times, a=20.0, b=20.0):
    for _ in range(times):
        rig.send("a", temperature=rig.noisy(a))
        rig.send("b", temperature=rig.noisy(b))
        rig.wait(60)


@pytest.mark.parametrize("what", ["kill", "relearn", "other asset", "context"])
def test_an_assets_incident_waits_for_each_device_and_always_ends(what):
    devices = {"?": {"asset": "pump"}}
    rig = Rig(readings=400, devices=devices)
    both(rig, 500)
    both(rig, 10, 40, 40)
    both(rig, 30, 20, 40)
    assert rig.story() == [("a", "open")] and rig.devices()["b"].state == "incident"
    assert rig.devices()["b"].compared_with == "1 other device of pump"
    if what == "kill":
        rig.restart(killed=True)
    elif what == "relearn":
        rig.engine.relearn("b", rig.now)
    else:
        own = {"context": ["*"]} if what == "context" else {"asset": "fan"}
        rig.reconfigure(readings=400, devices=devices | {"b": own})
    both(rig, 30)
    ending = {"kill": "recovered", "relearn": "relearned", "other asset": "retired"}
    assert ("a", ending.get(what, "reconfigured")) in rig.story()
    assert rig.engine.open_incidents() == [] and rig.errors == []


def test_too_few_peers_are_a_problem():
    rig = Rig(devices={"?": {"peers": "fans"}})
    both(rig, 70)
    (problem,) = rig.engine.view().problems
    assert "needs 4 devices, and there are only a and b" in problem


def test_an_asset_has_its_own_context_and_that_of_the_site():
    def compared_with():
        return {name: view.compared_with for name, view in rig.devices().items()}

    sky, pump = {"context": ["*"]}, {"asset": "pump"}
    rig = Rig(devices={"sky": sky, "inlet": pump | sky, "motor": pump})
    rig.feed("sky", "inlet", "motor", "fan", times=3)
    assert compared_with() == {
        "fan": "sky temperature",
        "inlet": "",
        "motor": "inlet temperature and sky temperature, 1 other device of pump",
        "sky": "",
    }
    rig.reconfigure(devices={"inlet": pump, "motor": pump})
    assert compared_with()["motor"] == "1 other device of pump" and not compared_with()["fan"]


def test_a_context_that_matches_no_field_is_a_problem():
    rig = Rig(devices={"a": {"context": ["temp*", "wind"]}})
    rig.feed("a", times=70)
    (problem,) = rig.engine.view().problems
    assert "the context 'wind' explains nothing: 'a' sends only 'temperature'" in problem


def test_a_sudden_step_to_far_worse_is_another_incident():
    rows = 40 + 0.5 * noise(1200)
    rows[800:] += 4
    rows[1000:] += 60
    run = watch(rows, 120)
    assert run.story == ["anomaly open"] * 2 and run.at[1] == 1002
    assert run.day(run.events[1].since) * 720 == pytest.approx(1000)


@pytest.mark.parametrize(("after", "story"), [(20, []), (40, [("a", "open")])])
def test_a_fault_under_a_mute_is_told_only_if_it_shows_afterwards(after, story):
    rig = Rig(readings=400)
    rig.feed("a", times=500)
    rig.engine.mute("a", 1830, rig.now)
    rig.feed("a", times=30, level=40)
    assert len(rig.engine.withheld_incidents()) == 1
    rig.feed("a", times=30, level=after)
    assert rig.story() == story and rig.engine.withheld_incidents() == []


def test_a_steady_leak_is_no_stuck_meter():
    rig, total = Rig(readings=400), 0
    for used in [*np.random.default_rng(0).integers(0, 9, 600).tolist(), *[4] * 200]:
        rig.send("a", litres=(total := total + used))
        rig.wait(60)
    assert rig.incidents("stuck") == [] and "litres per hour" in rig.engine.bands("a")


def test_a_baseline_that_is_rebuilt_from_the_history_knows_the_week():
    power, run = press(idle=(23,), days=24), Watch()
    run.feed(power[: 23 * 48], 1800)
    run.anomalies.restore(None)
    start_s = int(run.time_s) - 23 * 86400
    quarters = [
        Aggregate("unit", "a", start_s + 900 * n, x, x, x, 1, seconds=900, movement=np.nan)
        for n, x in enumerate(power[: 23 * 48].repeat(2).tolist())
    ]
    run.anomalies.recall({"a": quarters})
    assert run.feed(power[23 * 48 :], 1800).openings == [("unit", 23)]


def test_the_first_sunday_and_the_night_after_a_holiday_are_quiet():
    assert watch(press(idle=(32, 35)), 1800, holidays="DE-SN").story == []


def test_a_line_through_a_running_pump_says_nothing_of_a_stopped_one():
    hour = hours(25, 900)
    speed = np.random.default_rng(0).choice([35, 40, 45, 50], 25 * 8).repeat(12)
    hertz = speed * working(hour, 6, np.where(hour < 23 * 24, 22, 14))
    rows = np.c_[hertz, hertz**2 / 340 * (1 + 0.015 * noise(len(hour)))]
    run = watch(rows, 900, ["hertz", "current"])
    assert run.openings[0] == ("unit", 23)
    assert not any("for this" in each.summary for each in run.events)
