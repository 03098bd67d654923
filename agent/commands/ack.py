"""`ack`: say that an incident is being seen to, or that it was no fault."""

import argparse

from agent.commands.arguments import add_daemon_arguments, carry_out, text
from agent.control.requests import MAX_BY, MAX_TARGET, Acknowledge
from agent.control.user import user_name
from agent.model.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        type=lambda typed: text(typed, MAX_TARGET),
        metavar="DEVICE_OR_INCIDENT",
        help="a device or an asset, for all its open incidents; or ids with commas between",
    )
    add("--note", type=text, metavar="TEXT", help="kept in the history, beside earlier notes")
    add("--by", type=text, metavar="NAME", help="who you are; left out, your user name")
    add(
        "--normal",
        action="store_true",
        help="it was no fault: keep its like quiet, and resolve it if it has not ended",
    )
    add_daemon_arguments(parser)
    parser.epilog = (
        "Reminders stop. Without --normal, the incident stays open until it ends. `history` lists "
        "the ids, also of incidents that have ended. `a-1,2,b-1` stands for a-1, a-2 and b-1."
    )


def main(arguments: argparse.Namespace) -> int:
    by = arguments.by or user_name()
    if len(by) > MAX_BY:
        raise UsageError(f"--by may have {MAX_BY} characters at most.")
    return carry_out(arguments, Acknowledge(arguments.target, arguments.note, arguments.normal, by))
