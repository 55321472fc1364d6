"""A function traced for differentiation in some of its arguments."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from zymase.ir import ActivityError, Binding, Function, Value, Values, ops
from zymase.ir.analysis.effects import without_effects
from zymase.ir.ops import Activity, Slot
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray, result
from zymase.tracer.arrays.conversion import asarray, is_traced
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.ragged.array import RaggedArray, ragged
from zymase.tracer.arrays.ragged.extents import Extents
from zymase.tracer.callees.callee import Callee, parameter_like
from zymase.tracer.jit.compiled import name_of
from zymase.tracer.objects import tree
from zymase.tracer.state.trace import Region
from zymase.tracer.user_code import located


def bad_activity(message: str) -> ActivityError:
    return located(ActivityError(message))


@dataclass(frozen=True)
class Arrays:
    """A flattened tree whose leaves are traced arrays."""

    structure: tree.Structure
    leaves: list[TracedArray]

    extents: Mapping[int, Extents] = field(default_factory=dict)
    """By number, those of the leaves that stand for arrays of run-time length."""

    @staticmethod
    def of(x: Any, keeps_lengths: bool = False) -> Arrays:
        flat = _Leaves()
        structure, leaves = flat.add(x), dict(enumerate(flat.leaves))
        found = {n: x for n, x in leaves.items() if keeps_lengths and type(x) is RaggedArray}
        leaves |= {n: x.padded for n, x in found.items()}
        extents = {n: x.extents for n, x in found.items()}
        return Arrays(structure, list(map(asarray, leaves.values())), extents)

    def holding(self, leaves: Sequence[TracedArray], nodes: list[Any] | None = None) -> Any:
        given = [ragged(x, self.extents.get(n, ())) for n, x in enumerate(leaves)]
        return tree.rebuild(self.structure, given, nodes)

    def rebuilt(self, values: Values) -> Any:
        """With these contents in place of the leaves'."""
        pairs = zip(self.leaves, values, strict=True)
        return self.holding([TracedArray(v, x.kind) for x, v in pairs])

    def derivative(self, values: Sequence[Value | None]) -> Any:
        """Shaped like the tree, with zeros for None, and NumPy scalars in place of Python's."""
        pairs = zip(self.leaves, values, strict=True)
        return self.holding([like(x, ops.zeros(x.type) if v is None else v) for x, v in pairs])


class _Leaves(tree.Flat):
    """An integer that has become an input is still no leaf."""

    def add(self, x: Any) -> tree.Structure:
        if type(x) is TracedArray and x.kind is Kind.WEAK and not x.type.inexact:
            if current_inputs().has_integers and x.binding() == Binding.ON_DEMAND:
                x = conversion.contents(x, "a part of the structure")
        return super().add(x)


def like(model: TracedArray, value: Value) -> TracedArray:
    return TracedArray(value) if model.kind is Kind.ARRAY else result(value)


def differentiable(x: Any, label: str, keeps_lengths: bool = False) -> Arrays:
    arrays = Arrays.of(x, keeps_lengths)
    if not any(leaf.type.inexact for leaf in arrays.leaves):
        what = f"has dtype {x.dtype}" if is_traced(x) else f"is {_described(x)}"
        raise bad_activity(
            f"{label} {what}, and holds nothing to differentiate. "
            "Pass floats: 2.0 for 2, or x.astype(float)"
        )
    return arrays


def _described(x: Any) -> str:
    return repr(x) if x is None or isinstance(x, int | str) else f"a {type(x).__name__}"


@dataclass(frozen=True)
class Signature:
    """A callee and where its inputs stand among its parameters. Holds nothing of any trace."""

    function: Function
    positions: tuple[int, ...]

    def quiet(self) -> Signature:
        """The callee without effects, for a derivative taken beside a run that has them."""
        return Signature(without_effects(self.function), self.positions)

    def apply(
        self,
        forward: bool,
        operands: Values,
        seeds: Mapping[int, Value],
        wanted: Collection[int],
        keep: Collection[int] = (),
        width: int = 1,
        strong_zero: bool = False,
        no_need: Collection[int] = (),
        any_mode: bool = False,
    ) -> tuple[dict[int, Value], dict[int, Value]]:
        """Emit the op. Gives the kept results and the wanted derivatives.

        Forward, `seeds` are by input and `wanted` lists results. In reverse it is the other way.
        """
        inputs, outputs = (seeds, wanted) if forward else (wanted, seeds)
        active, dropped = _FORWARD if forward else _REVERSE
        activity = [Activity.CONST] * len(operands)
        for n in inputs:
            activity[self.positions[n]] = dropped if forward and n in no_need else active
        constant = (Activity.CONST, Activity.CONST_NO_NEED)
        returns = tuple(
            ((active, dropped) if n in outputs else constant)[n not in keep]
            for n in range(len(self.function.results))
        )
        attributes = (self.function, tuple(activity), returns, width, strong_zero)
        op = (ops.ForwardDiff if forward else ops.AutoDiff)(*attributes, any_mode)
        order = sorted(seeds, key=self.positions.__getitem__ if forward else None)
        results = op.apply(operands, [seeds[n] for n in order])
        derived = {n: results[Slot(n if forward else self.positions[n], True)] for n in wanted}
        return {n: results[Slot(n, False)] for n in keep}, derived


_FORWARD = (Activity.DUP, Activity.DUP_NO_NEED)
_REVERSE = (Activity.ACTIVE, Activity.ACTIVE_NO_NEED)


class Linearization:
    """`body` gets private copies of the `arguments`, and returns the callee's results.

    The inputs are the leaves of all the arguments, numbered in order. Among the parameters, the
    arrays of `order` stand as they do there, if `body` uses them.
    """

    def __init__(
        self,
        fn: Any,
        arguments: Sequence[Arrays],
        body: Callable[[list[Any]], Values],
        order: Sequence[TracedArray] = (),
    ) -> None:
        self.arguments = arguments
        self.inputs = [leaf for argument in arguments for leaf in argument.leaves]
        self.active = [n for n, leaf in enumerate(self.inputs) if leaf.type.inexact]
        values = [leaf.value for leaf in self.inputs]

        def traced(region: Region) -> Values:
            copies, given = [], iter(values)
            for argument in arguments:
                nodes: list[Any] = []
                leaves = [parameter_like(region, leaf, next(given)) for leaf in argument.leaves]
                copies.append(argument.holding(leaves, nodes))
                for node in nodes:
                    region.made(node)
            return body(copies)

        self.callee = callee = Callee(name_of(fn), traced)
        operands = [*values, *callee.captured]
        ranks: dict[object, int] = {}
        for rank, leaf in enumerate(order):
            ranks.setdefault(id(leaf), rank)
            ranks.setdefault(leaf.storage.held, rank)
        keys = [*map(id, self.inputs), *callee.captured]
        shuffle = sorted(range(len(keys)), key=lambda n: ranks.get(keys[n], len(order)))
        self.operands = [operands[n] for n in shuffle]
        function = callee.function.taking(callee.function.parameters[n] for n in shuffle)
        self.signature = Signature(function, tuple(map(shuffle.index, range(len(values)))))
        self.result_types = function.result_types[: callee.result_count]

    def apply(
        self,
        forward: bool,
        seeds: Mapping[int, Value],
        wanted: Collection[int],
        keep: Collection[int] = (),
        **options: Any,
    ) -> tuple[dict[int, Value], dict[int, Value]]:
        """Emit the derivative op as the function's one run, so that its side effects take place."""
        side = range(self.callee.result_count, len(self.signature.function.results))
        kept, derived = self.signature.apply(
            forward, self.operands, seeds, wanted, {*keep, *side}, **options
        )
        self.callee.commit([kept[n] for n in side])
        return kept, derived

    def run(self) -> Values:
        """The function's results and side effects, without a derivative."""
        results = ops.Call(self.signature.function).emit(*self.operands)
        self.callee.commit(results[self.callee.result_count :])
        return results[: self.callee.result_count]


def per_argument(arguments: Sequence[Arrays], values: Mapping[int, Value]) -> list[Any]:
    """Derivatives by input, as trees shaped like the arguments."""
    numbers = itertools.count()
    return [x.derivative([values.get(next(numbers)) for _ in x.leaves]) for x in arguments]


def shadow_leaves(primal: Arrays, shadow: Any, label: str, lead: tuple[int, ...] = ()) -> list[Any]:
    """What `shadow` has for each leaf of `primal`. Its arrays have `lead` before their shapes."""
    found: dict[int, Any] = {}
    try:
        for number, path, leaf in tree.matching(primal.structure, shadow, label):
            model, given = primal.leaves[number], asarray(leaf)
            if model.type.inexact and given.shape != (*lead, *model.shape):
                raise bad_activity(
                    f"{path} has shape {given.shape}, but must have shape {(*lead, *model.shape)}"
                )
            if given.dtype.kind == "c" and model.dtype.kind == "f":
                raise bad_activity(f"{path} is complex, but belongs to a real value")
            found.setdefault(number, leaf)
    except tree.Mismatch as mismatch:
        raise bad_activity(f"{mismatch}; it must have the structure of its primal") from None
    return [found[number] for number in range(len(primal.leaves))]
