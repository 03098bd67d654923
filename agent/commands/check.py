"""`check`: validate a site file and, with --connect, try both brokers."""

import argparse
import os

from agent.commands.arguments import add_config_argument
from agent.model.errors import AgentError
from agent.model.text import printable
from agent.mqtt.probe import Finding, probe
from agent.site_file import load_located_site, load_site

_VERDICTS = {True: "ok", False: "FAILED", None: "unsure"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument(
        "--connect",
        action="store_true",
        help="log in to both brokers, subscribe, and publish one `check` message on each topic",
    )


def main(arguments: argparse.Namespace) -> int:
    # systemd 252 keeps a service's credentials from its ExecReload. The daemon still checks them.
    withheld = not os.access(os.environ.get("CREDENTIALS_DIRECTORY", "/"), os.X_OK)
    load = load_site if withheld and not arguments.connect else load_located_site
    site = load(arguments.config)
    print(f"{arguments.config}: no mistakes", flush=True)
    if not arguments.connect:
        return 0
    failed = []
    for finding in probe(site):
        print(_line(finding), flush=True)
        if finding.passed is False:
            failed.append(f"{finding.link} {finding.stage}")
    if failed:
        raise AgentError(f"Failed: {', '.join(dict.fromkeys(failed))}")
    return 0


def _line(finding: Finding) -> str:
    verdict = _VERDICTS[finding.passed]
    return f"{verdict:<7} {finding.link:<9} {finding.stage:<11} {printable(finding.text)}"
