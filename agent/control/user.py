"""Who is running a command, for the history."""

import getpass
import os


def user_name() -> str:
    """Under sudo, this is the user who ran sudo."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
