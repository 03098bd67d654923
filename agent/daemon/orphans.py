"""The `resolved` messages of incidents that the engine can no longer follow."""

from msgspec import UNSET
from msgspec.structs import replace

from agent.model.events import Incident, Resolution, resolved_id, utc


def lost_to_damage(opened: Incident, now_utc_s: float) -> Incident:
    return _resolved(opened, "relearned", "its record in the state file was damaged", now_utc_s)


def lost_to_full_disk(opened: Incident, now_utc_s: float) -> Incident:
    return _resolved(opened, "retired", "the agent stopped while its disk was full", now_utc_s)


def _resolved(opened: Incident, resolution: Resolution, cause: str, now_utc_s: float) -> Incident:
    return replace(
        opened,
        id=resolved_id(opened.incident),
        time=utc(now_utc_s),
        state="resolved",
        resolution=resolution,
        summary=f"{opened.summary.rstrip('.')}. This is no longer followed, as {cause}. "
        "It may not have recovered: check it",
        latest=UNSET,
        acknowledged=UNSET,
    )
