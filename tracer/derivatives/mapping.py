"""`vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from zymase.ir import Value, ops
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.callees.callee import Callee
from zymase.tracer.derivatives.linearization import Arrays
from zymase.tracer.jit.compiled import call_compiled, name_of, require_callable, transformed
from zymase.tracer.objects import tree
from zymase.tracer.python import calls
from zymase.tracer.state.trace import Region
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
    operands = [view.value for view, _ in views]
    returned: list[Arrays] = []
    written: list[TracedArray] = []

    def body(region: Region) -> list[Value]:
        given, entries = list(args), []
        for n, argument in mapped.items():
            leaves = list(argument.arrays.leaves)
            for number, (view, _) in argument.views.items():
                parameter = region.parameter(view.type.with_shape(view.shape[1:]))
                leaves[number] = TracedArray(
                    parameter, Kind.ARRAY if parameter.ndim else Kind.SCALAR
                )
                entries.append((view, leaves[number], parameter))
            if argument.views:
                given[n] = tree.rebuild(argument.arrays.structure, leaves)
        before = [tree.flatten(given[n]) for n in mapped if mapped[n].views]
        returned.append(Arrays.of(_as_array(calls.call(f, *given, **kwargs))))
        after = [tree.flatten(given[n]) for n in mapped if mapped[n].views]
        if [(s, [*map(id, xs)]) for s, xs in before] != [(s, [*map(id, xs)]) for s, xs in after]:
            raise refusal("a mapped function cannot rebind parts of a mapped argument. Return them")
        changed = [
            (view, entry.value) for view, entry, first in entries if entry.value is not first
        ]
        written.extend(view for view, _ in changed)
        return [*(leaf.value for leaf in returned[0].leaves), *(value for _, value in changed)]

    callee = Callee(name_of(f), body, for_derivative=False)
    if callee.writes_arrays:
        raise refusal(
            "the mapped function writes to an array that the whole batch shares. "
            "Map that array too, or make it inside the function"
        )
    shared = [ops.repeated(value, size) for value in callee.captured]
    results = ops.Batch(callee.function, (size,)).emit(*operands, *shared)
    callee.commit([])
    count = len(returned[0].leaves)
    for view, value in zip(written, results[count:], strict=True):
        view.write(value)
    placed = _axes(returned[0].structure, out_axes, "the result")
    return tree.rebuild(
        returned[0].structure, [_placed(results[n], *placed[n]) for n in range(count)]
    )


def _as_array(y: Any) -> Any:
    return TracedArray(ops.constant(y)) if type(y) in (int, bool) else y


def _placed(value: Value, axis: int | None, path: str) -> TracedArray:
    if axis is None or not -value.ndim <= axis < value.ndim:
        raise located(
            ValueError(f"vmap: out_axes {axis} is not an axis of {path}, of shape {value.shape}")
        )
    return TracedArray(ops.move_axis(value, 0, axis))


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
