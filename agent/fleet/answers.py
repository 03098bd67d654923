"""Passes the answers to notifications on to their gateways, as remote commands.

A token is signed with its site's command secret, so the office and the gateway can each check it.
"""

import logging
from collections import Counter
from contextlib import closing

from agent.config.credentials import command_secret
from agent.config.office import Office
from agent.control.remote.client import RemoteClient
from agent.control.requests import SheetReply, answer_of
from agent.fleet.roster import Roster
from agent.history.incident_sheet import IncidentSheet
from agent.model.errors import AgentError, ConfigError
from agent.mqtt.topics import site_and_agent
from agent.notify import tokens
from agent.system.clock import now
from agent.system.log import sparingly


class RefusedToken(AgentError):
    """The token is not one that the office or a gateway has issued, or it has expired."""


class OfficeAnswers:
    """Any thread may use it."""

    def __init__(self, office: Office, roster: Roster) -> None:
        self.refused = Counter[tokens.Reason]()
        self._office, self._roster = office, roster

    def token(self, gateway: str, incidents: str) -> str | None:
        """None if the office lacks the site's secret, or the gateway's release takes no answers."""
        secret, stamp = self._secret(gateway), now()
        if secret is None or not self._roster.view(gateway, stamp).takes_answers:
            return None
        return tokens.issue(secret, gateway, incidents, stamp.utc_s)

    def ask(self, keys: dict[str, object]) -> IncidentSheet:
        """Give the gateway an `Answer` with these keys, and wait for it. Raises AgentError."""
        answer = answer_of(keys)
        gateway = self._verified_gateway(answer.token)
        if self._roster.state(gateway, now().mono_s) == "offline":
            raise AgentError(f"{gateway} is offline, so nothing was done.")
        with closing(RemoteClient(self._office, gateway)) as client:
            return client.ask(answer, SheetReply).sheet

    def _verified_gateway(self, token: str) -> str:
        try:
            gateway = tokens.claim_of(token).gateway
            # An unknown name is refused as a bad signature is, so that names cannot be guessed.
            secrets = filter(None, [self._secret(gateway)])
            return tokens.verify(token, secrets, gateway, now().utc_s).gateway
        except tokens.TokenError as error:
            self.refused[error.reason] += 1
            sparingly(logging.WARNING, "answer", f"refused the token of an answer: {error.reason}")
            raise RefusedToken(str(error)) from None

    def _secret(self, gateway: str) -> str | None:
        try:
            if gateway in self._roster:
                return command_secret(self._office.commands, site_and_agent(gateway)[0])
        except ConfigError:
            pass
        return None
