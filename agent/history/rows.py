"""What the history's rows have in common: a checksum, and a size."""

import zlib

from agent.storage.store import Store

LAZY_COMMIT_S = 60.0
"""How long a change waits for a commit, if a power cut would only mean doing it again."""
_REPORTED = b"damaged"


def add_checksum(content: bytes, subject: str = "") -> bytes:
    """Put a checksum in front. It also covers `subject`, what the row's columns say that it is."""
    return zlib.crc32(content, zlib.crc32(subject.encode())).to_bytes(4) + content


def checked_content(
    store: Store, table: str, key: int, value: object, subject: str = ""
) -> bytes | None:
    """None if the row is damaged. That is reported once, and the row keeps its place in a page."""
    if isinstance(value, bytes) and add_checksum(value[4:], subject) == value:
        return value[4:]
    if value != _REPORTED:
        store.damage.add_lost("a row of the history")
        store.write(f"UPDATE {table} SET value = ? WHERE key = ?", _REPORTED, key)
    return None


def size_on_disk(value: bytes, *names: str) -> int:
    """With the row's index entries and its share of the pages' unused ends.

    It errs on the large side; benchmarks/history.py compares it with the file.
    """
    return round(1.25 * (len(value) + 2 * sum(len(name.encode()) for name in names) + 60))
