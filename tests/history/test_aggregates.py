"""Aggregates in real SQLite, against the same aggregates added up plainly."""

import random
from math import isnan

import pytest
from msgspec.structs import replace

from agent.history import aggregates as module
from agent.history.aggregates import AggregateHistory
from agent.history.columns import add_up, as_array, as_series, decode_day, encode_day
from agent.model.aggregates import Aggregate
from agent.model.clocks import DAY_S, GatewayTime
from agent.upgrade.formats import open_store

START_S = 20_000 * DAY_S
END_S = START_S + 10 * DAY_S


def at(seconds):
    return GatewayTime(seconds, START_S + seconds)


def one(quarter, value=1.0, device="a", field="t"):
    return Aggregate(device, field, START_S + 900 * quarter, value, value, value, 1)


def settle(history, seconds):
    history.turn(at(seconds))
    while history.due_s <= seconds:
        history.turn(at(seconds))


def compacted(store, aggregates):
    history = AggregateHistory(store, at(0))
    history.add(aggregates, 0)
    settle(history, 20 * DAY_S)
    assert history.journal_bytes == 0
    return history


def read(history, device="a", field="t", start_s=START_S, end_s=END_S):
    series = history.of(device, []).series(field, start_s, end_s)
    columns = series.start_s, series.min, series.mean, series.max, series.count
    return list(zip(*(column.tolist() for column in columns), strict=True))


def plainly(aggregates, device, field, start_s, end_s):
    quarters = {}
    for each in aggregates:
        if (each.device, each.field) == (device, field) and start_s - 900 < each.start_s < end_s:
            quarters.setdefault(each.start_s, []).append(each)
    return [
        (
            time_s,
            min(each.min for each in parts),
            pytest.approx(
                sum(each.mean * each.seconds for each in parts)
                / sum(each.seconds for each in parts),
                abs=1e-3,
            ),
            max(each.max for each in parts),
            sum(each.count for each in parts),
        )
        for time_s, parts in sorted(quarters.items())
    ]


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_arrivals_restarts_and_renames_reads_back_right(tmp_path, seed):
    draw, given, now_s = random.Random(seed), [], 0
    store = open_store(tmp_path)
    history = AggregateHistory(store, at(0))
    for _ in range(150):
        least = round(draw.gauss(0, 20), 2)
        place = draw.choice("abc"), draw.choice("tu"), START_S + 900 * draw.randrange(-20, 150)
        given.append(Aggregate(*place, least, least + draw.random(), round(least + 1, 2), 7))
        given[-1].seconds = draw.randrange(1, 100)
        history.add([replace(given[-1])], now_s)
        now_s += draw.choice([1, 1, 900, 30_000])
        history.turn(at(now_s))
        if draw.random() < 0.05:
            history.write()
            assert store.commit()
            store.close()
            store = open_store(tmp_path)
            history = AggregateHistory(store, at(now_s))
        elif draw.random() < 0.03:
            old, new = draw.sample("abc", 2)
            history.rename(old, new)
            for each in given:
                each.device = new if each.device == old else each.device
        start_s = START_S + draw.randrange(-DAY_S, DAY_S)
        query = *place[:2], start_s, start_s + draw.randrange(2 * DAY_S)
        assert read(history, *query) == plainly(given, *query)
    store.close()


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (-18.3, -18.3),
        (123456789.125, 123456789.125),
        (1.23456e-9, 1.23456e-9),
        (21.123456789, 21.1235),
        (0, 0),
        (1.7e308, 1.7e308),
        (5e-324, 5e-324),
    ],
)
def test_a_value_keeps_its_digits_whatever_else_the_day_holds(value, kept):
    rows = [(START_S + 900 * i, v, v, v, 1, None, None) for i, v in enumerate([1e3, value, 0.001])]
    assert decode_day(encode_day(as_array(rows)))[:, 1].tolist() == [1e3, kept, 0.001]


def test_the_usual_range_is_the_one_of_its_time(store):
    given = [one(0), one(1), one(5)]
    given[1].low, given[1].high, given[2].low, given[2].high = -19.8712, -18.4449, 4.0, 4.0
    series = compacted(store, given).of("a", []).series("t", START_S, END_S)
    assert isnan(series.low[0]) and isnan(series.high[0])
    assert (series.low[1:].tolist(), series.high[1:].tolist()) == ([-19.9, 4], [-18.4, 4])


def test_a_field_is_listed_only_for_the_days_that_have_it(store):
    history = compacted(store, [one(0), one(100, field="u"), one(100, device="b", field="v")])
    of_a = history.of("a", [one(200, field="open")])
    assert of_a.fields(START_S, START_S + DAY_S) == ["t"]
    assert of_a.fields(START_S + DAY_S, END_S) == ["open", "u"]
    assert of_a.days(0, 1e11) == [20_000, 20_001, 20_002]


@pytest.mark.parametrize("table", ["history_days", "history_journal"])
@pytest.mark.parametrize(
    "damage", ["substr(value, 2)", "7", "NULL", "'text'", "CAST(value || x'00' AS BLOB)"]
)
def test_a_damaged_row_loses_only_itself(store, table, damage):
    history = AggregateHistory(store, at(0))
    for day in range(3):
        history.add([one(96 * day, day)], 0)
        history.write()
    if table == "history_days":
        settle(history, 20 * DAY_S)
    store.write(f"UPDATE {table} SET value = {damage} WHERE key = 2")
    history = AggregateHistory(store, at(0))
    assert [row[1] for row in read(history)] == [0, 2]
    settle(history, 20 * DAY_S)
    assert [row[1] for row in read(history)] == [0, 2]
    assert any("cost a row of the history;" in problem for problem in store.problems())


def test_a_row_that_damage_has_moved_is_not_shown_as_another_fields(store):
    history = compacted(store, [one(0)])
    store.write("UPDATE history_days SET field = 'u'")
    assert read(history, field="u") == []


def test_devices_out_of_step_share_their_writes(store):
    history, writes = AggregateHistory(store, at(0)), 0
    for second in range(0, 9000, 30):
        history.add([one(second // 900, device=str(second % 900))], second)
        before = history.journal_bytes
        history.turn(at(second))
        writes += history.journal_bytes > before
    assert 0 < writes <= 9000 / module.WRITE_EVERY_S + module.WRITE_BURST


def test_a_backlog_is_compacted_before_the_day_ends(store):
    history = AggregateHistory(store, at(1000))
    history.max_journal_bytes = 20_000
    history.add([one(quarter) for quarter in range(module.MAX_WAITING)], 1000)
    settle(history, 1001)
    assert store.query("SELECT count(*) FROM history_journal") == [(0,)]
    assert len(read(history, end_s=2 * END_S)) == module.MAX_WAITING


def held(quarter, value, seconds):
    return Aggregate("a", "t", START_S + 900 * quarter, mean=value, seconds=seconds, on_s=seconds)


def test_a_held_value_gives_way_to_a_backlog_that_shows_what_really_happened(store):
    first, backlog = (replace(one(0, value), seconds=300) for value in (4.0, 10.0))
    given = [
        first,
        held(0, 4.0, 600),
        held(1, 4.0, 900),
        backlog,
        held(0, 1.0, 300),
        held(1, 1.0, 900),
    ]
    series = compacted(store, given).of("a", []).series("t", START_S, END_S)
    assert (series.mean.tolist(), series.seconds.tolist()) == ([5, 1], [900, 900])
    assert (series.count.tolist(), series.max[0], isnan(series.max[1])) == ([2, 0], 10, True)


def test_parts_that_have_no_seconds_are_weighted_by_their_readings():
    """Release 0.2.0 stored seven columns."""
    rows = as_array([(START_S, 1, 1, 1, 3, None, None), (START_S, 5, 5, 5, 1, None, None)])
    series = as_series("t", add_up([rows]))
    assert (series.mean.tolist(), isnan(series.seconds[0])) == ([2], True)
