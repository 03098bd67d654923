"""Reads the office file. A gateway's site file can stand in for one."""

from pathlib import Path

from msgspec.structs import asdict

from agent.config.credentials import locate
from agent.config.delivery import Upstream
from agent.config.office import Office
from agent.site_file import choose_state_dir, load_located, load_site, top_level_keys

SERVICE_FLEET_DIR = Path("/var/lib/stare-agent-fleet")


def load_office(path: Path) -> Office:
    """Loads an office file or a site file. Each file and folder in it gets an absolute path."""
    if "sources" in top_level_keys(path):
        return locate(_office_of_site(path), path)
    return load_located(path, Office)


def fleet_dir(office: Office) -> Path:
    return choose_state_dir(office.state_dir, SERVICE_FLEET_DIR)


def _office_of_site(path: Path) -> Office:
    site = load_site(path)
    return Office(
        upstream=site.upstream or Upstream(**asdict(site.local)),
        topics=site.topics,
        commands=site.commands,
        notify=site.notify,
        http=site.http,
        timezone=site.timezone,
        holidays=site.holidays,
        closed=site.closed,
        state_dir=site.state_dir,
    )
