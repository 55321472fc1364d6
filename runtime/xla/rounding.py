"""Making XLA round each operation as NumPy does.

Its algebraic simplifier is turned off, since it regroups, cancels and takes reciprocals. LLVM then
still fuses a product into the addition that reads it, and no option or barrier stops that. So such
a product first has a zero of its own sign added to it, which changes no bit.
"""

from __future__ import annotations

import functools

import numpy as np

from zymase.ir import Function, Instruction, Value, Values, inverse, ops
from zymase.ir.analysis.blocks import over_blocks, read_block
from zymase.runtime.xla.regions import revised

OPTIONS = {"xla_disable_hlo_passes": "algsimp", "xla_allow_excess_precision": False}

_TERMS_PER_TRIP = 16

_HANDS_ON = ops.Copy | ops.Update | ops.Select | ops.Negate | ops.Convert | ops.Complex
_TAKES_FUSED = ops.Loose | ops.Reduce | ops.DotGeneral
_NEVER_ADDS = ops.Multiply | ops.Divide | ops.Sqrt | ops.Compare | ops.Bitcast | ops.Tanh


def _exposed_products(function: Function, is_outermost: bool) -> set[Value]:
    """The real products that may be fused into an addition that is not `Loose`."""
    exposed = set() if is_outermost else set(function.results)
    for op, operands, results, _ in reversed(function.instructions):
        if isinstance(op, _HANDS_ON):
            exposed.update(operands if results[0] in exposed else ())
        elif not isinstance(op, _TAKES_FUSED | _NEVER_ADDS):
            exposed.update(operands)
    return {x for x in exposed if isinstance(x.op, ops.Multiply) and x.dtype.kind == "f"}


def _rounded(a: Value, b: Value) -> Value:
    """Doubling is an addition, and halving is exact but for subnormal numbers."""
    product = a * b
    for x, factor in ((a, b.splat), (b, a.splat)):
        if factor == 2:
            return x + x
        if factor is not None and abs(factor) <= 1 and abs(np.frexp(factor)[0]) == 0.5:
            return product if x.dtype != np.float16 else _fenced(product)
    return _fenced(product)


def _fenced(product: Value) -> Value:
    word = np.iinfo(f"i{product.dtype.itemsize}")
    return product + ops.Bitcast(product.dtype)(ops.Bitcast(word.dtype)(product) & word.min)


def _plus_zero(x: Value, zero: Value) -> Value:
    if x.dtype.kind == "c":
        return ops.Complex()(*(_plus_zero(part(x), part(zero)) for part in (ops.real, ops.imag)))
    return x if np.signbit(zero.splat) else ops.select(x.eq(0), 0, x)


def _adds_zero(instruction: Instruction) -> bool:
    op, operands, _, _ = instruction
    terms = operands if op == ops.Add() else operands[1:] if op == ops.Subtract() else ()
    return any(x.type.inexact and x.splat == 0 for x in terms)


def round_as_written(function: Function) -> Function:
    """Also spells out `x + 0.0`, which would be dropped although it changes `-0.0`."""

    def find(region: Function, _: bool) -> set[Value]:
        with_zero = {each.results[0] for each in region.instructions if _adds_zero(each)}
        return with_zero | _exposed_products(region, region is function)

    def replace(instruction: Instruction, operands: list[Value]) -> Values:
        if not _adds_zero(instruction):
            return [_rounded(*operands)]
        x, zero = operands if operands[1].splat == 0 else operands[::-1]
        return [_plus_zero(x, zero if instruction.op == ops.Add() else -zero)]

    return revised(function, find, replace)


def _added(_: Instruction, operands: list[Value]) -> Values:
    (start, terms), axis = operands, 0
    if isinstance(terms.op, ops.Transpose):  # As batching leaves it. XLA would make a copy.
        axis, *others = terms.op.permutation
        terms, order = terms.operands[0], inverse(inverse(others))
    else:
        order = tuple(range(start.ndim))
    total = ops.transpose(start, inverse(order))

    def block(first: Value, count: int, state: Values) -> Values:
        rows = (read_block(terms, axis, first + n, 1) for n in range(count))
        return [functools.reduce(ops.Add(), (ops.reshape(x, total.shape) for x in rows), state[0])]

    count = terms.shape[axis]
    if count <= 2 * _TERMS_PER_TRIP:
        return [ops.transpose(block(ops.index_constant(0), count, [total])[0], order)]
    return [ops.transpose(over_blocks(count, _TERMS_PER_TRIP, block, [total])[0], order)]


def expand_ordered_sums(function: Function) -> Function:
    """XLA's own reductions choose their order, so these become loops."""

    def find(region: Function, _: bool) -> set[Value]:
        return {x.results[0] for x in region.instructions if isinstance(x.op, ops.OrderedSum)}

    return revised(function, find, _added) if function.contains(ops.OrderedSum) else function
