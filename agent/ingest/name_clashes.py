"""Keeps apart two devices, or two tags, that go by one name."""

from agent.ingest.fields import LimitedFields
from agent.ingest.names import checked_name
from agent.ingest.saved_tables import SavedTables
from agent.ingest.tags import Tag, shared_names

MAX_PROBLEMS = 10
MAX_SHARED_TAGS = 1000
"""Tag names of one device that are remembered to stand for several addresses."""


class NameClashes:
    def __init__(self, tables: SavedTables, limited: LimitedFields) -> None:
        self._tables = tables
        self._limited = limited
        self._unchecked: dict[str, str] = {}
        """Sentences by sender, about devices that miss the limits of the name that they share."""

    def device_name(self, server: str, name: str, identity: str, topic_device: str) -> str:
        """The first sender of a name keeps it; a later one is `name/identity`, and stays so."""
        key = f"sender:{server} {identity} {topic_device}"
        entry = self._tables.get(key)
        if entry is None or entry.get("sent") != name:
            if entry and entry.get("sent") == entry.get("given"):
                self._tables.drop(f"name:{server} {entry.get('sent')}")  # it was renamed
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
        """Once a name has stood for two addresses, its tags are called `name.address`."""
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
