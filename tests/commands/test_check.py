import gc
import socket
from pathlib import Path

import pytest
import trustme

from agent.cli import main
from agent.model.errors import ConfigError
from agent.site_file import load_located_site
from support.broker import Mosquitto, free_port, wait_for
from support.command import run
from support.receivers import Webhook

BASE = "site: a\nsources:\n  - topic: sensors/{device}\n"
EXAMPLE = Path(__file__).parents[2] / "config.example.yaml"


@pytest.fixture
def site_file(tmp_path):
    return tmp_path / "site.yaml"


@pytest.fixture
def connect(site_file, monkeypatch, capsys):
    """Runs `check --connect`, and gives its exit status and the lines that say FAILED."""

    def connect(brokers):
        site_file.write_text(BASE + brokers)
        monkeypatch.setattr("sys.argv", ["x", "check", "--connect", "--config", str(site_file)])
        status, said = main(), capsys.readouterr()
        assert "hunter2" not in said.out + said.err
        return status, [" ".join(x.split()) for x in said.out.splitlines() if "FAILED" in x]

    yield connect
    # The command leaves its sockets for the process's exit to close. Collect them now, or they
    # would be closed during a later test.
    gc.collect()


@pytest.fixture
def broker(tmp_path):
    """A broker whose guarded port has TLS, a login, and an ACL that omits the incidents' topic."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    listener = f"certfile {server}\nkeyfile {server}"
    acl = "user all\ntopic #\nuser some\ntopic stare/a/alerts/#\ntopic stare/a/status"
    users = {"all": "hunter2", "some": "hunter2"}
    mosquitto = Mosquitto(tmp_path / "broker", listener=listener, users=users, acl=acl)
    with mosquitto, mosquitto.client() as client:
        client.publish("sensors/a", {"t": 1}, retain=True)
        yield mosquitto


def test_the_example_has_no_mistakes():
    result = run("check", "--config", EXAMPLE)
    assert (result.returncode, result.stdout) == (0, f"{EXAMPLE}: no mistakes\n")


def test_mistakes_and_missing_files_come_together_with_status_78(site_file):
    site_file.write_text(
        f"{BASE}upstream:\n  username: a\n  password_file: lost\n  tls: true\n"
        "  ca_file: site.yaml\nmax_devises: 1\n"
    )
    result = run("check", "--config", site_file)
    assert result.returncode == 78
    assert [line.split(": ")[:2] for line in result.stderr.splitlines()] == [
        [f"{site_file}:6", "upstream.password_file"],
        [f"{site_file}:8", "upstream.ca_file"],
        [f"{site_file}:9", "max_devises"],
    ]


@pytest.mark.parametrize(("name", "cause"), [("lost.yaml", "no such file"), (".", "directory")])
def test_a_site_file_that_cannot_be_read(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=cause):
        load_located_site(tmp_path / name)


def test_a_good_site_connects_and_sends_nothing_that_passes_for_an_alert_or_a_status(
    broker, connect
):
    upstream = "tls: true, ca_file: ca.pem, username: all, password: hunter2"
    with broker.client("stare/#") as client:
        assert connect(brokers(broker, upstream)) == (0, [])
        client.publish("stare/last", {"type": "last"})
        wait_for(lambda: {"type": "last"} in client.payloads())
        assert [payload["type"] for payload in client.payloads()] == ["check", "check", "last"]


@pytest.mark.parametrize(
    ("upstream", "stage", "fix"),
    [
        ("tls: true", "TLS", "ca_file"),
        ("tls: false", "protocol", "tls"),
        ("tls: true, ca_file: ca.pem, username: all, password: hunter2x", "login", "password"),
        ("tls: true, ca_file: ca.pem, username: some, password: hunter2", "ACL", "a/incidents/"),
    ],
)
def test_connect_names_the_stage_that_failed(broker, connect, upstream, stage, fix):
    status, [failure] = connect(brokers(broker, upstream))
    assert status == 1
    assert failure.startswith(f"FAILED upstream {stage} ")
    assert fix in failure


def test_both_brokers_are_tried_although_the_first_fails(connect, monkeypatch):
    look_up = socket.getaddrinfo

    def no_dns(host, *rest, **options):
        if host == "mqtt.example.com":
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return look_up(host, *rest, **options)

    monkeypatch.setattr("socket.getaddrinfo", no_dns)
    status, failures = connect(
        f"local: {{port: {free_port()}}}\nupstream: {{host: mqtt.example.com}}\n"
    )
    assert status == 1
    assert [line.split()[1:3] for line in failures] == [
        ["local", "connection"],
        ["upstream", "name"],
    ]


def brokers(broker, upstream):
    return f"local: {{port: {broker.port}}}\nupstream: {{port: {broker.guarded_port}, {upstream}}}"


@pytest.mark.parametrize(("folder", "status"), [("withheld", 0), (".", 78)])
def test_a_reload_is_not_failed_for_a_credential_that_it_may_not_see(site_file, folder, status):
    site_file.write_text(BASE + "upstream: {username: gateway, password_file: secret}\n")
    environment = {"CREDENTIALS_DIRECTORY": str(site_file.parent / folder)}
    assert run("check", "--config", site_file, env=environment).returncode == status


def test_a_url_that_apprise_cannot_use_is_a_mistake_and_nothing_is_sent(site_file):
    with Webhook() as hook:
        site_file.write_text(f"{BASE}notify:\n- url: {hook.url}\n- url: tgram://hunter2\n")
        result = run("check", "--config", site_file)
    assert (result.returncode, hook.tries) == (78, 0)
    assert result.stderr.startswith(f"{site_file}: notify[1] (tgram): Apprise cannot use this URL")
    assert "hunter2" not in result.stderr


def test_notify_tries_each_entry_of_an_office_file_too(site_file):
    with Webhook() as broken, Webhook() as working:
        broken.status = 503
        site_file.write_text(
            f"upstream: {{port: 1}}\nnotify:\n- url: {broken.url}\n- url: {working.url}\n"
        )
        result = run("check", "--notify", "--config", site_file)
    assert (result.returncode, working.titles) == (1, ["fleet: test notification"])
    failed, passed = (" ".join(line.split()) for line in result.stdout.splitlines())
    assert failed == "FAILED notify[0] (json) it answers HTTP 503 Service Unavailable"
    assert passed.startswith("ok notify[1]")
