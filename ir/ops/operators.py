"""The Python operators of `Value`. Each emits the op of the same meaning."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from zymase.ir import Operand, Value
from zymase.ir.constants import full
from zymase.ir.ops import arithmetic, logic
from zymase.ir.ops.base import SingleOp

_is_loose: ContextVar[bool] = ContextVar("loose_sums", default=False)


@contextlib.contextmanager
def sums_are_loose(loose: bool = True) -> Iterator[None]:
    """Set whether `+` and `-` on floats emit `Loose` ops, as they do in derivative rules."""
    token = _is_loose.set(loose)
    try:
        yield
    finally:
        _is_loose.reset(token)


def _binary(exact: SingleOp, is_reflected: bool = False) -> Callable[[Value, Operand], Value]:
    loose = arithmetic.loosened(exact)

    def method(self: Value, other: Operand) -> Value:
        other = other if isinstance(other, Value) else full(self.type, other)
        op = loose if loose is not exact and _is_loose.get() and self.type.inexact else exact
        return op.emit(*((other, self) if is_reflected else (self, other)))[0]

    return method


def define_operators() -> None:
    methods: dict[str, object] = {
        "__neg__": lambda x: arithmetic.Negate()(x),
        "__invert__": lambda x: logic.Not()(x),
        "eq": _binary(logic.Compare("EQ")),
        "ne": _binary(logic.Compare("NE")),
    }
    for name, op in {
        "add": arithmetic.Add(),
        "sub": arithmetic.Subtract(),
        "mul": arithmetic.Multiply(),
        "truediv": arithmetic.Divide(),
        "and": logic.And(),
        "or": logic.Or(),
        "xor": logic.Xor(),
    }.items():
        methods |= {f"__{name}__": _binary(op), f"__r{name}__": _binary(op, is_reflected=True)}
    methods |= {f"__{x}__": _binary(logic.Compare(x.upper())) for x in ("lt", "le", "gt", "ge")}
    for name, method in methods.items():
        setattr(Value, name, method)


define_operators()
