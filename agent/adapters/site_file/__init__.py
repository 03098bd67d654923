"""Reads the site file: bytes -> YAML nodes -> plain values -> a Site, or every mistake in it."""

import os
from pathlib import Path

from agent.adapters.site_file.cross_checks import cross_check
from agent.adapters.site_file.mistakes import Mistakes
from agent.adapters.site_file.syntax import MAX_BYTES, NotYamlError, compose
from agent.adapters.site_file.walk import Walk
from agent.config.site import Site, build
from agent.model.errors import ConfigError

SERVICE_SITE_FILE = Path("/etc/stare-agent/config.yaml")
SERVICE_STATE_DIR = Path("/var/lib/stare-agent")


def load_site(path: Path) -> Site:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise ConfigError(
            f"{path}: there is no such file; `stare-agent inspect` writes a site file for you"
        ) from None
    except PermissionError:
        raise ConfigError(f"{path}: you may not read this file; run this with sudo") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the site file: {error.strerror}") from None
    return parse_site(text, str(path))


def parse_site(text: bytes, name: str) -> Site:
    try:
        root = compose(text)
    except NotYamlError as error:
        raise ConfigError(f"{name}:{error.line}: {error.advice}") from None
    mistakes = Mistakes()
    # The walk leaves out what is wrong, so the rest can still be built and checked.
    site = build(Walk(mistakes).document(root, Site), Site)
    cross_check(site, mistakes)
    if mistakes:
        raise ConfigError(mistakes.report(name))
    return site


def state_dir(site: Site) -> Path:
    """The site file's choice, else systemd's, else the service's for root, else the user's own."""
    if site.state_dir is not None:
        return Path(os.path.expanduser(site.state_dir))  # noqa: PTH111 (Path's can raise)
    if folders := os.environ.get("STATE_DIRECTORY"):
        return Path(folders.split(":")[0])
    if os.geteuid() == 0:
        return SERVICE_STATE_DIR
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stare-agent"
