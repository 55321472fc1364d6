"""Rewriting `match` statements as chains of `if`, so that a traced subject becomes a branch.

A pattern becomes nested tuples, each starting with the name of its kind. The expressions in it are
wrapped in functions, since Python evaluates them only when it gets there.
"""

from __future__ import annotations

import ast
import copy
import itertools

from zymase.tracer.rewrite import syntax
from zymase.tracer.rewrite.syntax import at, hook, name, thunk


def _tuple(*items: ast.expr | str | None) -> ast.expr:
    return ast.Tuple([x if isinstance(x, ast.expr) else ast.Constant(x) for x in items], ast.Load())


def _described(pattern: ast.pattern | None) -> ast.expr:
    match pattern:
        case ast.MatchValue(value):
            return _tuple("value", "eq", thunk(value))
        case ast.MatchSingleton(value):
            return _tuple("value", "is_", thunk(ast.Constant(value)))
        case ast.MatchAs(inner, bound):
            return _tuple("capture", bound, _described(inner))
        case ast.MatchStar(bound):
            return _tuple("star", bound)
        case ast.MatchOr(options):
            return _tuple("either", *map(_described, options))
        case ast.MatchSequence(items):
            return _tuple("sequence", *map(_described, items))
        case ast.MatchMapping(keys, values, rest):
            return _tuple("mapping", thunk(_tuple(*keys)), rest, *map(_described, values))
        case ast.MatchClass(cls, positional, names, named):
            return _tuple(
                "instance", thunk(cls), _tuple(*names), *map(_described, positional + named)
            )
    return _tuple("anything")


def _assigned(target: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(target, ast.Store())], value)


class _Expander(ast.NodeTransformer):
    def __init__(self) -> None:
        self._numbers = itertools.count()

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if isinstance(node, (*syntax.SCOPES, ast.expr)):
            return node
        self.generic_visit(node)
        return self._chain(node) if isinstance(node, ast.Match) else node

    def _chain(self, node: ast.Match) -> list[ast.stmt]:
        subject, found = (f"_zy_{x}{next(self._numbers)}" for x in ("subject", "found"))
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            # `matched` gives whether it matches, and a dict that is empty if it certainly does not.
            holds, bound = (ast.Subscript(name(found), ast.Constant(n), ast.Load()) for n in (0, 1))
            steps = [_assigned(found, hook("matched", name(subject), _described(case.pattern)))]
            if names := sorted(syntax.bound_names([case.pattern])):
                values = (
                    ast.Subscript(copy.deepcopy(bound), ast.Constant(x), ast.Load()) for x in names
                )
                steps.append(
                    ast.If(bound, [at(x, case.pattern) for x in map(_assigned, names, values)], [])
                )
            test = ast.BoolOp(ast.And(), [holds, case.guard]) if case.guard else holds
            steps.append(ast.If(test, case.body, rest))
            rest = [ast.fix_missing_locations(at(step, case.pattern)) for step in steps]
        return [at(_assigned(subject, node.subject), node), *rest]


def expand_matches(function: ast.FunctionDef) -> None:
    _Expander().generic_visit(function)
