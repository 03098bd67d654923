"""`mute`: keep devices quiet for a while."""

import argparse

from agent.commands.arguments import add_daemon_arguments, carry_out, duration, text
from agent.control.requests import MAX_MUTE_S, SetMute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "pattern",
        type=text,
        metavar="DEVICES",
        help="a device, an asset, or in quotes a glob: 'freezer-*'",
    )
    add(
        "--for",
        dest="duration_s",
        type=_duration_s,
        required=True,
        metavar="TIME",
        help="such as 30m, 2h or 7d; 0 ends a mute",
    )
    add("--reason", type=text, metavar="TEXT", help="shown in the status, and kept in the history")
    add_daemon_arguments(parser)
    parser.epilog = (
        "A muted device raises no alert, opens no incident and learns nothing. The mute survives "
        "a restart. A fault that still holds when it ends opens its incident then. Leak, smoke, "
        "gas and CO alarms stay on, unless the mute names exactly their device."
    )


def main(arguments: argparse.Namespace) -> int:
    request = SetMute(arguments.pattern, arguments.duration_s, arguments.reason or None)
    return carry_out(arguments, request)


def _duration_s(typed: str) -> float:
    duration_s = float(duration(typed))
    if duration_s > MAX_MUTE_S:
        raise argparse.ArgumentTypeError(f"a mute lasts {MAX_MUTE_S // 86_400}d at most")
    return duration_s
