"""Small programs that between them use every op. Each module here lists its own in `SAMPLES`."""

import importlib
import pkgutil

import numpy as np

from support.ir_tools import type_of
from zymase.ir.builder import build

_rng = np.random.default_rng(7)


def real(*shape, low=-1.0, high=1.0):
    return np.asarray(_rng.uniform(low, high, shape))


def positive(*shape):
    return real(*shape, low=0.3, high=0.9)


def complex_(*shape):
    return np.asarray(positive(*shape) + 1j * positive(*shape))


def integers(*shape, high=4, dtype=np.int64):
    return np.asarray(_rng.integers(0, high, shape), dtype)


class Sample:
    """`body` maps IR values to results. `smooth` is false where finite differences do not apply."""

    def __init__(self, name, body, *operands, smooth=True):
        self.name, self.body, self.smooth = name, body, smooth
        self.operands = [np.asarray(x) for x in operands]

    def function(self):
        def body(*operands):
            results = self.body(*operands)
            return results if isinstance(results, tuple | list) else [results]

        return build(body, map(type_of, self.operands))

    def vary(self, rng, x):
        """Another operand that is as valid as `x`."""
        if x.dtype.kind in "fc":
            return np.asarray(x * rng.uniform(0.9, 1.0), x.dtype)
        if not x.ndim:
            return np.asarray(rng.integers(0, int(x) + 1), x.dtype)
        return rng.permutation(x)


def all_samples():
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [sample for name in names for sample in importlib.import_module(name).SAMPLES]
