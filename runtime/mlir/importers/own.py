"""Ops that are read by name alone: the custom calls that we print, and elementwise ops.

Names in the text are only ever looked up in tables. Nothing is imported or run on their account.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import string
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from zymase.ir import IRError, Value, ZymaseError, errors, ops
from zymase.ir.ops.host import Callback, Raise
from zymase.ir.ops.random import Draw
from zymase.ir.ops.routine import Routine
from zymase.runtime.mlir.node import IMPORTERS, Importer, Node, imports

_ERRORS = {
    each.__name__: each
    for each in [*vars(builtins).values(), *vars(errors).values(), np.linalg.LinAlgError]
    if isinstance(each, type) and issubclass(each, Exception)
}


@functools.cache
def op_classes() -> list[type[ops.Op]]:
    def descendants(cls: type[ops.Op]) -> Iterator[type[ops.Op]]:
        for subclass in cls.__subclasses__():
            yield subclass
            yield from descendants(subclass)

    named = (cls for cls in descendants(ops.Op) if hasattr(cls, "name"))
    return [cls for cls in dict.fromkeys(named) if cls.__module__.startswith("zymase.")]


@functools.cache
def _by_name() -> dict[str, type[ops.Op]]:
    table = {}
    for cls in op_classes():
        if cls.name.startswith("zymase."):
            table[f"@{cls.name}"] = cls
        elif issubclass(cls, ops.Elementwise) and not dataclasses.fields(cls):
            table.setdefault(cls.name, cls)  # A subclass may print as its base does.
    return table


def can_read(name: str) -> bool:
    return name in IMPORTERS or name in _by_name()


def importer_of(name: str) -> Importer:
    if not can_read(name):
        what = f"the custom call {name}" if name.startswith("@") else f"the op '{name}'"
        raise IRError(f"{what} is unknown, or is not supported")
    return IMPORTERS.get(name, by_name)


def by_name(node: Node, *operands: Value) -> tuple[Value, ...]:
    cls = _by_name()[node.name]
    fields = {}
    for field in dataclasses.fields(cls):
        if field.name in node or field.default is dataclasses.MISSING:
            fields[field.name] = _field(node, field.name, str(field.type))
    op = cls(**fields)
    if isinstance(op, ops.Check):
        _require_plain_fields(op, len(operands) - 1)
    return op.emit(*operands)


@imports(f"@{Callback.name}")
def _callback(node: Node, condition: Value, *values: Value) -> tuple[Value, ...]:
    gives = tuple(y.with_shape(y.shape[condition.ndim :]) for y in node.types[:-1])
    return Callback(_Absent("behind zymase.callback"), gives).emit(condition, *values)


@imports(f"@{Draw.name}")
def _draw(node: Node, *operands: Value) -> tuple[Value, ...]:
    return Draw(_Absent("behind zymase.draw"), node.types[1], "a distribution").emit(*operands)


@imports(f"@{Routine.name}")
def _routine(node: Node, *operands: Value) -> tuple[Value, ...]:
    return Routine(_Absent("behind zymase.routine"), tuple(node.types[:-1])).emit(*operands)


@imports(f"@{Raise.name}")
def _raise(node: Node, holds: Value, number: Value) -> tuple[Value, ...]:
    return Raise(Exception, "", _Absent("behind zymase.raise")).emit(holds, number)


def _field(node: Node, name: str, annotation: str) -> Any:
    value = node[name]
    if annotation == "Function":
        return node.callee(name)
    if annotation.startswith("type["):
        return _error_class(value)
    if annotation.startswith("Callable"):
        return _Absent(value)
    expected = {"bool": bool, "int": int, "float": float, "str": str}.get(annotation, object)
    if not isinstance(value, expected):
        raise IRError(f"`{name}` of {node.name} must be of type {annotation}, not {value!r}")
    return value


@functools.lru_cache(maxsize=256)
def _error_class(name: str) -> type[Exception]:
    """The exception class of this name. For one of the user's, a new class with that name."""
    return _ERRORS.get(name) or type(name, (ZymaseError,), {})


def _require_plain_fields(op: ops.Check, count: int) -> None:
    """Reject format fields such as `{0.attribute}`, which would reach into Python objects."""
    fields = [part[1:3] for part in string.Formatter().parse(op.message) if part[1] is not None]
    plain = all(not name and "{" not in (spec or "") for name, spec in fields)
    op.require(plain and len(fields) <= count, "the message needs an operand for each plain {}")


@dataclasses.dataclass(frozen=True)
class _Absent:
    """Stands for a Python function, of which the text holds only the name."""

    name: str

    def __str__(self) -> str:
        return self.name

    def __call__(self, *_: object) -> NoReturn:
        raise IRError(
            f"the module calls back into the Python function {self}, which text cannot hold"
        )
