"""The state, from format 1 to format 2, which from_2.py then takes further.

Every row gains a checksum. Format 1 kept one record for each device, with its models packed inside.
Both formats are handled as plain MessagePack, so that this file needs no class of either release.
Format 1's incident detector has no counterpart: the engine starts a baseline from STARE's window.
"""

import sqlite3
from math import inf
from typing import Any

import msgspec
from msgspec import json, msgpack

from agent.storage.tables import Table, key_of, with_checksum

_Plain = dict[str, Any]
_PAUSES_OF_A_HABIT = 3
"""Format 1 knew one habitual pause. Format 2 expects a pause at any time after this many."""
_UNREADABLE = (LookupError, TypeError, AttributeError, msgspec.MsgspecError)


def copy_tables(old: sqlite3.Connection, new: sqlite3.Connection) -> list[str]:
    """Fill an empty database with the old one's content. Returns what could not be read."""
    unreadable = []
    for row in old.execute("SELECT key, device, incident, payload FROM outbox"):
        if isinstance(row[1], str) and isinstance(row[3], bytes):
            new.execute("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", with_checksum(*row))
        else:
            unreadable.append("a waiting message")
    for name, value in old.execute("SELECT CAST(key AS TEXT), CAST(value AS BLOB) FROM notes"):
        if name and value:
            _put(new, "notes", name, value)
    for name, packed in old.execute("SELECT CAST(key AS TEXT), CAST(value AS BLOB) FROM records"):
        try:
            converted = convert(name or "", packed or b"")
        except _UNREADABLE:
            unreadable.append(f"the record {name!r}")
            continue
        for key, value in converted:
            _put(new, "records", key, value)
    return unreadable


def convert(key: str, packed: bytes) -> list[tuple[str, bytes]]:
    """The records of format 2 that one record of format 1 becomes."""
    old = msgpack.decode(packed)
    if key == "site":
        outages = {scope: list(map(_incident, cases)) for scope, cases in old["cases"].items()}
        return [("outages", msgpack.encode(outages))]
    name = key.removeprefix("device:")
    records = [(f"device:{name}", msgpack.encode(_device(old)))]
    if old.get("models"):
        try:
            models = msgpack.encode(_models(old))
        except _UNREADABLE:
            # The engine will report these models, and keep the device's incidents.
            models = old["models"]
        records.append((f"models:{name}", models))
    return records


def _put(new: sqlite3.Connection, table: Table, name: str, value: bytes) -> None:
    row = with_checksum(key_of(name), name, value)
    new.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", row)


def _device(old: _Plain) -> _Plain:
    saved, fields, joiner = old["saved"], old["fields"], old["fields"]["joiner"]
    rhythm, until, waiting = old["rhythm"], old["muted_until"], joiner["waiting"]
    # Device time starts out as the monotonic time that format 1 counted in.
    heard_s = rhythm["last_s"]
    return {
        "saved_s": saved["mono_s"],
        "source": old["source"],
        "topic": None,
        "established": old["established"],
        "interval": _interval(rhythm),
        "clock": _clock(heard_s, fields["time_s"] or rhythm["last_utc_s"]),
        "fields": {name: _field(name, turn, old) for name, turn in joiner["turns"].items()},
        "rounds": joiner["round"],
        "unjoined": waiting and _unjoined(waiting, joiner),
        "listened_s": 0.0,
        "incidents": list(map(_incident, old["cases"])),
        "resolved": [],
        "breaches": {name: _breach(breach, heard_s) for name, breach in old["breaches"].items()},
        "mute": until and (until["mono_s"] - saved["mono_s"], until["utc_s"], None),
        "alerts_sent": [(at["mono_s"], at["utc_s"]) for at in old["gate"]["sent"]],
        "digest": _digest(old["gate"]),
        "seen": b"",
    }


def _interval(old: _Plain) -> _Plain:
    to_utc_s = old["last_utc_s"] - old["last_s"]
    pauses = [(start_s + to_utc_s, length_s) for start_s, length_s in old["outages"]]
    if old["habit_s"]:
        pauses += [(old["last_utc_s"] - old["habit_s"], old["habit_s"])] * _PAUSES_OF_A_HABIT
    return old | {
        "report_s": old["beat_s"],
        "run_s": old["first_s"],
        "reports": old["beats"],
        "steady_reports": old["steady_beats"],
        "pauses": pauses,
        "buffered": False,
        "successor": old["heir"],
        "by_exception": False,
    }


def _clock(heard_s: float, utc_s: float) -> _Plain:
    known = {"device_s": heard_s, "utc_s": utc_s, "arrival_s": heard_s}
    return known | {"stated_s": None, "step_s": 0.0, "error_s": None, "wrong": False, "batches": 0}


def _unjoined(waiting: _Plain, joiner: _Plain) -> tuple[object, ...]:
    due = joiner["close_by_s"], joiner["due_s"]
    return waiting["values"], joiner["heard"], waiting["time_s"], *due


def _field(name: str, turn: list[Any], old: _Plain) -> _Plain:
    bad = old["troubles"].get(name)
    keys = ("since_s", "began_s", "level", "good_run", "bad", "values")
    return {
        "value": old["fields"]["held"].get(name),
        "kind": "number",
        "topic": None,
        "turn": turn,
        "presence": (0.0, old["fields"]["time_s"] or turn[1], 0, 0.0, 0.0, 0.0, 0.0, True),
        "bad_values": bad and [bad[key] for key in keys],
    }


def _breach(old: _Plain, heard_s: float) -> _Plain:
    counting = old["due_s"] < inf
    return {
        "value": old["value"],
        "at_s": heard_s,
        "judged": old["value"],
        "applies": True,
        "level_s": old["lasted_s"] if counting else 0.0,
        "since_s": old["since_s"] if counting and old["outside"] else None,
        "parts": [],
        "newest": None,
        "stands": True,
    }


def _incident(old: _Plain) -> _Plain:
    value = old["fields"][0]["value"] if old["fields"] else None
    # An anomaly was the whole device's. It is now that of the field most to blame.
    subjects = [old["fields"][0]["name"]] if old["kind"] == "anomaly" else old["subjects"]
    return old | {
        "fields": json.encode(old["fields"]),
        "subjects": subjects,
        "abnormal": subjects,
        "opened": old["opened"] and json.encode(old["opened"]),
        "peak": value,
        "latest": value,
        "acknowledged": False,
        "recurrences": 0,
        "settled_s": None,
    }


def _digest(gate: _Plain) -> _Plain | None:
    folded: _Plain | None = gate["folded"]
    return folded and folded | {"due_s": gate["due_s"], "worst": json.encode(folded["worst"])}


def _models(old: _Plain) -> _Plain:
    """The models as format 2 has them. Their arrays stay packed as they are."""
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
        "seq_offsets": [],
        "baseline": None,
    }
