"""Estimating a function's peak memory from the live ranges of its values."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from zymase.ir import Function, Value


def peak_bytes(function: Function, stored: Collection[Value]) -> int:
    """The peak size of the `stored` values. Other cheap values are taken to be fused into their
    readers.
    """
    count = len(function.instructions)
    last_read = dict.fromkeys(function.results, count)
    changes = [0] * (count + 2)

    def hold(x: Value, first: int) -> None:
        changes[first] += x.type.nbytes
        changes[last_read.get(x, first) + 1] -= x.type.nbytes

    for n, (op, operands, results, _) in reversed(list(enumerate(function.instructions))):
        end = n
        for y in results:
            if y in stored:
                hold(y, n)
            elif op.cheap:
                end = max(end, last_read.get(y, n))
        last_read.update({x: max(last_read.get(x, end), end) for x in operands})
    for x in function.parameters:
        if x in stored:
            hold(x, 0)
    return max(itertools.accumulate(changes))
