"""Any function of NumPy's, on lengths that keep changing.

A function that has no stand-in for such arrays is first traced for each length. After a few, or at
once if the length varies in a loop or from call to call, it runs on the host. If it only moves
elements, it is given their positions, and the program gathers them, so that derivatives still flow.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from zymase.ir import Shape, ops
from zymase.tracer.arrays import conversion, host
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.host_routine import results_site
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.ragged.array import RaggedArray, lifted, ragged
from zymase.tracer.arrays.registry import EVERYTHING, Use, register
from zymase.tracer.callees.parts import current_depth
from zymase.tracer.library.numpy.operands import stand_in
from zymase.tracer.objects import tree
from zymase.tracer.state.lessons import here
from zymase.tracer.state.rehearsal import rehearsal
from zymase.tracer.state.speculation import is_blamed
from zymase.tracer.state.trace import Region, current_trace
from zymase.tracer.user_code import public_name

_FEW_LENGTHS = 2
_MOVERS = frozenset(
    """atleast_3d array_split broadcast_to delete diag diagflat diagonal dsplit fftshift flatten
    hsplit ifftshift matrix_transpose moveaxis ravel repeat reshape resize roll rollaxis rot90
    sliding_window_view split squeeze swapaxes take take_along_axis tile tril triu unstack
    vsplit""".split()
)
"""Each element of their results is one of the first argument's, or is zero."""


def _on_host(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    """The results get room for the shapes that they have when every lane is live."""

    def full(x: Any) -> Any:
        return np.ones(x.padded.shape, x.dtype) if type(x) is RaggedArray else stand_in(x)

    shapes: dict[str, Shape] = {}
    given, named = tree.mapped(full, (arguments, dict(options)))
    with (
        contextlib.suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        Region.suspended(),
    ):
        structure, leaves = tree.flatten(function(*given, **named))
        shapes = {at: np.shape(leaves[n]) for at, n in tree.paths(structure) if type(n) is int}
    return host.call(function, arguments, options, larger=shapes.get)


@register(Use.ANY_LENGTH, EVERYTHING)
def _call(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    found = [x for x in conversion.traced_within((arguments, options)) if type(x) is RaggedArray]
    if not (found and host.is_possible()) or is_blamed(results_site(public_name(function))):
        return NotImplemented
    origins = [rehearsal().origin(e.length) for x in found for e in x.extents if e]
    is_few = len(current_trace().lessons.outcomes.get(here("length"), ())) <= _FEW_LENGTHS
    if is_few and not current_inputs().ragged and not any(x.varies and x.is_data for x in origins):
        return NotImplemented
    if any(callable(x) and not isinstance(x, type) for x in (*arguments, *options.values())):
        return NotImplemented
    is_float = any(x.dtype.kind in "fc" for x in conversion.traced_within((arguments, options)))
    if not (is_float and current_depth().order):
        return _on_host(function, arguments, options)
    if function.__name__ not in _MOVERS or "out" in options or not arguments:
        return NotImplemented
    source = lifted(arguments[0])
    numbers = ops.reshape(ops.iota([source.padded.size]) + 1, source.padded.shape)
    moved = _on_host(function, (ragged(numbers, source.extents), *arguments[1:]), options)
    pool = ops.pad_axis(ops.reshape(source.value, [numbers.size]), 0, 1, 0)

    def gathered(positions: Any) -> Any:
        x = lifted(positions)
        array = TracedArray(ops.take(pool, x.value), x.padded.kind)
        if x.padded.storage.aliases:
            array.storage.may_share(source.padded, x.padded.storage.site)
        return ragged(array, x.extents)

    return tree.map_leaves(gathered, moved)
