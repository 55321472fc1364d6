"""Making generators, and calling their methods. A generator's state is an array of the trace."""

from __future__ import annotations

import functools
import random
from typing import Any

import numpy as np

from zymase.ir import Binding
from zymase.tracer.arrays import conversion, dispatch, host, opaque
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.registry import Group, Use, register
from zymase.tracer.library.random import numpy_methods, python_methods
from zymase.tracer.library.random.draws import by_method
from zymase.tracer.objects.generators import GENERATORS, is_generator, words_of
from zymase.tracer.objects.tree import mapped
from zymase.tracer.private.numpy import GLOBAL_RANDOM_STATE
from zymase.tracer.python.values import made
from zymase.tracer.state.trace import current_region, current_trace
from zymase.tracer.user_code import signature_of

_TAKE_COUNTS = frozenset(
    "binomial negative_binomial hypergeometric multinomial integers randint randrange seed".split()
)
"""The methods whose first integers are parameters. Any other integer may be a size."""


def _first_words(constructor: Any, /, *arguments: Any, **options: Any) -> Any:
    return words_of(constructor(*arguments, **options))


def _new_generator(constructor: Any, /, *arguments: Any, **options: Any) -> Any:
    """One that the function makes starts afresh at each call, from its seed if it has one."""
    given = [x for x in (*arguments, *options.values()) if x is not None]
    if any(isinstance(x, (*GENERATORS, np.random.BitGenerator)) for x in given):
        new = constructor(*arguments, **options)
        return new if any(new is x for x in given) else made(new)
    if given and conversion.binding(given) == Binding.CONSTANT:
        return made(opaque.call_with_contents(constructor, arguments, options))
    words = host.call(_first_words, (constructor, *arguments), options)
    current_inputs().state_of(new := made(constructor(0))).write(words.value)
    return new


def _new_bits(constructor: Any, /, *arguments: Any, **options: Any) -> Any:
    if all(x is None for x in (*arguments, *options.values())):
        current_trace().guards.never(f"a {constructor.__name__} without a seed")
        current_region().will_run_unseen(constructor.__name__)
    return opaque.call_with_contents(constructor, arguments, options)


for _make in (np.random.default_rng, *GENERATORS):
    register(Use.ALWAYS, _make)(functools.partial(_new_generator, _make))
for _bits in (np.random.SeedSequence, *np.random.BitGenerator.__subclasses__()):
    register(Use.ALWAYS, _bits)(functools.partial(_new_bits, _bits))


@register(Use.ALWAYS, *map(Group, GENERATORS))
def _method(method: Any, /, *arguments: Any, **options: Any) -> Any:
    if not is_generator(method.__self__):
        return host.call(method, arguments, options)
    return draw(method.__self__, method.__name__, *arguments, **options)


for _name in ("seed", "sample", "ranf"):
    register(Use.ALWAYS, getattr(np.random, _name))(
        lambda *given, _name=_name, **options: draw(GLOBAL_RANDOM_STATE, _name, *given, **options)
    )


def _fixed(x: Any) -> Any:
    is_count = conversion.is_traced(x) and not x.ndim and x.dtype.kind in "iu"
    return conversion.integer(x, "the size of a draw") if is_count else x


def draw(source: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    """`source.name(*arguments, **options)`."""
    if (out := options.pop("out", None)) is not None:
        options.update({} if name == "permuted" else {"size": out.shape})
        return dispatch.deliver(draw(source, name, *arguments, **options), out)
    is_python = type(source) is random.Random
    if stand_in := (python_methods if is_python else numpy_methods).METHODS.get(name):
        try:
            signature_of(stand_in).bind(source, *arguments, **options)
        except TypeError:
            pass
        else:
            if (drawn := stand_in(source, *arguments, **options)) is not NotImplemented:
                return drawn
    if name == "spawn":
        current_region().will_act("spawning generators")
        current_trace().guards.never("spawning generators")
        return list(map(made, source.spawn(*mapped(_fixed, arguments), **options)))
    is_unseeded = name == "seed" and all(x is None for x in (*arguments, *options.values()))
    if is_unseeded or name.endswith(("state", "bytes", "__")):
        return host.call(getattr(type(source), name), (source, *arguments), options)
    counts = {"hypergeometric": 3, "multinomial": 1}.get(name, 2 * (name in _TAKE_COUNTS))
    arguments = (*arguments[:counts], *mapped(_fixed, arguments[counts:]))
    options.update({"size": mapped(_fixed, options["size"])} if "size" in options else {})
    drawn = by_method(source, name, *arguments, **options)
    return None if name == "seed" else drawn
