"""What the history's rows have in common: a checksum, a size, and a write that may be refused."""

import logging
import zlib
from typing import TypeVar

import msgspec

from agent.system.log import sparingly

LAZY_COMMIT_S = 60.0
"""How long a change waits for a commit, if a power cut would only mean doing it again."""

_T = TypeVar("_T")


def seal(content: bytes, subject: str = "") -> bytes:
    """Put a checksum in front. It also covers `subject`, what the row's columns say that it is."""
    return zlib.crc32(content, zlib.crc32(subject.encode())).to_bytes(4) + content


def unseal(value: object, subject: str = "") -> bytes | None:
    """None, and a line in the log, if the row is damaged."""
    if isinstance(value, bytes) and seal(value[4:], subject) == value:
        return value[4:]
    sparingly(
        logging.ERROR,
        "history damaged",
        "a row of the history is damaged, and is left out; check the disk",
    )
    return None


def pack(content: object) -> bytes:
    return seal(msgspec.msgpack.encode(content))


def unpack(value: object, kind: type[_T]) -> _T | None:
    content = unseal(value)
    return None if content is None else msgspec.msgpack.decode(content, type=kind)


def size_on_disk(value: bytes, *names: str) -> int:
    """With the row's index entries and its share of the pages' unused ends.

    It errs on the large side; benchmarks/history.py compares it with the file.
    """
    return round(1.25 * (len(value) + 2 * sum(len(name.encode()) for name in names) + 60))
