"""The options of `replay`."""

import argparse
import io
from datetime import tzinfo
from pathlib import Path
from typing import get_args

from agent.config.section import Duration
from agent.model.errors import UsageError
from agent.model.recording import DateOrder, DecimalMark, TableOptions
from agent.recordings.source import Source
from agent.recordings.zones import parse_zone

_MAX_INTERVAL_S = 86400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV table or a .jsonl capture; - is stdin")
    add("--config", type=Path, metavar="FILE", help="a site file; without one, the defaults apply")

    add = parser.add_argument_group("output").add_argument
    add("--jsonl", action="store_true", help="print the messages that a live run would publish")
    add("--trace", type=Path, metavar="OUT.csv", help="write how each reading was judged")
    add("--report", type=Path, metavar="OUT.html", help="write one page with charts")

    add = parser.add_argument_group("where a table does not make it plain").add_argument
    add("--ignore", action="append", metavar="COLUMN", help="not a measurement; may be repeated")
    add("--time-column", metavar="COLUMN", help="holds each row's time")
    add("--device-column", metavar="COLUMN", help="names each row's device; else the file does")
    add("--field-column", metavar="COLUMN", help="names the field, where a row has one value")
    add("--date-order", choices=get_args(DateOrder), help="how to read 01/02/2024")
    add("--decimal", choices=get_args(DecimalMark), help="the decimal mark, which settles 1,234")
    add("--timezone", type=_zone, metavar="ZONE", help="of times that have none; default: UTC")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1250 or shift_jis")
    add(
        "--interval",
        type=_interval_s,
        dest="interval_s",
        metavar="DURATION",
        help="between rows, where there is no time column; default: 1m",
    )


def table_options(arguments: argparse.Namespace, source: Source) -> TableOptions:
    names = TableOptions.__struct_fields__
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if source.is_capture and (misplaced := given.keys() - {"ignore"}):
        option = min(misplaced).removesuffix("_s").replace("_", "-")
        raise UsageError(
            f"--{option} is for tables, and {source.name} is a capture;"
            " say how to read its messages under `sources` in a file given to --config"
        )
    return TableOptions(**given)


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
    try:
        interval_s = Duration.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not 0 < interval_s <= _MAX_INTERVAL_S:
        raise argparse.ArgumentTypeError("it must be above 0 and at most 1d")
    return float(interval_s)
