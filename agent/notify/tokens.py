"""The token with which a notification is answered.

It names one gateway, the incidents of one notification, and when it expires, and is signed with
HMAC-SHA256. Nothing is stored for it. It has only letters, digits and a dot, which no service takes
for markup.
"""

import base64
import hmac
from collections.abc import Iterable
from typing import Literal, NamedTuple

from agent.model.clocks import WEEK_S

LIFETIME_S = WEEK_S
MAX_TOKEN_CHARS = 4000
_SIGNATURE_BYTES = 15

Reason = Literal["altered", "other_site", "expired"]
REFUSALS: dict[Reason, str] = {
    "altered": "This link is not valid. It was cut short, or the gateway has been set up anew.",
    "other_site": "This link belongs to another gateway.",
    "expired": "This link has expired. Use that of a later message.",
}


class TokenError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(REFUSALS[reason])
        self.reason = reason


class Claim(NamedTuple):
    gateway: str
    incidents: str
    """As `joined_ids` gives them."""
    expires_s: int


def issue(secret: str, gateway: str, incidents: str, now_s: float) -> str:
    claim = _text(f"{int(now_s + LIFETIME_S):x} {incidents} {gateway}".encode())
    return f"{claim}.{_signature(secret, claim)}"


def claim_of(token: str) -> Claim:
    """What a token says, which is not to be believed before `verify`. Raises TokenError."""
    text = token[:MAX_TOKEN_CHARS].partition(".")[0].upper()
    try:
        claim = base64.b32decode(text + "=" * (-len(text) % 8)).decode()
        expires, incidents, gateway = claim.split(" ", 2)
        return Claim(gateway, incidents, int(expires, 16))
    except ValueError:
        raise TokenError("altered") from None


def verify(token: str, secrets: Iterable[str], gateway: str, now_s: float) -> Claim:
    """The claim of a token that one of these secrets has signed. Raises TokenError."""
    claim, (text, _, signature) = claim_of(token), token.partition(".")
    given = signature.encode(errors="replace")
    if not any(hmac.compare_digest(given, _signature(each, text).encode()) for each in secrets):
        raise TokenError("altered" if claim.gateway == gateway else "other_site")
    if claim.gateway != gateway:
        raise TokenError("other_site")
    if now_s > claim.expires_s:
        raise TokenError("expired")
    return claim


def _signature(secret: str, claim: str) -> str:
    # The secret may also sign remote commands. Those begin with a brace, so neither is the other.
    digest = hmac.digest(secret.encode(), f"answer {claim}".encode(), "sha256")
    return _text(digest[:_SIGNATURE_BYTES])


def _text(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=").lower()
