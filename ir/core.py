"""Values, instructions and functions: immutable SSA with closed regions."""

from __future__ import annotations

import enum
import functools
import threading
import weakref
from collections.abc import Iterable, Iterator
from types import ModuleType, UnionType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from zymase.ir.types import Array, DType, Shape, TensorType

if TYPE_CHECKING:
    from zymase.ir.builder import Builder
    from zymase.ir.ops.base import Op

Operand: TypeAlias = "Value | complex"
"""A value, or a Python number that stands for a constant of the other operand's type."""


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Binding(enum.IntEnum):
    """How early a value's contents can be had. A result binds as late as its latest operand."""

    CONSTANT = 0
    """It follows from constants."""
    ON_DEMAND = 1
    """It follows from inputs that the program may be specialised on."""
    RUN_TIME = 2


@functools.cache
def _ops() -> ModuleType:
    from zymase.ir import ops  # The ops are written in terms of values.

    return ops


def _operator(name: str, *attributes: str, reflected: bool = False) -> Any:
    def method(self: Value, other: Operand) -> Any:
        if not isinstance(other, Value):
            other = _ops().full(self.type, other)
        op = getattr(_ops(), name)(*attributes)
        return op(other, self) if reflected else op(self, other)

    return method


if TYPE_CHECKING:

    class _Binary:
        def __call__(self, other: Operand, /) -> Value: ...


class Value:
    """A parameter, a constant, or one result of an instruction.

    Constants belong to no function and have their contents in `constant`. Operators emit the
    StableHLO op of the same meaning, so both sides have one type. `==` is identity.
    """

    __slots__ = ("type", "op", "operands", "index", "builder", "binding", "constant", "__weakref__")
    __match_args__ = ("op", "operands")
    __array_ufunc__ = None

    def __init__(
        self,
        type: TensorType,
        builder: Builder | None = None,
        binding: Binding = Binding.RUN_TIME,
        op: Op | None = None,
        operands: tuple[Value, ...] = (),
        index: int = 0,
    ) -> None:
        self.type = type
        self.builder = builder
        self.binding = binding
        self.op = op
        self.operands = operands
        self.index = index
        self.constant: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def splat(self) -> Any:
        """The one number that fills this constant, or None if it is anything else."""
        data = self.constant
        if data is None or not data.size or (data.size > 1 and any(data.strides)):
            return None
        return data.flat[0]

    def __repr__(self) -> str:
        origin = self.op.name if self.op else "parameter" if self.constant is None else "constant"
        return f"<{origin} : {self.type}>"

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth value")

    def __neg__(self) -> Value:
        result: Value = _ops().Negate()(self)
        return result

    def __invert__(self) -> Value:
        result: Value = _ops().Not()(self)
        return result

    __add__: _Binary = _operator("Add")
    __radd__: _Binary = _operator("Add", reflected=True)
    __sub__: _Binary = _operator("Subtract")
    __rsub__: _Binary = _operator("Subtract", reflected=True)
    __mul__: _Binary = _operator("Multiply")
    __rmul__: _Binary = _operator("Multiply", reflected=True)
    __truediv__: _Binary = _operator("Divide")
    __rtruediv__: _Binary = _operator("Divide", reflected=True)
    __and__: _Binary = _operator("And")
    __or__: _Binary = _operator("Or")
    __xor__: _Binary = _operator("Xor")
    __lt__: _Binary = _operator("Compare", "LT")
    __le__: _Binary = _operator("Compare", "LE")
    __gt__: _Binary = _operator("Compare", "GT")
    __ge__: _Binary = _operator("Compare", "GE")
    eq: _Binary = _operator("Compare", "EQ")
    ne: _Binary = _operator("Compare", "NE")


class Instruction(NamedTuple):
    op: Op
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    location: Location | None


class _Structure:
    """The one token shared by all living functions of the same structure."""


_structures: weakref.WeakValueDictionary[object, _Structure] = weakref.WeakValueDictionary()
_structures_lock = threading.RLock()


class Function:
    """A closed region. Functions that differ only in names and source lines are equal."""

    def __init__(
        self,
        parameters: Iterable[Value],
        instructions: Iterable[Instruction],
        results: Iterable[Value],
        name: str = "region",
    ) -> None:
        self.parameters = tuple(parameters)
        self.instructions = tuple(instructions)
        self.results = tuple(results)
        self.name = name
        self.memo: dict[object, Any] = {}
        """What analyses and passes have already worked out for this function."""

    @property
    def parameter_types(self) -> tuple[TensorType, ...]:
        return types_of(self.parameters)

    @property
    def result_types(self) -> tuple[TensorType, ...]:
        return types_of(self.results)

    def returning(self, results: Iterable[Value]) -> Function:
        return Function(self.parameters, self.instructions, results, self.name)

    def taking(self, parameters: Iterable[Value]) -> Function:
        return Function(parameters, self.instructions, self.results, self.name)

    def walk(self) -> Iterator[Instruction]:
        """Every instruction, those of nested regions and callees included."""
        for instruction in self.instructions:
            yield instruction
            for region in instruction.op.regions:
                yield from region.walk()

    def contains(self, kind: type | UnionType) -> bool:
        """Whether an op of this class occurs anywhere, nested regions included."""
        return any(issubclass(each, kind) for each in self._kinds)

    @functools.cached_property
    def _kinds(self) -> set[type]:
        kinds: set[type] = {type(each.op) for each in self.instructions}
        return kinds.union(*(x._kinds for each in self.instructions for x in each.op.regions))

    @functools.cached_property
    def has_effects(self) -> bool:
        return any(instruction.op.has_effects for instruction in self.instructions)

    @functools.cached_property
    def _structure(self) -> _Structure:
        numbers: dict[Value, object] = {value: n for n, value in enumerate(self.parameters)}
        key: list[object] = [self.parameter_types]
        for op, operands, results, _ in self.instructions:
            key.append((op, *[numbers.get(operand, operand) for operand in operands]))
            for result in results:
                numbers[result] = len(numbers)
        key.append(tuple(numbers.get(result, result) for result in self.results))
        with _structures_lock:
            return _structures.setdefault(tuple(key), _Structure())

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Function) and self._structure is other._structure
        )

    def __hash__(self) -> int:
        return id(self._structure)

    def __repr__(self) -> str:
        return f"<function @{self.name}, {len(self.instructions)} instructions>"


def types_of(values: Iterable[Value]) -> tuple[TensorType, ...]:
    return tuple([value.type for value in values])
