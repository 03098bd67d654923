"""`learn`: teaches a device what is normal from a recording.

The file is run through an engine in this process, and the daemon gets only the finished models.
"""

import argparse
import os
import tempfile
from pathlib import Path

from agent.commands.arguments import add_config_argument, add_device_argument
from agent.commands.replay_options import add_table_arguments, replay_device
from agent.control.client import DaemonClient
from agent.control.local_requests import (
    MAX_MODELS_BYTES,
    MODELS_PREFIX,
    FindDevice,
    FoundDevice,
    Learn,
)
from agent.control.names import known_fields
from agent.control.requests import Done
from agent.history.export import HEADER
from agent.model.errors import AgentError
from agent.model.text import count, listed, printable
from agent.replay.printout import account_lines
from agent.site_file import load_site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_argument(parser)
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a CSV table or a .jsonl capture; - is stdin"
    )
    add_config_argument(parser)
    add_table_arguments(parser)
    parser.epilog = (
        "The file should show the device healthy, with its fields named as in `status`. "
        "What the device had learned is replaced. Nothing is published for the file's readings."
    )


def main(arguments: argparse.Namespace) -> int:
    client, site = DaemonClient(arguments.config), load_site(arguments.config)
    live = client.ask(FindDevice(arguments.device), FoundDevice)
    _refuse_aggregates(arguments.file)
    replay = replay_device(arguments, site, live.device)
    for line in account_lines(replay.account):
        print(line)
    (taught,) = (each for each in replay.engine.view().devices if each.device == live.device)
    if taught.calibration < 1:
        raise AgentError(
            f"Nothing was learned: the file's {count(taught.readings, 'reading')} make only "
            f"{int(100 * taught.calibration)}% of a calibration. Export a longer time."
        )
    packed = replay.engine.export_models(live.device)
    if len(packed) > MAX_MODELS_BYTES:
        raise AgentError("The models are too large. Leave out some columns with --ignore.")
    with tempfile.NamedTemporaryFile(dir=client.folder, prefix=MODELS_PREFIX) as file:
        # The daemon may run as another user, so the file is readable by all. The permissions of the
        # daemon's folder keep everyone else out.
        os.fchmod(file.fileno(), 0o644)
        file.write(packed)
        file.flush()
        source = f"{count(taught.readings, 'reading')} in {printable(arguments.file.name)}"
        print(client.ask(Learn(live.device, Path(file.name).name, source), Done).text)
    if untaught := sorted(set(live.fields).difference(known_fields(taught))):
        print(
            printable(
                f"The file lacks {listed(untaught)}, which must be learned from live readings."
            )
        )
    if anomalies := replay.engine.counts.incidents.get("anomaly"):
        print(
            f"The file itself raises {count(anomalies, 'incident')} of unusual behaviour, which "
            "`replay` lists. If that was a fault, `learn` again from a healthy stretch."
        )
    return 0


def _refuse_aggregates(path: Path) -> None:
    """Raise AgentError for a file that `export` wrote, which has no single readings."""
    if path.is_file():
        with path.open("rb") as file:
            if file.readline(100).rstrip().endswith(HEADER.rstrip().encode()):
                raise AgentError(
                    f"{path} is from `export`. Its quarters of an hour do not show how single "
                    "readings vary, so use a logger's file. `rename` moves a device's models."
                )
