"""Arguments that several commands take, and the connection to the daemon that they name."""

import argparse
from contextlib import closing
from datetime import UTC
from pathlib import Path

from agent.config.section import Duration
from agent.control.period import parse_time
from agent.control.requests import MAX_NOTE, Client, Done, RemoteRequest
from agent.model.errors import AgentError
from agent.model.text import printable
from agent.site_file import SERVICE_SITE_FILE


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        default=SERVICE_SITE_FILE,
        metavar="FILE",
        help="the site file that the daemon runs on (default: %(default)s)",
    )


def add_daemon_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --config and --site, which `connect` reads, to a command that also works remotely."""
    add_config_argument(parser)
    parser.add_argument(
        "--site",
        type=text,
        metavar="NAME",
        help="ask this site's gateway, through the upstream broker that the file names",
    )


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    help_text = "its name as `status` lists it, or its label"
    parser.add_argument("device", type=text, metavar="DEVICE", help=help_text)


def add_period_arguments(parser: argparse.ArgumentParser, since: str) -> None:
    parser.add_argument(
        "--since",
        type=_time,
        default=since,
        metavar="WHEN",
        help="an age such as 7d, or a local date such as 2026-03-01 (default: %(default)s)",
    )
    parser.add_argument(
        "--until", type=_time, metavar="WHEN", help="likewise; a date includes that day"
    )


def connect(arguments: argparse.Namespace) -> closing[Client]:
    if arguments.site is None:
        from agent.control.client import DaemonClient

        return closing(DaemonClient(arguments.config))
    from agent.control.remote.client import RemoteClient
    from agent.site_file.office import load_office

    return closing(RemoteClient(load_office(arguments.config), arguments.site))


def carry_out(arguments: argparse.Namespace, request: RemoteRequest) -> int:
    """Have the daemon do something, and print what it says that it did."""
    with connect(arguments) as client:
        print(printable(client.ask(request, Done).text))
    return 0


def duration(text: str) -> Duration:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def text(typed: str, longest: int = MAX_NOTE) -> str:
    """The argparse type of a name or a note: UTF-8 of at most `longest` characters."""
    if len(typed) > longest:
        raise argparse.ArgumentTypeError(f"it may have {longest} characters at most")
    try:
        typed.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError("it is not UTF-8; check the terminal's encoding") from None
    return typed


def _time(typed: str) -> str:
    """Check a time, and keep it as typed: the daemon reads it by its own clock and zone."""
    try:
        parse_time(typed, 0, UTC)
    except AgentError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return typed
