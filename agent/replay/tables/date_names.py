"""The names of the months and of the day periods, such as AM and PM, from Babel's locale data.

A language is loaded only when those before it lack a name, since each takes some milliseconds.
"""

import re
import unicodedata
from functools import cache, lru_cache

LANGUAGES = (
    *("en", "de", "fr", "es", "it", "nl", "pt", "pl", "cs", "sk", "sl", "hu", "ro", "bg", "el"),
    *("sv", "da", "nb", "fi", "is", "et", "lv", "lt", "ru", "uk", "sr", "sq", "ca", "tr", "de_AT"),
    *("zh", "zh_Hant", "ja", "ko", "vi", "th", "id", "ms", "hi", "ar", "he"),
)
"""No name has different meanings in two of these languages."""
_WIDTHS = ("wide", "abbreviated")
"""The third width, narrow, has single letters that could mean anything."""


@lru_cache(maxsize=256)
def month_number(name: str) -> int | None:
    key = _key(name).replace("mrz", "märz")  # Windows abbreviates March in its own way
    return next((months[key] for months, _ in map(_names, LANGUAGES) if key in months), None)


@lru_cache(maxsize=256)
def day_period_start(name: str) -> int | None:
    """The hour at which a day period starts: 0 for AM, 12 for PM, and 18 for "abends"."""
    key = _key(name)
    return next((starts[key] for _, starts in map(_names, LANGUAGES) if key in starts), None)


@cache
def _names(language: str) -> tuple[dict[str, int], dict[str, int]]:
    """A language's months with their numbers, and its day periods with their first hours."""
    from babel import Locale

    locale = Locale.parse(language)
    months = {
        _key(name): number
        for context in locale.months.values()
        for width in _WIDTHS
        for number, name in context[width].items()
    }
    rules = locale.day_period_rules.items()
    hours = {period: rule["from"] // 3600 for period, (rule, *_) in rules if "from" in rule}
    # AM and PM come last, so that they prevail where a shorter period has the same name.
    starts = {
        _key(context[width][period]): hour
        for period, hour in (hours | {"am": 0, "pm": 12}).items()
        for context in locale.day_periods.values()
        for width in _WIDTHS
        if period in context[width]
    }
    return months, starts


def _key(name: str) -> str:
    """A name's letters in lower case: the same for `PM` and `p. m.`."""
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", name).casefold())
