"""Which `notify` entries must hear that all of a gateway's devices are unwatched."""

import fnmatch

from agent.config.office import Office
from agent.fleet.roster import Roster
from agent.mqtt.topics import site_and_agent


def globs_that_cover(office: Office, roster: Roster, gateway: str, *, if_unsure: bool) -> list[str]:
    """The globs under the entries' `devices` that match a device of this gateway.

    As a notice's aliases, they bring it to just those entries. If the gateway has not named its
    devices, `if_unsure` decides on a glob that names neither its site nor another.
    """
    site = site_and_agent(gateway)[0]
    globs = sorted({glob for entry in office.notify for glob in entry.devices} - {"*"})
    if devices := roster.devices(gateway):
        names = [*devices, *(f"{site}/{device}" for device in devices)]
        return [glob for glob in globs if glob in names or fnmatch.filter(names, glob)]

    def may_cover(glob: str) -> bool:
        first, slash, _ = glob.partition("/")
        if slash:
            return fnmatch.fnmatchcase(site, first) and not fnmatch.filter(roster, glob)
        return if_unsure and not fnmatch.filter((site_and_agent(x)[0] for x in roster), glob)

    return list(filter(may_cover, globs))
