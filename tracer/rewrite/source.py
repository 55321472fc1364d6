"""Finding the syntax tree of a function, and compiling such a tree back into its code."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import linecache
import threading
import types
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from zymase.tracer.private.cpython import behaviour, child_codes, global_names
from zymase.tracer.rewrite.magics import timed_sources

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda

_filters_lock = threading.RLock()
"""Python has warned of this source once already, and its filters are shared by all threads."""


class _Definition(NamedTuple):
    node: FunctionNode
    class_name: str | None


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], list[_Definition]]:
    """By name and first line, which is that of the first decorator."""
    found: dict[tuple[str, int], list[_Definition]] = {}
    try:
        with _filters_lock, warnings.catch_warnings(action="ignore"):
            pending: list[tuple[ast.AST, str | None]] = [(ast.parse(text), None)]
    except (SyntaxError, ValueError):
        return found
    for node, class_name in pending:  # Grows as children are found.
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            key = getattr(node, "name", "<lambda>"), line
            found.setdefault(key, []).append(_Definition(node, class_name))
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]
    return found


def find_definition(code: types.CodeType, namespace: dict[str, Any]) -> FunctionNode | None:
    """A private copy of the tree that compiles to `code`.

    Comparing the code tells two lambdas on a line apart, and notices a file edited since import.
    """
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, namespace))
        key, texts = (code.co_name, code.co_firstlineno), [text, *timed_sources(code.co_filename)]
        for original, class_name in (x for each in texts for x in _definitions(each).get(key, ())):
            node = copy.deepcopy(original)
            if class_name and class_name.strip("_"):
                _Mangler(class_name).visit(node)
            if behaviour(compile_like(node, code)) == behaviour(code):
                return node
            if "@pytest_ar" in global_names(code):  # pytest has rewritten its assertions.
                return node
        linecache.checkcache(code.co_filename)
    return None


class _Mangler(ast.NodeTransformer):
    """Spells out the private names of a class, so that a method can be compiled outside it."""

    def __init__(self, class_name: str) -> None:
        self._prefix = "_" + class_name.lstrip("_")

    def generic_visit(self, node: ast.AST) -> ast.AST:
        field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
        if field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
            setattr(node, field, self._prefix + name)
        return node if isinstance(node, ast.ClassDef) else super().generic_visit(node)


def compile_like(
    node: FunctionNode, model: types.CodeType, more_cells: Sequence[str] = ()
) -> types.CodeType:
    """The code of `node`, with the name, the file and the free variables of `model`."""
    node = copy.copy(node)
    node.args = copy.copy(node.args)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        node.name, node.decorator_list, node.returns = "_zy_function", [], None
        vars(node).update(type_params=[])
    module = ast.parse(f"def scope({', '.join([*model.co_freevars, *more_cells])}): pass")
    scope = module.body[0]
    assert isinstance(scope, ast.FunctionDef)
    scope.body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
    flags = model.co_flags & __future__.annotations.compiler_flag
    with _filters_lock, warnings.catch_warnings(action="ignore"):
        compiled = compile(
            ast.fix_missing_locations(module), model.co_filename, "exec", flags, True
        )
    *_, code = child_codes(next(child_codes(compiled)))
    return code.replace(co_name=model.co_name, co_qualname=model.co_qualname)
