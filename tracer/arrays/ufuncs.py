"""What all elementwise ufuncs share: NumPy 2's promotion, broadcasting, `out=` and `where=`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from zymase.ir import BOOL, DType, Shape, Value, ops
from zymase.ir.types import BFLOAT16
from zymase.tracer.arrays import doubts, layout, registry
from zymase.tracer.arrays.array import PYTHON_TYPES, TracedArray, result
from zymase.tracer.arrays.constants import is_weak, supported
from zymase.tracer.arrays.conversion import asarray, cast, is_traced, value_of, writable
from zymase.tracer.arrays.operators import COMPARISONS
from zymase.tracer.arrays.registry import Use
from zymase.tracer.state.trace import current_trace

Kernel: TypeAlias = Callable[..., Value | tuple[Value, ...]]
"""Gets values of one shape, in the dtypes of NumPy's inner loop."""
K = TypeVar("K", bound=Kernel)

KERNELS: dict[np.ufunc, Kernel] = {}
_COMPARISONS = frozenset(COMPARISONS.values())


def kernel(*ufuncs: np.ufunc) -> Callable[[K], K]:
    """Register how `ufuncs` compute. Results are cast to the loop's dtypes afterwards."""

    def register(function: K) -> K:
        for ufunc in ufuncs:
            KERNELS[ufunc] = function
            registry.register(Use.TRACED, ufunc)(functools.partial(apply, ufunc))
        return function

    return register


def operand(x: Any) -> Any:
    """A traced array, or a Python number as it is."""
    return x if not is_traced(x) and is_weak(x) else asarray(x)


def promotion_type(x: Any) -> Any:
    """A dtype, or the Python type of a weakly typed number."""
    x = operand(x)
    if isinstance(x, TracedArray):
        return PYTHON_TYPES[x.dtype.kind] if is_weak(x) and x.dtype != BOOL else x.dtype
    return (
        BOOL if isinstance(x, bool) else next(t for t in (int, float, complex) if isinstance(x, t))
    )


def result_type(*operands: Any) -> DType:
    types = map(promotion_type, operands)
    return np.result_type(*(each() if isinstance(each, type) else each for each in types))


def common_shape(*shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def result_strides(
    shape: Shape, operands: Sequence[Any], order: str = "K"
) -> layout.Strides | None:
    traced = [x for x in operands if isinstance(x, TracedArray)]
    if order == "F" or (order == "A" and all(x.is_fortran for x in traced)):
        return layout.fortran(shape)
    if order != "K" or len(shape) < 2 or not any(x.layout for x in traced):
        return None
    return layout.like_operands(shape, [(x.shape, x.element_strides) for x in traced])


def as_mask(where: Any) -> TracedArray:
    """A `where=` argument."""
    if (mask := asarray(where)).dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool')")
    return mask


@functools.lru_cache(maxsize=4096)
def _resolve(ufunc: np.ufunc, key: tuple[Any, ...], dtype: Any, casting: Any) -> tuple[DType, ...]:
    types = tuple(each for _, each in key)
    forced: Any = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    )
    return tuple(map(supported, ufunc.resolve_dtypes(types, casting=casting, **forced)))


def loop_dtypes(
    ufunc: np.ufunc,
    operands: Sequence[Any],
    outs: Sequence[TracedArray | None],
    dtype: Any = None,
    casting: str = "same_kind",
) -> tuple[DType, ...]:
    types = [promotion_type(x) for x in operands]
    if ufunc in _COMPARISONS and any(each is int for each in types):
        # Integers compare by value, also with a Python int that their dtype cannot hold.
        huge = any(type(x) is int and not -(2**63) <= x < 2**63 for x in operands)
        if all(each is int or np.dtype(each).kind in "iu" for each in types):
            wide = np.dtype(np.float64 if huge else np.int64)
            types = [wide if each is int else each for each in types]
    types += [None if out is None else out.dtype for out in outs]
    key = tuple((isinstance(each, type), each) for each in types)  # `float == np.dtype(float)`
    return _resolve(ufunc, key, None if dtype is None else np.dtype(dtype), casting)


def apply(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    if not ufunc.nin <= len(inputs) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs, not {len(inputs)}")
    operands = [operand(x) for x in inputs[: ufunc.nin]]
    given = inputs[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    outs = [None if x is None or x is ... else writable(x) for x in given]
    outs += [None] * (ufunc.nout - len(outs))
    if ufunc.nout > 1:
        doubts.require_certain(operands)
    mask = None if where is True else as_mask(where)
    dtypes = loop_dtypes(ufunc, operands, outs, dtype, casting)
    shaped = [x for x in (*operands, *outs, mask) if isinstance(x, TracedArray)]
    shape = common_shape(*(x.shape for x in shaped))
    converted = map(value_of, operands, dtypes, [shape] * ufunc.nin)
    computed = KERNELS[ufunc](
        *(ops.convert(x, "f4") if x.dtype == BFLOAT16 else x for x in converted)
    )
    values = computed if isinstance(computed, tuple) else (computed,)
    results = []
    for value, loop_dtype, target in zip(values, dtypes[ufunc.nin :], outs, strict=True):
        value = ops.convert(value, loop_dtype)
        if current_trace().doubts and ufunc.nout == 1:
            value = doubts.elementwise(operands, value, functools.partial(apply, ufunc))
        if target is not None and target.shape != shape:
            raise ValueError(
                f"non-broadcastable output operand with shape {target.shape} "
                f"doesn't match the broadcast shape {shape}"
            )
        value = value if target is None else cast(value, target.dtype)
        if mask is not None:
            value = ops.select(mask.value, value, 0 if target is None else target.value)
        if target is None:
            wrap = TracedArray if out is ... else result
            target = wrap(value, strides=result_strides(shape, operands, (order or "K").upper()))
            for x in shaped:
                if x.ndim > 1 and not x.storage.has_one_order:
                    target.storage.has_one_order, target.storage.site = False, x.storage.site
        else:
            target.write(value)
        results.append(target)
    return results[0] if ufunc.nout == 1 else tuple(results)
