"""Answers that reach a gateway through the office, and what else the office tells people."""

import json
import re
import shutil
from base64 import b64decode, b64encode
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from support.broker import wait_for
from support.browser import PHONE, overflows
from support.ntfy import Ntfy
from support.office import Office, brief, listings, status
from support.phone import FREEZERS, PUBLIC, fetch, notes
from support.receivers import Webhook


@pytest.fixture
def commands(tmp_path):
    (tmp_path / "secret").write_text("s" * 32)
    return {"secret_file": str(tmp_path / "secret")}


def test_a_phone_answers_through_the_offices_page(
    stack, agent, upstream, sensors, commands, page, tmp_path
):
    phone = stack.enter_context(Webhook())
    daemon = agent(upstream, commands=commands, devices=FREEZERS).start()
    office = Office(tmp_path / "office", upstream, commands=commands, notify=[{"url": phone.url}])
    keys = json.loads(office.file.read_text())
    keys["http"]["url"] = f"https://{PUBLIC}"
    office.file.write_text(json.dumps(keys))
    stack.enter_context(office).serve()
    wait_for(lambda: "1 of 1" in office.get("/"))
    daemon.feed(sensors, "freezer", [{"t": 1}, {"t": 12.5}, {"t": 9}])
    [post] = wait_for(lambda: phone.posts, office.log)
    token = re.search(rf"https://{PUBLIC}/answer\?token=(\S+)$", post["message"])[1]

    assert fetch(office, "/api/fleet")[0] == 403
    assert fetch(office, "/answer", {"token": token[:-1], "action": "ack"})[0] == 403
    assert "stare_fleet_refused_tokens_total 1" in office.get("/metrics")
    assert daemon.status()["commands"]["accepted"] == 0

    page.set_viewport_size(PHONE)
    page.goto(f"{office.url}/answer?token={token}")
    expect(page.locator("figure")).to_have_count(1)
    assert not overflows(page) and notes(daemon) == {"freezer": []}
    page.fill("[name=by]", "Ann")
    page.fill("[name=note]", "on my way")
    page.click("[value=ack]")
    expect(page.locator("#outcome")).to_contain_text("Reminders stop")
    assert notes(daemon) == {"freezer": [("Ann", "on my way")]}

    daemon.kill()
    wait_for(lambda: "1 gateway down" in office.get("/"))
    assert "test is offline" in fetch(office, "/answer", {"token": token, "action": "mute"})[1]
    assert token not in office.log()


@pytest.mark.skipif(not shutil.which("ntfy"), reason="needs ntfy's server")
def test_the_office_passes_on_a_tap(stack, agent, upstream, sensors, commands, tmp_path):
    ntfy = stack.enter_context(Ntfy(tmp_path))
    daemon = agent(upstream, commands=commands, devices=FREEZERS).start()
    notify = [{"url": ntfy.url, "buttons": True}]
    office = Office(tmp_path / "office", upstream, commands=commands, notify=notify)
    stack.enter_context(office).serve()
    wait_for(lambda: "1 of 1" in office.get("/"))
    daemon.feed(sensors, "freezer", [{"t": 1}, {"t": 9}])
    [opening] = wait_for(ntfy.messages, office.log)
    acknowledge = opening["actions"][0]

    ntfy.tap(acknowledge | {"body": acknowledge["body"].replace(".", ".a", 1)})
    ntfy.tap(acknowledge)
    wait_for(lambda: len(ntfy.messages()) == 2, office.log)
    assert "Acknowledged" in ntfy.messages()[1]["message"]
    assert notes(daemon) == {"freezer": [("a tap on notify[0] (ntfy)", None)]}
    assert fetch(office, "/answer", {"token": "x", "action": "ack"}, "localhost")[0] == 405


def test_problems_and_the_digest_reach_the_entries_of_their_sites(stack, upstream, tmp_path):
    phone, digest = stack.enter_context(Webhook()), stack.enter_context(Webhook())
    full = {"problems": ["the disk is full"]}
    messages = [
        status("mute", **full),
        status("other", **full),
        status("talks", incidents=[brief(1)], **full) | {"notifies": True},
    ]
    with upstream.client() as client:
        for message in messages:
            for topic, payload in listings(message):
                client.publish(topic, payload, retain=True)
    notify = [
        {"url": phone.url, "devices": ["mute", "talks"]},
        {"url": digest.url, "devices": ["talks"], "digest": f"{datetime.now(UTC):%H:%M}"},
    ]
    office = stack.enter_context(Office(tmp_path, upstream, notify=notify, timezone="UTC")).serve()
    [post] = wait_for(lambda: phone.posts, office.log)
    assert post["message"] == "mute has a problem: the disk is full"

    # The digest's address has been there since yesterday, so today's digest is due.
    office.stop()
    state = json.loads((path := tmp_path / "state/fleet.json").read_text())
    yesterday_s = datetime.now(UTC).timestamp() - 86_400
    for key, packed in state["notifier"].items():
        record = b64decode(packed).decode()
        record = re.sub(r'"digested":[\d.]+', f'"digested":{yesterday_s}', record)
        state["notifier"][key] = b64encode(record.encode()).decode()
    path.write_text(json.dumps(state))
    office.serve()
    [post] = wait_for(lambda: digest.posts, office.log)
    assert post["title"] == "daily digest: 1 open"
    assert "WARNING talks: freezer-1: temperature is -9.1 °C" in post["message"]
    assert len(phone.posts) == 1
