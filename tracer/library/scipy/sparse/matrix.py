"""The traced sparse matrix: how it is held, read, rearranged and written to.

What only moves entries is done by SciPy itself, to a matrix of labels. Where those end up says
which entries to gather.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from zymase.ir import Binding, Shape
from zymase.tracer.arrays import conversion, opaque
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.equations.functions import summed_into, table, taken, zeros
from zymase.tracer.equations.structure import structural
from zymase.tracer.library.numpy.kinds.subclasses import wrapped
from zymase.tracer.library.numpy.operands import fresh
from zymase.tracer.library.scipy.sparse.places import CLASSES, NATIVE, Places, in_format
from zymase.tracer.library.stand_ins import StandIn
from zymase.tracer.objects import containers, tree
from zymase.tracer.objects.places import Element, Item, Place, attribute_place
from zymase.tracer.python.hooks.access import Attributes
from zymase.tracer.python.values import FOLLOWED, load, made
from zymase.tracer.state.trace import Region, active_region, current_region, current_trace
from zymase.tracer.state.watching import watch_everything
from zymase.tracer.user_code import refusal


class Sparse(StandIn):
    """`_held` has the places, the data, and the single entries that have been written since."""

    __slots__ = ("_held", "_outside")

    def __init__(self, places: Places, data: Any) -> None:
        super().__init__()
        self._held: list[Any] = made([places, data, made({})])
        self._outside: Any = None
        made(self)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._held[0].cls

    shape = property(lambda self: self._held[0].shape)
    ndim = property(lambda self: len(self.shape))
    dtype = property(lambda self: self._held[1].dtype)
    format = property(lambda self: self._held[0].format)
    is_matrix = property(lambda self: issubclass(self.__class__, scipy.sparse.spmatrix))

    def entries(self) -> tuple[Places, Any]:
        places, data, written = self._held
        if not written:
            return places, data
        places, data = canonical(places, data)
        new = np.array(list(written)).T
        kept = np.setdiff1d(np.arange(len(places)), places.find(list(new)))
        coords = [np.concatenate([x[kept], y]) for x, y in zip(places.coords, new, strict=True)]
        every = np.concatenate([taken(data, kept), np.stack(list(written.values()))])
        return gathered(
            places.cls, places.shape, coords, every, places.prunes or places.format not in NATIVE
        )

    def summed(self) -> tuple[Places, Any]:
        return canonical(*self.entries())

    def binding(self) -> Binding:
        return conversion.binding(self._held[1:])

    def contents(self, purpose: str) -> Any:
        places, data = self.entries()
        return places.filled(conversion.contents(data, purpose))

    def become(self, places: Places, data: Any) -> None:
        region = current_region()
        if self._outside is not None:
            known = places.filled(
                conversion.contents(data, "an entry of a sparse matrix that is not an argument")
            )
            region.will_act("changing a sparse matrix")
            region.trace.guards.never("a change to a sparse matrix that is not an argument")
            vars(self._outside).update(vars(known))
        for n, part in enumerate((places, data, made(dict[Any, Any]()))):
            region.assign(Element(self._held, n), part)

    def refill(self, new: Any) -> None:
        """New values in the same places, which matrices that share the data get too."""
        if self.format in NATIVE and not self._held[2]:
            self._held[1][...] = new
        else:
            self.become(self.entries()[0], new)

    def as_stored(self) -> tuple[Places, Any]:
        """Without the entries that SciPy would have dropped. Which those are is guarded."""
        places, data = self.entries()
        if places.prunes:
            kept = np.flatnonzero(conversion.contents(data != 0, "the places of a sparse matrix"))
            self.become(
                *gathered(
                    places.cls, places.shape, [x[kept] for x in places.coords], taken(data, kept)
                )
            )
        elif self._held[2]:
            self.become(places, data)
        return self.entries()

    @property
    def data(self) -> Any:
        if self.format not in NATIVE:
            raise refusal(
                f"the `data` of a traced {self.format} matrix cannot be had. Call `.tocsr()` first"
            )
        return self.as_stored()[1]

    @data.setter
    def data(self, new: Any) -> None:
        if np.shape(new) != self.data.shape:
            raise refusal(
                "the number of a traced matrix's entries cannot be set. Make a new matrix"
            )
        self.become(self._held[0], asarray(new))

    def __getattr__(self, name: str) -> Any:
        if name in ("indices", "indptr", "row", "col", "coords", "nnz", "size"):
            places = self.as_stored()[0]
            found = getattr(places.numbered(), name)
            return tree.mapped(_read_only, found)
        return super().__getattr__(name)

    def _single(self, key: Any) -> tuple[int, ...] | None:
        if (
            type(key) is tuple
            and len(key) == self.ndim
            and all(isinstance(n, int | np.integer) for n in key)
        ):
            return tuple(range(size)[n] for n, size in zip(key, self.shape, strict=True))
        return None

    def __getitem__(self, key: Any) -> Any:
        key = opaque.known(key, "an index into a sparse matrix")
        places, data, written = self._held
        if (
            places.is_canonical
            and self.format in ("csr", "csc", "lil", "dok")
            and (at := self._single(key))
        ):
            number = int(places.find(at))
            return (
                written[at]
                if at in written
                else data[number]
                if number >= 0
                else zeros((), self.dtype)
            )
        return self.rearranged(lambda labels: labels[key])

    def __setitem__(self, key: Any, new: Any) -> None:
        key = opaque.known(key, "an index into a sparse matrix")
        at = (
            self._single(key)
            if self.format in ("csr", "csc", "lil", "dok") and self._outside is None
            else None
        )
        if at and not is_sparse(new) and np.size(new) == 1:
            current_region().assign(
                Item(self._held[2], at), TracedArray(value_of(new, self.dtype)).reshape(())[()]
            )
        else:
            self.edit(lambda labels, given: labels.__setitem__(key, given), new)

    def rearranged(self, move: Callable[[Any], Any]) -> Any:
        labels = Labels()
        return labels.read(quietly(move, labels.of(self)), self.dtype)

    def edit(self, change: Callable[..., object], *given: Any) -> None:
        labels = Labels()
        quietly(change, own := labels.of(self), *map(labels.of, given))
        self.become(*labels.read(own, self.dtype).entries())

    def __len__(self) -> int:
        raise TypeError("sparse array length is ambiguous; use getnnz() or shape[0]")

    def __iter__(self) -> Any:
        return map(self.tocsr().__getitem__, range(self.shape[0]))

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        if format in (None, self.format):
            return Sparse(self.entries()[0], fresh(self.entries()[1])) if copy else self
        places, data = self.entries()
        prunes = places.prunes or self.format == "dia"
        return Sparse(
            *gathered(in_format(places.cls, str(format)), places.shape, places.coords, data, prunes)
        )

    def toarray(self, order: str | None = None) -> Any:
        places, data = self.entries()
        flat = summed_into(
            int(np.prod(self.shape)), np.ravel_multi_index(places.coords, self.shape), data
        )
        return flat.reshape(self.shape).copy(order or ("F" if self.format == "csc" else "C"))


def _read_only(x: Any) -> Any:
    if type(x) is np.ndarray:
        x = fresh(table(x))
        x.writeable = False
    return x


def quietly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with Region.suspended(), warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)


def gathered(
    cls: type, shape: Shape, coords: Sequence[Any], data: Any, prunes: bool = False
) -> tuple[Places, Any]:
    """Entries at the same place are added up."""
    places, where = Places.distinct(cls, shape, coords, prunes)
    if len(places) == len(where):
        return places, taken(data, np.argsort(where))
    if data.dtype == bool:
        return places, summed_into(len(places), where, data.astype(int)) != 0
    return places, summed_into(len(places), where, data)


def canonical(places: Places, data: Any) -> tuple[Places, Any]:
    if places.is_canonical:
        return places, data
    return gathered(places.cls, places.shape, places.coords, data, places.prunes)


def is_sparse(x: Any) -> bool:
    return type(x) is Sparse or type(x) in FOLLOWED and scipy.sparse.issparse(x)


def like_result(model: Any, dense: Any) -> Any:
    """In the shape and class that SciPy gave for the same operation."""
    shaped = dense.astype(model.dtype).reshape(model.shape)
    return (
        wrapped(shaped, np.matrix, None)
        if type(model) is np.matrix
        else shaped[()]
        if not shaped.ndim
        else shaped
    )


class Labels:
    """Numbers the values that go into an operation, from 1. A known zero keeps the label 0."""

    def __init__(self) -> None:
        self._pool: list[Any] = []
        self._count, self.prunes = 1, False

    def _next(self, values: Any) -> Any:
        self._pool.append(values.reshape(-1))
        self._count += values.size
        return np.arange(self._count - values.size, self._count, dtype=float).reshape(values.shape)

    def of(self, x: Any) -> Any:
        if is_sparse(x):
            places, data = load(x).summed()
            self.prunes |= places.prunes
            return places.filled(self._next(data))
        values = TracedArray(value_of(x))
        known = structural(values.value)
        return self._next(values) if known is None else np.where(known == 0, 0, self._next(values))

    @property
    def dtype(self) -> Any:
        return np.result_type(*(x.dtype for x in self._pool))

    def read(self, labels: Any, dtype: Any) -> Any:
        pool = np.concatenate([zeros([1], dtype), *(x.astype(dtype) for x in self._pool)])
        if not scipy.sparse.issparse(labels):
            return like_result(labels.astype(dtype), taken(pool, np.asarray(labels, np.int64)))
        places, numbers = Places.of(labels, self.prunes or labels.format not in NATIVE)
        return Sparse(places, fresh(taken(pool, numbers.astype(np.int64))))


def _followed(matrix: Any) -> Sparse:
    """What traced code gets for a real matrix. The data of an older one are an input."""
    trace = current_trace()
    if id(matrix) not in trace.hosted:
        places, data = Places.of(matrix)
        is_outside = trace.guards.is_outside(matrix)
        if is_outside and matrix.format in NATIVE and data is matrix.data:
            read = Attributes(matrix)
            trace.guards.watch_object(matrix)
            index = read["coords"] if matrix.format == "coo" else (read["indices"], read["indptr"])
            opaque.known(tuple(map(load, index)), "the places of a sparse matrix")
            held = read["data"]
        else:
            watch_everything(trace.guards, matrix)
            held = fresh(table(data))
        *_, root = current_region().lineage()
        with root.resumed():
            stand_in = Sparse(places, held if is_outside else fresh(held))
        stand_in._outside = matrix if is_outside else None
        trace.hosted[id(matrix)] = stand_in, matrix
    return trace.hosted[id(matrix)][0]  # type: ignore[no-any-return]


class _Matrices(containers.Container):
    """Real and traced ones alike. The key is the places, and the one part is the data."""

    mutable = True

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        region = active_region.get()
        if region and (id(x) in region.trace.hosted or region.trace.guards.is_outside(x)):
            x = load(x)
        places, data = x.entries() if type(x) is Sparse else Places.of(x)
        return places, [data]

    def labels(self, keys: Any) -> list[str]:
        return [".data"]

    def blank(self, keys: Any) -> Any:
        return Sparse(keys, None) if active_region.get() else keys.cls.__new__(keys.cls)

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        if type(x) is Sparse:
            x._held[:] = keys, asarray(parts[0]), made({})
        else:
            vars(x).clear()
            vars(x).update(vars(keys.filled(parts[0])))

    def places(self, x: Any) -> list[Place]:
        if type(x) is not Sparse:
            return [attribute_place(x, "_shape")]
        if x._held[2]:
            x.become(*x.entries())
        return [Element(x._held, 1)]


containers.SPECIAL.update(dict.fromkeys([Sparse, *CLASSES.values()], _Matrices(Sparse)))
FOLLOWED.update(dict.fromkeys(CLASSES.values(), _followed))
