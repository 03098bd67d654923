"""A field trial: the faults that sites really have, within weeks of ordinary operation.

FOLDER/field/{fridges,meters,quiet}/*.csv hold `time,<fields>` of healthy equipment. The fridges and
meters get faults, and more equipment is simulated. docs/detection.md has the measures.
"""

import csv
import random
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, cycle, groupby, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks import machines
from benchmarks.replayed import Replay, Verdict

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
FIRST_WEEK, AFTERMATH = 7 * DAY, 12 * HOUR

Rows = list[tuple[datetime, dict]]


class Fault(NamedTuple):
    start: datetime
    lasts: timedelta
    deadline: timedelta


class Case(NamedTuple):
    name: str
    rows: Rows
    fault: Fault | None = None


def read(path: Path) -> Rows:
    with path.open(newline="") as file:
        return [(datetime.fromisoformat(row.pop("time")), row) for row in csv.DictReader(file)]


def simulated(faults: list, seed: int) -> Iterator[Case]:
    for machine, kind, day, hour, hours, deadline in faults:
        name = f"{machine.__name__}-{kind}-{seed}"
        draw, first = random.Random(name), (24 * day + hour) * 60
        every, faulty = draw.choice([2, 3, 5]), range(first, first + 60 * hours)
        # A day follows the repair. Faults of more than five days are never repaired.
        end = faulty.stop + (machines.DAY if hours <= 120 else 0)
        minutes = islice(enumerate(machine(draw, kind, faulty.__contains__)), 0, end, every)
        rows = [(MONDAY + minute * MINUTE, values) for minute, values in minutes]
        yield Case(name, rows, Fault(MONDAY + first * MINUTE, hours * HOUR, deadline * HOUR))


def fridge(path: Path, seed: int) -> Iterator[Case]:
    """Its own runs and rests, each stretched by a factor."""
    rows = read(path)
    start = rows[0][0] + 10 * DAY + random.Random(f"{path.stem}{seed}").randrange(24) * HOUR
    watts = [float(values["power_w"] or 0) for time, values in rows if time >= start - 2 * DAY]
    threshold = sorted(watts)[len(watts) * 9 // 10] / 2
    spells = [(runs, list(spell)) for runs, spell in groupby(watts, threshold.__lt__)][1:]
    for kind, factors, hours, deadline in (
        ("dead", (1, 0), 10, 5),
        ("never-rests", (0, 1), 10, 5),
        ("short-cycles", (0.25, 0.25), 10, 5),
        ("works-harder", (0.35, 1), 72, 36),
    ):
        stretched = []
        for runs, whole in spells:
            spell, factor = whole if all(factors) else whole[1:-1], factors[runs]
            stretched += [spell[int(i / factor)] for i in range(int(len(spell) * factor))]
        faulty, end = cycle(stretched), start + hours * HOUR
        changed = [
            (time, {"power_w": next(faulty)} if start <= time < end else values)
            for time, values in rows
            if time < end + DAY
        ]
        yield Case(
            f"fridge-{kind}-{path.stem}", changed, Fault(start, end - start, deadline * HOUR)
        )


def meter(path: Path) -> Iterator[Case]:
    """In its tenth week, Wednesday noon fills the weekend, or Sunday takes Wednesday's place."""
    rows = read(path)
    at, wednesday = dict(rows), rows[0][0] + 65 * DAY

    def noon(time: datetime) -> datetime:
        return wednesday + (11 + time.hour % 3) * HOUR + time.minute * MINUTE

    for kind, fault, source in (
        ("left-on", Fault(wednesday + 2 * DAY + 17 * HOUR, 60 * HOUR, 20 * HOUR), noon),
        ("no-start", Fault(wednesday + 7 * HOUR, 10 * HOUR, 6 * HOUR), lambda t: t - 3 * DAY),
    ):
        end = fault.start + fault.lasts
        changed = [(t, at.get(source(t), v) if fault.start <= t < end else v) for t, v in rows]
        yield Case(f"meter-{kind}-{path.stem}", changed, fault)


def cases(field: Path, seed: int) -> Iterator[Case]:
    return chain(
        simulated(machines.FAULTS, seed),
        *(fridge(path, seed) for path in sorted(field.glob("fridges/*.csv"))),
        *(meter(path) for path in sorted(field.glob("meters/*.csv"))),
        (Case(f"quiet-{path.stem}", read(path)) for path in sorted(field.glob("quiet/*.csv"))),
    )


def replay_of(group: str, case: Case) -> Replay:
    judged = partial(judge, case.name, case.rows[0][0], case.rows[-1][0], case.fault)
    return Replay(group, case.name, partial(write, case), judged)


def write(case: Case, folder: Path) -> Path:
    with (path := folder / f"{case.name}.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["time", *case.rows[0][1]])
        table.writerows([time.isoformat(), *values.values()] for time, values in case.rows)
    return path


def judge(
    name: str, first: datetime, last: datetime, fault: Fault | None, events: list[dict]
) -> Verdict:
    start, lasts, deadline = fault or Fault(last + DAY, HOUR, HOUR)
    end, own, said, lines = start + lasts, set(), "", []
    healthy = min(start, last) - first - FIRST_WEEK + max(last - end - AFTERMATH, timedelta())
    counts = Counter(devices=1, faults=bool(fault), days=max(healthy / DAY, 0), repeats=0)
    for event in events:
        time, since = (datetime.fromisoformat(event[key]) for key in ("time", "since"))
        if event["state"] == "resolved":
            is_early = event["incident"] in own and time < end - HOUR
            counts["all_clears"] += is_early and event["resolution"] == "recovered"
        elif start <= time <= end + AFTERMATH:
            counts.update(repeats=bool(own), found=not own and time <= start + deadline)
            counts["early"] += since < start - max(deadline, 6 * HOUR)
            said = said or f", after {(time - start) / HOUR:.1f} h: {event['summary']}"
            own.add(event["incident"])
        else:
            counts["false_at_first" if time < first + FIRST_WEEK else "false"] += 1
            lines.append(f"false: {event['time'][:16]} {event['summary']}")
    verdict = "found" if counts["found"] else "late" if own else "missed"
    return counts, lines + [f"{name}: {verdict}{said}"] * bool(fault)
