"""`fleet`: every gateway on the upstream broker, once or as a service."""

import argparse
import sys
from pathlib import Path

from agent import VERSION
from agent.config.office import Office
from agent.fleet.broker import delete_status, survey
from agent.fleet.views import fleet_json
from agent.model.errors import AgentError, ConfigError
from agent.model.text import printable
from agent.site_file import SERVICE_SITE_FILE
from agent.site_file.office import load_office


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        default=SERVICE_SITE_FILE,
        metavar="FILE",
        help="an office file, which needs only `upstream`, or a site file (default: %(default)s)",
    )
    jobs = parser.add_mutually_exclusive_group()
    jobs.add_argument("--json", action="store_true", help="print a list of the status messages")
    jobs.add_argument(
        "--serve",
        action="store_true",
        help="stay running: serve a page, and notify when a gateway goes offline or returns",
    )
    jobs.add_argument("--forget", metavar="SITE", help="take a dismantled gateway off the list")
    parser.epilog = "The exit status is 0 whenever the broker answered, whatever it lists."


def main(arguments: argparse.Namespace) -> int:
    office = load_office(arguments.config)
    if arguments.serve:
        _serve(office, arguments.config)
    elif arguments.forget is not None:
        _forget(office, arguments.forget)
    elif arguments.json:
        _print_json(office)
    else:
        _print_table(office)
    return 0


def _print_table(office: Office) -> None:
    from agent.commands.printing import print_lines
    from agent.fleet.terminal import fleet_lines

    print_lines(fleet_lines(survey(office), office.zone))


def _print_json(office: Office) -> None:
    fleet = survey(office)
    sys.stdout.buffer.write(fleet_json(fleet))
    missing = [f"{each.name} has no status" for each in fleet.gateways if each.state == "missing"]
    shared = [f"{each.name}: {each.problems[0]}" for each in fleet.gateways if each.is_shared]
    for problem in fleet.problems + missing + shared:
        print(printable(problem), file=sys.stderr)


def _forget(office: Office, name: str) -> None:
    if name in office.sites:
        raise AgentError(f"{name} is under `sites`. Take it out there first.")
    state = next((each.state for each in survey(office).gateways if each.name == name), None)
    if state == "online":
        raise AgentError(f"{name} is online, and would be listed again. Stop its agent first.")
    delete_status(office, name)
    had = "is deleted" if state else "was not on the broker"
    print(f"The status of {name} {had}. A running `fleet --serve` no longer expects it.")


def _serve(office: Office, path: Path) -> None:
    """Run until a signal stops it. A reload of the file closes the Watch and starts a new one."""
    from agent.daemon import systemd
    from agent.daemon.signals import Signals
    from agent.fleet.watch import Watch
    from agent.system.log import log, start_log

    signals, watchdog = Signals(), systemd.Watchdog()
    start_log()
    log.info("stare-agent %s watches the gateways on %s", VERSION, office.upstream.address)
    if not office.notify:
        log.warning("there is no `notify` in %s, so nobody is told when a gateway dies", path)
    while not signals.stop:
        with Watch(office) as watch:
            systemd.notify("READY=1")
            while not signals.stop:
                watch.step()
                watchdog.turn(healthy=True)
                if signals.pop_reload():
                    try:
                        office = load_office(path)
                    except ConfigError as error:
                        log.error("not reloaded, so the old file still runs: %s", error)
                    else:
                        log.info("reloaded %s", path)
                        break
