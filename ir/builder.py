"""Building functions. Calling an op emits it into the builder that is current in this thread."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from zymase.ir import (
    Binding,
    Function,
    Instruction,
    IRError,
    Location,
    Op,
    TensorType,
    Value,
    Values,
)
from zymase.ir.constants import constant
from zymase.ir.core import Scope, current_scope, scope


def current_builder() -> Builder:
    return cast("Builder", current_scope())


class Closure(NamedTuple):
    """A function whose last parameters stand for the outer values in `captured`."""

    function: Function
    captured: tuple[Value, ...]


class Builder(Scope):
    """Collects instructions, folding constants and sharing repeated ops as they come.

    A value from outside is captured: it becomes an extra parameter, which keeps regions closed.
    """

    latest: ClassVar[list[Location | None]] = [None]
    """The line of the last op that any thread has emitted, for reports of progress."""

    def __init__(self) -> None:
        outer = scope.get()
        self.location: Location | None = outer.locate() if isinstance(outer, Builder) else None
        self.open = True
        self.sources = {}
        self._parameters: list[Value] = []
        self._instructions: list[Instruction] = []
        self._captures: dict[Value, Value] = {}
        self._emitted: dict[object, tuple[Value, ...]] = {}

    def __enter__(self) -> Self:
        self._token = scope.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.reset(self._token)
        self.open = False
        del self._token
        # Values point here, and must not keep the whole function alive.
        self._parameters, self._instructions = [], []
        self._captures, self._emitted, self.sources = {}, {}, {}

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """Emit into this builder again, while one that was opened after it is still open."""
        token = scope.set(self)
        try:
            yield
        finally:
            scope.reset(token)

    def locate(self) -> Location | None:
        return self.location

    @property
    def instructions(self) -> Sequence[Instruction]:
        """Those that have been emitted so far."""
        return self._instructions

    def parameter(self, type: TensorType, binding: Binding = Binding.RUN_TIME) -> Value:
        value = Value(type, self, binding)
        self._parameters.append(value)
        return value

    def parameters(self, types: Iterable[TensorType]) -> list[Value]:
        return [self.parameter(type) for type in types]

    def local(self, value: Value) -> Value:
        """`value` as this function sees it."""
        if value.builder is self or value.constant is not None:
            return value
        inner = self._captures.get(value)
        if inner is None:
            inner = self._captures[value] = Value(value.type, self, value.binding)
            self.sources[inner] = value
        return inner

    def emit(self, op: Op, operands: Values) -> tuple[Value, ...]:
        key = (op, *operands)
        results = self._emitted.get(key)
        if results is not None:
            return results
        given = [operand.type for operand in operands]
        if any([x.dtype.kind == "V" for x in given]) and (results := op.widened(operands)):  # noqa: C419
            return results
        types = op.result_types(*given)
        results = _fold(op, operands, types)
        if results is not None:
            return results
        results = self.rewrite(op, operands)
        if results is None:
            results = self._append(op, operands, types)
        if not op.is_ordered:
            self._emitted[key] = results
        return results

    def emitted(self, op: Op, operands: Values) -> tuple[Value, ...] | None:
        """The results of this op, if it is there already."""
        return self._emitted.get((op, *operands))

    def rewrite(self, op: Op, operands: Values) -> tuple[Value, ...] | None:
        """What to use in place of the op. A plain builder records it as it is."""
        return None

    def _append(self, op: Op, operands: Values, types: Sequence[TensorType]) -> tuple[Value, ...]:
        inputs = tuple([self.local(operand) for operand in operands])
        binding = Binding.RUN_TIME
        if op.evaluable:
            binding = max([operand.binding for operand in inputs], default=Binding.CONSTANT)
        results = tuple([Value(type, self, binding, op, inputs, n) for n, type in enumerate(types)])
        location = self.latest[0] = self.locate()
        self._instructions.append(Instruction(op, inputs, results, location))
        return results

    def close(self, results: Iterable[Value], name: str = "region") -> Closure:
        returned = [self.local(result) for result in results]
        parameters = [*self._parameters, *self._captures.values()]
        function = Function(parameters, self._instructions, returned, name)
        return Closure(function, tuple(self._captures))

    def finish(self, results: Iterable[Value], name: str = "region") -> Function:
        function, captured = self.close(results, name)
        if captured:
            raise IRError(f"@{name} uses {captured[0]}, which is defined outside it")
        return function


def _fold(op: Op, operands: Values, types: Sequence[TensorType]) -> tuple[Value, ...] | None:
    arrays = []
    for operand in operands:
        if operand.constant is None:
            return None
        arrays.append(operand.constant)
    with np.errstate(all="ignore"):
        folded = op.fold(arrays, types)
    if folded is None:
        return None
    return tuple([constant(data, type.dtype) for data, type in zip(folded, types, strict=True)])


def closure(body: Callable[..., Iterable[Value]], types: Iterable[TensorType] = ()) -> Closure:
    """Record `body`, which may use outer values."""
    with Builder() as builder:
        return builder.close(body(*builder.parameters(types)))


def build(
    body: Callable[..., Iterable[Value]], types: Iterable[TensorType], name: str = "region"
) -> Function:
    with Builder() as builder:
        return builder.finish(body(*builder.parameters(types)), name)


def share_captures(*closures: Closure) -> tuple[list[Function], tuple[Value, ...]]:
    """Give the regions of one op the same list of captured values."""
    captured = tuple(dict.fromkeys(value for each in closures for value in each.captured))
    functions = []
    for function, own in closures:
        split = len(function.parameters) - len(own)
        inner = dict(zip(own, function.parameters[split:], strict=True))
        rest = [inner[value] if value in inner else Value(value.type) for value in captured]
        functions.append(function.taking([*function.parameters[:split], *rest]))
    return functions, captured


class Environment(dict[Value, Value]):
    """Maps the values of a function to their counterparts. Constants stand for themselves."""

    def __missing__(self, value: Value) -> Value:
        if value.constant is None:
            raise IRError(f"{value} is used before it is defined")
        return value

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        self.update(zip(old, new, strict=True))

    def read(self, values: Iterable[Value]) -> list[Value]:
        return [self[value] for value in values]


Visitor = Callable[[Instruction, list[Value]], Sequence[Any] | None]


def inline(
    function: Function, arguments: Iterable[Value], visit: Visitor | None = None
) -> list[Value]:
    """Replay `function` into the current builder.

    `visit` sees each instruction with its new operands, and may return results to use instead.
    """
    builder = current_builder()
    outer = builder.location
    values = Environment()
    values.bind(function.parameters, arguments)
    for instruction in function.instructions:
        builder.location = instruction.location or outer
        operands = values.read(instruction.operands)
        results = visit(instruction, operands) if visit else None
        if results is None:
            results = builder.emit(instruction.op, operands)
        values.bind(instruction.results, results)
    builder.location = outer
    return values.read(function.results)


def replay(
    function: Function, visit: Visitor | None = None, builder: Builder | None = None
) -> Function:
    """A new function made by replaying `function`, as `inline` does."""
    with builder or Builder() as target:
        parameters = target.parameters(function.parameter_types)
        return target.finish(inline(function, parameters, visit), function.name)


def replay_nested(
    function: Function, applies: Callable[[Function], bool], visit: Visitor
) -> Function:
    """Replay `function` and the regions of the ops that `visit` leaves, at any depth.

    A function that `applies` rejects is kept as it is. One that is called often is replayed once.
    """
    done: dict[int, Function] = {}

    def nested(region: Function) -> Function:
        if id(region) not in done:
            done[id(region)] = replay(region, step) if applies(region) else region
        return done[id(region)]

    def step(instruction: Instruction, operands: list[Value]) -> Sequence[Any] | None:
        results = visit(instruction, operands)
        if results is None and instruction.op.regions:
            return instruction.op.map_regions(nested).emit(*operands)
        return results

    return nested(function)
