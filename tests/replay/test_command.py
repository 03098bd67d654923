"""The installed command."""

import csv
import json
import os
import pty
import random
import signal
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from support.command import COMMAND, run

START_S = 1_710_000_000
ROWS, SPIKE, WARM = 700, 500, range(600, 640)
SITE_FILE = """
site: plant-a
state_dir: {state_dir}
local: {{host: 127.0.0.1, port: {port}}}
sources:
  - topic: sensors/{{device}}
devices:
  freezer:
    limits: {{temperature: {{max: -12, for: 10m}}}}
"""


def iso(row):
    return f"{datetime.fromtimestamp(START_S + 60 * row, UTC):%FT%TZ}"


def readings():
    noise = random.Random(3)
    for row in range(ROWS):
        temperature = noise.gauss(-18, 0.3) + 15 * (row in WARM) + 4 * (row == SPIKE)
        yield iso(row), {"temperature": round(temperature, 2), "amps": round(noise.gauss(5, 1), 2)}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A freezer's recording, replayed once with every output, beside a port that only listens."""
    folder = tmp_path_factory.mktemp("replay")
    job = SimpleNamespace(folder=folder, table=folder / "freezer.csv", site=folder / "site.yaml")
    job.table.write_text(
        "time,temperature,amps,label\n\n"
        + "".join(f"{time},{each['temperature']},{each['amps']},0\n" for time, each in readings())
    )
    job.capture = folder / "traffic.jsonl"
    with job.capture.open("w") as file:
        for time, values in readings():
            payload = json.dumps(values | {"label": 0})
            line = {"tst": time, "topic": "sensors/freezer", "retain": 0, "payload": payload}
            print(json.dumps(line), file=file)
        print(json.dumps(line | {"payload": "{oops"}), "half a line", sep="\n", file=file)
    with socket.create_server(("127.0.0.1", 0)) as job.broker:
        port = job.broker.getsockname()[1]
        job.site.write_text(SITE_FILE.format(state_dir=folder / "state", port=port))
        job.options = "--ignore", "label", "--config", job.site, "--jsonl"
        outputs = "--trace", folder / "trace.csv", "--report", folder / "report.html"
        job.done = run("replay", job.table, *job.options, *outputs)
        assert job.done.returncode == 0, job.done.stderr
        job.events = [json.loads(line) for line in job.done.stdout.splitlines()]
        job.trace = rows_of(folder / "trace.csv")
        yield job


def test_the_trace_has_a_row_for_each_reading(job):
    assert ",".join(job.trace[0]) == "device,seq,time,distance,threshold,exceeds,top_n,incident"
    assert [(row["device"], row["seq"], row["time"]) for row in job.trace] == [
        ("freezer", str(row), iso(row)) for row in range(ROWS)
    ]
    assert [row["distance"] == "" for row in job.trace] == [row < 400 for row in range(ROWS)]
    assert (job.trace[SPIKE]["exceeds"], job.trace[SPIKE]["top_n"]) == ("1", "1")
    assert job.trace[WARM[-1]]["incident"] == "anomaly+limit"


@pytest.mark.parametrize(("column", "detector"), [("exceeds", "mahalanobis"), ("top_n", "stare")])
def test_the_trace_and_the_alerts_agree(job, column, detector):
    flagged = {int(row["seq"]) for row in job.trace if row[column] == "1"}
    assert {row[column] for row in job.trace} == {"0", "1"}
    assert {event["seq"] for event in job.events if event.get("detector") == detector} == flagged


def test_the_summary_says_what_was_read_and_what_would_have_woken_the_user(job):
    summary = " ".join(job.done.stderr.split())
    assert "700 readings from 1 device" in summary
    assert "Fields temperature, amps Not used label (ignored) Skipped 1 row" in summary
    opened = [event for event in job.events if event.get("state") == "open"]
    assert f"{len(opened)} incidents would have opened" in summary
    assert all(event["summary"] in summary for event in opened)


def test_the_summary_is_the_same_when_alerts_are_only_counted(job):
    plain = run("replay", job.table, *job.options[:-1])
    assert plain.stdout == job.done.stderr
    alerts = sum(event["type"] == "alert" for event in job.events)
    assert f"evidence, in {alerts} alerts" in " ".join(plain.stdout.split())


def test_the_report_has_the_incidents_and_how_the_file_was_read(job):
    page = (job.folder / "report.html").read_text(encoding="utf-8")
    limit = next(event for event in job.events if event.get("kind") == "limit")
    assert limit["summary"] in page
    assert "label (ignored)" in page


def test_it_publishes_nothing_and_keeps_no_state(job):
    job.broker.setblocking(False)
    with pytest.raises(BlockingIOError):
        job.broker.accept()
    assert not (job.folder / "state").exists()


def test_a_capture_gives_the_same_messages_as_its_table(job):
    done = run("replay", job.capture, *job.options)
    assert done.stdout == job.done.stdout
    assert "Skipped   2 messages" in done.stderr
    assert "line 701" in done.stderr
    assert "line 702" in done.stderr


def test_a_capture_from_a_pipe_needs_no_site_file(job):
    done = run("replay", "-", input=job.capture.read_text())
    assert "700 readings from 1 device" in done.stdout
    assert "sensors/{device} (guessed" in done.stdout


def test_a_stopped_replay_leaves_the_earlier_outputs_and_a_finished_one_replaces_them(
    job, tmp_path
):
    table, trace, report = tmp_path / "long.csv", tmp_path / "trace.csv", tmp_path / "report.html"
    noise = random.Random(1)
    table.write_text("a\n" + "".join(f"{noise.gauss(0, 1):.2f}\n" for _ in range(20_000)))
    for path in (trace, report):
        path.write_text("earlier")
    trace.chmod(0o600)
    outputs = "--trace", trace, "--report", report
    # It cannot finish, since nobody takes the rest of its messages.
    command = [COMMAND, "replay", table, "--jsonl", *outputs]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    assert trace.read_text() == report.read_text() == "earlier"
    assert run("replay", job.table, *outputs).returncode == 0
    assert (len(rows_of(trace)), trace.stat().st_mode & 0o777) == (ROWS, 0o600)
    assert {*tmp_path.iterdir()} == {table, trace, report}


def test_a_short_recording_does_not_pass_for_a_healthy_one():
    done = run("replay", "-", input="a,b\n5,2\n7,3\n")
    assert "too short" in " ".join(done.stdout.split())
    assert "Nothing would have woken" not in done.stdout


def test_the_summary_counts_what_the_engine_had_no_room_for():
    rows = "".join(f"2024-03-14 09:00,f{n},5\n" for n in range(130))
    done = run("replay", "-", input="time,field,value\n" + rows)
    assert "Left out: 2 values" in done.stdout


def test_names_stay_text_in_the_trace_and_the_terminal(tmp_path):
    names = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=2+2", "a;=3+3", "\x1b[2J", "a-b"]
    content = "device,a\n" + "".join(f'"{name}",5\n' for name in names)
    done = run("replay", "-", "--trace", tmp_path / "trace.csv", input=content)
    assert {row["device"] for row in rows_of(tmp_path / "trace.csv")} == {
        *("'=1+1", "'+1", "'-1+1", "'@SUM(A1)", "'=2+2", "a;'=3+3", "\\x1b[2J", "a-b")
    }
    assert "\x1b" not in done.stdout


def test_a_terminal_shows_progress(job):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = [COMMAND, "replay", job.table]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as it:
        os.close(terminal)
        shown = b""
        # Reading fails once the other end has closed.
        with os.fdopen(screen, "rb", 0) as file, suppress(OSError):
            while chunk := file.read(4096):
                shown += chunk
        assert b"700 readings" in it.stdout.read()
    assert b"Replaying" in shown
    assert "Replaying" not in job.done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.csv --trace link.csv", 2, "would overwrite the recording"),
        ("a.csv --config site.yaml --report ./site.yaml", 2, "would overwrite the site file"),
        ("a.csv --trace x --report ./x", 2, "two names"),
        ("a.csv --trace old.csv --report .", 1, "Is a directory"),
        ("a.csv --trace nowhere/x", 1, "nowhere/x: No such file"),
        ("a.csv --time-column tim --trace old.csv", 2, "no column 'tim'"),
        ("a.csv --timezone Mars/Olympus", 2, "is no zone"),
        ("a.csv --encoding utf-16", 1, "--encoding"),
        ("a.csv --config a.csv", 78, "a.csv"),
        ("missing.csv", 1, "missing.csv: No such file"),
        ("b.jsonl --trace old.csv", 1, "mosquitto_sub"),
        ("b.jsonl --decimal comma", 2, "--decimal is for tables"),
    ],
)
def test_a_mistake_is_named_and_harms_no_file(tmp_path, arguments, status, message):
    files = {
        "a.csv": "a,b\n5,2\n",
        "b.jsonl": '{"a": 5}\n',
        "old.csv": "an earlier trace",
        "site.yaml": "site: a\nsources:\n  - topic: a/{device}\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").hardlink_to(tmp_path / "a.csv")
    done = run("replay", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_the_reports_chart_has_the_unit_that_its_values_were_converted_to(tmp_path):
    table, report = tmp_path / "plug.csv", tmp_path / "report.html"
    table.write_text("power,volts\n" + "800 W,230\n1.2 kW,229\n" * 20)
    assert run("replay", table, "--report", report).returncode == 0
    assert "highest 1200 W" in report.read_text().replace("\u00a0", " ")


@pytest.mark.parametrize(
    ("header", "row", "field"),
    [
        ("time,flow,mode", "{time},6,{mode}", "mode"),
        ("time,mode", "{time},{mode}", "mode"),
        ("time,field,value", "{time},mode,{mode}\n{time},flow,6", "mode"),
        ("entity_id,state,last_changed", "chiller,{mode},{time}\npump,6,{time}", "state"),
    ],
)
def test_a_limit_on_text_can_be_tried_on_a_table(tmp_path, header, row, field):
    modes = ["RUN"] * 3 + ["Fault"] * 3 + ["IDLE"] * 30
    rows = [row.format(time=iso(n), mode=mode) for n, mode in enumerate(modes)]
    (table := tmp_path / "chiller.csv").write_text("\n".join([header, *rows]))
    devices = {"chiller": {"limits": {field: {"must_not_be": "FAULT"}}}}
    keys = {"site": "s", "sources": [{"topic": "{device}"}], "devices": devices}
    (site := tmp_path / "site.yaml").write_text(json.dumps(keys))
    lines = run("replay", table, "--config", site, "--jsonl").stdout.splitlines()
    opened, resolved = map(json.loads, lines)
    assert f"{field} is Fault" in opened["summary"]
    assert (opened["since"], resolved["until"]) == (iso(3), iso(6))
