"""The operators and methods of traced sparse matrices.

SciPy is first asked to do the same to empty matrices. That gives its errors, and the class and
dtype of its result.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Array
from zymase.tracer.arrays import conversion, opaque, operators
from zymase.tracer.arrays.array import extends
from zymase.tracer.arrays.registry import Group, Use, register
from zymase.tracer.equations.functions import summed_into, taken
from zymase.tracer.equations.linear import entries_times
from zymase.tracer.library.numpy.operands import fresh, stand_in
from zymase.tracer.library.scipy.sparse.matrix import (
    Sparse,
    gathered,
    is_sparse,
    like_result,
    quietly,
)
from zymase.tracer.library.scipy.sparse.places import CLASSES, NATIVE, Places
from zymase.tracer.python import calls
from zymase.tracer.python.values import load

_ZERO_PRESERVING = (
    "arcsin arcsinh arctan arctanh ceil deg2rad expm1 floor log1p rad2deg rint sign sin sinh sqrt "
    "tan tanh trunc conjugate conj"
)


def outcome(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    def blank(x: Any) -> Any:
        if (
            type(x) is Sparse and x.format == "dia"
        ):  # SciPy cannot multiply those without diagonals.
            return x.__class__((np.zeros((1, x.shape[1]), x.dtype), [0]), x.shape)
        return x.__class__(x.shape, dtype=x.dtype) if type(x) is Sparse else stand_in(x)

    return quietly(function, *map(blank, operands), **options)


def built(model: Any, coords: Any, data: Any, prunes: bool = True) -> Sparse:
    places, summed = gathered(type(model), model.shape, coords, data.astype(model.dtype), prunes)
    return Sparse(places, fresh(summed))


def _dense(x: Any) -> Any:
    return x.toarray() if type(x) is Sparse else conversion.asarray(x)


def _each(a: Sparse, function: Callable[[Any], Any], is_linear: bool = False) -> Sparse:
    places, data = a.entries() if is_linear else a.summed()
    return Sparse(places, fresh(function(data)))


def _sum(operation: Any, a: Any, b: Any) -> Any:
    model = outcome(operation, a, b)
    if not is_sparse(model):
        return like_result(model, operation(_dense(a), _dense(b)))
    if type(a) is not Sparse or type(b) is not Sparse:
        return NotImplemented
    (first, x), (second, y) = a.entries(), b.entries()
    coords = list(map(np.append, first.coords, second.coords))
    return built(model, coords, np.concatenate([x, -y if operation is operator.sub else y]))


def _matched(left: Array, right: Array) -> tuple[Array, Array]:
    """All pairs of positions at which the two are equal."""
    order = np.argsort(right, kind="stable")
    starts, stops = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    first = np.repeat(np.arange(len(left)), stops - starts)
    return first, order[np.arange(len(first)) + (stops - np.cumsum(stops - starts))[first]]


def product(a: Any, b: Any) -> Any:
    model = outcome(operator.matmul, a, b)
    if type(a) is Sparse and type(b) is Sparse:
        (left, x), (right, y) = a.summed(), b.summed()
        i, j = _matched(left.coords[-1], right.coords[0])
        coords = [*(c[i] for c in left.coords[:-1]), *(c[j] for c in right.coords[1:])]
        terms = taken(x, i) * taken(y, j)
        return built(model, coords, terms) if is_sparse(model) else like_result(model, terms.sum())
    matrix, x, way = (a, _dense(b), 1) if type(a) is Sparse else (b, _dense(a).T, -1)
    if matrix.ndim != 2 or x.ndim > 2:
        return NotImplemented
    places, data = matrix.entries()
    rows, columns = places.coords[::way]
    found = entries_times(rows, columns, places.shape[::way][0], x, data)
    return like_result(model, found if way > 0 else found.T)


def _scaled(operation: Any, a: Sparse, b: Any) -> Any:
    """Each entry with what `b` has there."""
    if _is_scalar(b):
        return _each(a, lambda data: operation(data, b), is_linear=True)
    model = outcome(operation if operation is operator.truediv else a.__class__.multiply, a, b)
    places, data = a.summed()
    if not is_sparse(model) or model.shape != a.shape:
        return NotImplemented
    coords = [c * (n > 1) for c, n in zip(places.coords[::-1], b.shape[::-1], strict=False)][::-1]
    if type(b) is not Sparse:
        other = taken(_dense(b).reshape(-1), np.ravel_multi_index(coords, b.shape))
        return built(model, places.coords, operation(data, other), places.prunes)
    theirs, other = b.summed()
    found = theirs.find(coords)
    both = np.flatnonzero(found >= 0)
    return built(
        model, [c[both] for c in places.coords], taken(data, both) * taken(other, found[both])
    )


def _is_scalar(x: Any) -> bool:
    return type(x) is not Sparse and not x.ndim


def _times(a: Any, b: Any) -> Any:
    """For the older matrix classes, `*` is a matrix product."""
    own, other = (a, b) if type(a) is Sparse else (b, a)
    return (
        product(a, b)
        if own.is_matrix and not _is_scalar(other)
        else _scaled(operator.mul, own, other)
    )


def _power(a: Any, n: Any) -> Any:
    if type(a) is not Sparse or not a.is_matrix:
        return a.power(n) if type(a) is Sparse else NotImplemented
    count = conversion.integer(n)
    return functools.reduce(product, [a] * count) if count > 1 else NotImplemented


_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": functools.partial(_sum, operator.add),
    "sub": functools.partial(_sum, operator.sub),
    "matmul": product,
    "mul": _times,
    "truediv": lambda a, b: (
        _scaled(operator.truediv, a, b) if type(b) is not Sparse else NotImplemented
    ),
    "pow": _power,
    "neg": lambda a: _each(a, np.negative, is_linear=True),
    "abs": lambda a: _each(a, np.abs),
}


def _operand(x: Any) -> Any:
    return load(x) if is_sparse(x) else conversion.asarray(x)


def _operator(name: str, form: str) -> Callable[..., Any]:
    def method(*given: Any) -> Any:
        if not all(
            is_sparse(x) or isinstance(x, np.ndarray | np.generic | complex | float | int | list)
            for x in given
        ):
            return NotImplemented
        ordered = given[::-1] if form == "r" else given
        operands = list(map(_operand, ordered))
        found = _OPERATORS[name](*operands) if name in _OPERATORS else NotImplemented
        if found is NotImplemented:
            found = Sparse.untraced(getattr(operator, f"__{name}__"), ordered, {}, f"sparse {name}")
        if form == "i" and name in ("mul", "truediv") and _is_scalar(operands[1]):
            given[0].refill(found.entries()[1].astype(given[0].dtype, casting="same_kind"))
            return given[0]
        return found

    return method


operators.install(Sparse, _operator)


@register(Use.OPERAND, *(Group("scipy", name) for name in operators.ARITHMETIC))
def _with_real_object(name: str, a: Any, b: Any) -> Any:
    """One operand is traced. The other is a real matrix, or a `LinearOperator` that has source."""
    own, other, special = (
        (b, a, f"__r{name}__") if conversion.is_traced(a) else (a, b, f"__{name}__")
    )
    if is_sparse(own):
        return getattr(load(own), special)(other)
    method = getattr(type(own), special, None) if hasattr(own, "matvec") else None
    return calls.call(method, own, other) if method else NotImplemented


@register(Use.ALWAYS, *map(Group, CLASSES.values()))
def _method_of_real(method: Any, /, *arguments: Any, **options: Any) -> Any:
    return getattr(load(method.__self__), method.__name__)(*arguments, **options)


@extends(Sparse)
class _Methods:
    T = property(lambda self: self.transpose())
    real = property(lambda self: _each(self, np.real, is_linear=True))
    imag = property(lambda self: _each(self, np.imag, is_linear=True))

    def copy(self: Any) -> Any:
        return self.asformat(None, copy=True)

    __copy__ = copy

    def __deepcopy__(self: Any, memo: Any = None) -> Any:
        return self.copy()

    def astype(self: Any, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.asformat(None, copy)
        return _each(self, lambda data: data.astype(dtype, casting=casting))

    def todense(self: Any, order: str | None = None) -> Any:
        return like_result(outcome(self.__class__.todense, self), self.toarray(order))

    def dot(self: Any, other: Any) -> Any:
        return self * other if _is_scalar(_operand(other)) else self @ other

    def multiply(self: Any, other: Any) -> Any:
        found = _scaled(operator.mul, self, _operand(other))
        return (
            self.untraced(self.__class__.multiply, (self, other), {})
            if found is NotImplemented
            else found
        )

    def power(self: Any, n: Any) -> Any:
        return _each(self, lambda data: data**n)

    def sum(self: Any, axis: Any = None, dtype: Any = None) -> Any:
        model = outcome(self.__class__.sum, self, axis=axis, dtype=dtype)
        places, data = self.entries()
        if model.size == 1:
            return like_result(model, data.sum())
        return like_result(
            model, summed_into(model.size, places.coords[1 - axis % 2], data.astype(model.dtype))
        )

    def mean(self: Any, axis: Any = None, dtype: Any = None) -> Any:
        return self.sum(axis, dtype) / int(
            np.prod(self.shape) if axis is None else self.shape[axis]
        )

    def trace(self: Any, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def transpose(self: Any, axes: Any = None, copy: bool = False) -> Any:
        """Those of CSR, CSC and COO share their data."""
        places, data = self.entries()
        if self.format not in NATIVE or axes is not None or self.ndim != 2:
            return self.rearranged(lambda labels: labels.transpose(axes))
        return Sparse(
            Places.of(places.numbered().T, places.prunes)[0], fresh(data) if copy else data
        )

    def getH(self: Any) -> Any:
        return self.conjugate().transpose()

    def get_shape(self: Any) -> Any:
        return self.shape

    def setdiag(self: Any, values: Any, k: Any = 0) -> None:
        self.edit(lambda labels, given: labels.setdiag(given, conversion.integer(k)), values)

    def resize(self: Any, *shape: Any) -> None:
        self.edit(lambda labels: labels.resize(*shape))

    def sum_duplicates(self: Any) -> None:
        if not self.entries()[0].is_canonical:
            self.become(*self.summed())

    sort_indices = sum_duplicates

    def eliminate_zeros(self: Any) -> None:
        places, data = self.entries()
        self.become(Places(places.cls, places.shape, places.index, prunes=True), data)


def _moving(name: str) -> Callable[..., Any]:
    def method(self: Sparse, *arguments: Any, **options: Any) -> Any:
        given, named = opaque.known((arguments, options), f"an argument of {name}")
        return self.rearranged(lambda labels: getattr(labels, name)(*given, **named))

    return method


def _mapping(name: str) -> Callable[..., Any]:
    return lambda self, copy=True: _each(self, getattr(np, name))


def _converting(form: str) -> Callable[..., Any]:
    return lambda self, copy=False: self.asformat(form, copy)


for _name in "reshape diagonal getrow getcol sorted_indices".split():
    setattr(Sparse, _name, _moving(_name))
for _name in _ZERO_PRESERVING.split():
    setattr(Sparse, _name, _mapping(_name))
for _name, _ in CLASSES:
    setattr(Sparse, f"to{_name}", _converting(_name))
