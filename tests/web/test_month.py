"""The month's sheets, in Chromium, and how a month of release 0.2.0 is judged."""

import re
from datetime import UTC, date
from itertools import pairwise
from math import inf, nan

import numpy as np
import pytest
from playwright.sync_api import expect

from agent.history.types import Series
from agent.model.clocks import GatewayTime
from agent.model.views import LimitView
from agent.site_file import parse_site
from agent.status.fields import FieldFacts
from agent.web import month_page
from agent.web.charts.geometry import LimitPeriod
from agent.web.charts.incident_spans import IncidentSpan
from agent.web.month_record import FieldMonth
from support.browser import PHONE, box, overflows
from support.operated import Operated

SITE_FILE = """
state_dir: state
site: cold-store
timezone: Europe/Berlin
sources: [{topic: sensors, device: "{name}"}]
devices:
  "freezer*": {limits: {temperature: [{max: -15, for: 2h}, {max: -14.9, for: 1d}]}}
  "fridge*": {limits: {temperature: {max: 8}}}
  door: {limits: {closed: {must_be: true, for: 10m}}}
"""
TO_JUNE_S = 3 * 86_400 + 5600
ALL_CLEAR = "Every recorded reading was within the limit."


def reload(plant, site_file):
    plant.site = parse_site(site_file.encode(), "site.yaml")
    plant.engine.reconfigure(plant.site, plant.now)


@pytest.fixture(scope="module")
def june(tmp_path_factory):
    """1 to 4 June, hour by hour. The freezer's limit is raised at the start of the 3rd."""
    with Operated(tmp_path_factory.mktemp("june"), SITE_FILE) as plant:
        plant.wait(TO_JUNE_S)
        for hour in range(96):
            if hour == 48:
                reload(plant, SITE_FILE.replace("max: -15", "max: -5").replace("-14.9", "-4.9"))
            if hour == 75:
                plant.output("mute", "freezer", "--for", "8h", "--reason", "defrost")
            warm = {26: -9, 27: -3, 28: -9, 50: -9, 77: 1, 78: 2.5, 79: 1}
            plant.report("freezer", temperature=warm.get(hour, -20))
            if hour != 30:
                plant.report("fridge", temperature=4 + hour % 2)
            if hour < 24:
                plant.report("fridge-old", temperature=4)
            if hour in (0, 12, 47, 73):
                plant.report("door", closed=hour in (0, 73))
            plant.wait(60)
            if hour == 12:
                plant.report("door", closed=True)
            if hour == 29:
                for by, note in (("Ana", "on my way"), ("<b>Bo", "relay replaced")):
                    opened = next(e for e in plant.events if getattr(e, "kind", "") == "limit")
                    plant.output("ack", opened.incident, "--by", by, "--note", note)
            if hour == 40:
                plant.stop()
                plant.now = GatewayTime(plant.now.mono_s + 5, plant.now.utc_s + 5)
                plant.start()
            plant.wait(3535 if hour == 40 else 3540 - (hour == 95))
        yield plant


def days(page):
    return [row.split("\t") for row in page.locator("#field-1 tbody tr").all_inner_texts()]


def test_each_day_is_judged_by_the_limit_then_in_force(page, serve, june):
    page.goto(serve(june.queries).url + "month?name=freezer")

    assert [row[-1] for row in days(page)[:4]] == [
        "",
        "outside the limit for 3 h, 1 limit incident",
        "",
        "outside the limit for 3 h, 1 fault under a mute",
    ]
    before, after = page.locator(".rule").all_inner_texts()
    assert re.match(r"Limit: at most -15.*\(1 Jun, 00:00 to 3 Jun 2026, 00:01 CEST\)", before)
    assert re.match(r"Limit: at most -5.*\(since 3 Jun 2026, 00:01 CEST\)", after)
    whole = box(page, ".base")
    old, new = box(page, "figure .limit >> nth=0"), box(page, "figure .limit >> nth=-1")
    assert [old["right"], new["left"]] == pytest.approx([whole["x"] + whole["width"] / 2] * 2, 0.01)
    labels = [box(page, f".bound >> nth={n}") for n in range(4)]
    assert all(a["top"] - b["top"] >= 12 for a, b in pairwise(labels))

    sent, withheld = page.locator("#incidents li").all_inner_texts()
    assert "From 2 Jun 2026, 02:00 to 05:00 CEST" in sent
    assert "2 Jun 2026, 05:01 CEST by Ana: on my way" in sent and "by <b>Bo: relay" in sent
    assert re.search(r"not sent.*peak 2.5.*05:00 to 08:00.*mute \(defrost\)", withheld, re.S)
    assert "Raised" not in withheld
    assert (
        page.locator("figure .shade").count() == page.locator("figure path.withheld").count() == 1
    )


def test_a_doors_time_open_is_counted_even_on_a_day_without_a_message(page, serve, june):
    page.goto(serve(june.queries).url + "month?name=door")

    first, _, wide_open, *_ = days(page)
    assert first[1:4] == ["1", "1 min", "< 0.1%"]
    assert wide_open[1:5] == ["0", "1 d", "100%", "0"]
    expect(page.locator("tbody tr.bad")).to_have_count(3 + 1)
    expect(page.locator(".finding")).to_contain_text("The record has no gaps.")
    assert page.locator(".dots").count() == 0


def test_one_missed_hourly_reading_is_a_gap_and_a_restart_is_none(page, serve, june):
    page.goto(serve(june.queries).url + "month?name=fridge")
    assert [row[-1] for row in days(page)[:4]] == ["", "no readings 05:15–07:00", "", ""]
    expect(page.locator(".finding.warning")).to_contain_text(f"{ALL_CLEAR} The record has 1 gap")


def test_the_sites_sheet_has_every_limited_device_or_says_where(page, serve, june, monkeypatch):
    page.set_viewport_size(PHONE)
    page.goto(serve(june.queries).url)
    page.get_by_role("link", name="Month").click()
    names = ["door", "freezer", "fridge", "fridge-old"]
    expect(page.locator("#limited th a")).to_have_text(names)
    expect(page.locator("#limited tbody tr").nth(1)).to_contain_text("Days: 2, 4")
    expect(page.locator("#incidents")).to_contain_text("relay replaced")
    assert not overflows(page)

    monkeypatch.setattr(month_page, "SHEET_S", 0)
    page.reload()
    page.click("#next")
    expect(page.locator("#part")).to_contain_text("devices 2 to 2 of 4")
    expect(page.locator("#limited th a")).to_have_text(["freezer"])


def test_a_month_has_all_its_incidents_and_no_others_after_the_limit_is_gone(page, serve, tmp_path):
    with Operated(tmp_path, SITE_FILE) as plant:
        plant.wait(TO_JUNE_S - 210 * 7200 + 30 * 86_400)
        for temperature in [12, 4] * 210:
            plant.report("fridge", temperature=temperature)
            plant.wait(3600)
        plant.report("fridge", temperature=4)
        plant.wait(60)
        reload(plant, SITE_FILE.partition("devices:")[0])
        plant.wait(32 * 86_400)
        url = serve(plant.queries).url

        def sheet(month):
            return page.request.get(f"{url}month?month=2026-{month}").text()

        assert sheet("06").count("limit broken") == 210
        assert "limit broken" not in sheet("07") and "at most 8" in sheet("07")
        assert "fridge" not in sheet("08")


def stored_by_0_2(values, **field):
    """A day of which release 0.2.0 stored the first quarters, and a limit that was set later."""
    values, unknown = np.array(values, float), np.full(len(values), nan)
    starts_s, counts = 900 * np.arange(len(values)), np.ones(len(values), int)
    series = Series("x", starts_s, values, values, values, counts, *[unknown] * 8)
    facts = FieldFacts("x", limits=[LimitView(max=8)], sent_on_change=True, **field)
    limits, day = [LimitPeriod(1e7, inf, facts)], (0, 86_400)
    return FieldMonth(facts, series, limits, [], {date(1970, 1, 1): day}, day)


def test_a_record_without_its_limits_is_compared_with_the_first_and_never_cleared():
    tone, finding = stored_by_0_2([4, 5]).finding(UTC, True)
    assert tone == "warning" and "first limit on record (at most 8)" in finding
    assert ALL_CLEAR not in finding and "gap" not in finding

    warm = stored_by_0_2([4, 9, 5])
    assert warm.figures(warm.whole) == ["4.0", "6.0", "9.0"]
    assert warm.days[0].remarks(UTC).startswith("outside the later limit in 1 quarter-hour")
    door = stored_by_0_2([1, 0], is_state=True)
    assert door.figures(door.whole) == ["–"] * 3


def test_a_day_with_only_a_warning_is_amber_and_says_so():
    limits = [LimitView(max=8), LimitView(max=6, severity="warning")]
    facts, day = FieldFacts("x", limits=limits), (0, 86_400)
    assert facts.rules() == ["at most 8", "at most 6 (warning)"]
    assert facts.bounds() == {8: "max 8", 6: "max 6 (warning)"}

    def finding(*severities):
        spans = [IncidentSpan(0, 900, frozenset("x"), "limit", each) for each in severities]
        series, periods = stored_by_0_2([7]).series, [LimitPeriod(0, inf, facts)]
        month = FieldMonth(facts, series, periods, spans, {date(1970, 1, 1): day}, day)
        return month.finding(UTC, True)

    tone, text = finding("warning")
    assert tone == "warning" and "1 warning. Time outside a warning limit counts" in text
    tone, text = finding("warning", "critical")
    assert tone == "bad" and "1 limit incident, 1 warning" in text
