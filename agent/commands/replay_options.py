"""What `replay` and `learn` share: the options that say how to read a recording.

`replay_device` applies them for `learn`.
"""

import argparse
import io
from datetime import tzinfo
from typing import get_args

from msgspec.structs import replace

from agent.commands.arguments import duration
from agent.config.site import Site
from agent.model.errors import UsageError
from agent.replay.progress import progress_bar
from agent.replay.recording import RecordingFile, open_recording
from agent.replay.replay import Replay
from agent.replay.tables.date_names import LANGUAGES
from agent.replay.tables.zones import parse_zone
from agent.replay.types import DateOrder, DecimalMark, TableOptions

_MAX_INTERVAL_S = 86400


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where a table does not make it plain").add_argument
    add("--ignore", action="append", metavar="COLUMN", help="not a measurement; may be repeated")
    add("--time-column", metavar="COLUMN", help="holds each row's time")
    add("--device-column", metavar="COLUMN", help="names each row's device; else the file does")
    add("--field-column", metavar="COLUMN", help="names the field, where a row has one value")
    add("--date-order", choices=get_args(DateOrder), help="how to read 01/02/2024")
    add("--language", choices=LANGUAGES, metavar="CODE", help="of months' names, such as hr or pl")
    add("--decimal", choices=get_args(DecimalMark), help="the decimal mark, which settles 1,234")
    add("--timezone", type=_zone, metavar="ZONE", help="of the site, and of times that have none")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1250 or shift_jis")
    add(
        "--interval",
        type=_interval_s,
        dest="interval_s",
        metavar="DURATION",
        help="between rows, where there is no time column; default: 1m",
    )


def table_options(arguments: argparse.Namespace, recording: RecordingFile) -> TableOptions:
    """Collect the options. Raises UsageError if one for tables is given with a capture."""
    names = set(TableOptions.__struct_fields__) - {"only_device"}
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if recording.is_capture and (misplaced := given.keys() - {"ignore", "timezone"}):
        option = min(misplaced).removesuffix("_s").replace("_", "-")
        raise UsageError(
            f"--{option} is for tables, and {recording.name} is a capture;"
            " say how to read its messages under `sources` in a file given to --config"
        )
    return TableOptions(**given)


def replay_device(arguments: argparse.Namespace, site: Site, device: str) -> Replay:
    """Run `arguments.file` through an engine, which then knows `device`.

    A table that holds one device is taken to be this one, whatever it is called there.
    """
    with open_recording(arguments.file) as recording, progress_bar(wanted=True) as progress:
        options = replace(table_options(arguments, recording), only_device=device)
        replay = Replay(recording, site, options, progress, counts_only=True)
        for _ in replay.events():
            pass
        if replay.engine.detail(device) is None:
            raise recording.no_such_device(
                device, [each.device for each in replay.engine.view().devices]
            )
    return replay


def _zone(text: str) -> tzinfo:
    if zone := parse_zone(text):
        return zone
    raise argparse.ArgumentTypeError(f"{text!r} is no zone; write Europe/Berlin or UTC+2, say")


def _encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is no encoding; write cp1250, say") from None
    return text


def _interval_s(text: str) -> float:
    interval_s = duration(text)
    if not 0 < interval_s <= _MAX_INTERVAL_S:
        raise argparse.ArgumentTypeError("it must be above 0 and at most 1d")
    return float(interval_s)
