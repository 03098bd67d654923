"""The main thread. It alone owns the engine, the database and the watchdog.

A turn is one pass of its loop: inbox → engine → commit → acknowledge the input → upstream.
Between two turns it answers other threads' calls, and reloads the site file if asked to.
"""

import logging
import os
import time
from collections.abc import Callable
from math import inf
from pathlib import Path

from agent.config.site import Site
from agent.control.backups import Backups
from agent.control.context import Context
from agent.control.operations import Operations
from agent.control.queries import MainThread, Queries
from agent.control.remote.receiver import RemoteCommands
from agent.daemon import systemd
from agent.daemon.broker_copies import BrokerCopies
from agent.daemon.committer import Committer
from agent.daemon.health import Health
from agent.daemon.intake import Intake
from agent.daemon.notifications import Notifications
from agent.daemon.servers import Servers
from agent.daemon.signals import Signals
from agent.engine.engine import Engine
from agent.history.recorder import Recorder
from agent.model.errors import AgentError, ConfigError
from agent.model.events import Incident
from agent.mqtt.link import DISCONNECT_S, Link
from agent.mqtt.logins import last_will, local_link, upstream_link
from agent.system.clock import now
from agent.system.log import log, sparingly
from agent.system.part import Part
from agent.upgrade.formats import open_store
from agent.upstream.incident_copies import lost_to_damage, never_stored
from agent.upstream.outbox import Outbox
from agent.upstream.publisher import UpstreamPublisher
from agent.upstream.retained import RetainedMessages
from agent.upstream.send_queue import SendQueue

SUBSCRIBE_S = 2.0
"""How long the start waits for the local broker to confirm the subscriptions."""
DRAIN_S = 0.75
"""At shutdown, how long the inbox gets to empty, and then how long the outbox gets."""
FULL_DISK_DRAIN_S = 10.0
"""The outbox gets this long instead if it holds messages that the disk has refused."""
LONGEST_WAIT_S = 10.0


class Daemon:
    def __init__(
        self, site: Site, state_dir: Path, load: Callable[[], Site], signals: Signals
    ) -> None:
        """`load` reads the site file again, or raises ConfigError."""
        self._load, self._signals = load, signals
        self._waker = waker = signals.waker
        self._store = store = open_store(state_dir)
        self._identity: str = store.note("identity") or os.urandom(8).hex()
        store.put_note("identity", self._identity)
        self._outbox = outbox = Outbox(store, site.outbox.max_bytes)
        started, run_id = now(), os.urandom(8).hex()
        self._engine = engine = Engine(
            site, run_id=run_id, now=started, saved=store.values("records"), keeps_history=True
        )
        self._committer = Committer(engine, store, outbox, run_id, started.mono_s)
        self._intake = Intake(
            site, engine, store, self._committer, local_link(site, self._identity), waker
        )
        self._run_id = run_id
        self._upstream = Link("upstream", upstream_link(site, self._identity, run_id), waker)
        self._send_queue = SendQueue(site, outbox)
        self._publisher = UpstreamPublisher(self._send_queue, self._upstream)
        self._health = Health(
            engine, store, self._intake, self._upstream, self._send_queue, self._publisher.refusals
        )
        self._retained = RetainedMessages(
            self._send_queue,
            self._health.status,
            store,
            engine,
            lambda site: last_will(site, self._identity, run_id),
        )
        self._watchdog = systemd.Watchdog()
        self._operator_changes = 0
        self._context = context = Context(
            site=site,
            now=started,
            state_dir=state_dir,
            engine=engine,
            store=store,
            status=self._health.recent_status,
            commit=self._commit,
        )
        recorder = Recorder(site, engine, store, lambda: context.now)
        backups = Backups(context)
        operations = Operations(context, recorder, backups)
        self._notifications = notifications = Notifications(
            context, operations.answers, self._health.own_problems, waker.wake
        )
        copies = BrokerCopies(
            site, engine, store, self._intake, outbox.copies, recorder, self._resolve_never_stored
        )
        remote = RemoteCommands(site, self._upstream, self._send_queue, operations.carry_out)
        self._health.notify, self._health.commands = notifications.status, lambda: remote.counts
        self._health.answers = operations.answers.counts
        self._parts: list[Part] = [copies, recorder, backups, notifications, remote]
        self._committer.parts = self._health.parts = self._parts
        self._commit()
        self._resolve_lost_incidents()
        self._await_subscription()
        self._main_thread = main_thread = MainThread(waker)
        self._servers = Servers(
            state_dir,
            main_thread.proxy(operations.carry_out_locally),
            Queries(main_thread, context, recorder, operations.answers),
            self._health.set_fault,
        )
        self._servers.configure_http(site.http)

    def run(self) -> None:
        systemd.notify("READY=1")
        try:
            while not self._signals.stop:
                if not self._intake.is_inside_message and self._signals.pop_reload():
                    self._reload()
                self._turn()
                self._main_thread.answer()
                self._feed_watchdog()
                self._wait()
        finally:
            self._stop()

    def _turn(self) -> None:
        intake, publisher = self._intake, self._publisher
        self._context.now = intake.feed()
        stamp = now()
        publisher.collect(now_s := stamp.mono_s)
        quiet = publisher.connection is not None and intake.can_hold_acknowledgements
        if self._committer.turn(now_s, backlog=intake.backlog > 0, quiet=quiet):
            intake.acknowledge(intake.handled)
        for part in self._parts:
            part.turn(stamp)
        incidents = self._committer.incidents, self._engine.withheld_changes
        changes = (incidents, self._operator_changes, self._health.change_marker())
        self._retained.turn(now_s, publisher.connection, changes, self._engine.counts.messages)
        publisher.send(now_s)

    def _wait(self) -> None:
        if not self._intake.backlog:
            due_s = min(
                self._engine.next_deadline_s() or inf,
                self._committer.due_s,
                self._publisher.due_s,
                self._retained.due_s,
                self._watchdog.due_s,
                *(part.due_s for part in self._parts),
            )
            self._waker.wait(min(due_s - time.monotonic(), LONGEST_WAIT_S))

    def _commit(self) -> bool:
        """Commit a command's changes at once, and have the status show them."""
        self._operator_changes += 1
        self._health.forget_status()
        self._waker.wake()
        return self._committer.commit_now(time.monotonic())

    def _resolve_lost_incidents(self) -> None:
        """Resolve the incidents that upstream was told of, but that the engine lost to damage."""
        for opened in self._outbox.copies.orphans(self._engine.open_incidents()):
            self._committer.add_event(lost_to_damage(opened, time.time()))

    def _resolve_never_stored(self, opened: Incident) -> None:
        self._notifications.assume_told(opened)
        self._committer.add_event(never_stored(opened, time.time()))

    def _feed_watchdog(self) -> None:
        """Ping systemd while the links' threads run, even if their brokers are down."""
        links = (self._intake.link, self._upstream)
        for link in links:
            if not link.is_alive:
                raise AgentError(f"the thread of the {link.name} link has died; start again")
            if link.is_hung:
                sparingly(logging.ERROR, "hung", f"the thread of the {link.name} link hangs")
        self._watchdog.turn(healthy=not any(link.is_hung for link in links))

    def _await_subscription(self) -> None:
        """Wait until subscribed, so that nothing published after systemd's READY is missed."""
        intake, until_s = self._intake, time.monotonic() + SUBSCRIBE_S
        while not (intake.is_subscribed or intake.link.problem) and time.monotonic() < until_s:
            self._waker.wait(0.01)

    def _reload(self) -> None:
        self._operator_changes += 1
        try:
            site = self._load()
        except ConfigError as error:
            first, *others = filter(None, str(error).splitlines())
            text = f"the site file was not reloaded, so the old one still runs: {first}"
            self._health.set_fault("reload", text)
            for line in others:
                log.error("%s", line)
            return
        self._health.set_fault("reload", None)
        self._send_queue.site = self._context.site = site
        self._engine.reconfigure(site, self._context.now)
        self._outbox.max_bytes = site.outbox.max_bytes
        self._intake.configure(site, local_link(site, self._identity))
        self._upstream.configure(upstream_link(site, self._identity, self._run_id))
        self._publisher.retry_now()
        for part in self._parts:
            part.reload(site)
        self._servers.configure_http(site.http)
        log.info("reloaded the site file")

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        self._main_thread.answer()
        self._servers.close()
        self._finish_input()
        for part in self._parts:
            part.close()
        self._committer.save_all(time.monotonic())
        self._finish_output()
        saved = self._committer.commit_now(time.monotonic())
        self._store.close()
        if saved:
            log.info("stopped; %d messages wait in the outbox", self._outbox.queued)
        else:
            log.error("stopped with a full disk; %d unsent messages are lost", self._outbox.unsaved)

    def _finish_input(self) -> None:
        """Handle and commit what waits in the inbox, and disconnect from the local broker.

        QoS 0 messages that are left over are lost. The broker sends QoS 1 messages again.
        """
        intake, until_s = self._intake, time.monotonic() + DRAIN_S
        while intake.backlog and time.monotonic() < until_s:
            self._turn()
        if not self._committer.commit_now(time.monotonic()):
            # The local broker's copies may not outlast a reboot, if it shares the full disk.
            for opened in list(self._outbox.copies.unsaved.values()):
                self._committer.add_event(never_stored(opened, time.time()))
            self._outbox.release()
        intake.acknowledge(intake.handled)
        intake.link.configure(None)
        self._publisher.send(time.monotonic())

    def _finish_output(self) -> None:
        """Send upstream what can be sent in the time left, and disconnect."""
        drain_s = FULL_DISK_DRAIN_S if self._outbox.unsaved else DRAIN_S
        publisher, until_s = self._publisher, time.monotonic() + drain_s
        while publisher.is_busy and (now_s := time.monotonic()) < until_s:
            self._waker.wait(min(until_s - now_s, 0.05))
            publisher.collect(now_s)
            publisher.send(now_s)
        self._upstream.configure(None)
        until_s = time.monotonic() + DISCONNECT_S
        for link in (self._upstream, self._intake.link):
            link.join(until_s - time.monotonic())
        publisher.collect(time.monotonic())
