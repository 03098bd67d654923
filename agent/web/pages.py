"""What a gateway's pages share: the values that all templates get, links, and dates in a query."""

from collections.abc import Mapping
from datetime import date, datetime, time, tzinfo
from http import HTTPStatus
from urllib.parse import urlencode

from agent.config.zones import zone_named
from agent.status import freshness, headline
from agent.web.html import TEMPLATES, render
from agent.web.http_server import HTML, BadQuery, Response
from agent.web.queries import DaemonQueries


class PageRequest:
    """One request for a page, with the gateway's status at that moment."""

    def __init__(self, queries: DaemonQueries, path: str, query: Mapping[str, str]) -> None:
        self.queries, self.query, self._path = queries, query, path
        self.status = queries.status()
        self.now_s = self.status.time.timestamp()
        self.zone: tzinfo = zone_named(self.status.timezone)
        self.today = self.status.time.astimezone(self.zone).date()

    def link(self, **changed: object) -> str:
        """A link to this page with some keys of the query changed. An empty value removes a key.

        The link leads to the first page of a list unless `page` is given. It is relative, so that
        it works behind a proxy.
        """
        kept = {**self.query, "page": None} | changed
        return f"{self._path}?{urlencode({key: value for key, value in kept.items() if value})}"

    def day(self, key: str, suffix: str = "") -> date | None:
        """The date under this key of the query, or None if there is none. Raises BadQuery.

        `suffix` is added to the text first, so that `-01` makes a date of a month.
        """
        if not self.query.get(key):
            return None
        try:
            day = date.fromisoformat(self.query[key] + suffix)
        except ValueError:
            day = date.min
        if not 1970 <= day.year < 9999:
            raise BadQuery(f"Write {key} like {self.today.isoformat()[: 10 - len(suffix)]}.")
        return day

    def midnight_s(self, day: date) -> float:
        return datetime.combine(day, time(), self.zone).timestamp()

    def reply(self, template: str, *, found: bool = True, **values: object) -> Response:
        """Fill a template with `values` and what all pages need. Unless `found`, it is a 404."""
        status = self.status
        unheard = freshness.unheard(status.devices, status.incidents, status.local.connected)
        text = render(
            TEMPLATES / template,
            status=status,
            now=status.time,
            zone=self.zone,
            link=self.link,
            troubles=headline.troubles(status),
            views={each.device: each for each in status.devices},
            unheard=unheard,
            outdated=freshness.outdated(status.devices, status.incidents, status.local.connected),
            **values,
        )
        return Response(text.encode(), HTML, HTTPStatus.OK if found else HTTPStatus.NOT_FOUND)
