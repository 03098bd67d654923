from collections import deque

import pytest

from agent.mqtt import inbox

SESSION = inbox.Session(resumed=False, began_s=0)


def drained(queue):
    taken = deque()
    while queue:
        queue.pop_batch(taken)
    return taken


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("topics", [1, 20, 50_000])
def test_qos_0_is_bounded_and_leaves_room_for_a_quiet_topic(size, topics):
    queue, payload = inbox.Inbox(), bytes(size)
    queue.put([(f"t{number % topics}", payload, False, 0) for number in range(50_000)], SESSION)
    assert len(queue) <= inbox.MAX_MESSAGES
    assert len(queue) * size <= inbox.MAX_BYTES
    assert (queue.dropped, queue.is_full) == (50_000 - len(queue), False)
    queue.put([("quiet", b"1", False, 0)], SESSION)
    assert drained(queue)[-1].topic == "quiet" or topics > 100


def test_qos_1_is_never_dropped_and_asks_the_link_to_pause():
    queue = inbox.Inbox()
    queue.put([(f"t{number}", b"", False, 0) for number in range(50_000)], SESSION)
    before, dropped = len(queue), queue.dropped
    to_acknowledge = queue.put([("t", b"1", False, number) for number in range(1, 30_001)], SESSION)
    assert to_acknowledge == [(before + number, number) for number in range(1, 30_001)]
    assert (queue.dropped, queue.is_full) == (dropped, True)
    assert len(drained(queue)) == before + 30_000
    assert not queue.is_full
