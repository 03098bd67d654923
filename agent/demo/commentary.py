"""What the demo prints. Incidents and counts are the daemon's own, read back from the broker."""

import os
import sys
import time
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent.config.detection import Calibration
from agent.demo.machines import FAULTS, LAST_STEP, READINGS_PER_S
from agent.model.events import Alert, Digest, Event, Incident

_CALIBRATION_READINGS = Calibration().readings


class Commentary:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False)
        self._started_s = time.monotonic()
        self._alerts = 0
        self._incidents = 0

    def introduce(self, broker: str, port: int, http_port: int, site_file: Path) -> None:
        self._console.print("The real daemon is watching four simulated machines.\n", style="bold")
        for label, text in (
            ("Status page", f"http://127.0.0.1:{http_port}/"),
            ("Broker", f"{broker} on 127.0.0.1:{port}; sensors/# goes in, stare/# comes out"),
            ("Site file", str(site_file)),
            ("To stop", "Ctrl-C"),
        ):
            line = Text.assemble((f"  {label:<13}", "dim"), text)
            self._console.print(line, soft_wrap=True)
        self._console.print()

    def narrate(self, step: int) -> None:
        """Say what happens to the machines at this step of the simulation, if anything does."""
        if step == 0:
            self._say(
                "learning",
                "cyan",
                "A freezer, a pump, a boiler room and a cold room start to report. "
                "Nobody has set a limit: "
                f"the agent learns each one from its first {_CALIBRATION_READINGS} readings, "
                f"which takes {_CALIBRATION_READINGS // READINGS_PER_S} seconds here.",
            )
        elif step == LAST_STEP:
            self._console.print()
            self._say(
                "done",
                "cyan",
                "That was the tour. The status page has each device's charts, with the incidents "
                "shaded. The machines run on until Ctrl-C.",
            )
        for fault in FAULTS:
            if step == fault.start:
                self._console.print()
                self._say("fault", "yellow", fault.cause)
            elif step == fault.end:
                self._say("repair", "yellow", fault.cure)

    def show_message(self, payload: bytes) -> None:
        """Count an alert that the daemon has published, or print an incident."""
        try:
            event = msgspec.json.decode(payload, type=Event)
        except msgspec.DecodeError:
            return  # the status, or something that a curious user has published
        match event:
            case Alert():
                if not self._alerts:
                    self._say(
                        "watching",
                        "cyan",
                        "Odd readings now go out as alerts, about 5% even of healthy ones. "
                        "They are the evidence; only an incident is worth waking someone for.",
                    )
                self._alerts += 1
            case Digest():
                self._alerts += event.count
            case Incident(state="open"):
                self._incidents += 1
                self._say("INCIDENT", "bold red", event.summary)
            case Incident():
                self._say("RESOLVED", "bold green", event.summary)

    def conclude(self) -> None:
        # In a checkout the command is in .venv, which is not on the user's PATH.
        command = Path(sys.argv[0]).absolute()
        name = os.path.relpath(command) if ".venv" in command.parts else "stare-agent"
        self._console.print(
            f"\nStopped, and cleaned up. Alerts: {self._alerts}. Incidents: {self._incidents}.\n"
            f"  Try a recording of your own:         {name} replay FILE.csv\n"
            f"  Write a site file for your sensors:  {name} inspect",
            soft_wrap=True,
        )

    def _say(self, label: str, style: str, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started_s), 60)
        clock = Text(f"{minutes:2}:{seconds:02}", "dim")
        sentence = Text(text, "bold" if label.isupper() else "")
        if not self._console.is_terminal:
            self._console.print(clock, f" {label:<8} ", sentence, soft_wrap=True)
            return
        row = Table.grid(padding=(0, 2))
        row.add_row(clock, Text(f"{label:<8}", style), sentence)
        row.columns[0].no_wrap = row.columns[1].no_wrap = True
        self._console.print(row)
