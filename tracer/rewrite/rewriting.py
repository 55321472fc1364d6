"""Giving a function rewritten code, with its own globals, cells, file name and line numbers."""

from __future__ import annotations

import inspect
import types
import weakref
from typing import Any

from zymase.tracer.rewrite import statements
from zymase.tracer.rewrite.source import compile_like, find_definition
from zymase.tracer.rewrite.syntax import HOOKS, is_rewritten

hooks = types.ModuleType("zymase.hooks")
"""What rewritten code calls. `python.runtime` fills it."""
_codes: dict[int, tuple[weakref.ref[types.CodeType], types.CodeType | None]] = {}
"""By identity: code objects from different files can be equal."""


def _renamed(code: types.CodeType, owner: str) -> types.CodeType:
    """In a traceback, a block goes by the name of its function."""
    own = owner if code.co_name.startswith(statements.BLOCK) else code.co_name
    parts = [_renamed(x, own) if isinstance(x, types.CodeType) else x for x in code.co_consts]
    return code.replace(co_name=own, co_consts=tuple(parts))


def _rewritten_code(code: types.CodeType, namespace: dict[str, Any]) -> types.CodeType | None:
    key = id(code)
    if key not in _codes:
        is_async = code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
        node = None if is_async else find_definition(code, namespace)
        new = None
        if node is not None:
            new = _renamed(compile_like(statements.rewrite(node), code, [HOOKS]), code.co_name)
        _codes[key] = weakref.ref(code, lambda _: _codes.pop(key, None)), new
    return _codes[key][1]


def rewritten(function: types.FunctionType) -> types.FunctionType | None:
    """A copy of `function` whose code calls the hooks. None if it has no source."""
    old = function.__code__
    if is_rewritten(function):
        return function
    code = _rewritten_code(old, function.__globals__)
    if code is None:
        return None
    cells = dict(zip(old.co_freevars, function.__closure__ or (), strict=True))
    cells[HOOKS] = types.CellType(hooks)
    closure = tuple(cells[each] for each in code.co_freevars)
    new = types.FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    new.__kwdefaults__ = function.__kwdefaults__
    return new
