"""The retained messages: the status with its headline counts, and Home Assistant's sensors."""

from collections.abc import Callable
from math import inf

import msgspec

from agent.model.status import Status
from agent.storage.store import Store
from agent.upstream.home_assistant import Retained, Sensors
from agent.upstream.send_queue import SendQueue
from agent.upstream.status_message import status_message

CHANGE_S = 1.0
"""A change goes out at once, but no more often than this."""
ROUTINE_S = 60
METERED_CHANGE_S = 300.0
METERED_ROUTINE_S = 3600.0
NOTICES_A_DEVICE = 4
"""Past this many unsent, Home Assistant's changes wait, so a refusal cannot pile them up."""
SENSOR_NOTE = "home_assistant "
"""With a sensor's base topic, the key of the note that the broker may retain that sensor."""


class RetainedMessages:
    def __init__(self, send_queue: SendQueue, status: Callable[[], Status], store: Store) -> None:
        self.due_s = inf
        self._status = _RetainedStatus(send_queue, status)
        self._sensors = _RetainedSensors(send_queue, status, store)
        self._connection: object = None

    def turn(self, now_s: float, connection: object, changes: object, traffic: object) -> None:
        """`changes` differs whenever an incident, a link or a fault does, or a command was given.

        `traffic` differs whenever a message came, which may have been a new device's.
        """
        if connection is not self._connection:
            self._connection = connection
            self._status.begin(now_s)
            self._sensors.begin()
        self.due_s = inf
        if connection is not None:
            status_due_s = self._status.turn(now_s, changes)
            self.due_s = min(status_due_s, self._sensors.turn(now_s, changes, traffic))


class _RetainedStatus:
    def __init__(self, send_queue: SendQueue, status: Callable[[], Status]) -> None:
        self._send_queue = send_queue
        self._status = status
        self._connected_s = self._posted_s = -inf
        self._posted_changes: object = None

    def begin(self, now_s: float) -> None:
        self._connected_s, self._posted_s = now_s, -inf

    def turn(self, now_s: float, changes: object) -> float:
        """Returns when it next wants a turn."""
        if self._due_s(changes) <= now_s:
            self._posted_s, self._posted_changes = now_s, changes
            site, online_s = self._send_queue.site, now_s - self._connected_s
            every_s = None if site.metered else ROUTINE_S
            message = status_message(self._status(), site.notify, online_s, every_s)
            self._send_queue.post_status(msgspec.json.encode(message))
        return self._due_s(changes)

    def _due_s(self, changes: object) -> float:
        has_changed = changes != self._posted_changes
        if self._send_queue.site.metered:
            return self._posted_s + (METERED_CHANGE_S if has_changed else METERED_ROUTINE_S)
        # Often at first, since someone who has just started the agent is watching.
        routine_s = min(max(self._posted_s - self._connected_s, 2 * CHANGE_S), ROUTINE_S)
        return self._posted_s + (CHANGE_S if has_changed else routine_s)


class _RetainedSensors:
    """A sensor is noted on disk before it is announced, and until its removal is acknowledged.

    So whenever the agent stops, its next run can remove what is no longer wanted.
    """

    def __init__(self, send_queue: SendQueue, status: Callable[[], Status], store: Store) -> None:
        self._send_queue = send_queue
        self._status = status
        self._store = store
        self._noted = {key.removeprefix(SENSOR_NOTE) for key in store.notes(SENSOR_NOTE)}
        self._sensors = Sensors(self._noted)
        self._removed: set[str] = set()
        self._waiting: list[Retained] = []
        self._compared_s = -inf
        self._compared: object = None

    def begin(self) -> None:
        self._sensors.tell_all_again()
        self._compared = None

    def turn(self, now_s: float, changes: object, traffic: object) -> float:
        """Returns when it next wants a turn."""
        site, unsent = self._send_queue.site, self._send_queue.notices
        if self._removed and not unsent and not self._waiting:
            self._forget_removed()
        state = (changes, traffic if site.home_assistant.discovery else None)
        is_due = now_s >= self._compared_s + CHANGE_S
        has_room = unsent <= NOTICES_A_DEVICE * (site.max_devices + 1)
        if is_due:
            self._post()  # even if the disk is full, so that the notes cannot be committed
            if state != self._compared and has_room:
                self._compared_s, self._compared = now_s, state
                self._compare()
        if not self._store.has_changes:
            self._post()
        wants_turn = self._waiting or (state != self._compared and has_room)
        return self._compared_s + CHANGE_S if wants_turn else inf

    def _compare(self) -> None:
        status = self._status()
        site = self._send_queue.site
        self._waiting = self._sensors.changes(site, status.devices, status.incidents)
        announced = self._sensors.announced
        for base in announced - self._noted:
            self._store.put_note(SENSOR_NOTE + base, True)
        self._noted |= announced
        self._removed = self._noted - announced

    def _post(self) -> None:
        for topic, payload in self._waiting:
            self._send_queue.post_notice(topic, payload, f"{topic.rsplit('/', 2)[0]}/#")
        self._waiting = []

    def _forget_removed(self) -> None:
        for base in self._removed:
            self._store.put_note(SENSOR_NOTE + base, None)
        self._noted -= self._removed
        self._removed = set()
