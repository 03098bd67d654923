"""What a device's entry in the site file says about its fields, as far as decoding needs it."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from agent.config.detection import DeviceSettings
from agent.ingest.values import NO_VALUE_WORDS
from agent.model.readings import RATE_SUFFIX
from agent.model.words import as_text, is_among


class NamedFields:
    """`in` asks whether a limit needs a field. The object is true if any does."""

    def __init__(self, settings: DeviceSettings) -> None:
        self.settings = settings
        limits = settings.limits
        self._limited = frozenset((*limits, *(name.removesuffix(RATE_SUFFIX) for name in limits)))
        # A glob such as `*` names no field, and must not bring back a device's housekeeping.
        self._context = [glob for glob in settings.context if any(map(str.isalnum, glob))]
        self.words: dict[str, list[str]] = {}
        """For each field that has a limit on its text, the words that its limits tell apart."""
        for name in limits:
            for limit in settings.limits_of(name):
                if limit.is_on_text:
                    # Where only some texts are allowed, `error` is one of the others.
                    words = [*limit.allowed, *limit.forbidden, *["error"] * bool(limit.allowed)]
                    self.words.setdefault(name, []).extend(words)

    def __contains__(self, name: object) -> bool:
        return name in self._limited

    def __bool__(self) -> bool:
        return bool(self._limited)

    def text_of(self, field: str, sent: str) -> str | None:
        """The text as the field's limits compare it, or None if they do not.

        A word for no value, such as `unavailable`, stays a fault unless a limit tells it apart.
        """
        if (words := self.words.get(field)) is None:
            return None
        text = as_text(sent)
        return text if text.lower() not in NO_VALUE_WORDS or is_among(text, words) else None

    def names(self, field: str) -> bool:
        """Whether `limits`, `valid` or `context` names the field, so that it is always read."""
        if field in self._limited or field in self.settings.valid:
            return True
        return bool(self._context) and any(fnmatchcase(field, glob) for glob in self._context)


LimitedFields = Callable[[str], NamedFields]
"""Given a device's name, returns what the site file says about its fields."""

NOTHING_NAMED = NamedFields(DeviceSettings())
