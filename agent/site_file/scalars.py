"""A scalar's raw text to a value. The key's type decides, never the look of the text.

So `no` can be a site, `0x00158d0001a2b3c4` a device and `0123` a password, while `1e-3`
is a number wherever one is wanted.
"""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches

from msgspec import inspect

from agent.config.section import Duration

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
# 1.000 is left out: to half of Europe it is a thousand.
_WHOLE_NUMBER = re.compile(r"[+-]?\d+(_\d+)*(\.00?|e\+?\d+)?", re.ASCII | re.IGNORECASE)


def read_scalar(text: str, kind: inspect.Type) -> object:
    """Raises ValueError, with a sentence for the user."""
    match kind:
        case inspect.BoolType():
            return _BOOLEANS[_choice(text, _BOOLEANS, "true or false")]
        case inspect.IntType() | inspect.FloatType():
            return _number(text, kind)
        case inspect.LiteralType():
            choices = {str(value).lower(): value for value in kind.values}
            return choices[_choice(text, choices, f"one of {', '.join(choices)}")]
        case inspect.CustomType(cls=cls) if cls is Duration:
            return _duration(text)
        case inspect.StrType():
            return _text(text, kind)
    raise TypeError(f"the site file cannot hold a {kind}")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word[:60].lower(), choices, n=1, cutoff=0.65)), None)


def _shown(text: str) -> str:
    """Text that is long, or may be a URL or a run-on `password:`, is not repeated."""
    return f"`{text}`" if re.fullmatch(r"[^:@=]{1,24}", text) else "this"


def _choice(text: str, choices: Iterable[str], wanted: str) -> str:
    if text.lower() in choices:
        return text.lower()
    guess = nearest(text, choices)
    fix = f"did you mean `{guess}`?" if guess else f"write {wanted}"
    raise ValueError(f"{_shown(text)} is not a choice here; {fix}")


def _number(text: str, kind: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(kind, inspect.IntType)
    digits = text.strip().replace("\N{MINUS SIGN}", "-")
    if not (_WHOLE_NUMBER if whole else _NUMBER).fullmatch(digits):
        wanted = "a whole number; write digits only"
        if not whole:
            wanted = "a number; write one like 0.95 or -12, with a point and no unit"
        raise ValueError(f"{_shown(text)} is not {wanted}")
    value = float(digits)
    if not math.isfinite(value) or (whole and abs(value) > 2**53):
        raise ValueError(f"{_shown(text)} is too large; write a smaller number")
    bounds = [
        ("at least", kind.ge, value.__ge__),
        ("above", kind.gt, value.__gt__),
        ("at most", kind.le, value.__le__),
        ("below", kind.lt, value.__lt__),
    ]
    if not all(bound is None or holds(bound) for _, bound, holds in bounds):
        wanted = " and ".join(f"{word} {bound:g}" for word, bound, _ in bounds if bound is not None)
        raise ValueError(f"{_shown(text)} is out of range; make it {wanted}")
    return int(value) if whole else value


def _duration(text: str) -> float:
    try:
        seconds = Duration.parse(text)
    except ValueError:
        fix = "write a number and a unit, like 30s, 10m, 2h or 1d"
        raise ValueError(f"{_shown(text)} is not a duration; {fix}") from None
    if seconds > 3650 * 86400:
        raise ValueError(f"{_shown(text)} is over ten years; shorten it")
    return float(seconds)


def _text(text: str, kind: inspect.StrType) -> str:
    if len(text) < (kind.min_length or 1):
        raise ValueError("this is empty or too short; give a value, or remove the key")
    if kind.max_length is not None and len(text) > kind.max_length:
        raise ValueError(f"this is longer than {kind.max_length} characters; shorten it")
    if kind.pattern is not None and not re.search(kind.pattern, text):
        raise ValueError(f"this has the wrong form; make it match {kind.pattern}")
    return text
