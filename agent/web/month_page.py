"""The page `/month`, to print: a calendar month of one device, or of every device with a limit."""

import calendar
import time
from datetime import timedelta, tzinfo
from itertools import pairwise

from msgspec.structs import replace

from agent.history.types import Selection
from agent.model.text import natural
from agent.status.fields import FieldFacts, detail_facts
from agent.web.charts.curves import aggregate_curve
from agent.web.charts.geometry import Chart, TimeAxis, field_chart
from agent.web.charts.incident_spans import IncidentSpan, IncidentSpans
from agent.web.fault_times import fault_span
from agent.web.http_server import Response
from agent.web.lists import Pager
from agent.web.month_record import FieldMonth, touches
from agent.web.pages import PageRequest
from agent.web.past import MAX_ENTRIES, limit_periods, read_all

FIELDS_A_PAGE = 12
SHEET_S = 5.0
"""The site's sheet takes no further device after this long, and links to a sheet of the rest. The
server then rests for its share of a core, and must still answer within its 30 seconds."""


def month_page(request: PageRequest) -> Response:
    """The query may have `month` such as 2026-03, and a device's `name`."""
    month = _Month(request)
    name = request.query.get("name")
    return _device_sheet(request, month, name) if name else _site_sheet(request, month)


def _device_sheet(request: PageRequest, month: "_Month", name: str) -> Response:
    """If some fields had limits only those are shown, unless the query has `fields=all`."""
    device = _DeviceMonth(request, month, name)
    if device.detail is None and not (device.fields or device.incidents):
        return request.reply("unknown.html", found=False)
    only_limited = device.limited and request.query.get("fields") != "all"
    wanted = device.limited if only_limited else device.fields
    spans = IncidentSpans(each for each in device.incidents if each.broke_a_limit)

    def sheet(field: FieldFacts) -> tuple[FieldMonth, Chart]:
        record = device.month_of(field)
        curve = aggregate_curve(record.series, field.is_state, record.gaps, month.shown)
        curve.usual = None  # it could be mistaken for the permitted range
        shaded = spans.on(field.name, request.now_s)
        return record, field_chart(field, curve, shaded, month.axis, record.limits)

    pager = Pager(request.query, FIELDS_A_PAGE)
    return request.reply(
        "month_device.html",
        month=month,
        devices=[device],
        sheets=[sheet(field) for field in pager.part(wanted)],
        left_out=len(device.fields) - len(wanted),
        pager=pager,
    )


def _site_sheet(request: PageRequest, month: "_Month") -> Response:
    """A line for each limited field. The query's `after` is the last device of the sheet before."""
    deadline_s = time.monotonic() + SHEET_S
    names, after = _limited_devices(request, month), request.query.get("after", "")
    first = names.index(after) + 1 if after in names else 0
    devices, lines, incidents = [], [], 0
    for name in names[first:]:
        devices.append(device := _DeviceMonth(request, month, name))
        lines += [_line(device, device.month_of(field), request.zone) for field in device.limited]
        incidents += len(device.incidents)
        if time.monotonic() > deadline_s or incidents >= MAX_ENTRIES:
            break
    return request.reply(
        "month_site.html", month=month, devices=devices, lines=lines, first=first, total=len(names)
    )


def _line(device: "_DeviceMonth", record: FieldMonth, zone: tzinfo) -> dict[str, object]:
    """A line keeps no series, since hundreds of those would take too much memory."""
    tone, finding = record.finding(zone, not device.unread)
    return {
        "device": device,
        "field": record.field,
        "rules": [*record.rules(zone)],
        "figures": record.figures(record.whole),
        "counted_state": record.counted_state,
        "tone": tone,
        "finding": finding,
        "marked": [row for row in record.days if row.tone != "good"],
    }


def _limited_devices(request: PageRequest, month: "_Month") -> list[str]:
    """The devices that had a limit in the month, or may have had one that is not on record."""
    queries, selection = request.queries, month.selection
    names = {
        each.device
        for each in read_all(queries.incidents, selection).entries
        if each.broke_a_limit and touches(fault_span(each, request.now_s), *month.whole)
    }
    names |= {each.device for each in read_all(queries.limits, selection).entries}
    # Release 0.2.0 kept no limits, and a logger may upload readings from before its first.
    for later in read_all(queries.limits, Selection(start_s=selection.end_s)).entries:
        if later.device not in names and queries.fields(later.device, *month.whole):
            names.add(later.device)
    # The history has a limit only from its field's first value on.
    for view in request.status.devices if month.later is None else ():
        may_lack_entry = view.device not in names and (view.stale or not view.heard)
        if may_lack_entry and (detail := queries.detail(view.device)) and detail.limits:
            names.add(view.device)
    return sorted(names, key=lambda name: (natural(name), name))


class _Month:
    """The month that the query names, or else this one."""

    def __init__(self, request: PageRequest) -> None:
        today = request.today
        self.first = first = min(request.day("month", "-01") or today, today).replace(day=1)
        following = first + timedelta(days=calendar.monthrange(first.year, first.month)[1])
        self.earlier, self.later = (
            first - timedelta(days=1),
            following if following <= today else None,
        )
        last = min(following, today + timedelta(days=1))
        days = [first + timedelta(days=n) for n in range((last - first).days + 1)]
        self.days = dict(zip(days, pairwise(map(request.midnight_s, days)), strict=False))
        self.whole = start_s, end_s = request.midnight_s(first), request.midnight_s(last)
        self.shown = start_s, min(end_s, request.now_s)
        self.axis = TimeAxis(*self.shown, request.zone)
        self.selection = Selection(start_s=start_s, end_s=end_s)


class _DeviceMonth:
    """What the history has of one device's month. The engine may no longer know the device."""

    def __init__(self, request: PageRequest, month: _Month, name: str) -> None:
        self._queries = queries = request.queries
        self._month, self._now_s, self.name = month, request.now_s, name
        selection = replace(month.selection, device=name)
        found = read_all(queries.incidents, selection)
        self.unread = max(found.total - MAX_ENTRIES, 0)
        """How many of its incidents there was no room for."""
        # The history also finds an incident under the time at which its end was confirmed.
        self.incidents = [
            each
            for each in found.entries
            if touches(fault_span(each, request.now_s), *month.whole)
            or each.since.timestamp() >= selection.start_s
        ]
        self.mutes = read_all(queries.mutes, selection).entries
        self._limits = read_all(
            queries.limits, Selection(device=name, start_s=month.whole[0])
        ).entries

        detail = queries.detail(name)
        self.detail = detail and replace(detail, rows=[])
        labels = [detail.view.label] if detail else [each.in_force.label for each in self._limits]
        self.title = (labels[-1] if labels else None) or name
        stored = queries.fields(name, *month.whole)
        broken = [each.fields[0].name for each in self.incidents if each.broke_a_limit]
        had_limit = [
            field
            for each in self._limits
            for field in each.in_force.limits
            if each.since.timestamp() < selection.end_s or field in stored
        ]
        has_limit = [*detail.limits] if detail and month.later is None else []
        limited = dict.fromkeys([*had_limit, *broken, *has_limit])
        facts = detail_facts(detail, dict.fromkeys([*limited, *stored]))
        self.fields = [self._as_it_was(each) for each in facts]
        self.limited = [each for each in self.fields if each.name in limited]

    def month_of(self, field: FieldFacts) -> FieldMonth:
        month = self._month
        incidents = [
            IncidentSpan.of(each, self._now_s)
            for each in self.incidents
            if each.broke_a_limit and each.fields[0].name == field.name
        ]
        series = self._queries.series(self.name, field.name, *month.whole)
        limits = limit_periods(self._limits, field.name)
        return FieldMonth(field, series, limits, incidents, month.days, month.shown)

    def _as_it_was(self, field: FieldFacts) -> FieldFacts:
        """A field that the engine no longer has takes its unit and kind from its limits."""
        if field.value is not None or not (periods := limit_periods(self._limits, field.name)):
            return field
        return replace(periods[0].field, sent_on_change=periods[0].field.is_state)
