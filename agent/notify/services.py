"""What particular services need beyond a text. Only the child process imports this."""

import base64
import json
from functools import partial
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import apprise

from agent.notify.types import AnswerTopic, Notification, Service

MAX_RECIPIENTS = 50
"""A URL with more recipients than this is sent to as one."""
ANSWERS_SUFFIX = "-answers"
_MAX_TOPIC_CHARS = 64

_PAGE_KEYS = {
    **dict.fromkeys(("pagerduty", "pagertree", "squadcast", "signl4", "ilert"), "dedup"),
    **dict.fromkeys(("firehydrant", "incidentio", "goalert", "opsimate"), "dedup"),
    **dict.fromkeys(("opsgenie", "jira"), "alias"),
    "splunk": "entity_id",
}
"""For each paging service, the option of its URL that gives a page its key."""
_PRIORITIES = {
    "ntfy": {"quiet": "low", "ringing": "max"},
    "pushover": {"quiet": "moderate", "ringing": "high"},
    "gotify": {"quiet": "low", "ringing": "high"},
}
"""Apprise's names for the priority that makes no sound, and for the one that wakes a person."""
_LISTS_OF_RECIPIENTS = ("targets", "topics", "channels")


def describe(service: Any) -> Service:
    kind, recipients = _kind(service), _recipients(service)
    if kind in _PAGE_KEYS:
        return Service(is_pager=True)
    return Service(len(recipients) or 1, answers=_answers(service) if kind == "ntfy" else None)


def prepared(url: str, service: Any, text: Notification, recipient: int | None) -> Any:
    """The service of this URL, set up to send this notification to one recipient or to all."""
    kind, options = _kind(service), {}
    has_own_priority = "priority" in parse_qs(urlsplit(url).query.lower())
    priority = _PRIORITIES.get(kind, {}).get(text.loudness)
    if priority and (text.loudness == "quiet" or not has_own_priority):
        options["priority"] = priority
    if key := _PAGE_KEYS.get(kind):
        # With this action, a notification of the type `success` ends the page.
        options |= {key: text.page} | ({"action": "map"} if text.ends_page else {})
    if key == "alias":
        # Alerts with one alias are merged, so all responders must be in the first.
        options["batch"] = "yes"
    if text.link and kind in ("ntfy", "pagerduty"):
        options["click"] = text.link
    if text.buttons and kind == "ntfy":
        post = {"action": "http", "url": _answers(service).url, "clear": True}
        buttons = [post | {"label": label, "body": body} for label, body in text.buttons.items()]
        options["actions"] = json.dumps(buttons)
    if options:
        query = ("&" if "?" in url else "?") + urlencode(options, quote_via=quote)
        service = apprise.Apprise.instantiate(url + query, asset=service.asset)
    if key == "alias" and text.ends_page:
        _close_by_alias(service)
    if (recipients := _recipients(service)) and recipient is not None and not key:
        recipients[:] = [recipients[recipient]]
    if kind == "email":
        # Apprise gives a mail server only this time for each of its answers.
        service.socket_connect_timeout = service.socket_read_timeout
    return service


def _kind(service: Any) -> str:
    """The name of the service's module in Apprise."""
    return str(type(service).__module__.split(".")[2])


def _recipients(service: Any) -> list[Any]:
    """The service's own list of recipients, or an empty one if they cannot be sent to singly."""
    if _kind(service) == "email":
        # Apprise would send a copy with each recipient's mail, and fail them all if it is refused.
        copies = (service.cc | service.bcc) - {address for _, address in service.targets}
        service.targets += [(False, address) for address in sorted(copies)]
        service.cc, service.bcc = set(), set()
    for name in _LISTS_OF_RECIPIENTS:
        found = getattr(service, name, None)
        if isinstance(found, list) and len(found) == len(service) <= MAX_RECIPIENTS:
            found.sort(key=repr)
            return found
    return []


def _answers(ntfy: Any) -> AnswerTopic:
    port = f":{ntfy.port}" if ntfy.port else ""
    server = f"{'https' if ntfy.secure else 'http'}://{ntfy.host}{port}"
    topic = min(ntfy.topics, default="")[: _MAX_TOPIC_CHARS - len(ANSWERS_SUFFIX)] + ANSWERS_SUFFIX
    authorization = f"Bearer {ntfy.token}" if ntfy.auth == "token" else None
    if not authorization and (login := ntfy.request_auth):
        pair = ":".join(part or "" for part in login)
        authorization = f"Basic {base64.b64encode(pair.encode()).decode()}"
    url = f"{ntfy.cloud_notify_url if ntfy.mode == 'cloud' else server}/{topic}"
    return AnswerTopic(url, authorization, bool(ntfy.verify_certificate))


def _close_by_alias(service: Any) -> None:
    """Apprise closes an alert only by an id that it stored when it opened it, and else sends
    nothing. This process stores nothing, so the alias takes the id's place."""

    def by_alias(fetch: Any, method: Any, url: str, payload: Any, _params: Any = None) -> Any:
        return fetch(method, url, payload, {"identifierType": "alias"})

    service.store.get = lambda *_, **__: [service.alias]
    service._fetch = partial(by_alias, service._fetch)
