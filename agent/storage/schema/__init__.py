"""The tables of the state file. A change to a released format needs a new one, and a migration."""

from agent.engine.stored import FORMAT
from agent.history import tables as history
from agent.storage.schema import format_1, state

__all__ = ["FORMAT", "SCHEMAS"]

SCHEMAS = {1: format_1.STATEMENTS, 2: (*state.STATEMENTS, *history.STATEMENTS)}
"""By format. Each fits in the file's first page, which lets `repair` put that page right."""
