"""The functions that zymase's decorators and transforms give, and how they are pickled.

A pickle holds the public calls that made one, and the source of the user's functions that a worker
could not find. Stored pickles name `Wrapper` and this module, so neither may move.
"""

from __future__ import annotations

import contextlib
import copy
import copyreg
import functools
import io
import linecache
import pickle
import re
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np

from zymase.tracer.private import cpython
from zymase.tracer.user_code import is_installed

P = ParamSpec("P")
T = TypeVar("T")

Step: TypeAlias = tuple[str, tuple[Any, ...], tuple[tuple[str, Any], ...]]
"""A call of an attribute, at first of `zymase`, with its arguments and its keywords."""

_MAKERS = types.SimpleNamespace()


class Wrapper:
    """Behaves as a plain function, which could not say how it is pickled."""

    __slots__ = ("__call__", "steps", "_undecorated", "__dict__", "__weakref__")
    __call__: Callable[..., Any]
    steps: list[Step]

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__call__, self.steps = function, []
        functools.update_wrapper(self, function)
        name = re.sub(r"(\.__wrapped__)*\.undecorated$", "", function.__qualname__)
        vars(self).update(__wrapped__=vars(function)["__wrapped__"], __qualname__=name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<zymase function {vars(self).get('__qualname__')} at {id(self):#x}>"

    def _path(self) -> str | None:
        """The attributes that lead to it from its module."""
        path = vars(self).get("__qualname__", "")
        found = _look_up(self.__module__, path)
        while found is not self and hasattr(found, "__wrapped__"):
            found, path = found.__wrapped__, f"{path}.__wrapped__"
        return path if found is self else None

    @property
    def undecorated(self) -> types.FunctionType:
        """A copy of the user's function that `pickle` finds by name. The wrapper took its own."""
        if not hasattr(self, "_undecorated"):
            model = vars(self)["__wrapped__"]
            made = types.FunctionType(
                model.__code__, model.__globals__, None, model.__defaults__, model.__closure__
            )
            made.__kwdefaults__, made.__name__ = model.__kwdefaults__, model.__name__
            made.__module__, made.__qualname__ = self.__module__, f"{self._path()}.undecorated"
            vars(made).update(vars(model))
            self._undecorated = made
        return self._undecorated

    def __reduce__(self) -> str | tuple[Any, ...]:
        path, model, steps = self._path(), vars(self)["__wrapped__"], self.steps
        is_plain = type(model) is types.FunctionType
        is_hidden = not is_plain and type(model) is not Wrapper
        if path and (self.__module__ != "__main__" or is_hidden):
            return path
        if path and is_plain:
            steps = [
                (name, tuple(self.undecorated if x is model else x for x in args), keywords)
                for name, args, keywords in steps
            ]
        state = {"steps": steps, "sources": _sources(steps)}
        return copyreg.__newobj__, (Wrapper,), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        for file, lines in state["sources"].items():
            if not linecache.getlines(file):
                linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
        (_, (first, *_), _), *later = steps = tuple(state["steps"])
        is_shared = type(first) is types.FunctionType and steps[0][0] == "compile" and not later
        made = (_made_once if is_shared else _made)(steps)
        self.__call__, self.steps = made.__call__, made.steps
        vars(self).update(vars(made))

    def __copy__(self) -> Wrapper:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Wrapper:
        """Functions are not copied, but a callable object or the owner of a method is."""
        model: Any = self
        while type(model) is Wrapper:
            model = vars(model)["__wrapped__"]
        if type(model) is types.FunctionType:
            return self
        new = memo[id(self)] = Wrapper.__new__(Wrapper)
        new.__setstate__({"steps": copy.deepcopy(self.steps, memo), "sources": {}})
        return new


def recorded(make: Callable[P, T]) -> Callable[P, T]:
    """For a public function whose result is pickled as the call that made it."""

    @functools.wraps(make)
    def recording(*args: P.args, **kwargs: P.kwargs) -> T:
        made = make(*args, **kwargs)
        if isinstance(made, Wrapper) and not made.steps:
            made.steps.append((make.__name__, args, tuple(kwargs.items())))
        return made

    setattr(_MAKERS, make.__name__, recording)
    return recording


def _made(steps: tuple[Step, ...]) -> Wrapper:
    made: Any = _MAKERS
    for name, args, keywords in steps:
        returned = getattr(made, name)(*args, **dict(keywords))
        made = made if type(made) is Wrapper else returned
    return cast(Wrapper, made)


_made_once = functools.lru_cache(maxsize=32)(_made)
"""A worker gets the same function with each task, and should trace it once."""


def _look_up(module: str, path: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


class _Search(pickle.Pickler):
    """Goes through what a pickle would hold, and notes the functions and the classes."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: dict[int, Any] = {}
        self.pending: list[Any] = []

    def persistent_id(self, x: Any) -> int | None:
        is_code = isinstance(x, types.FunctionType | type | Wrapper | staticmethod | classmethod)
        if (is_code or isinstance(x, property)) and id(x) not in self.found:
            self.found[id(x)] = x
            self.pending.append(x)
        is_end = is_code or isinstance(x, property | np.ndarray | types.ModuleType)
        return 0 if is_end else None


def _travels_whole(x: Any) -> bool:
    """Whether `cloudpickle` would send its code, and not its name."""
    is_local = "<" in x.__qualname__ and not is_installed(x.__module__)
    return is_local or x.__module__ == "__main__"


def _beyond(x: Any) -> list[Any]:
    if type(x) is Wrapper:
        return [x.steps]
    if isinstance(x, property | staticmethod | classmethod):
        return [x.fget, x.fset] if isinstance(x, property) else [x.__func__]
    if not _travels_whole(x):
        return []
    if isinstance(x, type):
        return [*x.__bases__, *vars(x).values()]
    held = [x.__defaults__, x.__kwdefaults__, _look_up(x.__module__, x.__qualname__.split(".")[0])]
    for cell in x.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is empty.
            held.append(cell.cell_contents)
    return [*held, *map(x.__globals__.get, cpython.global_names(x.__code__))]


def _sources(root: Any) -> dict[str, list[str]]:
    search = _Search()
    parts = [root]
    while parts or search.pending:
        parts = parts or _beyond(search.pending.pop()) or [None]
        with contextlib.suppress(Exception):  # The real pickler says so, if it goes there.
            search.dump(parts.pop())
    functions = (x for x in search.found.values() if type(x) is types.FunctionType)
    files = {x.__code__.co_filename for x in functions if _travels_whole(x)}
    return {file: lines for file in sorted(files) if (lines := linecache.getlines(file))}
