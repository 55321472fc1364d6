"""Passing tangents into and out of regions, as plain values."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterable

from zymase.ir import BOOL, Binding, IRError, TensorType, Value, Values, compact
from zymase.ir.analysis.contents import contents
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.tangent import Tangent, mask_of, value_of


class Form(enum.IntEnum):
    """The number of values that a tangent takes."""

    ZERO = 0
    DENSE = 1
    MASKED = 2


def _form(tangent: Tangent | None) -> Form:
    if tangent is None or tangent.is_zero:
        return Form.ZERO
    if tangent.live is None:
        return Form.DENSE
    if tangent.live.binding == Binding.CONSTANT:
        with contextlib.suppress(IRError):  # It may come from a function that is closed by now.
            if compact(contents(tangent.live)).all():
                return Form.DENSE
    return Form.MASKED


def forms(tangents: Tangents) -> list[Form]:
    return [_form(tangent) for tangent in tangents]


def join(first: Iterable[Form], second: Iterable[Form]) -> list[Form]:
    return [a if a == b else Form.MASKED for a, b in zip(first, second, strict=True)]


def packed_types(types: Iterable[TensorType], layout: Iterable[Form]) -> list[TensorType]:
    pairs = zip(types, layout, strict=True)
    return [part for type, form in pairs for part in (type, type.with_dtype(BOOL))[:form]]


def pack(tangents: Tangents, types: Iterable[TensorType], layout: Iterable[Form]) -> list[Value]:
    return [
        part(tangent, type)
        for tangent, type, form in zip(tangents, types, layout, strict=True)
        for part in (value_of, mask_of)[:form]
    ]


def unpack(values: Values, layout: Iterable[Form]) -> list[Tangent | None]:
    rest = iter(values)
    return [
        Tangent(next(rest), next(rest) if form == Form.MASKED else None) if form else None
        for form in layout
    ]
