"""`replay --report`, in Chromium."""

import csv
import random
import re
from datetime import UTC, datetime

import pytest

from agent.model.views import Row
from agent.render import report as report_module
from agent.render.report import Report
from support.command import run
from support.plant import GERMAN, SCRIPT, START_S, Plant


def show(page, tmp_path, report):
    path = tmp_path / "report.html"
    path.write_text(report.html(), "utf-8")
    page.goto(path.as_uri())
    return path.stat().st_size


def recorded(title="plant.csv"):
    report = Report(title)
    plant = Plant(listener=report)
    report.watch(plant.engine.bands)
    return report, plant


def test_the_command_writes_one_page_that_needs_nothing_else(page, tmp_path):
    noise = random.Random(1)
    midnight_s = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
    with (tmp_path / "<b>.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["time", "device", "temperature", "<img src=x>"])
        for n in range(3 * 288):
            time = datetime.fromtimestamp(midnight_s + 300 * n, UTC).isoformat()
            for device in (SCRIPT, GERMAN):
                fault = 15 * (device == GERMAN and 700 <= n < 730)
                table.writerow([time, device, noise.gauss(-19 + fault, 0.2), noise.gauss(5, 1)])
    path = tmp_path / "report.html"

    result = run("replay", tmp_path / "<b>.csv", "--report", path, "--jsonl")
    assert result.returncode == 0, result.stderr
    page.goto(path.as_uri())

    assert page.requests == [path.as_uri()]
    assert page.locator("script, img").count() == 0
    assert "Replay of <b>.csv" in page.inner_text("header")
    assert page.inner_text("h1") == "1 incident would have woken you"
    assert f"{GERMAN}: temperature" in page.inner_text("#incidents")
    assert page.locator("#incident-bars title").all_text_contents() == ["3 Mar 2026: 1 incident"]
    assert "0.33 a day on average" in page.inner_text("#incident-bars")
    days = page.locator("#alert-bars title").all_text_contents()
    alerts = sum(int(re.search(r": (\d+)", day)[1]) for day in days)
    assert alerts == result.stdout.count('{"type":"alert"') > 0
    assert page.locator("#devices tbody th").all_inner_texts() == [GERMAN, SCRIPT]
    titles = page.locator("#device-1 figcaption b").all_inner_texts()
    assert titles == ["How unusual", "temperature", "<img src=x>"]
    for part in (".line", ".band", ".shade"):
        assert page.locator(f"#device-1 svg {part}").count() == 3
    assert page.locator("#device-2 svg .shade").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert not page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_a_million_rows_stay_small_and_keep_their_spikes(page, tmp_path):
    report, noise = Report("long.csv"), random.Random(2)
    spikes = {123_457: 100.0, 750_001: -100.0}
    for seq in range(1_000_000):
        values = {"level": spikes.get(seq) or noise.random()}
        report.judged(Row("tank", seq, START_S + seq, values, None, None, False, ()))

    assert show(page, tmp_path, report) < 50_000
    assert "from -100 to 100" in page.inner_text("figure.field")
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
    plant.run(names, 4, warm=["freezer-777"])
    for event in plant.events:
        report.add_event(event)

    assert show(page, tmp_path, report) < 500_000
    assert page.inner_text("#device-1 h2").startswith("freezer-777")
    assert page.locator("#devices tbody tr").count() == 1000
    assert "most unusual are charted" in page.inner_text("#devices summary")


@pytest.mark.parametrize(
    ("minutes", "verdict"), [(20, "Too few readings to judge"), (200, "Nothing would have woken")]
)
def test_a_short_recording_is_not_called_healthy(minutes, verdict):
    report, plant = recorded()
    plant.run(["freezer-1"], minutes)
    assert verdict in report.html()


def test_what_does_not_fit_is_counted(monkeypatch):
    monkeypatch.setattr(report_module, "MAX_DEVICES", 3)
    monkeypatch.setattr(report_module, "MAX_INCIDENTS", 8)
    report, plant = recorded()
    names = [f"freezer-{n}" for n in range(10)]
    plant.run(names, 2, warm=names)
    for event in plant.events:
        report.add_event(event)

    html = report.html()
    assert "10 incidents would have woken you" in html
    assert "lists all 10" in html
    assert "14 readings were judged" in html
