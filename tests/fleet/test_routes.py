"""The office's pages, in a real browser at a phone's size."""

from contextlib import closing

from playwright.sync_api import expect

from agent.config.display import Http
from agent.fleet.answers import OfficeAnswers
from agent.fleet.looks import Looks
from agent.fleet.routes import fleet_routes
from agent.site_file.office import load_office
from agent.web.http_server import HttpServer
from support.broker import free_port, wait_for
from support.browser import PHONE, overflows
from support.office import Office, brief, will
from support.watcher import Watcher

MARKUP = "<script>alert(1)</script>" + "x" * 200


def test_every_gateway_and_incident_can_be_reached_on_a_phone(page):
    watcher, keys = Watcher(), {"summary": MARKUP, "progress": "t is now 9, peak 12"}
    incidents = [brief(n, since="2026-05-25T06:55:00Z", **keys) for n in range(125)]
    incidents[-1]["since"] = "0001-01-01T00:00:00+14:00"
    for number in range(60):
        watcher.online(f"site-{number}")
    watcher.hear(will("Kühlhaus"))
    watcher.hear(watcher.status("a&b=<i>", "a", incidents=incidents), devices=["<i>"])
    watcher.hear(watcher.status("muted", "b", withheld=1), withheld=[brief(7)])
    watcher.wait(10)

    listen = f"127.0.0.1:{free_port()}"
    routes = fleet_routes(
        watcher.view, watcher.office, OfficeAnswers(watcher.office, watcher.roster), watcher.now
    )
    with closing(HttpServer(Http(listen=listen), routes)):
        page.set_viewport_size(PHONE)
        page.goto(f"http://{listen}/")
        cards, names = page.locator("#gateways > li"), page.locator("#gateways b")
        expect(page.locator("h1")).to_have_text(
            "1 gateway down, 125 open incidents, 1 withheld fault"
        )
        assert names.all_inner_texts()[:4] == ["Kühlhaus", "a&b=<i>", "muted", "site-0"]
        expect(cards.nth(1)).to_contain_text("t is now 9, peak 12")
        expect(cards.nth(1)).to_contain_text("Since 25 May 2026, 06:55 UTC (3 d 13 h)")
        expect(cards.nth(2)).to_contain_text("withheld freezer-7")
        assert not overflows(page)

        names.nth(1).click()
        expect(page.get_by_text(MARKUP)).to_have_count(100)
        expect(page.locator("#lacking")).to_contain_text("commands.secret_file")
        expect(page.locator("#names")).to_have_text("<i>")
        page.click("#next")
        expect(page.get_by_text(MARKUP)).to_have_count(25)
        assert not overflows(page)
        assert page.goto(f"http://{listen}/site?name=<b>").status == 404

        page.click(".site")
        page.click("#next")
        expect(names.last).to_have_text("site-59")
        page.fill("[name=q]", "kuhl")
        page.press("[name=q]", "Enter")
        expect(names).to_have_text(["Kühlhaus"])

        watcher.wait(1, broker_is_up=False)
        page.goto(f"http://{listen}/")
        expect(page.locator("h1")).to_contain_text("The broker is down")
        expect(page.locator("#gateways .ok")).to_have_count(0)


def test_a_sites_page_asks_its_gateway_and_outlasts_it(agent, upstream, sensors, stack, tmp_path):
    (tmp_path / "secret").write_text("s" * 32)
    commands = {"secret_file": str(tmp_path / "secret")}
    limits = {"freezer*": {"limits": {"temperature": {"max": -15}}}}
    daemon = agent(upstream, commands=commands, devices=limits).start()
    sensors.publish_all([(f"sensors/freezer-{n}", {"temperature": -9}) for n in range(25)])
    daemon.feed(sensors, "cellar", [{"humidity": 61.5}])
    office = stack.enter_context(Office(tmp_path / "office", upstream, commands=commands)).serve()
    wait_for(lambda: "25 open incidents" in office.get("/"))

    assert "61.5" in (text := office.get("/site?name=test")) and "last 30 days" in text
    office.run("status", "--site", "test")
    assert daemon.status()["commands"]["accepted"] == 3
    assert daemon.output("history").count("was shown") == 2

    daemon.kill()
    wait_for(lambda: "1 gateway down" in office.get("/"))
    assert office.get("/site?name=test").count("temperature was last -9") == 25
    assert "25 open incidents" in office.run("fleet").stdout
    assert office.run("fleet", "--forget", "test").returncode == 0
    with upstream.client("stare/test/status/#", "end") as late:
        late.publish("end", "")
        assert [message.topic for message in wait_for(lambda: late.messages)] == ["end"]


def test_a_gateway_that_does_not_answer_holds_up_no_page(upstream, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.fleet.looks.WAIT_S", 0.01)
    monkeypatch.setattr("agent.fleet.looks.MAX_GATEWAYS", 1)
    monkeypatch.setattr("agent.control.remote.client.HELLO_WAITS_S", (0.5,))
    (tmp_path / "secret").write_text("s" * 32)
    office = Office(tmp_path, upstream, commands={"secret_file": "secret"})
    looks = Looks(load_office(office.file))
    assert "not answered yet" in looks.latest("deaf", 0).problem
    assert "Try again" in looks.latest("other", 0).problem
    wait_for(lambda: "No answer came" in looks.latest("deaf", 0).problem)
