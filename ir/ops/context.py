"""The whole-function transforms that a derivative rule may use.

The transforms are built from the rules of ops, so an op cannot import them. The forward and reverse
sweeps put them in the context of the rules that they run.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from zymase.ir import Flags, Function, Value, Values
from zymase.ir.ops.base import Tangents


class Transforms(NamedTuple):
    pull_back: Callable[[Function, Values, Flags, Tangents], tuple[list[Value], Tangents]]
    """`autodiff.reverse.pull_back`."""
    vectorize: Callable[[Function, int, Flags, Values, Flags], list[Value]]
    """`batching.vectorize`."""

    @contextlib.contextmanager
    def provided(self) -> Iterator[None]:
        token = transforms.set(self)
        try:
            yield
        finally:
            transforms.reset(token)


transforms: ContextVar[Transforms] = ContextVar("transforms")
