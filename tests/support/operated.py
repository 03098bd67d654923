"""A Plant with the daemon's own operations, history, store and control socket, but no broker."""

import io
import sqlite3
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from agent import cli
from agent.control.backups import Backups
from agent.control.operations import Operations
from agent.control.queries import MainThread, Queries
from agent.control.server import ControlServer
from agent.engine.engine import Engine
from agent.history.recorder import Recorder
from agent.model.events import Incident
from agent.system.waker import Waker
from agent.upgrade.formats import open_store
from support import plant

SITE_FILE = f"""state_dir: state{plant.SITE_FILE}\
    units: {{temperature: °C}}
  "freezer-*": {{asset: cold-room}}
  "0x*": {{label: Walk-in freezer}}
"""


class _AskingThread(MainThread):
    """In place of a main loop that answers, the asking thread does, while it holds the lock."""

    def __init__(self, lock):
        super().__init__(Waker())
        self._lock = lock

    def ask(self, call):
        with self._lock:
            return call()


class Operated(plant.Plant):
    """The clock starts on 28 May 2026 at 22:26:40 CEST. `queries` answers the pages."""

    def __init__(self, folder, site_file=SITE_FILE):
        super().__init__(site_file)
        self.config, self.state_dir = folder / "site.yaml", folder / "state"
        folder.mkdir(exist_ok=True)
        self.config.write_text(site_file, encoding="utf-8")
        self._runs = 0
        self.start()

    def start(self):
        with patch("sqlite3.connect", partial(sqlite3.connect, check_same_thread=False)):
            self.store, self._runs = open_store(self.state_dir), self._runs + 1
        self.engine = Engine(
            self.site,
            run_id=f"run{self._runs}",
            now=self.now,
            saved=self.store.values("records"),
            keeps_history=True,
        )
        self.context = SimpleNamespace(
            site=self.site,
            now=self.now,
            state_dir=self.state_dir,
            engine=self.engine,
            store=self.store,
            status=self.status,
            commit=self.commit,
        )
        self.recorder = Recorder(self.site, self.engine, self.store, lambda: self.context.now)
        self.backups = Backups(self.context)
        self.operations = Operations(self.context, self.recorder, self.backups)
        thread = _AskingThread(self.lock)
        self.queries = Queries(thread, self.context, self.recorder, self.operations.answers)
        carry_out = thread.proxy(self.operations.carry_out_locally)
        self._control = ControlServer(self.state_dir, carry_out)

    def stop(self):
        self.commit(everything=True)
        self.kill()

    def kill(self):
        self._control.close()
        self.store.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def commit(self, everything=False):
        self._pop_events()
        for key, value in self.engine.pop_records(everything=everything):
            self.store.put("records", key, value)
        self.recorder.before_commit()
        return self.store.commit()

    def wait(self, seconds):
        with self.lock:
            super().wait(seconds)
            self.context.now = self.now
            for part in (self.recorder, self.backups):
                part.turn(self.now)
                while part.due_s <= self.now.mono_s:
                    part.turn(self.now)

    def command(self, *words):
        return command(*words, "--config", self.config)

    def output(self, *words):
        result = self.command(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def states(self):
        return {device.device: device.state for device in self.status().devices}

    def _pop_events(self):
        for event in self.engine.pop_events():
            self.events.append(event)
            if isinstance(event, Incident):
                self.recorder.add_incident(event)


def command(*words):
    """The command line in this process, which spares the start of an interpreter."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    argv = ["stare-agent", *map(str, words)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            status = cli.main()
        except SystemExit as error:
            status = error.code
    out.seek(0)
    return SimpleNamespace(returncode=status, stdout=out.read(), stderr=err.getvalue())
