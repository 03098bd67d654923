"""Adds to a notification the ways to answer it: a link, ntfy's buttons, or a command."""

import re
from collections import defaultdict

from msgspec.structs import replace

from agent.config.display import ANSWER_PATH
from agent.model.events import LEARNED, joined_ids
from agent.notify.types import Notice, NoticeBatch, Notification, Watcher

MAX_ANSWERED = 100
"""One token answers at most this many of a notification's incidents, the most severe first."""
MAX_LINKS = 5
"""A notification of the office has a link for at most this many gateways."""
BUTTONS = {"ack": "Acknowledge", "normal": "No fault", "mute": "Mute 2 h"}


def with_answers(
    text: Notification, batch: NoticeBatch, watcher: Watcher, url: str | None, reader: str | None
) -> Notification:
    """`url` is `http.url`. `reader` is the word for who reads the taps, or None for no buttons."""
    by_gateway: defaultdict[str, list[Notice]] = defaultdict(list)
    for item in (*batch.items, *batch.companions) if batch.occasion != "ending" else ():
        if item.notice.incident and not item.has_ended:
            by_gateway[item.notice.gateway].append(item.notice)
    # One tap or command must not call the unrelated incidents of a reminder normal.
    is_one_fault, lines = len({item.thread for item in batch.items}) == 1, []
    for gateway, notices in list(by_gateway.items())[:MAX_LINKS]:
        notices = notices[:MAX_ANSWERED]
        incidents = joined_ids(each.incident or "" for each in notices)
        is_learned = all(each.kind in LEARNED for each in notices)
        token = watcher.token(gateway, incidents) if url or reader else None
        if token and url:
            link = f"{url.rstrip('/')}{ANSWER_PATH}?token={token}"
            which = f" for {gateway}" if len(by_gateway) > 1 and _is_plain(gateway) else ""
            lines.append(f"Answer{which}: {link}")
            text = replace(text, link=link) if len(by_gateway) == 1 else text
        if is_one_fault and is_learned and len(notices) > 1 and _is_plain(incidents + gateway):
            site = f" --site {gateway}" if gateway else ""
            lines.append(f"If this is no fault: stare-agent ack {incidents} --normal{site}")
        if token and reader and len(by_gateway) == 1:
            actions = [each for each in BUTTONS if each != "normal" or is_one_fault]
            text = replace(text, buttons={BUTTONS[x]: f"{x} {token} {reader}" for x in actions})
    return replace(text, footer="\n".join(lines))


def _is_plain(word: str) -> bool:
    """Whether a gateway's word is neither markup to a service nor special to a shell."""
    return re.fullmatch(r"\w[\w,./-]*", word) is not None
