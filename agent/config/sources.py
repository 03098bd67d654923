"""An entry under `sources`: which topics to read, and how their messages become readings."""

from collections.abc import Iterator
from typing import Literal

from agent.config.section import Duration, Problem, Section

Format = Literal["json", "object", "number", "senml", "influx"]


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

    def problems(self) -> Iterator[Problem]:
        if self.topic is None and self.preset is None:
            yield "topic", "a source needs a topic, such as sensors/{device}, or a preset"
        if self.base is not None and self.preset is None:
            yield "base", "base moves a preset's topics; with no preset, write it into topic"
        if self.values is not None and self.format in ("senml", "influx"):
            yield "values", f"{self.format} has no paths; choose fields with include or exclude"
