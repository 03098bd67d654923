"""How far each recipient has been told of each notice, as it is stored.

The daemon keeps these records in the `notifications` table, and `fleet` in its own state. A key is
`ADDRESS/NOTICE`, where ADDRESS comes from `address_keys`, and the value is a StoredNotice as JSON.
A key with no notice holds a StoredAddress. For an address's further recipients, `+1`, `+2` and so
on follow ADDRESS.

Times are stored as UTC and used as monotonic, so a step of the clock moves no deadline.
"""

import hashlib

import msgspec
from msgspec import Struct

from agent.config.notify import Notify
from agent.model.clocks import GatewayTime
from agent.model.events import Resolution, Severity
from agent.notify.types import Notice, TrackedNotice


class StoredNotice(Struct, omit_defaults=True):
    """A TrackedNotice as it is stored. Its fields are part of the state's format. Times are UTC."""

    device: str | None
    name: str
    what: str
    severity: Severity
    summary: str
    opened: float
    asset: str | None = None
    aliases: tuple[str, ...] = ()
    immediate: bool = False
    told: float | None = None
    """When its opening, or the latest reminder, was delivered."""
    ending: tuple[str, Resolution, float] | None = None
    """The summary, the resolution and the time of an ending that is still to be delivered."""
    thread: str | None = None


class StoredAddress(Struct, omit_defaults=True):
    """What is stored of an address besides its notices."""

    digested: float | None = None
    """The UTC time for which its last digest was sent."""
    tap: tuple[int, str] | None = None
    """The place in ntfy's topic of the last tap that was answered."""


def address_keys(entries: list[Notify], targets: list[str]) -> list[str]:
    """A key for each entry that does not depend on their order, and does not give away the URL.

    `targets` has each entry's URL or, if that cannot be read, the name of its file.
    """

    def rank(index: int) -> tuple[object, ...]:
        entry = entries[index]
        return (
            bool(entry.digest),
            entry.devices,
            entry.severity,
            entry.after or 0,
            str(entry.during),
        )

    keys = [""] * len(entries)
    # Entries that share a URL are numbered in the order of their settings.
    for index in sorted(range(len(entries)), key=rank):
        target = targets[index].encode()
        # The hash is slow, so that a password in the URL cannot be guessed quickly from a backup.
        digest = hashlib.pbkdf2_hmac("sha256", target, b"stare-agent notify", 10_000).hex()[:12]
        keys[index] = f"{digest}-{sum(key.startswith(digest) for key in keys)}"
    return keys


def pack(item: TrackedNotice, now: GatewayTime) -> bytes:
    offset_s, notice, ending = now.utc_offset_s, item.notice, None
    if item.ended_s is not None:
        ending = (item.ending_summary, item.resolution, item.ended_s + offset_s)
    stored = StoredNotice(
        device=notice.device,
        name=notice.name,
        what=notice.what,
        severity=notice.severity,
        summary=notice.summary,
        opened=item.opened_s + offset_s,
        asset=notice.asset,
        aliases=notice.aliases,
        immediate=notice.immediate,
        told=None if item.told_s is None else item.told_s + offset_s,
        ending=ending,
        thread=item.thread,
    )
    return msgspec.json.encode(stored)


def unpack(notice_id: str, packed: bytes, now: GatewayTime) -> TrackedNotice:
    """The inverse of `pack`. Raises ValueError if the record is damaged."""

    def monotonic(utc_s: float) -> float:
        # A Pi with no clock battery starts in the past, so a time in the future counts as now.
        return now.mono_s - max(now.utc_s - utc_s, 0)

    stored = msgspec.json.decode(packed, type=StoredNotice)
    notice = Notice(
        id=notice_id,
        device=stored.device,
        name=stored.name,
        what=stored.what,
        severity=stored.severity,
        summary=stored.summary,
        asset=stored.asset,
        aliases=stored.aliases,
        immediate=stored.immediate,
    )
    told_s = None if stored.told is None else monotonic(stored.told)
    item = TrackedNotice(notice, monotonic(stored.opened), told_s, thread=stored.thread)
    if stored.ending is not None:
        item.ending_summary, item.resolution, ended_utc_s = stored.ending
        item.ended_s = monotonic(ended_utc_s)
    return item
