"""The status page, and how it renews itself, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from agent.model.status import LinkStatus, NotifyStatus
from support.broker import wait_for
from support.browser import PHONE, broken_numbers, overflows
from support.operated import Operated
from support.plant import AWKWARD, GERMAN, SITE_FILE, Plant


def names(page):
    return page.locator("tbody th a").all_inner_texts()


def open_live(page, url):
    """Open a page in the `paused` tab, and count in `timers` the timers that it sets."""
    page.goto(url)
    page.evaluate("""() => {
        const setTimer = setTimeout;
        window.timers = 0;
        window.setTimeout = (...timer) => (timers++, setTimer(...timer));
    }""")


def refresh(page):
    """Let the page's own timer fire, and wait until it has set the next one."""
    timers = page.evaluate("timers")
    page.clock.run_for(3000)
    wait_for(lambda: page.evaluate("timers") > timers, "the page to refresh")


def test_incidents_come_first_then_the_gateway_then_the_devices(page, serve):
    named = "  z-1: {label: Walk-in, asset: cold-room-1, units: {temperature: °C}}"
    plant = Plant(SITE_FILE + named)
    plant.run(["freezer-1", "z-1"], 5)
    plant.run(["freezer-1", "z-1"], 3, warm=["z-1"])
    plant.publish(b"{broken")
    server = serve(plant)
    page.goto(server.url)

    expect(page.locator("h1")).to_have_text("1 open incident")
    expect(page.locator("#clock")).to_have_text("22:34:40 CEST")
    expect(page.locator("#incidents h3")).to_have_text(
        "critical Walk-in limit broken · cold-room-1"
    )
    expect(page.locator("#gateway")).to_contain_text("mqtt.example.com:8883")
    expect(page.locator("#gateway")).to_contain_text("1 not JSON")
    tops = [page.locator(part).bounding_box()["y"] for part in ("#incidents", "#gateway", "#list")]
    assert tops == sorted(tops)
    assert names(page) == ["Walk-in", "freezer-1"]
    value = plant.detail("z-1").view.values["temperature"]
    expect(page.locator("tbody tr").first).to_contain_text(f"temperature {value:g} °C")
    assert all(url.startswith(server.url) for url in page.requests)


def test_a_growing_fault_shows_its_value_now_and_its_peak(page, serve):
    plant = Plant(SITE_FILE + "    units: {temperature: °C}")
    for temperature in (-19, -9, 34.5, 32):
        plant.report("freezer-1", temperature=temperature)
        plant.wait(60)
    page.goto(serve(plant).url)

    expect(page.locator(".figures")).to_have_text("temperature now 32 °C peak 34.5 °C")
    expect(page.locator("#incidents")).to_contain_text(re.compile("Raised today 22:27: “.* is -9"))

    plant.wait(2 * 86_400)
    page.reload()
    expect(page.locator(".figures")).to_have_text("temperature last 32 °C peak 34.5 °C")


def test_a_dead_probe_is_marked_stale_with_its_age(page, serve):
    plant = Plant()
    plant.run(["freezer-1"], 60)
    for n in range(119):
        plant.report("freezer-1", temperature=-19 + n % 7 / 10)
        plant.wait(60)
    page.goto(serve(plant).url)

    values = page.locator(".values > span")
    expect(values.filter(has_text="current")).to_contain_text("stale, 2 h old")
    expect(values.filter(has_text="temperature")).not_to_contain_text("stale")


def test_every_mute_can_be_reached_with_what_it_withholds(page, serve, tmp_path, stack):
    plant, freezers = stack.enter_context(Operated(tmp_path)), [f"freezer-{n}" for n in range(8)]
    plant.run(freezers, 3)
    plant.output("mute", "freezer-*", "--for", "2h", "--reason", "new door seal")
    plant.run(freezers, 3, warm=freezers)
    page.goto(serve(plant.queries).url)

    expect(page.locator("h1.warning")).to_have_text("No open incidents, but 8 faults are muted")
    page.get_by_role("link", name="Show all 8 muted").click()
    expect(page.locator("#mutes h3 a")).to_have_text(freezers)
    card = page.locator("#mutes li").last
    expect(card).to_contain_text("until 29 May 2026, 00:29 CEST · new door seal")
    facts = "Withheld: .*limit of -12.*for 3 min.*peak -.*Since 28 May 2026, 22:29 CEST"
    expect(card).to_contain_text(re.compile(facts, re.S))

    plant.output("mute", "freezer-7", "--for", "1s")
    plant.run(freezers, 1, warm=freezers)
    plant.output("ack", "freezer-7", "--by", "Ana", "--note", "on my way")
    page.get_by_role("link", name="Now").click()
    expect(page.locator("#incidents .note")).to_contain_text("22:33 CEST by Ana: on my way")


def test_a_value_outside_its_limit_is_marked_while_for_counts(page, serve):
    plant = Plant(SITE_FILE.replace("max: -12", "max: -12, for: 1h"))
    plant.run(["a", "b"], 2, warm=["b"])
    page.goto(serve(plant).url)

    expect(page.locator("h1.warning")).to_contain_text("but 1 value is outside a limit")
    assert names(page) == ["b", "a"]
    expect(page.locator(".badge.warning")).to_have_text(["outside a limit", "outside its limit"])


def test_notification_trouble_is_shown(page, serve):
    plant = Plant()
    page.goto(serve(plant).url)
    expect(page.locator("#notify .figure")).to_have_text("Off")

    plant.notify = [NotifyStatus("a", 3, 1, 0, "503"), NotifyStatus("b", 0, 4, 0, None)]
    page.reload()
    expect(page.locator("#notify")).to_have_text("Notifications 1 of 2 failing 5 sent, 3 waiting")


def test_heard_is_the_arrival_whatever_the_sensors_clock_says(page, serve):
    plant = Plant(SITE_FILE.replace('"{name}"', '"{name}"\n    time: time'))
    for _ in range(3):
        plant.report("freezer-1", temperature=-19, time=plant.now.utc_s - 5 * 86_400)
        plant.wait(60)
    page.goto(serve(plant).url)
    expect(page.locator("tbody td").last).to_have_text("1 min ago")


def test_a_search_ignores_accents_and_finds_labels_and_assets(page, serve):
    plant = Plant(SITE_FILE + "  z-1: {label: Fryserum Ø, asset: Hall 2}")
    plant.run([*AWKWARD, "z-1"], 1)
    page.goto(serve(plant).url)
    searches = {"kuhl": GERMAN, "hall o": "Fryserum Ø", "nord KUEHL": GERMAN, "<img": AWKWARD[2]}
    for typed, found in searches.items():
        page.get_by_role("searchbox").fill(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert names(page) == [found]
        expect(page.get_by_role("searchbox")).to_have_value(typed)


def test_a_phone_shows_whole_numbers_and_nothing_wider_than_itself(page, serve):
    plant, long = Plant(), "W" * 128
    plant.upstream = LinkStatus(address=f"{'x' * 60}:1", connected=False, problem=long, connects=0)
    for length in range(14, 40, 2):
        plant.report(f"meter-{length}", temperature=-1.2345, **{"w" * length: 123456789})
    plant.report(long, **{long: 1e12})
    plant.wait(60)
    page.set_viewport_size(PHONE)
    page.goto(serve(plant).url)

    expect(page.locator("#troubles")).to_contain_text(long)
    expect(page.get_by_role("searchbox")).to_be_in_viewport()
    assert not overflows(page)
    assert broken_numbers(page) == []


def test_the_focus_and_a_click_outlast_a_renewal(paused, serve):
    page = paused
    plant, freezers = Plant(), ["freezer-1", "freezer-2", "freezer-3"]
    plant.run(freezers, 2, warm=["freezer-1"])
    open_live(page, serve(plant).url)
    link = page.locator("#incidents a")
    link.focus()

    plant.run(freezers, 2, warm=["freezer-1"])
    refresh(page)
    expect(page.locator(".outcome")).to_have_text("open for 4 min")
    expect(link).to_be_focused()

    page.locator("tbody a", has_text="freezer-3").focus()
    plant.run(freezers, 2, warm=["freezer-1", "freezer-3"])
    refresh(page)
    assert names(page) == ["freezer-1", "freezer-3", "freezer-2"]
    page.keyboard.press("Tab")
    expect(page.locator("tbody a", has_text="freezer-2")).to_be_focused()

    page.locator("#state-incident").hover()
    page.mouse.down()
    plant.run(freezers, 2, warm=freezers)
    refresh(page)
    page.mouse.up()
    expect(page).to_have_url(re.compile("state=incident"))


def test_it_refreshes_by_itself_and_says_when_it_cannot(paused, serve):
    page = paused
    plant = Plant()
    server = serve(plant)
    open_live(page, server.url)
    expect(page.locator("h1")).to_have_text("Waiting for the first reading")
    page.get_by_role("searchbox").fill("half typed")

    plant.run(["freezer-1"], 2, warm=["freezer-1"])
    refresh(page)
    expect(page.locator("h1")).to_have_text("1 open incident")
    expect(page).to_have_title("1 open incident · cold-store")
    expect(page.get_by_role("searchbox")).to_have_value("half typed")

    server.close()
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")

    serve(plant, server.port)
    refresh(page)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_forgotten_selection_does_not_freeze_the_page(paused, serve):
    page = paused
    plant = Plant()
    open_live(page, serve(plant).url)
    page.locator("h1").select_text()
    plant.run(["freezer-1"], 2, warm=["freezer-1"])

    for _ in range(8):
        refresh(page)
    expect(page.locator("h1")).to_have_text("1 open incident")


def test_a_refresh_keeps_the_readers_place(paused, serve):
    page = paused
    plant = Plant()
    freezers = [f"freezer-{n}" for n in range(60)]
    plant.run(freezers, 2)
    open_live(page, serve(plant).url)
    assert names(page) == freezers
    row = page.locator("tr", has_text="freezer-30")
    row.scroll_into_view_if_needed()
    before = row.bounding_box()["y"]

    plant.run(freezers, 2, warm=freezers[-3:])
    refresh(page)
    expect(page.locator("h1")).to_have_text("3 open incidents")
    assert row.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_many_devices_can_be_paged_and_searched_and_every_incident_reached(page, serve):
    plant, freezers = Plant(), [f"freezer-{n:04}" for n in range(250)]
    plant.run(freezers, 1, warm=set(freezers[-130:]))
    server = serve(plant)
    reply = page.goto(server.url)

    assert len(reply.body()) < 100_000
    expect(page.locator("h1")).to_have_text("130 open incidents")
    assert names(page)[0] == "freezer-0120"
    page.click("#next")
    expect(page.locator(".pager")).to_contain_text("Page 2 of 3")
    pages = "".join(page.request.get(f"{server.url}?page={n}").text() for n in range(1, 4))
    assert len(set(re.findall(r">(freezer-\d+)</a>", pages))) == 250

    page.locator("a", has_text="Show all 130").click()
    expect(page.locator("#incidents li")).to_have_count(100)
    reached = page.locator("#incidents a").all_inner_texts()
    page.click("#next")
    expect(page.locator("#incidents li")).to_have_count(30)
    assert sorted(reached + page.locator("#incidents a").all_inner_texts()) == freezers[-130:]
    page.goto(server.url)
    page.fill("input", "ZER-011")
    page.keyboard.press("Enter")
    expect(page.locator("tbody th a")).to_have_text([f"freezer-011{n}" for n in range(10)])
