"""Choosing which values a reverse sweep stores, and which it recomputes."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable

from zymase.ir import Function, Instruction, Value, Values


def plan_residuals(
    function: Function, needed: Values, free: Iterable[Value]
) -> tuple[list[Value], list[Instruction]]:
    """The values to store, and the instructions that lead from them and `free` to `needed`.

    This is a minimum cut between the values that cannot be recomputed and the needed ones.
    """
    at_start = set(free)
    given = set(at_start)
    for op, operands, results, _ in function.instructions:
        repeatable = not op.has_effects and not op.regions
        if repeatable and all(x in given or x.constant is not None for x in operands):
            given.update(results)

    network = _Network()
    relevant = [x for x in dict.fromkeys(needed) if x.constant is None and x not in given]
    for value in relevant:
        network.connect((value, "out"), "sink", math.inf)
    seen = set(relevant)
    producers = {y: each for each in function.instructions for y in each.results}
    for value in relevant:  # Grows as operands are found.
        # The extra byte makes fewer values win among cuts of one size.
        network.connect((value, "in"), (value, "out"), value.type.nbytes + 1)
        if value not in producers or not producers[value].op.cheap:
            network.connect("source", (value, "in"), math.inf)
            continue
        for operand in producers[value].operands:
            if operand.constant is None and operand not in given:
                network.connect((operand, "out"), (value, "in"), math.inf)
                if operand not in seen:
                    seen.add(operand)
                    relevant.append(operand)
    downstream = network.sink_side()
    stored = [x for x in relevant if (x, "out") in downstream and (x, "in") not in downstream]

    at_hand = at_start.union(stored)
    missing = set(needed) - at_hand
    recomputed = []
    for instruction in reversed(function.instructions):
        if not missing.isdisjoint(instruction.results):
            recomputed.append(instruction)
            missing.update(x for x in instruction.operands if x not in at_hand)
    return stored, recomputed[::-1]


class _Network:
    def __init__(self) -> None:
        self.room: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)

    def connect(self, tail: Hashable, head: Hashable, capacity: float) -> None:
        self.room[tail][head] = capacity
        self.room[head].setdefault(tail, 0)

    def sink_side(self) -> Collection[Hashable]:
        """Saturate the network, and return the nodes that still reach the sink.

        Of all the least cuts, that gives the one with the least to recompute.
        """
        while "sink" in (came_from := self._search()):
            path = []
            node: Hashable = "sink"
            while node != "source":
                path.append((came_from[node], node))
                node = came_from[node]
            flow = min(self.room[tail][head] for tail, head in path)
            for tail, head in path:
                self.room[tail][head] -= flow
                self.room[head][tail] += flow
        reaching: dict[Hashable, None] = {"sink": None}
        pending: list[Hashable] = ["sink"]
        for head in pending:
            for tail in self.room[head]:
                if self.room[tail][head] > 0 and tail not in reaching:
                    reaching[tail] = None
                    pending.append(tail)
        return reaching

    def _search(self) -> dict[Hashable, Hashable]:
        came_from: dict[Hashable, Hashable] = {"source": "source"}
        queue: deque[Hashable] = deque(["source"])
        while queue and "sink" not in came_from:
            tail = queue.popleft()
            for head, room in self.room[tail].items():
                if room > 0 and head not in came_from:
                    came_from[head] = tail
                    queue.append(head)
        return came_from
