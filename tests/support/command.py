"""The installed `stare-agent` command."""

import subprocess
import sysconfig
from pathlib import Path

COMMAND = Path(sysconfig.get_path("scripts")) / "stare-agent"


def run(*arguments, **options):
    """Run the command to its end, and capture its output as text. `options` go to subprocess."""
    defaults = {"capture_output": True, "encoding": "utf-8", "timeout": 150}
    return subprocess.run([COMMAND, *map(str, arguments)], **defaults | options)
