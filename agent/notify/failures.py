"""Whether a service took a notification, and why not. Only the child process imports this.

The cause is put in words of our own, because Apprise's messages can hold parts of the URL.
"""

import re
import threading
import time
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import requests

from agent.model.clocks import DAY_S
from agent.notify.types import SendOutcome

MAX_RETRY_AFTER_S = DAY_S
_DROPPING_REDIRECTS = (301, 302)
"""A client follows these with a GET that has no body. The others keep it, or say it was taken."""
_REDIRECTED = "it redirects to another address, which would drop the text; put that one in the URL"
_NO_ANSWER = "Read timed out|unexpectedly closed.*timed out"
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

_thread = threading.local()


def watch_http() -> None:
    """Have `requests` keep each thread's last response, and follow no redirect that drops text."""
    follow = requests.Session.get_redirect_target

    def redirect_target(session: requests.Session, response: requests.Response) -> Any:
        _thread.response = response
        return None if _drops_the_text(response) else follow(session, response)

    requests.Session.get_redirect_target = redirect_target  # type: ignore[method-assign,assignment]


def outcome(succeeded: bool, logs: list[tuple[str, str]]) -> SendOutcome:
    """What came of this thread's try. Apprise gave the verdict, and logged the levels and texts."""
    response: requests.Response | None = getattr(_thread, "response", None)
    if response is not None and _drops_the_text(response):
        # Some services take the text first, and then redirect.
        return SendOutcome("unsure", _REDIRECTED)
    if succeeded:
        return SendOutcome("sent")
    if any(level == "INFO" and text.startswith("Sent ") for level, text in logs):
        return SendOutcome("unsure", "it reaches only some of its recipients; give each an entry")
    if response is not None and not response.ok:
        return _of_http(response)
    # Of the debug lines, only exceptions are kept. The others quote the notification, whose words
    # could be mistaken for a cause.
    complaints = [text for level, text in logs if level != "DEBUG" or "Exception" in text[:30]]
    return _of_complaints("\n".join(complaints))


def _drops_the_text(response: requests.Response) -> bool:
    return response.status_code in _DROPPING_REDIRECTS and response.request.method != "GET"


def _of_http(response: requests.Response) -> SendOutcome:
    code = response.status_code
    phrase = next((f" {status.phrase}" for status in HTTPStatus if status == code), "")
    why = "; ".join(filter(None, [f"it answers HTTP {code}{phrase}", _HTTP_FIXES.get(code)]))
    text = response.headers.get("Retry-After", "0").strip()
    try:
        is_seconds = re.fullmatch(r"[\d.]+", text)
        wait_s = (
            float(text) if is_seconds else parsedate_to_datetime(text).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        wait_s = 0.0
    wait_s = min(max(wait_s, 0.0), MAX_RETRY_AFTER_S)
    return SendOutcome("refused" if code in _HTTP_TEXT_REFUSED else "failed", why, wait_s)


def _of_complaints(complaints: str) -> SendOutcome:
    if found := re.search(r"\(([45]\d\d), b['\"]", complaints):
        code = int(found[1])
        fix = _LOGIN if code in _SMTP_LOGIN_REFUSED else "check the sender and the recipients"
        why = f"the mail server answers {code}; {fix if code >= 500 else 'it is tried again'}"
        return SendOutcome("refused" if code in (550, 552, 554) else "failed", why)
    if re.search(_NO_ANSWER, complaints):
        return SendOutcome("unsure", "it does not answer in time")
    causes = (why for pattern, why in _CAUSES.items() if re.search(pattern, complaints))
    unknown = "the service did not take it; check the URL against Apprise's manual"
    return SendOutcome("failed", next(causes, unknown))
