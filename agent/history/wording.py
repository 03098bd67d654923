"""The history's own sentences: a change of a device's limits, and a fault under a mute."""

from collections.abc import Iterator

from agent.history.types import PastIncident
from agent.model.views import DeviceLimits
from agent.status.fields import limit_facts


def describe_changes(before: DeviceLimits, now: DeviceLimits) -> Iterator[str]:
    """A sentence for each field whose limits differ. Their order and their unit do not count."""
    name = now.label or before.label or now.device
    for field in dict.fromkeys([*now.limits, *before.limits]):
        if set(before.limits.get(field, ())) == set(now.limits.get(field, ())):
            continue
        was, rules = ("; ".join(limit_facts(each, field).rules()) for each in (before, now))
        if not rules:
            yield f"{name}: {field} has no limit now. It was: {was}."
        elif was:
            yield f"{name}: the limit on {field} is now: {rules}. It was: {was}."
        else:
            yield f"{name}: the limit on {field} is: {rules}."


def describe_limits(in_force: DeviceLimits) -> str:
    rules = (
        f"{name} {rule}" for name in in_force.limits for rule in limit_facts(in_force, name).rules()
    )
    return "; ".join(rules) or "none"


def under_a_mute(incident: PastIncident) -> str:
    """What to say of an incident that is `muted`."""
    reason = f" ({incident.mute_reason})" if incident.mute_reason else ""
    told = "so nobody was told" if incident.withheld else "and was reported when that ended"
    return f"It was found during a mute{reason}, {told}."
