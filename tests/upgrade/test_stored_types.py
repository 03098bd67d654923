"""The stored types may change only together with the format's number."""

import hashlib
import importlib
import pkgutil

import msgspec
from msgspec import inspect

from agent.engine import stored

FINGERPRINTS = {2: "acb517161d72dedf"}


def shape(kind):
    """All that decides how a value is encoded, and none of what does not."""
    if isinstance(kind, inspect.StructType):
        fields = [(f.encode_name, f.required, shape(f.type)) for f in kind.fields]
        return kind.array_like, fields
    if isinstance(kind, inspect.CustomType):
        return "array"
    if isinstance(kind, inspect.LiteralType):
        return sorted(kind.values)
    parts = []
    for name in ("types", "item_types", "item_type", "key_type", "value_type", "type"):
        part = getattr(kind, name, ())
        parts += part if isinstance(part, tuple) else [part]
    return type(kind).__name__, list(map(shape, parts))


def stored_types():
    for found in pkgutil.iter_modules(stored.__path__):
        module = importlib.import_module(f"{stored.__name__}.{found.name}")
        for kind in vars(module).values():
            is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
            if is_struct and kind.__module__ == module.__name__:
                yield kind


def test_the_stored_types_are_those_of_their_format():
    shapes = sorted((kind.__name__, shape(inspect.type_info(kind))) for kind in stored_types())
    fingerprint = hashlib.sha256(repr(shapes).encode()).hexdigest()[:16]
    assert FINGERPRINTS.get(stored.FORMAT) == fingerprint, (
        "a stored type has changed: raise FORMAT, write its migration, and add its fingerprint"
    )
