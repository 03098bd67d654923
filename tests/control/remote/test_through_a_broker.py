"""Remote commands to a real daemon, under the manual's own ACL."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from agent.control.remote import client
from agent.control.remote.client import RemoteClient
from agent.control.requests import Done, HistoryReply, ListHistory, SetMute
from agent.model.errors import AgentError
from agent.site_file.office import load_office
from support.broker import wait_for
from support.machine import Clock
from support.office import Office, status, will

MANUAL = Path(__file__).parents[3] / "docs/fleet.md"
ACL = re.search(r"```text\n(pattern.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]


@pytest.fixture
def guarded(broker):
    return broker("guarded", users=dict.fromkeys(("north", "office", "reader"), "pw"), acl=ACL)


@pytest.fixture
def office(guarded, tmp_path):
    (tmp_path / "secrets").mkdir()
    for site in ("north", "south"):
        (tmp_path / "secrets" / site).write_text(f"\ufeff{site * 8}\r\n")
    commands = {"secret_file": str(tmp_path / "secrets/{site}")}

    def make(user="office"):
        login = {"port": guarded.guarded_port, "username": user, "password": "pw"}
        return Office(tmp_path / user, login, commands=commands)

    make.commands = commands
    return make


def ask(office, name, request, expected=Done):
    with closing(RemoteClient(load_office(office.file), name)) as remote:
        return remote.ask(request, expected)


def test_a_gateway_with_a_wrong_clock_obeys_once_and_counts_the_rest(
    guarded, office, agent, sensors, stack, tmp_path
):
    clock = Clock(tmp_path / "clock", monotonic=False)
    clock.jump(-400 * 86_400)
    login = {"port": guarded.guarded_port, "username": "north", "password": "pw"}
    daemon = agent(login, site="north", commands=office.commands, env=clock.env)
    daemon.configure(**{"agent": "hall-1"})
    onlooker = stack.enter_context(guarded.client("stare/north/commands/#"))
    daemon.start().feed(sensors, "freezer", [{"temperature": 1}])
    daemon.drained()

    sender = office()
    muted = sender.run("mute", "freezer", "--for", "2h", "--site", "north/hall-1")
    assert muted.returncode == 0, muted.stderr
    assert daemon.status()["devices"][0]["state"] == "muted"
    recorded = wait_for(lambda: [m for m in onlooker.messages if b'"command"' in m.payload])[0]
    ask(sender, "north/hall-1", SetMute("freezer", 0))
    with pytest.raises(AgentError, match="No device"):
        ask(sender, "north/hall-1", SetMute("heater", 60))

    (listed,) = json.loads(sender.run("fleet", "--json").stdout)
    assert (listed["state"], "stale" in listed) == ("online", False)

    assert daemon.stop() == 0
    onlooker.publish(recorded.topic, recorded.payload, retain=True)
    daemon.start().until(lambda now: now["commands"]["refused"])
    altered = recorded.payload.replace(b"freezer", b"FREEZER")
    for payload in (recorded.payload, altered, b'{"type": "mute"}', b"x" * 1_000_000):
        onlooker.publish(recorded.topic, payload)
    after = daemon.until(lambda now: sum(now["commands"]["refused"].values()) == 5)
    reasons = ("retained", "replayed", "bad_signature", "unsigned", "too_large")
    assert after["commands"] == {"accepted": 0, "refused": dict.fromkeys(reasons, 1)}
    assert after["devices"][0]["state"] != "muted"
    history = ask(sender, "north/hall-1", ListHistory(), HistoryReply)
    assert [each.command for each in history.actions if "@" in each.origin].count("mute") == 3


@pytest.mark.parametrize(
    ("retained", "cause"),
    [(None, "no status"), (will("south"), "offline"), (status("south"), "secret is the same")],
)
def test_no_answer_is_said_plainly_with_its_likely_cause(
    guarded, office, monkeypatch, retained, cause
):
    monkeypatch.setattr(client, "HELLO_WAITS_S", (0.2, 0.2))
    with guarded.client() as cloud:
        cloud.publish("stare/south/status", retained or "", retain=True)
    with pytest.raises(AgentError, match=f"(?s)No answer came .* nothing was done.*{cause}"):
        ask(office(), "south", SetMute("freezer", 60))


def test_a_login_that_may_not_command_is_told_so(office):
    with pytest.raises(AgentError, match=r"stare/south/commands: not authorized.*Nothing was done"):
        ask(office("reader"), "south", SetMute("freezer", 60))
