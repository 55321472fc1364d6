"""Random numbers. The host draws them before each run, in the order that the function would."""

from __future__ import annotations

import copy
import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Binding, Value, ops
from zymase.tracer.arrays import conversion, opaque
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import from_constant
from zymase.tracer.arrays.registry import Group, Use, register
from zymase.tracer.objects.contents import RANDOM_SOURCES
from zymase.tracer.private.numpy import GLOBAL_RANDOM_STATE
from zymase.tracer.state.draws import Draw
from zymase.tracer.state.trace import current_region
from zymase.tracer.user_code import refusal


def _known(arguments: Any) -> Any:
    return opaque.known(arguments, "a parameter of a random draw")


def _schedule(draw: Callable[[], Any], example: Any = None, source: Any = None) -> Any:
    """An input that holds the draw for every trip of the enclosing loops, indexed by this trip."""
    region = current_region()
    trips = region.trips("a random draw")
    if example is None:
        region.draws.append(Draw(draw, None, source))
        return None
    model = from_constant(example)
    value = Value(model.type.with_shape((*(count for count, _ in trips), *model.shape)))
    region.draws.append(Draw(draw, value, source))
    for _, trip in trips:
        value = ops.row(value, trip)
    return TracedArray(value, model.kind)


def _new_generator(constructor: Any, /, *arguments: Any, **options: Any) -> Any:
    """A generator made by the function starts afresh at each call, from its seed if it has one."""
    make = functools.partial(constructor, *_known(arguments), **_known(options))
    generator = make()
    if any(generator is x for x in arguments):
        return generator
    seeded = any(x is not None for x in (*arguments, *options.values()))
    first = copy.deepcopy(generator)

    def restart() -> None:
        source = first if seeded else make()
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = source.bit_generator.state
        else:
            generator.set_state(source.get_state(legacy=False))

    _schedule(restart)
    return generator


for _make in (np.random.default_rng, np.random.RandomState, np.random.Generator):
    register(Use.ALWAYS, _make)(functools.partial(_new_generator, _make))


@register(Use.ALWAYS, *map(Group, RANDOM_SOURCES), Group("scipy", "rvs"))
def _method(method: Any, /, *arguments: Any, **options: Any) -> Any:
    return draw(getattr(method, "__self__", None), method.__name__, *arguments, **options)


@register(Use.ALWAYS, np.random.seed)
def _seed(seed: Any = None) -> Any:
    return draw(GLOBAL_RANDOM_STATE, "seed", seed)


def draw(source: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    """`source.name(*arguments, **options)`."""
    takes_data = (
        arguments and name in ("shuffle", "permutation", "choice") and np.ndim(arguments[0])
    )
    if takes_data and not isinstance(source, random.Random):
        if conversion.is_traced(arguments[0]) and "axis" not in options:
            return _rearranged(source, name, *arguments, **options)
    elif (
        name in _LOCATION_AND_SCALE and conversion.binding((arguments, options)) != Binding.CONSTANT
    ):
        if not isinstance(source, random.Random):
            return _LOCATION_AND_SCALE[name](source, *arguments, **options)
    if "out" in options or name == "shuffle":
        raise refusal(f"{name} cannot write into its argument here. Assign the result of a draw")
    arguments, options = _known(arguments), _known(options)
    rehearsal = source if isinstance(source, random.SystemRandom) else copy.deepcopy(source)
    example = getattr(rehearsal, name)(*copy.deepcopy(arguments), **copy.deepcopy(options))
    if example is not None and np.asarray(example).dtype.kind not in "biufc":
        raise refusal(
            f"{name} gives no numbers here. Draw them before calling the compiled function"
        )
    given = (options.get("random_state"), getattr(source, "random_state", source))
    advanced = next((x for x in given if isinstance(x, RANDOM_SOURCES)), None)
    advanced = None if isinstance(advanced, random.SystemRandom) else advanced
    return _schedule(
        functools.partial(getattr(source, name), *arguments, **options), example, advanced
    )


def _rearranged(source: Any, name: str, x: Any, /, *arguments: Any, **options: Any) -> Any:
    picked = x[
        draw(source, "permutation" if name == "shuffle" else name, len(x), *arguments, **options)
    ]
    if name != "shuffle":
        return picked
    x[...] = picked
    return None


def _standard(source: Any, name: str, size: Any, *parameters: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, parameters))
    return draw(source, name, shape or None if size is None else size)


def _normal(source: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + scale * _standard(source, "standard_normal", size, loc, scale)


def _uniform(source: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * _standard(source, "random", size, low, high)


def _exponential(source: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return scale * _standard(source, "standard_exponential", size, scale)


def _lognormal(source: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(_normal(source, mean, sigma, size))


_LOCATION_AND_SCALE: dict[str, Callable[..., Any]] = {
    "normal": _normal,
    "uniform": _uniform,
    "exponential": _exponential,
    "lognormal": _lognormal,
}
"""These take traced parameters, and can be differentiated in them."""
