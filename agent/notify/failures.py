"""Why a try failed, in words of our own: Apprise's messages can hold parts of the URL."""

import re
from http import HTTPStatus
from typing import Literal

from msgspec import Struct


class SendOutcome(Struct, frozen=True):
    result: Literal["sent", "partly sent", "refused", "failed"]
    """`refused` is for this one text, which another might not be."""
    why: str = ""


_LOGIN = "check the password or token in the URL"
_HTTP_FIXES = {401: _LOGIN, 403: _LOGIN, 404: "check the URL", 429: "it limits how much is sent"}
_HTTP_TEXT_REFUSED = (400, 413, 422)
_SMTP_LOGIN_REFUSED = (530, 534, 535)
_SIGNS = {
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


def explain(complaints: str) -> SendOutcome:
    """From the warnings and exceptions that Apprise logged during a try."""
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
    for sign, why in _SIGNS.items():
        if re.search(sign, complaints):
            return SendOutcome("failed", why)
    return SendOutcome(
        "failed", "the service did not take it; check the URL against Apprise's manual"
    )
