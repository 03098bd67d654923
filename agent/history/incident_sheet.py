"""What the page that answers a notification shows. It is plain data, so that it can also be sent
to the office."""

from datetime import datetime

from msgspec import Struct

from agent.history.types import PastIncident
from agent.status.fields import FieldFacts


class FieldCourse(Struct, frozen=True):
    """An incident's first field, from some time before it began. Times are UTC seconds."""

    incident: str
    field: FieldFacts
    start_s: float
    end_s: float
    points: list[tuple[float, float]]
    """Single readings as far back as they are kept, and means of quarter-hours before that."""
    gaps: list[tuple[float, float]]
    usual: list[tuple[float, float, float]]
    """The start of each quarter-hour that had a usual range, and that range."""


class IncidentSheet(Struct, frozen=True):
    gateway: str
    timezone: str | None
    time: datetime
    incidents: list[PastIncident]
    """Those that the token names and that the history still has, the open ones first."""
    outdated: list[str]
    """The ids of those whose field is no longer being read."""
    muted_until: dict[str, datetime]
    """By device."""
    courses: list[FieldCourse]
    outcome: str = ""
    """What came of the answer, if one was given."""
