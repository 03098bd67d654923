"""Does memory stay flat? Ten million readings, half of them from device ids that keep changing."""

import argparse
import random
from itertools import count, cycle, islice

from benchmarks.simulated_site import gateway, payloads, resident_mb, rush

REGULARS = 100
PASSING = 200
"""Passers-by at any one time. Each stays for 1 to 300 readings, most for only a few."""
STEPS = 20
WARM_UP_STEPS = 2


def traffic(ids):
    draw = random.Random(0)
    # A prime number of them, so that no device meets one twice within a window.
    pool = cycle(list(islice(payloads(draw), 100_003)))
    passing = [["", 0] for _ in range(PASSING)]
    for turn in count():
        yield f"device-{turn % REGULARS}", next(pool)
        passer = passing[turn % PASSING]
        if not passer[1]:
            passer[:] = f"passer-{next(ids):x}", int(300 ** draw.random())
        passer[1] -= 1
        yield passer[0], next(pool)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=int, default=10_000_000)
    total, ids = parser.parse_args().readings, count()
    with gateway() as site:
        readings, sizes_mb = traffic(ids), []
        for _ in range(STEPS):
            rush(site, readings, total // STEPS)
            sizes_mb.append(resident_mb(site.agent.process))
        status = site.agent.status()
        disk_mb = sum(path.stat().st_size for path in site.agent.state_dir.iterdir()) / 1e6
    counts, warm_mb = status["counts"], sizes_mb[WARM_UP_STEPS - 1]
    print(f"messages handled      {counts['messages']:,}, dropped {status['inbox']['dropped']}")
    print(f"readings judged       {counts['readings']:,}; the rest found no room")
    print(f"changing ids          {next(ids):,}, evictions {counts['evicted']:,}")
    print(f"resident MB, by 5%    {' '.join(f'{size:.1f}' for size in sizes_mb)}")
    growth = max(sizes_mb[WARM_UP_STEPS:]) / warm_mb - 1
    print(f"growth after warm-up  {growth:.1%} at most, after the first tenth (target: under 5%)")
    print(f"state folder          {disk_mb:.1f} MB")


if __name__ == "__main__":
    main()
