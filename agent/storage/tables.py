"""The tables of named values, whose rows each have a checksum.

None has an index. An index is a second copy of the keys, which no checksum would cover.
"""

import hashlib
import zlib
from typing import Any, Literal, get_args

Table = Literal["records", "notes", "incidents", "notifications", "receipts"]
"""What each table holds:

records        the engine's devices, models and incidents, as `agent/engine/stored.py` defines them
notes          small values in JSON, such as the agent's identity
incidents      a second copy of each incident's latest message, until it has ended upstream
notifications  notifications that wait, and those sent for open incidents
receipts       the latest QoS 1 messages that were handled
"""

STATEMENTS = tuple(
    f"CREATE TABLE {table} (key INTEGER PRIMARY KEY, name, value, checksum)"
    for table in get_args(Table)
)


def key_of(name: str) -> int:
    """The row id under which a name is stored: a hash of it, so that the name needs no index."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 1


def with_checksum(*columns: Any) -> tuple[Any, ...]:
    """These columns, of which the last is bytes, followed by their checksum."""
    *small, value = columns
    return (*columns, zlib.crc32(value, zlib.crc32(ascii(small).encode())))


def is_intact(row: tuple[Any, ...]) -> bool:
    return isinstance(row[-2], bytes) and with_checksum(*row[:-1]) == row
