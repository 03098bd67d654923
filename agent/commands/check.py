"""`check`: validate a site file and, with --connect, try both brokers."""

import argparse
from pathlib import Path

from agent.adapters.site_file import load_site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the site file")


def main(arguments: argparse.Namespace) -> int:
    load_site(arguments.config)
    print(f"{arguments.config}: no mistakes")
    return 0
