"""`replay --report`, in Chromium."""

import csv
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from agent.model.views import Row
from agent.replay.report import page as report_module
from agent.replay.report.page import Report, day_bars
from support.browser import PHONE, box, overflows
from support.command import run
from support.plant import GERMAN, SCRIPT, START_S, Plant


def show(page, tmp_path, report):
    path = tmp_path / "report.html"
    path.write_text(report.html(), "utf-8")
    page.goto(path.as_uri())
    return path.stat().st_size


def recorded(title="plant.csv"):
    report = Report(title, UTC)
    plant = Plant(listener=report)
    report.watch(plant.engine.bands, plant.engine.detail)
    return report, plant


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """Ten days with a fault of half an hour, a counter, and a device with too few readings."""
    folder, noise = tmp_path_factory.mktemp("report"), random.Random(1)
    start, litres = datetime(2026, 3, 1, tzinfo=UTC), 0
    with (folder / "<b>.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["time", "device", "temperature", "<img src=x>", "litres"])
        for n in range(10 * 288):
            time = (start + timedelta(minutes=5 * n)).isoformat()
            temperature = noise.gauss(-19 + 15 * (2000 <= n < 2006), 0.2)
            litres += noise.randint(5, 15)
            table.writerow([time, GERMAN, temperature, noise.gauss(5, 1), litres])
            if n >= 10 * 288 - 20:
                table.writerow([time, SCRIPT, temperature, "", ""])
    path = folder / "report.html"
    result = run("replay", folder / "<b>.csv", "--report", path, "--timezone", "Asia/Tokyo")
    assert result.returncode == 0, result.stderr
    return path.as_uri(), " ".join(result.stdout.split())


def test_the_command_writes_one_page_that_needs_nothing_else(page, replayed):
    page.goto(replayed[0])

    assert page.requests == [replayed[0]]
    assert page.locator("script, img").count() == 0
    assert "Replay of <b>.csv" in page.inner_text("header")
    assert page.inner_text("h1") == "1 incident would have opened"
    assert f"{GERMAN}: temperature" in page.inner_text("#incidents")
    assert page.locator("#devices tbody th").all_inner_texts() == [GERMAN, SCRIPT]
    assert "never judged" in page.inner_text("#device-2 h2")
    assert page.locator("#device-2 svg .shade").count() == 0
    page.set_viewport_size(PHONE)
    assert not overflows(page)


def test_a_short_fault_in_a_long_file_has_a_close_up_in_local_time(page, replayed):
    page.goto(replayed[0])

    whole, shade, line, band = (
        box(page, f"#close-up-1-1 {shape}") for shape in (".base", ".shade", ".line", ".band")
    )
    assert shade["width"] > 0.05 * whole["width"]
    assert whole["left"] < shade["left"] < shade["right"] < whole["right"]
    assert line["width"] == pytest.approx(whole["width"], rel=0.03)
    assert line["top"] < band["top"]
    assert "08:00" in page.locator("#close-up-1-1 .x").all_text_contents()
    assert "1 Mar, 09:00 to 11 Mar 2026, 08:55 JST" in page.inner_text("#totals")
    assert page.locator("#incident-bars title").all_text_contents() == ["8 Mar 2026: 1 incident"]
    assert "UTC" not in page.inner_text("#incidents")


def test_durations_and_totals_are_those_of_the_terminal(page, replayed):
    page.goto(replayed[0])

    alerts = re.search(r"([\d,]+) alerts", page.inner_text("#totals"))
    days = page.locator("#alert-bars title").all_text_contents()
    assert f"{sum(int(re.search(r': (.+) ', day)[1]) for day in days):,}" == alerts[1]
    assert f" {alerts[0]}" in replayed[1]
    assert re.fullmatch("recovered after .+", page.inner_text(".outcome"))
    assert page.inner_text(".outcome") in replayed[1]


def test_a_counter_is_charted_to_the_end(page, replayed):
    page.goto(replayed[0])
    titles = page.locator("#device-1 figcaption b").all_inner_texts()

    for field in ("litres", "litres per hour"):
        own = f"#chart-1-{titles.index(field) + 1}"
        ends = [box(page, f"{own} {shape}")["right"] for shape in (".line", ".base")]
        assert ends[0] == pytest.approx(ends[1], abs=3)


def test_a_door_is_steps_a_warming_room_is_no_counter_and_an_open_fault_has_its_peak(page):
    report, plant = recorded()
    for n in range(60):
        plant.report("room", temperature=-30 + n / 2 if n < 55 else -9)
        if n in (0, 1, 2, 3, 4, 40):
            plant.report("door", open=n % 2 == 1)
        plant.wait(60)
    for event in plant.events:
        report.add_event(event)
    page.set_content(report.html(units={"room": {"temperature": "°C"}}))

    assert page.locator("#device-1 figcaption").all_inner_texts() == [
        "temperature lowest -30 °C, highest -3 °C"
    ]
    assert "peak -3" in page.inner_text("#incidents .figures")
    assert "last changed 28 May 2026, 20:30 UTC" in page.inner_text("#device-2 figcaption")
    assert page.locator("#device-2 figure :is(.dots, .gaps)").count() == 0
    assert box(page, "#device-2 figure .line")["width"] == pytest.approx(
        box(page, "#device-2 .base")["width"], abs=2
    )


def test_printing_keeps_every_incident_and_the_legend(page, tmp_path):
    report, plant = recorded()
    names = [f"freezer-{n}" for n in range(12)]
    plant.run(names, 2, warm=names)
    for event in plant.events:
        report.add_event(event)
    show(page, tmp_path, report)
    page.emulate_media(media="print")

    assert page.locator("#incidents .notice:visible").count() == 12
    # Printing drops backgrounds, and keeps drawings.
    swatch = page.locator("#incidents .legend path.shade")
    assert swatch.is_visible()
    assert swatch.evaluate("shape => getComputedStyle(shape).fill").startswith("rgba(240")


def test_many_rows_stay_small_and_keep_their_spikes(page, tmp_path):
    (report, _), noise = recorded(), random.Random(2)
    spikes = {3702: 100.0, 22_501: -100.0}
    for seq in range(30_000):
        values = {"level": spikes.get(seq) or noise.random()}
        report.scored(Row("tank", seq, START_S + seq, values, None, None, False, ()))

    assert show(page, tmp_path, report) < 50_000
    assert "lowest -100, highest 100" in page.inner_text("figure.field")
    path = page.locator("figure.field .line")
    places = path.evaluate("""line => {
        const [x, y, ...steps] = line.getAttribute("d").match(/-?\\d+/g).map(Number);
        const points = [[x, y]];
        for (let n = 0; n < steps.length; n += 2)
            points.push([points.at(-1)[0] + steps[n], points.at(-1)[1] + steps[n + 1]]);
        return points;
    }""")
    assert [(x, y < 500) for x, y in places if abs(y - 500) > 400] == [(123, True), (750, False)]


def test_a_thousand_devices_stay_small_and_the_faulty_one_leads(page, tmp_path):
    report, plant = recorded()
    names = [f"freezer-{n}" for n in range(1000)]
    plant.run(names, 2, warm=["freezer-777"])
    for event in plant.events:
        report.add_event(event)

    assert show(page, tmp_path, report) < 500_000
    assert page.inner_text("#device-1 h2").startswith("freezer-777")
    assert page.locator("#devices tbody tr").count() == 1000
    assert "most unusual are charted" in page.inner_text("#devices h2")


def test_there_is_no_all_clear_while_a_device_was_never_judged(page, tmp_path):
    report, plant = recorded()

    def verdict():
        show(page, tmp_path, report)
        return page.get_attribute("h1", "class"), page.inner_text("h1")

    plant.run(["freezer-1"], 20)
    assert verdict() == ("warning", "No incidents, but no device was judged")
    plant.run(["freezer-1"], 120)
    assert verdict() == ("good", "Nothing would have woken you")
    plant.run(["freezer-1", "freezer-2"], 20)
    assert verdict() == ("warning", "No incidents, but 1 of 2 devices could not be judged")


def test_what_does_not_fit_is_counted(monkeypatch):
    monkeypatch.setattr(report_module, "MAX_DEVICES", 3)
    monkeypatch.setattr(report_module, "MAX_INCIDENTS", 8)
    report, plant = recorded()
    names = [f"freezer-{n}" for n in range(10)]
    plant.run(names, 2, warm=names)
    for event in plant.events:
        report.add_event(event)

    html = report.html()
    assert "10 incidents would have opened" in html
    assert "lists all 10" in html
    assert "14 readings were judged" in html


def test_long_recordings_share_bars_and_lose_no_count():
    counts = Counter({day: day % 5 for day in range(20_000, 21_000)})
    days = day_bars(counts, list(counts))
    assert len(days.bars) <= 120
    assert sum(bar.count for bar in days.bars) == counts.total()
