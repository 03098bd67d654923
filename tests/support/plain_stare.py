"""STARE as docs/stare.md states it, in plain loops: the oracle for the fast version."""

import math
from collections import Counter
from statistics import fmean, pstdev

MIN_BANDWIDTH = 1.5


def cell_of(point):
    return tuple(math.floor(x) for x in point)


def centre_of(cell):
    return [x + 0.5 for x in cell]


def distance(one, other):
    return sum((a - b) ** 2 for a, b in zip(one, other, strict=True))


def neighbourhood(cell, weights, count):
    """The `count` occupied cells nearest to `cell`, itself included, with their weights."""
    nearest = sorted(weights, key=lambda other: (distance(cell, other), other))[:count]
    return {other: weights[other] for other in nearest}


def density(point, cell, around):
    """The local density at a point of `cell`, whose neighbourhood is `around`."""
    total = sum(around.values())
    widths = [
        max(MIN_BANDWIDTH, sum(w * abs(other[axis] - x) for other, w in around.items()) / total)
        for axis, x in enumerate(cell)
    ]
    return sum(
        weight
        / total
        * math.prod(
            math.exp(-(((x - c) / h) ** 2) / 2) / (h * math.sqrt(2 * math.pi))
            for x, c, h in zip(point, centre_of(other), widths, strict=True)
        )
        for other, weight in around.items()
    )


def rank(points, first_seq, neighbourhoods, score):
    """Every point's (seq, score), strangest first. Points are measured in cell sides."""
    scale = math.log if score == "log" else float
    centres = {c: scale(density(centre_of(c), c, around)) for c, around in neighbourhoods.items()}
    ranked = []
    for seq, point in enumerate(points, first_seq):
        cell = cell_of(point)
        around = [centres[other] for other in neighbourhoods[cell]]
        mean = fmean(around)
        deviation = max(pstdev(around), 0.4 if score == "log" else 0.1 * mean)
        own = scale(density(point, cell, neighbourhoods[cell]))
        ranked.append((seq, round((mean - own) / deviation, 9)))
    return sorted(ranked, key=lambda item: (-item[1], item[0]))


def exact(points, window, neighbours, score):
    """The ranking of the last `window` points alone, with no memory of earlier slides."""
    recent = points[-window:]
    weights = Counter(map(cell_of, recent))
    neighbourhoods = {cell: neighbourhood(cell, weights, neighbours) for cell in weights}
    return rank(recent, len(points) - len(recent), neighbourhoods, score)


def skipping(points, window, slide, neighbours, threshold):
    """For each slide, the ranking and how many cells have been computed so far.

    This is the paper's rule: every slide adds to a cell's error, and the cell is computed again
    as soon as that error exceeds `threshold`.
    """
    before, neighbourhoods, errors, computed = Counter(), {}, {}, 0
    for end in range(slide, len(points) + 1, slide):
        recent = points[max(0, end - window) : end]
        weights = Counter(map(cell_of, recent))
        changes = {cell: abs(weights[cell] - before[cell]) for cell in weights | before}
        for cell in weights:
            if cell in before:
                around = neighbourhoods[cell]
                full = len(around) == neighbours
                reach = max(distance(cell, other) for other in around) if full else math.inf
                errors[cell] += sum(w for c, w in changes.items() if distance(cell, c) <= reach)
                if errors[cell] / sum(around.values()) <= threshold:
                    continue
            neighbourhoods[cell], errors[cell] = neighbourhood(cell, weights, neighbours), 0
            computed += 1
        before = weights
        yield rank(recent, end - len(recent), neighbourhoods, "log"), computed
