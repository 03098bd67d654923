"""What the history's rows have in common: a checksum, and a size."""

import zlib

from agent.storage.store import Store

LAZY_COMMIT_S = 60.0
"""How long a change waits for a commit, if a power cut would only mean doing it again."""
_REPORTED = b"damaged"
"""Replaces the value of a damaged row, so that the damage is reported only once."""


def add_checksum(content: bytes, subject: str = "") -> bytes:
    """The content, with a checksum in front.

    The checksum also covers `subject`, a text made from the row's other columns, such as its day
    and field. So a value that damage has moved to another row fails the check.
    """
    return zlib.crc32(content, zlib.crc32(subject.encode())).to_bytes(4) + content


def checked_content(
    store: Store, table: str, key: int, value: object, subject: str = ""
) -> bytes | None:
    """A row's value without its checksum, or None if the row is damaged.

    A damaged row is reported and marked. It is not deleted, so that the rows after it keep their
    offsets for a reader who is paging through them.
    """
    if isinstance(value, bytes) and add_checksum(value[4:], subject) == value:
        return value[4:]
    if value != _REPORTED:
        store.damage.add_lost("a row of the history")
        store.write(f"UPDATE {table} SET value = ? WHERE key = ?", _REPORTED, key)
    return None


def size_on_disk(value: bytes, *names: str) -> int:
    """An estimate of a row's bytes, with its index entries and its share of unused page space.

    It errs on the large side; benchmarks/history.py compares it with the file.
    """
    return round(1.25 * (len(value) + 2 * sum(len(name.encode()) for name in names) + 60))
