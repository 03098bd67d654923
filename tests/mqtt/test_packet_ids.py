import pytest

from agent.mqtt.packet_ids import PacketIds, ids_before


@pytest.mark.parametrize(
    ("ids", "skipped"),
    [
        ([*range(65_500, 65_536), 1, 2], 0),
        ([*range(500, 520), 525, 527], 6),
        ([*range(65_500, 65_534), 3], 4),
        ([*range(100, 120), 60], 65_475),
        # Brokers that take the lowest free id, or any id.
        ([*range(1, 50), *range(1, 30), 50, 2], 0),
        ([7, 4000, 12, 13, 60_000], 0),
    ],
)
def test_only_a_broker_that_counts_up_can_skip_an_id(ids, skipped):
    assert sum(map(PacketIds().skipped_before, ids)) == skipped


def test_a_repeat_on_the_same_connection_skips_nothing():
    ids = PacketIds()
    for packet_id in range(1, 30):
        ids.skipped_before(packet_id)
    assert (ids.skipped_before(20, redelivered=True), ids.skipped_before(30)) == (0, 0)


def test_the_ids_before_one_leave_out_zero():
    assert ids_before(2, 3) == [65_534, 65_535, 1]
