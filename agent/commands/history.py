"""`history`: past and open incidents, with the mutes and commands between them."""

import argparse

from msgspec.structs import replace

from agent.commands.arguments import add_daemon_arguments, add_period_arguments, connect, text
from agent.commands.printing import print_json, print_lines
from agent.config.zones import zone_named
from agent.control.requests import Client, HistoryReply, ListHistory
from agent.history.terminal import history_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("device", type=text, nargs="?", metavar="DEVICE", help="left out, the whole site")
    add_period_arguments(parser, since="24h")
    add("--json", action="store_true", help="print a list of the incidents, newest first")
    add_daemon_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    request = ListHistory(
        arguments.device, arguments.since, arguments.until, incidents_only=arguments.json
    )
    with connect(arguments) as client:
        found = _all_pages(client, request)
    if arguments.json:
        print_json(found.incidents)
    else:
        entries = found.incidents, found.mutes, found.actions
        print_lines(history_lines(*entries, found.since, found.until, zone_named(found.timezone)))
    return 0


def _all_pages(client: Client, request: ListHistory) -> HistoryReply:
    pages = [client.ask(request, HistoryReply)]
    while more := pages[-1].next:
        pages.append(client.ask(more, HistoryReply))
    # An entry that is added meanwhile pushes the last of one page on to the next as well.
    return replace(
        pages[0],
        incidents=list({each.incident: each for page in pages for each in page.incidents}.values()),
        mutes=list(dict.fromkeys(each for page in pages for each in page.mutes)),
        actions=list(dict.fromkeys(each for page in pages for each in page.actions)),
    )
