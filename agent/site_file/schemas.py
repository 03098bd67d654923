"""JSON Schemas, generated from the types that read the site file and write the messages.

`msgspec.json.schema` does not serve here. It raises on a Duration's default, sees neither the
docstrings of attributes nor the keys of an entry under `devices`, and calls a key with a default
optional although every message holds it.
"""

import ast
import functools
from inspect import getsource
from itertools import pairwise
from typing import Any

from msgspec import NODEFAULT, UNSET, Struct, inspect, structs

from agent.config.section import Duration, Section
from agent.config.site import Site
from agent.model.events import Alert, Digest, Event, Incident
from agent.model.status import ReportMessage, Status, StatusMessage

Schema = dict[str, Any]

SCHEMAS: dict[str, tuple[Any, str]] = {
    "site": (Site, "the site file"),
    "message": (Event | StatusMessage | ReportMessage, "any message that goes upstream"),
    "alert": (Alert, "an alert"),
    "digest": (Digest, "a digest"),
    "incident": (Incident, "an incident"),
    "status": (StatusMessage, "the retained status"),
    "api-status": (Status, "what `status --json` prints"),
}
"""By the name that `stare-agent schema` takes: the type, and the schema's title."""

_PLAIN: dict[type[inspect.Type], Schema] = {
    inspect.NoneType: {"type": "null"},
    inspect.BoolType: {"type": "boolean"},
    inspect.IntType: {"type": "integer"},
    inspect.FloatType: {"type": "number"},
    inspect.StrType: {"type": "string"},
    inspect.BytesType: {"type": "string", "contentEncoding": "base64"},
    inspect.DateTimeType: {"type": "string", "format": "date-time"},
}
_DURATION = r"^(0|([0-9]+(\.[0-9]+)? *(ms|min|[smhd]) *)+)$"
_CONSTRAINTS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "min_length": "minLength",
    "max_length": "maxLength",
    "pattern": "pattern",
}


def schema(name: str) -> Schema:
    kind, title = SCHEMAS[name]
    head = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"stare-agent: {title}",
    }
    return head | _schema(inspect.type_info(kind))


def _schema(kind: inspect.Type) -> Schema:
    match kind:
        case inspect.Metadata(extra={"like": section}):
            return _schema(inspect.type_info(section))
        case inspect.Metadata():
            return kind.extra_json_schema or _schema(kind.type)
        case inspect.StructType():
            return _object(kind)
        case inspect.UnionType():
            return {"anyOf": [_schema(member) for member in kind.types]}
        case inspect.ListType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _schema(kind.value_type)}
        case inspect.LiteralType():
            # In YAML, `protocol: 5` is a number.
            numbers = [
                int(each) for each in kind.values if isinstance(each, str) and each.isdigit()
            ]
            return {"enum": [*kind.values, *numbers]}
        case inspect.CustomType(cls=cls) if cls is Duration:
            return {"anyOf": [{"type": "string", "pattern": _DURATION}, {"const": 0}]}
    constraints = {word: getattr(kind, key, None) for key, word in _CONSTRAINTS.items()}
    return _PLAIN[type(kind)] | {word: x for word, x in constraints.items() if x is not None}


def _object(kind: inspect.StructType) -> Schema:
    """The schema of a struct.

    In the site file, a key with a default is optional. In a message, every key is required unless
    its default is UNSET.
    """
    is_section = issubclass(kind.cls, Section)
    properties: Schema = {kind.tag_field: {"const": kind.tag}} if kind.tag_field else {}
    required = list(properties)
    docstrings = _docstrings(kind.cls)
    for field, declared in zip(kind.fields, structs.fields(kind.cls), strict=True):
        described = {"description": docstrings[field.name]} if field.name in docstrings else {}
        properties[field.encode_name] = _schema(field.type) | described
        if is_section and not isinstance(field.default, Struct | type(NODEFAULT) | None):
            default = field.default
            shown = f"{default:g}s" if isinstance(default, Duration) else default
            properties[field.encode_name]["default"] = shown
        if field.required or not (is_section or declared.default is UNSET):
            required.append(field.encode_name)
    described = {"description": _one_line(kind.cls.__doc__)} if kind.cls.__doc__ else {}
    closed = {"additionalProperties": False} if is_section else {}
    return {"type": "object", "properties": properties, "required": required} | closed | described


@functools.cache
def _docstrings(cls: type) -> dict[str, str]:
    """The text that stands under each attribute, which Python itself does not keep."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("agent."):
            definition = ast.parse(getsource(base)).body[0]
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = _one_line(text)
    return found


def _one_line(text: str) -> str:
    return " ".join(text.split())
