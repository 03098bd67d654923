"""Loads the site file: gives a Site, or raises ConfigError with every mistake in the file.

`syntax` turns the bytes into YAML nodes, and `walk` turns those into plain values that fit the
types in `agent.config`. The sections are then built, and checked for mistakes between their keys.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from agent.config.credentials import credential_problems, locate
from agent.config.notify import MAX_ENTRIES
from agent.config.section import Section
from agent.config.site import Site, build
from agent.config.sources import Source
from agent.ingest.problems import source_problems
from agent.model.errors import ConfigError
from agent.site_file.mistakes import KeyPath, Mistakes
from agent.site_file.syntax import MAX_BYTES, Mapping, NotYamlError, Scalar, compose
from agent.site_file.walk import plain_values

_S = TypeVar("_S", bound=Section)

SERVICE_SITE_FILE = Path("/etc/stare-agent/config.yaml")
SERVICE_STATE_DIR = Path("/var/lib/stare-agent")

MAX_GLOBS = 500
"""The most globs under `devices`. Each device's name is tried against every one."""


def load_site(path: Path) -> Site:
    """The site as it is written. Its passwords and certificates need not be on this computer."""
    return _with_absolute_state_dir(parse_site(_read(path), str(path)), path)


def load_located_site(path: Path) -> Site:
    return load_located(path, Site)


def load_located(path: Path, kind: type[_S]) -> _S:
    """Loads settings to connect with.

    Each secret or certificate that they name gets an absolute path, and is checked to be usable.
    """
    root, mistakes = _parse(_read(path), str(path), kind)
    root = locate(root, path)
    _check_credentials(root, mistakes)
    mistakes.raise_if_any(str(path))
    return _with_absolute_state_dir(root, path)


def parse_site(text: bytes, name: str) -> Site:
    """`name` stands for the file in error messages."""
    site, mistakes = _parse(text, name, Site)
    mistakes.raise_if_any(name)
    return site


def top_level_keys(path: Path) -> set[str]:
    return {
        key.text for key, _ in _compose(_read(path), str(path)).pairs if isinstance(key, Scalar)
    }


def state_dir(site: Site) -> Path:
    return choose_state_dir(site.state_dir, SERVICE_STATE_DIR)


def choose_state_dir(configured: str | None, service_dir: Path) -> Path:
    """The configured folder, else systemd's, else `service_dir` for root, else the user's own."""
    if chosen := configured or os.environ.get("STATE_DIRECTORY", "").split(":")[0]:
        return Path(chosen)
    if os.geteuid() == 0:
        return service_dir
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(home, service_dir.name)


def _with_absolute_state_dir(root: _S, path: Path) -> _S:
    """Resolves `state_dir` against the file's folder, so that each command finds the same one."""
    if (configured := getattr(root, "state_dir", None)) is None:
        return root
    folder = os.path.expanduser(configured)  # noqa: PTH111 (Path's can raise)
    return replace(root, state_dir=str(path.absolute().parent / folder))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        fix = "there is no such file; name one with --config, or let `stare-agent inspect` write it"
    except PermissionError:
        fix = "you may not read this file; run this with sudo"
    except OSError as error:
        fix = f"cannot read the site file: {error.strerror}"
    raise ConfigError(f"{path}: {fix}")


def _compose(text: bytes, name: str) -> Mapping:
    try:
        return compose(text)
    except NotYamlError as error:
        raise ConfigError(f"{name}:{error.line}: {error.advice}") from None


def _parse(text: bytes, name: str, kind: type[_S]) -> tuple[_S, Mistakes]:
    """The settings as far as they could be read, and the mistakes in them."""
    mistakes = Mistakes()
    # The walk leaves out what is wrong, so the rest can still be built and checked.
    root = build(plain_values(_compose(text, name), kind, mistakes), kind)
    _cross_check(root, mistakes)
    return root, mistakes


def _cross_check(root: Section, mistakes: Mistakes) -> None:
    """Adds the mistakes that no single value shows, such as a `min` above its `max`."""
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


def _check_credentials(located: Section, mistakes: Mistakes) -> None:
    for path, section in _sections(located, ()):
        for key, text in credential_problems(section):
            mistakes.add((*path, key), text)


def _overrides(site: Site, mistakes: Mistakes) -> Iterator[tuple[KeyPath, Section]]:
    """The sections of each entry under `devices`.

    An entry may be partial, so it is first merged with the site's settings and the globs that match
    its name.
    """
    named = set(site.named_devices)
    globs = {name: keys for name, keys in site.devices.items() if name not in named}
    if len(globs) > MAX_GLOBS:
        mistakes.add(("devices",), f"there are over {MAX_GLOBS} globs here; use fewer, wider ones")
        return
    for name, keys in site.devices.items():
        settings = replace(site, devices=globs | {name: keys}).settings_for(name)
        yield from _sections(settings, ("devices", name))


def _sections(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, Section]]:
    """Every section in a value, at any depth, each after its path."""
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
