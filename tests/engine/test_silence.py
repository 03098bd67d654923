import pytest

from support.rig import Rig

HOUR_S = 3600
TWO_SOURCES = [{"topic": "s/{device}"}, {"topic": "z/{device}"}]


def test_one_silent_device_opens_once_and_resolves_once():
    rig = Rig()
    rig.feed("a", "b", times=40)
    last_s = rig.utc_s
    rig.feed("b", times=40)
    rig.feed("a", "b", times=2)
    opened, _ = rig.incidents()
    assert rig.story("silent") == [("a", "open"), ("a", "recovered")]
    assert (opened.since.timestamp(), opened.time.timestamp()) == (last_s, last_s + 270)
    assert opened.summary.startswith("a: usually reports every 1 min but has sent nothing")


def test_a_lone_device_is_noticed_too():
    rig = Rig()
    rig.feed("a", times=40)
    rig.wait(300)
    assert rig.story() == [("a", "open")]


def test_a_few_lost_messages_are_no_incident():
    rig = Rig()
    for _ in range(300):
        rig.wait(60)
        rig.send("steady", temperature=rig.noisy())
        if rig.random.random() > 0.1:
            rig.send("lossy", temperature=rig.noisy())
    assert rig.incidents("silent") == []


def test_a_device_that_reports_on_change_may_rest_at_night_but_not_for_days():
    rig = Rig()
    for _ in range(5):
        for _ in range(40):
            rig.wait(rig.random.expovariate(1 / 1200))
            rig.send("door", temperature=rig.noisy())
        rig.wait(10 * HOUR_S)
    assert rig.incidents("silent") == []
    rig.wait(72 * HOUR_S)
    assert rig.story("silent") == [("door", "open")]


def test_a_machine_that_is_off_every_night_is_learned():
    rig = Rig()
    for _ in range(5):
        rig.feed("press", times=48, every_s=600)
        rig.wait(16 * HOUR_S)
    assert [how for _, how in rig.story("silent")].count("open") == 1


def test_one_outage_does_not_hide_the_next():
    rig = Rig()
    for outage_s in (6 * HOUR_S, 600):
        rig.feed("a", times=60)
        rig.wait(outage_s)
    assert [how for _, how in rig.story("silent")] == ["open", "recovered", "open"]


@pytest.mark.parametrize("killed", [False, True])
def test_a_device_that_never_returns_after_a_reboot_is_noticed(killed):
    rig = Rig()
    rig.feed("a", "b", times=40)
    rig.restart(down_s=5 * HOUR_S, killed=killed)
    rig.feed("b", times=10)
    assert rig.story() == [("a", "open")]


def test_a_dead_bridge_is_one_incident():
    rig = Rig(sources=TWO_SOURCES)
    for minute in range(100):
        rig.wait(60)
        rig.send("wired", temperature=rig.noisy())
        for number in range(20 * (not 40 <= minute < 90)):
            rig.publish(f"z/radio{number}", {"temperature": rig.noisy()})
    scope = "(source z/{device})"
    assert rig.story("silent") == [(scope, "open"), (scope, "recovered")]
    assert "all 20 devices" in rig.incidents("silent")[0].summary


def test_a_device_that_does_not_come_back_with_its_bridge_gets_its_own():
    rig = Rig()
    rig.feed("a", "b", "c", times=40)
    rig.wait(HOUR_S)
    rig.feed("a", "b", times=10)
    assert [device for device, how in rig.story() if how == "open"] == ["(source s/{device})", "c"]


def test_a_quiet_broker_is_one_incident():
    rig = Rig(sources=TWO_SOURCES)
    for _ in range(40):
        rig.feed("a", "b", times=1)
        rig.publish("z/c", {"temperature": rig.noisy()})
    rig.wait(HOUR_S)
    assert rig.story() == [("(local broker)", "open")]


@pytest.mark.parametrize(("down_s", "story"), [(30, []), (HOUR_S, ["open", "recovered"])])
def test_a_lost_connection_is_one_incident_unless_brief(down_s, story):
    rig = Rig()
    rig.feed("a", "b", times=40)
    rig.engine.set_link(False, rig.now)
    rig.wait(down_s)
    rig.engine.set_link(True, rig.now)
    rig.feed("a", "b", times=10)
    assert rig.story() == [("(local broker)", how) for how in story]


def test_an_outage_survives_a_restart():
    rig = Rig()
    rig.feed("a", "b", times=40)
    rig.wait(HOUR_S)
    rig.restart(killed=True)
    rig.wait(HOUR_S)
    rig.feed("a", "b", times=2)
    assert [how for _, how in rig.story()] == ["open", "recovered"]


@pytest.mark.parametrize("jump_s", [86400, -86400])
def test_a_clock_step_opens_nothing(jump_s):
    rig = Rig()
    rig.feed("a", "b", times=200)
    rig.utc_s += jump_s
    rig.feed("a", "b", times=100)
    assert rig.incidents() == []


def test_dropped_messages_excuse_silence():
    rig = Rig()
    rig.feed("a", "b", times=40)
    for _ in range(20):
        rig.feed("b", times=1)
        rig.engine.note_loss(rig.now)
    assert rig.incidents() == []


@pytest.mark.parametrize(("after", "story"), [("5s", [("a", "open")]), (0, [])])
def test_silent_after_replaces_the_learned_rhythm(after, story):
    rig = Rig(devices={"a": {"silent_after": after}})
    rig.feed("a", times=70, every_s=1)
    rig.wait(5 if story else 99 * HOUR_S)
    assert rig.story() == story


def test_relearn_removes_a_device_that_was_taken_away():
    rig = Rig()
    rig.feed("a", "b", times=40)
    rig.feed("b", times=10)
    rig.engine.relearn("a", rig.now)
    rig.feed("b", times=10)
    rig.restart()
    assert rig.story() == [("a", "open"), ("a", "relearned")]
    assert list(rig.devices()) == ["b"]


def test_the_pauses_between_bursts_are_learned_and_the_end_is_still_noticed():
    rig = Rig(readings=1000)
    for _ in range(10):
        rig.feed("a", times=60, every_s=10)
        rig.wait(2 * HOUR_S)
    assert rig.story("silent") == [("a", "open"), ("a", "recovered")] * 2
    rig.wait(HOUR_S)
    assert rig.story("silent")[4:] == [("a", "open")]


def test_a_pause_that_has_stopped_coming_is_forgotten():
    rig = Rig(readings=2000)
    for _ in range(3):
        rig.feed("a", times=60, every_s=1800)
        rig.wait(20 * HOUR_S)
    rig.feed("a", times=25 * 48, every_s=1800)
    rig.wait(3 * HOUR_S)
    assert rig.story("silent")[-1] == ("a", "open")


def reconnect(rig):
    rig.engine.set_link(False, rig.now)
    rig.wait(2)
    rig.engine.set_link(True, rig.now)


@pytest.mark.parametrize("interrupt", [Rig.restart, reconnect])
def test_regular_interruptions_do_not_hide_a_slow_device_that_died(interrupt):
    rig = Rig(readings=1000)
    for hour in range(30):
        rig.feed("fast", times=6, every_s=600)
        if hour < 20:
            rig.send("slow", temperature=rig.noisy())
        if hour % 3 == 0:
            interrupt(rig)
    assert rig.story() == [("slow", "open")]


def test_a_bridge_with_one_fast_device_and_slow_ones_is_one_incident():
    rig = Rig(readings=1000)
    for minute in range(12 * 60):
        rig.feed("plug", times=1)
        if minute % 10 == 0:
            rig.send(f"room{minute % 60}", temperature=rig.noisy())
    rig.wait(10 * HOUR_S)
    assert rig.story() == [("(source s/{device})", "open")]


def test_shifts_are_learned_from_one_night_and_one_weekend_and_hide_no_other_silence():
    rig = Rig(readings=4000)
    for day in range(16):
        rig.feed("press", times=48 * (day % 7 < 5), every_s=600)
        rig.wait((16 if day % 7 < 5 else 24) * HOUR_S)
    assert rig.story("silent") == [("press", "open"), ("press", "recovered")] * 2
    rig.feed("press", times=20, every_s=600)
    rig.wait(HOUR_S)
    assert rig.story("silent")[4:] == [("press", "open")]


def test_a_device_that_slows_down_is_learned():
    rig = Rig(readings=4000)
    rig.feed("a", times=60)
    rig.feed("a", times=30, every_s=1800)
    assert [how for _, how in rig.story("silent")].count("open") == 2


@pytest.mark.parametrize("heard", [0, 2])
def test_a_named_device_is_missed_after_a_day_and_its_limit_makes_that_critical(heard):
    limited = {"limits": {"temperature": {"max": 30}}}
    rig = Rig(devices={"freezer": limited, "spare*": limited})
    assert rig.devices()["freezer"].state == "unheard"
    rig.feed("freezer", times=heard)
    rig.feed("a", times=12, every_s=HOUR_S)
    rig.restart()
    rig.feed("a", times=11, every_s=HOUR_S)
    assert rig.incidents() == []
    rig.feed("a", times=2, every_s=HOUR_S)
    assert [(each.device, each.severity) for each in rig.incidents()] == [("freezer", "critical")]


@pytest.mark.parametrize("apart", [False, True])
def test_a_logger_is_not_silent_between_its_batches(apart):
    rig = Rig()
    for _ in range(6):
        batch = [{"temperature": rig.noisy(), "time": rig.utc_s - 60 * age} for age in range(120)]
        for payload in batch[::-1] if apart else [batch]:
            rig.wait(0.1)
            rig.publish("s/logger", payload)
        rig.wait(2 * HOUR_S)
    assert rig.incidents("silent") == []
    rig.wait(24 * HOUR_S)
    assert rig.story("silent") == [("logger", "open")]


def test_devices_are_not_ok_while_the_broker_is_away():
    rig = Rig()
    rig.feed("a", times=70)
    rig.engine.set_link(False, rig.now)
    assert rig.devices()["a"].state == "unheard"


def test_editing_a_source_does_not_hide_its_dead_device():
    rig = Rig()
    rig.feed("a", "b", times=40)
    rig.reconfigure(sources=[{"topic": "s/{device#}"}])
    rig.feed("b", times=10)
    assert rig.story() == [("a", "open")]
