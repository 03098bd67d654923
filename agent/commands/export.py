"""`export`: a device's values by quarter of an hour, as CSV."""

import argparse
import sys

from agent.commands.arguments import add_config_argument, add_device_argument, add_period_arguments
from agent.config.zones import zone_named
from agent.control.client import DaemonClient
from agent.control.local_requests import Export, ExportPage
from agent.history.export import HEADER, csv_rows

NO_READINGS = (
    "The history has no readings of this device in that time. They are kept under the times that "
    "they state, and `status` shows whether its clock is slow."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_argument(parser)
    add_period_arguments(parser, since="30d")
    add_config_argument(parser)
    parser.epilog = (
        "A row has the local time at which its quarter of an hour begins. A quarter without a "
        "reading has no row. A state counts as 0 or 1."
    )


def main(arguments: argparse.Namespace) -> int:
    client, out = DaemonClient(arguments.config), sys.stdout.buffer
    page = client.ask(Export(arguments.device, arguments.since, arguments.until), ExportPage)
    out.write(HEADER.encode())
    if not page.rows and page.next is None:
        print(NO_READINGS, file=sys.stderr)
    while True:
        out.write(csv_rows(sorted(page.rows), zone_named(page.timezone)).encode())
        if page.next is None:
            return 0
        page = client.ask(page.next, ExportPage)
