"""The ways in which gateways say that a value is bad. Such a value becomes NaN."""

import math
import re
from fnmatch import fnmatchcase
from typing import Any

# A tag's keys are compared in lower case, without underscores.
QUALITY_KEYS = ("q", "quality", "qc", "qualitycode", "statuscode", "status")
ERROR_KEYS = ("error", "errorcode", "err", "errcode", "errno")
"""Keys for why the gateway could not read the tag. Otherwise they hold 0, nothing or `none`."""
KEYS_BESIDE_A_VALUE = frozenset(["q", "quality", "Quality", "StatusCode", "statusCode", "Status"])
"""The keys, as they are sent, by which `with_quality_applied` may find a quality."""
_BAD_TEXT = re.compile(
    r"(?!good|no.?err).*?(?:bad|uncertain|stale|error|fail|invalid|false|time.?out|offline"
    r"|(?:not.?|dis)connected|out.?of.?service)",
    re.IGNORECASE,
)
_NO_ERROR = re.compile(r"|0+|0x0+|none|null|ok|good|false|success|no.?errors?", re.IGNORECASE)
_HEX = re.compile(r"0x[0-9a-f]{1,8}", re.IGNORECASE)
_OPC_UA_NOT_GOOD = 0x4000_0000
"""In OPC UA's status codes, the top two bits say bad or uncertain."""


def is_good(key: str, quality: Any) -> bool:
    """Whether a quality is good. Gateways number qualities differently; `key` tells the scheme."""
    if (status := _opc_ua_status(quality)) is not None:
        return is_good("statuscode", status)
    if type(quality) is str and _HEX.fullmatch(quality):
        return is_good("statuscode" if len(quality) == 10 else key, int(quality, 16))
    if type(quality) is dict and key == "statuscode":
        return is_good(key, quality["value"] if type(quality.get("value")) is int else 0)
    if type(quality) is str and not (quality.isdecimal() and len(quality) <= 10):
        return not _BAD_TEXT.match(quality[:100])
    if type(quality) not in (str, int) and not (type(quality) is float and quality.is_integer()):
        return quality is not False or key == "status"
    code = int(quality)
    if key in ("status", "statuscode"):
        return 0 <= code < _OPC_UA_NOT_GOOD
    if key == "qc" and code <= 3:
        return code >= 2  # Siemens: bad, uncertain, and two kinds of good
    return code in (1, 100) or 192 <= code <= 255  # a flag, a percentage, or OPC DA's good range


def has_good_quality(tag: dict[str, Any], good: str | None) -> bool:
    """`tag` is an item of a tag list, and `good` the source's `good_quality`."""
    errors = filter(None, map(tag.get, ERROR_KEYS))
    if any(type(each) is not str or not _NO_ERROR.fullmatch(each) for each in errors):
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
    quality, is_data_value = node[key], "SourceTimestamp" in node
    is_code = type(quality) is int and (is_data_value or quality >= _OPC_UA_NOT_GOOD)
    if _opc_ua_status(quality) is not None or (is_code and "status" in key.lower()):
        # OPC UA leaves a bad value out.
        value = value or ("Value" if is_data_value or len(node) == 1 else None)
    elif key == "Status" or (key.lower() != "statuscode" and type(quality) not in (bool, str)):
        return node
    if value is None:
        return node
    rest = {other: each for other, each in node.items() if other != key}
    return rest if is_good(key.lower(), quality) else rest | {value: math.nan}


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
