from hypothesis import given
from hypothesis import strategies as st

from agent.mqtt.topics import encode_level


@given(st.text(), st.text())
def test_a_name_is_one_level_that_no_other_shares(one, other):
    assert not set(encode_level(one)) & set("/+#\0 .*>")
    assert encode_level(one)
    assert (encode_level(one) == encode_level(other)) == (one == other)
