"""`status`: the links, the queue and each device of a running daemon."""

import argparse
import sys

import msgspec
from rich.console import Console

from agent.commands.arguments import add_config_argument
from agent.control.client import DaemonClient
from agent.control.server import Show
from agent.render.status_table import status_lines
from agent.render.wording import troubles


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--json", action="store_true", help="print what /api/status serves")
    parser.epilog = (
        "The exit status is 0 while the agent does its job, with or without open incidents. It is "
        "1 if the agent is not running, does not answer, or has a fault such as a broken link."
    )


def main(arguments: argparse.Namespace) -> int:
    status = DaemonClient(arguments.config).ask(Show())
    if arguments.json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(status)) + b"\n")
    else:
        Console(soft_wrap=True).print(*status_lines(status), sep="\n")
    return 1 if troubles(status) else 0
