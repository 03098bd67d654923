"""`backup`: a consistent copy of the state, while the agent runs.

The daemon keeps its file locked, which rules out SQLite's own backup from another process. So it
stops changing the file, and commits to the write-ahead log alone, while this command copies it.
"""

import argparse
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agent.commands.arguments import add_config_argument
from agent.control.client import DaemonClient
from agent.control.local_requests import Freeze, FreezeReply, Thaw
from agent.control.requests import Done
from agent.control.server import SOCKET_NAME
from agent.model.errors import AgentError
from agent.storage.full_disk import RESERVE_NAME
from agent.storage.state_file import NAME, has_format, log_of, open_immutable, sync
from agent.upgrade.formats import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="an older backup there is replaced")
    add_config_argument(parser)
    parser.epilog = (
        "It has the models, the history and what waits to be sent, but not the site file. "
        "To restore it, stop the agent, and make it state.db in an empty state folder."
    )


def main(arguments: argparse.Namespace) -> int:
    client, target = DaemonClient(arguments.config), arguments.file.resolve()
    try:
        _check_target(target)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as folder:
            copy = Path(folder) / "state.db"
            with _frozen(client) as source:
                _copy(source, copy)
            _check_copy(copy)
            copy.replace(target)
        sync(target.parent)
    except OSError as error:
        raise AgentError(f"No backup was made in {target.parent}: {error.strerror}.") from None
    print(f"The state is backed up in {arguments.file} ({target.stat().st_size / 1e6:.1f} MB).")
    return 0


def _check_target(target: Path) -> None:
    """Raises AgentError unless the target is absent, empty or an earlier backup."""
    if _is_state_folder(target.parent):
        raise AgentError(f"{target} is in the state folder of an agent. Put a backup elsewhere.")
    if target.is_dir():
        raise AgentError(f"{target} is a folder. Name a file, such as {target / 'state.db'}.")
    if not target.exists():
        return
    if not target.is_file() or (target.stat().st_size and not has_format(target, FORMATS)):
        raise AgentError(f"{target} exists and is no backup, so it is left alone.")
    if (log := log_of(target)).exists() and log.stat().st_size:
        raise AgentError(f"{target} is in use, as {log.name} shows, so it is left alone.")


def _is_state_folder(folder: Path) -> bool:
    """A backup has the same content as a state file, so only the files beside it tell them apart.

    A running agent has its control socket there, and a stopped one leaves its reserve file.
    """
    is_stopped = (folder / NAME).exists() and (folder / RESERVE_NAME).exists()
    return is_stopped or (folder / SOCKET_NAME).exists()


@contextmanager
def _frozen(client: DaemonClient) -> Iterator[Path]:
    """The state file's path. The daemon leaves that file unchanged until the block ends."""
    backup = os.urandom(8).hex()
    file = None
    while file is None:
        file = client.ask(Freeze(backup), FreezeReply).file
    try:
        yield client.folder / Path(file).name
    finally:
        client.ask(Thaw(backup), Done)


def _copy(source: Path, copy: Path) -> None:
    with os.fdopen(os.open(source, os.O_RDONLY | os.O_NOFOLLOW), "rb") as reader:
        copy.touch(0o600)
        with copy.open("wb") as writer:
            shutil.copyfileobj(reader, writer)
    sync(copy)


def _check_copy(copy: Path) -> None:
    try:
        with closing(open_immutable(copy)) as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise AgentError(f"No backup was made: the copy is damaged ({verdict}). Check both disks.")
