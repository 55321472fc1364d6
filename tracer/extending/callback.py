"""`callback`: Python that is not traced, and runs each time the program does."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Array, TensorType, TraceError, ops
from zymase.ir.ops.host import Callback
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray, as_kind
from zymase.tracer.arrays.constants import is_weak, supported
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.arrays.lending import Shared, held_by
from zymase.tracer.extending import operands
from zymase.tracer.jit.compiled import name_of, require_callable
from zymase.tracer.objects import tree
from zymase.tracer.objects.tree import mapped
from zymase.tracer.state.lessons import here
from zymase.tracer.state.trace import current_trace, within_compile
from zymase.tracer.user_code import located, refusal, user_location


def _as_model(x: Any) -> Any:
    """A new array or number for each place, so that no two results are taken for one."""
    if conversion.is_traced(x) and conversion.asarray(x).kind is not Kind.ARRAY:
        return as_kind(np.zeros((), x.dtype), x.kind)
    if type(x) in (int, bool):
        return np.array(x)[()]
    if isinstance(x, type | np.generic) or not (hasattr(x, "shape") and hasattr(x, "dtype")):
        return x
    return np.broadcast_to(np.zeros((), x.dtype), conversion.integers(x.shape))


def _kind_of(model: Any) -> Kind:
    if type(model) is np.ndarray:
        return Kind.ARRAY
    return Kind.WEAK if is_weak(model) else Kind.SCALAR


class _Expected:
    """What the function must return."""

    def __init__(self, result_like: Any, name: str) -> None:
        self._label = f"the result of the callback {name}"
        self.structure, models = tree.flatten(mapped(_as_model, result_like))
        if self.structure != tree.Atom(type(None), None) and not models:
            raise located(
                TypeError(
                    "result_like must hold arrays or numbers like the results, or be None, "
                    f"but it is {result_like!r}"
                )
            )
        models = list(map(_as_model, models))
        self.types = [TensorType(np.shape(x), supported(np.result_type(x))) for x in models]
        self.kinds = list(map(_kind_of, models))
        self._is_tuple = type(result_like) is tuple

    def checked(self, returned: Any) -> list[Array]:
        if type(self.structure) is int and returned is not None:
            returned = np.asarray(returned)
        elif self._is_tuple and isinstance(returned, tuple):  # It may have named fields.
            returned = tuple(returned)
        try:
            places = list(tree.matching(self.structure, returned, self._label))
        except tree.Mismatch as mismatch:
            raise TypeError(f"{mismatch} as in result_like") from None
        found = {}
        for number, path, leaf in places:
            data, (shape, dtype) = np.asarray(leaf), self.types[number]
            if data.shape != shape:
                raise ValueError(f"{path} has shape {data.shape}, but result_like has {shape}")
            if not np.can_cast(data.dtype, dtype, "same_kind"):
                raise TypeError(f"{path} has dtype {data.dtype}, but result_like has {dtype}")
            found[number] = data.astype(dtype)
            if dtype.kind in "iu" and not np.array_equal(found[number], data):
                raise OverflowError(f"{path} does not fit into {dtype}, which result_like has")
        return [found[number] for number in range(len(self.types))]


def _copied(x: Any) -> Any:
    if isinstance(x, ConcreteArray):
        return x.on_host()
    return x.copy() if type(x) is np.ndarray else x


def _on_copies(structure: tree.Structure, kinds: list[Kind], shared: Shared, *data: Array) -> Any:
    """Make the call in `structure`. It may write to the arrays that it is passed."""
    leaves, nodes = list(map(as_kind, data, kinds)), list[Any]()
    fn, args, kwargs = tree.rebuild(structure, leaves, nodes)
    before, contents = held_by(structure, nodes), shared.contents()
    returned = fn(*args, **kwargs)
    if shared.contents() != contents:
        raise TraceError(
            "the callback changed an array that the compiled function reads, of which that has "
            "only a copy. Return the new contents"
        )
    after = held_by(structure, nodes)
    own = (n for n in tree.leaf_numbers(tree.parts_of(structure)[0]) if kinds[n] is Kind.ARRAY)
    same = len(before) == len(after) and all(map(operator.is_, before, after))
    if not same or any(leaves[n].tobytes() != data[n].tobytes() for n in own):
        raise TraceError(
            "the callback changed a variable or an object of the compiled function, of which it "
            "has only a copy. Return the new value, or keep it in a global"
        )
    return returned


def callback(fn: Callable[..., Any], result_like: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`fn(*args, **kwargs)`, run as plain Python on NumPy copies whenever the program gets here.

    `result_like` has the structure, shapes and dtypes of the result. It is None for no result.
    """
    require_callable(fn, "callback")
    expected, location = _Expected(result_like, name_of(fn)), user_location()

    def run(function: Any, /, *arguments: Any, **options: Any) -> list[Array]:
        try:
            return expected.checked(function(*arguments, **options))
        except Exception as error:
            located(error, location)
            raise

    if not within_compile():
        args, kwargs = mapped(_copied, (args, kwargs))
        results = run(fn, *args, **kwargs)
        return tree.rebuild(expected.structure, list(map(as_kind, results, expected.kinds)))
    if current_trace().handled:
        raise refusal(
            "a callback may raise at run time, and compiled code cannot pass that to the `except` "
            "clause around it. Put the `try` inside the function that is called back"
        )
    given = operands.taken_apart((fn, args, kwargs), to_keep=True)
    kinds = [leaf.kind for leaf in given.leaves]
    call = functools.partial(
        run, _on_copies, given.structure, kinds, Shared(name_of(fn), fn, args, kwargs)
    )
    site, channel = here("callback"), current_trace().channel
    channel.is_used = True
    op = Callback(
        lambda *data: channel.call(site, data, lambda: call(*data)), tuple(expected.types), call
    )
    values = op.emit(ops.constant(True), *(leaf.value for leaf in given.leaves))
    return tree.rebuild(expected.structure, list(map(TracedArray, values[:-1], expected.kinds)))
