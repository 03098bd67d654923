"""Answers to notifications, whether they come from the page, from a button or from the office.

An answer is an `ack` or a `mute` of the incidents that its token names, and can be nothing else.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from agent.config.credentials import command_secret
from agent.control.context import Context
from agent.control.incident_sheets import incident_sheet
from agent.control.requests import (
    MAX_NOTE,
    Acknowledge,
    Answer,
    Done,
    Refusal,
    SetMute,
    SheetReply,
)
from agent.history.recorder import Recorder
from agent.history.types import PastIncident
from agent.model.clocks import HOUR_S
from agent.model.errors import ConfigError
from agent.model.events import LEARNED, joined_ids, split_ids
from agent.model.status import CommandCounts
from agent.mqtt.topics import gateway_name
from agent.notify import tokens
from agent.system.log import sparingly

MUTE_S = 2 * HOUR_S
NOBODY = "someone with the link"
_SECRET = "answer secret"

CarryOut = Callable[[Acknowledge | SetMute, str], object]
"""Carries out a command, commits it and puts it on record. The second argument is who gave it."""


class Answers:
    def __init__(self, context: Context, recorder: Recorder, carry_out: CarryOut) -> None:
        self.counts = CommandCounts()
        self._context, self._recorder, self._carry_out = context, recorder, carry_out
        # The secret must be on the disk before any token that it signs has been sent.
        self._own_secret: str = context.store.note(_SECRET) or os.urandom(32).hex()
        context.store.put_note(_SECRET, self._own_secret)

    def token(self, incidents: str) -> str:
        return tokens.issue(self._secrets()[0], self._gateway, incidents, self._context.now.utc_s)

    def take(self, answer: Answer) -> SheetReply | Refusal:
        try:
            claim = tokens.verify(
                answer.token, self._secrets(), self._gateway, self._context.now.utc_s
            )
        except tokens.TokenError as error:
            self.counts.refused[error.reason] = self.counts.refused.get(error.reason, 0) + 1
            text = f"refused the token of an answer: {error.reason.replace('_', ' ')}"
            sparingly(logging.WARNING, "answer", text)
            return Refusal(str(error))
        ids, outcome = split_ids(claim.incidents), ""
        if answer.action:
            self.counts.accepted += 1
            meant = ids if answer.only is None else [each for each in ids if each in answer.only]
            outcome = self._act(answer, list(filter(None, map(self._recorder.incident, meant))))
        return SheetReply(
            incident_sheet(self._context, self._recorder, self._gateway, ids, outcome)
        )

    @property
    def _gateway(self) -> str:
        return gateway_name(self._context.site.site, self._context.site.agent)

    def _secrets(self) -> list[str]:
        """The secret of remote commands comes first, since the office can check what it signs."""
        site = self._context.site
        with suppress(ConfigError):
            return [command_secret(site.commands, site.site), self._own_secret]
        return [self._own_secret]

    def _act(self, answer: Answer, incidents: list[PastIncident]) -> str:
        by, note = answer.by.strip() or NOBODY, answer.note.strip()
        if not incidents:
            return "Nothing was done: no incident was chosen, or it is no longer on record."
        if answer.action == "mute":
            return self._mute(incidents, by, note)
        target, advice = joined_ids(each.incident for each in incidents), ""
        is_normal = answer.action == "normal" and any(each.kind in LEARNED for each in incidents)
        if answer.action == "normal" and not is_normal:
            note = f"No fault. {note}".strip()[:MAX_NOTE]
            advice = (
                " Only what the agent has learned can be called normal, so this may come again."
            )
        return self._said(Acknowledge(target, note or None, is_normal, by), by) + advice

    def _mute(self, incidents: list[PastIncident], by: str, note: str) -> str:
        """A mute acknowledges nothing, so reminders go on after it. It shortens no other mute."""
        views = {view.device: view for view in self._context.status().devices}
        reason, said = f"by {by}{f': {note}' if note else ''}"[:MAX_NOTE], []
        for device in dict.fromkeys(each.device for each in incidents):
            if (view := views.get(device)) is None:
                said.append(f"{device} is no device that can be muted.")
            elif (
                view.muted_until and view.muted_until.timestamp() > self._context.now.utc_s + MUTE_S
            ):
                said.append(f"{view.label or device} is already muted for longer.")
            else:
                said.append(self._said(SetMute(device, MUTE_S, reason), by))
        return " ".join(said)

    def _said(self, request: Acknowledge | SetMute, by: str) -> str:
        reply = self._carry_out(request, by)
        assert isinstance(reply, Done | Refusal)
        return reply.text
