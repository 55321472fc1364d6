"""Tangents and cotangents that know which of their elements are structurally zero.

An element that the program did not select must contribute exactly zero, even where its own
derivative is infinite or NaN. Multiplying by a zero would not do that, so a tangent carries a
mask of its live elements, and the dead ones are cleared after each run of multiplications.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from zymase.ir import BOOL, Operand, TensorType, Value, Values, compact, ops
from zymase.ir.constants import full, zeros

strong_zero: ContextVar[bool] = ContextVar("strong_zero", default=False)
"""Whether the derivative being generated lets any zero absorb infinities and NaNs."""


@contextlib.contextmanager
def zeros_are_strong(strong: bool) -> Iterator[None]:
    token = strong_zero.set(strong)
    try:
        yield
    finally:
        strong_zero.reset(token)


@dataclass(frozen=True)
class Tangent:
    raw: Value
    live: Value | None = None
    """True where the element counts. None if all do."""
    cleared: bool = True
    """Whether `raw` is known to hold zeros outside `live`."""

    @staticmethod
    def masked(raw: Value, live: Value | None, cleared: bool = True) -> Tangent:
        return Tangent(raw) if live is None or live.splat else Tangent(raw, live, cleared)

    @property
    def type(self) -> TensorType:
        return self.raw.type

    @property
    def value(self) -> Value:
        """The tangent as an ordinary tensor."""
        return self.raw if self.live is None or self.cleared else ops.select(self.live, self.raw, 0)

    @property
    def mask(self) -> Value:
        return full(self.type.with_dtype(BOOL), True) if self.live is None else self.live

    @property
    def is_zero(self) -> bool:
        return self.live is not None and self.live.splat is not None and not self.live.splat

    def where(self, condition: Value) -> Tangent:
        live = condition if self.live is None else self.live & condition
        return Tangent.masked(self.raw, live, cleared=False)

    def each(self, function: Callable[[Value], Value]) -> Tangent:
        """Apply an elementwise linear function that has no coefficients."""
        return Tangent(function(self.raw), self.live, self.cleared)

    def moved(self, function: Callable[[Value], Value]) -> Tangent:
        """Apply a function that only moves and adds elements. It moves the mask too."""
        return Tangent.masked(function(self.value), function(self.mask))

    def __neg__(self) -> Tangent:
        return self.each(ops.Negate())

    def __mul__(self, factor: Operand) -> Tangent:
        if not isinstance(factor, Value):
            return (
                self if factor == 1 else -self if factor == -1 else self.each(lambda x: x * factor)
            )
        finite = factor.constant is not None and np.isfinite(compact(factor.constant)).all()
        raw = self.raw
        if strong_zero.get():
            raw, factor = _absorbed(raw, by=factor), _absorbed(factor, by=raw)
        return Tangent(raw * factor, self.live, self.cleared and bool(finite))

    def __add__(self, other: Tangent | None) -> Tangent:
        if other is None:
            return self
        if self.live is other.live:
            return Tangent(self.raw + other.raw, self.live, self.cleared and other.cleared)
        live = None if self.live is None or other.live is None else self.live + other.live
        return Tangent.masked(self.value + other.value, live)

    __radd__ = __add__


def _absorbed(x: Value, by: Value) -> Value:
    """`x` without the infinities and NaNs that meet a zero.

    A finite element stays, since the zero may itself have a derivative.
    """
    if x.constant is not None and np.isfinite(compact(x.constant)).all():
        return x
    return ops.select(by.ne(0) | ops.is_finite(x), x, 0)


def total(terms: Iterable[Tangent | None]) -> Tangent | None:
    result = None
    for term in terms:
        if term is not None:
            result = term if result is None else result + term
    return result


def value_of(tangent: Tangent | None, type: TensorType) -> Value:
    return zeros(type) if tangent is None else tangent.value


def mask_of(tangent: Tangent | None, type: TensorType) -> Value:
    return zeros(type.with_dtype(BOOL)) if tangent is None else tangent.mask


def moved_together(
    function: Callable[..., Value], tangents: Sequence[Tangent | None], primals: Values
) -> Tangent:
    """`Tangent.moved` for a function of several tensors."""
    pairs = [(tangent, primal.type) for tangent, primal in zip(tangents, primals, strict=True)]
    value = function(*(value_of(*pair) for pair in pairs))
    return Tangent.masked(value, function(*(mask_of(*pair) for pair in pairs)))
