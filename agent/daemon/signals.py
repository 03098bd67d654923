"""Signals only set a flag and wake the main loop, which acts between two turns."""

import signal

from agent.system.waker import Waker


class Signals:
    def __init__(self) -> None:
        self.waker = Waker()
        self.stop = False
        self._reload = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._set_flag)
        # A signal may land on any thread, and Python runs its handler only once the main one wakes.
        signal.set_wakeup_fd(self.waker.writer.fileno(), warn_on_full_buffer=False)

    def pop_reload(self) -> bool:
        """Whether SIGHUP has come since the last call."""
        if not self._reload:
            return False
        self._reload = False
        return True

    def _set_flag(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reload = True
        else:
            self.stop = True
