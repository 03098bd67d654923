"""Tells the operator what damage to the state file has cost."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from agent.model.clocks import DAY_S
from agent.model.text import printable
from agent.system.log import log, sparingly

SHOWN_S = DAY_S
"""How long the status names a row that was lost."""


class DamageReport:
    def __init__(self) -> None:
        self.set_aside: Path | None = None
        self._lost = 0
        self._latest = self._repair = ""
        self._shown_until_s = 0.0

    def add_lost(self, what: str) -> None:
        self._lost += 1
        self._latest, self._shown_until_s = printable(what[:200]), time.monotonic() + SHOWN_S
        sparingly(logging.ERROR, "damaged row", self._loss())

    def add_repair(self, set_aside: Path, *, salvaged: bool) -> None:
        self.set_aside = set_aside
        kept = (
            "what could be read was kept" if salvaged else "the disk had no room to save any of it"
        )
        self._repair = (
            f"the state file was corrupt, and is set aside as {set_aside}; "
            f"{kept}; check the disk, and then remove that file"
        )
        log.error("%s", self._repair)

    def problems(self) -> Iterator[str]:
        if self.set_aside is not None and self.set_aside.exists():
            yield self._repair
        if time.monotonic() < self._shown_until_s:
            yield self._loss()

    def _loss(self) -> str:
        others = f", and {self._lost - 1} more before it" if self._lost > 1 else ""
        return f"damage in the state file has cost {self._latest}{others}; check the disk"
