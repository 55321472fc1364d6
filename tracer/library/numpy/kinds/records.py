"""Structured arrays, as one traced array for each field."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from zymase.tracer.arrays import conversion, dispatch, host
from zymase.tracer.arrays.array import Composite, TracedArray
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.objects import containers
from zymase.tracer.python import calls
from zymase.tracer.state.trace import current_trace


def _is_numbers(dtype: Any) -> bool:
    return bool(dtype.base.names) or dtype.base.kind in "biufc"


class Records(Composite):
    """`cls` is `ndarray`, `recarray` or, for one record, `void`. Text stays in plain arrays."""

    __slots__ = ("_cls", "dtype", "_fields")
    _cls: Any
    dtype: Any
    _fields: dict[str, Any]

    def __init__(self, cls: type, dtype: Any, fields: Mapping[str, Any]) -> None:
        super().__init__()
        for name, x in zip(self.__slots__, (cls, dtype, dict(fields)), strict=True):
            object.__setattr__(self, name, x)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._cls

    @property
    def shape(self) -> tuple[Any, ...]:
        name, field = next(iter(self._fields.items()))
        return field.shape[: field.ndim - self.dtype[name].ndim]  # type: ignore[no-any-return]

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: functools.reduce(operator.mul, self.shape, 1))

    def with_static_shape(self) -> TracedArray:
        raise TypeError(f"an array of dtype {self.dtype} is not made of numbers. Take a field")

    def each(self, change: Callable[[Any, tuple[int, ...]], Any], cls: Any = None) -> Records:
        """With `change(field, its own shape)` in place of each field."""
        fields = {name: change(x, self.dtype[name].shape) for name, x in self._fields.items()}
        return Records(cls or self._cls, self.dtype, fields)

    def attribute(self, name: str, classes: Any = None) -> Any:
        if name in ("dtype", "shape", "ndim", "size", "__class__"):
            return object.__getattribute__(self, name)
        if name in self._fields and self._cls in (np.recarray, np.record):
            return self[name]
        if name.startswith("_") or not hasattr(self._cls, name):
            raise AttributeError(f"{self._cls.__name__!r} object has no attribute {name!r}")
        member = getattr(np.ndarray if self._cls is np.recarray else self._cls, name)
        if not callable(member):
            return host.call(getattr, (self, name), {})
        return lambda *arguments, **options: self.dispatch(member, (self, *arguments), options)

    __getattr__ = attribute

    def __setattr__(self, name: str, value: Any) -> None:
        self.attribute(name)
        self[name] = value

    def __len__(self) -> int:
        return len(self._fields) if not self.ndim else len(next(iter(self._fields.values())))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _name(self, key: Any) -> str | None:
        if type(key) is int and not self.ndim:
            return list(self._fields)[key]
        if type(key) is str and key not in self._fields:
            raise ValueError(f"no field of name {key}")
        return key if type(key) is str else None

    def _index(self, key: Any, own: tuple[int, ...]) -> tuple[Any, ...]:
        """An element's fields stay views, as they are in NumPy."""
        entries = key if type(key) is tuple else (key,)
        has_ellipsis = any(entry is ... for entry in entries)
        return (*entries, *([slice(None)] * len(own) if has_ellipsis else [...]))

    def __getitem__(self, key: Any) -> Any:
        if (name := self._name(key)) is not None:
            field = self._fields[name]
            return field[()] if not field.ndim and issubclass(self._cls, np.void) else field
        if type(key) is list and key and all(type(x) is str for x in key):
            return Records(self._cls, self.dtype[key], {name: self._fields[name] for name in key})
        part = self.each(lambda x, own: x[self._index(key, own)])
        one = np.record if self._cls is np.recarray else np.void
        return part if part.ndim else part.each(lambda x, _: x, one)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (name := self._name(key)) is not None:
            calls.call(operator.setitem, self._fields[name], ..., value)
            return
        if type(key) is list and key and all(type(x) is str for x in key):
            self[key][...] = value
            return
        columns = _columns(value, len(self._fields))
        columns = [x.copy() if conversion.is_traced(x) else x for x in columns]
        for (name, field), column in zip(self._fields.items(), columns, strict=True):
            field[self._index(key, self.dtype[name].shape)] = column

    def dispatch(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        name, first = getattr(function, "__name__", ""), arguments[0]
        rest, is_own = arguments[1:], first is self
        if is_own and name in ("asarray", "asanyarray", "array") and not rest and not options:
            return self.each(
                lambda x, _: x.copy() if name == "array" else x,
                None if name == "asanyarray" else np.ndarray,
            )
        if is_own and name in ("copy", "zeros_like", "ones_like", "empty_like") and not rest:
            return self.each(
                lambda x, _: (
                    dispatch.call(getattr(np, name), (x,), {})
                    if type(x) is not np.ndarray
                    else getattr(np, name)(x)
                )
            )
        if is_own and name == "view" and rest and rest[0] in (np.recarray, np.ndarray):
            return self.each(lambda x, _: x, rest[0])
        if is_own and name in ("shape", "ndim", "size") and not rest:
            return getattr(self, name)
        if is_own and name in ("reshape", "ravel", "flatten") and not options:
            shape = conversion.integers((rest[0] if len(rest) == 1 else rest) if rest else -1)
            return self.each(
                lambda x, own: (x.copy() if name == "flatten" else x).reshape(*shape, *own)
            )
        if is_own and name in ("sort", "argsort") and self.ndim == 1 and not rest:
            leading = np.atleast_1d(options.get("order") or []).tolist()
            keys = [self._fields[x] for x in dict.fromkeys([*leading, *self._fields])]
            if all(conversion.is_traced(x) and x.ndim == 1 for x in keys):
                order = np.lexsort(tuple(keys[::-1]))
                if function is not np.ndarray.sort:
                    return order if name == "argsort" else self[order]
                self[...] = self[order]
                return None
        if (
            name == "concatenate"
            and not rest
            and not options
            and all(type(x) is Records and x.dtype == self.dtype for x in first)
        ):
            fields = {key: np.concatenate([x._fields[key] for x in first]) for key in self._fields}
            return Records(np.ndarray, self.dtype, fields)
        return host.call(function, arguments, options)


def _columns(value: Any, count: int) -> list[Any]:
    """What an assignment of `value` gives each of `count` fields."""
    if type(value) is Records:
        return list(value._fields.values())
    if type(value) is list:
        return [list(each) for each in zip(*(_columns(row, count) for row in value), strict=True)]
    return list(value) if isinstance(value, tuple) else [value] * count


@register(Use.SIZED, np.array, np.asarray)
def _from_tuples(_: Any, rows: Any, dtype: Any = None, **options: Any) -> Any:
    if dtype is None or options or not np.dtype(dtype).names or not conversion.holds_traced(rows):
        return NotImplemented
    shape, inner = list[int](), rows
    while type(inner) is list:
        shape, inner = [*shape, len(inner)], inner[0]
    records = _followed(np.zeros(shape, dtype), True)
    records[...] = rows
    return records


class _Structured(containers.Container):
    """The parts are views of the fields that hold numbers. The others are fixed."""

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        names = x.dtype.names or ()
        fields = x._fields if type(x) is Records else {name: np.asarray(x)[name] for name in names}
        texts = [
            (name, field.shape, tuple(field.ravel().tolist()))
            for name, field in fields.items()
            if not _is_numbers(x.dtype[name])
        ]
        parts = [field for name, field in fields.items() if _is_numbers(x.dtype[name])]
        return (x.__class__, x.dtype, tuple(texts)), parts

    def labels(self, keys: Any) -> list[str]:
        return [f"[{name!r}]" for name in keys[1].names if _is_numbers(keys[1][name])]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        cls, dtype, texts = keys
        rest, fixed = (
            iter(parts),
            {n: np.array(x, dtype[n].base).reshape(shape) for n, shape, x in texts},
        )
        fields = {name: fixed[name] if name in fixed else next(rest) for name in dtype.names}
        if conversion.holds_traced(parts):
            for field in fixed.values():
                field.flags.writeable = False
            return Records(cls, dtype, fields)
        name, field = next(iter(fields.items()))
        whole = np.empty(np.shape(field)[: np.ndim(field) - dtype[name].ndim], dtype)
        for name, field in fields.items():
            whole[name] = field
        whole = whole.view(np.recarray) if cls in (np.recarray, np.record) else whole
        return whole[()] if issubclass(cls, np.void) else whole


@functools.cache
def _container(cls: type) -> _Structured:
    return _Structured(cls)


def _followed(x: Any, is_new: bool) -> Records:
    def field(name: str) -> Any:
        if not _is_numbers(x.dtype[name]):
            current_trace().guards.pin(x)
            (text := np.asarray(x)[name]).flags.writeable = not current_trace().guards.is_outside(x)
            return text
        return current_inputs().follow_part(x, lambda whole: np.asarray(whole)[name], is_new)

    return Records(type(x), x.dtype, {name: field(name) for name in x.dtype.names})


def _kind_of(x: Any) -> containers.ArrayKind | None:
    if type(x) not in (np.ndarray, np.recarray, np.void, np.record) or not x.dtype.names:
        return None
    has_numbers = any(_is_numbers(x.dtype[name]) for name in x.dtype.names)
    return containers.ArrayKind(_container(x.__class__), _followed) if has_numbers else None


containers.SPECIAL[Records] = _Structured(Records)
containers.ARRAY_KINDS.append(_kind_of)
