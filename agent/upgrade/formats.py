"""The tables of each format of the state file."""

from pathlib import Path

from agent.storage.store import Store


def open_store(folder: Path) -> Store:
    """The state in this folder, after any repair or migration that it needs."""
    return Store(folder)
