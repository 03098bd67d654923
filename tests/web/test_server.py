"""The HTTP server, with clients that behave and clients that do not."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from agent.config.display import Http
from agent.system import socket_server as server_module
from agent.web.gateway import gateway_routes
from agent.web.http_server import HttpServer
from support.broker import wait_for
from support.plant import GERMAN, Plant


@pytest.fixture(scope="module")
def plant():
    plant = Plant()
    plant.run([GERMAN], 3)
    return plant


def get(server, path="/", method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
    try:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def dropped(server):
    lines = get(server, "/metrics")[1].splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("stare_http_dropped"))


def test_the_default_is_loopback_and_off_is_off():
    assert Http().address == ("127.0.0.1", 9471)
    assert not Http(listen="off").enabled


@pytest.mark.parametrize("listen", ["9471", "pi:0", "pi:70000", "http://pi:9471", "::1:9471"])
def test_a_bad_address_is_a_mistake_in_the_site_file(listen):
    assert [key for key, _ in Http(listen=listen).problems()] == ["listen"]


def test_the_status_is_json(serve, plant):
    status, body = get(serve(plant), "/api/status")
    (device,) = json.loads(body)["devices"]
    assert status == 200
    assert (device["device"], device["state"], device["readings"]) == (GERMAN, "calibrating", 3)


def test_healthz_follows_the_main_loop(serve, plant):
    class Hung:
        def status(self):
            raise TimeoutError

    assert get(serve(plant), "/healthz") == (200, "ok\n")
    assert get(serve(Hung()), "/healthz")[0] == 503


def test_only_expected_hosts_are_served(serve, plant):
    server = serve(plant, hosts=["Pi.example.com"])
    for host in ("localhost", "localhost:8000", "[::1]:9471", "127.0.0.1", "pi.example.com.:443"):
        assert get(server, "/healthz", Host=host)[0] == 200, host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.example", "192.0.2.1", ""):
        for path in ("/", "/api/status", "/metrics"):
            status, body = get(server, path, Host=host)
            assert status == 403, host
            assert "http.hosts" in body


def test_on_a_network_any_address_and_the_computers_name_are_expected(plant, monkeypatch):
    # The server believes that it listens everywhere, while the test stays on loopback.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: listener)
    monkeypatch.setattr(socket.socket, "getsockname", lambda _: ("0.0.0.0", port))
    monkeypatch.setattr(socket, "gethostname", lambda: "pi")
    with closing(HttpServer(Http(listen=f"0.0.0.0:{port}"), gateway_routes(plant))) as server:
        server.port = port
        for host, status in {"192.0.2.1:9471": 200, "pi.local": 200, "pi.example": 403}.items():
            assert get(server, "/healthz", Host=host)[0] == status


def test_it_is_read_only_and_serves_no_files(serve, plant):
    server = serve(plant)
    for method in ("POST", "PUT", "DELETE"):
        assert get(server, method=method)[0] == 405
    assert get(server, method="HEAD") == (200, "")
    assert get(server, "/templates/style.css")[0] == 404
    assert get(server, "/?page=-1&state=%ff&q=%00&&=")[0] == 200


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"hello\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nHost: other.example\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n" + b"a: b\r\n" * 200 + b"\r\n", 400),
        (b"GET /".ljust(server_module.MAX_REQUEST_BYTES, b"a"), 431),
    ],
    ids=["no request", "no host", "two hosts", "many headers", "too long"],
)
def test_a_broken_request_is_refused(serve, plant, sent, status):
    with connect(serve(plant)) as client:
        client.sendall(sent)
        assert client.recv(100).startswith(b"HTTP/1.1 %d " % status)


def test_idle_clients_cannot_lock_others_out(serve, plant):
    server = serve(plant)
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(server)) for _ in range(server_module.MAX_CLIENTS + 20)]
        assert dropped(server) == 21
        assert idle[0].recv(1) == b""


def test_a_client_that_trickles_is_cut_off(serve, plant, monkeypatch):
    monkeypatch.setattr(server_module, "TIMEOUT_S", 0.2)
    server = serve(plant)
    with connect(server) as client:
        client.sendall(b"GET / HT")
        assert client.recv(1) == b""
    monkeypatch.undo()
    assert dropped(server) == 1


def test_replies_that_nobody_reads_are_not_hoarded():
    listener = socket.create_server(("127.0.0.1", 0))
    size = 20_000_000
    server = server_module.Server(listener, lambda _: bytes(size), b"")
    server.start()
    with ExitStack() as stack:
        stack.callback(server.close)
        for _ in range(4):
            client = stack.enter_context(socket.create_connection(listener.getsockname(), 30))
            client.sendall(b"\n")
        wait_for(lambda: server.dropped == 3)
        with client.makefile("rb") as stream:
            assert len(stream.read()) == size


def test_a_failure_to_answer_does_not_end_the_server(serve, plant, caplog):
    class Broken:
        status = plant.status

        def detail(self, device):
            raise RuntimeError("a bug")

    server = serve(Broken())
    with pytest.raises(ConnectionError):
        get(server, "/device?name=a")
    assert "could not be answered" in caplog.text
    assert get(server)[0] == 200


def test_a_port_that_is_taken_raises(serve, plant):
    with pytest.raises(OSError, match="in use"):
        HttpServer(Http(listen=f"127.0.0.1:{serve(plant).port}"), {})


def test_the_pages_are_imported_at_their_first_use():
    code = "import sys, agent.web.gateway; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jinja2", "agent.web.charts", "rich"} & set(loaded)
