"""Loop nests that differ only in their buffers are written and compiled once, and then called."""

from __future__ import annotations

from collections.abc import Callable

from zymase.runtime.native.code import Register
from zymase.runtime.native.expressions import Axis, Expr, Known, Load, load
from zymase.runtime.native.memory import Buffer
from zymase.runtime.native.nests import Nest, rewritten, roots
from zymase.runtime.native.rewriting import substitute, walk
from zymase.runtime.native.unit import Unit

_FEWEST_STEPS = 4096
_MOST_BUFFERS = 4
"""In line, buffers are offsets from one address. Here each takes a register."""


def _form(nest: Nest, nodes: list[Expr], buffers: list[Buffer]) -> tuple[object, ...]:
    """What two nests share if they do the same."""
    numbers = {x: n for n, x in enumerate(dict.fromkeys([*nest.kept, *nest.reduced, *nodes]))}

    def kind(x: Expr) -> object:
        if type(x.op) is Load:
            return buffers.index(x.op.buffer)
        return x.limits if type(x.op) is Axis else x.op

    return (
        *((kind(x), x.dtype, *map(numbers.get, x.args)) for x in numbers),
        *((buffers.index(x.buffer), x.combine, *map(numbers.get, x[1:5])) for x in nest.stores),
        len(nest.kept),
        len(nest.reduced),
        frozenset(map(numbers.get, nest.serial)),
        *(x.size for x in buffers),
    )


def run_as_call(unit: Unit, nest: Nest, emit: Callable[[Unit, Nest], None]) -> bool:
    """Call the function that `emit` writes for such a nest. False if it is better off in line."""
    if nest.size < _FEWEST_STEPS or not nest.reduced:
        return False
    nodes = walk(roots(nest.stores))
    loads = {x: x.op.buffer for x in nodes if type(x.op) is Load}
    buffers = [*dict.fromkeys([*loads.values(), *(x.buffer for x in nest.stores)])]
    if (
        len(buffers) > _MOST_BUFFERS
        or any(type(x.op) is Known for x in nodes)
        or any(x.args[0].buffers or x.args[1].buffers for x in loads)
    ):
        return False
    draft, key = unit.draft, (_form(nest, nodes, buffers), unit.may_share and unit.repeats)
    if key not in draft.callees:
        inner = Unit(draft, ["ptr"] * (len(buffers) + 1))
        inner.may_share, inner.repeats = unit.may_share, unit.repeats
        scratch, *pointers = inner.parameters
        own = {x: inner.memory.given(x.size, at) for x, at in zip(buffers, pointers, strict=True)}
        changes = {x: load(own[loads[x]], x.dtype, *x.args) for x in loads}
        stores = rewritten(nest.stores, lambda xs: substitute(xs, changes))
        emit(inner, nest._replace(stores=[x._replace(buffer=own[x.buffer]) for x in stores]))
        inner.finish(name := f"nest{draft.module.number()}", scratch)
        draft.callees[key] = name, inner
    name, inner = draft.callees[key]
    room = unit.memory.new(inner.scratch_bytes)
    unit.call(Register("ptr", f"@{name}"), *map(unit.memory.pointer, [room, *buffers]))
    unit.memory.release(room)
    unit.work, unit.unpolled = unit.work + inner.work, unit.unpolled + inner.unpolled
    return True
