"""An entry under `sources`: which topics to read, and how their messages become readings."""

from collections.abc import Iterator
from typing import Literal

from agent.config.section import Duration, Problem, Section

Format = Literal["json", "object", "number", "csv", "senml", "influx"]


class Source(Section, frozen=True):
    """A key that is left out takes the preset's value, if there is one."""

    topic: str | None = None
    """A topic pattern, such as `sensors/{device}` or `sensors/{device}/{field}`."""
    preset: str | None = None
    """A ready-made mapping for a vendor's messages."""
    base: str | None = None
    """The levels that the preset's topics start with."""
    exclude_topics: list[str] = []
    """Patterns of topics that this entry does not read."""
    format: Format | None = None
    """`json` covers bare numbers too. `object` and `number` pass over all other payloads."""
    columns: list[str] = []
    """With `format: csv`, the names of a line's values, in order."""
    when: dict[str, str] = {}
    """Read only messages in which every one of these paths matches its glob."""
    unless: dict[str, str] = {}
    """Pass over messages in which any of these paths matches its glob."""
    device: str | None = None
    """The device's name. `{x}` in it is a part of the topic or a path in the payload."""
    field: str | None = None
    """A bare number's name, and the start of other fields' names. Written like `device`."""
    values: str | None = None
    """The path to the object, or the array of objects, that holds the measurements."""
    include: list[str] = []
    """Read only these fields."""
    exclude: list[str] = []
    """Leave out these fields, as well as those that the preset leaves out."""
    keep: list[str] = []
    """Read these fields although the preset leaves them out."""
    rename: dict[str, str] = {}
    """New names for fields, by their whole old name."""
    states: list[str] = []
    """Fields that are states although they are sent as numbers. 0 is false."""
    good_quality: str | None = None
    """The quality that a good tag has in a tag list, such as `0`. Default: the usual codes."""
    null_faults: list[str] | None = None
    """The fields in which null is a sensor fault; in others it means not reported. Default: all."""
    invalid: dict[str, float] = {}
    """For a glob of fields, the number by which the sensor says that it has no value."""
    time: str | None = None
    """The path to the reading's time, or `arrival`. Default: the usual keys."""
    timezone: str | None = None
    """The zone of times that carry none, such as `Europe/Berlin`."""
    repeat: Duration | None = None
    """The same values again within this time count once."""
    rebirth: bool | None = None
    """With `preset: sparkplug`, ask a node for its birth messages when they are not known."""

    def problems(self) -> Iterator[Problem]:
        if self.topic is None and self.preset is None:
            yield "topic", "a source needs a topic, such as sensors/{device}, or a preset"
        if self.base is not None and self.preset is None:
            yield "base", "base moves a preset's topics; with no preset, write it into topic"
        if self.values is not None and self.format in ("senml", "influx"):
            yield "values", f"{self.format} has no paths; choose fields with include or exclude"
        if self.format == "csv" and not self.columns:
            yield "format", "csv needs the names of its values: columns: [temperature, humidity]"
        if self.columns and self.format != "csv":
            yield "columns", "columns names the values of a CSV line; add format: csv"
        if len(set(self.columns)) < len(self.columns):
            yield "columns", "two columns have the same name, so one would hide the other"
        if self.rebirth and self.preset != "sparkplug":
            yield "rebirth", "only preset: sparkplug has births to ask for"
