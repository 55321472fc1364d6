"""Sparse Jacobians and Hessians: a pattern from the IR, a colouring, and one compressed sweep."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Array, Value, ops, types_of
from zymase.ir.analysis.parts import picked
from zymase.ir.analysis.sparsity.colouring import (
    Compression,
    compress,
    compress_symmetric,
    long_rows,
)
from zymase.ir.analysis.sparsity.dependence import pattern_of
from zymase.ir.analysis.sparsity.sets import Pattern
from zymase.ir.autodiff.plan.modes import has_own_rules
from zymase.ir.builder import build
from zymase.ir.pipeline import optimized_sweep
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import from_constant
from zymase.tracer.derivatives.gradients import Argnums, Selected, as_float, checked_argnums, grad
from zymase.tracer.derivatives.linearization import bad_activity
from zymase.tracer.equations.structure import structural
from zymase.tracer.jit.compiled import transformed
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import Wrapper, recorded
from zymase.tracer.state.trace import within_compile


class _Entries(NamedTuple):
    compressed: Value
    places: Array
    """Where in that each entry stands."""


class _Oriented:
    """The Jacobian as one mode sees it: in reverse mode, transposed."""

    def __init__(self, call: Selected, forward: bool, known: Sequence[Array | None]) -> None:
        inputs = {n: call.inputs[n].type for n in call.active}
        outputs = dict(enumerate(call.result_types))
        seeded, wanted = (inputs, outputs) if forward else (outputs, inputs)
        signature, count = call.signature.quiet(), len(call.operands)

        def body(*xs: Value) -> list[Value]:
            seeds = dict(zip(seeded, xs[count:], strict=True))
            _, derived = signature.apply(forward, xs[:count], seeds, wanted)
            dtype = np.result_type(*(x.dtype for x in (*inputs.values(), *outputs.values())))
            flat = [ops.convert(ops.reshape(x, [x.size]), dtype) for x in derived.values()]
            return [ops.concatenate(flat)]

        takes = [False] * count + [True] * len(seeded)
        function = build(body, [*types_of(call.operands), *seeded.values()])
        self._forward, self._operands = forward, call.operands
        self._sweep = optimized_sweep(function, takes)
        self._known = [*known, *[None] * len(seeded)]

    def pattern(self) -> Pattern:
        """That of the Jacobian itself."""
        own = pattern_of(self._sweep.function, self._sweep.takes, self._known)
        return own if self._forward else own.transposed()

    def entries(self, pattern: Pattern, wanted: Pattern | None = None) -> _Entries:
        rows, columns, _ = wanted or pattern
        if self._forward:
            return self.run(compress(pattern, rows, columns))
        return self.run(compress(pattern.transposed(), columns, rows))

    def run(self, plan: Compression) -> _Entries:
        return _Entries(self._sweep.run(self._operands, plan.colours)[0], plan.places)


def _longest(lines: Array) -> int:
    return int(np.bincount(lines, minlength=1).max())


def _entries(call: Selected, symmetric: bool) -> tuple[Pattern, _Entries]:
    types = [*call.result_types, *(call.inputs[n].type for n in call.active)]
    if not call.result_types or any(type.dtype.kind != "f" for type in types):
        raise bad_activity(
            "a sparse derivative needs real floats in and out. For complex ones, "
            "pass and return the real and imaginary parts, or use jacobian"
        )
    call.run()
    known = list(map(structural, call.operands))
    # A user's rules need not be symmetric, and reverse mode is the one that all of them have.
    has_rules = has_own_rules(call.signature.function)
    first = _Oriented(call, symmetric or not has_rules, known)
    pattern = first.pattern()
    if symmetric and not has_rules and pattern.is_symmetric:
        return pattern, first.run(compress_symmetric(pattern))
    if symmetric or has_rules:
        return pattern, first.entries(pattern)
    in_reverse = long_rows(pattern)[pattern.rows]
    parts = pattern.where(~in_reverse), pattern.where(in_reverse)
    directions = _longest(parts[0].rows) + _longest(parts[1].columns) + in_reverse.any()
    if _longest(pattern.columns) < directions:
        return pattern, _Oriented(call, False, known).entries(pattern)
    ahead = first.entries(pattern, parts[0])
    if not in_reverse.any():
        return pattern, ahead
    back = _Oriented(call, False, known).entries(pattern, parts[1])
    places = np.empty(len(in_reverse), INDEX)
    places[~in_reverse], places[in_reverse] = ahead.places, ahead.compressed.size + back.places
    both = [ops.reshape(x, [x.size]) for x in (ahead.compressed, back.compressed)]
    return pattern, _Entries(ops.concatenate(both), places)


def _blocks(call: Selected, symmetric: bool) -> list[list[Any]]:
    """A matrix for each argument, and for a Hessian a row of them for each argument."""
    (rows, columns, shape), (compressed, places) = _entries(call, symmetric)

    def spans(sizes: Sequence[int]) -> list[tuple[int, int]]:
        return list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))

    def block(top: int, bottom: int, left: int, right: int) -> Any:
        inside = (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)
        # SciPy takes a while to import.
        from zymase.tracer.library.scipy.sparse.construction import compressed_rows

        data = TracedArray(picked(compressed, places[inside]))
        return compressed_rows(
            rows[inside] - top, columns[inside] - left, (bottom - top, right - left), data
        )

    across = spans([sum(x.size for x in each.leaves if x.type.inexact) for each in call.arguments])
    return [[block(*a, *b) for b in across] for a in (across if symmetric else spans(shape[:1]))]


def _jacobian(f: Any, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    call = Selected(f, argnums, args, kwargs, lambda returned: [as_float(returned)])
    return call.like_argnums(_blocks(call, symmetric=False)[0])


def _hessian(f: Any, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    def floats(gradient: Any) -> list[Any]:
        return [[leaf for leaf in tree.flatten(gradient)[1] if leaf.dtype.kind in "fc"]]

    call = Selected(grad(f, argnums), argnums, args, kwargs, floats)
    return call.like_argnums([call.like_argnums(row) for row in _blocks(call, symmetric=True)])


@dataclass(frozen=True, repr=False)
class _Indices:
    """An argument of integers or booleans. It may shape the pattern, so it selects the trace."""

    contents: bytes
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def wrap(x: Any) -> Any:
        is_index = type(x) is np.ndarray and x.dtype.kind in "biu"
        return _Indices(x.tobytes(), x.dtype, x.shape) if is_index else x

    @staticmethod
    def unwrap(x: Any) -> Any:
        if not isinstance(x, _Indices):
            return x
        array = from_constant(np.frombuffer(x.contents, x.dtype).reshape(x.shape))
        array.writeable = False
        return array


def _sparse(f: Any, derivative: Any, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    named = {name: _Indices.unwrap(x) for name, x in kwargs.items()}
    return derivative(f, argnums, list(map(_Indices.unwrap, args)), named)


def _entry_point(f: Any, derivative: Any, argnums: int | Sequence[int]) -> Any:
    compiled = transformed(_sparse, f, derivative, checked_argnums(argnums))

    @functools.wraps(compiled)
    def sparse(*args: Any, **kwargs: Any) -> Any:
        if within_compile():
            return compiled(*args, **kwargs)
        named = {name: _Indices.wrap(x) for name, x in kwargs.items()}
        return compiled(*map(_Indices.wrap, args), **named)

    vars(sparse)["__wrapped__"] = f
    return Wrapper(sparse)


@recorded
def sparse_jacobian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Any:
    """The Jacobian as a `scipy.sparse.csr_array` of shape `(out.size, in.size)`.

    It stores every entry that the program can make nonzero, so the pattern does not change from
    point to point. The arrays of a container count on from each other.
    """
    return _entry_point(f, _jacobian, argnums)


@recorded
def sparse_hessian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Any:
    """The Hessian of a real scalar function, as `sparse_jacobian` gives a Jacobian."""
    return _entry_point(f, _hessian, argnums)
