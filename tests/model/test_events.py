"""Several incidents' ids as one word."""

from hypothesis import given
from hypothesis import strategies as st

from agent.control.requests import MAX_TARGET
from agent.model.events import joined_ids, split_ids

RUNS = st.sampled_from(["a", "a-1", "7", "0012345678901234", "9f2c41d07b3e5a68"])
IDS = st.builds("{}-{}".format, RUNS | st.text("ab1-", min_size=1), st.integers(1, 10**9))


def test_ids_of_one_run_share_its_name():
    assert joined_ids(["b-1", "a-2", "a-1"]) == "a-1,2,b-1"
    assert split_ids("a-1,2,b-1") == ["a-1", "a-2", "b-1"]


@given(st.lists(IDS, min_size=1))
def test_a_word_gives_back_each_id_once_and_is_never_longer_than_their_list(ids):
    word = joined_ids(ids)
    assert split_ids(word) == split_ids(",".join(sorted(set(ids)))) == sorted(set(ids))
    assert word == joined_ids(reversed(ids)) and len(word) <= len(",".join(ids))


@given(st.text("a1-,٣ "))
def test_any_word_splits_into_one_id_for_each_part(word):
    parts = word.split(",")
    assert all(each.endswith(part) for each, part in zip(split_ids(word), parts, strict=True))


def test_a_request_has_room_for_200_ids_of_different_runs():
    assert len(joined_ids(f"{run:016x}-{10**11}" for run in range(200))) <= MAX_TARGET
