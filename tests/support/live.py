from contextlib import ExitStack

import pytest

from support.broker import Mosquitto
from support.daemon import FROZEN, Agent
from support.relay import Relay


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(stack, tmp_path):
    return lambda name, **options: stack.enter_context(Mosquitto(tmp_path / name, **options))


@pytest.fixture
def local(broker):
    return broker("local")


@pytest.fixture
def upstream(broker):
    return broker("upstream", settings="max_queued_messages 0")


@pytest.fixture
def sensors(stack, local):
    return stack.enter_context(local.client())


@pytest.fixture
def cloud(stack, upstream):
    return stack.enter_context(upstream.client("#"))


@pytest.fixture
def relay(stack, upstream):
    return stack.enter_context(Relay(upstream.port))


@pytest.fixture
def agent(stack, tmp_path, local):
    """Makes an agent that calibrates on 50 readings and folds no alert. It is not yet started."""

    def make(upstream=None, *, name="agent", **keys):
        quick = {"detect": FROZEN, "alerts": {"max_per_minute": 100_000}}
        made = Agent(tmp_path / name, upstream=upstream, **{"local": local} | quick | keys)
        stack.callback(made.kill)
        return made

    return make
