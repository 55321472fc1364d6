"""`autodiff`: a derivative with an activity for each argument, as in Enzyme."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import INDEX, Value, interpret, ops
from zymase.ir.builder import build
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.views import read_through
from zymase.tracer.callees.callee import call_callee
from zymase.tracer.derivatives.activities import (
    NO_NEED,
    Active,
    Annotation,
    BatchDuplicated,
    Const,
    Duplicated,
    Mode,
    StackedBatchDuplicated,
    require_mode,
)
from zymase.tracer.derivatives.closures import OpenClosure, is_closure
from zymase.tracer.derivatives.linearization import (
    Arrays,
    Linearization,
    bad_activity,
    differentiable,
    like,
    shadow_leaves,
)
from zymase.tracer.jit.compiled import call_compiled, require_callable
from zymase.tracer.objects import tree
from zymase.tracer.state.trace import current_region


def autodiff(mode: Mode, f: Any, /, *arguments: Any) -> tuple[Any, ...]:
    """`autodiff(mode, f, [return_activity], *annotated_arguments)`.

    Forward gives `(dy,)` or `(dy, y)`, and `()` or `(y,)` for a `Const` return. Reverse gives
    `(grads,)` or `(grads, y)`, with one gradient for each `Active` argument and None for the rest.
    """
    require_mode(mode)
    function = f.x if isinstance(f, Annotation) else f
    require_callable(function, "autodiff")
    opened: list[OpenClosure] = []
    if is_closure(function) and isinstance(f, Duplicated | BatchDuplicated):
        given = [f.dx] if isinstance(f, Duplicated) else f.dxs
        if not all(map(is_closure, given)):
            raise bad_activity("the shadow of the function must be a closure: use make_zero(f)")
        opened = primal, *shadows = [OpenClosure(each) for each in (function, *given)]
        f = Duplicated(primal, *shadows) if isinstance(f, Duplicated) else type(f)(primal, shadows)
    variant = autodiff, mode, *map(type, arguments)
    derivative: tuple[Any, ...] = call_compiled(variant, function, _autodiff, mode, f, *arguments)
    for each in opened:
        each.store()
    return derivative


class _Argument:
    """An annotated argument that is not `Const`."""

    def __init__(self, annotation: Annotation, label: str) -> None:
        self.annotation, self.label = annotation, label
        self.primal = differentiable(annotation.x, label)
        self.stacked = isinstance(annotation, StackedBatchDuplicated)
        self.shadows: Sequence[Any] = ()
        self.width: int | None = None
        if isinstance(annotation, Duplicated):
            self.shadows, self.width = [annotation.dx], 1
        elif isinstance(annotation, BatchDuplicated):
            if not isinstance(annotation.dxs, tuple | list):
                raise bad_activity(
                    f"the shadows of {label} must be a tuple. "
                    "For one array with a leading axis, use StackedBatchDuplicated"
                )
            self.shadows, self.width = annotation.dxs, len(annotation.dxs)
        elif isinstance(annotation, StackedBatchDuplicated):
            shapes = [x.shape for x in Arrays.of(annotation.dxs).leaves if x.type.inexact]
            if not shapes or not shapes[0]:
                raise bad_activity(f"the shadows of {label} must be floats with a leading axis")
            self.shadows, self.width = [annotation.dxs], shapes[0][0]
        if self.width == 0:
            raise bad_activity(f"{label} has width 0: give it at least one shadow")
        lead = (self.width,) if self.stacked and self.width else ()
        name = f"the shadow of {label}"
        self.shadow_leaves = [shadow_leaves(self.primal, each, name, lead) for each in self.shadows]

    def seed(self, number: int) -> Value:
        """The shadows of one leaf, with a leading axis if the width is above one."""
        model = self.primal.leaves[number]
        parts = [value_of(leaves[number], model.dtype) for leaves in self.shadow_leaves]
        if self.width == 1:
            return ops.reshape(parts[0], model.shape)
        return parts[0] if self.stacked else ops.stack(parts)

    def store_shadows(self, values: dict[int, Value]) -> None:
        for lane, (shadow, leaves) in enumerate(zip(self.shadows, self.shadow_leaves, strict=True)):
            new = {}
            for number, value in values.items():
                old = asarray(leaves[number])
                if not old.type.inexact:
                    raise bad_activity(
                        f"the shadow of {self.label} has dtype {old.dtype}: use floats"
                    )
                value = value if self.stacked or self.width == 1 else ops.row(value, lane)
                value = ops.convert(ops.reshape(value, old.shape), old.dtype)
                if old.kind is Kind.ARRAY:
                    old.write(value)
                else:
                    new[number] = TracedArray(value, old.kind)
            assign = current_region().assign
            if tree.replace_leaves(self.primal.structure, shadow, new, assign) is not shadow:
                raise bad_activity(
                    f"the shadow of {self.label} is a number, which cannot be added to. "
                    "Use Active, or an array"
                )


def _annotations(mode: Mode, f: Any, arguments: Sequence[Any]) -> tuple[Any, dict[str, Annotation]]:
    returns = None
    if arguments and isinstance(arguments[0], type) and issubclass(arguments[0], Annotation):
        returns, arguments = arguments[0], arguments[1:]
    if returns is not None and returns is not Const and (returns is Active) == mode.forward:
        valid = "Duplicated" if mode.forward else "Active"
        raise bad_activity(
            f"the return activity cannot be {returns.__name__} in {mode!r}: use {valid} or Const"
        )
    if isinstance(f, Active):
        raise bad_activity("the function cannot be Active. Use Duplicated(f, make_zero(f))")
    labelled = {"the function": f if isinstance(f, Annotation) else Const(f)}
    for number, argument in enumerate(arguments):
        label = f"argument {number}"
        if not isinstance(argument, Annotation):
            raise bad_activity(f"{label} has no activity. Wrap it in Const, Active or Duplicated")
        if mode.forward and isinstance(argument, Active):
            raise bad_activity(
                f"{label} is Active, which forward mode lacks. Use Duplicated(x, dx)"
            )
        labelled[label] = argument
    return returns, labelled


def _common_width(varied: Sequence[_Argument]) -> int:
    shadowed = [each for each in varied if each.width]
    for each in shadowed:
        if each.width != shadowed[0].width:
            raise bad_activity(
                f"{each.label} has width {each.width}, but {shadowed[0].label} has width "
                f"{shadowed[0].width}. Give all arguments the same number of shadows"
            )
    return (shadowed[0].width or 1) if shadowed else 1


class _Traced:
    """The call. Its results are what `f` returns, then what it leaves in its arguments."""

    def __init__(self, mode: Mode, labelled: dict[str, Annotation]) -> None:
        self._mode, self._labelled = mode, labelled
        self.varied = [_Argument(x, at) for at, x in labelled.items() if not isinstance(x, Const)]
        self.finals: list[tuple[_Argument, int, bool]] = []
        """For each result after the returned ones: whose leaf it is, and whether it was rebound."""
        self.changed: set[int] = set()
        own = {each.label: each.primal.leaves for each in self.varied}
        self._order = [
            leaf
            for label, x in labelled.items()
            for leaf in own.get(label) or tree.flatten(x.x)[1]
            if isinstance(leaf, TracedArray)
        ]
        function = labelled["the function"].x
        primals = [each.primal for each in self.varied]
        self.linear = Linearization(function, primals, self._body, self._order)

    def _body(self, copies: list[Any]) -> list[Value]:
        given = {label: annotation.x for label, annotation in self._labelled.items()}
        given.update((each.label, copy) for each, copy in zip(self.varied, copies, strict=True))
        starts = [[(x, x.value) for x in Arrays.of(copy).leaves] for copy in copies]
        self.returned = Arrays.of(call_callee(*given.values()))
        values = [leaf.value for leaf in self.returned.leaves]
        for each, copy, start in zip(self.varied, copies, starts, strict=True):
            if isinstance(each.annotation, Active):
                continue
            ends = shadow_leaves(each.primal, copy, f"after the call, {each.label}")
            for number, ((first, value), last) in enumerate(zip(start, ends, strict=True)):
                final = value_of(last, first.dtype)
                if last is not first and first.value is not value:
                    raise bad_activity(
                        f"the function both writes to an array of {each.label} and replaces it, "
                        "and one shadow cannot stand for the two. Do only one"
                    )
                if final is not value:
                    self._require_unshared(each, number)
                    self.changed.add(len(values))
                if final is not value or (first.type.inexact and not self._mode.forward):
                    self.finals.append((each, number, last is not first))
                    values.append(final)
        return values

    def _require_unshared(self, argument: _Argument, number: int) -> None:
        array = argument.primal.leaves[number]
        others = [x for x in self._order if x.storage is array.storage]
        others.pop(next(n for n, x in enumerate(others) if x is array))
        read = array.storage.held in current_region().sources.values() and not others
        if read or any(_may_overlap(array, other) for other in others):
            raise bad_activity(
                f"the function writes to {argument.label}, which shares memory with another array "
                "that it uses. Pass a copy"
            )


def _may_overlap(a: TracedArray, b: TracedArray) -> bool:
    if any(step.operands for step in (*a.steps, *b.steps)):
        return True
    type = a.storage.held.type.with_dtype(INDEX)

    def positions(x: TracedArray) -> Any:
        read = build(lambda value: [read_through(value, x.steps)], [type])
        return interpret.interpret(read, [np.arange(type.size).reshape(type.shape)])

    return bool(np.isin(positions(a), positions(b)).any())


def _autodiff(mode: Mode, f: Any, *arguments: Any) -> tuple[Any, ...]:
    returns, labelled = _annotations(mode, f, arguments)
    call = _Traced(mode, labelled)
    linear, returned, width = call.linear, call.returned, _common_width(call.varied)
    count = len(returned.leaves)
    outputs = [n for n in range(count) if linear.result_types[n].inexact and returns is not Const]
    if returns is Active and not outputs:
        raise bad_activity("the return activity is Active, but the function returns no floats")
    finals = {count + n: final for n, final in enumerate(call.finals)}
    shadowed = [n for n in finals if linear.result_types[n].inexact]
    owners = [(each, n) for each in call.varied for n in range(len(each.primal.leaves))]
    if mode.forward:
        seeds = {n: owners[n][0].seed(owners[n][1]) for n in linear.active}
    else:
        types = {n: linear.result_types[n] for n in outputs}
        seeds = {n: ops.full(x.stacked(width) if width > 1 else x, 1) for n, x in types.items()}
        seeds |= {n: finals[n][0].seed(finals[n][1]) for n in shadowed}
    kept, derived = linear.apply(
        mode.forward,
        seeds,
        [*outputs, *shadowed] if mode.forward else linear.active,
        [*range(count * mode.with_primal), *call.changed],
        width=width,
        strong_zero=mode.strong_zero,
        no_need=[n for n in linear.active if isinstance(owners[n][0].annotation, NO_NEED)],
    )
    primal = (returned.rebuilt([kept[n] for n in range(count)]),) if mode.with_primal else ()
    gradients = dict.fromkeys(labelled)
    for each in call.varied:
        mine = {n: final for n, final in finals.items() if final[0] is each}
        _store_primal(each, {mine[n][1]: (kept[n], mine[n][2]) for n in mine if n in call.changed})
        if mode.forward:
            each.store_shadows({mine[n][1]: derived[n] for n in mine if n in derived})
            continue
        values = {owners[n][1]: derived[n] for n in linear.active if owners[n][0] is each}
        if isinstance(each.annotation, Active):
            gradients[each.label] = _as_given(each.primal, values, call.varied, width)
        else:
            each.store_shadows(values)
    if not mode.forward:
        return (tuple(gradients.values())[1:], *primal)
    if returns is Const or (returns is None and not outputs):
        return primal
    return (_as_given(returned, {n: derived[n] for n in outputs}, call.varied, width), *primal)


def _store_primal(argument: _Argument, values: dict[int, tuple[Value, bool]]) -> None:
    new = {}
    for number, (value, rebound) in values.items():
        old = argument.primal.leaves[number]
        if rebound:
            new[number] = TracedArray(value, old.kind)
        else:
            old.write(value)
    structure, assign = argument.primal.structure, current_region().assign
    tree.replace_leaves(structure, argument.annotation.x, new, assign)


def _as_given(
    model: Arrays, values: dict[int, Value], varied: Sequence[_Argument], width: int
) -> Any:
    """A derivative in the form that the shadows came in: alone, as a tuple, or stacked."""
    wide = [
        ops.reshape(values[n], (width, *x.shape))
        if n in values
        else ops.zeros(x.type.stacked(width))
        for n, x in enumerate(model.leaves)
    ]
    if any(isinstance(each.annotation, BatchDuplicated) for each in varied):
        return tuple(model.derivative([ops.row(x, lane) for x in wide]) for lane in range(width))
    if any(each.stacked for each in varied):
        return tree.rebuild(model.structure, list(map(like, model.leaves, wide)))
    return model.derivative([values.get(n) for n in range(len(wide))])
