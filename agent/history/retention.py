"""Keeps the history within `history.keep` and `history.max_megabytes`, a small step at a time.

Deleted rows leave free pages, which new rows use: the file stops growing, and does not shrink.
"""

import logging
from math import inf

from agent.config.history import HistorySettings
from agent.history.rows import LAZY_COMMIT_S
from agent.model.clocks import DAY_S
from agent.model.text import count, duration
from agent.storage.store import Store
from agent.system.log import sparingly

ROWS_A_STEP = 500
"""The most rows that one step deletes."""
_CUT = "history cut"
"""The note that says until when rows were deleted for lack of room, and at what `max_megabytes`."""


def delete_some(store: Store, settings: HistorySettings, now_s: float, other_bytes: int) -> bool:
    """Delete a few rows that are too old, or that make the history too large.

    Returns False once there is nothing more to delete. Open incidents and running mutes always
    stay. `other_bytes`, the journal's size, counts towards the total but cannot be deleted here.
    """
    before_s = _expired_before_s(store, settings.keep, now_s)
    if _delete_days(store, before_s, inf) or _delete_entries(store, before_s, inf):
        return True
    days_bytes, entries_bytes = sizes(store)
    excess = days_bytes + entries_bytes + other_bytes - settings.max_megabytes * 1e6
    if excess <= 0:
        return False
    text = "the history has reached history.max_megabytes, so its oldest part is deleted"
    sparingly(logging.WARNING, "history full", text)
    # The larger part gives way, so that neither aggregates nor incidents can push the other out.
    cut_s = _delete_entries(store, now_s, excess) if entries_bytes > days_bytes else None
    cut_s = cut_s or _delete_days(store, inf, excess) or _delete_entries(store, now_s, excess)
    if cut_s:
        # Whole days only, so that the note is not written again with every step.
        earlier_s, _ = store.note(_CUT) or (0, 0)
        store.put_note(_CUT, (max(earlier_s, -(-cut_s // DAY_S) * DAY_S), settings.max_megabytes))
    return cut_s is not None


def shortfall(store: Store, settings: HistorySettings, now_s: float) -> str | None:
    """The problem that the history is shorter than `keep`, until it has been given more room."""
    cut_s, megabytes = store.note(_CUT) or (-inf, 0)
    if cut_s <= now_s - settings.keep or settings.max_megabytes > megabytes:
        return None
    days = count(int(max(now_s - cut_s, 0) // DAY_S), "day")
    return (
        f"the history is whole for only {days}, though history.keep is {duration(settings.keep)}; "
        "raise history.max_megabytes, or lower keep"
    )


def sizes(store: Store) -> tuple[float, float]:
    """The bytes of the compacted aggregates, and of the entries."""
    # A damaged size must not count as a history that is far too large.
    query = "SELECT total(size) FROM {} WHERE size BETWEEN 0 AND 100000"
    ((days,),) = store.query(query.format("history_days"))
    ((entries,),) = store.query(query.format("history_entries"))
    return days, entries


def _expired_before_s(store: Store, keep_s: float, now_s: float) -> float:
    """The time before which rows are too old to keep.

    A clock that jumps years ahead must not erase the history. So the newest stored days, as many
    as `keep` has, stay whatever the clock says.
    """
    kept_days = int(min(keep_s // DAY_S, 1e6))
    if not kept_days:
        return now_s - keep_s
    query = "SELECT DISTINCT day FROM history_days ORDER BY day DESC LIMIT 1 OFFSET ?"
    for (day,) in store.query(query, kept_days - 1):
        if isinstance(day, int):
            return min(now_s - keep_s, day * DAY_S)
    return -inf


def _delete_days(store: Store, before_s: float, enough_bytes: float) -> float | None:
    day = _delete(store, "history_days", "day", before_s / DAY_S - 1, enough_bytes)
    return None if day is None else (day + 1) * DAY_S


def _delete_entries(store: Store, before_s: float, enough_bytes: float) -> float | None:
    return _delete(store, "history_entries", "end_s", before_s, enough_bytes)


def _delete(
    store: Store, table: str, time: str, latest: float, enough_bytes: float
) -> float | None:
    """Delete the oldest rows up to `latest`, until `enough_bytes` are freed.

    Returns the time of the last that went, or None if none did.
    """
    query = f"SELECT key, size + 0, {time} FROM {table} WHERE {time} <= ? ORDER BY {time} LIMIT ?"
    keys, last = [], None
    for key, size, row_time in store.query(query, latest, ROWS_A_STEP):
        keys.append((key,))
        last = max(row_time, 1.0)
        if (enough_bytes := enough_bytes - (size or 0)) <= 0:
            break
    delete = f"DELETE FROM {table} WHERE key = ?"
    return last if keys and store.write_many(delete, keys, within_s=LAZY_COMMIT_S) else None
