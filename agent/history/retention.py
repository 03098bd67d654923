"""Keeps the history within `history.keep` and `history.max_megabytes`, a small step at a time.

Deleted rows leave free pages, which new rows use: the file stops growing, and does not shrink.
"""

import logging
from math import inf

from agent.config.history import HistorySettings
from agent.history.aggregates import DAY_S
from agent.history.rows import LAZY_COMMIT_S
from agent.storage.store import Store
from agent.system.log import sparingly

ROWS_A_STEP = 500


def delete_some(store: Store, settings: HistorySettings, now_s: float, other_bytes: int) -> bool:
    """False once there is nothing more to delete. Open incidents and running mutes always stay.

    `other_bytes` counts towards the size, and cannot be deleted here.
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
    # The larger part gives way, so that neither summaries nor incidents can push the other out.
    if entries_bytes > days_bytes and _delete_entries(store, now_s, excess):
        return True
    return _delete_days(store, inf, excess) or _delete_entries(store, now_s, excess)


def sizes(store: Store) -> tuple[float, float]:
    """The bytes of the compacted summaries, and of the entries."""
    # A damaged size must not count as a history that is far too large.
    query = "SELECT total(size) FROM {} WHERE size BETWEEN 0 AND 100000"
    ((days,),) = store.query(query.format("history_days"))
    ((entries,),) = store.query(query.format("history_entries"))
    return days, entries


def _expired_before_s(store: Store, keep_s: float, now_s: float) -> float:
    """A clock that jumps years ahead must not erase the history.

    So the newest stored days, as many as `keep` has, stay whatever the clock says.
    """
    kept_days = int(min(keep_s // DAY_S, 1e6))
    if not kept_days:
        return now_s - keep_s
    query = "SELECT DISTINCT day FROM history_days ORDER BY day DESC LIMIT 1 OFFSET ?"
    for (day,) in store.query(query, kept_days - 1):
        if isinstance(day, int):
            return min(now_s - keep_s, day * DAY_S)
    return -inf


def _delete_days(store: Store, before_s: float, enough_bytes: float) -> bool:
    return _delete(store, "history_days", "day", before_s / DAY_S - 1, enough_bytes)


def _delete_entries(store: Store, before_s: float, enough_bytes: float) -> bool:
    return _delete(store, "history_entries", "end_s", before_s, enough_bytes)


def _delete(store: Store, table: str, time: str, latest: float, enough_bytes: float) -> bool:
    query = f"SELECT key, size + 0 FROM {table} WHERE {time} <= ? ORDER BY {time} LIMIT ?"
    keys = []
    for key, size in store.query(query, latest, ROWS_A_STEP):
        keys.append((key,))
        if (enough_bytes := enough_bytes - (size or 0)) <= 0:
            break
    delete = f"DELETE FROM {table} WHERE key = ?"
    return bool(keys) and store.write_many(delete, keys, within_s=LAZY_COMMIT_S)
