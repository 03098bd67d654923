"""The main thread. It alone owns the engine, the database and the watchdog.

Each turn runs one way: inbox → engine → commit → acknowledge the input → upstream.
"""

import logging
import os
import time
from collections.abc import Callable
from math import inf
from pathlib import Path

from agent.config.site import Site
from agent.core.engine import Engine
from agent.daemon import systemd
from agent.daemon.committer import Committer
from agent.daemon.context import Context
from agent.daemon.health import Health
from agent.daemon.intake import Intake
from agent.daemon.operations import Operations
from agent.daemon.query_server import QueryServer
from agent.daemon.signals import Signals
from agent.delivery.retained import RetainedMessages
from agent.delivery.send_queue import SendQueue
from agent.delivery.sender import UpstreamSender
from agent.model.errors import AgentError, ConfigError
from agent.mqtt.link import FAREWELL_S, Link
from agent.mqtt.logins import local_plan, upstream_plan
from agent.storage.outbox import Outbox
from agent.storage.store import Store
from agent.system.clock import now
from agent.system.log import log, sparingly
from agent.system.part import Part

SUBSCRIBE_S = 2.0
DRAIN_S = 0.75
"""At shutdown, for the inbox and again for the outbox."""
LONGEST_WAIT_S = 10.0


class Daemon:
    def __init__(
        self, site: Site, state_dir: Path, load: Callable[[], Site], signals: Signals
    ) -> None:
        """`load` reads the site file again, or raises ConfigError."""
        self._load, self._signals = load, signals
        self._waker = waker = signals.waker
        started = now()
        self._store = store = Store(state_dir)
        self._identity: str = store.note("identity") or os.urandom(8).hex()
        store.put_note("identity", self._identity)
        self._outbox = Outbox(store, site.outbox.max_bytes)
        self._engine = Engine(site, run_id=os.urandom(8).hex(), now=started, saved=store.records())
        self._committer = Committer(self._engine, store, self._outbox, started.mono_s)
        self._intake = Intake(self._engine, store, local_plan(site, self._identity), waker)
        self._await_subscription()
        self._upstream = Link("upstream", upstream_plan(site, self._identity), waker)
        self._send_queue = SendQueue(site, self._outbox)
        self._sender = UpstreamSender(self._send_queue, self._upstream)
        self._health = Health(
            self._engine,
            store,
            self._intake,
            self._upstream,
            self._send_queue,
            self._sender.refusals,
        )
        self._retained = RetainedMessages(self._send_queue, self._health.status)
        self._watchdog = systemd.Watchdog()
        self._reloads = 0
        self._context = Context(
            site=site,
            now=started,
            state_dir=state_dir,
            engine=self._engine,
            store=store,
            upstream=self._upstream,
            send_queue=self._send_queue,
            waker=waker,
            status=self._health.recent_status,
            commit=self._commit,
        )
        operations = Operations(self._context)
        self._parts: list[Part] = [operations]
        self._committer.parts = self._health.parts = self._parts
        self._commit()
        self._query_server = QueryServer(operations, waker, state_dir, self._health.set_fault)
        self._query_server.follow(site.http)

    def run(self) -> None:
        systemd.notify("READY=1")
        try:
            while not self._signals.stop:
                if self._signals.take_reload():
                    self._reload()
                self._turn()
                self._query_server.answer()
                self._feed_watchdog()
                self._wait()
        finally:
            self._stop()

    def _turn(self) -> None:
        intake = self._intake
        self._context.now = intake.feed()
        now_s = time.monotonic()
        self._sender.collect(now_s)
        if self._committer.turn(now_s, backlog=intake.backlog > 0):
            intake.acknowledge(intake.handled)
        stamp = now()
        for part in self._parts:
            part.turn(stamp)
        news = (self._committer.incidents, self._reloads, self._health.news())
        self._retained.turn(now_s, self._sender.connection, news, self._engine.counts.messages)
        self._sender.send(now_s)

    def _wait(self) -> None:
        if not self._intake.backlog:
            jobs = (self._committer, self._sender, self._retained, self._watchdog)
            due_s = min(self._engine.next_deadline_s() or inf, *(job.due_s for job in jobs))
            due_s = min(due_s, *(part.due_s for part in self._parts))
            self._waker.wait(min(due_s - time.monotonic(), LONGEST_WAIT_S))

    def _feed_watchdog(self) -> None:
        """A broker that is down is no reason for a restart. A thread that has stopped is."""
        links = (self._intake.link, self._upstream)
        for link in links:
            if not link.is_alive:
                raise AgentError(f"the thread of the {link.name} link has died; start again")
            if link.is_hung:
                sparingly(logging.ERROR, "hung", f"the thread of the {link.name} link hangs")
        self._watchdog.turn(healthy=not any(link.is_hung for link in links))

    def _await_subscription(self) -> None:
        """So that whoever is told that the agent is ready may publish at once."""
        intake, until_s = self._intake, time.monotonic() + SUBSCRIBE_S
        while not (intake.is_subscribed or intake.link.problem) and time.monotonic() < until_s:
            self._waker.wait(0.01)

    def _reload(self) -> None:
        self._reloads += 1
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
        self._intake.follow(local_plan(site, self._identity))
        self._upstream.follow(upstream_plan(site, self._identity))
        self._sender.retry_now()
        for part in self._parts:
            part.reload(site)
        self._query_server.follow(site.http)
        log.info("reloaded the site file")

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        intake, sender = self._intake, self._sender
        self._query_server.answer()
        self._query_server.close()
        # What waits at QoS 0 would be lost. What is not acknowledged, the broker sends again.
        until_s = time.monotonic() + DRAIN_S
        while intake.backlog and time.monotonic() < until_s:
            self._turn()
        self._committer.commit_now(time.monotonic())
        intake.acknowledge(intake.handled)
        intake.link.follow(None)
        sender.send(time.monotonic())
        for part in self._parts:
            part.close()
        self._committer.save_all(time.monotonic())
        until_s = time.monotonic() + DRAIN_S
        while sender.is_busy and (now_s := time.monotonic()) < until_s:
            self._waker.wait(min(until_s - now_s, 0.05))
            sender.collect(now_s)
            sender.send(now_s)
        self._upstream.follow(None)
        until_s = time.monotonic() + FAREWELL_S
        for link in (self._upstream, intake.link):
            link.join(until_s - time.monotonic())
        sender.collect(time.monotonic())
        self._committer.commit_now(time.monotonic())
        self._store.close()
        saved = self._store.failure is None
        where = "wait in the outbox" if saved else "were waiting, and the disk took no more"
        log.info("stopped; %d messages %s", self._outbox.queued, where)

    def _commit(self) -> None:
        self._committer.commit_now(time.monotonic())
        self._health.forget_status()
        self._waker.wake()
