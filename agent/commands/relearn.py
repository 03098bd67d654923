"""`relearn`: forget what a device has learned, and calibrate it again."""

import argparse

from agent.commands.arguments import add_config_argument
from agent.control.client import DaemonClient
from agent.control.server import Relearn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE", help="its name, as `status` lists it")
    add_config_argument(parser)
    parser.epilog = (
        "Its next readings become its new normal, so run this while the device is healthy. "
        "A device that has gone silent is forgotten altogether, until it reports again."
    )


def main(arguments: argparse.Namespace) -> int:
    remote = DaemonClient(arguments.config)
    name = remote.find(arguments.device)
    if any(each.device == name for each in remote.ask(Relearn(name)).devices):
        print(f"{name} is calibrating again. Its next readings become its new normal.")
    else:
        print(f"{name} was silent, and is now forgotten. It starts afresh if it reports again.")
    return 0
