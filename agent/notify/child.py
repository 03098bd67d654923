"""The short-lived process that calls Apprise, which is too large to keep in the daemon.

Standard input is a socket. Jobs arrive on it and outcomes leave, as lines of JSON, so no URL is
in the arguments or the environment. Each job has a thread, so a slow service delays no other.

Before a text is sent, markup is taken out of it. After a failure, the cause is put in words of our
own, because Apprise's messages can hold parts of the URL.
"""

import logging
import os
import re
import socket
import threading
from http import HTTPStatus

import apprise
import msgspec

from agent.notify.types import Job, Notification, SendOutcome

CONNECT_S = 15.0
READ_S = 30.0
"""Replaces Apprise's read timeout of 4 s. With that, a slow service would seem to fail, and would
get each notification again and again."""

_UNKNOWN = (
    "Apprise cannot use this URL; compare it with its manual, write a webhook of your own as "
    "jsons://, and write any @ / # ? in a password as %40 %2F %23 %3F"
)
_DISABLED = "Apprise needs a further Python package for this service; its manual names it"


def main() -> None:
    parent, lock = socket.socket(fileno=0), threading.Lock()
    # Apprise logs the cause of a failure only at this level.
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    apprise.URLBase.socket_connect_timeout = CONNECT_S
    apprise.URLBase.socket_read_timeout = READ_S
    # With a timeout of its own, Apprise would run the jobs in a small pool that slow ones fill.
    asset = apprise.AppriseAsset(
        app_id="stare-agent",
        app_desc="stare-agent",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        service_timeout=0,
    )

    def run(job: Job, service: apprise.NotifyBase | None) -> None:
        try:
            outcome = _send(job, service)
        except Exception as error:
            outcome = SendOutcome("failed", f"Apprise raised {type(error).__name__}")
        with lock:
            parent.sendall(msgspec.json.encode((job.number, outcome)) + b"\n")

    try:
        for line in parent.makefile("rb"):
            job = msgspec.json.decode(line, type=Job)
            service = apprise.Apprise.instantiate(job.url, asset=asset)
            threading.Thread(target=run, args=(job, service), daemon=True).start()
    finally:
        os._exit(0)  # the parent has gone, and a thread may hang


def _send(job: Job, service: apprise.NotifyBase | None) -> SendOutcome:
    if service is None or not service.enabled:
        return SendOutcome("failed", _UNKNOWN if service is None else _DISABLED)
    if job.notification is None:
        return SendOutcome("sent")
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        # A text that is too long for the service would be refused at every try.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    text = apprise.NotifyFormat.TEXT
    safe = without_markup(job.notification, job.url, is_plain=service.resolve_format(text) == text)
    with apprise.Apprise(service, asset=service.asset).notify(
        safe.body, safe.title, safe.tone, body_format=text, log_level=logging.DEBUG
    ) as result:
        if result:
            return SendOutcome("sent")
        logs = [(entry.level, entry.message) for entry in result.logs()]
    # Of the debug lines, only exceptions are kept. The others quote the notification, whose words
    # could be mistaken for a cause.
    complaints = [text for level, text in logs if level != "DEBUG" or "Exception" in text[:30]]
    failure = _explain_failure("\n".join(complaints))
    reached_some = any(level == "INFO" and text.startswith("Sent ") for level, text in logs)
    if reached_some and len(service) > 1:
        return SendOutcome("partly sent", f"some of its recipients are not reached: {failure.why}")
    return failure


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
    return Notification(title.replace("=?", "= ?"), body, notification.tone)


def _full_width(text: str) -> str:
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), text)


_LOGIN = "check the password or token in the URL"
_HTTP_FIXES = {401: _LOGIN, 403: _LOGIN, 404: "check the URL", 429: "it limits how much is sent"}
_HTTP_TEXT_REFUSED = (400, 413, 422)
_SMTP_LOGIN_REFUSED = (530, 534, 535)
_CAUSES = {
    "CERTIFICATE_VERIFY_FAILED": "its certificate does not verify; check its name, and the clock",
    "ProxyError": "the proxy cannot be reached, or refuses the connection",
    "NameResolution|Name or service|name resolution|No address associated": (
        "its name cannot be looked up; check the host in the URL, and this computer's DNS"
    ),
    "Connection refused": "it refuses the connection; check the host and the port in the URL",
    "unreachable|No route": "there is no route to it; check the network",
    "timed out|[Tt]imeout": "it does not answer in time",
    "STARTTLS|SSL": "TLS cannot be started; check the scheme and the port in the URL",
    "AUTH extension": "the mail server takes no login on this connection; try mailtos://",
    "[Cc]onnection (aborted|reset|unexpectedly closed)": "it closed the connection",
}
"""Patterns in Apprise's log, each with the cause that is reported. The first match counts."""


def _explain_failure(complaints: str) -> SendOutcome:
    """Why a try failed, read from the warnings and exceptions that Apprise logged during it."""
    if found := re.search(r"error=([1-5]\d\d)\b", complaints):
        code = int(found[1])
        phrase = next((f" {status.phrase}" for status in HTTPStatus if status == code), "")
        why = "; ".join(filter(None, [f"it answers HTTP {code}{phrase}", _HTTP_FIXES.get(code)]))
        return SendOutcome("refused" if code in _HTTP_TEXT_REFUSED else "failed", why)
    if found := re.search(r"\(([45]\d\d), b['\"]", complaints):
        code = int(found[1])
        fix = _LOGIN if code in _SMTP_LOGIN_REFUSED else "check the sender and the recipients"
        why = f"the mail server answers {code}" + (f"; {fix}" if code >= 500 else "")
        return SendOutcome("refused" if code in (550, 552, 554) else "failed", why)
    for pattern, why in _CAUSES.items():
        if re.search(pattern, complaints):
            return SendOutcome("failed", why)
    return SendOutcome(
        "failed", "the service did not take it; check the URL against Apprise's manual"
    )


if __name__ == "__main__":
    main()
