"""The ways in which gateways say that a value is bad. Such a value becomes NaN."""

import math
import re
from fnmatch import fnmatchcase
from typing import Any

# A tag's keys are compared in lower case, without underscores.
QUALITY_KEYS = ("q", "quality", "qc", "qualitycode", "statuscode", "status")
ERROR_KEYS = ("error", "errorcode", "err", "errcode", "errno")
"""Keys whose value is 0, false or empty unless the gateway could not read the tag."""
KEYS_BESIDE_A_VALUE = frozenset(["q", "quality", "Quality", "StatusCode", "statusCode", "Status"])
"""The keys, as they are sent, by which `with_quality_applied` may find a quality."""
_BAD_TEXT = re.compile("bad|uncertain|stale|error|fail|invalid|false", re.IGNORECASE)


def is_good(key: str, quality: Any) -> bool:
    """Whether a quality is good. Gateways number qualities differently; `key` tells the scheme."""
    if (status := _opc_ua_status(quality)) is not None:
        return is_good("statuscode", status)
    if type(quality) is str and not (quality.isdecimal() and len(quality) <= 10):
        return not _BAD_TEXT.match(quality)
    if type(quality) not in (str, int) and not (type(quality) is float and quality.is_integer()):
        return quality is not False or key == "status"
    code = int(quality)
    if key in ("status", "statuscode"):
        return 0 <= code < 0x4000_0000  # OPC UA: the top two bits say bad or uncertain
    if key == "qc" and code <= 3:
        return code >= 2  # Siemens: bad, uncertain, and two kinds of good
    return code in (1, 100) or 192 <= code <= 255  # a flag, a percentage, or OPC DA's good range


def has_good_quality(tag: dict[str, Any], good: str | None) -> bool:
    """`tag` is an item of a tag list, and `good` the source's `good_quality`."""
    if any(tag.get(key) not in (None, 0, "", "0") for key in ERROR_KEYS):
        return False
    properties = tag.get("properties")
    if type(properties) is dict and type(properties.get("Quality")) is dict:
        tag = {"quality": properties["Quality"].get("value")}  # Sparkplug as JSON
    key = next((key for key in QUALITY_KEYS if tag.get(key) is not None), None)
    if key is None:
        return True
    if good is None or type(tag[key]) is dict:
        return is_good(key, tag[key])
    return any(fnmatchcase(str(tag[key]).lower(), glob) for glob in good.lower().split("|"))


def with_quality_applied(node: dict[str, Any]) -> dict[str, Any]:
    """Turns `{value, quality}` into `{value}`, with NaN for the value if the quality is bad.

    The object is left as it is if what looks like a quality may be a measurement.
    """
    key = min(KEYS_BESIDE_A_VALUE.intersection(node), default=None)
    value = next((each for each in ("value", "v", "Value") if each in node), None)
    if key is None:
        return node
    if _opc_ua_status(node[key]) is not None:
        # OPC UA leaves a bad value out.
        value = value or ("Value" if "SourceTimestamp" in node or len(node) == 1 else None)
    elif key == "Status" or (key.lower() != "statuscode" and type(node[key]) not in (bool, str)):
        return node
    if value is None:
        return node
    rest = {other: each for other, each in node.items() if other != key}
    return rest if is_good(key.lower(), node[key]) else rest | {value: math.nan}


def with_errors_applied(document: Any) -> Any:
    """Neuron lists the tags that it could not read under `errors`, each with a code."""
    if type(document) is not dict or type(errors := document.get("errors")) is not dict:
        return document
    values = document.get("values")
    if type(values) is not dict or not ("group" in document or "group_name" in document):
        return document
    return document | {"values": values | dict.fromkeys(errors, math.nan), "errors": {}}


def _opc_ua_status(quality: Any) -> Any:
    """The code, or else the symbol, of an OPC UA status object. None for anything else."""
    keys = ("Code", "code", "Symbol", "symbol") if type(quality) is dict else ()
    return next((quality[key] for key in keys if type(quality.get(key)) in (int, str)), None)
