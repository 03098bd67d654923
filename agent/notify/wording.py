"""The title and the text of a notification, as plain text.

What matters most comes first, since a short service such as SMS cuts off the end.
"""

import hashlib
from collections import Counter
from collections.abc import Collection

from msgspec import UNSET

from agent.model.events import Incident
from agent.model.text import count, duration, printable
from agent.notify.types import Notice, NoticeBatch, Notification, Overview, TrackedNotice
from agent.status import wording

MAX_LISTED = 10
MAX_IN_DIGEST = 25
MAX_LINE_CHARS = 400
MAX_TITLE_CHARS = 200
LATE_S = 120.0
"""From this age on, a notification says how late it is, and how long an incident has been open."""
FRESH_S = 30.0
"""For this long after an opening, its summary is recent enough that the value now is not added."""


def incident_notice(incident: Incident, *, outdated: bool = False) -> Notice:
    # An outage of the broker or of a source stands in for the `silent` incidents of all its
    # devices, so every entry gets it, whatever its `devices`.
    return Notice(
        id=incident.incident,
        device=None if incident.is_outage else incident.device,
        name=incident.label or incident.device,
        what=incident.condition or wording.KINDS[incident.kind],
        severity=incident.severity,
        summary=incident.summary,
        asset=incident.asset or None,
        progress=wording.progress(incident, outdated),
        acknowledged=bool(incident.acknowledged),
        muted=bool(incident.muted),
        kind=incident.kind,
        incident=incident.incident,
        since_s=incident.since.timestamp(),
        unnoticed_s=(incident.time - incident.since).total_seconds(),
    )


def ending_summary(incident: Incident) -> str:
    """A resolved incident's summary, with its peak if it has one."""
    if incident.peak is UNSET:
        return incident.summary
    return f"{incident.summary}; peak {wording.quantity(incident.peak, incident.unit or None)}"


def trial(origin: str, address: str) -> Notification:
    """The test notification that `check` sends. It rings, as a critical incident would."""
    body = f"This is a test of {address}, sent by stare-agent check. It reports no fault."
    return Notification(_title(origin, "test notification"), body, "warning", "ringing")


def notification(
    batch: NoticeBatch, origin: str, still_open: Collection[Notice], given_up: int = 0
) -> Notification:
    """`given_up` counts the incidents that were dropped since the last notification."""
    lines = _listed([(item.notice.name, _line(item, batch)) for item in batch.items], MAX_LISTED)
    headline = f"{_state(batch)} {_subject(batch)}"
    # An ending must not read as an all-clear while the same equipment has another fault.
    others = _related_notices(batch, still_open) if batch.occasion == "ending" else []
    if others:
        headline += f"; {len(others)} still open"
        lines.append(f"Still open: {'; '.join(f'{x.name}, {x.what}' for x in others)}")
    else:
        also = [(x.notice.name, f"Also open: {x.notice.summary}") for x in batch.companions]
        lines += _listed(also, MAX_LISTED)
    if batch.late_s >= LATE_S and batch.occasion != "reminder":
        lines.append(f"This notification is {duration(batch.late_s)} late.")
    title, body, first = _title(origin, headline), _body(lines, given_up), batch.items[0]
    page = hashlib.sha256(f"{origin} {first.thread}".encode()).hexdigest()[:32]
    if batch.occasion == "ending":
        all_clear = not others and _resolutions(batch) == {"recovered"}
        return Notification(title, body, "success" if all_clear else "info", "quiet", page, True)
    unanswered = [x.notice for x in batch.items if not (x.has_ended or x.notice.acknowledged)]
    return Notification(
        title,
        body,
        "failure" if first.notice.severity == "critical" else "warning",
        "ringing" if any(each.severity == "critical" for each in unanswered) else "normal",
        page,
    )


def digest(batch: NoticeBatch, origin: str, overview: Overview, given_up: int = 0) -> Notification:
    """The day's message: what is open, what has ended, and what is muted or unheard."""
    sections = {
        "open": [(x.notice.name, _digest_line(x, batch)) for x in batch.items if not x.has_ended],
        "ended": [(x.notice.name, _digest_line(x, batch)) for x in batch.items if x.has_ended],
    }
    for heading, further in overview.sections.items():
        sections.setdefault(heading, []).extend((names[0], line) for names, line in further)
    lines = []
    for heading, entries in sections.items():
        listed = [f"- {line}" for line in _listed(entries, MAX_IN_DIGEST)]
        lines += [f"{heading.capitalize()}:", *listed, ""] if entries else []
    lines.append(overview.totals)
    if batch.late_s >= LATE_S:
        lines.append(f"This digest is {duration(batch.late_s)} late.")
    counts = ", ".join(f"{len(each):,} {heading}" for heading, each in sections.items() if each)
    title = _title(origin, f"daily digest: {counts or 'all is quiet'}")
    return Notification(title, _body(lines, given_up), "info", page="digest")


def confirmation(origin: str, title: str, text: str) -> Notification:
    """What came of a tap on a button, for all who got the notification."""
    return Notification(_title(origin, title), _body([text]), "info", "quiet")


def _listed(entries: list[tuple[str, str]], most: int) -> list[str]:
    """The lines of the first entries, and the names of the rest. An entry is a name and a line."""
    lines = [line for _, line in entries[:most]]
    if unlisted := [name for name, _ in entries[most:]]:
        lines.append(f"And {len(unlisted)} more: {', '.join(dict.fromkeys(unlisted))}")
    return lines


def _body(lines: list[str], given_up: int = 0) -> str:
    if given_up:
        lines = [*lines, f"Too many waited, so {count(given_up, 'incident')} went untold."]
    return "\n".join(_clipped(line, MAX_LINE_CHARS) for line in lines)


def _digest_line(item: TrackedNotice, batch: NoticeBatch) -> str:
    severity = item.notice.severity.upper()
    if item.has_ended:
        return f"{severity} {item.notice.summary}. {item.ending_summary}"
    return f"{severity} {_line(item, batch)}"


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
    if notice.muted:
        clauses.append("it has passed for now" if notice.kind == "problem" else "it is muted")
    return "; ".join(clauses)


def _related_notices(batch: NoticeBatch, still_open: Collection[Notice]) -> list[Notice]:
    """The open notices that share a device, an asset or a thread with the batch."""
    devices = {item.notice.device for item in batch.items}
    assets = {item.notice.asset for item in batch.items} - {None}
    related = [x for x in still_open if (x.device and x.device in devices) or x.asset in assets]
    return list({x.id: x for x in (*related, *(x.notice for x in batch.companions))}.values())


def _resolutions(batch: NoticeBatch) -> set[str]:
    return {item.resolution for item in batch.items if item.has_ended}


def _title(origin: str, headline: str) -> str:
    return _clipped(f"{origin}: {headline}" if origin else headline, MAX_TITLE_CHARS)


def _clipped(text: str, most: int) -> str:
    text = printable(text[: most + 1])
    return text if len(text) <= most else f"{text[: most - 3]}..."
