"""InfluxDB line protocol: `measurement,tag=text field=1.5,other=2i 1773130500000000000`."""

import re

from agent.ingest.formats.json_text import payload_text
from agent.ingest.points import Point
from agent.ingest.reasons import BrokenMessage
from agent.ingest.sizes import check_batch
from agent.ingest.values import UNNAMED, number_in

# The quantifiers are possessive, so a broken line is refused without backtracking.
_NAME = r"(?:[^\\,= \n]|\\.)++"
_TEXT = r"(?:[^\\, \n]|\\.)++"
_VALUE = r'"(?:[^"\\]|\\[\s\S])*+"|[^", \r\n]++'
_PAIR = rf"{_NAME}=(?:{_VALUE})"
_LINE = re.compile(
    rf"(?P<measurement>{_TEXT})(?P<tags>(?:,{_NAME}={_TEXT})*+)"
    rf" ++(?P<fields>{_PAIR}(?:,{_PAIR})*+)(?: ++(?P<time>-?[0-9]{{1,19}}))?[ \r]*+(?:\n|\Z)"
)
_BLANK = re.compile(r"(?:\s|#.*+)*+")
_TAG = re.compile(f",({_NAME})=({_TEXT})")
_FIELD = re.compile(f"({_NAME})=({_VALUE})")
_ESCAPE = re.compile(r"\\([,= \\])")
_INTEGER = re.compile(r"-?[0-9]+[iu]")
_BOOLEANS = ("t", "f", "true", "false")


def parse_influx(payload: bytes) -> list[Point]:
    text = payload_text(payload)
    points: list[Point] = []
    position = 0
    while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
        line = _LINE.match(text, blank.end())
        if line is None:
            number = text.count("\n", 0, blank.end()) + 1
            raise BrokenMessage("not_influx", f"line {number} is not line protocol")
        points.append(_point(line))
        check_batch(len(points))
        position = line.end()
    return points


def _point(line: re.Match[str]) -> Point:
    measurement = _unescape(line["measurement"])
    tags = {_unescape(key): _unescape(text) for key, text in sorted(_TAG.findall(line["tags"]))}
    values = {
        measurement if key == UNNAMED else _unescape(key): _value(text)
        for key, text in _FIELD.findall(line["fields"])
    }
    series = "/".join([measurement, *tags.values()])
    time = int(line["time"]) if line["time"] else None
    return Point(series, {"measurement": measurement} | tags, values, time)


def _value(text: str) -> float | str:
    if text.startswith('"'):
        return text.strip('"')
    if text.lower() in _BOOLEANS:
        return text[0] in "tT"
    number = float(text[:-1]) if _INTEGER.fullmatch(text) else number_in(text)
    if number is None:
        raise BrokenMessage("not_influx", "a value is no number, boolean or quoted text")
    return number


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text
