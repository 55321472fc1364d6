"""An object on the host, some of whose methods have derivative rules."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from zymase.tracer.objects import containers


class RuledObject:
    """Each rule takes what its method returned on the host, and then the method's arguments.

    Outside the function that made it, it is just the object.
    """

    def __init__(self, held: Any, **rules: Callable[..., Any]) -> None:
        self._held, self._rules = held, rules

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._held.__class__

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._held, name)
        if name not in self._rules:
            return member
        return lambda *given, **named: self._rules[name](member(*given, **named), *given, **named)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__getattr__("__call__")(*arguments, **options)


class _Unwrapped(containers.Container):
    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return None, [x._held]

    def labels(self, keys: Any) -> list[str]:
        return [""]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        return parts[0]


containers.SPECIAL[RuledObject] = _Unwrapped(RuledObject)
