"""Making NaN win in maxima and minima, as StableHLO says it does."""

from __future__ import annotations

import jax
import numpy as np

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.runtime.xla.regions import revised

LOSES_NAN = jax.__version_info__ < (0, 12)
"""On a CPU, these versions hand long reductions, and the elementwise ops that feed them, to a
library whose maximum and minimum skip NaN."""
_LONG = 4096


def _is_at_risk(instruction: Instruction) -> bool:
    op, operands, _, _ = instruction
    joins = op.combiner if isinstance(op, ops.Reduce) else op
    is_extremum = isinstance(joins, ops.Maximum | ops.Minimum)
    return (
        is_extremum and operands[0].dtype.kind == "f" and (joins is op or operands[0].size >= _LONG)
    )


def _guarded(instruction: Instruction, operands: list[Value]) -> Values:
    if isinstance(op := instruction.op, ops.Reduce):
        total = ops.reduce_sum(ops.Abs()(*operands), op.axes)  # Faster than reducing a mask.
        has_nan = total.ne(total)
    else:
        has_nan = operands[0].ne(operands[0]) | operands[1].ne(operands[1])
    return [ops.select(has_nan, np.nan, *op.emit(*operands))]


def keep_nans(function: Function) -> Function:
    def find(region: Function, _: bool) -> set[Value]:
        return {each.results[0] for each in region.instructions if _is_at_risk(each)}

    return revised(function, find, _guarded)
