"""The engine's records, from format 1 to format 2.

Format 1 kept one record for each device, with its models packed inside. It is read here as plain
MessagePack, so that this file depends on no class that has since changed. Its incident detector has
no counterpart: the engine starts the baseline from STARE's window.
"""

from math import inf
from typing import Any

import msgspec
from msgspec import json, msgpack

from agent.engine.stored import DEVICE, MODELS, OUTAGES
from agent.engine.stored.device import (
    StoredBreach,
    StoredClock,
    StoredDevice,
    StoredDigest,
    StoredField,
    StoredIncident,
    StoredInterval,
)

_Plain = dict[str, Any]
_PAUSES_OF_A_HABIT = 3


def convert(key: str, packed: bytes) -> list[tuple[str, bytes]]:
    """Raises ValueError if the record cannot be read."""
    try:
        old = msgpack.decode(packed)
        if key == "site":
            outages = {scope: list(map(_incident, cases)) for scope, cases in old["cases"].items()}
            return [(OUTAGES, msgpack.encode(outages))]
        name = key.removeprefix("device:")
        records = [(DEVICE + name, msgpack.encode(_device(old)))]
    except (LookupError, TypeError, AttributeError, msgspec.MsgspecError) as error:
        raise ValueError(f"it is no record of format 1 ({error!r})") from None
    if old.get("models"):
        try:
            models = msgpack.encode(_models(old))
        except (LookupError, TypeError, AttributeError, msgspec.MsgspecError):
            models = old["models"]  # the engine reports these, and keeps the device's incidents
        records.append((MODELS + name, models))
    return records


def _device(old: _Plain) -> StoredDevice:
    """Device time starts out as the monotonic time that format 1 counted in."""
    saved, fields, joiner = old["saved"], old["fields"], old["fields"]["joiner"]
    rhythm, until, waiting = old["rhythm"], old["muted_until"], joiner["waiting"]
    heard_s = rhythm["last_s"]
    return StoredDevice(
        saved["mono_s"],
        old["source"],
        None,
        old["established"],
        _interval(rhythm),
        StoredClock(heard_s, fields["time_s"] or rhythm["last_utc_s"], heard_s),
        {name: _field(name, turn, old) for name, turn in joiner["turns"].items()},
        joiner["round"],
        waiting
        and (
            waiting["values"],
            joiner["heard"],
            waiting["time_s"],
            joiner["close_by_s"],
            joiner["due_s"],
        ),
        incidents=list(map(_incident, old["cases"])),
        breaches={name: _breach(breach, heard_s) for name, breach in old["breaches"].items()},
        mute=until and (until["mono_s"] - saved["mono_s"], until["utc_s"], None),
        alerts_sent=[(at["mono_s"], at["utc_s"]) for at in old["gate"]["sent"]],
        digest=_digest(old["gate"]),
    )


def _interval(old: _Plain) -> StoredInterval:
    to_utc_s = old["last_utc_s"] - old["last_s"]
    pauses = [(start_s + to_utc_s, length_s) for start_s, length_s in old["outages"]]
    if old["habit_s"]:
        pauses += [(old["last_utc_s"] - old["habit_s"], old["habit_s"])] * _PAUSES_OF_A_HABIT
    return StoredInterval(
        first_s=old["first_s"],
        last_s=old["last_s"],
        last_utc_s=old["last_utc_s"],
        report_s=old["beat_s"],
        run_s=old["first_s"],
        messages=old["messages"],
        reports=old["beats"],
        steady_reports=old["steady_beats"],
        gaps_s=old["gaps_s"],
        longest_s=old["longest_s"],
        period_s=old["period_s"],
        pauses=pauses,
        excused_s=old["excused_s"],
        buffered=False,
        successor=old["heir"],
        succeeded=old["succeeded"],
    )


def _field(name: str, turn: list[Any], old: _Plain) -> StoredField:
    bad = old["troubles"].get(name)
    keys = ("since_s", "began_s", "level", "good_run", "bad", "values")
    presence = (0.0, old["fields"]["time_s"] or turn[1], 0, 0.0, 0.0, 0.0, 0.0, True)
    held = old["fields"]["held"].get(name)
    return StoredField(
        held, "number", None, tuple(turn), presence, bad and tuple(map(bad.get, keys))
    )


def _breach(old: _Plain, heard_s: float) -> StoredBreach:
    counting = old["due_s"] < inf
    since_s = old["since_s"] if counting and old["outside"] else None
    level_s = old["lasted_s"] if counting else 0.0
    return StoredBreach(old["value"], heard_s, old["value"], True, level_s, since_s)


def _incident(old: _Plain) -> StoredIncident:
    value = old["fields"][0]["value"] if old["fields"] else None
    # An anomaly was the whole device's. It is now that of the field most to blame.
    subjects = [old["fields"][0]["name"]] if old["kind"] == "anomaly" else old["subjects"]
    return StoredIncident(
        old["kind"],
        old["severity"],
        old["what"],
        old["since_s"],
        json.encode(old["fields"]),
        subjects,
        subjects,
        old["opened"] and json.encode(old["opened"]),
        peak=value,
        latest=value,
    )


def _digest(gate: _Plain) -> StoredDigest | None:
    if folded := gate["folded"]:
        times = folded["first_s"], folded["last_s"], gate["due_s"]
        return StoredDigest(folded["id"], folded["count"], *times, json.encode(folded["worst"]))
    return None


def _models(old: _Plain) -> _Plain:
    """The plain form of a StoredModels. Arrays are stored as they were."""
    models, due = msgpack.decode(old["models"]), old["slide_due"]
    mahalanobis, stare = models["monitor"]["model"], models["stare"]
    frame, grid = stare.pop("frame"), stare["grid"]
    stare["grid"] = frame and grid and frame.pop("fields") | frame | grid
    mahalanobis |= mahalanobis.pop("moments")
    return {
        "readings": old["readings"],
        "alerts": old["alerts"],
        "names": models["names"],
        "mahalanobis": mahalanobis | {"settings": models["monitor_settings"]},
        "stare": stare | {"settings": models["stare_settings"]},
        "counters": old["fields"]["counters"]["watched"],
        "slide_due": due and (due["mono_s"] - old["saved"]["mono_s"], due["utc_s"]),
    }
