"""Which fields to blame for signs past their limits, and what kind of trouble it is."""

import numpy as np

from agent.detect.anomaly.envelope import Envelope
from agent.detect.anomaly.evidence import Evidence
from agent.detect.anomaly.jump import Jump
from agent.detect.anomaly.signs import MEDIUM, NEGATED, ROUGHNESS, SLOW, STEP, VALUE
from agent.detect.findings import Blame, Pattern
from agent.model.arrays import Floats

_BLAMED = 3


def diagnose(
    evidence: Evidence, signs: Floats, halted: int | None
) -> tuple[int, Jump | None, list[Blame], Pattern]:
    """The channel most to blame, its jump if it made one, and what to tell the user."""
    scores, envelope, jump = evidence.scores(signs), evidence.envelope, None
    if halted is not None and scores.max() <= 1:
        return halted, None, [usual(envelope, halted, float(signs[VALUE, halted]))], "rhythm"
    channels = _suspects(scores)
    lead = channels[0]
    if scores[STEP, lead] > 1:
        before, after = evidence.smoothed[VALUE, lead], signs[VALUE, lead]
        score, slope = float(scores[STEP, lead]), envelope.slope(lead)
        jump = Jump.of(lead, float(before), float(after), score, slope)
    explained = [_explain(envelope, channel, signs, scores, jump) for channel in channels]
    return lead, jump, [blame for blame, _ in explained], explained[0][1]


def _suspects(scores: Floats) -> list[int]:
    """Up to three channels, worst first. A value comes before any remainder."""
    worst = scores.max(0)
    width = len(worst) // 2
    own, remainder = worst[:width], worst[width:]
    if own.max() > 1:
        return [c for c in np.argsort(-own)[:_BLAMED].tolist() if own[c] > 1]
    # One bad field spoils the remainders of all that lean on it, but only it has moved itself.
    guilt = np.where(remainder > 0.7 * remainder.max(), remainder * remainder * (0.5 + own), 0)
    return [width + int(np.argmax(guilt))]


def usual(envelope: Envelope, column: int, value: float) -> Blame:
    return Blame(column, value, float(envelope.centre[column]), *envelope.band(column))


def _explain(
    envelope: Envelope, channel: int, signs: Floats, scores: Floats, jump: Jump | None
) -> tuple[Blame, Pattern]:
    column = channel % (signs.shape[1] // 2)
    blame = usual(envelope, column, float(signs[VALUE, column]))
    looks_usual = blame.low <= blame.value <= blame.high
    if channel != column:
        blame.expected = blame.value - float(signs[VALUE, channel] - envelope.centre[channel])
        return blame, "relation"
    if jump and jump.channel == channel:
        if looks_usual:
            step = float(envelope.peaks[STEP, channel])
            blame = Blame(column, blame.value, jump.before, jump.before - step, jump.before + step)
        return blame, "jump"
    row = int(scores[:, channel].argmax()) % NEGATED
    if row == ROUGHNESS or (row != SLOW and scores[ROUGHNESS, channel] > 0.8):
        return blame, "noise"
    if looks_usual and row in (MEDIUM, SLOW):
        # Only the average is off, so that is what the sentence must show.
        low, high = envelope.peaks[[NEGATED + row, row], channel].tolist()
        blame = Blame(column, float(signs[row, channel]), blame.expected, -low, high)
    return blame, "drift" if row == SLOW else "level"
