"""Reaching the daemon through its control socket, and what is said when that fails."""

import os
import socket
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from agent.control import client as client_module
from agent.control.client import DaemonClient
from agent.control.local_requests import Learn
from agent.control.requests import Done, SetMute, ShowStatus
from agent.control.server import SOCKET_NAME, ControlServer
from agent.model.errors import AgentError, ConfigError
from support.operated import command


def site_file(tmp_path, folder):
    path = tmp_path / "site.yaml"
    path.write_text(f"site: a\nsources: [{{topic: 'a/{{device}}'}}]\nstate_dir: {folder}\n")
    return path


@pytest.fixture
def config(tmp_path):
    return site_file(tmp_path, tmp_path)


def serving(folder):
    return closing(ControlServer(folder, lambda request: Done(type(request).__name__)))


def ask(config):
    return DaemonClient(config).ask(ShowStatus(), Done).text


@pytest.mark.parametrize(
    "words",
    [
        "status",
        "history",
        "export a",
        "ack a",
        "mute a --for 1h",
        "relearn a",
        "learn a a.csv",
        "rename a b",
        "backup {}",
    ],
)
def test_it_says_when_the_daemon_is_not_running(tmp_path, words):
    config = site_file(tmp_path, tmp_path / "state")
    result = command(*words.format(tmp_path / "copy.db").split(), "--config", config)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("stare-agent is not running")
    assert list(tmp_path.iterdir()) == [config]


def test_a_dead_daemons_socket_misleads_nobody(tmp_path, config):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(tmp_path / SOCKET_NAME))
    with pytest.raises(AgentError, match="is not running"):
        ask(config)
    with serving(tmp_path):
        assert ask(config) == "ShowStatus"


def test_a_hung_daemon_is_not_called_stopped(tmp_path, config, monkeypatch):
    monkeypatch.setattr(client_module, "TIMEOUT_S", 0.1)
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(str(tmp_path / SOCKET_NAME))
        frozen.listen()
        with pytest.raises(AgentError, match="running but does not answer"):
            ask(config)


def test_an_ordinary_user_is_not_told_that_the_service_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "SERVICE_STATE_DIR", tmp_path)
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "the user's"))
    with pytest.raises(AgentError, match="To reach the service, run this with sudo"):
        ask(site_file(tmp_path, "null"))


def test_the_service_is_reached_although_its_site_file_has_since_been_broken(
    config, tmp_path, monkeypatch
):
    config.write_text("sight: a")
    monkeypatch.setattr(client_module, "SERVICE_STATE_DIR", tmp_path)
    with serving(tmp_path):
        with pytest.raises(ConfigError):
            ask(config)
        monkeypatch.setattr(client_module, "SERVICE_SITE_FILE", config)
        assert ask(config) == "ShowStatus"


def test_a_deep_state_folder_works(tmp_path):
    folder = tmp_path / ("deep" * 40)
    folder.mkdir()
    with serving(folder):
        assert ask(site_file(tmp_path, folder)) == "ShowStatus"


def test_only_the_owner_of_the_state_may_use_the_socket(config, tmp_path):
    as_another_user = f"""
import os, pathlib
from agent.control.client import DaemonClient
from agent.control.requests import Done, ShowStatus
client = DaemonClient(pathlib.Path({str(config)!r}))
if os.geteuid() == 0:
    os.setuid(65534)
client.ask(ShowStatus(), Done)
"""
    with serving(tmp_path):
        path = tmp_path / SOCKET_NAME
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        if os.geteuid():
            path.chmod(0)
        result = subprocess.run([sys.executable, "-c", as_another_user], capture_output=True)
    assert b"Run this with sudo" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("bad", "refusal"),
    [
        (SetMute("a", 1e300), "duration_s"),
        (SetMute("a", 1, "x" * 501), "reason"),
        (Learn("a", "state.db", "a.csv"), "models_file"),
    ],
)
def test_the_daemon_checks_a_request_itself(tmp_path, config, bad, refusal):
    with serving(tmp_path), pytest.raises(AgentError, match=refusal):
        DaemonClient(config).ask(bad, Done)
