"""Modes, and the annotations that say what part each argument plays in a derivative."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray, is_traced
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.derivatives.closures import OpenClosure, is_closure
from zymase.tracer.derivatives.linearization import bad_activity
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Walked
from zymase.tracer.state.trace import within_compile


@dataclass(frozen=True)
class Mode:
    forward: bool
    with_primal: bool = False
    strong_zero: bool = False

    def __repr__(self) -> str:
        name = ("Forward" if self.forward else "Reverse") + "WithPrimal" * self.with_primal
        return f"set_strong_zero({name})" if self.strong_zero else name


Forward = Mode(forward=True)
ForwardWithPrimal = Mode(forward=True, with_primal=True)
Reverse = Mode(forward=False)
ReverseWithPrimal = Mode(forward=False, with_primal=True)


def require_mode(mode: object) -> None:
    if not isinstance(mode, Mode):
        raise bad_activity(f"the mode must be zymase's Forward or Reverse, not {mode!r}")


def set_strong_zero(mode: Mode) -> Mode:
    """`mode`, in which a zero seed gives zero even where the derivative is infinite or NaN."""
    require_mode(mode)
    return replace(mode, strong_zero=True)


@dataclass(eq=False)
class Annotation(Walked):
    x: Any


class Const(Annotation):
    """An argument that is not differentiated. A derivative still flows through writes to it."""


class Active(Annotation):
    """In reverse mode, an argument whose gradient is returned."""


@dataclass(eq=False)
class Duplicated(Annotation):
    """An argument with a shadow: its tangent forward, and in reverse the sum of its gradients."""

    dx: Any


class DuplicatedNoNeed(Duplicated):
    """`Duplicated`, where the caller will not read what the function leaves in `x`."""


@dataclass(eq=False)
class BatchDuplicated(Annotation):
    """An argument with a tuple of shadows, all of which go through one call."""

    dxs: Sequence[Any]


class BatchDuplicatedNoNeed(BatchDuplicated):
    """`BatchDuplicated`, where the caller will not read what the function leaves in `x`."""


@dataclass(eq=False)
class StackedBatchDuplicated(Annotation):
    """An argument whose shadows are stacked along a leading axis."""

    dxs: Any


class StackedBatchDuplicatedNoNeed(StackedBatchDuplicated):
    """`StackedBatchDuplicated`, where the caller will not read what the function leaves in `x`."""


NO_NEED = (DuplicatedNoNeed, BatchDuplicatedNoNeed, StackedBatchDuplicatedNoNeed)


def make_zero(x: Any) -> Any:
    """A new tree shaped like `x`, with zeros for its arrays and floats. `x` may be a closure."""

    def zero(leaf: Any) -> Any:
        if within_compile() and (is_traced(leaf) or isinstance(leaf, np.ndarray)):
            return TracedArray(ops.zeros(asarray(leaf).type), asarray(leaf).kind)
        if isinstance(leaf, ConcreteArray):
            return leaf.zeros()
        scalar = is_weak(leaf) or isinstance(leaf, np.generic)
        return type(leaf)(0) if scalar else np.zeros(leaf.shape, leaf.dtype)

    if is_closure(x):
        return tree.map_leaves(zero, OpenClosure(x)).closed()
    return tree.map_leaves(zero, x)


def onehot(x: Any) -> tuple[Any, ...]:
    """For each element of `x` in turn, an array like `x` that is one there and zero elsewhere."""
    shape = np.shape(x)
    dtype = (asarray(x) if within_compile() else np.asarray(x)).dtype
    size = int(np.prod(shape))
    rows = (np.eye(1, size, n, dtype).reshape(shape) for n in range(size))
    return tuple(row if shape else row[()] for row in rows)


def ignore_derivatives(x: Any) -> Any:
    """`x`, as a constant to derivatives of every order."""

    def ignored(leaf: Any) -> Any:
        if not is_traced(leaf):
            return leaf
        return TracedArray(ops.IgnoreDerivatives()(asarray(leaf).value), asarray(leaf).kind)

    return tree.map_leaves(ignored, x) if within_compile() else x
