"""The status page and the device pages, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from agent.model.status import LinkStatus
from support.broker import wait_for
from support.plant import AWKWARD, GERMAN, SCRIPT, Plant

PHONE = {"width": 360, "height": 700}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def store():
    """Calibrated freezers, of which one has been too warm for ten minutes. Tests only read it."""
    plant = Plant()
    plant.run(["freezer-1", GERMAN], 260)
    plant.run(["freezer-1", GERMAN, "newcomer"], 30)
    plant.run(["freezer-1", GERMAN, "newcomer"], 10, warm=[GERMAN])
    plant.publish(b"{broken")
    return plant


@pytest.fixture(scope="module")
def crowd():
    plant = Plant()
    names = [f"freezer-{n:04}" for n in range(1000)]
    plant.run(names, 2, warm=set(names[-30:]))
    return plant


def names(page):
    return page.locator("tbody th").all_inner_texts()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def open_live(page, url):
    """With a clock that moves only when `refresh` turns it."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)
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


def test_incidents_come_first_then_the_gateway_then_the_devices(page, serve, store):
    server = serve(store)
    page.goto(server.url)

    expect(page.locator("h1")).to_have_text(re.compile(r"\d open incident"))
    expect(page.locator("#incidents")).to_contain_text("above its limit of -12")
    expect(page.locator("#gateway")).to_contain_text("mqtt.example.com:8883")
    expect(page.locator("#gateway")).to_contain_text("1 not JSON")
    tops = [page.locator(part).bounding_box()["y"] for part in ("#incidents", "#gateway", "#list")]
    assert tops == sorted(tops)
    assert names(page) == [GERMAN, "newcomer", "freezer-1"]
    newcomer = page.locator("tr", has_text="newcomer")
    expect(newcomer).to_contain_text("calibrating 40%")
    expect(newcomer).to_contain_text(f"{store.detail('newcomer').view.values['temperature']:g}")
    assert all(url.startswith(server.url) for url in page.requests)


def test_a_device_page_shows_why(page, serve, store):
    page.goto(serve(store).url)
    page.locator("#incidents a").first.click()

    expect(page.locator("h1")).to_have_text(GERMAN)
    titles = page.locator("figcaption b").all_inner_texts()
    assert titles == ["How unusual", "temperature", "current"]

    def box(figure, part):
        return page.locator(f"#chart-{figure} {part}").evaluate(
            "part => part.getBoundingClientRect().toJSON()"
        )

    assert box(1, ".line")["top"] < box(1, ".threshold")["top"] < box(1, ".line")["bottom"]
    assert page.locator("#chart-1 .outliers").count() == 1
    line, band, shade, limit = (box(2, part) for part in (".line", ".band", ".shade", ".threshold"))
    assert line["top"] < limit["top"] < band["top"] < band["bottom"]
    assert shade["right"] >= line["right"]
    shown = len(store.detail(GERMAN).rows)
    assert shade["width"] / line["width"] == pytest.approx(10 / shown, abs=0.015)


def test_a_silence_is_shaded_after_the_last_reading(page, serve):
    plant = Plant()
    plant.run(["gone", "here"], 120)
    plant.run(["here"], 60)
    page.goto(serve(plant).url + "device?name=gone")

    expect(page.locator("#incidents")).to_contain_text("has sent nothing")
    line, shade = (page.locator(f"#chart-2 {part}").bounding_box() for part in (".line", ".shade"))
    assert shade["width"] / line["width"] == pytest.approx(60 / 120, abs=0.1)


def test_names_stay_text(page, serve):
    plant = Plant()
    plant.run(AWKWARD, 2, warm=AWKWARD)
    plant.report(SCRIPT, **{SCRIPT: 1})
    plant.wait(60)
    plant.problems = [SCRIPT]
    server = serve(plant)

    for name in AWKWARD[:4]:
        page.goto(server.url)
        assert sorted(names(page)) == sorted(AWKWARD)
        page.locator("tbody").get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator("#incidents")).to_contain_text(f"{name}: temperature is")
        assert page.locator("main script, main img").count() == 0
    page.goto(server.url)
    page.get_by_role("searchbox").fill(AWKWARD[2])
    page.keyboard.press("Enter")
    expect(page.locator("tbody th")).to_have_text([AWKWARD[2]])
    expect(page.get_by_role("searchbox")).to_have_value(AWKWARD[2])


def test_nothing_is_wider_than_a_phone(page, serve):
    plant = Plant()
    long = "W" * 128
    plant.upstream = LinkStatus(address=f"{'x' * 60}:1", connected=False, problem=long, connects=0)
    for n in range(120):
        plant.report(long, temperature=-1, **{long: 1e12 + n % 7, "tiny": 1e-9 * (n % 5)})
        plant.wait(60)
    server = serve(plant)
    page.set_viewport_size(PHONE)

    for path in ("", f"device?name={long}"):
        page.goto(server.url + path)
        expect(page.locator("#troubles")).to_contain_text(long)
        assert not overflows(page)


def test_it_refreshes_by_itself_and_says_when_it_cannot(page, serve):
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


def test_a_forgotten_selection_does_not_freeze_the_page(page, serve):
    plant = Plant()
    open_live(page, serve(plant).url)
    page.locator("h1").select_text()
    plant.run(["freezer-1"], 2, warm=["freezer-1"])

    for _ in range(8):
        refresh(page)
    expect(page.locator("h1")).to_have_text("1 open incident")


def test_a_refresh_keeps_the_readers_place(page, serve):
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


def test_a_thousand_devices_can_be_paged_filtered_and_searched(page, serve, crowd):
    server = serve(crowd)
    reply = page.goto(server.url)

    assert len(reply.body()) < 100_000
    expect(page.locator("h1")).to_have_text("30 open incidents")
    assert names(page)[0] == "freezer-0970"
    page.click("#next")
    expect(page.locator(".pager")).to_contain_text("Page 2 of 10")
    pages = "".join(page.request.get(f"{server.url}?page={n}").text() for n in range(1, 11))
    assert len(set(re.findall(r">(freezer-\d+)</a>", pages))) == 1000

    page.locator("a", has_text="24 more").click()
    expect(page.locator("tbody tr", has_text="above its limit")).to_have_count(30)
    page.goto(server.url)
    page.fill("input", "ZER-051")
    page.keyboard.press("Enter")
    expect(page.locator("tbody th")).to_have_text([f"freezer-051{n}" for n in range(10)])


def test_an_unknown_device_says_so(page, serve, store):
    assert page.goto(serve(store).url + "device?name=nobody").status == 404
    expect(page.locator("h1")).to_have_text("No such device")
