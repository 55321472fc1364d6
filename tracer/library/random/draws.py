"""Emitting a draw from a generator, and advancing the array that holds its state."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import Array, Location, Shape, TensorType, Value, ops
from zymase.ir.ops.host import TICKET, claim, raise_unless_zero
from zymase.ir.ops.random import Draw
from zymase.tracer.arrays import conversion, host
from zymase.tracer.arrays.array import Kind, TracedArray, as_kind
from zymase.tracer.arrays.constants import from_constant
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.objects import tree
from zymase.tracer.objects.generators import Family, family_of, words_of
from zymase.tracer.state.checks import check, is_handled
from zymase.tracer.state.rehearsal import rehearsal
from zymase.tracer.state.trace import current_region
from zymase.tracer.user_code import located, refusal, user_location


@dataclass(frozen=True)
class _Method:
    """A call of a generator's method, as a function from one state to the next and the sample."""

    family: Family
    name: str
    structure: tree.Structure
    kinds: tuple[Kind, ...]

    def __call__(self, words: Array, *data: Array) -> tuple[Array, Any]:
        arguments, options = tree.rebuild(self.structure, list(map(as_kind, data, self.kinds)))
        with self.family.borrowed(words) as source:
            sample = getattr(source, self.name)(*arguments, **options)
            if sample is None:
                sample = arguments[0] if self.name == "shuffle" else 0.0
            return words_of(source), sample


def _method(source: Any, name: str, arguments: Any, options: Any) -> tuple[_Method, list[Value]]:
    flat = tree.Flat()
    structure = flat.add((tuple(arguments), options))
    leaves = list(map(conversion.asarray, flat.leaves))
    method = _Method(family_of(source), name, structure, tuple(x.kind for x in leaves))
    return method, [x.value for x in leaves]


def _checked(op: Draw, words: Value, parameters: Sequence[Value]) -> list[Value]:
    words, sample, _, ticket = op.emit(words, *parameters)
    return [words, sample, ticket]


def _finish(state: TracedArray, results: Sequence[Value], kind: Kind) -> Any:
    words, sample, ticket = results
    if is_handled(ValueError):
        check(ticket.eq(0), ValueError, "a parameter of the distribution is not valid")
    elif ticket.splat != 0:
        raise_unless_zero(ticket, functools.partial(_claimed, user_location()))
    state.write(words)
    return TracedArray(sample, kind)


def _claimed(location: Location | None, ticket: int) -> BaseException:
    return located(claim(ticket), location)


def _example(method: _Method, words: Array, parameters: Sequence[Value]) -> Any:
    """A sample like those that the call will give. Ones are valid for most parameters."""
    try:
        known = (np.ones(*x.type) if x.constant is None else x.constant for x in parameters)
        with warnings.catch_warnings(action="ignore"):
            return method(words, *known)[1]
    except ValueError:
        if all(x.constant is not None for x in parameters):
            raise
    is_known = all(rehearsal().origin(x).is_known for x in parameters)
    if not (is_known and rehearsal().can_reach(current_region())):
        raise refusal(f"the shape of what {method.name} gives is not known. Draw before this")
    rehearsal().catch_up()
    return method(words, *map(rehearsal().value, parameters))[1]


def by_method(source: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    """`source.name(*arguments, **options)`, which Python computes each time."""
    state = current_inputs().state_of(source)
    method, parameters = _method(source, name, arguments, options)
    example = _example(method, words_of(source), parameters)
    if np.asarray(example).dtype.kind not in "biufc":
        return host.call(getattr(type(source), name), (source, *arguments), options)
    model = from_constant(example)
    op = Draw(method, model.type, name)
    return _finish(state, _checked(op, state.value, parameters), model.kind)


def by_sampler(
    source: Any,
    name: str,
    sampler: str,
    size: Any = None,
    parameters: Sequence[Value] = (),
    is_valid: Callable[..., Value] | None = None,
    dtype: type = float,
) -> Any:
    """`source.name(*parameters, size)`. A kernel calls `sampler` if the parameters `is_valid`."""
    state, shape = current_inputs().state_of(source), shape_of(size, *parameters)
    kind = Kind.WEAK if size is None and not shape else Kind.ARRAY
    spread = [ops.broadcast_to(x, shape) if x.ndim else x for x in parameters]
    given = [TracedArray(x, Kind.ARRAY if x.ndim else Kind.WEAK) for x in spread]
    method, _ = _method(source, name, given, {} if kind is Kind.WEAK else {"size": shape})
    slow, words = Draw(method, TensorType(shape, np.dtype(dtype)), name), state.value
    quick = dataclasses.replace(slow, bits=method.family.bits, sampler=sampler)

    def quickly() -> list[Value]:
        return [*quick.emit(words, *spread)[:2], ops.zeros(TICKET)]

    valid = ops.constant(True)
    if is_valid:
        common = np.broadcast_shapes(*(x.shape for x in parameters))
        valid = ops.reduce(
            ops.ReduceAnd, is_valid(*(ops.broadcast_to(x, common) for x in parameters))
        )
    slowly = functools.partial(_checked, slow, words, spread)
    if valid.constant is None and dtype is int and any(x.type.inexact for x in spread):
        # Inside a branch that gives only integers, no derivative would come upon the op.
        safe = (ops.select(valid, x, 1) for x in spread)
        drawn = [*quick.emit(words, *safe)[:2], ops.zeros(TICKET)]
        return _finish(state, ops.branch(valid, drawn.copy, slowly), kind)
    if valid.constant is None:
        return _finish(state, ops.branch(valid, quickly, slowly), kind)
    return _finish(state, (quickly() if valid.constant else slowly()), kind)


def shape_of(size: Any, *parameters: Any) -> Shape:
    shapes = [x.shape for x in parameters]
    if size is None:
        return np.broadcast_shapes(*shapes)
    shape = conversion.integers(size, "the size of a draw")
    if np.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shapes {shapes} cannot be broadcast to the size {shape}")
    return shape
