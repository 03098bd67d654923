"""The pages that look back, in Chromium: a device's charts, its month, and the history."""

import json
import math
import random
import re

import pytest
from playwright.sync_api import expect

from support.broker import wait_for
from support.browser import PHONE, box, broken_numbers, overflows
from support.command import run
from support.operated import Operated
from support.plant import AWKWARD, SCRIPT, SITE_FILE

STORE = SITE_FILE + (
    "  z-1: {label: Walk-in, asset: cold-room-1, units: {temperature: °C},"
    " limits: {closed: {must_be: true, for: 1h}}}"
)
HOUR = 12
"""The number of readings in an hour."""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """From 28 May 22:30 to 2 June 00:00 in Berlin, a reading every 5 minutes. Tests only read it.

    On 30 May it is too warm from 02:30 to 03:00. On 31 May it sends nothing from 06:00 to 12:00.
    """
    with Operated(tmp_path_factory.mktemp("store"), STORE) as plant:
        noise = random.Random(1)
        plant.wait(200)
        for n in range(int(97.5 * HOUR)):
            warm = 28 * HOUR <= n < 28.5 * HOUR
            if not 55.5 * HOUR <= n < 61.5 * HOUR:
                plant.report(
                    "z-1",
                    current=round(noise.gauss(3, 0.1), 2),
                    temperature=-4.5 if warm else round(noise.gauss(-19, 0.3), 2),
                    closed=n % 100 != 50,
                )
            plant.wait(300)
        yield plant


@pytest.fixture
def plant(tmp_path):
    with Operated(tmp_path, SITE_FILE) as plant:
        yield plant


def titles(page):
    return page.locator("figcaption b").all_inner_texts()


def chart(page, field):
    return f"#chart-{titles(page).index(field) + 1}"


def hours(page, field, shape):
    """Where a shape begins and ends on a chart of one day."""
    own = chart(page, field)
    whole, part = box(page, f"{own} .base"), box(page, f"{own} {shape}")
    return [24 * (part[side] - whole["left"]) / whole["width"] for side in ("left", "right")]


def test_only_its_incident_quotes_the_usual_range_of_an_anomalous_field(page, serve, plant):
    noise = random.Random(1)
    for level in [*[-19] * 300, *[-15] * 10]:
        plant.report("a", temperature=noise.gauss(level, 0.1), current=noise.gauss(3, 0.1))
        plant.wait(60)
    page.goto(serve(plant.queries).url + "device?name=a")

    tiles = page.locator("#fields .card")
    expect(tiles.filter(has_text="current")).to_contain_text("usually")
    expect(tiles.filter(has_text="temperature")).not_to_contain_text("usually")
    expect(page.locator("main")).to_contain_text(re.compile(r"temperature is -1[45].*usually -19"))


def test_a_day_shows_its_limit_its_incident_and_its_gap_in_local_time(page, serve, store):
    page.goto(serve(store.queries).url + "device?name=z-1&range=day&until=2026-05-30")

    expect(page.locator("h1")).to_have_text("Walk-in")
    expect(page.locator("#about")).to_contain_text("z-1 · cold-room-1")
    own = chart(page, "temperature")
    expect(page.locator(f"{own} .bound")).to_have_text("max -12 °C")
    expect(page.locator(f"{own} figcaption")).to_contain_text("highest -4.5 °C")
    spread, limit, band = (box(page, f"{own} {shape}") for shape in (".spread", ".limit", ".band"))
    assert spread["top"] < limit["top"] < band["top"]
    assert hours(page, "temperature", ".shade")[0] == pytest.approx(2.5, abs=0.1)
    assert page.locator("figure .gaps").count() == 0

    page.click("#later-range")
    expect(page.locator("#period")).to_contain_text("31 May, 00:00 to 1 Jun 2026, 00:00 CEST")
    assert hours(page, "temperature", ".gaps") == pytest.approx([6, 12], abs=0.1)
    for shape in (".line", ".spread", ".band"):
        assert page.locator(f"{own} {shape}").get_attribute("d").count("M") == 2


def test_a_state_is_charted(page, serve, store):
    page.goto(serve(store.queries).url + "device?name=z-1")
    for shown in ("recent", "week"):
        page.click(f"#range-{shown}")
        expect(page.locator("#ranges [aria-current]")).to_have_text(shown)
        own = chart(page, "closed")
        assert page.locator(f"{own} .y").all_text_contents() == ["false", "true"]
        drawn = box(page, f"{own} .line")
        rules = [box(page, f"{own} line >> nth={n}")["top"] for n in (1, 0)]
        assert drawn["right"] == pytest.approx(box(page, f"{own} .base")["right"], abs=2)
        assert page.locator(f"{own} .dots").count() == 0
        expect(page.locator(f"{own} figcaption")).to_contain_text("last changed 1 Jun 2026, 22:25")
        assert [drawn["top"], drawn["bottom"]] == pytest.approx(rules, abs=2)


def test_the_history_leads_to_a_close_up_of_an_incident(page, serve, store):
    page.goto(serve(store.queries).url)
    page.get_by_role("link", name="History").click()
    card = page.locator("#incidents li", has_text="limit broken")
    expect(card).to_contain_text("recovered after 30 min")
    expect(card).to_contain_text("peak -4.5 °C")
    expect(card).to_contain_text("Raised 30 May 2026, 02:30 CEST")
    expect(card).to_contain_text("From 30 May 2026, 02:30 to 03:00 CEST")

    card.locator("a").click()
    expect(page.locator("#ranges [aria-current]")).to_have_text("this incident")
    expect(page.locator("#focus")).to_contain_text("peak -4.5 °C")
    assert titles(page)[0] == "temperature"
    one, other = (box(page, f"#chart-1 .lanes rect >> nth={n}") for n in range(2))
    assert one["left"] < other["right"] and one["bottom"] <= other["top"]
    shade, whole = box(page, "#chart-1 .shade"), box(page, "#chart-1 .base")
    assert shade["width"] > 0.03 * whole["width"]
    assert shade["left"] < whole["left"] + whole["width"] / 2 < shade["right"]


def test_the_history_can_be_narrowed_and_fetched_as_json(page, serve, store):
    url = serve(store.queries).url
    page.goto(url + "history?device=z-1")
    expect(page.locator("#incidents")).to_contain_text("silent")
    page.fill("#until", "2026-05-30")
    page.get_by_role("button").click()
    expect(page.locator("h2").first).to_contain_text("up to 30 May 2026")
    expect(page.locator("#incidents")).not_to_contain_text("silent")

    def kinds(query):
        return {each["kind"] for each in page.request.get(f"{url}api/history?{query}").json()}

    assert kinds("") >= {"limit", "silent"}
    assert kinds("device=z-1&since=2d") == {"silent"}
    assert kinds("device=other") == kinds("offset=200") == set()


def test_a_month_on_paper_has_each_day_against_the_limit(page, serve, store):
    page.goto(serve(store.queries).url + "device?name=z-1")
    page.get_by_role("link", name="Month to print").click()
    page.click("#earlier-month")
    expect(page.locator("h1")).to_have_text("Walk-in, May 2026")
    page.emulate_media(media="print")

    assert titles(page) == ["temperature", "closed"]
    sheet = page.locator("#field-1")
    expect(sheet).to_contain_text("Limit: at most -12 °C (since 28 May 2026, 22:3")
    expect(sheet.locator(".finding")).to_contain_text(
        "On 1 day: outside the limit for 30 min, 1 limit incident."
    )
    days = [row.split("\t") for row in sheet.locator("tbody tr").all_inner_texts()]
    assert len(days) == 31 + 1
    assert days[0] == ["Fri 1", "–", "–", "–", "0", "no readings"]
    assert (days[28][0], *days[28][4:]) == ("Fri 29", "288", "")
    assert days[29][3:] == ["-4.50", "288", "outside the limit for 30 min, 1 limit incident"]
    assert days[30][4:] == ["216", "no readings 06:00–12:00"]
    expect(page.locator("#incidents")).to_contain_text("recovered after 30 min")
    expect(page.locator("#field-2 .finding.warning")).to_contain_text("with no incident")
    expect(page.locator(".signature")).to_be_visible()
    assert page.locator("nav:visible").count() == 0


def test_every_page_fits_a_phone_and_refuses_a_bad_query(page, serve, store):
    url = serve(store.queries).url
    page.set_viewport_size(PHONE)
    for path in ("device?name=z-1&range=month", "month?name=z-1&month=2026-05", "history"):
        assert page.goto(url + path).ok
        assert not overflows(page)
        assert broken_numbers(page) == []
    answers = {
        "device?name=nobody": 404,
        "device?incident=nothing": 404,
        "month?name=nobody": 404,
        "device?name=z-1&until=yesterday": 400,
        "month?name=z-1&month=0001-01": 400,
        "api/history?since=soon": 400,
        "api/history?offset=-1": 400,
        "device?name=z-1&range=month&until=1970-01-01&page=²": 200,
        "month?name=z-1&month=9998-12&page=99": 200,
        "history?page=99999999&until=9998-12-31": 200,
    }
    assert {path: page.request.get(url + path).status for path in answers} == answers


def test_a_limited_field_is_charted_first_with_its_unbroken_limit(page, serve, plant):
    for n in range(5):
        plant.report("plc", **{f"tag {i:02}": i + n for i in range(20)}, temperature=-19 + n / 10)
        plant.wait(60)
    page.goto(serve(plant.queries).url + "device?name=plc")

    expect(page.locator("#chart-1 b")).to_have_text("temperature")
    limit, line, frame = (box(page, f"#chart-1 {part}") for part in (".limit", ".line", "> svg"))
    assert frame["top"] < limit["top"] < line["top"]
    page.locator("#fields").get_by_role("link", name="tag 19").click()
    expect(page.locator("figure:target b")).to_have_text("tag 19")


def test_after_relearn_the_distance_is_gone_and_the_old_baseline_stays(page, serve, plant):
    def report(level, minutes):
        for n in range(minutes):
            plant.report("freezer-1", temperature=level + math.sin(n * n))
            plant.wait(60)

    report(-60, 240)
    page.goto(serve(plant.queries).url + "device?name=freezer-1")
    assert titles(page) == ["temperature", "How unusual"]
    assert box(page, "#chart-1 .band")["right"] >= box(page, "#chart-1 .line")["right"]
    expect(page.locator("#learning")).to_contain_text(re.compile("Knows ranges.*pattern in . days"))

    plant.relearn("freezer-1")
    report(-20, 5)
    page.reload()
    assert titles(page) == ["temperature"]
    expect(page.locator("#learning")).to_have_text(
        "Its limits apply while it learns what is normal."
    )

    report(-20, 240)
    page.click("#range-day")
    expect(page.locator("#ranges [aria-current]")).to_have_text("day")
    before, after = map(int, re.findall(r"M\d+ (\d+)", page.get_attribute("#chart-1 .band", "d")))
    assert after < 300 < 700 < before


def test_the_charts_follow_a_slow_clock(page, serve, plant):
    for n in range(60):
        plant.report("slow", temperature=-19 - n % 3, time=plant.now.utc_s - 5 * 86_400)
        plant.wait(60)
    page.goto(serve(plant.queries).url + "device?name=slow&range=day")
    expect(page.locator("#about")).to_contain_text("its clock is wrong")
    expect(page.locator("#chart-1 figcaption")).to_contain_text("lowest -21")


def test_a_doors_quiet_hours_are_no_gap_but_a_week_without_a_word_is(page, serve, tmp_path, stack):
    plant = stack.enter_context(Operated(tmp_path, SITE_FILE.partition("devices:")[0]))

    def use(days):
        for closed, wait_s in [(False, 60), (True, 5 * 3600), (False, 60), (True, 68_280)] * days:
            plant.report("door", closed=closed)
            plant.wait(wait_s)

    plant.wait(4 * 86_400)
    use(days=4)
    plant.wait(7 * 86_400)
    use(days=2)
    url = serve(plant.queries).url
    page.goto(url + "device?name=door&range=day")
    assert page.get_attribute("#chart-1 .line", "d").count("M") == 1
    assert page.locator("figure .gaps").count() == 0

    page.goto(url + "month?name=door")
    remarks = [row.split("\t")[-1] for row in page.locator("#field-1 tbody tr").all_inner_texts()]
    assert remarks[1:4] == [""] * 3
    assert remarks[9:11] == ["no readings"] * 2


def test_a_tag_that_keeps_its_value_has_gaps_only_where_its_plc_has(page, serve, plant):
    for minute in range(0, 1440, 5):
        tags = [{"name": "speed", "value": minute}]
        if minute % 600 == 0:
            tags.append({"name": "level", "value": minute})
        if not 720 <= minute < 1080:
            plant.report("plc", tags=tags)
        plant.wait(300)
    page.goto(serve(plant.queries).url + "device?name=plc&range=day")
    assert hours(page, "level", ".gaps") == pytest.approx([12.3, 18], abs=0.3)


def test_a_silence_is_shaded_after_the_last_reading(page, serve, plant):
    plant.run(["gone", "here"], 120)
    plant.run(["here"], 60)
    page.goto(serve(plant.queries).url + "device?name=gone")

    line, gap = (box(page, f"#chart-1 {part}") for part in (".line", ".gaps"))
    assert gap["width"] / line["width"] == pytest.approx(60 / 120, abs=0.05)


def test_an_outage_of_all_devices_has_a_page(page, serve, plant):
    plant.run(["freezer-1", "freezer-2", "freezer-3"], 30)
    plant.run([], 60)
    page.goto(serve(plant.queries).url)
    assert page.locator("tbody .badge").all_inner_texts() == ["unheard"] * 3

    page.locator("#incidents a").click()
    expect(page.locator("#device #incidents")).to_contain_text("all 3 devices have gone quiet")


def test_names_stay_text(page, serve, plant):
    plant.run(AWKWARD, 2, warm=AWKWARD)
    plant.report(SCRIPT, **{SCRIPT: 1})
    plant.wait(60)
    plant.mute(SCRIPT, 600, SCRIPT)
    plant.problems = [SCRIPT]
    url = serve(plant.queries).url

    for name, further in ((SCRIPT, "Month to print"), (AWKWARD[3], "Its history")):
        page.goto(url)
        assert sorted(page.locator("tbody th").all_inner_texts()) == sorted(AWKWARD)
        page.locator("tbody").get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        assert page.locator("main script, main img").count() == 0
        page.get_by_role("link", name=further).click()
        expect(page.locator("h1 a")).to_have_text(name)
        expect(page.locator("#incidents")).to_contain_text(f"{name}: temperature is")
        assert page.locator("main script, main img").count() == 0


def test_the_daemon_remembers_after_a_restart_and_notices_its_broker(
    page, agent, local, upstream, sensors
):
    gateway = agent(upstream, devices={"*": {"limits": {"temperature": {"max": -12}}}}).start()
    gateway.feed(sensors, "freezer-1", [{"temperature": t} for t in (-19, 30, 34.5)])
    done = run("ack", "freezer-1", "--note", "door was open", "--config", gateway.site_file)
    assert done.returncode == 0, done.stderr
    gateway.feed(sensors, "freezer-1", [{"temperature": -19.5}])
    gateway.until(lambda status: not status["incidents"])
    gateway.stop()
    gateway.start()

    page.goto(f"{gateway.url}/device?name=freezer-1")
    expect(page.locator("#earlier")).to_contain_text(
        re.compile("recovered.*34.5.*door was open", re.S)
    )
    expect(page.locator("#chart-1 figcaption")).to_contain_text("highest 34.5")
    page.goto(f"{gateway.url}/history")
    expect(page.locator("#commands")).to_contain_text("ack")
    assert json.loads(page.request.get(f"{gateway.url}/api/history").text())[0]["peak"] == 34.5

    local.stop()
    wait_for(lambda: not gateway.status()["local"]["connected"])
    page.goto(gateway.url)
    expect(page.locator("h1.bad")).to_have_text("No device is being heard")
    expect(page.locator("tbody .badge")).to_have_text("unheard")
