"""`ack`: say that an incident is being seen to, or that it was no fault."""

import argparse

from agent.commands.arguments import add_daemon_arguments, carry_out, text
from agent.control.requests import MAX_BY, Acknowledge
from agent.control.user import user_name
from agent.model.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        type=text,
        metavar="DEVICE_OR_INCIDENT",
        help="a device or an asset, for all its open incidents; or an id from `history`",
    )
    add("--note", type=text, metavar="TEXT", help="kept in the history, beside earlier notes")
    add("--by", type=text, metavar="NAME", help="who you are; left out, your user name")
    add(
        "--normal", action="store_true", help="it was no fault: resolve it, and keep its like quiet"
    )
    add_daemon_arguments(parser)
    parser.epilog = "Reminders stop. Without --normal, the incident stays open until it ends."


def main(arguments: argparse.Namespace) -> int:
    by = arguments.by or user_name()
    if len(by) > MAX_BY:
        raise UsageError(f"--by may have {MAX_BY} characters at most.")
    return carry_out(arguments, Acknowledge(arguments.target, arguments.note, arguments.normal, by))
