"""From a reading to a webhook, through the installed command and a real broker."""

import json
from urllib.request import urlopen

from support.broker import wait_for
from support.receivers import Webhook

FREEZER = {"label": "Walk-in", "units": {"t": "°C"}, "limits": {"t": {"max": 5}}}


def test_an_incident_is_told_through_an_outage_a_kill_and_a_reordering(stack, agent, sensors):
    down, working = stack.enter_context(Webhook()), stack.enter_context(Webhook())
    down.status = 503
    notify = [
        {"url": down.url},
        {"url": working.url, "remind_every": "1s"},
        {"url": "no://hunter2"},
    ]
    daemon = agent(notify=notify, devices={"freezer": FREEZER}, env={"no_proxy": "127.0.0.1"})
    daemon.start()
    daemon.until(lambda status: "notify[2] (no): Apprise cannot use" in str(status["problems"]))

    daemon.feed(sensors, "freezer", [{"t": 1}, {"t": 8}, {"t": 12.5}, {"t": 9}])
    wait_for(lambda: len(working.posts) > 1, daemon.log)
    assert working.titles[:2] == [
        f"test: {x}CRITICAL Walk-in, limit broken" for x in ("", "STILL ")
    ]
    assert "now 9 °C, peak 12.5 °C" in working.posts[1]["message"]
    status = daemon.until(lambda status: "HTTP 503" in str(status["problems"]))
    assert [address["waiting"] for address in status["notify"]] == [1, 0, 1]
    with urlopen(daemon.url) as page:
        shown = page.read().decode() + json.dumps(status) + daemon.log()

    daemon.kill()
    down.status = 200
    daemon.configure(notify=[{"url": working.url}, {"url": down.url}])
    daemon.start().feed(sensors, "freezer", [{"t": 1}] * 3)
    for hook in (down, working):
        wait_for(lambda hook=hook: any("RECOVERED" in title for title in hook.titles), daemon.log)
        assert [x.split()[1] for x in hook.titles if "STILL" not in x] == ["CRITICAL", "RECOVERED"]
        assert "peak 12.5 °C" in hook.posts[-1]["message"]
    assert daemon.stop() == 0
    stored = b"".join(file.read_bytes() for file in daemon.state_dir.iterdir() if file.is_file())
    assert "hunter2" not in shown
    assert b"hunter2" not in stored
