"""Parses JSON as devices write it, `nan` and stray NULs included, and bare numbers and text."""

import json
import re
from typing import Any

import msgspec

from agent.ingest.reasons import BrokenMessage
from agent.ingest.sizes import too_deep
from agent.ingest.values import DECIMAL, number_in

_strict = msgspec.json.Decoder().decode
# Python refuses to make an int of thousands of digits; as a float it is merely infinite.
_lenient = json.JSONDecoder(
    strict=False, parse_int=lambda digits: int(digits) if len(digits) < 300 else float(digits)
).decode

_NULL = ("None", "null", "ovf")
# For a number that is not finite, C's printf writes nan or inf, and Arduino's print ovf. The
# pattern matches quoted strings too, only so that the words inside them are left alone.
_PRINTF = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|-?\b(?:nan|NaN|NAN|inf|INF|ovf)\b', re.DOTALL)


def parse_json(payload: bytes) -> Any:
    """The payload's value. Text that is not meant as a JSON object or array is a `BareText`."""
    try:
        try:
            return _strict(payload)
        except (msgspec.DecodeError, ValueError):
            return _parse_leniently(payload_text(payload))
    except RecursionError:
        raise too_deep() from None


class BareText(str):
    """A payload such as `ON` or `21,5`, which is neither JSON nor a number."""


def payload_text(payload: bytes) -> str:
    # Firmware in C often sends a string's closing NUL with it.
    return payload.decode("utf-8-sig", "replace").strip(" \t\r\n\0")


def _parse_leniently(text: str) -> Any:
    if not text.startswith(("{", "[", '"')):
        if text in _NULL:
            return None
        number = float(text) if DECIMAL.fullmatch(text) else number_in(text)
        return BareText(text) if number is None else number
    try:
        return _lenient(_PRINTF.sub(lambda found: found[1] or "NaN", text))
    except json.JSONDecodeError as error:
        where = f"character {error.pos + 1}" if error.pos < len(error.doc) else "the end"
        cause = error.msg.removesuffix(" at").lower()
        raise BrokenMessage("not_json", f"not valid JSON: {cause} at {where}") from None
