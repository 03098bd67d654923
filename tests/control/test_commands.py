"""`status`, `mute` and `relearn`, as installed, against the control socket of a real engine."""

import json
import os
import socket
import stat
import subprocess
import sys
import unicodedata
from contextlib import closing

import pytest

from agent.adapters import remote as remote_module
from agent.control.client import DaemonClient
from agent.control.server import SOCKET_NAME, ControlServer, Mute, Show
from agent.model.errors import AgentError, ConfigError
from agent.model.status import LinkStatus
from agent.render.status_table import status_lines
from support.command import run
from support.plant import AWKWARD, GERMAN, Plant


def site_file(tmp_path, folder):
    path = tmp_path / "site.yaml"
    path.write_text(f"site: a\nsources: [{{topic: 'a/{{device}}'}}]\nstate_dir: {folder}\n")
    return path


@pytest.fixture
def config(tmp_path):
    return site_file(tmp_path, tmp_path)


@pytest.fixture
def plant(tmp_path):
    plant = Plant()
    plant.run(["freezer-1", GERMAN], 110)
    with closing(ControlServer(tmp_path, plant)):
        yield plant


def states(plant):
    return {device.device: device.state for device in plant.status().devices}


def test_an_open_incident_is_shown_and_is_no_failure_of_the_agent(plant, config):
    plant.run(["freezer-1", GERMAN], 1, warm=[GERMAN])
    result = run("status", "--config", config)

    assert result.returncode == 0
    assert result.stdout.startswith("cold-store: 1 open incident\n")
    assert "above its limit of -12" in result.stdout
    rows = [line.split("  ")[0] for line in result.stdout.splitlines()[-3:]]
    assert rows == ["DEVICE", GERMAN, "freezer-1"]
    assert "\x1b" not in result.stdout


def test_a_broken_link_is_named_and_fails(plant, config):
    plant.upstream = LinkStatus(address="a:1", connected=False, problem="bad login", connects=0)
    table, as_json = (run("status", "--config", config, *more) for more in ([], ["--json"]))

    assert (table.returncode, as_json.returncode) == (1, 1)
    assert "Upstream broker a:1: bad login" in table.stdout
    assert json.loads(as_json.stdout)["upstream"]["problem"] == "bad login"


def test_an_incident_does_not_hide_a_fault_of_the_agent():
    plant = Plant()
    plant.run([GERMAN], 1, warm=[GERMAN])
    plant.problems = ["the disk is full"]
    assert "1 open incident, and the agent needs attention" in status_lines(plant.status())[0]


def test_names_stay_text_and_columns_line_up():
    plant = Plant()
    plant.run([*AWKWARD, "冷凍庫"], 1)
    plant.problems = ["\x1b[2J\nforged"]
    lines = status_lines(plant.status())

    assert all(line.plain.isprintable() for line in lines)
    rows = [line for line in lines if "calibrating" in line.plain]
    assert {row.plain.split("  ")[0] for row in rows} == {*AWKWARD, "冷凍庫"}
    assert len({row.split("calibrating")[0].cell_len for row in rows}) == 1


@pytest.mark.parametrize("command", [["status"], ["mute", "a", "--for", "1h"], ["relearn", "a"]])
def test_it_says_when_the_daemon_is_not_running(config, command):
    result = run(*command, "--config", config)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("stare-agent is not running")


def test_a_dead_daemons_socket_misleads_nobody(tmp_path, config):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(tmp_path / SOCKET_NAME))
    with pytest.raises(AgentError, match="is not running"):
        DaemonClient(config).ask(Show())
    with closing(ControlServer(tmp_path, Plant())):
        assert DaemonClient(config).ask(Show()).site == "cold-store"


def test_a_hung_daemon_is_not_called_stopped(tmp_path, config, monkeypatch):
    monkeypatch.setattr(remote_module, "TIMEOUT_S", 0.1)
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(str(tmp_path / SOCKET_NAME))
        frozen.listen()
        with pytest.raises(AgentError, match="running but does not answer"):
            DaemonClient(config).ask(Show())


def test_an_ordinary_user_is_not_told_that_the_service_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(remote_module, "SERVICE_STATE_DIR", tmp_path)
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "the user's"))
    with pytest.raises(AgentError, match="To reach the service, run this with sudo"):
        DaemonClient(site_file(tmp_path, "null")).ask(Show())


def test_the_service_is_reached_although_its_site_file_has_since_been_broken(
    plant, config, tmp_path, monkeypatch
):
    config.write_text("sight: a")
    monkeypatch.setattr(remote_module, "SERVICE_STATE_DIR", tmp_path)
    with pytest.raises(ConfigError):
        DaemonClient(config)
    monkeypatch.setattr(remote_module, "SERVICE_SITE_FILE", config)
    assert DaemonClient(config).ask(Show()).site == "cold-store"


def test_a_deep_state_folder_works(tmp_path):
    folder = tmp_path / ("deep" * 40)
    folder.mkdir()
    with closing(ControlServer(folder, Plant())):
        assert DaemonClient(site_file(tmp_path, folder)).ask(Show()).site == "cold-store"


def test_only_the_owner_of_the_state_may_use_the_socket(plant, config, tmp_path):
    path = tmp_path / SOCKET_NAME
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    if os.geteuid():
        path.chmod(0)
    as_another_user = f"""
import os, pathlib
from agent.control.client import Remote, Show
remote = Remote(pathlib.Path({str(config)!r}))
if os.geteuid() == 0:
    os.setuid(65534)
remote.ask(Show())
"""
    result = subprocess.run([sys.executable, "-c", as_another_user], capture_output=True, text=True)
    assert "Run this with sudo" in result.stderr.splitlines()[-1]


def test_a_mute_holds_an_incident_back_until_it_expires(plant, config):
    typed = unicodedata.normalize("NFD", GERMAN)
    result = run("mute", typed, "--for", "1h30m", "--config", config)
    assert result.stdout == f"{GERMAN} is muted until 28 May 2026, 23:46 UTC.\n"

    plant.run(["freezer-1", GERMAN], 89, warm=[GERMAN])
    assert (states(plant)[GERMAN], plant.status().incidents) == ("muted", [])
    plant.run(["freezer-1", GERMAN], 2, warm=[GERMAN])
    assert states(plant)[GERMAN] == "incident"


def test_a_mute_can_be_ended(plant, config):
    plant.mute(GERMAN, 3600)
    assert run("mute", GERMAN, "--for", "0", "--config", config).stdout.endswith("is not muted.\n")
    assert states(plant)[GERMAN] == "ok"


@pytest.mark.parametrize(("duration", "fix"), [("2", "like 30s"), ("400d", "365d at most")])
def test_a_bad_duration_is_bad_usage(config, duration, fix):
    result = run("mute", "a", "--for", duration, "--config", config)
    assert result.returncode == 2
    assert fix in result.stderr


def test_the_daemon_checks_a_request_itself(plant, config):
    for request, refusal in ((Mute(GERMAN, 1e300), "duration_s"), (Mute("a", 1), "no device")):
        with pytest.raises(AgentError, match=refusal):
            DaemonClient(config).ask(request)
    assert states(plant)[GERMAN] == "ok"


def test_a_typo_gets_the_nearest_name_and_changes_nothing(plant, config):
    result = run("relearn", "Freezer1", "--config", config)
    assert result.returncode == 1
    assert result.stderr == "No device is called 'Freezer1'. Did you mean 'freezer-1'?\n"
    assert set(states(plant).values()) == {"ok"}


def test_relearn_calibrates_one_device_again_and_forgets_a_silent_one(plant, config):
    plant.run([GERMAN], 60)
    assert "is calibrating again" in run("relearn", GERMAN, "--config", config).stdout
    assert states(plant) == {GERMAN: "calibrating", "freezer-1": "incident"}
    assert "is now forgotten" in run("relearn", "freezer-1", "--config", config).stdout
    assert states(plant) == {GERMAN: "calibrating"}
