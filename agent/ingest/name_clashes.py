"""Keeps apart two devices, or two tags, that go by one name.

The choices are saved, so that names do not change at a restart. In SavedTables, `sender:` holds the
name that a device sent and the name that it was given, `name:` the device that owns a name, and
`tags:` a device's tag names that stand for several addresses.
"""

from agent.ingest.named_fields import LimitedFields
from agent.ingest.names import checked_name
from agent.ingest.saved_tables import SavedTables
from agent.ingest.tags import Tag, shared_names

MAX_PROBLEMS = 10
MAX_SHARED_TAGS = 1000
"""The most tag names of one device that are remembered to stand for several addresses."""


class NameClashes:
    def __init__(self, tables: SavedTables, limited: LimitedFields) -> None:
        self._tables = tables
        self._limited = limited
        self._unchecked: dict[str, str] = {}
        """A sentence for the status about each device that was renamed, and so lacks the limits of
        the name that it sent."""

    def device_name(self, server: str, name: str, identity: str, topic_device: str) -> str:
        """The name under which a device is read.

        The first device to use a name keeps it. A later one is called `name/identity`, for good.
        `server` is the preset, `identity` the topic level that the preset's `identity` names, and
        `topic_device` the topic's `{device}` level. Together they tell which device this is.
        """
        key = f"sender:{server} {identity} {topic_device}"
        entry = self._tables.get(key)
        if entry is None or entry.get("sent") != name:
            if entry and entry.get("sent") == entry.get("given"):
                # The device was renamed on the server, so its old name is free again.
                self._tables.drop(f"name:{server} {entry.get('sent')}")
            owner = self._tables.get(f"name:{server} {name}") or {"owner": key}
            self._tables.put(f"name:{server} {name}", owner)
            given = name if owner.get("owner") == key else checked_name(f"{name}/{identity}")
            entry = {"sent": name, "given": given}
            self._tables.put(key, entry)
            self._unchecked.pop(key, None)
        given = entry["given"]
        is_unchecked = given != name and self._limited(name) and not self._limited(given)
        if is_unchecked and len(self._unchecked) < MAX_PROBLEMS:
            self._unchecked[key] = (
                f"Two devices are called {name}. The later one is read as {given}, which has no "
                "limits: add that name under `devices`, or rename it on the network server."
            )
        return given

    def add_addresses(self, device: str, tags: list[Tag]) -> None:
        """Renames a tag to `name.address` if its name has ever stood for two addresses."""
        key = f"tags:{device}"
        known = self._tables.get(key) or {}
        if new := shared_names(tags) - known.keys():
            known = known | dict.fromkeys(sorted(new), "")
            self._tables.put(key, dict.fromkeys(list(known)[:MAX_SHARED_TAGS], ""))
        for tag in tags:
            if tag.address and tag.name in known:
                tag.name = f"{tag.name}.{tag.address}"

    def problems(self) -> list[str]:
        return list(self._unchecked.values())
