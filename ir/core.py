"""Values, ops, instructions and functions: immutable SSA with closed regions."""

from __future__ import annotations

import dataclasses
import enum
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from types import UnionType
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias, dataclass_transform

from zymase.ir.errors import IRError
from zymase.ir.index_maps import IndexMap
from zymase.ir.syntax import Signature, attribute
from zymase.ir.types import Array, DType, Shape, TensorType, compact

Operand: TypeAlias = "Value | complex"
"""A value, or a Python number that stands for a constant of the other operand's type."""


Values: TypeAlias = Sequence["Value"]
Flags: TypeAlias = Sequence[bool]
"""One flag for each operand, parameter or result."""

FOLD_LIMIT = 4096
"""Folding may make a constant of this many elements, or one no larger than its operands."""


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


class Scope:
    """A function under construction, as its values and ops see it. `Builder` implements it."""

    open: bool
    sources: dict[Value, Value]
    """The value to take another's contents from: for a captured parameter, the outer one."""

    def emit(self, op: Op, operands: Values) -> tuple[Value, ...]:
        raise NotImplementedError


scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope:
    found = scope.get()
    if found is None:
        raise IRError("an op was called while no function was being built")
    return found


class _Unary(Protocol):
    def __call__(self) -> Value: ...


class _Binary(Protocol):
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
        builder: Scope | None = None,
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

    # `ops/operators.py` defines these.
    __neg__: _Unary
    __invert__: _Unary
    __add__: _Binary
    __radd__: _Binary
    __sub__: _Binary
    __rsub__: _Binary
    __mul__: _Binary
    __rmul__: _Binary
    __truediv__: _Binary
    __rtruediv__: _Binary
    __and__: _Binary
    __or__: _Binary
    __xor__: _Binary
    __lt__: _Binary
    __le__: _Binary
    __gt__: _Binary
    __ge__: _Binary
    eq: _Binary
    ne: _Binary


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
@dataclass(frozen=True)
class Op:
    """An operation and its attributes. Most ops have one result and derive from `SingleOp`."""

    name: ClassVar[str]
    differentiable: ClassVar[bool] = True
    """False if the results are constant to every derivative."""
    cheap: ClassVar[bool] = True
    """Whether reverse mode should recompute the results and not store them."""
    trivial: ClassVar[bool] = False
    """Whether an element costs about one machine instruction, and so less than storing it."""
    needs_python: ClassVar[bool] = False
    """Whether it holds a Python function, and so cannot be exported."""
    linear: ClassVar[tuple[slice, ...]] = ()
    """The groups of operands that the op is linear in, while the other operands stay fixed."""

    def __init_subclass__(cls) -> None:
        """Every op is a frozen dataclass, so ops with equal attributes are equal."""
        dataclass(frozen=True)(cls)

    def emit(self, *operands: Value) -> tuple[Value, ...]:
        return current_scope().emit(self, operands)

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        """Raises `IRError` for operands that do not fit."""
        raise NotImplementedError

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise IRError(f"{self.name}: {problem}")

    def widened(self, operands: Values) -> tuple[Value, ...] | None:
        """The results for `bfloat16` operands, by way of float32. None if the op takes those."""
        return None

    def linear_operands(self, varied: Flags) -> range:
        """The `linear` group that holds all the `varied` operands. Empty if there is none."""
        for group in self.linear:
            if sum(varied[group]) == sum(varied):
                return range(len(varied))[group]
        return range(0)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap | None:
        """Which elements each element of the one result `y` depends on. None means any."""
        return None

    # Structure and effects

    @property
    def regions(self) -> tuple[Function, ...]:
        return ()

    def with_regions(self, *regions: Function) -> Self:
        return self

    def map_regions(self, change: Callable[[Function], Function]) -> Self:
        return self.with_regions(*map(change, self.regions))

    @property
    def has_effects(self) -> bool:
        """Whether the op must run even if nothing reads its results."""
        return False

    @property
    def is_ordered(self) -> bool:
        """Whether running the op twice, or out of turn, can be told from running it once."""
        return False

    # Meaning

    @property
    def evaluable(self) -> bool:
        return True

    def run(self, *arrays: Array) -> Sequence[Any]:
        """The results, computed by NumPy."""
        raise NotImplementedError

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        """The results for constant operands, where they are worth having as constants."""
        if not self.evaluable:
            return None
        room = FOLD_LIMIT + sum(compact(array).size for array in arrays)
        if sum(type.size for type in types) > room or any(array.size > room for array in arrays):
            return None
        return self.run(*arrays)

    # Rules

    def decompose(self, *operands: Value) -> Values | None:
        """The same results from simpler ops, for an op that is differentiated that way."""
        return None

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        """The results with a leading axis of `size`, which the `batched` operands have."""
        raise IRError(f"{self.name} cannot be batched")

    # Text

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        """The MLIR after `%result = `. Ops that StableHLO lacks print as custom calls."""
        return self.custom_call(operands, signature, self.attributes())

    def custom_call(self, operands: Sequence[str], signature: Signature, fields: list[str]) -> str:
        attributes = ", ".join(fields + ["has_side_effect = true"] * self.has_effects)
        suffix = f" {{{attributes}}}" if attributes else ""
        return f"stablehlo.custom_call @{self.name}({', '.join(operands)}){suffix} : {signature}"

    def attributes(self, symbol: Callable[[Function], str] = attrgetter("name")) -> list[str]:
        """The fields in MLIR. Saved text holds their names, so those must not change."""
        printed = (each for each in dataclasses.fields(self) if each.metadata.get("printed", True))
        fields = ((field.name, getattr(self, field.name)) for field in printed)
        return [
            f"{name} = @{symbol(x)}" if isinstance(x, Function) else f"{name} = {attribute(x)}"
            for name, x in fields
        ]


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
        """Every instruction, nested ones included. A function's callees come once each."""
        seen: set[int] = set()
        for instruction in self.instructions:
            yield instruction
            for region in instruction.op.regions:
                if id(region) not in seen:
                    seen.add(id(region))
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
