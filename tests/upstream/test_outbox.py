import random

import msgspec

from agent.upgrade.formats import open_store
from agent.upstream import outbox
from support.events import contents, event


def test_the_outbox_keeps_what_a_plain_list_would(tmp_path):
    draw, kinds = random.Random(3), ["incident", "digest", "alert"]
    store = open_store(tmp_path)
    box, model, dropped = outbox.Outbox(store, 6000), [], 0
    for number in range(700):
        if (chance := draw.random()) < 0.7:
            kind = draw.choices(kinds, [1, 1, 5])[0]
            box.add(made := event(kind, number))
            model.append((kinds.index(kind), number, msgspec.json.encode(made)))
            model.sort()
        elif chance < 0.8 and model:
            place = draw.randrange(len(model))
            box.remove(contents(box)[place][0])
            del model[place]
        else:
            assert box.commit()
            while sum(len(payload) + 65 for *_, payload in model) > 6000:
                model.remove(min(model, key=lambda row: (-row[0], row[1])))
                dropped += 1
            if chance > 0.98:
                store.close()
                box = outbox.Outbox(store := open_store(tmp_path), 6000)
        assert [payload for _, payload in contents(box)] == [payload for *_, payload in model]
        assert (box.queued, box.dropped) == (len(model), dropped)
    store.close()
    assert dropped > 50


def test_what_waits_in_memory_for_a_failing_disk_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING_BYTES", 5000)
    store = open_store(tmp_path)
    box, store.failure = outbox.Outbox(store, 10**9), "full"
    box.add(event("incident", 0))
    for number in range(1, 200):
        box.add(event("alert", number))
        box.release()
        assert box.queued_bytes <= 5000
    payloads = [payload for _, payload in contents(box)]
    store.close()
    assert b'"incident"' in payloads[0]
    assert b"00199" in payloads[-1]
    assert box.dropped == 200 - len(payloads)
