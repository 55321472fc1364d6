"""Objects of a library that hold traced numbers, such as sparse matrices and rotations."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NoReturn

from zymase.ir import Binding
from zymase.tracer.arrays import conversion, dispatch, host, opaque
from zymase.tracer.arrays.array import Composite
from zymase.tracer.arrays.registry import Use, lookup, package_of
from zymase.tracer.objects import containers
from zymase.tracer.state.trace import Region
from zymase.tracer.user_code import public_name, signature_of


class StandIn(Composite):
    """What a subclass does not define is done to the real object, on the host."""

    __slots__ = ()
    __array_ufunc__ = None

    def attribute(self, name: str, classes: tuple[type, ...] | None = None) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member, label = getattr(self.__class__, name, None), f"{self.__class__.__name__}.{name}"
        if callable(member):
            return lambda *arguments, **options: self.untraced(
                member, (self, *arguments), options, label
            )
        if member is None and name.startswith("_"):
            raise AttributeError(name)
        return self.untraced(getattr, (self, name), {}, label)

    @staticmethod
    def untraced(function: Any, arguments: Any, options: Any, name: str = "") -> Any:
        if conversion.binding((arguments, options)) == Binding.RUN_TIME:
            return host.call(function, arguments, options, name)
        return opaque.call_with_contents(function, arguments, options)

    def dispatch(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        if package_of(function) != "numpy" and lookup(Use.TRACED, function):
            return NotImplemented
        return self.untraced(function, tuple(arguments), options)

    def with_static_shape(self) -> NoReturn:
        raise dispatch.unsupported(
            f"a {self.__class__.__name__} in place of an array", "Convert it first"
        )

    def __repr__(self) -> str:
        return f"<a traced {self.__class__.__name__}>"


class Made(StandIn):
    """Stands for `maker(*arguments, **options)`. Once it leaves the trace, it is made that way."""

    stands_for: Any

    def __init_subclass__(cls) -> None:
        containers.SPECIAL[cls] = _Recipes(cls)

    def __init__(self, maker: Any, /, *arguments: Any, **options: Any) -> None:
        super().__init__()
        self._recipe = maker, conversion.snapshot(arguments), conversion.snapshot(options)
        self.prepare(*self._recipe[1], **self._recipe[2])

    def prepare(self, *arguments: Any, **options: Any) -> None:
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self).stands_for

    def binding(self) -> Binding:
        return conversion.binding(self._recipe[1:])

    def contents(self, purpose: str) -> Any:
        maker, arguments, options = opaque.known(self._recipe, purpose)
        with Region.suspended():
            return maker(*arguments, **options)


class _Recipes(containers.Container):
    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        maker, arguments, options = x._recipe
        return (maker, tuple(options)), [arguments, tuple(options.values())]

    def labels(self, keys: Any) -> list[str]:
        return [" (its arguments)", " (its options)"]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        make = functools.partial(self.cls, keys[0]) if conversion.holds_traced(parts) else keys[0]
        return make(*parts[0], **dict(zip(keys[1], parts[1], strict=True)))


def made_by(kind: type[Made], *makers: Any) -> None:
    """Register `kind` for calls of `makers` that have the parameters of its `prepare`."""

    def make(maker: Any, /, *arguments: Any, **options: Any) -> Made:
        try:
            signature_of(kind.prepare).bind(None, *arguments, **options)
        except TypeError as mismatch:
            raise dispatch.unsupported(f"this call of {public_name(maker)} ({mismatch})") from None
        return kind(maker, *arguments, **options)

    for maker in makers:
        dispatch.implements(maker)(functools.partial(make, maker))
