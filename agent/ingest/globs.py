"""Globs over dotted field names."""

import re
from collections.abc import Iterable


def compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    """A regex for `search`. A glob matches whole parts of a dotted name, in any case."""
    escaped = (re.escape(glob).replace(r"\*", "[^.]*").replace(r"\?", "[^.]") for glob in globs)
    return re.compile(rf"(?<![^.])(?:{'|'.join(escaped) or '(?!)'})(?![^.])", re.IGNORECASE)
