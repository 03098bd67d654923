"""Arguments that several commands take."""

import argparse
from pathlib import Path

from agent.config.section import Duration
from agent.site_file import SERVICE_SITE_FILE


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        default=SERVICE_SITE_FILE,
        metavar="FILE",
        help="the site file that the daemon runs on (default: %(default)s)",
    )


def duration(text: str) -> Duration:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
