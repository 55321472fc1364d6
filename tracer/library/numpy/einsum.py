"""`np.einsum`, as a series of pairwise products in an order that keeps the work small."""

from __future__ import annotations

import string
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import DType, Value, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.conversion import value_of
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy import products, shapes
from zymase.tracer.library.numpy.operands import as_array, stand_in

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SEARCHED_WHOLE = 5
"""The best order is sought among all for this many operands, and greedily for more."""


def _spelled(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either form of the call."""
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def word(labels: Any) -> str:
        return "".join("..." if label is ... else _LETTERS[label] for label in labels)

    inputs = ",".join(map(word, arguments[1::2]))
    if len(arguments) % 2:
        return f"{inputs}->{word(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


def _parsed(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with letters in place of the ellipses."""
    inputs, arrow, output = subscripts.partition("->")
    words = inputs.split(",")
    hidden = [rank - len(word.replace("...", "")) for word, rank in zip(words, ranks, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    spelled = [
        w.replace("...", spare[len(spare) - n :]) for w, n in zip(words, hidden, strict=True)
    ]
    return spelled, output.replace("...", spare)


def _without_repeats(x: TracedArray, labels: str) -> tuple[TracedArray, str]:
    """A writable view of the diagonals that repeated labels call for."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            if x.shape[first] != x.shape[last]:
                raise ValueError(f"dimensions for collapsing index {label!r} don't match")
            writeable, x = x.writeable, shapes.diagonal(x, 0, first, last)
            x.writeable = writeable
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return x, labels


def _summed(x: Value, labels: str, needed: str) -> tuple[Value, str]:
    gone = [axis for axis, label in enumerate(labels) if label not in needed]
    return ops.reduce_sum(x, gone), "".join(label for label in labels if label in needed)


def _order(terms: list[tuple[Value, str]], output: str) -> list[tuple[int, ...]]:
    if len(terms) < 3:
        return [tuple(range(len(terms)))]
    subscripts = ",".join(labels for _, labels in terms) + "->" + output
    models = [np.broadcast_to(0.0, x.shape) for x, _ in terms]
    search = "optimal" if len(terms) <= _SEARCHED_WHOLE else "greedy"
    path: Any = np.einsum_path(subscripts, *models, optimize=(search, sys.maxsize))[0]
    return list(path[1:])


def _contracted(terms: list[tuple[Value, str]], output: str, dtype: DType) -> Value:
    for step in _order(terms, output):
        group = [terms[n] for n in step]
        terms = [term for n, term in enumerate(terms) if n not in step]
        while len(group) > 1:
            (a, left), (b, right), *group = group
            needed = output + "".join(labels for _, labels in terms + group)
            a, left = _summed(a, left, needed + right)
            b, right = _summed(b, right, needed + left)
            batch = [label for label in left if label in right and label in needed]
            free = [label for label in left + right if (label in left) != (label in right)]
            labels = "".join(batch + free) if terms or group else output
            group.insert(0, (_product(a, left, b, right, labels, dtype), labels))
        terms += group
    x, labels = _summed(*terms[0], output)
    return ops.transpose(x, map(labels.index, output))


def _product(a: Value, left: str, b: Value, right: str, labels: str, dtype: DType) -> Value:
    """Where nothing is summed it is a plain multiplication, which can be fused."""
    if set(left + right) != set(labels):
        return products.contract(a, list(left), b, list(right), list(labels), dtype)
    lengths = dict(zip(left + right, a.shape + b.shape, strict=True))
    shape = [lengths[label] for label in labels]
    a, b = (ops.broadcast(x, shape, map(labels.index, own)) for x, own in ((a, left), (b, right)))
    return a * b


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    subscripts, given = _spelled(operands)
    arrays = [as_array(x) for x in given]
    if len(arrays) < 32:  # NumPy checks the subscripts and the casts, on one element of each.
        np.einsum(subscripts, *(stand_in(x, 1) for x in arrays), dtype=dtype, casting=casting)
    words, output = _parsed(subscripts, [x.ndim for x in arrays])
    views = list(map(_without_repeats, arrays, words))
    if len(views) == 1 and output and set(output) == set(words[0]) and out is None:
        return shapes.transpose(views[0][0], [views[0][1].index(label) for label in output])
    lengths: dict[str, int] = {}
    for x, labels in views:
        for label, n in zip(labels, x.shape, strict=True):
            (lengths[label],) = np.broadcast_shapes((lengths.get(label, 1),), (n,))
    if dtype is None:
        dtype = np.result_type(*{x.dtype for x in (*arrays, out) if x is not None})
    terms = []
    for x, labels in views:  # Axes that are merely broadcast are left out.
        kept = "".join(
            label for label, n in zip(labels, x.shape, strict=True) if n == lengths[label]
        )
        terms.append((ops.reshape(value_of(x, dtype), map(lengths.__getitem__, kept)), kept))
    found = products.deliver_cast(_contracted(terms, output, supported(dtype)), out, casting)
    return found.copy("F") if order == "F" and out is None else found


@implements(np.einsum_path)
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    return np.einsum_path(*map(stand_in, operands), optimize=optimize)
