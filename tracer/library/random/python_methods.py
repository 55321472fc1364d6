"""The methods of Python's `random.Random` that kernels run, or that take a collection."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import INDEX, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.library.random.draws import by_method, by_sampler
from zymase.tracer.library.random.numpy_methods import rearrange
from zymase.tracer.python import calls
from zymase.tracer.python.hooks.access import Items
from zymase.tracer.python.values import made
from zymase.tracer.state.bounds import bounds, declare
from zymase.tracer.state.checks import check


def _random(source: Any) -> Any:
    return by_sampler(source, "random", "uniform")


def _normal(name: str, sampler: str) -> Callable[..., Any]:
    return lambda source, mu=0.0, sigma=1.0: mu + by_sampler(source, name, sampler) * sigma


_normalvariate = _normal("normalvariate", "python_normal")


def _expovariate(source: Any, lambd: Any = 1.0) -> Any:
    """The sampler ignores its parameter, which is there for Python's method."""
    return (
        by_sampler(source, "expovariate", "legacy_exponential", None, [ops.constant(1.0)]) / lambd
    )


def _randrange(source: Any, start: Any, stop: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    width = stop - start
    if not isinstance(width, int | np.integer) or (type(width) is int and width >= 2**32):
        return NotImplemented
    limit = conversion.value_of(width, INDEX)
    drawn = by_sampler(
        source, "randrange", "python_below", None, [limit], lambda n: (n > 0) & (n < 2**32), int
    )
    declare(drawn.value, 0, max(bounds(limit)[1] - 1, 0))
    return calls.call(operator.index, start) + drawn


def _choice(source: Any, seq: Any) -> Any:
    count = calls.call(len, seq)
    check(conversion.value_of(count) > 0, IndexError, "Cannot choose from an empty sequence")
    return Items(seq)[_randrange(source, count)]


def _picking(name: str) -> Callable[..., Any]:
    def draw(source: Any, population: Any, *arguments: Any, **options: Any) -> Any:
        if name == "sample" and arguments:
            options["k"], arguments = arguments[0], ()
        options["k"] = conversion.integer(options.get("k", 1))
        positions = by_method(source, name, range(len(population)), *arguments, **options)
        return made([Items(population)[n] for n in positions])

    return draw


def _shuffle(source: Any, x: Any) -> None:
    positions = by_method(source, "shuffle", list(range(len(x))))
    rearrange(x, positions)


METHODS: dict[str, Callable[..., Any]] = {
    "random": _random,
    "uniform": lambda source, a, b: a + (b - a) * _random(source),
    "gauss": _normal("gauss", "python_gauss"),
    "normalvariate": _normalvariate,
    "lognormvariate": lambda source, mu, sigma: calls.call(
        math.exp, _normalvariate(source, mu, sigma)
    ),
    "expovariate": _expovariate,
    "randrange": _randrange,
    "randint": lambda source, a, b: _randrange(source, a, b + 1),
    "choice": _choice,
    "choices": _picking("choices"),
    "sample": _picking("sample"),
    "shuffle": _shuffle,
}
