"""The short-lived process that calls Apprise, which is too large to keep in the daemon.

Standard input is a socket. Jobs arrive on it and outcomes leave, as lines of JSON, so no URL is
in the arguments or the environment. Each job has a thread, so a slow service delays no other.
"""

import logging
import os
import socket
import threading

import apprise
import msgspec

from agent.notify.failures import SendOutcome, explain
from agent.notify.markup import inert
from agent.notify.sender import Job

CONNECT_S = 15.0
READ_S = 30.0
"""With Apprise's 4 s, a slow service would get each notification again and again."""

_UNKNOWN = (
    "Apprise cannot use this URL; compare it with its manual, write a webhook of your own as "
    "jsons://, and write any @ / # ? in a password as %40 %2F %23 %3F"
)
_DISABLED = "Apprise needs a further Python package for this service; its manual names it"


def main() -> None:
    parent, lock = socket.socket(fileno=0), threading.Lock()
    # The cause of a failure is logged only at this level.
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
    safe = inert(job.notification, job.url, is_plain=service.resolve_format(text) == text)
    with apprise.Apprise(service, asset=service.asset).notify(
        safe.body, safe.title, safe.tone, body_format=text, log_level=logging.DEBUG
    ) as result:
        if result:
            return SendOutcome("sent")
        logs = [(entry.level, entry.message) for entry in result.logs()]
    # The other debug lines quote the notification, whose words could pass for a cause.
    complaints = [text for level, text in logs if level != "DEBUG" or "Exception" in text[:30]]
    failure = explain("\n".join(complaints))
    reached_some = any(level == "INFO" and text.startswith("Sent ") for level, text in logs)
    if reached_some and len(service) > 1:
        return SendOutcome("partly sent", f"some of its recipients are not reached: {failure.why}")
    return failure


if __name__ == "__main__":
    main()
