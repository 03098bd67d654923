"""Fills the HTML templates, and has the filters that they use. Whatever they print is escaped."""

import base64
import functools
import hashlib
from collections.abc import Iterable
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from agent import VERSION
from agent.history.types import PastIncident
from agent.history.wording import under_a_mute
from agent.model.text import count, decimals, duration, moment, printable, reasons
from agent.model.views import Band
from agent.status import freshness, wording
from agent.web.fault_times import has_clock_step

if TYPE_CHECKING:
    from agent.web.charts.geometry import Chart

TEMPLATES = Path(__file__).with_name("templates")
"""The folder of a gateway's templates, and of those that the fleet and the report build on."""

_BOX, _STROKE = "M0 0h16v12H0z", "M0 6h16"
_LEGEND = (
    ("line", "reading", _STROKE),
    ("spread", "lowest to highest", _BOX),
    ("band", "usual range at the time", _BOX),
    ("limit", "limit", _STROKE),
    ("shade", "incident", _BOX),
    ("withheld", "fault under a mute", _BOX),
    ("gaps", "no readings", _BOX),
    ("outliers", "outlier", "M8 6h0"),
)
"""For each thing that a chart may show: its CSS class, its meaning, and its swatch's SVG path."""


def render(template: Path, **values: object) -> str:
    """Fill a template.

    It may lie in another package's folder, and still extend or import those in TEMPLATES.
    """
    return _environment(template.parent).get_template(template.name).render(values)


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        ago=wording.ago,
        band=band,
        clock_lag=freshness.clock_lag_s,
        counted=count,
        device_state=wording.device_state,
        duration=duration,
        figures=_figures,
        has_clock_step=has_clock_step,
        is_counting=wording.is_counting,
        label=lambda name, views: wording.name(views[name]) if name in views else name,
        legend=_legend,
        moment=moment,
        multiple=multiple,
        name=wording.name,
        outcome=_outcome,
        period=wording.period,
        printable=printable,
        reasons=reasons,
        thousands="{:,}".format,
        under_a_mute=under_a_mute,
        url=lambda path, **query: f"{path}?{urlencode(query)}",
        when=_when,
    )
    environment.globals.update(
        version=VERSION,
        kinds=wording.KINDS,
        style=_inline("style.css"),
        script=_inline("refresh.js"),
    )
    return environment


def _inline(name: str) -> dict[str, str]:
    """A file's text, and the hash by which the page's Content-Security-Policy allows it."""
    text = (TEMPLATES / name).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": f"sha256-{digest}"}


def band(edges: Band) -> str:
    """A usual range, with the digits that its width makes meaningful, as in a summary."""
    low, high = edges
    places = decimals(high - low)
    if places is None:
        first, last = wording.number(low), wording.number(high)
        return first if first == last else f"{first} to {last}"
    return f"{low:z.{places}f} to {high:z.{places}f}"


def multiple(ratio: float) -> str:
    """A distance as a multiple of the threshold."""
    if ratio >= 1e6:
        return "over a million times"
    return f"{ratio:,.{0 if ratio >= 10 else 1}f}×"


def _when(time: datetime, zone: tzinfo, now: datetime | None) -> str:
    """The date and time in full, or such as `today 14:05` on the same day as `now`."""
    local = time.astimezone(zone)
    if now is not None and local.date() == now.astimezone(zone).date():
        return f"today {local:%H:%M}"
    return moment(time, zone)


def _outcome(incident: PastIncident, now: datetime | None) -> str:
    """How an incident ended, or how long it has been open. `now` is None in a replay's report."""
    lasted_s = incident.lasted_s or 0.0
    if incident.resolution:
        return wording.ended(incident.resolution, lasted_s)
    if now is None:
        return f"still open at the end, after {duration(lasted_s)}"
    return f"{'going on' if incident.withheld else 'open'} for {duration(lasted_s)}"


def _figures(incident: PastIncident, current: object) -> list[tuple[str, str]]:
    """The latest value and the peak of an incident's first field, each after its caption.

    The latest value is captioned `now` if `current` is true, and otherwise `last`.
    """
    found = (("now" if current else "last", incident.latest), ("peak", incident.peak))
    return [
        (word, wording.quantity(value, incident.unit))
        for word, value in found
        if value is not None and incident.fields
    ]


def _legend(charts: "Iterable[Chart]") -> list[tuple[str, str, str]]:
    """The CSS class, the meaning and the shape of each thing that the charts show."""
    drawn = {name for chart in charts for name in (*chart.paths, "limit" if chart.limits else "")}
    meanings = {"line": "mean of each quarter-hour"} if "spread" in drawn else {}
    return [(name, meanings.get(name, text), path) for name, text, path in _LEGEND if name in drawn]
