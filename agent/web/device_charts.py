"""A device's charts for a range of time, from its recent readings or from the history."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from agent.history.types import Series
from agent.model.views import DeviceDetail
from agent.status.fields import FieldFacts
from agent.web.charts.curves import between, summary_curve, summary_usual
from agent.web.charts.geometry import Chart, TimeAxis, distance_chart, field_chart
from agent.web.charts.timeline import DeviceTimeline, FieldTimeline
from agent.web.missing_readings import MissingReadings
from agent.web.queries import DaemonQueries
from agent.web.shaded_incidents import incident_spans

_BUCKETS = 1024
"""More than a device has recent readings, so that none is thinned away."""


class DeviceCharts:
    def __init__(
        self,
        queries: DaemonQueries,
        device: str,
        axis: TimeAxis,
        now_s: float,
        ordinary_silence_s: float | None,
    ) -> None:
        self._queries, self._device, self._axis, self._now_s = queries, device, axis, now_s
        self._spans = incident_spans(queries, device, axis)
        self._missing = None
        if ordinary_silence_s is not None:
            self._missing = MissingReadings(queries, device, axis, ordinary_silence_s)

    def from_history(self, fields: Sequence[FieldFacts]) -> list[Chart]:
        axis, charts = self._axis, []
        for field in fields:
            curve = summary_curve(self._series(field), axis.start_s, axis.end_s)
            if self._missing:
                curve.missing = self._missing.among(curve.gaps, field.name)
            charts.append(field_chart(field, curve, self._spans.on(field.name), axis))
        return charts

    def from_readings(self, fields: Sequence[FieldFacts], detail: DeviceDetail) -> list[Chart]:
        """Only the usual range comes from the history, which has it as it was at each time."""
        axis, charts = self._axis, []
        start_s, end_s = axis.start_s, axis.end_s
        names = {field.name for field in fields}
        timeline = DeviceTimeline(_BUCKETS, detail.rows, only=names)
        for field in fields:
            curve = timeline.fields.get(field.name, FieldTimeline(1)).curve(start_s, end_s)
            if self._missing:  # a value holds until the next one, so the line goes on
                curve.gaps = self._missing.among(curve.gaps, field.name)
            curve.usual = summary_usual(self._series(field), between(curve.gaps, start_s, end_s))
            charts.append(field_chart(field, curve, self._spans.on(field.name), axis))
        distance = timeline.distance.curve(start_s, end_s)
        if len(distance.line.times_s):
            for seq in detail.outliers:
                timeline.add_outlier(seq)
            outliers = timeline.outliers(start_s, end_s)
            charts.append(distance_chart(distance, outliers, self._spans.on(None), axis))
        return charts

    def _series(self, field: FieldFacts) -> Series:
        """The unfinished quarter has no usual range stored yet, so it gets the present one."""
        series = self._queries.series(
            self._device, field.name, self._axis.start_s, self._axis.end_s
        )
        if field.usual is None:
            return series
        unfinished = series.start_s > self._now_s - series.step_s
        low = np.where(unfinished, field.usual[0], series.low)
        high = np.where(unfinished, field.usual[1], series.high)
        return dataclasses.replace(series, low=low, high=high)
