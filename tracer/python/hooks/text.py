"""Text that holds traced values, and output that is written when the program runs."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from zymase.ir import Array, Binding, Value, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import TracedArray, as_kind
from zymase.tracer.objects import containers, tree
from zymase.tracer.state.checks import escaped
from zymase.tracer.state.exposure import exposed, is_inert
from zymase.tracer.state.trace import current_trace, within_compile

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


class Deferred:
    """Text that waits for traced values. It can be printed, raised or returned as it is.

    `call` is the structure of `(function, arguments, options)`, and `leaves` are its leaves.
    """

    def __init__(self, call: tree.Structure, leaves: Sequence[Any]) -> None:
        self.call, self.leaves = call, leaves

    def template(self) -> tuple[str, list[Value]]:
        """The text with a `{}` field for each traced scalar, for an error message."""
        values: list[Value] = []

        def field(found: re.Match[str]) -> str:
            values.append(self.leaves[int(found[1])].value)
            return f"{{:{found[2]}}}"

        fields = [_Field(n, x) if conversion.is_traced(x) else x for n, x in enumerate(self.leaves)]
        return _Field.PATTERN.sub(field, escaped(_apply(self.call, fields))), values

    def __str__(self) -> str:
        return str(_apply(self.call, conversion.contents(list(self.leaves), "text")))

    def __repr__(self) -> str:
        return "<text with traced values>"

    def __add__(self, other: Any) -> Any:
        return joined(self, other)

    def __radd__(self, other: Any) -> Any:
        return joined(other, self)

    def __eq__(self, other: object) -> bool:
        return self is other or str(self) == other

    def __len__(self) -> int:
        return len(str(self))

    def __hash__(self) -> int:
        return hash(str(self))

    def __getattr__(self, name: str) -> Any:
        if not hasattr(str, name) or name.startswith("_"):
            raise AttributeError(name)
        return getattr(str(self), name)


class _Text(containers.Container):
    """Walks a `Deferred`. Rebuilt from known leaves, it becomes a plain string."""

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return (x.call, len(x.leaves)), x.leaves

    def labels(self, keys: Any) -> list[str]:
        return [f" (field {n})" for n in range(keys[1])]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        text = Deferred(keys[0], parts)
        return str(text) if conversion.binding(parts) == Binding.CONSTANT else text


containers.SPECIAL[Deferred] = _Text(Deferred)


class _Field:
    """Stands in for a leaf, and leaves a mark in the text where a scalar goes."""

    PATTERN = re.compile("\0([0-9]+):(.*?)\0")

    def __init__(self, number: int, leaf: Any) -> None:
        self._number, self._is_scalar = number, not leaf.ndim and leaf.dtype.kind != "c"

    def __format__(self, spec: str) -> str:
        return f"\0{self._number}:{spec}\0" if self._is_scalar else "<array>"

    def __repr__(self) -> str:
        return format(self)


def _taken_apart(function: Any, arguments: Any, options: Any) -> tuple[tree.Structure, list[Any]]:
    """Flatten a call, copying its arrays so that later writes do not change them."""
    flat = tree.Flat(is_opaque=current_trace().guards.is_outside)
    call = flat.add((function, arguments, options))
    return call, [_copy(x) if hasattr(x, "dtype") else x for x in flat.leaves]


def _copy(x: Any) -> TracedArray:
    array = conversion.asarray(x)
    return TracedArray(array.value, array.kind)


def _apply(call: tree.Structure, leaves: Sequence[Any]) -> Any:
    function, arguments, options = tree.rebuild(call, leaves)
    if function is operator.mod and any(type(x) is _Field for x in leaves):
        arguments = re.sub("%[-+ #0-9.]*[diefgEFG]", "%s", arguments[0]), arguments[1]
    return function(*arguments, **options)


def deferred(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """The text that `function` makes of the arguments: now, if they are known."""
    if within_compile():
        call, leaves = _taken_apart(function, arguments, options)
        if conversion.holds_traced(leaves):
            return containers.SPECIAL[Deferred].make((call, len(leaves)), leaves)
    with exposed(
        *(x for x in tree.nested_in((arguments, options)) if not is_inert(x)), thorough=True
    ):
        return function(*arguments, **options)


def _format(value: Any, conversion_code: int, spec: str) -> str:
    return format(_CONVERSIONS[conversion_code](value) if conversion_code > 0 else value, spec)


def formatted(value: Any, conversion_code: int, spec: Any) -> Any:
    return deferred(_format, value, conversion_code, spec)


def joined(*parts: Any) -> Any:
    return deferred(str.join, "", parts)


def at_run_time(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> None:
    """Have each run of the program call `function`, with the values that it has then."""
    call, leaves = _taken_apart(function, arguments, options)
    arrays = list(map(conversion.asarray, leaves))
    kinds = [x.kind for x in arrays]

    def receive(*data: Array) -> None:
        _apply(call, list(map(as_kind, data, kinds)))

    ops.Notify(receive).emit(ops.constant(True), *(x.value for x in arrays))
