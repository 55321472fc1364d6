"""Placing an acyclic graph in layers, with every edge pointing down."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

_GAP = 12.0
_SWEEPS = 4


class Layout(NamedTuple):
    layers: list[int]
    centres: list[float]
    """Of the nodes, and after them of the points where long edges cross a layer."""
    routes: list[list[int]]
    """For each edge, its source, the points that it passes and its target."""
    width: float


def arrange(widths: Sequence[float], edges: Sequence[tuple[int, int]]) -> Layout:
    """There is at least one node, and every edge leads to a node of a higher number."""
    layers, widths = _layers(len(widths), edges), list(widths)
    crossings: dict[tuple[int, int], int] = {}  # The edges from one node run together.
    routes = []
    for source, target in edges:
        passed = range(layers[source] + 1, layers[target])
        for layer in passed:
            if crossings.setdefault((source, layer), len(layers)) == len(layers):
                layers.append(layer)
                widths.append(0)
        routes.append([source, *(crossings[source, layer] for layer in passed), target])

    above: list[list[int]] = [[] for _ in layers]
    below: list[list[int]] = [[] for _ in layers]
    for upper, lower in {pair: 0 for route in routes for pair in itertools.pairwise(route)}:
        above[lower].append(upper)
        below[upper].append(lower)
    rows: list[list[int]] = [[] for _ in range(max(layers) + 1)]
    for point, layer in enumerate(layers):
        rows[layer].append(point)

    centres = [0.0] * len(layers)
    for neighbours, order in [(above, rows), (below, rows[::-1])] * _SWEEPS + [(above, rows)]:
        for row in order:
            wishes = {x: fmean([centres[y] for y in neighbours[x] or [x]]) for x in row}
            row.sort(key=wishes.__getitem__)
            spread = _spread([wishes[x] for x in row], [widths[x] for x in row])
            for point, centre in zip(row, spread, strict=True):
                centres[point] = centre
    left = min(centre - width / 2 for centre, width in zip(centres, widths, strict=True))
    right = max(centre + width / 2 for centre, width in zip(centres, widths, strict=True))
    return Layout(layers, [centre - left for centre in centres], routes, right - left)


def _layers(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """As high as its sources allow, or for a node that feeds more than it takes, as low."""
    sources: list[list[int]] = [[] for _ in range(count)]
    targets: list[list[int]] = [[] for _ in range(count)]
    for source, target in edges:
        sources[target].append(source)
        targets[source].append(target)
    layers = [0] * count
    for node in range(count):
        layers[node] = max((layers[x] + 1 for x in sources[node]), default=0)
    for node in reversed(range(count)):
        if targets[node] and len(targets[node]) >= len(sources[node]):
            layers[node] = min(layers[x] for x in targets[node]) - 1
    return layers


def _spread(wishes: Sequence[float], widths: Sequence[float]) -> list[float]:
    """The centres nearest to the wishes that keep the order and leave gaps."""
    distances = [(a + b) / 2 + _GAP for a, b in itertools.pairwise(widths)]
    offsets = list(itertools.accumulate(distances, initial=0.0))
    blocks: list[tuple[float, int]] = []  # Neighbours that touch move as one: (sum, count).
    for wish, offset in zip(wishes, offsets, strict=False):
        total, count = wish - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            more, others = blocks.pop()
            total, count = total + more, count + others
        blocks.append((total, count))
    shifts = (total / count for total, count in blocks for _ in range(count))
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=False)]
