"""The time that a fault covers on a page, without any step of a clock."""

from agent.history.types import PastIncident
from agent.model.clocks import HOUR_S

STEP_S = 120.0
"""A clock has stepped if a fault's start and end are this much further apart than it lasted."""
STEP_WHILE_OPEN_S = 3 * HOUR_S
"""The same for an open incident, whose length also stands still while a recovery is confirmed."""


def has_clock_step(incident: PastIncident, now_s: float = 0) -> bool:
    """Whether a clock was set forward during the fault. An open one needs `now_s`."""
    end_s = incident.ended.timestamp() - STEP_S if incident.ended else now_s - STEP_WHILE_OPEN_S
    return incident.lasted_s is not None and incident.since.timestamp() + incident.lasted_s < end_s


def fault_span(incident: PastIncident, now_s: float) -> tuple[float, float]:
    """From `since` to `until`, or to now. Across a step of a clock, its length up to its end."""
    since_s = incident.since.timestamp()
    end_s = max(incident.ended.timestamp() if incident.ended else now_s, since_s)
    return end_s - (incident.lasted_s or 0) if has_clock_step(incident, now_s) else since_s, end_s
