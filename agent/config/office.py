"""The office file, which `fleet` and `--site` read. It needs only `upstream`."""

from collections.abc import Iterator
from datetime import tzinfo

from agent.config.calendar import Calendar, DatesText, closed_problems, holidays_problems
from agent.config.commands import Commands
from agent.config.delivery import Topics, Upstream
from agent.config.display import Http
from agent.config.notify import Notify
from agent.config.section import Problem, Section
from agent.config.zones import zone_named, zone_problems


class Office(Section, frozen=True, kw_only=True):
    upstream: Upstream
    """The broker on which the gateways meet."""
    topics: Topics = Topics()
    """As in the gateways' site files."""
    commands: Commands = Commands()
    sites: list[str] = []
    """Gateways that must be there, each as SITE or SITE/AGENT. AWS IoT lists only these."""
    notify: list[Notify] = []
    incidents_of: list[str] | None = None
    """Globs of the sites whose incidents `fleet --serve` sends to `notify`.

    Left out, those of each gateway that does not notify of them all by itself.
    """
    http: Http = Http()
    timezone: str | None = None
    """For all text for people. Left out, the computer's."""
    holidays: str | None = None
    """As in a site file, for `workdays` under `during`."""
    closed: DatesText | None = None
    """As in a site file, for the same."""
    state_dir: str | None = None
    """Where `fleet --serve` notes what it has notified."""

    def problems(self) -> Iterator[Problem]:
        yield from zone_problems("timezone", self.timezone)
        yield from holidays_problems(self.holidays)
        yield from closed_problems(self.closed)

    def calendar(self) -> Calendar:
        return Calendar.of(self.timezone, self.holidays, self.closed)

    @property
    def relays_incidents(self) -> bool:
        return bool(self.notify) and self.incidents_of != []

    @property
    def zone(self) -> tzinfo:
        return zone_named(self.timezone)
