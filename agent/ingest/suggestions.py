"""The `context`, `peers` and `asset` settings that the names of devices and fields make plain."""

import fnmatch
import glob
import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from agent.model.readings import LEAST_PEERS

_OUTDOORS = re.compile(r"(?<![a-z])(out ?doors?|outside|exterior|weather|au(ss|ß)en|sky)", re.I)
_WEATHER_WORDS = re.compile(
    rf"{_OUTDOORS.pattern}|sensor|station|probe|air|temp(erature?)?|[\W\d_]", re.I
)
"""A weather station's name has only these. One like `outdoor-freezer` may be a machine's."""
_PLACE = re.compile(
    r"(floor|level|room|hall|building|zone|area|site|etage|raum|halle)[\W_]*\d+$", re.I
)
_EXPLAINING = re.compile(r"irradia|radiation|set.?point|(?<![a-z])(target|soll)", re.I)
_ANY_DEVICE = {"", "x", "sensor", "device", "dev", "node", "id", "esp", "tasmota", "shelly"}
"""Devices whose names have only such a word beside a number may be of any kind."""
_PART_OF_MACHINE = re.compile(r"(.*[a-z].*\d)([-_/ .])[a-z][^\d]*", re.I)

Suggestions = dict[str, dict[str, object]]
"""The entries for `devices`, by glob."""


def suggestions(devices: Mapping[str, Collection[str]]) -> Suggestions:
    """`devices` gives each device's fields."""
    found: Suggestions = defaultdict(dict)
    by_pattern, by_machine = defaultdict(set), defaultdict(set)
    for name, fields in sorted(devices.items()):
        context = [each for each in fields if _OUTDOORS.search(each) or _EXPLAINING.search(each)]
        if _OUTDOORS.search(name) and not _WEATHER_WORDS.sub("", name):
            found[glob.escape(name)]["context"] = ("*",)
            continue
        if context:
            found[glob.escape(name)]["context"] = tuple(map(glob.escape, context))
        by_pattern[tuple(re.split(r"\d+", name))].add(name)
        if part := _PART_OF_MACHINE.fullmatch(name):
            by_machine[part[1], part[2]].add(name)

    for words, names in by_pattern.items():
        group = "-".join(re.findall(r"[^\W\d_]+", " ".join(words)))
        shared = set.intersection(*(set(devices[name]) for name in names))
        if len(names) >= LEAST_PEERS and shared and group.lower() not in _ANY_DEVICE:
            pattern = "*".join(map(glob.escape, words))
            is_exact = set(fnmatch.filter(devices, pattern)) == names
            for key in [pattern] if is_exact else map(glob.escape, sorted(names)):
                found[key]["peers"] = group if group.endswith("s") else f"{group}s"
    for (machine, separator), names in by_machine.items():
        if len(names) > 1 and not _PLACE.search(machine):
            found[f"{glob.escape(machine + separator)}*"]["asset"] = machine
    return dict(found)
