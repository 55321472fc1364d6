"""The private parts of SciPy that the tracer relies on. This module does not import SciPy.

A `family` is a distribution of `scipy.stats`, such as `norm` or `poisson`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

GENERATOR_ATTRIBUTE = "_random_state"
"""Where a family keeps the random generator that `rvs` draws from."""

_METHODS = {
    "parse": "_parse_args",  # The parameters as given -> (shapes, loc, scale)
    "valid": "_argcheck",  # *shapes -> where they are valid
    "support": "_get_support",  # *shapes -> (low, high)
    "in_support": "_support_mask",  # x, *shapes -> where x lies in the support
    "on_lattice": "_nonzero",  # k, *shapes -> where a discrete family may have mass
    # The formulas behind the public methods of these names: x, *shapes -> the standardised result
    **{x: f"_{x}" for x in "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf".split()},
}


def family_method(family: object, role: str) -> Callable[..., Any]:
    """The private method of `family` that plays `role`, which is a key of `_METHODS`."""
    method: Callable[..., Any] = getattr(family, _METHODS[role])
    return method
