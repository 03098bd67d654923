"""What the summary of an anomaly says, and the fields that it blames."""

from collections.abc import Mapping

from msgspec import UNSET

from agent.detect.baseline.cusum import Finding
from agent.detect.baseline.parameters import FEATURES
from agent.engine.wording import Wording, listed, rounded
from agent.model.events import Culprit, utc
from agent.model.text import with_unit

_LATEST = "is {value}, usually {usual}"
_SENTENCES = {
    "level": "has been at {value}, usually {usual}",
    "quoted": "has been at {value}, usually {usual}",
    "jump": "jumped from {before} to {value}",
    "noise": "swings by {value} between readings, usually by up to {high}",
    "quarter": "averages {value} over 15 minutes, usually {usual} {when}",
    "hour": "averages {value} over an hour, usually {usual} {when}",
    "hours": "averages {value} over {span} hours, usually {usual} {when}",
    "day": "averages {value} over {span} hours, usually {usual}{given}",
    "wear": "has drifted to a daily mean of {value}, from {usual}{given} in the weeks before",
    "base load": "averages {value} even in its lowest hour of {span}, usually {usual}{given}",
    "full load": "averages only {value} in its highest hour of {span}, usually {usual}{given}",
    "peak": "has not risen above {value} for {span} hours; it usually reaches {usual}{given}",
    "trough": "has not fallen below {value} for {span} hours; it usually reaches {usual}{given}",
    "movement": "has moved by {value} between readings for {span} hours, usually by up to {high}",
    "peers now": "averages {value} over 15 minutes, {against}",
    "peers": "averages {value} over {span} hours, {against}",
}
_STATE_SHARE = "is on {value} of the time over {lasted}, usually {usual}"
_STATE_SENTENCES = {
    **dict.fromkeys(("quarter", "hour", "hours"), _STATE_SHARE + " {when}"),
    **dict.fromkeys(("day", "wear"), _STATE_SHARE + "{given}"),
    "base load": "is on {value} of the time even in its quietest hour of {span}, usually {usual}",
    "full load": "is on only {value} of the time in its busiest hour of {span}, usually {usual}",
    "peak": "has not been on for {span} hours, which it usually is at some time",
    "trough": "has been on for {span} hours without a stop, which it usually is not",
    "movement": "has changed {count:.0f} times an hour for {span} hours, usually up to {most:.0f}",
    "peers now": "is on {value} of the time over {lasted}, {against}",
    "peers": "is on {value} of the time over {lasted}, {against}",
}


def describe(
    findings: Mapping[str, Finding], values: Mapping[str, float], wording: Wording
) -> tuple[list[Culprit], str]:
    """The fields to blame, and the middle of the summary: "power is 90, usually 40 to 60".

    `findings` is by field, worst first. `values` is the latest reading, if that raised them.
    """
    fields = [_culprit(name, each, values.get(name), wording) for name, each in findings.items()]
    name, *others = findings
    what = f"{name} {_sentence(findings[name], fields[0], values.get(name), wording)}"
    if findings[name].shares_blame:
        what += " (either may be at fault)"
    if others:
        what += f" ({listed(others)} {'are' if len(others) > 1 else 'is'} abnormal too)"
    return fields, what


def _quoted(finding: Finding, latest: float | None) -> tuple[float, float, float]:
    """The value and the range that are told. Of single readings, the latest if it is far out."""
    value, low, high = finding.quoted or (finding.value, finding.usual.low, finding.usual.high)
    if latest is not None and finding.feature in ("level", "quoted", "jump"):
        value = latest if finding.usual.excess(latest, finding.side) > finding.excess / 2 else value
    return value, low, high


def _culprit(name: str, finding: Finding, latest: float | None, wording: Wording) -> Culprit:
    device = wording.device if wording.asset else UNSET
    if not FEATURES[finding.feature].is_of_level:
        return Culprit(name, latest, None, device=device)
    value, low, high = _quoted(finding, latest)
    return Culprit(name, value, (low + high) / 2, low, high, device)


def _sentence(finding: Finding, culprit: Culprit, latest: float | None, wording: Wording) -> str:
    name, span_h = culprit.name, FEATURES[finding.feature].span_h
    value, low, high = _quoted(finding, latest)
    # A range of no width cannot say how many digits matter, but the distance from it can.
    half = max(abs(value - (high if finding.side > 0 else low)) / 20, (high - low) / 2)
    digits = Culprit(name, value, None, low, low + 2 * half)

    def number(x: float, with_its_unit: bool = True) -> str:
        if finding.is_state:
            return f"{min(max(x, 0), 1):.0%}"
        return with_unit(rounded(x, digits), wording.unit(name) if with_its_unit else None)

    template = (_STATE_SENTENCES if finding.is_state else _SENTENCES)[finding.feature]
    if finding.feature in ("level", "quoted") and value == latest:
        template = _LATEST
    ends = [number(each, with_its_unit=False) for each in (low, high)]
    if ends[0] == ends[1]:
        ends = [ends[0] if finding.is_state else f"{float(ends[0]):zg}"]
    given = _given(finding)
    local = utc(finding.end_s - 1).astimezone(wording.zone)
    hour = f"on {finding.day or f'a {local:%A}'} at {local:%H}:00"
    return template.format(
        value=number(value),
        usual=" to ".join(ends),
        high=number(high, with_its_unit=False),
        before=number(finding.usual.centre, with_its_unit=False),
        when={"own": hour, "context": f"{hour} and{given}"}.get(finding.basis, given.strip()),
        given=given,
        against=_against(finding, number(finding.usual.centre), wording.unit(name) or name),
        span=f"{span_h:g}",
        lasted={0.25: "15 minutes", 1: "an hour"}.get(span_h, f"{span_h:g} hours"),
        count=value,
        most=high,
    )


def _given(finding: Finding) -> str:
    """What the usual range takes into account, after a space."""
    if finding.basis == "context":
        return f" at this {finding.predictor}"
    if finding.basis == "related" and finding.peers:
        return f" for what the {finding.peers} other {finding.predictor} do"
    return f" for this {finding.predictor}" if finding.basis == "related" else ""


def _against(finding: Finding, centre: str, kind: str) -> str:
    """How a value differs from its peers'. `kind` is the field's unit, or else its name."""
    others, median = f"the {finding.peers} other {finding.predictor}", finding.usual.centre
    # A share of a temperature means nothing, since its zero is arbitrary.
    is_amount = not (finding.is_state or "°" in kind or "temp" in kind.lower())
    if is_amount and median > 0 and 0 < finding.value < 10 * median:
        share = abs(finding.value / median - 1)
        return f"{share:.0%} {'more' if finding.side > 0 else 'less'} than {others} ({centre})"
    return f"while {others} average {centre}"
