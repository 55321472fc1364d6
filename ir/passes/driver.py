"""The rewrite driver. Rules run as each op is emitted, so what a rule emits is rewritten too."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from zymase.ir import Function, IRError, Value, Values, ops, types_of
from zymase.ir.builder import Builder, replay
from zymase.ir.passes.dead_code import remove_dead_code

Rule: TypeAlias = Callable[..., Value | Values | None]
"""`(op, *operands)` to what replaces the results, or None to leave the op."""
R = TypeVar("R", bound=Rule)

MAX_DEPTH = 48
"""How many rewrites may be under way at once. This keeps a pass linear, and off the stack limit."""


class RuleSet:
    """Rules by the op classes they apply to, tried in the order given. Sets add up with `+`."""

    def __init__(self, entries: Iterable[tuple[tuple[type[ops.Op], ...], Rule]] = ()) -> None:
        self._entries = list(entries)
        self._by_class: dict[type[ops.Op], list[Rule]] = {}

    def __call__(self, *classes: type[ops.Op]) -> Callable[[R], R]:
        def register(rule: R) -> R:
            self._entries.append((classes, rule))
            self._by_class.clear()
            return rule

        return register

    def __add__(self, other: RuleSet) -> RuleSet:
        return RuleSet([*self._entries, *other._entries])

    def matching(self, op: ops.Op) -> list[Rule]:
        if type(op) not in self._by_class:
            found = [rule for classes, rule in self._entries if isinstance(op, classes)]
            self._by_class[type(op)] = found
        return self._by_class[type(op)]


class Rewriter(Builder):
    """A builder that applies `rules` to each op."""

    def __init__(self, rules: RuleSet) -> None:
        super().__init__()
        self.rules = rules
        self._depth = 0

    def rewrite(self, op: ops.Op, operands: Values) -> tuple[Value, ...] | None:
        if op.regions:
            regions = [rewrite(region, self.rules) for region in op.regions]
            if any(new is not old for new, old in zip(regions, op.regions, strict=True)):
                return self.emit(op.with_regions(*regions), operands)
        if self._depth >= MAX_DEPTH:
            return None
        self._depth += 1
        try:
            for rule in self.rules.matching(op):
                found: Any = rule(op, *operands)
                if found is not None:
                    results = (found,) if isinstance(found, Value) else tuple(found)
                    if types_of(results) != op.result_types(*types_of(operands)):
                        raise IRError(f"the rule {rule.__name__} changed the type of {op.name}")
                    return results
        finally:
            self._depth -= 1
        return None


def rewrite(function: Function, rules: RuleSet) -> Function:
    """Apply `rules` everywhere, fold constants, share repeated ops and drop dead ones."""
    if rules not in function.memo:
        with ops.sums_are_loose(False):  # A rule may be rewriting what the user wrote.
            result = remove_dead_code(replay(remove_dead_code(function), builder=Rewriter(rules)))
        function.memo[rules], result.memo[rules] = result, None
    return function.memo[rules] or function
