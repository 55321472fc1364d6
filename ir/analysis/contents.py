"""Evaluating a value before run time, by running the ops that lead to it with NumPy.

This works on values that are still being traced, and so belong to no function yet.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Binding, IRError, Value
from zymase.ir.analysis.uses import last_uses

_SMALL = 1024
_SPARE_BYTES = 1 << 26


def _no_inputs(value: Value) -> Array:
    raise IRError(f"{value} is not known before the program runs")


def _source(value: Value) -> Value | None:
    return value.builder.sources.get(value) if value.builder else None


def needs(value: Value) -> tuple[Value, ...]:
    """The values that this one is computed from."""
    return value.operands if (source := _source(value)) is None else (source,)


class Computed(dict[Value, Array]):
    """A cache of computed contents. It keeps all small arrays, and the most recent large ones."""

    def __init__(self, given: Iterable[tuple[Value, Array]] = ()) -> None:
        super().__init__(given)
        self._spare: OrderedDict[Value, int] = OrderedDict()
        self._spare_bytes = 0

    def hold(self, value: Value) -> None:
        """Keep `value` until it is released."""
        self._spare_bytes -= self._spare.pop(value, 0)

    def release(self, value: Value) -> None:
        if value.size > _SMALL:
            self._spare[value] = value.type.nbytes
            self._spare_bytes += value.type.nbytes
            while self._spare_bytes > _SPARE_BYTES:
                oldest = next(iter(self._spare))
                self.hold(oldest)
                del self[oldest]


def _run(value: Value, arrays: Sequence[Array]) -> Any:
    assert value.op is not None
    return value.op.run(*arrays)[value.index]


def contents(
    value: Value,
    read_input: Callable[[Value], Array] = _no_inputs,
    known: Computed | None = None,
    compute: Callable[[Value, Sequence[Array]], Any] = _run,
) -> Array:
    """Compute a value that binds before run time. `known` remembers results between calls."""
    known = Computed() if known is None else known
    order: list[Value] = []
    seen: set[Value] = set()
    stack = [(value, False)]
    while stack:
        top, ready = stack.pop()
        if ready:
            order.append(top)
        elif top in known:
            known.hold(top)
        elif top not in seen:
            seen.add(top)
            stack += [(top, True), *((need, False) for need in needs(top))]
    last = last_uses(map(needs, order))
    with np.errstate(all="ignore"):
        for n, top in enumerate(order):
            inputs = [known[need] for need in needs(top)]
            if _source(top) is not None:
                known[top] = inputs[0]
            elif top.op is not None:
                known[top] = np.asarray(compute(top, inputs), top.dtype)
            else:
                known[top] = read_input(top) if top.constant is None else top.constant
            for need in dict.fromkeys(needs(top)):
                if last[need] == n:
                    known.release(need)
    return known[value]


def contents_if_constant(value: Value) -> Array | None:
    """None also where a closed region has captured a constant, and no longer knows which."""
    try:
        return contents(value) if value.binding == Binding.CONSTANT else None
    except IRError:
        return None
