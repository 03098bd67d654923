"""Errors that a user can put right. They print as a message, never as a traceback."""


class AgentError(Exception):
    """An error whose message names the cause and the fix. A command ends with `exit_status`."""

    exit_status = 1


class UsageError(AgentError):
    exit_status = 2


class ConfigError(AgentError):
    exit_status = 78
