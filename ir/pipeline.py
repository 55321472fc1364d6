"""The order in which the passes run."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import dataclass

from zymase.ir import Flags, Function, Instruction, Value, Values, ops
from zymase.ir.autodiff.differentiate import Expander, Pass, differentiate
from zymase.ir.autodiff.plan.contractions import contract_derivatives
from zymase.ir.autodiff.plan.hoist_derivatives import hoist_derivatives
from zymase.ir.autodiff.plan.mapped_reads import sink_mapped_reads
from zymase.ir.autodiff.plan.merge_derivatives import merge_derivatives
from zymase.ir.autodiff.plan.modes import choose_modes
from zymase.ir.autodiff.smoothing.spectra import depth_of
from zymase.ir.autodiff.wide.sweeps import Sweep
from zymase.ir.builder import replay_nested
from zymase.ir.passes.calls import share_calls
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.passes.driver import rewrite
from zymase.ir.passes.loops import (
    carried_windows,
    duplicates,
    fission,
    ordered_sums,
    parallel,
    predication,
    regions,
)
from zymase.ir.passes.needed import compute_needed_parts
from zymase.ir.passes.shared_sums import share_sums
from zymase.ir.passes.simplify import algebra, layout, products, smooth, stacked_sums, windows
from zymase.ir.verify import checked

REGION_RULES = (
    regions.rules + predication.rules + parallel.rules + carried_windows.rules + stacked_sums.rules
)
SIMPLIFICATIONS = (
    REGION_RULES
    + algebra.rules
    + smooth.rules
    + layout.rules
    + windows.rules
    + products.rules
    + duplicates.rules
    + ordered_sums.rules
    + fission.rules
)


def simplify(function: Function) -> Function:
    return rewrite(share_calls(function), SIMPLIFICATIONS)


def loosen(function: Function) -> Function:
    """Give up NumPy's order and rounding in additions and divisions, as `fast_math` asks."""

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        if not operands or not operands[0].type.inexact:
            return None
        if instruction.op == ops.Divide() and (uniform := ops.as_broadcast(operands[1])):
            return [operands[0] * ops.broadcast(1 / uniform[0], operands[0].shape, uniform[1])]
        op = ops.loosened(instruction.op)
        return op.emit(*operands) if op is not instruction.op else None

    kinds = ops.Add | ops.Subtract | ops.Divide
    return replay_nested(function, lambda region: region.contains(kinds), visit)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Passes make many objects and few cycles. On a large program, the search takes a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Pipeline:
    passes: tuple[Pass, ...]

    def __call__(self, function: Function) -> Function:
        with collector_paused():
            for each in self.passes:
                function = checked(each(function))
        return function


@dataclass(frozen=True)
class Differentiate:
    """Expands the enzyme ops, and runs `post_passes` on each function that it generates."""

    post_passes: Pass = simplify
    structured: bool = False
    """Whether wide derivatives make use of their seeds and of what is read of them."""
    has_room: bool = False
    """Whether a tape takes only the memory that is written to."""

    def __call__(self, function: Function) -> Function:
        return differentiate(function, self.post_passes, self.structured, self.has_room)


BEFORE_ENZYME = Pipeline((simplify, hoist_derivatives, merge_derivatives, simplify))
POST_PASSES = Pipeline((simplify, share_sums, compute_needed_parts, simplify))
_PLANNED = Pipeline(
    (
        *BEFORE_ENZYME.passes,
        sink_mapped_reads,
        simplify,
        compute_needed_parts,
        choose_modes,
        contract_derivatives,
        simplify,
    )
)
OPTIMIZED = Pipeline((*_PLANNED.passes, Differentiate(POST_PASSES, structured=True), POST_PASSES))
FOR_A_KERNEL = Pipeline((*_PLANNED.passes, Differentiate(POST_PASSES, True, True), POST_PASSES))
MINIMAL = Pipeline((Differentiate(remove_dead_code), remove_dead_code))
"""Only what it takes to execute."""


def _expander(function: Function) -> Expander:
    """For code that may be differentiated twice more."""
    return Expander(POST_PASSES, True, depth_of(function) + 2)


def expanded(function: Function) -> Function:
    """Without derivative ops, but still with the rules that further derivatives need."""
    if not function.contains(ops.Derivative | ops.Batch | ops.Call):
        return remove_dead_code(function)
    planned = _PLANNED(function)
    with ops.sums_are_loose():
        return remove_dead_code(_expander(function).expand(planned))


def optimized_sweep(function: Function, seeds: Flags) -> Sweep:
    """For a function whose results are all derivatives along the flagged parameters."""
    expander = _expander(function)
    planned = _PLANNED(function)
    with ops.sums_are_loose():
        return expander.sweep_of(planned, seeds, [True] * len(function.results))
