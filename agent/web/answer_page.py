"""The page `/answer`, to which a notification links. A gateway and the office serve it alike."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from http import HTTPStatus

import numpy as np

from agent.config.zones import zone_named
from agent.history.incident_sheet import FieldCourse, IncidentSheet
from agent.model.aggregates import QUARTER_S
from agent.model.errors import AgentError
from agent.web.charts.curves import Curve, Points, Ribbon, union
from agent.web.charts.geometry import Chart, TimeAxis, field_chart
from agent.web.charts.incident_spans import IncidentSpan
from agent.web.html import TEMPLATES, render
from agent.web.http_server import HTML, Response

CHOICE = "incident-"
"""The form has a checkbox of this name and an incident's id, where a token names several."""


def answer_page(
    ask: Callable[[dict[str, object]], IncidentSheet], form: Mapping[str, str], *, is_posted: bool
) -> Response:
    """`ask` takes the keys of an `Answer` request, and raises AgentError if it is refused."""
    keys: dict[str, object] = {"token": form.get("token", "")}
    if is_posted:
        keys |= {key: form.get(key, "") for key in ("action", "by", "note")}
    if is_posted and "has_choice" in form:
        keys["only"] = [key.removeprefix(CHOICE) for key in form if key.startswith(CHOICE)]
    try:
        sheet = ask(keys)
    except AgentError as error:
        text = render(TEMPLATES / "answer_refused.html", why=str(error))
        return Response(text.encode(), HTML, HTTPStatus.FORBIDDEN)
    zone = zone_named(sheet.timezone)
    text = render(
        TEMPLATES / "answer.html",
        sheet=sheet,
        zone=zone,
        token=keys["token"],
        by=form.get("by", "") if is_posted else "",
        choice=CHOICE,
        charts={each.incident: _chart(each, sheet, zone) for each in sheet.courses},
    )
    return Response(text.encode(), HTML)


def _chart(course: FieldCourse, sheet: IncidentSheet, zone: tzinfo) -> tuple[Chart, TimeAxis]:
    field, axis = course.field, TimeAxis(course.start_s, course.end_s, zone)
    line = Points(*np.reshape(course.points, (-1, 2)).T)
    curve = Curve(line=line, gaps=course.gaps, stepped=field.is_state or field.sent_on_change)
    if course.usual:
        starts_s, low, high = np.transpose(course.usual)
        spans = union((each, each + QUARTER_S) for each in starts_s.tolist())
        curve.usual = Ribbon(Points(starts_s, low), Points(starts_s, high), spans)
    shaded = [
        IncidentSpan.of(each, course.end_s)
        for each in sheet.incidents
        if each.incident == course.incident
    ]
    return field_chart(field, curve, shaded, axis), axis
