"""Answers from a phone, through the installed command: by the link, and by ntfy's buttons."""

import json
import re
import shutil

import pytest

from support.broker import wait_for
from support.ntfy import Ntfy
from support.phone import DIRECT, FREEZERS, PUBLIC, fetch, notes
from support.receivers import Webhook


def test_a_link_answers_its_own_incident_and_does_nothing_else(stack, agent, sensors):
    phone = stack.enter_context(Webhook())
    daemon = agent(notify=[{"url": phone.url}], devices=FREEZERS, env=DIRECT)
    closed = daemon.site["http"]
    daemon.configure(http=closed | {"url": f"https://{PUBLIC}"})
    daemon.start()
    for name in ("freezer-1", "freezer-2"):
        daemon.feed(sensors, name, [{"t": 1}, {"t": 12.5}, {"t": 9}])
    wait_for(lambda: len(phone.posts) == 2, daemon.log)
    one, two = (
        re.search(rf"https://{PUBLIC}/answer\?token=(\S+)$", text)[1]
        for text in sorted(post["message"] for post in phone.posts)
    )
    daemon.kill()
    daemon.start()

    status, page = fetch(daemon, f"/answer?token={one}&action=ack")
    assert status == 200 and "12.5 °C" in page and "<figure" in page and "freezer-2" not in page
    assert fetch(daemon, "/api/status")[0] == 403
    forged = f"{two.partition('.')[0]}.{one.partition('.')[2]}"
    assert fetch(daemon, "/answer", {"token": forged, "action": "ack"})[0] == 403
    assert fetch(daemon, "/answer", {"token": one, "action": "relearn"})[0] == 403
    assert not any(each["acknowledged"] for each in daemon.status()["incidents"])

    answer = {"token": one, "action": "ack", "by": "Ann <b>", "note": "on my way"}
    status, page = fetch(daemon, "/answer", answer)
    assert status == 200 and "Reminders stop" in page and "Ann <b>" not in page
    assert "is muted until" in fetch(daemon, "/answer", {"token": two, "action": "mute"})[1]
    assert notes(daemon) == {"freezer-1": [("Ann <b>", "on my way")], "freezer-2": []}
    now = daemon.status()
    assert now["answers"] == {"accepted": 2, "refused": {"altered": 1}}
    assert [each["mute_reason"] for each in now["devices"]] == [None, "by someone with the link"]

    daemon.reload(http=closed)
    assert fetch(daemon, "/answer", answer, "localhost")[0] == 405
    assert one not in daemon.log() + json.dumps(now)


@pytest.mark.skipif(not shutil.which("ntfy"), reason="needs ntfy's server")
def test_a_tap_on_ntfy_answers_once_even_if_it_came_while_the_agent_was_down(
    stack, agent, sensors, tmp_path
):
    ntfy = stack.enter_context(Ntfy(tmp_path))
    daemon = agent(notify=[{"url": ntfy.url, "buttons": True}], devices=FREEZERS, env=DIRECT)
    daemon.start().feed(sensors, "freezer", [{"t": 1}, {"t": 9}])
    [opening] = wait_for(ntfy.messages, daemon.log)
    acknowledge, no_fault, mute = opening["actions"]
    assert (opening["priority"], no_fault["label"]) == (5, "No fault")
    assert "hunter2" not in json.dumps(opening)

    ntfy.tap(acknowledge | {"body": acknowledge["body"].replace(".", ".a", 1)})
    ntfy.tap(acknowledge | {"body": "x" * 4000})
    ntfy.tap(acknowledge)
    wait_for(lambda: len(ntfy.messages()) == 2, daemon.log)
    assert daemon.status()["answers"] == {"accepted": 1, "refused": {"altered": 1}}
    daemon.stop()
    ntfy.tap(mute)
    daemon.start()
    wait_for(lambda: len(ntfy.messages()) == 3, daemon.log)
    _, acknowledged, muted = ntfy.messages()
    assert "Acknowledged" in acknowledged["message"] and "is muted until" in muted["message"]
    assert acknowledged["priority"] == 2
    assert notes(daemon) == {"freezer": [("a tap on notify[0] (ntfy)", None)]}
