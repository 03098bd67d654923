"""What the summary of an anomaly says, and the fields that it blames."""

from agent.detect.baseline.charts import SPAN
from agent.detect.baseline.findings import Finding, Span
from agent.detect.baseline.state import Statistic
from agent.engine.wording import Wording, listed, rounded, usual_range
from agent.model.events import Culprit, utc
from agent.model.text import duration, with_unit

_SENTENCES: dict[Statistic, str] = {
    "level": "is {value}, usually {usual}",
    "jump": "jumped from {mark} to {value}",
    "mean": "averages {value}, usually {usual}",
    "noise": "swings by {value} between readings, usually by up to {high}",
    "relation": "is {value}, usually {usual} for this {predictors}",
    "hour": "averages {value}, usually {usual} on a {weekday} at {hour}",
    "hours": "averages {value} over {span} hours, usually {usual} at this time of a {weekday}",
    "on_for": "has been on for {lasted} without a stop, usually up to {longest}",
    "off_for": "has been off for {lasted}, usually up to {longest}",
    "starts": "started {count:.0f} times in 2 hours, usually up to {most:.0f}",
    "no_peak": "has not risen to {mark} for {lasted}; it usually does every {longest}",
    "day_mean": "has drifted to a daily mean of {value}, usually {usual}",
    "day_low": "has drifted to a daily low of {value}, usually {usual}",
    "day_high": "has drifted to a daily high of {value}, usually {usual}",
    "day_running": "has drifted to {value} while on, usually {usual}",
    "day_relation": "has drifted to {value}, usually {usual} for this {predictors}",
}
_HIGH_AND_LOW: dict[Statistic, str] = {
    "on_for": "has stayed high for {lasted}, usually for up to {longest}",
    "off_for": "has stayed low for {lasted}, usually for up to {longest}",
    "starts": "rose {count:.0f} times in 2 hours, usually up to {most:.0f}",
    "day_running": "has drifted to {value} in its high spells, usually {usual}",
}
"""The sentences that replace "on" and "off" for a field whose lower level is not zero."""


def culprits(findings: tuple[Finding, ...], values: dict[str, float]) -> list[Culprit]:
    """The fields to blame, worst first. Where two disagree, both are, as either may be wrong."""
    blamed = {finding.name: _culprit(finding, values.get(finding.name)) for finding in findings}
    if len(predictors := findings[0].predictors) == 1:
        blamed.setdefault(predictors[0], Culprit(predictors[0], values.get(predictors[0]), None))
    return list(blamed.values())


def describe(findings: tuple[Finding, ...], first: Culprit, wording: Wording) -> str:
    """The middle of the summary, such as "power is 90, usually 40 to 60"."""
    finding, *others = findings
    what = f"{finding.name} {_sentence(finding, first, wording)}"
    if others:
        verb = "are" if len(others) > 1 else "is"
        what += f" ({listed([other.name for other in others])} {verb} abnormal too)"
    return what


def _culprit(finding: Finding, latest: float | None) -> Culprit:
    if finding.level is None:
        return Culprit(finding.name, latest, None)
    value, low, high = finding.level
    is_outside = latest is not None and (latest > high if value > high else latest < low)
    if finding.statistic in ("level", "relation") and latest is not None and is_outside:
        # The detector charts a median of five, and "is" must quote the latest reading.
        value = latest
    return Culprit(finding.name, value, (low + high) / 2, low, high)


def _sentence(finding: Finding, culprit: Culprit, wording: Wording) -> str:
    local = utc(finding.at_s).astimezone(wording.zone)
    if finding.duty:
        when = f" on a {local:%A at %H:%M}" if finding.statistic == "hour" else ""
        return _duty(finding.duty, "on" if finding.switches_off else "high") + when
    measured, name = finding.measured, finding.name
    quoted = culprit if finding.level else Culprit(name, measured.value, None, *measured[1:])
    mark = rounded(finding.mark, quoted) if finding.level else f"{finding.mark:.3g}"
    # A range of no width cannot say how many digits matter, but the distance from it can.
    value, low, high = finding.level or measured
    shown = quoted if low < high else Culprit(name, quoted.value, None, 0, abs(value - high) / 2)
    sentences = _SENTENCES if finding.switches_off else _SENTENCES | _HIGH_AND_LOW
    return sentences[finding.statistic].format(
        value=wording.value(shown),
        usual=usual_range(quoted),
        high=rounded(measured.high, quoted),
        mark=with_unit(mark, wording.unit(name)),
        predictors=listed(list(finding.predictors)),
        span=SPAN,
        weekday=f"{local:%A}",
        hour=f"{local:%H:%M}",
        lasted=duration(measured.value),
        longest=duration(measured.high),
        count=measured.value,
        most=measured.high,
    )


def _duty(duty: Span, state: str) -> str:
    value, low, high = (f"{share:.0%}" for share in duty)
    return f"is {state} {value} of the time, usually {low if low == high else f'{low} to {high}'}"
