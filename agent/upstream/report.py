"""The report: all that the office needs to know of a gateway, in one compressed message.

The status lists only 20 incidents, and the last will replaces it. The report follows the status on
a topic of its own, so it outlasts the will, and two gateways of one name each have their own.
"""

import zlib
from collections.abc import Sequence

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from agent.model.events import Incident
from agent.model.status import IncidentBrief, ReportMessage, Status, StatusMessage
from agent.status import freshness, headline, wording

MAX_LISTED = 3000
"""The most incidents, the most withheld faults and the most devices that a report lists."""
MAX_PACKED_BYTES = 90_000
"""In Base64, a report of this size stays below the 128 kB that AWS IoT allows."""
MAX_UNPACKED_BYTES = 4_000_000


class Report(Struct, frozen=True, omit_defaults=True):
    status: StatusMessage
    """The status message, but with every open incident. Its `counts` show if some were left out."""
    withheld: list[IncidentBrief] = []
    """The faults that mutes are holding back."""
    devices: list[str] = []
    """The names of all devices, or none if they are too many."""
    doubt: str = ""
    """Why the absence of incidents is no all-clear, such as a device that is not heard."""


def make_report(message: StatusMessage, status: Status, withheld: Sequence[Incident]) -> Report:
    """`message` is the status message that was made of `status`."""
    tone, verdict = headline.verdict(status)
    return Report(
        replace(message, incidents=briefs(status, status.incidents)),
        briefs(status, withheld),
        [device.device for device in status.devices],
        verdict if tone == "warning" else "",
    )


def briefs(status: Status, incidents: Sequence[Incident]) -> list[IncidentBrief]:
    """These incidents of `status`: critical first, then unacknowledged, then the newest."""
    unheard = freshness.unheard(status.devices, status.incidents, status.local.connected)
    outdated = freshness.outdated(status.devices, incidents)
    return [
        IncidentBrief(
            incident=each.incident,
            device=each.device,
            kind=each.kind,
            severity=each.severity,
            since=each.since,
            summary=each.summary,
            acknowledged=bool(each.acknowledged),
            label=each.label,
            asset=each.asset,
            progress=wording.progress(each, each.device in unheard or each.incident in outdated)
            or UNSET,
            muted=each.muted or UNSET,
            condition=each.condition,
        )
        for each in sorted(incidents, key=_rank)
    ]


def pack(report: Report) -> bytes:
    """The report's message. What does not fit is left out, the least urgent first."""
    most = MAX_LISTED
    while True:
        report = Report(
            replace(report.status, incidents=(report.status.incidents or [])[:most]),
            report.withheld[:most],
            report.devices if len(report.devices) <= most else [],
            report.doubt,
        )
        text = msgspec.json.encode(report)
        data = zlib.compress(text)
        if not most or (len(text) <= MAX_UNPACKED_BYTES and len(data) <= MAX_PACKED_BYTES):
            return msgspec.json.encode(ReportMessage(data=data))
        most = most * 3 // 4


def unpack(payload: bytes) -> Report:
    """The inverse of `pack`. Raises ValueError if the message is no report."""
    try:
        data = msgspec.json.decode(payload, type=ReportMessage).data
        text = zlib.decompressobj().decompress(data, MAX_UNPACKED_BYTES)
        return msgspec.json.decode(text, type=Report)
    except (zlib.error, RecursionError) as error:
        raise ValueError(error) from None


def _rank(incident: Incident) -> tuple[bool, bool, float]:
    return incident.severity != "critical", bool(incident.acknowledged), -incident.since.timestamp()
