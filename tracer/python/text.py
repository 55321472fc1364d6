"""Text that holds traced values, and output that is written when the program runs."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Callable, Hashable, Iterator, Sequence, Sized
from typing import Any, cast

from zymase.ir import Array, Binding, Value, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import TracedArray, as_kind
from zymase.tracer.objects import containers, tree
from zymase.tracer.state.checks import escaped
from zymase.tracer.state.exposure import exposed, is_inert
from zymase.tracer.state.lessons import here
from zymase.tracer.state.speculation import decided_integer
from zymase.tracer.state.trace import current_trace, within_compile

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


class Deferred:
    """Text that waits for traced values. It can be printed, raised or returned as it is.

    `call` is the structure of `(function, arguments, options)`, and `leaves` are its leaves.
    """

    def __init__(self, call: tree.Structure, leaves: Sequence[Any]) -> None:
        self.call, self.leaves = call, leaves

    def templates(self) -> Iterator[tuple[Value, str, list[Value]]]:
        """For an error message: each text that it may be, with a `{}` for each traced scalar.

        Before each stands a condition that is false if it is that text.
        """
        choices = dict(_choices(self.call))
        for numbers in itertools.product(*map(range, choices.values())):
            chosen, values = dict(zip(choices, numbers, strict=True)), list[Value]()

            def field(found: re.Match[str]) -> str:
                values.append(self.leaves[int(found[1])].value)  # noqa: B023
                return f"{{:{found[2]}}}"

            fields = [
                chosen.get(n, _Field(n, x)) if conversion.is_traced(x) else x
                for n, x in enumerate(self.leaves)
            ]
            others = (conversion.value_of(self.leaves[n]).ne(k) for n, k in chosen.items())
            message = _Field.PATTERN.sub(field, escaped(_apply(self.call, fields)))
            yield functools.reduce(operator.or_, others, ops.constant(False)), message, values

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


class Label(Deferred):
    """One of a few strings, which a traced branch or loop has chosen.

    Which one is decided only if more is done with it than to compare, print, raise or return it.
    """

    def __init__(self, options: tuple[str, ...], number: Any) -> None:
        self.options, self.number = options, number
        super().__init__(tree.flatten((operator.getitem, (options, 0.0), {}))[0], [number])

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return str

    def __str__(self) -> str:
        number = conversion.value_of(self.number)
        return self.options[decided_integer(number, "a string", range(len(self.options)))]

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> Any:
        if type(other) is not str:
            return self is other or str(self) == other
        return other in self.options and self.number == self.options.index(other)

    def __ne__(self, other: object) -> Any:
        return (self == other) == 0

    __hash__ = Deferred.__hash__


for _name in "iter getitem contains lt le gt ge mod mul rmul".split():
    setattr(
        Deferred,
        f"__{_name}__",
        lambda self, *others, name=f"__{_name}__": getattr(str(self), name)(*map(plain, others)),
    )


def plain(x: Any) -> Any:
    """`x`, or the string that it stands for."""
    return str(x) if type(x) is Label else x


class _Labels(containers.Container):
    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return x.options, [x.number]

    def labels(self, keys: Any) -> list[str]:
        return [" (a choice of strings)"]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        return Label(keys, *parts) if conversion.is_traced(parts[0]) else keys[int(parts[0])]


def _choices(call: tree.Structure) -> Iterator[tuple[int, int]]:
    """For each label in a call: the leaf that says which string it is, and how many there are."""
    for _, part in tree.paths(call):
        if isinstance(part, tree.Node) and isinstance(part.how, _Labels):
            yield cast(int, part.parts[0]), len(cast(Sized, part.keys))
        elif isinstance(part, tree.Node) and isinstance(part.how, _Text):
            inner = _choices(cast(Any, part.keys)[0])
            yield from ((cast(int, part.parts[n]), count) for n, count in inner)


containers.SPECIAL.update({Deferred: _Text(Deferred), Label: _Labels(Label)})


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
    at_run_time_if(ops.constant(True), function, *arguments, **options)


def at_run_time_if(
    condition: Value, function: Callable[..., Any], /, *arguments: Any, **options: Any
) -> None:
    call, leaves = _taken_apart(function, arguments, options)
    arrays = list(map(conversion.asarray, leaves))
    kinds = [x.kind for x in arrays]

    site, channel = here("output"), current_trace().channel
    channel.is_used = True

    def receive(*data: Array) -> None:
        channel.say(site, lambda: _apply(call, list(map(as_kind, data, kinds))))

    ops.Notify(receive).emit(condition, *(x.value for x in arrays))
