"""Why a broker could not be used, as a stage and a sentence with the fix."""

import socket
import ssl
from typing import Literal

from paho.mqtt.client import WebsocketConnectionError
from paho.mqtt.reasoncodes import ReasonCode

from agent.config.delivery import Broker
from agent.model.errors import AgentError, ConfigError

Stage = Literal["name", "connection", "TLS", "login", "protocol"]

_CLOCK = "check this computer's clock, and the certificate's dates"
_CERTIFICATE_FIX = {9: _CLOCK, 10: _CLOCK} | dict.fromkeys(
    (62, 64), "set host to a name that the certificate holds"
)
"""By OpenSSL's X509_V_ERR number."""

_BAD_LOGIN = (134, 135)
_BAD_CLIENT_ID = 133
_BAD_VERSION = 132
_NO_RETAIN = 154
_TAKEN_OVER = 142
_DENIED = 135


class LinkError(AgentError):
    def __init__(self, stage: Stage, text: str) -> None:
        super().__init__(text)
        self.stage = stage


class VersionError(LinkError):
    pass


def unreachable(error: Exception, broker: Broker) -> LinkError:
    """For an exception raised while opening the socket."""
    match error:
        case ConfigError():
            return LinkError("login" if str(error).startswith("password") else "TLS", str(error))
        case socket.gaierror() | UnicodeError():
            return LinkError("name", f"the name {broker.host} was not found; check host and DNS")
        case ssl.SSLCertVerificationError():
            fix = _CERTIFICATE_FIX.get(error.verify_code, "set ca_file to the broker's authority")
            reason = error.verify_message.rstrip(".")
            return LinkError("TLS", f"the broker's TLS certificate is refused: {reason}; {fix}")
        case WebsocketConnectionError():
            return LinkError("connection", "no WebSocket there; check port, tls and websocket")
        case ssl.SSLError() | ConnectionResetError() if broker.tls:
            reason = getattr(error, "reason", None) or "the broker hung up"
            return LinkError(
                "TLS", f"the TLS handshake failed ({reason}); check that the port speaks TLS"
            )
        case TimeoutError():
            return LinkError("connection", "no answer; check host, port and the network")
    reason = getattr(error, "strerror", None) or repr(error)
    return LinkError(
        "connection", f"{reason.lower()}; check host and port, and that the broker runs"
    )


def turned_away(reason: ReasonCode | None, socket_error: str, broker: Broker) -> LinkError:
    """For a refusal in the CONNACK or, with no `reason`, a broker that hung up before it."""
    if reason is None:
        if "certificate" in socket_error or "unknown ca" in socket_error:
            return LinkError(
                "TLS", "the broker wants a client certificate that it trusts; check cert_file"
            )
        keys = "cert_file" if broker.tls else "tls"
        return LinkError(
            "protocol", f"the broker hung up before the login; check port, {keys} and websocket"
        )
    if reason.value == _BAD_VERSION:
        return VersionError(
            "protocol", "the broker refuses this MQTT version; set protocol to auto"
        )
    fixes = dict.fromkeys(_BAD_LOGIN, "check username and password") | {
        _BAD_CLIENT_ID: "set client_id to one that it accepts",
        _NO_RETAIN: "set retain to false",
    }
    fix = fixes.get(reason.value, "see the broker's log")
    return LinkError("login", f"the broker refused the login ({_words(reason)}); {fix}")


def dropped(reason: ReasonCode | None) -> LinkError:
    """For the end of a connection, with the reason if the broker gave one."""
    if reason is None:
        return LinkError("connection", "the connection was lost")
    fix = "; give each agent its own client_id" if reason.value == _TAKEN_OVER else ""
    return LinkError("connection", f"the broker ended the connection ({_words(reason)}){fix}")


def refusal(reason: ReasonCode) -> str | None:
    """For the answer to a publish or a subscription. None if it was accepted."""
    if not reason.is_failure:
        return None
    return _words(reason) + ("; allow it in the broker's ACL" if reason.value == _DENIED else "")


def _words(reason: ReasonCode) -> str:
    return str(reason).lower()
