"""Finding the work that a step can skip when a mask selects none of its lanes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from zymase.ir import ops
from zymase.runtime.native.expressions import Expr, own_cost

_WORTH_A_BRANCH = 25


def skippable(nodes: Sequence[Expr], roots: Sequence[Expr]) -> dict[Expr, dict[Expr, bool]]:
    """For each test that decides whether heavy work is used: that work, and if a select reads it.

    `nodes` are those under `roots`, each after its arguments.
    """
    if sum(map(own_cost, nodes)) < _WORTH_A_BRANCH:
        return {}
    tests: dict[Expr, Expr | None] = dict.fromkeys(roots)
    arms = set()
    for x in reversed(nodes):
        outer = tests.setdefault(x, None)
        for n, y in enumerate(x.args):
            test = outer
            if outer is None and isinstance(x.op, ops.Select) and n and x.args[0].axes:
                test = x.args[0] if n == 1 else ~x.args[0]
                arms.add(y)
            tests[y] = test if tests.get(y, test) is test else None
    groups: defaultdict[Expr, dict[Expr, bool]] = defaultdict(dict)
    for x in nodes:
        if (test := tests[x]) is not None and x.args and x.axes:
            groups[test][x] = x in arms
    return {x: work for x, work in groups.items() if sum(map(own_cost, work)) >= _WORTH_A_BRANCH}
