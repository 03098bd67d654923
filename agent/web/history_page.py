"""The page `/history`: the past incidents, mutes and commands of the site or of one device."""

from datetime import timedelta
from math import inf

from agent.history.types import Selection
from agent.web.http_server import Response
from agent.web.lists import Pager
from agent.web.pages import PageRequest

ENTRIES_A_PAGE = 50
"""A page lists up to this many incidents, and as many mutes and as many commands."""


def history_page(request: PageRequest) -> Response:
    """In the query, `device` is an exact name, and `until` is the last day to show."""
    queries, device = request.queries, request.query.get("device")
    pager, until = Pager(request.query, ENTRIES_A_PAGE), request.day("until")
    selection = Selection(
        device=device,
        end_s=request.midnight_s(until + timedelta(days=1)) if until else inf,
        offset=pager.offset,
        limit=pager.size,
    )
    incidents, mutes = queries.incidents(selection), queries.mutes(selection)
    actions = queries.actions(selection)
    pager.fit(max(incidents.total, mutes.total, actions.total))
    return request.reply(
        "history.html",
        name=device,
        until=until,
        incidents=incidents,
        mutes=mutes,
        actions=actions,
        pager=pager,
    )
