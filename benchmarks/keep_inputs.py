"""Runs a command of the agent, and appends all that its baselines were given to a file.

Usage: python -m benchmarks.keep_inputs FILE replay ...
"""

import pickle
import sys
from copy import copy
from pathlib import Path

from agent import cli
from agent.engine.anomalies import Anomalies

calls = []


def keep(method: str) -> None:
    original = getattr(Anomalies, method)

    def kept(self, first, second, third, **options):
        # The engine goes on changing an aggregate. Only the engine reads the gateway's time.
        given = copy(first) if method == "add_aggregate" else first
        calls.append((self.name, method, given, second, None if method == "check" else third))
        original(self, first, second, third, **options)

    setattr(Anomalies, method, kept)


if __name__ == "__main__":
    path = Path(sys.argv.pop(1))
    for name in ("observe", "add_aggregate", "check"):
        keep(name)
    status = cli.main()
    with path.open("ab") as file:
        pickle.dump(calls, file)
    sys.exit(status)
