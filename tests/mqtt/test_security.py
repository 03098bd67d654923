"""TLS, client certificates, WebSockets and credentials, against a real Mosquitto."""

import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from support.broker import wait_for
from support.command import run
from support.daemon import await_spikes, healthy, spikes

TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("pi").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pi.pem")
    return authority


@pytest.fixture
def secured(broker, authority, tmp_path):
    def make(more="", name="127.0.0.1", **dates):
        path = tmp_path / "broker.pem"
        authority.issue_cert(name, **dates).private_key_and_cert_chain_pem.write_to_path(path)
        lines = f"cafile {tmp_path}/ca.pem\ncertfile {path}\nkeyfile {path}\n{more}"
        made = broker("secured", listener=lines)
        return made, {"port": made.guarded_port, "tls": True, "ca_file": "../ca.pem"}

    return make


@pytest.mark.parametrize(
    ("listener", "keys"),
    [
        ("require_certificate true", {"cert_file": "../pi.pem"}),
        ("protocol websockets\nsocket_domain ipv4", {"websocket": "/mqtt"}),
    ],
)
def test_both_links_work_over_tls(agent, secured, stack, listener, keys):
    server, link = secured(listener)
    client = stack.enter_context(server.client("stare/#"))
    daemon = agent(link | keys, local=link | keys).start()
    daemon.until(lambda status: status["local"]["connected"])
    daemon.feed(client, "a", [*healthy(50), b" " * 300_000, *spikes(200)])
    await_spikes(daemon, client, 200)
    assert daemon.status()["counts"]["rejected"] == {"too_large": 1}
    assert daemon.stop() == 0
    wait_for(lambda: client.payloads(state="offline"))


@pytest.mark.parametrize(
    ("server_options", "keys", "named"),
    [
        ({}, {"ca_file": None}, "set ca_file"),
        ({"name": "other.example"}, {}, "a name that the certificate holds"),
        ({"not_before": TOMORROW}, {}, "check this computer's clock"),
        ({"more": "require_certificate true"}, {}, "cert_file"),
    ],
)
def test_a_bad_certificate_is_named(agent, secured, sensors, server_options, keys, named):
    _, link = secured(**server_options)
    daemon = agent({key: value for key, value in (link | keys).items() if value}).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(2))
    status = daemon.until(lambda status: named in (status["upstream"]["problem"] or ""))
    wait_for(lambda: named in daemon.log(), daemon.log)
    assert status["outbox"]["queued"] >= 2
    assert not status["upstream"]["connects"]


def test_alpn_is_offered(agent, authority, stack):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    context.set_alpn_protocols(["h2", "x-amzn-mqtt-ca"])
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    port = listener.getsockname()[1]
    agent({"port": port, "tls": True, "ca_file": "../ca.pem", "alpn": "x-amzn-mqtt-ca"}).launch()
    with context.wrap_socket(listener.accept()[0], server_side=True) as link:
        assert link.selected_alpn_protocol() == "x-amzn-mqtt-ca"


@pytest.mark.parametrize("saved", [b"s3cret word", b"\xef\xbb\xbfs3cret word\r\n"])
def test_a_password_may_be_a_systemd_credential(agent, broker, tmp_path, saved):
    upstream = broker("upstream", users={"pi": "s3cret word"})
    (tmp_path / "upstream-password").write_bytes(saved)
    link = {"port": upstream.guarded_port, "username": "pi", "password_file": "upstream-password"}
    daemon = agent(link, env={"CREDENTIALS_DIRECTORY": str(tmp_path)}).start()
    assert daemon.drained()["upstream"]["connects"] == 1


def test_a_missing_password_file_is_a_bad_site_file(agent):
    daemon = agent({"username": "pi", "password_file": "nowhere", "port": 1})
    result = run("run", "--config", daemon.site_file)
    assert result.returncode == 78
    assert "password_file: cannot read" in result.stderr


def test_a_password_is_not_sent_in_clear_to_a_tls_port(agent):
    daemon = agent({"port": 8883, "username": "pi", "password": "s3cret"})
    result = run("check", "--config", daemon.site_file)
    assert result.returncode == 78
    assert "tls: true" in result.stderr
