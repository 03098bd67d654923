"""`ack`: say that an incident is being seen to, or that it was no fault."""

import argparse

from agent.commands.arguments import add_daemon_arguments, carry_out, text
from agent.control.requests import Acknowledge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        type=text,
        metavar="DEVICE_OR_INCIDENT",
        help="a device or an asset, for all its open incidents; or an id from `history`",
    )
    add("--note", type=text, metavar="TEXT", help="kept in the history")
    add(
        "--normal", action="store_true", help="it was no fault: resolve it, and keep its like quiet"
    )
    add_daemon_arguments(parser)
    parser.epilog = "Reminders stop. Without --normal, the incident stays open until it ends."


def main(arguments: argparse.Namespace) -> int:
    return carry_out(arguments, Acknowledge(arguments.target, arguments.note, arguments.normal))
