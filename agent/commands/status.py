"""`status`: the links, the queue and each device of a running daemon."""

import argparse

from agent.commands.arguments import add_daemon_arguments, connect
from agent.commands.printing import print_json, print_lines
from agent.control.requests import ShowStatus, StatusReply
from agent.status.headline import troubles
from agent.status.terminal import status_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_daemon_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print what /api/status serves")
    parser.epilog = (
        "The exit status is 0 while the agent does its job, with or without open incidents. It is "
        "1 if the agent is not running, does not answer, or has a fault such as a broken link."
    )


def main(arguments: argparse.Namespace) -> int:
    with connect(arguments) as client:
        status = client.ask(ShowStatus(), StatusReply).status
    if arguments.json:
        print_json(status)
    else:
        print_lines(status_lines(status))
    return 1 if troubles(status) else 0
