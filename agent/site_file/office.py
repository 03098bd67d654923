"""Reads the office file. A gateway's site file can stand in for one."""

import os
from pathlib import Path

from msgspec.structs import asdict, replace

from agent.config.credentials import locate
from agent.config.delivery import Upstream
from agent.config.office import Office
from agent.site_file import load_located, load_site, top_level_keys

SERVICE_FLEET_DIR = Path("/var/lib/stare-agent-fleet")


def load_office(path: Path) -> Office:
    """Each file and folder that it names has a whole path."""
    if "sources" in top_level_keys(path):
        return locate(_office_of_site(path), path)
    office = load_located(path, Office)
    if office.state_dir is None:
        return office
    folder = os.path.expanduser(office.state_dir)  # noqa: PTH111 (Path's can raise)
    return replace(office, state_dir=str(path.absolute().parent / folder))


def fleet_dir(office: Office) -> Path:
    """The file's choice, else systemd's, else the service's for root, else the user's own."""
    if chosen := office.state_dir or os.environ.get("STATE_DIRECTORY", "").split(":")[0]:
        return Path(chosen)
    if os.geteuid() == 0:
        return SERVICE_FLEET_DIR
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(home, SERVICE_FLEET_DIR.name)


def _office_of_site(path: Path) -> Office:
    site = load_site(path)
    return Office(
        upstream=site.upstream or Upstream(**asdict(site.local)),
        topics=site.topics,
        commands=site.commands,
        notify=site.notify,
        http=site.http,
        timezone=site.timezone,
        state_dir=site.state_dir,
    )
