"""`mute`: keep a device quiet for a while."""

import argparse

from agent.commands.arguments import add_config_argument, duration
from agent.control.client import DaemonClient
from agent.control.server import MAX_MUTE_S, Mute
from agent.model.text import moment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE", help="its name, as `status` lists it")
    parser.add_argument(
        "--for",
        dest="duration_s",
        type=_duration_s,
        required=True,
        metavar="TIME",
        help="such as 30m, 2h or 7d; 0 ends a mute",
    )
    add_config_argument(parser)
    parser.epilog = (
        "A muted device raises no alert, opens no incident and learns nothing. The mute survives "
        "a restart. A fault that still holds when it ends opens its incident then."
    )


def main(arguments: argparse.Namespace) -> int:
    remote = DaemonClient(arguments.config)
    name = remote.find(arguments.device)
    status = remote.ask(Mute(name, arguments.duration_s))
    until = next((each.muted_until for each in status.devices if each.device == name), None)
    print(f"{name} is muted until {moment(until)}." if until else f"{name} is not muted.")
    return 0


def _duration_s(text: str) -> float:
    duration_s = float(duration(text))
    if duration_s > MAX_MUTE_S:
        raise argparse.ArgumentTypeError(f"a mute lasts {MAX_MUTE_S // 86_400}d at most")
    return duration_s
