"""`relearn`: forget what a device has learned, and calibrate it again."""

import argparse

from agent.commands.arguments import add_daemon_arguments, add_device_argument, carry_out
from agent.control.requests import Relearn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_argument(parser)
    add_daemon_arguments(parser)
    parser.epilog = (
        "Its next readings become its new normal, so run this while the device is healthy. "
        "A device that has gone silent is forgotten, until it reports again. Its history stays."
    )


def main(arguments: argparse.Namespace) -> int:
    return carry_out(arguments, Relearn(arguments.device))
