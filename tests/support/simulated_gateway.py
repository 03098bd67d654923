"""The engine, committer, history, commands and SQLite, on a simulated clock and broker."""

from contextlib import ExitStack, nullcontext
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

from agent.control.operations import Operations
from agent.daemon.committer import Committer
from agent.engine.engine import Engine
from agent.history.recorder import Recorder
from agent.model.clocks import GatewayTime
from agent.mqtt.inbox import Arrival, Session
from agent.upgrade.formats import open_store
from agent.upstream.outbox import Outbox
from support.disk import no_room


class SimulatedGateway(ExitStack):
    """`true_s` is the real time. The wall clock is `error_s` ahead, and each start is a boot."""

    def __init__(self, folder, site, true_s):
        super().__init__()
        self.folder, self.site, self.true_s, self.error_s = folder, site, true_s, 0
        self.is_running = self.is_disk_full = False
        self.handled = {}
        """The true time at which each message was last given to the engine, by its number."""
        self._unacknowledged, self._delivered, self._numbers = {}, set(), count(1)
        clock = SimpleNamespace(monotonic=lambda: self.now.mono_s)
        self.enter_context(patch("agent.storage.store.time", clock))
        self.callback(self.kill)
        self._runs = 0
        self.start()

    @property
    def now(self):
        return GatewayTime(self.true_s - self._boot_s, self.true_s + self.error_s)

    def start(self):
        self._boot_s, self._runs, self.is_running = self.true_s - 50, self._runs + 1, True
        self.store, run_id = open_store(self.folder), f"run{self._runs}"
        saved = self.store.values("records")
        self.engine = Engine(
            self.site, run_id=run_id, now=self.now, saved=saved, keeps_history=True
        )
        self.outbox = Outbox(self.store, 10**8)
        self._committer = Committer(self.engine, self.store, self.outbox, run_id, self.now.mono_s)
        self.recorder = Recorder(self.site, self.engine, self.store, lambda: self.now)
        self._committer.parts = [self.recorder]
        self._session = Session(resumed=self._runs > 1, began_s=self.now.mono_s)
        self._commit()
        for number in list(self._unacknowledged):
            self._deliver(number)
        self.turn()

    def stop(self):
        self._committer.save_all(self.now.mono_s)
        self._unacknowledged.clear()
        self.kill()

    def kill(self):
        if self.is_running:
            self.store.close()
        self.is_running = False

    def publish(self, topic, payload, kill=None):
        """At QoS 1. `kill` comes "before" the commit, or "after" it but before the PUBACK."""
        self._unacknowledged[number := next(self._numbers)] = topic, payload
        if self.is_running:
            self._deliver(number)
            if kill != "before":
                self.turn(acknowledge=kill is None)
            if kill:
                self.kill()
        return number

    def command(self, request):
        context = SimpleNamespace(
            site=self.site, now=self.now, engine=self.engine, store=self.store
        )
        context.commit, context.status = self._commit, self.engine.view
        with self._disk():
            return Operations(context, self.recorder, None).carry_out(request)

    def reload(self, site):
        self.site = site
        self.engine.reconfigure(site, self.now)
        self.turn()

    def wait_until(self, true_s):
        """Wake for each deadline on the way, as the main loop does."""
        while self.is_running:
            dues_s = self.engine.next_deadline_s(), self._committer.due_s, self.recorder.due_s
            # A full disk is tried again every 2 s, which would make the simulation slow.
            soonest_s = self.true_s + (120 if self.store.failure else 0.01)
            due_s = max(self._boot_s + min(filter(None, dues_s)) + 1e-5, soonest_s)
            if due_s >= true_s:
                break
            self.true_s = due_s
            self.turn()
        self.true_s = true_s
        if self.is_running:
            self.engine.advance(self.now)

    def turn(self, acknowledge=True):
        self.engine.advance(self.now)
        with self._disk():
            if self._committer.turn(self.now.mono_s, backlog=False, quiet=False) and acknowledge:
                self._unacknowledged.clear()
            self.recorder.turn(self.now)

    def _deliver(self, number):
        again = number in self._delivered
        self._delivered.add(number)
        arrival = Arrival(
            *self._unacknowledged[number], False, self.now, self._session, number, again
        )
        if self._committer.redelivery.begin(arrival):
            self.handled[number] = self.true_s
            self.engine.handle(arrival)
            with self._disk():
                self._committer.collect_events()
            self._committer.redelivery.end(arrival)

    def _commit(self):
        return self._committer.commit_now(self.now.mono_s)

    def _disk(self):
        return no_room() if self.is_disk_full else nullcontext()
