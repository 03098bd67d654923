import re

import pytest

from agent.notify import tokens

TOKEN = tokens.issue("secret", "Kühl haus/east", "run-1,2", 1000)


def reason(token, secret="secret", gateway="Kühl haus/east", now_s=2000):
    with pytest.raises(tokens.TokenError) as raised:
        tokens.verify(token, [secret], gateway, now_s)
    return raised.value.reason


def test_a_token_is_plain_and_names_its_incidents():
    assert re.fullmatch(r"[a-z2-7]+\.[a-z2-7]+", TOKEN)
    assert tokens.verify(TOKEN, ["old", "secret"], "Kühl haus/east", 2000).incidents == "run-1,2"


def test_no_changed_character_passes():
    for place, old in enumerate(TOKEN):
        for new in {"a", "b", old.upper(), "", "é", "\ud800"} - {old}:
            assert reason(TOKEN[:place] + new + TOKEN[place + 1 :]) in ("altered", "other_site")


def test_a_foreign_or_old_token_is_refused():
    assert reason(TOKEN, secret="another") == reason("") == "altered"
    assert reason(TOKEN, gateway="south") == "other_site"
    assert reason(TOKEN, now_s=1001 + tokens.LIFETIME_S) == "expired"
