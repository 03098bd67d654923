"""The title and the text of a notification, as plain text.

What matters most comes first, since a short service such as SMS cuts off the end.
"""

from collections import Counter
from collections.abc import Collection

from msgspec import UNSET

from agent.model.events import Incident
from agent.model.text import count, duration, printable
from agent.notify.types import Notice, NoticeBatch, Notification, TrackedNotice
from agent.status import wording

MAX_LISTED = 10
MAX_LINE_CHARS = 400
MAX_TITLE_CHARS = 200
LATE_S = 120.0
"""From this age on, a notification says how late it is, and how long an incident has been open."""
FRESH_S = 30.0
"""For this long after an opening, its summary is recent enough that the value now is not added."""


def incident_notice(incident: Incident, *, muted: bool = False, outdated: bool = False) -> Notice:
    # An outage of the broker or of a source stands in for the `silent` incidents of all its
    # devices, so every entry gets it, whatever its `devices`.
    return Notice(
        id=incident.incident,
        device=None if incident.is_outage else incident.device,
        name=incident.label or incident.device,
        what=wording.KINDS[incident.kind],
        severity=incident.severity,
        summary=incident.summary,
        asset=incident.asset or None,
        progress=wording.progress(incident, outdated),
        acknowledged=bool(incident.acknowledged),
        muted=muted,
    )


def ending_summary(incident: Incident) -> str:
    """A resolved incident's summary, with its peak if it has one."""
    if incident.peak is UNSET:
        return incident.summary
    return f"{incident.summary}; peak {wording.quantity(incident.peak, incident.unit or None)}"


def trial(origin: str, address: str) -> Notification:
    """The test notification that `check` sends."""
    body = f"This is a test of {address}, sent by stare-agent check. It reports no fault."
    return Notification(_title(origin, "test notification"), body, "info")


def notification(
    batch: NoticeBatch, origin: str, still_open: Collection[Notice], given_up: int = 0
) -> Notification:
    """`given_up` counts the incidents that were dropped since the last notification."""
    lines = [_line(item, batch) for item in batch.items[:MAX_LISTED]]
    if unlisted := batch.items[MAX_LISTED:]:
        names = dict.fromkeys(item.notice.name for item in unlisted)
        lines.append(f"And {len(unlisted)} more: {', '.join(names)}")
    headline = f"{_state(batch)} {_subject(batch)}"
    # An ending must not read as an all-clear while the same equipment has another fault.
    others = _related_notices(batch, still_open) if batch.occasion == "ending" else []
    if others:
        headline += f"; {len(others)} still open"
        lines.append(f"Still open: {'; '.join(f'{x.name}, {x.what}' for x in others)}")
    if batch.late_s >= LATE_S and batch.occasion != "reminder":
        lines.append(f"This notification is {duration(batch.late_s)} late.")
    if given_up:
        lines.append(f"Too many waited, so {count(given_up, 'incident')} went untold.")
    body = "\n".join(_clipped(line, MAX_LINE_CHARS) for line in lines)
    if batch.occasion == "ending":
        all_clear = not others and _resolutions(batch) == {"recovered"}
        return Notification(_title(origin, headline), body, "success" if all_clear else "info")
    critical = batch.items[0].notice.severity == "critical"
    return Notification(_title(origin, headline), body, "failure" if critical else "warning")


def _state(batch: NoticeBatch) -> str:
    severity = batch.items[0].notice.severity.upper()
    if batch.occasion == "ending":
        return "RECOVERED" if _resolutions(batch) == {"recovered"} else "CLOSED"
    return severity if batch.occasion == "opening" else f"STILL {severity}"


def _subject(batch: NoticeBatch) -> str:
    notices = [item.notice for item in batch.items]
    first = notices[0]
    if len(notices) == 1:
        asset = f" ({first.asset})" if first.asset else ""
        what = f"was: {first.what}" if batch.occasion == "ending" else first.what
        return f"{first.name}{asset}, {what}"
    counts = Counter(notice.what for notice in notices)
    what = first.what if len(counts) == 1 else ", ".join(f"{n} {x}" for x, n in counts.items())
    shared = {notice.asset or notice.name for notice in notices}
    where = f"{shared.pop()}, " if len(shared) == 1 else ""
    return f"{where}{len(notices)} incidents ({what})"


def _line(item: TrackedNotice, batch: NoticeBatch) -> str:
    notice = item.notice
    if item.has_ended:
        if batch.occasion == "ending":
            return item.ending_summary
        return f"{notice.summary}; it has since ended"
    clauses, age_s = [notice.summary], batch.time_s - item.opened_s
    if notice.progress and (batch.occasion == "reminder" or age_s >= FRESH_S):
        clauses.append(notice.progress)
    if age_s >= LATE_S:
        # "At least", since the incident may have been open before this address was added.
        clauses.append(f"open for at least {duration(age_s)}")
    if notice.acknowledged:
        clauses.append("it is acknowledged")
    return "; ".join(clauses)


def _related_notices(batch: NoticeBatch, still_open: Collection[Notice]) -> list[Notice]:
    """The open notices that share a device or an asset with the batch."""
    devices = {item.notice.device for item in batch.items}
    assets = {item.notice.asset for item in batch.items} - {None}
    return [each for each in still_open if each.device in devices or each.asset in assets]


def _resolutions(batch: NoticeBatch) -> set[str]:
    return {item.resolution for item in batch.items if item.has_ended}


def _title(origin: str, headline: str) -> str:
    return _clipped(f"{origin}: {headline}" if origin else headline, MAX_TITLE_CHARS)


def _clipped(text: str, most: int) -> str:
    text = printable(text[: most + 1])
    return text if len(text) <= most else f"{text[: most - 3]}..."
