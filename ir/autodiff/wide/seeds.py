"""Recognising seeds that are rows of the identity, without materialising a large one."""

from __future__ import annotations

import numpy as np

from zymase.ir import INDEX, Array, Instruction, TensorType, Value, ops
from zymase.ir.analysis.contents import contents_if_constant
from zymase.ir.analysis.sparsity.colouring import UNSEEDED

LARGEST_LISTED = 1 << 22
"""The elements of a larger tensor are not gone through one by one."""


def _ones(seed: Value) -> tuple[Array, Array] | None:
    """The direction and the flat position of each one, in a seed that is otherwise zero."""
    width, size, core = seed.shape[0], seed.size // seed.shape[0], seed
    while isinstance(core.op, ops.Reshape | ops.Convert):  # These keep flat positions.
        core = core.operands[0]
    grid = TensorType((width, size), INDEX)
    match core:
        case Value(ops.Compare("EQ"), [rows, columns]) if rows.op == ops.Iota(grid, 0):
            offset = 0
            if isinstance(columns.op, ops.Add) and columns.operands[1].splat is not None:
                columns, offset = columns.operands[0], int(columns.operands[1].splat)
            if columns.op == ops.Iota(grid, 1) and 0 <= offset <= width - size:
                return np.arange(size) + offset, np.arange(size)
    if seed.size > LARGEST_LISTED or (data := contents_if_constant(seed)) is None:
        return None
    data = data.reshape(width, size)
    directions, positions = np.nonzero(data)
    return (directions, positions) if (data[directions, positions] == 1).all() else None


def seeded_columns(instruction: Instruction) -> Array | None:
    """For each direction the one element that it seeds, counting through all the seeds."""
    op = instruction.op
    if not isinstance(op, ops.Derivative) or op.width == 1:
        return None
    columns, start, count = np.full(op.width, UNSEEDED), 0, 0
    for seed in op.split_operands(instruction.operands)[1]:
        if seed.dtype.kind != "f" or (ones := _ones(seed)) is None:
            return None
        columns[ones[0]] = start + ones[1]
        start, count = start + seed.size // op.width, count + len(ones[0])
    return columns if count == op.width == len(np.unique(columns[columns >= 0])) else None
