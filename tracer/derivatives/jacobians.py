"""Whole matrices of derivatives, each from one wide op on identity seeds."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from zymase.ir import ActivityError, TensorType, Value, ops, real_dtype
from zymase.ir.ops.custom import lacks_forward_mode
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.derivatives.activities import Mode, require_mode
from zymase.tracer.derivatives.gradients import (
    Argnums,
    Selected,
    as_float,
    checked_argnums,
    positions,
)
from zymase.tracer.derivatives.linearization import bad_activity, differentiable
from zymase.tracer.jit.compiled import transformed
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import recorded
from zymase.tracer.python import calls
from zymase.tracer.state.checks import check

Blocks = dict[tuple[int, int], Value]
"""By result and input: a matrix with a row for each element of the one, a column for the other."""
_OUTER = Mode(forward=True)
"""That of a Hessian. The user did not name it, so the passes may choose another."""


def _directions(type: TensorType) -> int:
    """A complex element has two."""
    return type.size * (2 if type.dtype.kind == "c" else 1)


def _seeds(types: Mapping[int, TensorType], width: int, first: Value | None) -> dict[int, Value]:
    """`width` rows of the identity over all directions of `types`, from row `first` on."""
    seeds, offset = {}, 0
    for number, type in types.items():
        grid, parts = (width, type.size), []
        rows = ops.iota(grid, 0)
        rows = rows if first is None else rows + ops.broadcast_to(first, grid)
        for _ in range(2 if type.dtype.kind == "c" else 1):
            columns = ops.iota(grid, 1) + offset if offset else ops.iota(grid, 1)
            parts.append(ops.convert(rows.eq(columns), real_dtype(type.dtype)))
            offset += type.size
        seed = ops.Complex()(*parts) if len(parts) == 2 else parts[0]
        seeds[number] = ops.reshape(seed, type.stacked(width).shape if width > 1 else type.shape)
    return seeds


def _sweeps(
    call: Selected,
    mode: Mode,
    seeded: Mapping[int, TensorType],
    wanted: Mapping[int, TensorType],
    chunk: int | None,
    any_mode: bool,
) -> list[Value]:
    """For each wanted value, a matrix with a row for each seeded direction."""
    total = sum(map(_directions, seeded.values()))
    width = min(chunk or total, total)
    options: dict[str, Any] = {
        "width": width,
        "strong_zero": mode.strong_zero,
        "any_mode": any_mode,
    }

    def flat(derived: Mapping[int, Value]) -> list[Value]:
        return [ops.reshape(derived[n], (width, type.size)) for n, type in wanted.items()]

    if total and width == total:
        return flat(call.apply(mode.forward, _seeds(seeded, width, None), wanted, **options)[1])
    call.run()
    count = -(-total // width) if total else 0
    signature = call.signature.quiet()

    def sweep(number: Value, first: Value, *rows: Value) -> list[Value]:
        # With `first` as state, each trip waits for the last, and no pass joins the chunks again.
        seeds = _seeds(seeded, width, first)
        _, derived = signature.apply(mode.forward, call.operands, seeds, wanted, **options)
        pairs = zip(rows, flat(derived), strict=True)
        return [first + width, *(ops.with_row(x, number, y) for x, y in pairs)]

    rows = [ops.zeros(type.with_shape((count, width, type.size))) for type in wanted.values()]
    if count:
        _, *rows = ops.for_loop(ops.index_constant(count), sweep, [ops.index_constant(0), *rows])
    return [ops.slice_axis(ops.reshape(x, (count * width, x.shape[2])), 0, 0, total) for x in rows]


def _joined(rows: Value, seeded: TensorType, forward: bool) -> Value:
    """One row for each element, from the rows for its real and imaginary directions.

    A real function of `z` has `d/dRe + i d/dIm`, and a complex one its complex derivative.
    """
    if seeded.dtype.kind != "c":
        return rows
    along_real, along_imag = (ops.slice_axis(rows, 0, n, n + seeded.size) for n in (0, seeded.size))
    if rows.dtype.kind != "c":
        precision = np.promote_types(rows.dtype, np.float32)
        return ops.Complex()(ops.convert(along_real, precision), ops.convert(along_imag, precision))
    size = ops.reduce(ops.ReduceMax, ops.Abs()(along_real) + ops.Abs()(along_imag))
    tolerance = ops.broadcast_to(size * float(np.finfo(rows.dtype).eps) ** 0.5, along_real.shape)
    check(
        ~(ops.Abs()(along_imag - along_real * 1j) > tolerance),
        ActivityError,
        "the function is not holomorphic here, so it has no complex Jacobian. "
        "Differentiate in the real and imaginary parts, or use jvp or vjp",
    )
    return along_real if forward else ops.conj(along_real)


def _blocks(call: Selected, mode: Mode | None, chunk: int | None) -> Blocks:
    inputs = {n: call.inputs[n].type for n in call.active}
    outputs = dict(enumerate(call.result_types))
    if not outputs or not all(type.inexact for type in outputs.values()):
        raise bad_activity("a Jacobian needs a function that returns floats, and nothing else")
    columns, rows = (sum(map(_directions, types.values())) for types in (inputs, outputs))
    forward = columns <= rows and not lacks_forward_mode(call.signature.function)
    any_mode, mode = mode is None or mode is _OUTER, mode or Mode(forward=forward)
    seeded, wanted = (inputs, outputs) if mode.forward else (outputs, inputs)
    blocks = {}
    matrices = _sweeps(call, mode, seeded, wanted, chunk, any_mode)
    for other, matrix in zip(wanted, matrices, strict=True):
        offsets = itertools.accumulate(map(_directions, seeded.values()), initial=0)
        for (number, type), (start, stop) in zip(
            seeded.items(), itertools.pairwise(offsets), strict=True
        ):
            block = _joined(ops.slice_axis(matrix, 0, start, stop), type, mode.forward)
            if mode.forward:
                blocks[other, number] = ops.matrix_transpose(block)
            else:
                blocks[number, other] = block
    return blocks


def _jacobian(
    f: Any, argnums: Argnums, mode: Mode | None, chunk: int | None, /, *args: Any, **kwargs: Any
) -> Any:
    call = Selected(f, argnums, args, kwargs, lambda returned: [as_float(returned)])
    blocks = _blocks(call, mode, chunk)

    def entry(output: int, input: int) -> Any:
        y, x = call.result_types[output], call.inputs[input].type
        type = TensorType(
            (*y.shape, *x.shape), np.promote_types(y.dtype, x.dtype if x.inexact else y.dtype)
        )
        if (output, input) not in blocks:
            return result(ops.zeros(type))
        return result(ops.convert(ops.reshape(blocks[output, input], type.shape), type.dtype))

    def row(output: int) -> Any:
        entries = (entry(output, input) for input in range(len(call.inputs)))
        return call.like_argnums(
            [tree.rebuild(x.structure, [next(entries) for _ in x.leaves]) for x in call.arguments]
        )

    return tree.rebuild(call.parts[0].structure, list(map(row, range(len(call.result_types)))))


def _checked_chunk(chunk: int | None) -> int | None:
    if chunk is None:
        return None
    if isinstance(chunk, bool) or not isinstance(chunk, int | np.integer) or chunk < 1:
        raise bad_activity(f"chunk must be a positive integer, not {chunk!r}")
    return int(chunk)


@recorded
def jacobian(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    mode: Mode | None = None,
    chunk: int | None = None,
) -> Any:
    """The Jacobian, of shape `out.shape + in.shape`.

    `mode` is `Forward` or `Reverse`, and by default whichever has fewer directions to go through.
    `chunk` bounds how many go through at once.
    """
    if mode is not None:
        require_mode(mode)
    return transformed(_jacobian, f, checked_argnums(argnums), mode, _checked_chunk(chunk))


def _hessian(f: Any, argnums: Argnums, chunk: int | None, /, *args: Any, **kwargs: Any) -> Any:
    first = functools.partial(_jacobian, f, argnums, None, chunk)
    return _jacobian(first, argnums, _OUTER, chunk, *args, **kwargs)


@recorded
def hessian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, chunk: int | None = None
) -> Any:
    """The second derivatives, of shape `out.shape + in.shape + in.shape`."""
    return transformed(_hessian, f, checked_argnums(argnums), _checked_chunk(chunk))


def _laplacian(f: Any, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    """The trace of the Hessian in one vector that holds every differentiated element."""
    chosen = {n: differentiable(args[n], f"argument {n}") for n in positions(argnums, len(args))}
    leaves = [x for argument in chosen.values() for x in argument.leaves if x.type.inexact]
    if any(x.dtype.kind == "c" for x in leaves):
        raise bad_activity("a Laplacian needs real arguments. Pass the real and imaginary parts")
    vector = np.concatenate([x.ravel() for x in leaves]) if len(leaves) > 1 else leaves[0].ravel()

    def on_vector(v: Any) -> Any:
        ends = itertools.accumulate(x.size for x in leaves)

        def cut(x: TracedArray) -> Value:
            if not x.type.inexact:
                return x.value
            end = next(ends)
            part = ops.slice_axis(v.value, 0, end - x.size, end)
            return ops.convert(ops.reshape(part, x.shape), x.dtype)

        given = {n: x.rebuilt([cut(leaf) for leaf in x.leaves]) for n, x in chosen.items()}
        return calls.call(f, *(given.get(n, x) for n, x in enumerate(args)), **kwargs)

    on_vector.__name__ = getattr(f, "__name__", "f")
    return tree.map_leaves(lambda h: h.trace(0, -2, -1), _hessian(on_vector, 0, None, vector))


@recorded
def laplacian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Any:
    """The sum of the unmixed second derivatives, shaped like the result of `f`."""
    return transformed(_laplacian, f, checked_argnums(argnums))
