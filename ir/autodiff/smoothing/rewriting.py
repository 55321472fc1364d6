"""Applying the rewrites to a function, and to its branches and loops."""

from __future__ import annotations

from zymase.ir import Flags, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.activity import region_sources
from zymase.ir.autodiff.smoothing import constants, kinks, overflow
from zymase.ir.autodiff.smoothing.context import Context, held
from zymase.ir.builder import Builder, inline
from zymase.ir.ops.extrema import as_first_extremum
from zymase.ir.ops.known import KnownChoice
from zymase.ir.ops.special import Erf, Erfc
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.passes.loops.predication import with_cheaper_branches

_KINKED = ops.Abs | ops.Sign | ops.Maximum | ops.Minimum
_SINGULAR_AT_ZERO = ops.Sqrt | ops.Cbrt | ops.Power | ops.Log
_SATURATING = Erf | Erfc | ops.Logistic | ops.Exp | ops.Tanh | ops.Atan
_ANY = _KINKED | _SINGULAR_AT_ZERO | _SATURATING | ops.Expm1 | ops.Cosh


def _chosen(beats: ops.Compare, a: Value, b: Value) -> Value:
    """Python's `min` or `max`. Equal operands share the derivative, and a loser passes on none."""
    wins, is_tie = beats(b, a), a.eq(b)
    parts = ops.select(wins, 0, a), ops.select(wins | is_tie, b, 0)
    share = ops.select(is_tie, ops.full(a.type, 0.5), 1)
    return KnownChoice()(held(ops.select(wins, b, a)), *parts, share)


def _replacement(context: Context, y: Value) -> Value | None:
    op, (x, *others) = y.op, y.operands
    assert isinstance(op, ops.Elementwise)
    if (choice := as_first_extremum(y)) is not None:
        return _chosen(choice[0], *context.new.read(choice[1:]))
    flags = None
    if isinstance(op, _SINGULAR_AT_ZERO):
        flags = constants.fixed_zeros(context, x)
    elif isinstance(op, _SATURATING):
        flags = constants.fixed_infinities(context, x)
    if flags is not None:
        return op(constants.held_where(flags, context.new[x]), *context.new.read(others))
    return (
        overflow.in_range(context, y) if isinstance(op, ops.Divide | ops.Log | ops.Log1p) else None
    )


def smoothed(function: Function, flags: Flags, order: int) -> Function:
    """For up to `order` derivatives in the flagged parameters."""
    if not function.contains(_ANY):
        return function
    if (key := (smoothed, *flags, order)) not in function.memo:
        context = _planned(function, flags, order)
        if (flat := with_cheaper_branches(function)) is not function:  # An `if` is a kink too.
            context = max(context, _planned(flat, flags, order), key=lambda x: len(x.planned))
        function.memo[key] = _smoothed(context)
    return function.memo[key] or function


def _planned(function: Function, flags: Flags, order: int) -> Context:
    context = Context(function, flags, order)
    for op, _, results, _ in function.instructions:
        if isinstance(op, _KINKED):
            kinks.plan_kink(context, results[0])
        if isinstance(op, ops.Sqrt | ops.Abs):
            kinks.plan_norm(context, results[0])
    return context


def _smoothed(context: Context) -> Function | None:
    function, has_changed = context.function, False

    def visit(instruction: Instruction, operands: list[Value]) -> Values:
        nonlocal has_changed
        (op, old, results, _), found = instruction, None
        flags = [x in context.varied for x in old]
        if any(flags) and isinstance(op, ops.ControlFlow):
            inner = region_sources(op, flags, smooth=True)
            op = op.with_regions(*(smoothed(x, inner, context.order) for x in op.bodies), *op.tests)
        elif results and results[0] in context.planned:
            found = context.planned[results[0]]()
        elif isinstance(op, ops.Elementwise) and results[0] in context.varied:
            found = _replacement(context, results[0])
        has_changed |= found is not None or any(
            a is not b for a, b in zip(op.regions, instruction.op.regions, strict=True)
        )
        new = op.emit(*operands) if found is None else [found]
        context.new.bind(results, new)
        return new

    with Builder() as builder:
        context.new.bind(
            function.parameters, parameters := builder.parameters(function.parameter_types)
        )
        new = builder.finish(inline(function, parameters, visit), function.name)
    return remove_dead_code(new) if has_changed else None
