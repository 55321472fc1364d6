"""Calls of SciPy, each as a function of one vector. The docs' table is made from them."""

import importlib
import pkgutil
from typing import Any, NamedTuple

import numpy as np

POINT = np.array([0.7, 1.3, 0.4])


class Case(NamedTuple):
    """`names` are the public ones that it covers. `deep` has every kind of derivative taken."""

    module: str
    names: str
    function: Any
    deep: bool = False
    tolerance: float = 1e-5
    value_tolerance: float = 1e-9


def cases_of(module, table, **settings):
    """A function that adds cases, or a decorator that does."""

    def add(names, function=None, **options):
        if function is None:
            return lambda function: add(names, function, **options)
        table.append(Case(module, names, function, **settings | options))
        return function

    return add


def every_case():
    names = (f"{__name__}.{each.name}" for each in pkgutil.iter_modules(__path__))
    return [case for name in names for case in importlib.import_module(name).CASES]
