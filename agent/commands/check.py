"""`check`: validate a site file and, on request, try its brokers and its `notify` entries."""

import argparse
import os
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from agent.commands.arguments import add_config_argument
from agent.config.notify import Notify
from agent.config.office import Office
from agent.config.site import Site
from agent.model.errors import AgentError, ConfigError
from agent.model.text import printable
from agent.mqtt.probe import ProbeStep, probe
from agent.notify import rota
from agent.notify.processes import try_each
from agent.notify.wording import trial
from agent.site_file import load_located_site, load_site, top_level_keys
from agent.site_file.office import load_office

_VERDICTS = {True: "ok", False: "FAILED", None: "unsure"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument(
        "--connect",
        action="store_true",
        help="log in to both brokers, subscribe, and publish a `check` message upstream",
    )
    parser.add_argument("--notify", action="store_true", help="send a test to each `notify` entry")


def main(arguments: argparse.Namespace) -> int:
    path = arguments.config
    # systemd 252 does not let ExecReload, which runs this command, read the service's credentials.
    # They are then left unchecked here; the daemon checks them when it reloads.
    withheld = not os.access(os.environ.get("CREDENTIALS_DIRECTORY", "/"), os.X_OK)
    as_written = withheld and not (arguments.connect or arguments.notify)
    settings = _load(path, as_written=as_written)
    if not arguments.notify:
        _check_urls(settings.notify, path, as_written=as_written)
        role = "" if isinstance(settings, Site) else ", as an office file for `fleet` and `--site`"
        print(f"{path}: no mistakes{role}", flush=True)
    elif not settings.notify:
        raise AgentError(f"{path}: there is no `notify` entry to test; add one with a `url`")
    for warning in rota.warnings(settings.notify, settings.calendar(), time.time()):
        print(f"{path}: warning: {printable(warning)}", flush=True)
    failed = []
    for finding in chain(
        probe(settings) if arguments.connect else (),
        _try_notifying(settings) if arguments.notify else (),
    ):
        print(_line(finding), flush=True)
        if finding.passed is False:
            failed.append(f"{finding.link} {finding.stage}".strip())
    if failed:
        raise AgentError(f"Failed: {', '.join(dict.fromkeys(failed))}")
    return 0


def _load(path: Path, *, as_written: bool) -> Site | Office:
    """Loads a site file, or an office file if it has `upstream` but no `site` and no `sources`.

    With `as_written`, the secrets and certificates that a site file names are not opened.
    """
    if top_level_keys(path) & {"site", "sources", "upstream"} == {"upstream"}:
        return load_office(path)
    return load_site(path) if as_written else load_located_site(path)


def _check_urls(entries: list[Notify], path: Path, *, as_written: bool) -> None:
    """Asks Apprise whether it can use each URL. Nothing is sent."""
    known = {i: entry for i, entry in enumerate(entries) if entry.url or not as_written}
    outcomes = try_each([(entry, None) for entry in known.values()])
    if mistakes := [
        f"{path}: {entry.name(index)}: {outcome.why or 'only ntfy has buttons'}"
        for (index, entry), outcome in zip(known.items(), outcomes, strict=True)
        if outcome.result != "sent" or (entry.buttons and not outcome.service.answers)
    ]:
        raise ConfigError("\n".join(mistakes))


def _try_notifying(settings: Site | Office) -> Iterator[ProbeStep]:
    origin = settings.site if isinstance(settings, Site) else "fleet"
    names = [entry.name(index) for index, entry in enumerate(settings.notify)]
    jobs = [(x, trial(origin, name)) for x, name in zip(settings.notify, names, strict=True)]
    for name, outcome in zip(names, try_each(jobs), strict=True):
        link, _, scheme = name.partition(" ")
        text = outcome.why or "the service took a test notification; see that it arrives"
        yield ProbeStep(link, scheme, outcome.result == "sent", text)


def _line(finding: ProbeStep) -> str:
    verdict = _VERDICTS[finding.passed]
    return f"{verdict:<7} {finding.link:<9} {finding.stage:<11} {printable(finding.text)}"
