"""The tables of the state file. A change to a released format needs a new one, and a migration."""

from agent.storage.schema import history, state

STATEMENTS = (*state.STATEMENTS, *history.STATEMENTS)
