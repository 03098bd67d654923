"""The short-lived process that calls Apprise, which is too large to keep in the daemon.

Standard input is a socket. Jobs arrive on it and outcomes leave, as lines of JSON, so no URL is
in the arguments or the environment. Each job has a thread, so a slow service delays no other.

Before a text is sent, markup is taken out of it.
"""

import logging
import os
import re
import socket
import threading

import apprise
import msgspec
from msgspec.structs import replace

from agent.notify import failures, services
from agent.notify.types import Job, Notification, SendOutcome

CONNECT_S = 15.0
READ_S = 90.0
"""Replaces Apprise's read timeout of 4 s. With that, a slow service would seem to fail, and would
get each notification again and again."""
_LEAST_BODY_CHARS = 160
"""A text is cut to make room for its links, but no shorter than this. Otherwise it has none."""
_SPARE_CHARS = 10

_UNKNOWN = (
    "Apprise cannot use this URL; compare it with its manual, write a webhook of your own as "
    "jsons://, and write any @ / # ? in a password as %40 %2F %23 %3F"
)
_DISABLED = "Apprise needs a further Python package for this service; its manual names it"

# With a timeout of its own, Apprise would run the jobs in a small pool that slow ones fill.
ASSET = apprise.AppriseAsset(
    app_id="stare-agent",
    app_desc="stare-agent",
    image_url_mask="",
    image_url_logo="",
    async_mode=False,
    service_timeout=0,
)


def main() -> None:
    parent, lock = socket.socket(fileno=0), threading.Lock()
    # Apprise logs the cause of a failure only at this level.
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    failures.watch_http()
    apprise.URLBase.socket_connect_timeout = CONNECT_S
    apprise.URLBase.socket_read_timeout = READ_S

    def run(job: Job, service: apprise.NotifyBase | None) -> None:
        try:
            outcome = send(job, service)
        except Exception as error:
            outcome = SendOutcome("failed", f"Apprise raised {type(error).__name__}")
        with lock:
            parent.sendall(msgspec.json.encode((job.number, outcome)) + b"\n")

    try:
        for line in parent.makefile("rb"):
            job = msgspec.json.decode(line, type=Job)
            service = apprise.Apprise.instantiate(job.url, asset=ASSET)
            threading.Thread(target=run, args=(job, service), daemon=True).start()
    finally:
        os._exit(0)  # the parent has gone, and a thread may hang


def send(job: Job, service: apprise.NotifyBase | None) -> SendOutcome:
    if service is None or not service.enabled:
        return SendOutcome("failed", _UNKNOWN if service is None else _DISABLED)
    if job.notification is None:
        return SendOutcome("sent", service=services.describe(service))
    ready = services.prepared(job.url, service, job.notification, job.recipient)
    text = apprise.NotifyFormat.TEXT
    safe = without_markup(job.notification, job.url, is_plain=ready.resolve_format(text) == text)
    if ready.overflow_mode == apprise.OverflowMode.UPSTREAM:
        # A text that is too long for the service would be refused at every try.
        ready.overflow_mode = apprise.OverflowMode.TRUNCATE
    body, room = safe.body, ready.body_maxlen - len(safe.title) - len(safe.footer) - _SPARE_CHARS
    if safe.footer and room >= min(len(body), _LEAST_BODY_CHARS):
        body = f"{body[:room]}\n{safe.footer}"
    tone = "success" if safe.ends_page and services.describe(service).is_pager else safe.tone
    with apprise.Apprise(ready, asset=ASSET).notify(
        body, safe.title, tone, body_format=text, log_level=logging.DEBUG
    ) as result:
        return failures.outcome(bool(result), [(x.level, x.message) for x in result.logs()])


_SHOWS_TEXT_AS_IT_IS = re.compile(
    r"(json|form|xml|mailto|ntfy|gotify|pover|mqtt|r?syslog)s?://", re.IGNORECASE
)
# An underscore inside a word is no emphasis, and a colon matters only in an :emoji: name.
_MARKUP = re.compile(r"[@<>\[\]*`~|\\#]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:)|&(?=#?\w+;)")
_FULL_WIDTH_OFFSET = 0xFEE0


def without_markup(notification: Notification, url: str, *, is_plain: bool) -> Notification:
    """Keep names from sensors and from the site file from being read as markup or as mentions.

    Apprise escapes a body for the format that it sends. It does not escape titles (Teams renders
    them), what a service renders although it is sent as text (Discord, Mattermost, Zulip), or any
    `@everyone`. So those characters become their full-width forms, which no service acts on.

    `is_plain` says that Apprise sends the body as plain text, not as HTML or Markdown.
    """
    title, body = notification.title, notification.body
    is_literal = _SHOWS_TEXT_AS_IT_IS.match(url)
    if not is_literal:
        body = _full_width(body)
    if not (is_literal and is_plain):
        title = _full_width(title)
    # In a mail header, "=?" starts an encoded word, which can hold anything.
    return replace(notification, title=title.replace("=?", "= ?"), body=body)


def _full_width(text: str) -> str:
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), text)


if __name__ == "__main__":
    main()
