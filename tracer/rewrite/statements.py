"""Rewriting a function's statements. The blocks of `if`, `for` and `while` become functions.

Such a function shares the variables of the one it came from. It returns None if it runs to its
end, and otherwise a `Jump` that stands for the `return`, `break` or `continue` that left it.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Sequence
from typing import Any

from zymase.tracer.rewrite import syntax
from zymase.tracer.rewrite.expressions import OPERATORS, Expressions
from zymase.tracer.rewrite.patterns import expand_matches
from zymase.tracer.rewrite.source import FunctionNode
from zymase.tracer.rewrite.syntax import at, hook, name

BLOCK = "_zy_block"
_JUMP, _ITEM = "_zy_jump", "_zy_item"
_CONTROL = (ast.If, ast.For, ast.While)


def rewrite(node: FunctionNode) -> FunctionNode:
    """Changes `node` in place."""
    first = next((each.arg for each in (*node.args.posonlyargs, *node.args.args)), None)
    expressions = Expressions(first, rewrite)
    if isinstance(node, ast.Lambda):
        node.body = expressions.visit(node.body)
    else:
        expand_matches(node)
        node.body = _Function(node, expressions).body()
    return node


def _assign(identifier: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(identifier, ast.Store())], value)


def _globals() -> ast.expr:
    return ast.Call(name("globals"), [], [])


def _has_control(statement: ast.stmt) -> bool:
    return any(isinstance(x, _CONTROL) for x in syntax.in_scope([statement]))


class _Function:
    def __init__(self, node: ast.FunctionDef, expressions: Expressions) -> None:
        self._node, self._expressions = node, expressions
        self._numbers = itertools.count()
        everything = list(syntax.in_scope(node.body))
        self._globals = {n for x in everything if isinstance(x, ast.Global) for n in x.names}
        self._nonlocals = {n for x in everything if isinstance(x, ast.Nonlocal) for n in x.names}
        self._locals = syntax.bound_names(node.body) - self._globals - self._nonlocals
        self._captures_control = not syntax.needs_its_frame(*node.body)
        self._returns_jumps = self._captures_control and any(
            _has_control(each) and syntax.jumps_out(each) for each in node.body
        )

    def body(self) -> list[ast.stmt]:
        node = self._node
        arguments = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        shared = {n for x in ast.walk(node) if isinstance(x, ast.Nonlocal) for n in x.names}
        prologue = self._declarations(set())
        prologue += [  # An annotation makes a name local, and leaves it unbound.
            ast.AnnAssign(ast.Name(each, ast.Store()), ast.Constant(None), None, 1)
            for each in sorted(self._locals - arguments)
        ]
        if own := shared & (self._locals | arguments):
            prologue.append(ast.Expr(hook("own_cells", syntax.cells(own))))
        if not self._returns_jumps:
            return [*prologue, *self._block(node.body)]
        whole = self._as_function(prologue, node.body, node)
        return [*prologue, ast.Return(hook("returned", ast.Call(whole, [], [])))]

    def _declarations(self, rebound: set[str]) -> list[ast.stmt]:
        outer = sorted(rebound | self._nonlocals)
        declared: list[ast.stmt] = [ast.Global(sorted(self._globals))] if self._globals else []
        return [*declared, ast.Nonlocal(outer)] if outer else declared

    def _rebound(self, *nodes: ast.AST) -> set[str]:
        return syntax.bound_names(nodes) & self._locals

    def _define(
        self,
        out: list[ast.stmt],
        rebound: set[str],
        body: list[ast.stmt],
        model: ast.AST,
        *takes: str,
    ) -> ast.expr:
        identifier = f"{BLOCK}{next(self._numbers)}"
        definition: Any = ast.parse(f"def {identifier}(): pass").body[0]
        definition.args = syntax.parameters(*takes)
        definition.body = [*self._declarations(rebound), *body] or [ast.Pass()]
        out.append(at(definition, model))
        return name(identifier)

    def _as_function(
        self, out: list[ast.stmt], block: Sequence[ast.stmt], model: ast.AST, *takes: str
    ) -> ast.expr:
        rebound = self._rebound(*block)
        return self._define(out, rebound, self._block(block), model, *takes)

    def _block(self, block: Sequence[ast.stmt], settled: bool = False) -> list[ast.stmt]:
        """`settled` forbids ending with a jump that is taken or not only at run time."""
        out: list[ast.stmt] = []
        for position, statement in enumerate(block):
            rest = list(block[position + 1 :])
            if isinstance(statement, ast.Assert):
                statement = _as_if(statement)
            jumps = self._returns_jumps or not isinstance(statement, ast.Return)
            jumps = jumps and self._captures_control and syntax.jumps_out(statement)
            if isinstance(statement, ast.Return | ast.Break | ast.Continue) and jumps:
                value = getattr(statement, "value", None)
                signal = hook(
                    "jump", type(statement).__name__, value and self._expressions.visit(value)
                )
                return [*out, at(ast.Return(signal), statement)]
            if not jumps or not _has_control(statement):
                if not (self._captures_control and isinstance(statement, _CONTROL)):
                    out += self._plain(statement)
                    continue
            if isinstance(statement, ast.If) and jumps:  # The rest belongs to the arm that goes on.
                if syntax.always_jumps(statement.body):
                    statement.orelse, rest = [*statement.orelse, *rest], []
                elif syntax.always_jumps(statement.orelse):
                    statement.body, rest = [*statement.body, *rest], []
            run = at(self._control(out, statement), statement)
            if not jumps:
                out.append(at(ast.Expr(run), statement))
                continue
            if rest:
                variables = syntax.cells(self._rebound(*rest))
                run = hook("unless", run, self._as_function(out, rest, rest[0]), variables)
            leave = ast.If(name(_JUMP), [ast.Return(name(_JUMP))], [])
            taken = _assign(_JUMP, hook("settled", run) if settled else run)
            return [*out, at(taken, statement), at(leave, statement)]
        return out

    def _control(self, out: list[ast.stmt], node: ast.stmt) -> ast.expr:
        """An expression that runs the statement, and gives its jump."""
        rebound, expressions = self._rebound(node), self._expressions
        variables = syntax.cells(rebound)
        if isinstance(node, ast.If):
            arms = [self._as_function(out, arm, node) for arm in (node.body, node.orelse)]
            return hook("branch", expressions.condition(node.test), *arms, variables)
        if isinstance(node, ast.While):
            test = [at(ast.Return(expressions.condition(node.test)), node)]
            head = self._define(out, rebound, list(test), node)
            body = self._as_function(out, node.body, node)
            return hook("while_", head, body, self._as_function(out, node.orelse, node), variables)
        if isinstance(node, ast.For):
            bind = at(ast.Assign([node.target], name(_ITEM)), node)
            body = self._as_function(out, [bind, *node.body], node, _ITEM)
            otherwise = self._as_function(out, node.orelse, node)
            return hook("for_", expressions.iterable(node.iter), body, otherwise, variables)
        return ast.Call(self._define(out, rebound, self._plain(node), node), [], [])

    def _plain(self, node: ast.stmt) -> list[ast.stmt]:
        """A statement that stays what it is."""
        if isinstance(node, ast.Global | ast.Nonlocal) or (
            isinstance(node, ast.AnnAssign) and node.value is None
        ):
            return [at(ast.Pass(), node)]
        bound = syntax.bound_names([node])
        notes = [hook("will_assign", _globals(), each) for each in bound & self._globals]
        if bound & self._nonlocals:
            notes.append(hook("will_rebind", syntax.cells(bound & self._nonlocals)))
        if isinstance(node, ast.ImportFrom):
            source, names = "." * node.level + (node.module or ""), (x.name for x in node.names)
            notes.append(hook("will_import", _globals(), source, *names))
        return [*(at(ast.Expr(note), node) for note in notes), at(self._rewritten(node), node)]

    def _rewritten(self, node: ast.stmt) -> ast.stmt:
        visit = self._expressions.visit
        match node:
            case ast.ClassDef() | ast.AsyncFunctionDef():
                return node
            case ast.FunctionDef():
                node.decorator_list = [visit(each) for each in node.decorator_list]
                self._expressions.visit_defaults(node.args)
                rewrite(node)
                return node
            case ast.AnnAssign(target, _, value) if value is not None:
                return ast.Assign([visit(target)], visit(value))
            case ast.AugAssign(ast.Name(identifier), op, value):
                old = hook("load", name(identifier))
                return _assign(identifier, hook("in_place", OPERATORS[type(op)], old, visit(value)))
            case ast.AugAssign(ast.Attribute() | ast.Subscript() as target, op, value):
                update = hook("updating", *self._expressions.access(target), OPERATORS[type(op)])
                return ast.Expr(ast.Call(update, [visit(value)], []))
        jumps = any(map(syntax.jumps_out, getattr(node, "finalbody", ())))
        self._rewrite_parts(node)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple | ast.List):
            node.value = hook("iterated", node.value) if len(node.targets) == 1 else node.value
        elif isinstance(node, ast.With):
            for item in node.items:
                item.context_expr = hook("entered", item.context_expr)
        elif isinstance(node, ast.Try | ast.TryStar) and node.handlers:
            caught = [each.type or name("BaseException") for each in node.handlers]
            watch = ast.withitem(hook("catching", syntax.thunk(ast.Tuple(caught, ast.Load()))))
            node.body = [ast.With([watch], node.body)]
            node.handlers.insert(
                0, ast.ExceptHandler(syntax.hook_named("Refusal"), None, [ast.Raise()])
            )
        if isinstance(node, ast.Try | ast.TryStar) and node.finalbody:
            node.finalbody[:0] = [at(ast.Expr(hook("unless_refused")), node)] * jumps
            return ast.With([ast.withitem(hook("finalizing", jumps))], [at(node, node)])
        return node

    def _rewrite_parts(self, node: ast.AST) -> None:
        settled = set()
        if isinstance(node, ast.Try | ast.TryStar):  # What follows these blocks cannot be skipped.
            is_pending = any(map(syntax.jumps_out, (*node.body, *node.handlers, *node.orelse)))
            settled = {"body" if node.orelse else "", "finalbody" if is_pending else ""}
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr):
                setattr(node, field, self._expressions.visit(value))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, field, self._block(value, field in settled))
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    if isinstance(item, ast.expr):
                        value[index] = self._expressions.visit(item)
                    elif isinstance(item, ast.ExceptHandler | ast.withitem | ast.match_case):
                        self._rewrite_parts(item)


def _as_if(node: ast.Assert) -> ast.stmt:
    if not __debug__:
        return at(ast.Pass(), node)
    error = ast.Call(name("AssertionError"), [node.msg] if node.msg else [], [])
    return at(
        ast.If(node.test, [at(ast.Pass(), node)], [at(ast.Raise(at(error, node)), node)]), node
    )
