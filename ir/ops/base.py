"""What every op defines: its types, its NumPy meaning, its syntax and its rules."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from zymase.ir.builder import current_builder
from zymase.ir.constants import compact
from zymase.ir.core import Function, Value
from zymase.ir.errors import IRError
from zymase.ir.index_maps import IndexMap
from zymase.ir.types import ELEMENT_NAMES, Array, Shape, TensorType

if TYPE_CHECKING:
    from zymase.ir.ops.tangent import Tangent

Tangents: TypeAlias = Sequence["Tangent | None"]
"""One entry for each operand or result. None is a symbolic zero."""

ALL, FIRST, SECOND, LAST = slice(None), slice(1), slice(1, 2), slice(-1, None)
"""Groups of operands, for `Op.linear`."""

FOLD_LIMIT = 4096
"""Folding may make a constant of this many elements, or one no larger than its operands."""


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
    linear: ClassVar[tuple[slice, ...]] = ()
    """The groups of operands that the op is linear in, while the other operands stay fixed."""

    def emit(self, *operands: Value) -> tuple[Value, ...]:
        return current_builder().emit(self, operands)

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        """Raises `IRError` for operands that do not fit."""
        raise NotImplementedError

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise IRError(f"{self.name}: {problem}")

    def linear_operands(self, varied: Sequence[bool]) -> range:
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

    def decompose(self, *operands: Value) -> Sequence[Value] | None:
        """The same results from simpler ops, for an op that is differentiated that way."""
        return None

    def forward(
        self, tangents: Tangents, operands: Sequence[Value], results: Sequence[Value]
    ) -> Tangents:
        """The tangents of the results. At least one operand has a tangent."""
        raise IRError(f"{self.name} has no forward derivative")

    def reverse(
        self,
        cotangents: Tangents,
        wanted: Sequence[bool],
        operands: Sequence[Value],
        results: Sequence[Value],
    ) -> Tangents:
        """The cotangents of the `wanted` operands. At least one result has a cotangent."""
        raise IRError(f"{self.name} has no reverse derivative")

    def vectorize(
        self, size: int, batched: Sequence[bool], operands: Sequence[Value]
    ) -> Sequence[Value]:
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

    def attributes(self, symbol: Callable[[Function], str] = lambda f: f.name) -> list[str]:
        """The fields in MLIR. Saved text holds their names, so those must not change."""
        fields = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return [
            f"{name} = @{symbol(x)}" if isinstance(x, Function) else f"{name} = {attribute(x)}"
            for name, x in fields
        ]


@dataclass(frozen=True)
class SingleOp(Op):
    """An op with one result `y`. Its methods take the operands one by one."""

    def __call__(self, *operands: Value) -> Value:
        return current_builder().emit(self, operands)[0]

    def infer(self, *types: Any, **_: Any) -> TensorType:
        raise NotImplementedError

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        raise NotImplementedError

    def jvp(self, *arguments: Any, **_: Any) -> Tangent | None:
        """`(tangents, y, *operands)` to the tangent of `y`."""
        raise IRError(f"{self.name} has no forward derivative")

    def vjp(self, *arguments: Any, **_: Any) -> Tangent | None:
        """`(index, cotangent, y, *operands)` to the cotangent of operand `index`."""
        raise IRError(f"{self.name} has no reverse derivative")

    def batch(self, *operands: Any, **_: Any) -> Value:
        """The op over a leading axis that all operands have."""
        raise IRError(f"{self.name} cannot be batched")

    def resized(self, axis: int, shape: Shape) -> Self:
        """The op for a result of `shape`, when its operands are cut to match along `axis`."""
        return self

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return (self.infer(*types),)

    def run(self, *arrays: Array) -> Sequence[Any]:
        return (self.evaluate(*arrays),)

    def forward(
        self, tangents: Tangents, operands: Sequence[Value], results: Sequence[Value]
    ) -> Tangents:
        return (self.jvp(tangents, results[0], *operands),)

    def reverse(
        self,
        cotangents: Tangents,
        wanted: Sequence[bool],
        operands: Sequence[Value],
        results: Sequence[Value],
    ) -> Tangents:
        return [
            self.vjp(index, cotangents[0], results[0], *operands) if needed else None
            for index, needed in enumerate(wanted)
        ]

    def vectorize(
        self, size: int, batched: Sequence[bool], operands: Sequence[Value]
    ) -> Sequence[Value]:
        return (self.batch(*all_batched(size, batched, operands)),)


def all_batched(size: int, batched: Iterable[bool], operands: Iterable[Value]) -> list[Value]:
    """Repeat the operands that lack the batch axis along it."""
    from zymase.ir.ops.shape import repeated  # Broadcasting is itself an op.

    return [x if flag else repeated(x, size) for x, flag in zip(operands, batched, strict=True)]


@dataclass(frozen=True)
class Signature:
    operands: tuple[TensorType, ...]
    results: tuple[TensorType, ...]

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results))
        wrapped = results if len(self.results) == 1 else f"({results})"
        return f"({', '.join(map(str, self.operands))}) -> {wrapped}"


def int_list(numbers: Iterable[int]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def quoted(text: str) -> str:
    """An MLIR string literal."""
    plain = set(range(32, 127)) - set(b'"\\')
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in data) + '"'


def number_literal(x: Any) -> str:
    """A NumPy scalar, exactly."""
    if x.dtype.kind == "b":
        return "true" if x else "false"
    if x.dtype.kind == "c":
        return f"({number_literal(x.real)},{number_literal(x.imag)})"
    if x.dtype.kind != "f":
        return str(x)
    if not np.isfinite(x):
        return f"0x{x.view(f'u{x.itemsize}'):X}"
    if x == 0 or 1e-4 <= abs(float(x)) < 1e16:
        return np.format_float_positional(x, trim="0")
    return np.format_float_scientific(x, trim="0")


def attribute(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int() | np.integer():
            return f"{value} : i64"
        case float():
            return f"{number_literal(np.float64(value))} : f64"
        case None:
            return "unit"
        case np.dtype():
            return ELEMENT_NAMES[value]
        case TensorType():
            return str(value)
        case tuple() if all(type(item) is int for item in value):
            return f"array<i64{': ' if value else ''}{', '.join(map(str, value))}>"
        case tuple():
            return f"[{', '.join(map(attribute, value))}]"
        case _ if callable(value) and type(value).__str__ is object.__str__:
            return quoted(getattr(value, "__name__", type(value).__name__))
        case _:
            return quoted(str(value))
