"""Listens for remote commands on the upstream link, if `commands.secret_file` is set."""

import logging
from collections.abc import Iterator

from agent.config.credentials import command_secret
from agent.config.site import Site
from agent.control.remote.receiver import CarryOut, CommandReceiver, RefusedError
from agent.control.requests import RemoteReply, RemoteRequest
from agent.daemon.context import Context
from agent.model.errors import ConfigError
from agent.model.readings import GatewayTime
from agent.model.status import CommandCounts
from agent.mqtt.topics import agent_topic
from agent.system.log import sparingly
from agent.system.part import Part


class RemoteCommands(Part):
    def __init__(self, context: Context, carry_out: CarryOut) -> None:
        self._context = context
        self._carry_out = carry_out
        self._counts = CommandCounts()
        self._receiver: CommandReceiver | None = None
        self._unreadable: str | None = None
        self.reload(context.site)

    @property
    def counts(self) -> CommandCounts | None:
        if self._receiver is None:
            return None
        refused = dict(self._counts.refused)
        if overflowed := self._context.upstream.overflowed:
            refused["too_many"] = overflowed
        return CommandCounts(self._counts.accepted, refused)

    def reload(self, site: Site) -> None:
        self._commands = agent_topic(site.topics.commands, site.site, site.agent)
        self._replies = agent_topic(site.topics.replies, site.site, site.agent)
        self._receiver = self._unreadable = None
        if site.commands.secret_file is not None:
            try:
                secret = command_secret(site.commands, site.site)
                self._receiver = CommandReceiver(site.site, site.agent, secret, self._accept)
            except ConfigError as error:
                self._unreadable = f"remote commands are off: {error}"
        self._context.upstream.listen(*[self._commands] * (self._receiver is not None))

    def turn(self, now: GatewayTime) -> None:
        received = self._context.upstream.received
        for _ in range(len(received)):
            _topic, payload, retained, _mid = received.popleft()
            # An empty message is how someone deletes a retained one.
            if self._receiver is None or not payload:
                continue
            try:
                for reply in self._receiver.receive(payload, now.mono_s, retained=retained):
                    self._context.send_queue.post_reply(self._replies, reply)
            except RefusedError as error:
                refused = self._counts.refused
                refused[error.reason] = refused.get(error.reason, 0) + 1
                text = f"refused a remote command: {error.reason.replace('_', ' ')}"
                sparingly(logging.WARNING, "remote command", text)

    def problems(self) -> Iterator[str]:
        if self._unreadable:
            yield self._unreadable
        connection = self._context.upstream.connection
        if connection is not None and (refusal := connection.subscriptions.get(self._commands)):
            yield f"the upstream broker will not deliver {self._commands}: {refusal}"

    def _accept(self, request: RemoteRequest, origin: str) -> RemoteReply:
        self._counts.accepted += 1
        return self._carry_out(request, origin)
