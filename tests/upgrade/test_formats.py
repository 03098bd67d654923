"""What is stored may change only together with the format's number."""

import hashlib
from contextlib import closing
from itertools import combinations

import msgspec
from msgspec import inspect

from agent.detect.baseline.experience import Excursion
from agent.detect.baseline.field import Baseline
from agent.engine.stored import StoredDevice, StoredModels, StoredOutages, StoredSource
from agent.history.types import Action, PastIncident, PastMute
from agent.model.events import Alert, Incident
from agent.notify.stored import StoredAddress, StoredNotice
from agent.storage import state_file
from agent.upgrade.formats import FORMATS

TABLES = {1: "a232bf53d3155c98", 2: "22234b8e3b7b1db2", 3: "22234b8e3b7b1db2"}
VALUES = {3: "c850b5fe93c79407"}
STORED = [StoredDevice, StoredModels, StoredOutages, StoredSource, Baseline, StoredNotice]
STORED += [PastIncident, PastMute, Action, StoredAddress, Excursion]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def shape(kind):
    """All that decides how a value is encoded, and none of what does not."""
    if isinstance(kind, inspect.StructType):
        if kind.cls in (Alert, Incident):
            # A message has its own promise: its schema only ever gains optional keys.
            return kind.tag
        fields = [(f.encode_name, f.required, shape(f.type)) for f in kind.fields]
        return kind.array_like, kind.tag, fields
    if isinstance(kind, inspect.CustomType):
        return "array"
    if isinstance(kind, inspect.LiteralType):
        return sorted(kind.values)
    parts = []
    for name in ("types", "item_types", "item_type", "key_type", "value_type", "type"):
        part = getattr(kind, name, ())
        parts += part if isinstance(part, tuple) else [part]
    return type(kind).__name__, list(map(shape, parts))


def fingerprint(kinds):
    return digest(repr([shape(inspect.type_info(kind)) for kind in kinds]))


def test_the_stored_values_are_those_of_the_current_format():
    assert VALUES.get(FORMATS[-1].number) == fingerprint(STORED), (
        "a stored type has changed. If its format is released, add a format and a migration; "
        "otherwise bring the last migration up to date. Then change the fingerprint"
    )


def test_a_class_may_be_renamed_but_an_attribute_may_not():
    def record(inner_class, attribute):
        inner = msgspec.defstruct(inner_class, [(attribute, float)])
        return fingerprint([msgspec.defstruct("Outer", [("parts", dict[str, inner])])])

    assert record("Old", "level") == record("New", "level") != record("Old", "count")


def test_the_tables_change_only_with_a_new_format():
    digests = {each.number: digest("\n".join(each.statements)) for each in FORMATS}
    assert digests == TABLES, "a released format is fixed: add a new one, and a migration"


def test_each_schema_fits_in_the_first_page():
    for each in FORMATS:
        with closing(state_file.in_memory(each)) as db:
            assert db.serialize()[100] == 0x0D, "it must be a leaf page, or a repair cannot work"


def test_no_flipped_bit_in_the_header_turns_one_format_into_another(tmp_path):
    assert all(a.application_id != b.application_id for a, b in combinations(FORMATS, 2))
    path = tmp_path / "state.db"
    for each in FORMATS:
        with closing(state_file.in_memory(each)) as db:
            header = int.from_bytes(db.serialize()[:100])
        for bit in range(800):
            path.write_bytes((header ^ 1 << bit).to_bytes(100))
            assert state_file.format_of(path, FORMATS) == each
