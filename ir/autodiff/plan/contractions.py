"""Taking a product with a Jacobian or a Hessian without forming that, as in `H @ v` and `v @ J`.

Weights over the directions go into the seeds. Weights over the outputs go into the function, where
an inner derivative meets them in its turn, and reverse mode is used if few outputs are left.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from zymase.ir import Array, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import origin
from zymase.ir.analysis.parts import picked
from zymase.ir.analysis.uses import Uses
from zymase.ir.autodiff.plan.fluxes import by_product_rule
from zymase.ir.autodiff.plan.functionals import LARGEST, Functional, Functionals, Product
from zymase.ir.autodiff.plan.modes import along, can_go_forward, has_own_rules
from zymase.ir.autodiff.plan.reads import Replacements, replaced, selected
from zymase.ir.autodiff.smoothing.spectra import depth_of
from zymase.ir.autodiff.wide.seeds import seeded_columns
from zymase.ir.builder import build, inline
from zymase.ir.ops import Activity, Slot
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.remarks import remark

_MOST_TRIES = 3
_TANGENT = (Activity.DUP_NO_NEED,)


def contract_derivatives(function: Function, is_nested: bool = False) -> Function:
    if not function.contains(ops.Derivative):
        return function
    if (key := (contract_derivatives, is_nested)) not in function.memo:
        function.memo[key] = _contracted(function, is_nested)
    return function.memo[key] or function


def _contracted(function: Function, is_nested: bool) -> Function | None:
    uses, has_changed = Uses(function), False
    functionals = Functionals(uses)

    def plan(instruction: Instruction, operands: list[Value]) -> Replacements | None:
        nonlocal has_changed
        op, is_derivative = instruction.op, isinstance(instruction.op, ops.Derivative)
        found = (
            _plan(instruction, operands, uses, functionals, is_nested) if is_derivative else None
        )
        if found is None:
            inner = [contract_derivatives(x, is_nested or is_derivative) for x in op.regions]
            if all(a is b for a, b in zip(inner, op.regions, strict=True)):
                return None
            found = dict(
                zip(instruction.results, op.with_regions(*inner).emit(*operands), strict=True)
            )
        has_changed = True
        return found

    new = replaced(function, plan)
    return contract_derivatives(remove_dead_code(new), is_nested) if has_changed else None


def _shrinking(found: Mapping[int, Callable[[], Functional]], whole: int) -> Iterator[Functional]:
    """The functionals at which the size halves, or more."""
    for size, make in found.items():
        if 0 < 2 * size <= whole:
            yield make()
        whole = size


def _plan(
    instruction: Instruction,
    operands: Values,
    uses: Uses,
    functionals: Functionals,
    is_nested: bool,
) -> Replacements | None:
    op = instruction.op
    assert isinstance(op, ops.Derivative)
    used = [
        (slot, y)
        for slot, y in zip(op.result_slots, instruction.results, strict=True)
        if uses.is_used(y)
    ]
    if len(used) != 1 or op.is_ordered:
        return None
    if op.width == 1 and not (
        op.callee.contains(ops.Derivative) or is_nested and can_go_forward(op)
    ):
        return None  # One direction of a first derivative costs the same in either mode.
    ((slot, y),) = used
    if not slot.is_shadow or y.dtype.kind != "f" or not y.size:
        return None
    sources = selected(uses, y)
    if not 0 < sum(x.size for x in sources) <= LARGEST or any(
        x.dtype != y.dtype for x in op.split_operands(operands)[1]
    ):
        return None
    reads = functionals.of(sources)
    site, outputs = _Site(instruction, op, operands, slot), y.size // op.width
    for functional in itertools.islice(_shrinking(reads, y.size), _MOST_TRIES):
        directions, elements = np.divmod(np.concatenate([origin(x)[1] for x in sources]), outputs)
        across = site.over_outputs if isinstance(op, ops.ForwardDiff) else site.over_inputs
        given = functional, directions, elements
        if found := site.over_directions(*given) or across(*given):
            remark("plan", "derivative of only the product that is read")
            return found
    if isinstance(op, ops.ForwardDiff) and op.width > 2 and op.callee.contains(ops.AutoDiff):
        if 1 in reads and (split := by_product_rule(op, operands, slot)) is not None:
            return {y: split}
    return None


def _is_dense(product: Product | None, length: int) -> bool:
    """A weight of zero could meet the infinite derivative of an element that is not read."""
    return (
        product is not None and product.typical.shape[1] == length and bool(product.typical.all())
    )


@dataclass
class _Site:
    """A derivative op, of whose results only the one in `slot` is read."""

    instruction: Instruction
    op: ops.Derivative
    operands: Values
    slot: Slot

    def _emit(self, op: ops.Derivative, primals: Values, seeds: Values, slot: Slot) -> Value:
        return replace(op, callee=contract_derivatives(op.callee, True)).apply(primals, seeds)[slot]

    def over_directions(
        self, functional: Functional, directions: Array, elements: Array
    ) -> Replacements | None:
        op, (primals, seeds) = self.op, self.op.split_operands(self.operands)
        product = (
            functional.as_product(directions, elements, op.width // 2) if op.width > 1 else None
        )
        if product is None or not _is_dense(product, op.width):
            return None

        def multiply(weights: Value) -> Value:
            lead = weights.shape[:1] * (len(product.firsts) > 1)
            columns = seeded_columns(self.instruction) if len(seeds) == 1 else None
            if columns is not None and np.array_equal(columns, range(seeds[0].size // op.width)):
                mixed = [ops.reshape(weights, (*lead, *seeds[0].shape[1:]))]
            else:
                weights = ops.reshape(weights, (*lead, op.width))
                mixed = [ops.DotGeneral(((len(lead),), (0,)))(weights, x) for x in seeds]
            return self._emit(replace(op, width=len(product.firsts)), primals, mixed, self.slot)

        return product.replacements(multiply)

    def over_inputs(
        self, functional: Functional, directions: Array, elements: Array
    ) -> Replacements | None:
        op, position = self.op, self.slot.position
        type = op.callee.parameter_types[position]
        product = (
            functional.as_product(elements, directions, 1)
            if can_go_forward(op) and type.size > 1
            else None
        )
        if product is None or not _is_dense(product, type.size):
            return None
        inner = replace(op, callee=contract_derivatives(op.callee, True))
        assert isinstance(inner, ops.AutoDiff)
        return product.replacements(
            lambda w: along(inner, self.operands, position, ops.reshape(w, type.shape))[self.slot]
        )

    def over_outputs(
        self, functional: Functional, directions: Array, elements: Array
    ) -> Replacements | None:
        op, (primals, seeds) = self.op, self.op.split_operands(self.operands)
        columns, most = seeded_columns(self.instruction), (len(np.unique(directions)) - 1) // 2
        if columns is None or len(seeds) != 1 or not op.any_mode or has_own_rules(op.callee):
            columns, most = None, op.width == 1 < len(np.unique(elements))
        if not (most and (product := functional.as_product(elements, directions, most))):
            return self._traced(functional, directions, elements)
        (support,), count = np.nonzero(product.typical.any(0)), len(product.firsts)
        if not product.typical[:, support].all():
            return None
        position = next(slot.position for slot in op.operand_slots if slot.is_shadow)

        def multiply(weights: Value) -> Value:
            weights = picked(weights, np.arange(count)[:, None] * weights.shape[1] + support)
            callee, extra = self._reading(support, weights)
            if columns is None:
                activity = (*op.activity, *[Activity.CONST] * len(extra))
                forward = replace(op, callee=callee, activity=activity, ret_activity=_TANGENT)
                return self._emit(forward, [*primals, *extra], seeds, Slot(0, True))
            activity = tuple(
                Activity.ACTIVE if n == position else Activity.CONST
                for n in range(len(callee.parameters))
            )
            reverse = ops.AutoDiff(
                callee, activity, (Activity.ACTIVE_NO_NEED,), count, op.strong_zero, True
            )
            rows = ops.constant(np.eye(count) if count > 1 else np.ones(1), weights.dtype)
            gradients = self._emit(reverse, [*primals, *extra], [rows], Slot(position, True))
            return picked(gradients, np.arange(count)[:, None] * primals[position].size + columns)

        return product.replacements(multiply)

    def _traced(
        self, functional: Functional, directions: Array, elements: Array
    ) -> Replacements | None:
        """One number from a derivative of order three or more: each direction reads its own sum."""
        op, (primals, seeds) = self.op, self.op.split_operands(self.operands)
        if depth_of(op.callee) < 2 or sum(y.size for y in functional.ends) > 1:
            return None
        product = functional.as_product(np.arange(len(elements)), np.zeros_like(elements), 1)
        if product is None or not product.is_constant:
            return None
        (entries,) = np.nonzero(product.typical[0])
        counts = np.bincount(directions[entries], minlength=op.width)
        if np.ptp(counts) or counts[0] < 2:
            return None
        rows = entries[np.argsort(directions[entries], kind="stable")].reshape(op.width, -1)
        callee, _ = self._reading(elements[rows], ops.constant(product.typical[0][rows]))
        forward = replace(op, callee=callee, ret_activity=_TANGENT)

        def multiply(_: Value) -> Value:
            square = self._emit(forward, primals, seeds, Slot(0, True))
            return ops.reduce_sum(picked(square, np.arange(op.width) * (op.width + 1)))

        return product.replacements(multiply)

    def _reading(self, places: Array, weights: Value) -> tuple[Function, Values]:
        """The callee with one result: the sums along the rows of weights times those elements."""
        callee, extra = self.op.callee, [weights] * (weights.constant is None)

        def body(*arguments: Value) -> list[Value]:
            y = picked(
                inline(callee, arguments[: len(callee.parameters)])[self.slot.position], places
            )
            terms = ops.broadcast_to(y, weights.shape) * (arguments[-1] if extra else weights)
            return [ops.reduce_sum(terms, [1])]

        types = [*callee.parameter_types, *(x.type for x in extra)]
        return remove_dead_code(build(body, types, callee.name)), extra
