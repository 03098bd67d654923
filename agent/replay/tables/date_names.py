"""The names of the months and of the day periods, such as AM and PM, from Babel's locale data.

A language is loaded only when those before it lack a name, since each takes some milliseconds.
"""

import re
import unicodedata
from functools import cache, lru_cache

LANGUAGES = (
    *("en", "de", "fr", "es", "it", "nl", "pt", "pl", "cs", "sk", "sl", "hu", "ro", "bg", "el"),
    *("sv", "da", "nb", "fi", "is", "et", "lv", "lt", "ru", "uk", "sr", "sq", "ca", "tr", "de_AT"),
    *("zh", "zh_Hant", "ja", "ko", "vi", "th", "id", "ms", "hi", "ar", "he", "hr"),
)
"""Only a few months' names mean different things in two of these. `listopad` is October in
Croatian, and November in Polish and Czech."""
_WIDTHS = ("wide", "abbreviated")
"""The third width, narrow, has single letters that could mean anything."""
_HALVES = {"am": False, "morning2": False, "pm": True, "afternoon2": True}
"""Some programs write parts of the day, such as "vorm." and "nachm.", for AM and PM."""


@lru_cache(maxsize=256)
def month_number(name: str, language: str | None = None) -> int | None:
    """The month of this name in `language`, or else in the first language that has the name."""
    key = _key(name).replace("mrz", "märz")  # Windows abbreviates March in its own way
    languages = [language] if language else LANGUAGES
    return next((months[key] for months, _ in map(_names, languages) if key in months), None)


@lru_cache(maxsize=256)
def is_afternoon(name: str) -> bool | None:
    """True for PM and False for AM in any of the languages, and None for another word."""
    key = _key(name)
    return next((halves[key] for _, halves in map(_names, LANGUAGES) if key in halves), None)


@cache
def _names(language: str) -> tuple[dict[str, int], dict[str, bool]]:
    """A language's months with their numbers, and its day periods with whether they are PM."""
    from babel import Locale

    locale = Locale.parse(language)
    months, periods = (
        [item for context in names.values() for width in _WIDTHS for item in context[width].items()]
        for names in (locale.months, locale.day_periods)
    )
    halves = {_key(name): _HALVES[period] for period, name in periods if period in _HALVES}
    return {_key(name): number for number, name in months}, halves


def _key(name: str) -> str:
    """The same for `PM` and `p. m.`."""
    return re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", name).casefold())
