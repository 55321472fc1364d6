"""Rewriting expressions into calls of hooks, which decide at run time what is traced."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from zymase.tracer.rewrite import syntax
from zymase.tracer.rewrite.source import FunctionNode
from zymase.tracer.rewrite.syntax import at, hook, name, thunk

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
_COMPARISONS: dict[type[ast.AST], str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is_",
    ast.IsNot: "is_not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_FRAME_READERS = frozenset({"super", "locals", "globals", "vars", "eval", "exec", "dir"})
_CONSUMERS = frozenset({"sum", "max", "min", "list", "tuple", "any", "all"})
_DISPLAYS = (ast.List, ast.Dict, ast.Set, *syntax.COMPREHENSIONS)
_ITEM, _TAKE = "_zy_item", "_zy_take"


def _can_defer(*nodes: ast.expr) -> bool:
    binds = any(isinstance(node, ast.NamedExpr) for node in syntax.in_scope(nodes))
    return not binds and not syntax.needs_its_frame(*nodes)


def _is_loop(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """Whether a comprehension can become a loop. Not with a lambda in it, which would see only the
    last item.
    """
    return _can_defer(node) and not any(isinstance(each, ast.Lambda) for each in ast.walk(node))


class Expressions(ast.NodeTransformer):
    """`first` names the function's first parameter, and `nested` rewrites a function within it."""

    def __init__(self, first: str | None, nested: Callable[[FunctionNode], FunctionNode]) -> None:
        self._first = first
        self._nested = nested

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        if isinstance(node, _DISPLAYS) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            new = hook("made", new)
        return at(new, node) if new is not node else new

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return hook("load", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.visit_defaults(node.args)
        return self._nested(node)

    def visit_defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = [self.visit(each) for each in arguments.defaults]
        arguments.kw_defaults = [each and self.visit(each) for each in arguments.kw_defaults]

    def access(self, node: ast.Attribute | ast.Subscript) -> tuple[ast.expr, ast.expr]:
        """A proxy of the object, and the key under which it has the attribute or the item."""
        if isinstance(node, ast.Attribute):
            return hook("Attributes", self.visit(node.value)), ast.Constant(node.attr)
        return hook("Items", self.visit(node.value)), self.visit(node.slice)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        return ast.Subscript(*self.access(node), node.ctx)

    visit_Subscript = visit_Attribute

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id in _FRAME_READERS:
            if node.func.id == "vars" and len(node.args) == 1:
                owner = hook("Attributes", self.visit(node.args[0]))
                return ast.Subscript(owner, ast.Constant("__dict__"), ast.Load())
            if node.func.id in ("eval", "exec") and node.args:
                namespace = ast.Call(name("globals"), [], [])
                node.args[0] = hook("evaluated", node.args[0], namespace)
            if node.func.id == "super" and not node.args and self._first:
                node.args = [name("__class__"), name(self._first)]
            return node
        match node:
            case ast.Call(ast.Name(called), [ast.GeneratorExp() as each], []) if (
                called in _CONSUMERS
            ):
                if _is_loop(each):
                    return hook("consumed", self.visit(node.func), self._clauses(each))
        self.generic_visit(node)
        node.func = at(hook("resolve", node.func), node)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return hook("listed", self._clauses(node)) if _is_loop(node) else self.generic_visit(node)

    def _clauses(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        """A function that runs the comprehension, and calls its argument with each element."""
        inner: ast.expr = ast.Call(name(_TAKE), [self.visit(node.elt)], [])
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                nothing = (thunk(ast.Constant(None)) for _ in range(2))
                inner = hook("branch", self.condition(test), thunk(inner), *nothing)
            bind = ast.comprehension(self.visit(loop.target), _packed([name(_ITEM)]), [], 0)
            once = ast.Subscript(ast.ListComp(inner, [bind]), ast.Constant(0), ast.Load())
            step = ast.Lambda(syntax.parameters(_ITEM), once)
            inner = hook("each", self.iterable(loop.iter), step)
        return ast.Lambda(syntax.parameters(_TAKE), inner)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = hook("iterated", node.iter)
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.generic_visit(node)
        node.value = node.value if node.arg else hook("unpacked", node.value)
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        pairs = zip(node.keys, node.values, strict=True)
        node.keys = [
            x if isinstance(x, ast.Constant | None) else hook("plain", x) for x in node.keys
        ]
        node.values = [x if key else hook("unpacked", x) for key, x in pairs]
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = hook("iterated", node.value)
        return node

    def iterable(self, node: ast.expr) -> ast.expr:
        """The head of a `for`, where `range`, `zip` and their kin may become loops in the IR."""
        if not isinstance(node, ast.Call) or getattr(node.func, "id", None) in _FRAME_READERS:
            plain: ast.expr = self.visit(node)
            return plain
        arguments = [self.iterable(each) for each in node.args]
        keywords = [self.visit(each) for each in node.keywords]
        return at(hook("over", self.visit(node.func), _packed(arguments), _named(keywords)), node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return hook(
            "binary", OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right)
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return hook("negation", self.visit(node.operand))
        return hook("unary", OPERATORS[type(node.op)], self.visit(node.operand))

    def condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters, so its operands' types need not agree."""
        if isinstance(node, ast.BoolOp) and _can_defer(*node.values[1:]):
            values: list[ast.expr] = [
                at(hook("truth", self.condition(each)), each) for each in node.values
            ]
            return at(_short_circuit(node.op, values), node)
        plain: ast.expr = self.visit(node)
        return plain

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _can_defer(*node.values[1:]):
            return self.generic_visit(node)
        return _short_circuit(node.op, [self.visit(each) for each in node.values])

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _can_defer(node.body, node.orelse):
            return self.generic_visit(node)
        arms = (thunk(self.visit(arm)) for arm in (node.body, node.orelse))
        return hook("choose", self.condition(node.test), *arms)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        names = [_COMPARISONS[type(op)] for op in node.ops]
        if len(names) == 1:
            return hook("compared", names[0], self.visit(node.left), self.visit(*node.comparators))
        if not _can_defer(*node.comparators):
            return self.generic_visit(node)
        links = [
            _packed([ast.Constant(each), thunk(self.visit(right))])
            for each, right in zip(names, node.comparators, strict=True)
        ]
        return hook("chained", self.visit(node.left), *links)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return hook("joined", *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return hook("formatted", self.visit(node.value), node.conversion, spec)


def _packed(items: list[ast.expr]) -> ast.expr:
    return ast.Tuple(items, ast.Load())


def _named(keywords: list[ast.keyword]) -> ast.expr:
    keys: list[ast.expr | None] = [
        ast.Constant(each.arg) if each.arg else None for each in keywords
    ]
    return ast.Dict(keys, [each.value for each in keywords])


def _short_circuit(op: ast.boolop, values: list[ast.expr]) -> ast.expr:
    combined = values[-1]
    for value in reversed(values[:-1]):
        combined = hook("both" if isinstance(op, ast.And) else "either", value, thunk(combined))
    return combined
