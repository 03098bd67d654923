"""`rename`: give a replaced or renamed sensor the old one's models and history."""

import argparse

from agent.commands.arguments import add_config_argument, text
from agent.control.client import DaemonClient
from agent.control.local_requests import Rename
from agent.control.requests import Done


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=text, metavar="OLD", help="the name that it had")
    parser.add_argument("new", type=text, metavar="NEW", help="the name that it reports under now")
    add_config_argument(parser)
    parser.epilog = "What NEW has learned by itself is replaced. The two histories become one."


def main(arguments: argparse.Namespace) -> int:
    print(DaemonClient(arguments.config).ask(Rename(arguments.old, arguments.new), Done).text)
    return 0
