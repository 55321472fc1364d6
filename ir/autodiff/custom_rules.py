"""Differentiating the functions that come with their own derivatives.

A derivative runs the rule in place of the function, so the next one differentiates the rule. A rule
says nothing of captured values: their share comes from the function's body.
"""

from __future__ import annotations

from zymase.ir import Flags, Function, Value, Values, ops
from zymase.ir.analysis.activity import dependent_results
from zymase.ir.analysis.effects import without_effects
from zymase.ir.analysis.linearity import is_plainly_linear, require_linear
from zymase.ir.autodiff import forward, reverse
from zymase.ir.autodiff.packing import forms
from zymase.ir.builder import inline
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.custom import Custom, CustomJvp, CustomVjp, Final, Root, no_derivative
from zymase.ir.ops.tangent import Tangent, total, value_of


def _zeros(values: Values) -> list[Value]:
    return [ops.zeros(x.type) for x in values]


def _is_zero(x: Value) -> bool:
    is_product = isinstance(x.op, ops.Multiply)
    return not x.size or any(part.splat == 0 for part in (x.operands if is_product else [x]))


def _dense(values: Values) -> Tangents:
    return [Tangent(x) if x.type.inexact and x.splat != 0 else None for x in values]


def _sums(first: Tangents, second: Tangents) -> Tangents:
    return [total(pair) for pair in zip(first, second, strict=True)]


def _only(function: Function, start: int, flags: Flags) -> list[bool]:
    """Flags for all the parameters of `function`, given those from `start` on."""
    return [*[False] * start, *flags, *[False] * (len(function.parameters) - start - len(flags))]


def _applied(rule: Function, before: Values, seeds: Tangents, after: Values) -> forward.Dual:
    """Run a rule on `seeds`. Return its results, plain and as tangents with the seeds' masks."""
    pairs = zip(seeds, rule.parameter_types[len(before) :], strict=False)
    arguments = [*before, *(value_of(*pair) for pair in pairs), *after]
    values = inline(rule, arguments)
    tangents, given = _dense(values), [*[None] * len(before), *seeds, *[None] * len(after)]
    is_masked = any(seed and seed.live is not None for seed in seeds)
    if is_masked and is_plainly_linear(rule, list(map(bool, given))):
        models = zip(tangents, forward.push_forward(rule, arguments, given)[1], strict=True)
        tangents = [t.where(model.mask) if t and model else t for t, model in models]
    return values, tangents


def _transposed(function: Function, before: Values, after: Values, seeds: Tangents) -> Tangents:
    """Apply the transpose of `function`, which is linear in the parameters between `before` and
    `after`.
    """
    linear = function.parameters[len(before) : len(function.parameters) - len(after)]
    wanted = _only(function, len(before), [x.type.inexact for x in linear])
    arguments = [*before, *_zeros(linear), *after]
    _, gradients = reverse.pull_back(without_effects(function), arguments, wanted, seeds)
    return gradients[len(before) : len(before) + len(linear)]


@forward.dual.register(Custom)
def _dual(op: Custom, operands: Values, tangents: Tangents) -> forward.Dual:
    if isinstance(op, Final):
        raise no_derivative(op.problem)
    arguments, captured = operands[: op.count], operands[op.count :]
    own, others = tangents[: op.count], [*[None] * op.count, *tangents[op.count :]]
    size = len(op.primal.results)
    if isinstance(op, Root):
        root = op.emit(*operands)
        _, changes = forward.push_forward(op.residual, [*root, *captured], others)
        if not any(changes):
            return root, [None] * size
        return root, _applied(op.step, root, changes, captured)[1]
    derived: Tangents = [None] * size
    results: Values
    if not any(own):
        results = op.emit(*operands)
    elif isinstance(op, CustomJvp):
        results, both = _applied(op.jvp, arguments, own, captured)
        derived = both[size:]
    else:
        assert isinstance(op, CustomVjp)
        if not op.transposable:
            raise no_derivative(
                f"{op.primal.name} has a custom_vjp, which gives no forward derivative. "
                "Use reverse mode, or give it a custom_jvp, which serves both modes"
            )
        results = inline(op.fwd, operands)
        require_linear(
            op.bwd,
            _only(op.bwd, len(op.residual_types), [y.type.inexact for y in results[:size]]),
            f"forward mode needs the bwd rule of {op.primal.name} to be linear in the cotangent",
        )
        derived = _transposed(op.bwd, results[size:], captured, own)
    if any(dependent_results(op.primal, list(map(bool, others)), smooth=True)):
        _, rest = forward.push_forward(without_effects(op.primal), operands, others)
        derived = _sums(derived, rest)
    return results[:size], derived


@reverse.adjoint.register(Custom)
def _adjoint(
    op: Custom, operands: Values, results: Values, wanted: Flags, cotangents: Tangents
) -> tuple[Tangents, reverse.Augmented]:
    if isinstance(op, Final):
        raise no_derivative(op.problem)
    captured, others = operands[op.count :], _only(op.primal, op.count, wanted[op.count :])
    augmented = reverse.Augmented(lambda xs: op.emit(*xs), ())
    if isinstance(op, Root):
        seeds = _transposed(op.step, results, captured, cotangents)
        return reverse.pull_back(op.residual, [*results, *captured], others, seeds)[1], augmented
    own: Tangents = [None] * op.count
    if any(wanted[: op.count]) and isinstance(op, CustomJvp):
        own, augmented = _transposed_jvp(op, operands, wanted[: op.count], cotangents)
    elif any(wanted[: op.count]):
        assert isinstance(op, CustomVjp)
        residuals = [Value(type) for type in op.residual_types]
        _, own = _applied(op.bwd, residuals, cotangents, captured)
        augmented = reverse.Augmented(lambda xs: inline(op.fwd, xs), residuals)
    gradients: Tangents = [*own, *[None] * len(captured)]
    if any(dependent_results(op.primal, others, smooth=True)):
        _, rest = reverse.pull_back(without_effects(op.primal), operands, others, cotangents)
        gradients = _sums(gradients, rest)
    return gradients, augmented


def _transposed_jvp(
    op: CustomJvp, operands: Values, wanted: Flags, cotangents: Tangents
) -> tuple[Tangents, reverse.Augmented]:
    count, size = op.count, len(cotangents)
    linear, seeds = _only(op.jvp, count, wanted), [*[None] * size, *cotangents]
    problem = f"reverse mode needs the jvp rule of {op.primal.name} to be linear in the tangents"
    require_linear(op.jvp, linear, problem)
    follows = dependent_results(op.jvp, _only(op.jvp, count, [True] * count), smooth=False)
    for dy, seed, is_reached in zip(op.jvp.results, seeds, follows, strict=True):
        if seed and not is_reached and not _is_zero(dy):
            raise no_derivative(f"{problem}, but it returns a tangent that ignores them")
    pullback = reverse.Pullback(op.jvp, linear, forms(seeds))
    pullback.keep_only_results()

    def at_rest(xs: Values) -> list[Value]:
        return [*xs[:count], *_zeros(xs[:count]), *xs[count:]]

    def run(xs: Values) -> list[Value]:
        values = pullback.forward(at_rest(xs))
        return [*values[:size], *values[2 * size :]]

    stored = [Value(x.type) for x in pullback.stored]
    gradients = pullback.backward(at_rest(operands), stored, seeds)
    return gradients[count : 2 * count], reverse.Augmented(run, stored)
