"""Small tools for building and searching syntax trees."""

from __future__ import annotations

import ast
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)

HOOKS = "_zy"
"""The free variable through which rewritten code reaches its hooks."""

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def is_rewritten(x: object) -> bool:
    """Whether `x` is a function whose code has hooks."""
    return type(x) is types.FunctionType and HOOKS in x.__code__.co_freevars


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def hook_named(hook_name: str) -> ast.expr:
    return ast.Attribute(name(HOOKS), hook_name, ast.Load())


def hook(hook_name: str, *arguments: ast.expr | str | int | None) -> ast.Call:
    given = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in arguments]
    return ast.Call(hook_named(hook_name), given, [])


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(each) for each in names], None, [], [], None, [])


def thunk(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameters(), body)


def cells(names: Iterable[str]) -> ast.Lambda:
    """A function that is never called. Its closure gives a hook the variables themselves."""
    return thunk(ast.Tuple([name(each) for each in sorted(names)], ast.Load()))


def at(node: N, model: ast.AST) -> N:
    """`node`, on the first line of `model`."""
    ast.copy_location(node, model)
    if getattr(model, "end_lineno", None) != getattr(model, "lineno", None):
        vars(node).update(end_lineno=vars(node)["lineno"], end_col_offset=vars(node)["col_offset"])
    return node


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their descendants, without the insides of nested functions and classes."""
    pending = list(nodes)
    for node in pending:  # Grows as children are found.
        yield node
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these statements assign or delete."""
    everything = list(in_scope(nodes))
    loops = (
        loop for node in everything if isinstance(node, COMPREHENSIONS) for loop in node.generators
    )
    private = {each for loop in loops for each in ast.walk(loop.target)}
    names = set()
    for node in everything:
        if (
            isinstance(node, ast.Name)
            and not isinstance(node.ctx, ast.Load)
            and node not in private
        ):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.add(node.rest)
        elif isinstance(node, (*SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            names.update(filter(None, [getattr(node, "name", None)]))
    return names


def needs_its_frame(*nodes: ast.AST) -> bool:
    """Whether the code would mean something else inside a nested function."""
    return any(
        isinstance(node, ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(node, ast.Name) and node.id in ("locals", "eval", "exec"))
        for node in in_scope(nodes)
    )


def jumps_out(node: ast.AST, in_loop: bool = False) -> bool:
    """Whether a `return`, `break` or `continue` may leave the statement."""
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return isinstance(node, ast.Return) or not in_loop
    if isinstance(node, (*SCOPES, ast.expr)):
        return False
    if isinstance(node, ast.For | ast.While):
        inside = any(jumps_out(each, in_loop=True) for each in node.body)
        return inside or any(jumps_out(each, in_loop) for each in node.orelse)
    return any(jumps_out(child, in_loop) for child in ast.iter_child_nodes(node))


def always_jumps(block: Sequence[ast.stmt]) -> bool:
    if block and isinstance(last := block[-1], ast.If):
        return always_jumps(last.body) and always_jumps(last.orelse)
    return bool(block) and isinstance(block[-1], ast.Return | ast.Break | ast.Continue)
