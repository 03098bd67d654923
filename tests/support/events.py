"""Events and readers for the tests of the state file."""

from datetime import UTC, datetime

from agent.model.events import Alert, Digest, Incident
from agent.upstream.outbox import LANE_SPAN, LANES

TIME = datetime(2026, 1, 1, tzinfo=UTC)


def event(kind, number, state="open"):
    common = {"id": f"{number:05}", "site": "s", "device": "d", "time": TIME}
    if kind == "incident":
        told = {"kind": "limit", "severity": "warning", "summary": "", "fields": [], "since": TIME}
        return Incident(**common, **told, incident=f"i{number}", state=state)
    alert = Alert(**common, detector="mahalanobis", seq=0, values={}, score=1, fields=[])
    if kind == "alert":
        return alert
    return Digest(**common, count=1, first=TIME, last=TIME, worst=alert)


def contents(outbox):
    """The key and the payload of each row, in the order of sending."""
    found = []
    for lane in LANES:
        key = lane
        while row := outbox.next(key, lane + LANE_SPAN - 1):
            found.append((key := row.key, row.payload))
    return found
