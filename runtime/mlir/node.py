"""One MLIR op as its importer sees it, and the table of importers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from zymase.ir import Function, IRError, TensorType, Value, Values
from zymase.ir.builder import Closure, closure
from zymase.runtime.mlir.values import Symbol, plain, tensor_type

Importer: TypeAlias = Callable[..., Any]
"""`(node, *operands)` to the result, or to a sequence of results. It emits our ops."""
F = TypeVar("F", bound=Importer)

IMPORTERS: dict[str, Importer] = {}
"""By the name of the op. A custom call goes by its target, as in `@lapack_dpotrf_ffi`."""


def imports(*names: str) -> Callable[[F], F]:
    def register(importer: F) -> F:
        IMPORTERS.update(dict.fromkeys(names, importer))
        return importer

    return register


class Reader(Protocol):
    """What a node asks of the reader of its module."""

    values: dict[Any, Any]

    def region(self, region: Any, arguments: Values) -> list[Value]: ...

    def function(self, name: str) -> Function: ...


class Node:
    """`node[name]` is an attribute."""

    def __init__(self, reader: Reader, operation: Any) -> None:
        self._reader = reader
        self.operation = operation
        self.name: str = operation.name
        self.attributes = operation.attributes
        if self.name == "stablehlo.custom_call":
            self.name = f"@{self['call_target_name']}"

    @property
    def types(self) -> list[TensorType]:
        return [tensor_type(result.type) for result in self.operation.results]

    @property
    def type(self) -> TensorType:
        return self.types[0]

    def __contains__(self, name: str) -> bool:
        return name in self.attributes

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise IRError(f"{self.name} needs the attribute `{name}`")
        return plain(self.attributes[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def is_used(self, result: int) -> bool:
        return any(True for _ in self.operation.results[result].uses)

    def neighbour(self, operation: Any) -> Node:
        return Node(self._reader, operation.operation)

    def value(self, source: Any) -> Value:
        """What an MLIR value that is in scope was read as."""
        value: Value = self._reader.values[source]
        return value

    def region(self, number: int = 0) -> Closure:
        region = self.operation.regions[number]
        types = [tensor_type(x.type) for x in region.blocks[0].arguments]
        return closure(lambda *arguments: self._reader.region(region, arguments), types)

    def callee(self, attribute: str) -> Function:
        if not isinstance(name := self[attribute], Symbol):
            raise IRError(f"`{attribute}` of {self.name} must name a function, as in @f")
        return self._reader.function(name)
