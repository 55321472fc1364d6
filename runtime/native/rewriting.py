"""Walking the graph of expressions, and changing parts of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from zymase.ir import ops
from zymase.runtime.native.expressions import (
    Axis,
    Expr,
    Load,
    NonNegative,
    Pick,
    Sum,
    affine,
    all_of,
    apply,
    load,
    node,
    non_negative,
    pick,
    truth,
)


def walk(roots: Iterable[Expr], enters: Callable[[Expr], object] | None = None) -> list[Expr]:
    """Every node once, after its arguments. Those of a node that `enters` rejects are skipped."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        x = pending.pop()
        if x.args and (enters is None or enters(x)):
            for y in x.args:
                if y not in seen:
                    seen.add(y)
                    pending.append(y)
    return sorted(seen, key=lambda x: x.serial)


def _rebuilt(x: Expr, args: list[Expr]) -> Expr:
    match x.op:
        case ops.Elementwise() as op:
            return apply(op, *args)
        case Sum(offset, factors):
            return affine(offset, zip(args, factors, strict=True))
        case NonNegative():
            return non_negative(*args)
        case Load(buffer):
            return load(buffer, x.dtype, *args)
        case Pick():
            return pick(*args)
    return node(x.op, tuple(args), x.dtype)


def substitute(
    roots: Sequence[Expr], changes: Mapping[Expr, Expr], guards: Mapping[Expr, Expr] | None = None
) -> list[Expr]:
    """`roots` with all `changes` made at once, and simplified.

    `guards` say for some axes where the position that replaces them is in range. The loads that
    depend on those axes are guarded.
    """
    done = {old: new for old, new in changes.items() if old is not new}
    if not done and not guards:
        return list(roots)
    only_axes = all(type(x.op) is Axis for x in done)
    moved = {*done, *(guards or ())}

    def may_change(x: Expr) -> bool:
        return x not in done and not (only_axes and moved.isdisjoint(x.axes))

    for x in walk(roots, may_change):
        if x.args and may_change(x):
            args = [done.get(y, y) for y in x.args]
            if guards and type(x.op) is Load:
                args[1] &= all_of(guard for each, guard in guards.items() if each in x.args[0].axes)
            if any(new is not old for new, old in zip(args, x.args, strict=True)):
                done[x] = _rebuilt(x, args)
    return [done.get(x, x) for x in roots]


def assuming(roots: Sequence[Expr], conditions: Iterable[Expr]) -> list[Expr]:
    """`roots`, simplified for where all `conditions` hold."""
    changes: dict[Expr, Expr] = {}
    tests = [x for x in walk(roots) if type(x.op) is NonNegative]
    for condition in conditions:
        changes |= {condition: truth(True), ~condition: truth(False)}
        for test in tests if type(condition.op) is NonNegative else ():
            (x,), (known,) = test.args, condition.args
            if x.axes == known.axes:
                if (x - known).limits[0] >= 0:
                    changes[test] = truth(True)
                elif (x + known).limits[1] < 0:
                    changes[test] = truth(False)
    return substitute(roots, changes)
