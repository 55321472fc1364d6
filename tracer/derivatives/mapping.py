"""`vmap`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Value, Values, ops
from zymase.ir.builder import inline
from zymase.ir.ops.host import Callback
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.callees.callee import Callee, call_callee
from zymase.tracer.derivatives.linearization import Arrays
from zymase.tracer.jit.compiled import call_compiled, name_of, require_callable, transformed
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import recorded
from zymase.tracer.python import calls
from zymase.tracer.state.lessons import here, suspect
from zymase.tracer.state.speculation import is_blamed
from zymase.tracer.state.trace import Example, Purpose, Region
from zymase.tracer.user_code import located, refusal


def _axes(structure: tree.Structure, axes: Any, path: str) -> dict[int, tuple[int | None, str]]:
    try:
        return tree.spread(structure, axes, lambda x: x is None or type(x) is int, path)
    except tree.Mismatch as mismatch:
        raise located(ValueError(f"vmap: the axes {mismatch}")) from None


class _Mapped:
    """An argument with at least one mapped leaf."""

    def __init__(self, x: Any, axes: Any, label: str) -> None:
        self.arrays = Arrays.of(x)
        self.views: dict[int, tuple[TracedArray, str]] = {}
        """The mapped leaves, with their batch axis first."""
        for number, (axis, path) in _axes(self.arrays.structure, axes, label).items():
            leaf = self.arrays.leaves[number]
            if axis is None:
                continue
            if not -leaf.ndim <= axis < leaf.ndim:
                problem = f"{path} has shape {leaf.shape}, and no axis {axis} to map over"
                raise located(ValueError(f"vmap: {problem}. To share it, give it in_axes None"))
            order = list(range(leaf.ndim))
            self.views[number] = leaf.transpose(order.pop(axis), *order) if axis else leaf, path


def _vmap(f: Any, in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    each_axes = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
    if len(each_axes) != len(args):
        raise located(
            ValueError(f"vmap: in_axes has {len(each_axes)} entries for {len(args)} arguments")
        )
    mapped = {
        n: _Mapped(x, axes, f"argument {n}")
        for n, (x, axes) in enumerate(zip(args, each_axes, strict=True))
        if axes is not None
    }
    views = [view for argument in mapped.values() for view in argument.views.values()]
    if len({len(view) for view, _ in views}) != 1:
        sizes = ", ".join(f"{path} has {len(view)}" for view, path in views) or "no array is mapped"
        raise located(ValueError(f"vmap needs mapped axes of one length, but {sizes}"))
    size = len(views[0][0])
    if is_blamed(here(Purpose.MAPPED.name)):
        return _in_turn(f, mapped, size, out_axes, args, kwargs)
    operands = [view.value for view, _ in views]
    returned: list[Arrays] = []
    written: list[TracedArray] = []

    def body(region: Region) -> list[Value]:
        given, entries, stacks = list(args), [], iter(operands)
        region.entry = [Example(operands[0], len)]
        for n, argument in mapped.items():
            leaves = list(argument.arrays.leaves)
            for number, (view, _) in argument.views.items():
                parameter = region.parameter_for(
                    Example(next(stacks), operator.itemgetter(0)),
                    view.type.with_shape(view.shape[1:]),
                )
                leaves[number] = TracedArray(
                    parameter, Kind.ARRAY if parameter.ndim else Kind.SCALAR
                )
                entries.append((view, leaves[number], parameter))
            if argument.views:
                given[n] = tree.rebuild(argument.arrays.structure, leaves)
        before = [tree.flatten(given[n]) for n in mapped if mapped[n].views]
        returned.append(Arrays.of(_as_array(call_callee(f, *given, **kwargs))))
        after = [tree.flatten(given[n]) for n in mapped if mapped[n].views]
        if [(s, [*map(id, xs)]) for s, xs in before] != [(s, [*map(id, xs)]) for s, xs in after]:
            raise refusal("a mapped function cannot rebind parts of a mapped argument. Return them")
        changed = [
            (view, entry.value) for view, entry, first in entries if entry.value is not first
        ]
        written.extend(view for view, _ in changed)
        return [*(leaf.value for leaf in returned[0].leaves), *(value for _, value in changed)]

    callee = Callee(name_of(f), body, for_derivative=False)
    states = {x.storage for x in current_inputs().states()}
    if not states.issuperset(x.place.owner for x in callee.written):
        problem = refusal(
            "the mapped function writes to an array that the whole batch shares. "
            "Map that array too, or make it inside the function"
        )
        is_routine = callee.function.contains(Callback)
        raise suspect(problem, here(Purpose.MAPPED.name) if is_routine else None)
    if callee.written:
        results = _in_a_loop(callee, size, operands)
    else:
        shared = [ops.repeated(value, size) for value in callee.captured]
        results = ops.Batch(callee.function, (size,)).emit(*operands, *shared)
    callee.commit(results[callee.result_count :])
    count = len(returned[0].leaves)
    for view, value in zip(written, results[count : callee.result_count], strict=True):
        view.write(value)
    placed = _axes(returned[0].structure, out_axes, "the result")
    return tree.rebuild(
        returned[0].structure, [_placed(results[n], *placed[n]) for n in range(count)]
    )


def _in_a_loop(callee: Callee, size: int, operands: Values) -> Values:
    """The entries one after another, so that each draws where the last has left the generators."""
    count, starts = callee.result_count, [change.before for change in callee.written]

    def step(n: Value, *now: Value) -> list[Value]:
        current = dict(zip(starts, now[count:], strict=True))
        given = [*(ops.row(x, n) for x in operands), *(current.get(x, x) for x in callee.captured)]
        results = inline(callee.function, given)
        return [
            *(ops.with_row(x, n, y) for x, y in zip(now[:count], results, strict=False)),
            *results[count:],
        ]

    stacks = [ops.zeros(y.stacked(size)) for y in callee.function.result_types[:count]]
    return ops.for_loop(ops.index_constant(size), step, [*stacks, *starts])


def _in_turn(
    f: Any, mapped: dict[int, _Mapped], size: int, out_axes: Any, args: Any, kwargs: Any
) -> Any:
    """One call for each entry, where the entries' programs differ too much to be batched."""
    results = []
    for entry in range(size):
        given = list(args)
        for n, argument in mapped.items():
            leaves = dict(enumerate(argument.arrays.leaves))
            leaves.update((k, view[entry]) for k, (view, _) in argument.views.items())
            if argument.views:
                given[n] = tree.rebuild(argument.arrays.structure, [*leaves.values()])
        results.append(Arrays.of(_as_array(calls.call(f, *given, **kwargs))))
    if len({(x.structure, *(leaf.shape for leaf in x.leaves)) for x in results}) != 1:
        raise located(ValueError("vmap: the entries' results differ in shape. Pad them to one"))
    placed = _axes(results[0].structure, out_axes, "the result")
    columns = enumerate(zip(*(x.leaves for x in results), strict=True))
    stacks = [_placed(np.stack(column).value, *placed[n]) for n, column in columns]  # type: ignore[attr-defined]
    return tree.rebuild(results[0].structure, stacks)


def _as_array(y: Any) -> Any:
    return TracedArray(ops.constant(y)) if type(y) in (int, bool) else y


def _placed(value: Value, axis: int | None, path: str) -> TracedArray:
    if axis is None or not -value.ndim <= axis < value.ndim:
        raise located(
            ValueError(f"vmap: out_axes {axis} is not an axis of {path}, of shape {value.shape}")
        )
    return TracedArray(ops.move_axis(value, 0, axis))


@recorded
def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """`f` over a batch axis.

    `in_axes` is an axis, or a tuple with an entry for each positional argument: an axis, None for
    an argument that is shared, or a container of those. Keyword arguments are shared.
    """
    try:
        hash((in_axes, out_axes))
    except TypeError:
        require_callable(f, "vmap")
        return functools.partial(call_compiled, vmap, f, _vmap, f, in_axes, out_axes)
    return transformed(_vmap, f, in_axes, out_axes)
