"""The whole notifier, with a clock that the test turns and no child process."""

import itertools
from unittest.mock import patch

from msgspec.structs import replace

from agent.config.credentials import notify_url
from agent.config.site import Site, build
from agent.model.clocks import GatewayTime
from agent.notify import notifier
from agent.notify.types import Notice, Overview, SendOutcome, Service

HOUR = 3600
MONDAY_S = 1_772_409_600.0
"""2 March 2026, at midnight UTC."""


class Surroundings:
    """A notifier with its clock, its disk, its engine and its child processes."""

    is_busy = property(lambda self: bool(self.outcomes))

    def __init__(self, *entries, service=None, utc_s=1.8e9, **keys):
        """The keys are those of the site file."""
        self.mono_s, self.utc_s = 0.0, utc_s
        self.disk, self.open, self.sent, self.outcomes = {}, {}, [], {}
        self.sent_s = []
        self.answer = lambda url, text: SendOutcome("sent")
        self.summary = Overview("All is heard.")
        self.numbers = itertools.count()
        self.entries, self.service, self.keys = entries or [{}], service or Service(), keys
        self.restart()

    @property
    def now(self):
        return GatewayTime(self.mono_s, self.utc_s)

    def restart(self, entries=None, clock_step_s=0):
        self.entries = entries or self.entries
        self.mono_s, self.utc_s, self.outcomes = 50.0, self.utc_s + clock_step_s, {}
        with patch.object(notifier, "ChildProcesses", lambda: self):
            self.notifier = notifier.Notifier(self.built(), self, self.now, list(self.disk.items()))
        return self.run(0)

    def reload(self, entries):
        self.entries = entries
        self.notifier.reconfigure(self.built())

    def built(self):
        notify = [{"url": "json://a"} | entry for entry in self.entries]
        keys = {"site": "north", "sources": [], "timezone": "UTC", "notify": notify}
        return build(keys | self.keys, Site)

    def opens(self, name, device=None, **keys):
        keys = {"what": "limit broken", "severity": "critical", "summary": f"{name} is warm"} | keys
        self.open[name] = Notice(id=name, device=device or name, name=device or name, **keys)
        self.notifier.opened(self.open[name], self.now)

    def update(self, name, **keys):
        self.open[name] = replace(self.open[name], **keys)

    def ends(self, name, resolution="recovered"):
        del self.open[name]
        self.notifier.ended(name, f"{name} is over", self.now, resolution)

    def run(self, seconds):
        """Turns only when the notifier asks for it, and returns what was delivered meanwhile."""
        until_s, before = self.mono_s + seconds, len(self.sent)
        for _ in range(100_000):
            self.notifier.turn(self.now)
            self.disk |= self.notifier.pop_changes(self.now)
            self.disk = {key: value for key, value in self.disk.items() if value is not None}
            if self.mono_s >= until_s:
                return [text for _, text in self.sent[before:]]
            next_s = max(min(self.notifier.due_s, until_s), self.mono_s)
            self.mono_s, self.utc_s = next_s, self.utc_s + next_s - self.mono_s
        raise AssertionError("the notifier spins")

    def fail(self, *urls):
        down = SendOutcome("failed", "it is down")
        self.answer = lambda url, _: down if url in urls else SendOutcome("sent")

    # As the notifier's watcher

    def notices(self):
        return self.open.values()

    def overview(self):
        return self.summary

    def token(self, gateway, incidents):
        return f"<{incidents}>"

    # As its child processes

    def start(self, entry, text, _now_s, recipient=None):
        number, url = next(self.numbers), notify_url(entry) + f"#{recipient}" * bool(recipient)
        self.outcomes[number] = outcome = (
            self.answer(url, text) if text else SendOutcome("sent", service=self.service)
        )
        if text and outcome.result == "sent":
            self.sent.append((url, text))
            self.sent_s.append(self.utc_s)
        return number

    def collect(self, _now_s):
        outcomes, self.outcomes = self.outcomes, {}
        return outcomes

    def end_idle(self):
        pass


def titles(sent):
    return [text.title.removeprefix("north: ") for text in sent]
