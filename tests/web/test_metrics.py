import io
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import ProcessCollector
from prometheus_client.parser import text_string_to_metric_families

from agent import VERSION
from agent.model.status import LinkStatus, NotifyStatus
from agent.web.metrics import metrics
from support.broker import program
from support.plant import AWKWARD, GERMAN, SITE_FILE, START_S, Plant

DOCS = Path(__file__).parents[2] / "docs"
RULES = DOCS / "prometheus-rules.yml"

HEALTHY = {
    'up{job="stare-agent"}': "1x90",
    'stare_open_incidents{kind="limit"}': "0x90",
    'stare_link_up{link="upstream"}': "1x90",
    'stare_link_problem{link="upstream"}': "0x90",
    "stare_problems": "0x90",
    'stare_notify_problem{address="a"}': "0x90",
    "stare_messages_total": "0+100x90",
    "stare_readings_total": "0+99x90",
    'stare_rejected_messages_total{reason="not_json"}': "0+1x90",
    "stare_inbox_dropped_messages_total": "7x90",
    "stare_outbox_messages": "1x90",
    "stare_outbox_delivered_messages_total": "0+5x90",
    "stare_outbox_dropped_messages_total": "7x90",
}
FAULTS = {
    "StareAgentDown": {'up{job="stare-agent"}': "0x90"},
    "StareIncidentOpen": {'stare_open_incidents{kind="limit"}': "2x90"},
    "StareLinkDown": {
        'stare_link_up{link="upstream"}': "0x90",
        'stare_link_problem{link="upstream"}': "1x90",
    },
    "StareLinkProblem": {'stare_link_problem{link="upstream"}': "1x90"},
    "StareAgentProblem": {"stare_problems": "1x90"},
    "StareNotificationsFailing": {'stare_notify_problem{address="a"}': "1x90"},
    "StareNoReadings": {"stare_readings_total": "500x90"},
    "StareOutboxStalled": {"stare_outbox_delivered_messages_total": "500x90"},
    "StareOutboxDropping": {"stare_outbox_dropped_messages_total": "0+1x90"},
    "StareInboxDropping": {"stare_inbox_dropped_messages_total": "0+1x90"},
    "StareManyRejected": {'stare_rejected_messages_total{reason="not_json"}': "0+20x90"},
}


@pytest.fixture(scope="module")
def plant():
    plant = Plant(SITE_FILE.replace("cold-store", """'a "b" \\ ü'"""))
    plant.notify = [NotifyStatus("notify[0] (ntfys)", waiting=2, sent=5, dropped=0, problem="503")]
    plant.run(AWKWARD, 130)
    plant.run(AWKWARD, 1, warm=[GERMAN])
    plant.publish(b"{")
    plant.upstream = LinkStatus(address="a:1", connected=False, problem="down", connects=3)
    return plant


def samples(plant):
    families = text_string_to_metric_families(metrics(plant.status(), 0).decode())
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def promtool(*arguments, **options):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def test_promtool_accepts_the_metrics(plant):
    promtool("check", "metrics", input=metrics(plant.status(), 0))


def test_the_metrics_say_what_happened(plant):
    found = samples(plant)
    assert found["stare_readings_total",] == 131 * len(AWKWARD)
    assert found["stare_rejected_messages_total", "not_json"] == 1
    assert found["stare_open_incidents", "limit"] == found["stare_devices", "incident"] == 1
    assert found["stare_alerts_total", "mahalanobis"] > 0
    assert (found["stare_link_up", "local"], found["stare_link_up", "upstream"]) == (1, 0)
    assert found["stare_notify_problem", "notify[0] (ntfys)"] == 1
    assert found["stare_notify_waiting", "notify[0] (ntfys)"] == 2
    assert found["stare_unacknowledged_incidents",] == 1
    assert ("stare_agent_info", 'a "b" \\ ü', "", VERSION) in found


def test_the_process_metrics_agree_with_prometheus_client_but_read_only_proc_self(
    plant, monkeypatch
):
    """The hardened unit hides the rest of /proc."""
    expected = {
        sample.name: sample.value
        for family in ProcessCollector(registry=None).collect()
        for sample in family.samples
    }
    opened, real_open = [], io.open
    monkeypatch.setattr(
        io, "open", lambda path, *a, **k: opened.append(path) or real_open(path, *a, **k)
    )
    found = {name: value for (name, *_), value in samples(plant).items() if name in expected}

    assert {Path(path).parent for path in opened} == {Path("/proc/self")}
    assert found.pop("process_start_time_seconds") == START_S
    del expected["process_start_time_seconds"]
    assert found == pytest.approx(expected, rel=0.2, abs=1)


def test_devices_add_no_series():
    plant = Plant()
    before = samples(plant).keys()
    plant.run([f"freezer-{n}" for n in range(50)], 2, warm=["freezer-7"])
    assert samples(plant).keys() == before


def test_the_rules_and_the_manual_name_the_metrics_that_exist(plant):
    served = set(re.findall(r"# TYPE (stare_\w+)", metrics(plant.status(), 0).decode()))
    assert set(re.findall(r"stare_\w+", RULES.read_text())) <= served
    assert set(re.findall(r"`(stare_\w+)", (DOCS / "pages.md").read_text("utf-8"))) == served


def test_each_rule_fires_on_its_own_fault_and_on_no_other(tmp_path):
    promtool("check", "rules", RULES)
    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == FAULTS.keys()
    firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "80m"}
    cases = []
    for alert, fault in [(None, {}), *FAULTS.items()]:
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        series = [{"series": name, "values": each} for name, each in (HEALTHY | fault).items()]
        test = [firing | {"exp_samples": expected}]
        cases.append({"interval": "1m", "input_series": series, "promql_expr_test": test})
    path = tmp_path / "cases.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", path)
