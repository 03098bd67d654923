"""Keeps names from sensors and from the site file from being read as markup or as mentions.

Apprise escapes a body for the format that it sends. It does not escape titles (Teams renders
them), what a service renders although it is sent as text (Discord, Mattermost, Zulip), or any
`@everyone`. So those characters become their full-width forms, which no service acts on.
"""

import re

from agent.notify.types import Notification

_SHOWS_TEXT_AS_IT_IS = re.compile(
    r"(json|form|xml|mailto|ntfy|gotify|pover|mqtt|r?syslog)s?://", re.IGNORECASE
)
# An underscore inside a word is no emphasis, and a colon matters only in an :emoji: name.
_MARKUP = re.compile(r"[@<>\[\]*`~|\\#]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:)|&(?=#?\w+;)")
_FULL_WIDTH_OFFSET = 0xFEE0


def inert(notification: Notification, url: str, *, is_plain: bool) -> Notification:
    """`is_plain` says that Apprise sends the body as plain text, not as HTML or Markdown."""
    title, body = notification.title, notification.body
    is_literal = _SHOWS_TEXT_AS_IT_IS.match(url)
    if not is_literal:
        body = _full_width(body)
    if not (is_literal and is_plain):
        title = _full_width(title)
    # In a mail header, this starts an encoded word, which can hold anything.
    return Notification(title.replace("=?", "= ?"), body, notification.tone)


def _full_width(text: str) -> str:
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), text)
