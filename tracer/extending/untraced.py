"""Guarding the user's functions that run untraced, and so see the caller's arrays and not ours."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import Array
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.jit.compiled import name_of
from zymase.tracer.state.guards import Guards
from zymase.tracer.state.watching import Reach
from zymase.tracer.user_code import refusal


def arrays_reached(guards: Guards, fn: Any, *arguments: Any) -> list[Array]:
    """The arrays that `fn` can get to. `guards` watch the way there, installed packages aside."""
    reached = Reach(guards, [fn, *arguments]).objects.values()
    arrays = [x for x in reached if issubclass(type(x), np.ndarray)]
    inputs = current_inputs()
    for array in map(inputs.follow, filter(inputs.follows, arrays)):
        number = inputs.position(array)
        if number is not None and array.storage.held is not inputs.parameters[number]:
            raise refusal(
                f"{name_of(fn)} uses an array that the compiled function writes to, and would "
                "see its old contents. Pass that array as an argument"
            )
    return arrays
