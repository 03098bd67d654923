"""The page of all gateways, in a real browser at a phone's size."""

import json
from contextlib import closing
from datetime import UTC

from playwright.sync_api import expect

from agent.config.display import Http
from agent.fleet.roster import Roster
from agent.fleet.routes import fleet_routes
from agent.fleet.views import FleetView
from agent.model.events import utc
from agent.system.clock import now
from agent.web.http_server import HttpServer
from support.broker import free_port
from support.office import brief, status, will

MARKUP = "<script>alert(1)</script>" + "x" * 200


def test_every_gateway_and_incident_can_be_reached_on_a_phone(page):
    roster, connected = Roster("stare/{site}/status"), [True]
    incidents = [brief(number, summary=MARKUP) for number in range(20)]
    messages = [status(f"site-{number}") for number in range(60)]
    messages += [will("Kühlhaus"), status("a&b=<i>", incidents=incidents, open_incidents=25)]
    for message in messages:
        topic = roster.topic(message["site"])
        roster.update(topic, json.dumps(message).encode(), now(), retained=False)

    def view():
        keys = {"broker": "b:1883", "connected": connected[0], "problems": []}
        return FleetView(time=utc(now().utc_s), gateways=roster.views(now()), **keys)

    listen = f"127.0.0.1:{free_port()}"
    with closing(HttpServer(Http(listen=listen), fleet_routes(view, UTC, now()))):
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto(f"http://{listen}/")
        cards, names = page.locator("#gateways > li"), page.locator("#gateways b")
        expect(page.locator("h1")).to_have_text("1 gateway down, 25 open incidents")
        assert names.all_inner_texts()[:3] == ["Kühlhaus", "a&b=<i>", "site-0"]
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.get_by_text("and 22 more").click()
        expect(page.get_by_text(MARKUP)).to_have_count(20)
        expect(cards).to_contain_text("and 5 more")
        page.click("#show-all")
        page.click("#next")
        expect(names.last).to_have_text("site-59")
        page.fill("[name=q]", "kuhl")
        page.press("[name=q]", "Enter")
        expect(names).to_have_text(["Kühlhaus"])

        connected[0] = False
        page.goto(f"http://{listen}/")
        expect(page.locator("h1")).to_have_text("The broker cannot be reached")
        expect(page.locator("#gateways .ok")).to_have_count(0)
