"""What a gateway obeys, with no broker between the two sides."""

import hashlib
import hmac
import json
import random
import zlib

import msgspec
import pytest

from agent.control.remote import messages
from agent.control.remote.messages import TICKET_S, Command, Hello, sign, verify
from agent.control.remote.receiver import MAX_TICKETS, TOO_LONG, CommandReceiver, RefusedError
from agent.control.requests import Done, Refusal, RemoteReply, SetMute

SECRET, OTHER = "5f0c9a7e31d84b62" * 4, "c47e02b9d6a1f358" * 4
MUTE = SetMute("freezer-1", 7200)


class Gateway:
    def __init__(self, site="north", agent=None, answer="done"):
        self.carried_out, self.answer, self.ids = [], answer, map(str, range(10**6))
        self.address = {"site": site, "agent": agent}
        self.receiver = CommandReceiver(site, agent, SECRET, self.carry_out)

    def carry_out(self, request, origin):
        self.carried_out.append((request, origin))
        return Done(self.answer)

    def hello(self):
        return sign(Hello(**self.address, id=next(self.ids)), SECRET)

    def command(self, request=MUTE, secret=SECRET, now_s=0):
        (answer,) = self.receiver.receive(self.hello(), now_s)
        raw, ticket = msgspec.Raw(msgspec.json.encode(request)), verify(answer, SECRET).ticket
        command = Command(**self.address, id="c", ticket=ticket, origin="ann@desk", request=raw)
        return sign(command, secret)

    def reply(self, payload, now_s=0):
        self.parts = self.receiver.receive(payload, now_s)
        data = b"".join(verify(part, SECRET).data for part in self.parts)
        return msgspec.json.decode(zlib.decompress(data), type=RemoteReply)

    def refusal(self, payload, now_s=0, **flags):
        before = len(self.carried_out)
        with pytest.raises(RefusedError) as refused:
            self.receiver.receive(payload, now_s, **flags)
        assert len(self.carried_out) == before
        return refused.value.reason


@pytest.fixture
def gateway():
    return Gateway()


def test_a_command_works_once(gateway):
    command = gateway.command()
    assert gateway.reply(command) == Done("done")
    assert gateway.carried_out == [(MUTE, "ann@desk")]
    assert gateway.refusal(command) == "replayed"


def test_a_restart_makes_even_an_unused_command_worthless(gateway):
    hello, command, restarted = gateway.hello(), gateway.command(), Gateway()
    restarted.receiver.receive(hello, 0)
    assert restarted.refusal(command) == "replayed"


def test_a_command_that_was_held_back_expires(gateway):
    in_time, late = gateway.command(now_s=100), gateway.command(now_s=100)
    assert gateway.reply(in_time, 100 + TICKET_S) == Done("done")
    assert gateway.refusal(late, 100.1 + TICKET_S) == "replayed"


def test_a_change_to_any_byte_is_refused_and_does_not_use_up_the_ticket(gateway):
    command = gateway.command()
    altered = [command[:at] + bytes([b ^ 1]) + command[at + 1 :] for at, b in enumerate(command)]
    altered += [command[:at] for at in range(len(command))] + [command + b" "]
    assert {gateway.refusal(each) for each in altered} == {"bad_signature", "unsigned"}
    assert gateway.reply(command) == Done("done")


def test_each_refusal_has_its_reason(gateway):
    unsigned = json.loads(gateway.command())
    del unsigned["signature"]
    assert gateway.refusal(json.dumps(unsigned).encode()) == "unsigned"
    assert gateway.refusal(gateway.command(secret=OTHER)) == "bad_signature"
    assert gateway.refusal(gateway.command(), retained=True) == "retained"
    assert gateway.refusal(gateway.command(SetMute("x" * 20_000, 1))) == "too_large"


@pytest.mark.parametrize("other", [("south", None), ("north", "hall-1")])
def test_a_shared_secret_does_not_make_a_command_good_for_another_gateway(gateway, other):
    assert gateway.refusal(Gateway(*other).command()) == "other_site"
    assert gateway.refusal(Gateway(*other).hello()) == "other_site"


def test_nothing_recorded_draws_an_answer(gateway):
    hello = gateway.hello()
    (ticket,) = gateway.receiver.receive(hello, 0)
    gateway.reply(gateway.command())
    assert {gateway.refusal(each) for each in (hello, ticket, *gateway.parts)} == {"replayed"}


@pytest.mark.parametrize("kind", ["learn", "rename", "backup", "reload"])
def test_only_the_five_commands_can_come_through_the_broker(gateway, kind):
    reply = gateway.reply(gateway.command({"type": kind, "path": "/etc/x"}))
    assert isinstance(reply, Refusal)
    assert gateway.carried_out == []


def test_the_oldest_ticket_gives_way(gateway):
    first, second, *_ = (gateway.command() for _ in range(MAX_TICKETS + 1))
    assert gateway.refusal(first) == "replayed"
    assert gateway.reply(second) == Done("done")


def test_a_long_reply_comes_in_parts_that_aws_iot_takes():
    gateway = Gateway(answer=random.Random(0).randbytes(300_000).hex())
    assert gateway.reply(gateway.command()) == Done(gateway.answer)
    assert len(gateway.parts) > 3
    assert max(map(len, gateway.parts)) < 128_000


def test_a_reply_past_the_limit_says_so(monkeypatch):
    monkeypatch.setattr(messages, "MAX_PARTS", 1)
    gateway = Gateway(answer=random.Random(0).randbytes(100_000).hex())
    assert gateway.reply(gateway.command()) == Refusal(TOO_LONG)


def test_the_signature_is_as_the_manual_says(gateway):
    keys = json.loads(gateway.hello())
    signature, body = keys.pop("signature"), json.dumps(keys, separators=(",", ":"))
    assert signature == hmac.new(SECRET.encode(), body.encode(), hashlib.sha256).hexdigest()
