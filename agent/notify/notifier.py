"""Tells every `notify` entry of what opens and ends, and hands on the taps that answer it.

The notifier has no database. Its caller calls `turn` by `due_s`, and stores what `pop_changes`
returns.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from math import inf

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from agent.config.credentials import CredentialError, notify_url
from agent.config.notify import Notify
from agent.config.office import Office
from agent.config.site import Site
from agent.model.clocks import GatewayTime
from agent.model.events import Incident, Resolution
from agent.model.status import NotifyStatus
from agent.notify import stored, wording
from agent.notify.address import Address
from agent.notify.answering import BUTTONS, with_answers
from agent.notify.policy import Policy
from agent.notify.processes import POLL_S, ChildProcesses
from agent.notify.stored import StoredAddress
from agent.notify.taps import Place, TapReader
from agent.notify.types import Notice, NoticeBatch, Notification, TrackedNotice, Watcher
from agent.system.log import log

URL_FILES_S = 30.0
"""How often each `url_file` is read, in case it has got another URL."""
OFFICE_AFTER_S = 300.0
"""In the office, the `after` of an entry that has none. Incidents do not wait for it."""


class Tap(Struct, frozen=True):
    """A tap on one of ntfy's buttons. Nothing of it has been verified."""

    action: str
    token: str
    by: str
    """All that is known of who tapped."""
    address: str
    place: Place

    @property
    def keys(self) -> dict[str, object]:
        """The keys of the `Answer` request that it stands for."""
        return {"token": self.token, "action": self.action, "by": self.by}


class _Saved(Struct):
    """What one recipient's records hold."""

    address: StoredAddress = msgspec.field(default_factory=StoredAddress)
    items: list[TrackedNotice] = []


class Notifier:
    def __init__(
        self,
        settings: Site | Office,
        watcher: Watcher,
        now: GatewayTime,
        saved: Iterable[tuple[str, bytes]],
        wake: Callable[[], None] = lambda: None,
    ) -> None:
        """`saved` holds what `pop_changes` gave in earlier runs.

        Another thread calls `wake` when `pop_taps` has something to give.
        """
        self._watcher, self._wake = watcher, wake
        self._children = ChildProcesses()
        self._addresses: dict[str, Address] = {}
        self._readers: dict[str, TapReader] = {}
        """By the key of the first address that has their topic."""
        self._changes: dict[str, bytes | None] = {}
        self._poll_s = self._url_files_s = inf
        self._urls: dict[str, str] = {}
        """The URL that each `url_file` last held."""
        self._set_addresses(settings, self._restore(saved, now))

    @property
    def due_s(self) -> float:
        if self._must_reconcile:
            return 0.0
        dues_s = (address.due_s for address in self._addresses.values())
        return min(self._poll_s, self._url_files_s, *dues_s)

    def told(self) -> Iterable[Notice]:
        """The notices that some recipient holds to be open."""
        tracked = (item for policy in self._policies() for item in policy.tracked.values())
        return {item.notice.id: item.notice for item in tracked if not item.has_ended}.values()

    def add(self, incident: Incident, now: GatewayTime) -> None:
        """Pass in one of the engine's incident messages, whether it opens or resolves."""
        if incident.resolution is UNSET:
            self.opened(wording.incident_notice(incident), now)
        else:
            summary = wording.ending_summary(incident)
            self.ended(incident.incident, summary, now, incident.resolution)

    def opened(self, notice: Notice, now: GatewayTime) -> None:
        for address in self._addresses.values():
            # An address is not told of its own failure.
            is_own_problem = notice.kind == "problem" and not notice.gateway
            if not (is_own_problem and f" {address.name}" in notice.summary):
                for policy in address.policies:
                    policy.track(TrackedNotice(notice, now.mono_s))

    def assume_told(self, opened: Incident, now: GatewayTime) -> None:
        """Pass in the `open` message of an incident that was never stored, so its end is told."""
        opened_s = now.mono_s - max(now.utc_s - opened.time.timestamp(), 0)
        for policy in self._policies():
            policy.assume_told(wording.incident_notice(opened), opened_s, now.mono_s)

    def ended(
        self, notice_id: str, summary: str, now: GatewayTime, resolution: Resolution = "recovered"
    ) -> None:
        for policy in self._policies():
            policy.end(notice_id, summary, resolution, now)

    def turn(self, now: GatewayTime) -> None:
        """Collect the outcomes of tries, and start those that are due.

        Every opening and ending so far must have been passed in first, so that the notifier agrees
        with its watcher.
        """
        now_s, children = now.mono_s, self._children
        if now_s < self.due_s:
            return
        outcomes = children.collect(now_s)
        for address in self._addresses.values():
            address.apply_outcomes(outcomes, now_s)
        if self._targets(self._settings.notify) != self._last_targets:
            self.reconfigure(self._settings)
        has_url_files = any(entry.url_file for entry in self._settings.notify)
        self._url_files_s = now_s + URL_FILES_S if has_url_files else inf
        if self._must_reconcile:
            self._reconcile(now)
        self._follow_buttons()
        if due := [address for address in self._addresses.values() if address.due_s <= now_s]:
            still_open = {notice.id: notice for notice in self._watcher.notices()}
            for address in due:
                address.send(children, partial(self._write, still_open), still_open, now)
        children.end_idle()
        self._poll_s = now_s + POLL_S if children.is_busy else inf

    def reconfigure(self, settings: Site | Office) -> None:
        before = {
            key: _Saved(address.stored(policy), list(policy.tracked.values()))
            for key, address, policy in self._by_record()
        }
        self._set_addresses(settings, before)

    def pop_taps(self) -> Iterator[Tap]:
        """The taps that have come. Call `confirm` for each whose token is good."""
        for key, reader in self._readers.items():
            for place, text in reader.pop():
                action, token, word, *_ = *text.split(), "", "", ""
                if action in BUTTONS and word == self._reader_word and key in self._addresses:
                    yield Tap(action, token, f"a tap on {self._addresses[key].name}", key, place)

    def confirm(self, tap: Tap, text: str, now: GatewayTime, title: str = "answered") -> None:
        """Say in the topic what came of a tap. It is tried once, since it wakes nobody."""
        if address := self._addresses.get(tap.address):
            address.tap = tap.place.time_s, tap.place.id
            address.recipients[0].policy.changed.add("")
            self._children.start(
                address.entry, wording.confirmation(self._origin, title, text), now.mono_s
            )
            self._poll_s = now.mono_s

    def pop_changes(self, now: GatewayTime) -> list[tuple[str, bytes | None]]:
        """The records that have changed since the last call, by key. A None value deletes one."""
        changes, self._changes = self._changes, {}
        for key, address, policy in self._by_record():
            while policy.changed:
                if notice_id := policy.changed.pop():
                    item = policy.tracked.get(notice_id)
                    changes[f"{key}/{notice_id}"] = stored.pack(item, now) if item else None
                else:
                    changes[key] = msgspec.json.encode(address.stored(policy))
        return list(changes.items())

    def problems(self) -> list[str]:
        found = []
        for key, address in self._addresses.items():
            if problem := address.problem:
                found.append(f"cannot deliver to {address.name}: {problem}")
            elif key in self._readers and (problem := self._readers[key].problem):
                found.append(f"cannot read the buttons of {address.name}: {problem}")
        return found

    def status(self) -> list[NotifyStatus]:
        return [address.status(time.monotonic()) for address in self._addresses.values()]

    def close(self) -> None:
        """End the child processes. A try in progress is made again at the next start."""
        now_s = time.monotonic()
        outcomes = self._children.collect(now_s)
        for address in self._addresses.values():
            address.apply_outcomes(outcomes, now_s)
        self._children.close()
        for reader in self._readers.values():
            reader.close()

    # Sending

    @property
    def _origin(self) -> str:
        """What begins each title."""
        return self._settings.site if isinstance(self._settings, Site) else ""

    @property
    def _reader_word(self) -> str:
        """A gateway and the office may share a topic, and must not both act on one tap."""
        return "gateway" if isinstance(self._settings, Site) else "office"

    def _write(
        self, still_open: Mapping[str, Notice], entry: Notify, batch: NoticeBatch, given_up: int
    ) -> Notification:
        if batch.occasion == "digest":
            overview = self._watcher.overview()
            sections = {
                heading: [line for line in lines if any(map(entry.covers, line[0]))]
                for heading, lines in overview.sections.items()
            }
            overview = replace(overview, sections=sections)
            text = wording.digest(batch, self._origin, overview, given_up)
        else:
            text = wording.notification(batch, self._origin, still_open.values(), given_up)
        reader = self._reader_word if entry.buttons else None
        return with_answers(text, batch, self._watcher, self._settings.http.url, reader)

    def _follow_buttons(self) -> None:
        """Keep one reader for each topic to which an address's buttons post."""
        wanted = {
            topic: key
            for key, address in reversed(self._addresses.items())
            if address.entry.buttons and address.service and (topic := address.service.answers)
        }
        for key, reader in list(self._readers.items()):
            if wanted.get(reader.topic) != key:
                self._readers.pop(key).close()
        for topic, key in wanted.items():
            if key not in self._readers:
                after = self._addresses[key].tap
                self._readers[key] = TapReader(topic, Place(*after) if after else None, self._wake)

    def _reconcile(self, now: GatewayTime) -> None:
        """Tell a new address of what is already open, and end notices that the watcher lacks."""
        self._must_reconcile = False
        still_open = {notice.id: notice for notice in self._watcher.notices()}
        for notice in still_open.values():
            self.opened(notice, now)
        for notice in [each for each in self.told() if each.id not in still_open]:
            summary = f"{notice.name}: this is no longer followed, and how it ended is not known"
            self.ended(notice.id, summary, now, "retired")

    # Addresses and their records

    def _policies(self) -> Iterator[Policy]:
        return (policy for address in self._addresses.values() for policy in address.policies)

    def _by_record(self) -> Iterator[tuple[str, Address, Policy]]:
        for key, address in self._addresses.items():
            for place, policy in enumerate(address.policies):
                yield f"{key}+{place}" if place else key, address, policy

    def _restore(self, saved: Iterable[tuple[str, bytes]], now: GatewayTime) -> dict[str, _Saved]:
        found: defaultdict[str, _Saved] = defaultdict(_Saved)
        for row_key, packed in saved:
            key, _, notice_id = row_key.partition("/")
            try:
                if notice_id:
                    found[key].items.append(stored.unpack(notice_id, packed, now))
                else:
                    found[key].address = msgspec.json.decode(packed, type=StoredAddress)
            except ValueError:
                log.error("a stored notification is damaged, and was left out")
                self._changes[row_key] = None
        return dict(found)

    def _targets(self, entries: list[Notify]) -> list[str]:
        """Each entry's URL. For a file that cannot be read, its last URL, or else its own name."""
        for entry in entries:
            try:
                self._urls |= {entry.url_file: notify_url(entry)} if entry.url_file else {}
            except CredentialError:
                continue
        return [x.url or self._urls.get(x.url_file or "", x.url_file or "") for x in entries]

    def _set_addresses(self, settings: Site | Office, before: dict[str, _Saved]) -> None:
        """Make an address for each entry. `before` has what each recipient has tracked so far."""
        entries, calendar = settings.notify, settings.calendar()
        self._settings, self._must_reconcile = settings, bool(entries)
        self._last_targets = self._targets(entries)
        keys = stored.address_keys(entries, self._last_targets)
        # Format 2 knew an address with a `url_file` by the file's name.
        by_file = stored.address_keys(entries, [x.url or x.url_file or "" for x in entries])
        running = {
            key: self._addresses[key]
            for key, entry in zip(keys, entries, strict=True)
            if key in self._addresses
            and bool(self._addresses[key].entry.digest) == bool(entry.digest)
        }
        gone = {key: each for key, each in before.items() if key.partition("+")[0] not in keys}
        for key, _, policy in self._by_record():
            if key in gone:
                self._changes |= dict.fromkeys(f"{key}/{each}" for each in policy.changed if each)
        for key, each in gone.items():
            self._changes |= dict.fromkeys([key, *(f"{key}/{x.notice.id}" for x in each.items)])
        before = before | {
            new: gone.pop(old) for new, old in zip(keys, by_file, strict=True) if old in gone
        }
        orphans = [item for each in gone.values() for item in each.items]
        self._addresses = {}
        for index, (key, entry) in enumerate(zip(keys, entries, strict=True)):
            address = running.get(key) or self._new_address(key, entry, before, orphans)
            address.reconfigure(entry.name(index), entry, calendar)
            self._addresses[key] = address
        waiting = {item.notice.id for item in orphans if item.occasion != "reminder"}
        if lost := waiting.difference(*(policy.tracked for policy in self._policies())):
            log.warning("%d incidents go untold, as their notify entry was removed", len(lost))

    def _new_address(
        self, key: str, entry: Notify, before: dict[str, _Saved], orphans: list[TrackedNotice]
    ) -> Address:
        after_s = OFFICE_AFTER_S if isinstance(self._settings, Office) else 0.0
        saved = before.get(key, _Saved())
        address = Address(entry, self._settings.calendar(), after_s, saved.address)
        first = address.recipients[0].policy
        first.tracked = {item.notice.id: item for item in saved.items}
        while further := before.get(f"{key}+{len(address.recipients)}"):
            policy = address.add_recipient(further.address)
            policy.tracked = {item.notice.id: item for item in further.items}
        # A URL that was corrected is a new address. It takes over what waited for the old one.
        for item in orphans if key not in before else ():
            if first.wants(item.notice):
                first.track(replace(item, told_s=item.told_s if item.has_ended else None))
        first.changed |= {"", *first.tracked}
        return address
