"""Loops and derivatives of our own Python functions on traced arrays.

These record a function directly, without the source rewriter. So the function must not write to an
array that it closes over, and has no `if` or `while` on traced values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import (
    Array,
    Flags,
    Function,
    Location,
    TensorType,
    Value,
    Values,
    ops,
    pipeline,
    real_dtype,
)
from zymase.ir.analysis.effects import without_effects
from zymase.ir.builder import Closure, closure, inline
from zymase.ir.ops import Activity
from zymase.ir.ops.host import Raise
from zymase.tracer.arrays.array import result
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.inputs import Inputs
from zymase.tracer.state.trace import Purpose, Region, Trace

Body: TypeAlias = Callable[..., Any]
"""Takes arrays, and gives one or a list of them."""


def arrays(values: Values) -> list[Any]:
    return list(map(result, values))


def values(x: Any) -> list[Value]:
    return [value_of(each) for each in (x if type(x) in (list, tuple) else [x])]


def constant(x: Any) -> Any:
    """`x`, as a constant to every derivative."""
    value = value_of(x)
    return result(ops.IgnoreDerivatives()(value) if value.type.inexact else value)


def table(data: Any) -> Any:
    """An array that never changes, so that the trace need not guard it."""
    return result(ops.constant(np.asarray(data)))


def zeros(shape: Sequence[int], dtype: Any = float) -> Any:
    return result(ops.zeros(TensorType(tuple(shape), np.dtype(dtype))))


def row(x: Any, position: Any) -> Any:
    """`x[position]`, with the position clamped and not checked."""
    return result(ops.row(value_of(x), value_of(position, np.int64)))


def with_row(x: Any, position: Any, new: Any) -> Any:
    update = value_of(new, x.dtype, x.shape[1:])
    return result(ops.with_row(value_of(x), value_of(position, np.int64), update))


def taken(x: Any, positions: Any) -> Any:
    """`x[positions]`, for positions that are known to be in range."""
    where = table(positions) if type(positions) is np.ndarray else positions
    return result(ops.take(value_of(x), value_of(where, np.int64)))


def summed_into(length: int, positions: Array, terms: Any) -> Any:
    """Each row of `terms` is added to the row of the result at its position."""
    blank = zeros((length, *terms.shape[1:]), terms.dtype)
    points = ops.constant(positions[:, None], np.int64)
    return result(ops.ScatterAdd()(blank.value, value_of(terms), points)) if terms.size else blank


def closed(body: Body, *models: Any) -> Closure:
    """`body` on arrays like the `models`."""
    return closure(lambda *xs: values(body(*arrays(xs))), [asarray(x).type for x in models])


def applied(function: Function | Closure, *xs: Any) -> Any:
    """The result, or a list if there are several. Arguments are cast and broadcast to fit."""
    function, captured = function if isinstance(function, Closure) else (function, ())
    pairs = zip(xs, function.parameter_types, strict=False)
    given = [value_of(x, type.dtype, type.shape) for x, type in pairs]
    found = arrays(inline(function, [*given, *captured]))
    return found[0] if len(found) == 1 else found


def quietly(function: Function) -> Function:
    """Without its checks and output, for points at which plain Python would not have called it.

    Guards stay, since the function is wrong where they fail.
    """
    return without_effects(function, keep=lambda op: isinstance(op, Raise))


class _Aside(Region):
    def locate(self) -> Location | None:
        return self.location


def aside(body: Body, types: Sequence[TensorType]) -> Function:
    """Trace `body` on its own, as a rule is when a pass asks for it. Derivatives are expanded."""
    trace = Trace()
    with _Aside(Purpose.FUNCTION, trace) as root:
        trace.inputs, root.location = Inputs(root, [], ()), None
        function = root.finish(values(body(*arrays(root.parameters(types)))))
    return pipeline.expanded(without_effects(function, keep=lambda op: type(op) is not ops.Check))


def _on_values(body: Body, state: Values) -> ops.Body:
    def step(*now: Value) -> list[Value]:
        after = body(*arrays(now))
        pairs = zip(after if type(after) in (list, tuple) else [after], state, strict=True)
        return [value_of(new, old.dtype, old.shape) for new, old in pairs]

    return step


def loop(test: Body, body: Body, *state: Any) -> list[Any]:
    """`while test(*state): state = body(*state)`."""
    start = values(state)
    return arrays(
        ops.while_loop(lambda *now: values(test(*arrays(now))), _on_values(body, start), start)
    )


def repeat(count: Any, body: Body, *state: Any, **options: Any) -> list[Any]:
    """`for n in range(count): state = body(n, *state)`. The options are `bound` and `policy`."""
    start = values(state)
    return arrays(
        ops.for_loop(value_of(count, np.int64), _on_values(body, start), start, **options)
    )


def mapped(body: Body, *xs: Any) -> Any:
    """`body`, which has one result, on the rows of `xs`."""
    size = len(xs[0])
    function, captured = closed(body, *(zeros(x.shape[1:], x.dtype) for x in xs))
    shared = (ops.repeated(x, size) for x in captured)
    return result(ops.Batch(function, (size,)).emit(*values(xs), *shared)[0])


def _derivative(
    kind: Any, f: Body, xs: Sequence[Any], active: Flags, seeds: Sequence[Any], **options: Any
) -> list[Any]:
    function, captured = closed(f, *xs)
    is_forward = kind is ops.ForwardDiff
    mark = Activity.DUP if is_forward else Activity.ACTIVE
    takes = tuple(mark if flag else Activity.CONST for flag in [*active, *[False] * len(captured)])
    op = kind(
        function,
        takes,
        (Activity.DUP_NO_NEED if is_forward else Activity.ACTIVE_NO_NEED,),
        **options,
    )
    return arrays(list(op.apply([*values(xs), *captured], values(seeds)).values()))


def push(f: Body, xs: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The tangent of `f(*xs)`, which has one result. A tangent of None is zero."""
    active = [x is not None for x in tangents]
    return _derivative(ops.ForwardDiff, f, xs, active, [x for x in tangents if x is not None])[0]


def pull(f: Body, xs: Sequence[Any], cotangent: Any, active: Flags | None = None) -> list[Any]:
    """The cotangent of each `active` argument, and None for the others."""
    active = [True] * len(xs) if active is None else active
    found = iter(_derivative(ops.AutoDiff, f, xs, active, [cotangent]) if any(active) else ())
    return [next(found) if flag else None for flag in active]


def gradient(f: Body, x: Any) -> Any:
    return pull(f, [x], zeros((), x.dtype) + 1)[0]


def sweeps(f: Body, x: Any, seeds: Any, forward: bool, **options: Any) -> Any:
    """A tangent, or else a cotangent, for each row of `seeds`."""
    kind, width = ops.ForwardDiff if forward else ops.AutoDiff, len(seeds)
    (found,) = _derivative(
        kind, f, [x], [True], [seeds if width > 1 else seeds[0]], width=width, **options
    )
    return found if width > 1 else found[None]


def jacobian(f: Body, x: Any) -> Any:
    """Of a real vector in a real vector."""
    ((size,), dtype), *_ = closed(f, x).function.result_types
    identity = ops.convert(ops.iota((size, size), 0).eq(ops.iota((size, size), 1)), dtype)
    return sweeps(f, x, result(identity), forward=False, any_mode=True)


def packed(parts: Sequence[Any], dtype: Any = None) -> Any:
    """As one real vector."""
    traced = list(map(asarray, parts))
    reals = [y for x in traced for y in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
    dtype = dtype or np.result_type(np.float32, *(x.dtype for x in reals))
    return result(ops.concatenate([ops.reshape(value_of(x, dtype), [x.size]) for x in reals]))


def unpacked(vector: Any, types: Sequence[TensorType]) -> list[Any]:
    found, start = [], 0
    for shape, dtype in types:
        parts, size = [], int(np.prod(shape))
        for _ in range(1 + (dtype.kind == "c")):
            part = ops.reshape(ops.slice_axis(vector.value, 0, start, start + size), shape)
            parts.append(ops.convert(part, real_dtype(dtype)))
            start += size
        found.append(ops.Complex()(*parts) if len(parts) == 2 else parts[0])
    return arrays(found)


def either(condition: Any, on_true: Body, on_false: Body) -> list[Any]:
    """Only the one that `condition` picks is run."""
    return arrays(
        ops.branch(value_of(condition), lambda: values(on_true()), lambda: values(on_false()))
    )
