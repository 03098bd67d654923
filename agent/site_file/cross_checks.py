"""Asks each section of a built site for the mistakes that lie between its keys."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from agent.config.credentials import credential_problems
from agent.config.notify import MAX_ENTRIES
from agent.config.section import Section
from agent.config.site import Site
from agent.config.sources import Source
from agent.ingest.problems import source_problems
from agent.site_file.mistakes import KeyPath, Mistakes

MAX_GLOBS = 500
"""Each device's name is tried against every glob."""


def cross_check(root: Section, mistakes: Mistakes) -> None:
    sections = list(_sections(root, ()))
    if isinstance(root, Site):
        sections += _overrides(root, mistakes)
    if len(getattr(root, "notify", ())) > MAX_ENTRIES:
        advice = f"there are over {MAX_ENTRIES} entries here; most URLs take several recipients"
        mistakes.add(("notify",), advice)
    for path, section in sections:
        if path not in mistakes.lines or (path and path[-1] in mistakes.unreadable[path[:-1]]):
            continue
        problems = list(section.problems())
        if isinstance(section, Source):
            problems += source_problems(section)
        for key, text in problems:
            # A problem that names a key which could not be read only echoes that mistake.
            if mistakes.unreadable[path].isdisjoint(re.findall(r"\w+", f"{key} {text}")):
                mistakes.add((*path, key), text)


def check_credentials(located: Section, mistakes: Mistakes) -> None:
    for path, section in _sections(located, ()):
        for key, text in credential_problems(section):
            mistakes.add((*path, key), text)


def _overrides(site: Site, mistakes: Mistakes) -> Iterator[tuple[KeyPath, Section]]:
    """An override may be partial, so it is judged together with the globs under it."""
    globs = {name: keys for name, keys in site.devices.items() if re.search(r"[*?[]", name)}
    if len(globs) > MAX_GLOBS:
        mistakes.add(("devices",), f"there are over {MAX_GLOBS} globs here; use fewer, wider ones")
        return
    for name, keys in site.devices.items():
        settings = replace(site, devices=globs | {name: keys}).settings_for(name)
        yield from _sections(settings, ("devices", name))


def _sections(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, Section]]:
    if isinstance(value, Section):
        yield path, value
        for name, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            yield from _sections(getattr(value, name), (*path, key))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _sections(item, (*path, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _sections(item, (*path, index))
