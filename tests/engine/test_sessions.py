"""What the engine makes of Sparkplug's sessions, and of a bad value that is sent only once."""

import pytest

from agent.ingest.sparkplug import REBIRTH_EVERY_S
from agent.model.readings import Message
from support.rig import Rig, make_site
from support.sparkplug import metric, payload, session

LIMITS = {"g/n": {"limits": {"Temp": {"max": 8}}}}
BIRTH = session(4), metric("Temp", "Double", 3, alias=1), metric("Level", "Double", 60, alias=2)
DAY = 86_400


class Node(Rig):
    """An engine that has heard one edge node's birth."""

    def __init__(self, *birth, devices=LIMITS, **source):
        self.keys = {"sources": [{"preset": "sparkplug"} | source], "devices": devices}
        super().__init__(**self.keys)
        self.seq = -1
        self.outcome = self.says("NBIRTH", *(birth or BIRTH))

    def says(self, kind, *metrics, lost=0, device=""):
        self.wait(10)
        self.seq = (self.seq + 1 + lost) % 256
        topic = f"spBv1.0/g/{kind}/n{device and '/'}{device}"
        outcome = self.engine.handle(
            Message(topic, payload(*metrics, seq=self.seq, time_s=self.utc_s), False, self.now)
        )
        self.collect()
        return outcome

    def data(self, alias, value, lost=0, **keys):
        return self.says("NDATA", metric(alias, "Double", value, typed=False, **keys), lost=lost)

    def story(self):
        return [(each.kind, each.state) for each in self.events if hasattr(each, "kind")]

    def doubts(self):
        view = self.engine.view()
        return [each.split(":")[0] for each in view.problems], sorted(view.devices[0].stale)


def test_seq_wraps_and_a_gap_leaves_unsent_values_in_doubt_until_a_birth():
    node = Node()
    for number in range(300):
        node.data(2, number % 7)
    node.engine.reconfigure(make_site(**node.keys), node.now)
    assert node.doubts() == ([], [])
    node.data(2, 61, lost=1)
    assert node.doubts() == (["Sparkplug data from g/n is in doubt"], ["Temp"])
    assert node.engine.pop_requests() == []
    node.data(1, 12)
    assert "the name is in doubt" in node.engine.open_incidents()[0].summary
    node.says("NBIRTH", *BIRTH)
    assert node.doubts() == ([], [])


@pytest.mark.parametrize("cause", ["gap", "connection", "restart"])
def test_old_aliases_are_not_used_while_a_birth_is_on_its_way(cause):
    node = Node(rebirth=True)
    if cause == "restart":
        node.restart()
    if cause != "gap":
        node.engine.reconnect(node.now)
        assert [topic for topic, _ in node.engine.pop_requests()] == ["spBv1.0/g/NCMD/n"]
    assert node.data(1, 61, lost=5 if cause == "gap" else 0).reason == "unknown_alias"
    assert len(node.engine.pop_requests()) == 1
    node.says(
        "NBIRTH",
        session(5),
        metric("Level", "Double", 61, alias=1),
        metric("Temp", "Double", 3, alias=2),
    )
    assert node.data(1, 62).readings[0].values == {"Level": 62}
    assert node.story() == []


def test_a_gap_soon_after_an_answer_is_read_on_and_asked_about_later():
    node = Node(rebirth=True)
    node.data(2, 61, lost=1)
    node.says("NBIRTH", *BIRTH)
    assert len(node.engine.pop_requests()) == 1
    assert node.data(2, 62, lost=1).readings[0].values == {"Level": 62}
    assert node.engine.pop_requests() == []
    node.wait(REBIRTH_EVERY_S)
    assert len(node.engine.pop_requests()) == 1


@pytest.mark.parametrize(
    "keys", [{"exclude_topics": ["spBv1.0/g/+/n/x"]}, {"unless": {"device": "x"}}]
)
def test_messages_that_the_site_file_leaves_out_are_no_gap(keys):
    node = Node(**keys)
    assert node.says("DDATA", metric("a", "Double", 1), device="x").reason
    node.data(2, 61)
    assert node.doubts() == ([], [])


def test_the_death_of_a_session_whose_birth_was_missed_counts():
    node = Node()
    assert node.says("NDEATH", session(5)).dead == ()
    node.engine.reconnect(node.now)
    node.says("NDEATH", session(5))
    assert node.story() == [("silent", "open")]


def test_a_node_is_alive_until_its_death_unless_that_may_have_been_missed():
    node = Node()
    for number in range(300):
        node.data(1, 3 + number * 7 % 11 / 10)
    node.wait(20 * DAY)
    assert node.story() == []
    node.engine.reconnect(node.now)
    node.wait(60)
    assert node.story() == []
    node.wait(3600)
    assert node.story() == [("silent", "open")]


def test_a_node_whose_data_cannot_be_read_goes_silent():
    node = Node(devices={"g/n": LIMITS["g/n"]}, rebirth=True)
    for number in range(300):
        node.data(1, 3 + number * 7 % 11 / 10)
    for _ in range(120):
        node.data(9, 1)
    assert node.story() == [("silent", "open")]


def test_a_bad_quality_that_is_sent_once_opens_and_a_good_one_resolves():
    node = Node()
    node.data(1, 3, quality=500)
    node.data(1, 3)
    node.wait(3600)
    assert node.story() == []
    node.data(1, 3, quality=500)
    node.restart()
    node.wait(1801)
    assert node.story() == [("sensor_fault", "open")]
    node.data(1, 3)
    node.wait(1801)
    assert node.story() == [("sensor_fault", "open"), ("sensor_fault", "resolved")]


def test_a_death_after_a_bad_quality_is_one_incident():
    node = Node()
    node.data(1, 3, quality=500)
    node.says("NDEATH", session(4))
    node.wait(DAY)
    assert node.story() == [("silent", "open")]


def test_a_tag_lists_bad_quality_stands_too():
    rig = Rig(devices={"plc": {"limits": {"Temp": {"max": 8}}}})
    for good in (True, False):
        rig.wait(60)
        rig.publish("s/plc", [{"id": "Temp", "v": 3, "q": good}])
    rig.wait(301)
    assert [each.kind for each in rig.engine.open_incidents()] == ["sensor_fault"]


@pytest.mark.parametrize(
    "name", ["Temp", "Enterprise/Site/Area/" * 40 + "Temp", "Plant/" * 30 + "Temp"]
)
def test_a_limited_metric_is_read_from_the_end_of_a_huge_birth(name):
    others = [metric(f"{'Line/' * 30}{n}", "Double", 1, alias=n) for n in range(2, 6000)]
    devices = {"g/n": {"limits": {name: {"max": 8}}}}
    node = Node(*others, metric(name, "Double", 12, alias=1), devices=devices)
    node.data(1, 3)
    node.wait(3600)
    assert node.story() == [("limit", "open"), ("limit", "resolved")]


def test_a_text_of_bad_quality_gives_no_all_clear():
    devices = {"g/n": {"limits": {"Mode": {"must_not_be": "FAULT"}}}}
    node = Node(
        metric("Mode", "String", "Fault", alias=1), metric("Note", "String", None), devices=devices
    )
    node.says("NDATA", metric(1, "String", "Run", quality=500))
    node.wait(3600)
    assert node.story() == [("limit", "open"), ("sensor_fault", "open")]
    node.says("NDATA", metric(1, "String", "Run"))
    node.wait(3600)
    assert node.engine.open_incidents() == []


def test_a_death_that_may_be_an_old_one_leaves_the_node_to_its_pace():
    node = Node()
    node.engine.reconnect(node.now)
    for number in range(300):
        node.data(1, 3 + number * 7 % 11 / 10)
    assert node.says("NDEATH", session(3)).dead == ()
    node.wait(3600)
    assert node.story() == [("silent", "open")]


def test_a_node_that_does_not_answer_a_request_wakes_someone():
    node = Node(rebirth=True)
    node.data(1, 12, lost=1)
    node.wait(59)
    assert node.story() == []
    node.wait(2)
    [incident] = node.engine.open_incidents()
    assert incident.severity == "critical" and "cannot be read" in incident.summary
    node.says("NBIRTH", *BIRTH)
    assert node.engine.open_incidents() == []


def test_a_plcs_slow_clock_hides_no_recovery_and_no_quality():
    node = Node()
    for value in (12, 3):
        node.data(1, value, time_s=node.utc_s - 300)
    changed_s = node.utc_s - 300
    for quality in (192, 500, 192):
        node.data(1, 4, time_s=changed_s, quality=quality)
    node.wait(DAY)
    assert node.story() == [("limit", "open"), ("limit", "resolved")]


@pytest.mark.parametrize(
    "void",
    [metric(1, "Template", None), metric(1, "Template", [metric("S", "Double", 0)], quality=0)],
)
def test_a_templates_null_or_quality_is_its_members(void):
    birth = metric("M", "Template", [metric("S", "Double", 5)], alias=1)
    node = Node(birth, devices={"g/n": {"limits": {"M/S": {"min": 1}}}})
    node.says("NDATA", void)
    node.wait(3600)
    assert node.story() == [("sensor_fault", "open")]


def test_a_fault_that_only_a_historical_value_shows_has_its_true_length():
    node = Node()
    node.wait(3600)
    node.data(1, 3)
    node.data(1, 20, time_s=node.utc_s - 1200, historical=True)
    node.wait(3600)
    ended = node.events[-1]
    assert ended.lasted_s == pytest.approx((ended.until - ended.since).total_seconds(), abs=1)
