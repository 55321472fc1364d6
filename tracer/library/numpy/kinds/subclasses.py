"""Instances of subclasses of `ndarray`, such as masked arrays, matrices and arrays with units.

One is a plain traced array, a class and the instance's attributes. The class's own Python is
traced. What it inherits is done to the plain array, and NumPy's protocols then give the result its
class.
"""

from __future__ import annotations

import contextlib
import functools
import math
import types
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from zymase.ir import Binding
from zymase.tracer.arrays import conversion, dispatch, operators
from zymase.tracer.arrays.array import ArrayBase, Composite, Kind, TracedArray, as_kind
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.ragged.array import RaggedArray
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.objects import containers, tree
from zymase.tracer.objects.places import UNSET, Element, Entry
from zymase.tracer.objects.tree import mapped
from zymase.tracer.python import calls
from zymase.tracer.python.values import made
from zymase.tracer.state.trace import Region, current_region
from zymase.tracer.user_code import public_name, refusal

_INHERITED = vars(np.ndarray)
_REDUCTIONS = {
    "sum": np.add.reduce,
    "prod": np.multiply.reduce,
    "max": np.maximum.reduce,
    "min": np.minimum.reduce,
    "any": np.logical_or.reduce,
    "all": np.logical_and.reduce,
}
_STAY_SCALAR = ("__getitem__", "argmax", "argmin", "searchsorted", "take", "dot", "trace")
_STAY_PLAIN = ("nonzero", "__array__")


def is_subclass(cls: Any) -> bool:
    is_array = type(cls) is not Subclassed and isinstance(cls, type) and issubclass(cls, np.ndarray)
    return is_array and cls is not np.ndarray and not issubclass(cls, np.memmap)


class Subclassed(Composite):
    __slots__ = ("_cls", "_held", "_attributes")
    _cls: Any
    _held: list[Any]
    _attributes: dict[str, Any]

    def __init__(self, cls: type, base: Any, attributes: dict[str, Any]) -> None:
        super().__init__()
        for name, x in zip(self.__slots__, (cls, made([base]), attributes), strict=True):
            object.__setattr__(self, name, x)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._cls

    def with_static_shape(self) -> TracedArray:
        return conversion.asarray(self._held[0])

    def overrides(self, name: str) -> bool:
        member = calls.class_member(current_region(), self._cls, name)
        return member is not UNSET and member is not _INHERITED.get(name, vars(object).get(name))

    def attribute(self, name: str, classes: tuple[type, ...] | None = None) -> Any:
        """With `classes`, only those are asked, as by `super()`."""
        region, own = current_region(), self._attributes
        if name in ("__dict__", "__class__"):
            return own if name == "__dict__" else self._cls
        member = calls.class_member(region, classes or self._cls, name)
        if classes is None and not hasattr(type(member), "__set__"):
            if region.trace.guards.is_outside(own):
                region.trace.guards.watch(Entry(own, name))
            if name in own:
                return own[name]
        if member is UNSET:
            if classes is None and self.overrides("__getattr__"):
                return self.attribute("__getattr__")(name)
            raise AttributeError(f"{self._cls.__name__!r} object has no attribute {name!r}")
        if member is _INHERITED.get(name, vars(object).get(name)):
            return (
                inherited(name, self)
                if not callable(member)
                else functools.partial(inherited, name, self)
            )
        if isinstance(member, property | functools.cached_property):
            return calls.call(getattr(member, "fget", None) or member.func, self)  # type: ignore[union-attr]
        if type(member) is types.FunctionType:
            return functools.partial(calls.call, member, self)
        if type(getter := getattr(type(member), "__get__", None)) is types.FunctionType:
            return calls.call(getter, member, self, self._cls)
        return getter(member, None, self._cls) if getter else member

    __getattr__ = attribute

    def assign(self, name: str, value: Any) -> None:
        member = calls.class_member(current_region(), self._cls, name)
        if isinstance(member, property) and member.fset:
            calls.call(member.fset, self, value)
        elif name in _INHERITED and member is _INHERITED[name]:
            inherited("__set__", self, name, value)
        else:
            current_region().assign(Entry(self._attributes, name), value)

    def __repr__(self) -> str:
        return f"<a traced {self._cls.__name__}>"

    def dispatch(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        instances = list(tree.instances((arguments, options), Subclassed))
        owner = getattr(function, "__self__", function)
        if isinstance(owner, np.ufunc):
            name, given = (
                "__array_ufunc__",
                (owner, "__call__" if owner is function else function.__name__, *arguments),
            )
            named = {
                k: (x,) if k == "out" and type(x) is not tuple else x
                for k, x in options.items()
                if x is not None or k != "out"
            }
        else:
            name, given, named = (
                "__array_function__",
                (function, tuple({x._cls for x in instances}), tuple(arguments), dict(options)),
                {},
            )
        takers = [x for x in instances if x.overrides(name)]
        if not takers or not isinstance(owner, np.ufunc | type(np.sum)):
            return _by_default(function, instances, arguments, options)
        for x in takers:
            if (outcome := x.attribute(name)(*given, **named)) is not NotImplemented:
                return outcome
        raise TypeError(
            f"no implementation found for {public_name(function)} on {self._cls.__name__}"
        )


def _special(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: self.attribute(name)(*arguments)


operators.install(Subclassed, lambda name, form: _special(f"__{form}{name}__"))
for (
    _name
) in "getitem setitem setattr len iter contains bool int float complex index copy deepcopy".split():
    setattr(Subclassed, f"__{_name}__", _special(f"__{_name}__"))


def plain(x: Any) -> Any:
    return x._held[0] if type(x) is Subclassed else x


def wrapped(base: Any, cls: Any, parent: Any) -> Any:
    """A new instance of `cls` that views `base`, and is made from `parent`."""
    if not conversion.is_traced(base) or base.kind is not Kind.ARRAY:
        base = TracedArray(conversion.value_of(base))
    if not is_subclass(cls):
        return base
    new = Subclassed(cls, base, made({}))
    if new.overrides("__array_finalize__") and (finalize := new.attribute("__array_finalize__")):
        finalize(parent)
    return new


def _view(x: Any, dtype: Any = None, type: Any = None) -> Any:
    if dtype is np.ndarray or is_subclass(dtype):
        dtype, type = None, dtype
    base = plain(x)
    if base.kind is Kind.SCALAR and dtype is None:
        return base
    return wrapped(base[...] if dtype is None else base.view(dtype), type or x.__class__, x)


@register(Use.SIZED, np.ndarray.view)
def _plain_view(_: Any, x: Any, *arguments: Any, **options: Any) -> Any:
    return (
        _view(x, *arguments, **options)
        if any(map(is_subclass, (*arguments, *options.values())))
        else NotImplemented
    )


@register(Use.ALWAYS, np.ndarray.__new__)
def _new(cls: Any, shape: Any, dtype: Any = None, buffer: Any = None, **options: Any) -> Any:
    if buffer is None:
        return wrapped(dispatch.call(np.zeros, (shape, dtype), {}), cls, None)
    order, lengths = options.pop("order", None) or "C", conversion.integers(shape)
    if any(options.values()) or not conversion.is_traced(buffer):
        raise dispatch.unsupported("an array over this buffer", "Use `np.asarray(x).view(cls)`")
    memory = plain(buffer).ravel("A").view(np.dtype(dtype))
    return wrapped(memory[: math.prod(lengths)].reshape(lengths, order=order), cls, None)


def inherited(name: str, x: Any, /, *arguments: Any, **options: Any) -> Any:
    """What `ndarray` itself does under this name. `x` may be a plain traced array."""
    base, cls = plain(x), x.__class__
    if name == "view":
        return _view(x, *arguments, **options)
    if name == "__array_wrap__":
        return wrapped(plain(arguments[0]), cls, x)
    if name in ("__array_finalize__", "__init__"):
        return None
    if name == "__array_interface__":
        return conversion.asarray(base).interface()
    if name == "__array_priority__":
        return 0.0
    if type(x) is not Subclassed:
        found = getattr(x, name)
        return found(*arguments, **options) if callable(_INHERITED.get(name, len)) else found
    if name in _PROTOCOLS:
        return _PROTOCOLS[name](x, *arguments, **options)
    if (
        name.strip("_").removeprefix("r").removeprefix("i") in operators.UFUNCS
        or name.strip("_") in operators.UFUNCS
    ):
        return getattr(ArrayBase, name)(x, *arguments)
    if name in _REDUCTIONS and x.overrides("__array_ufunc__"):
        named = {"axis": None, **dict(zip(("axis", "dtype"), arguments, strict=False)), **options}
        return dispatch.call(_REDUCTIONS[name], (x,), named)
    found = getattr(base, name)
    if callable(_INHERITED[name]):
        found = found(*mapped(plain, arguments), **mapped(plain, options))
    if found is base or options.get("out") is not None:
        return options.get("out") if found is not base else x
    is_array = (
        conversion.is_traced(found)
        and type(found) in (TracedArray, RaggedArray)
        and found.kind is not Kind.WEAK
    )
    if not is_array or name in _STAY_PLAIN or (name in _STAY_SCALAR and found.kind is Kind.SCALAR):
        return found
    return wrapped(found, cls, x) if options.get("subok", True) else found


def _set(x: Subclassed, name: str, value: Any) -> None:
    if name in ("shape", "dtype"):
        new = plain(x).reshape(value) if name == "shape" else plain(x).view(value)
        current_region().assign(Element(x._held, 0), new)
    else:
        setattr(plain(x), name, plain(value))


def _array_ufunc(_: Any, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    if any(x.overrides("__array_ufunc__") for x in tree.instances((inputs, options), Subclassed)):
        return NotImplemented
    return dispatch.call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)


_PROTOCOLS: dict[str, Callable[..., Any]] = {
    "__set__": _set,
    "__setattr__": Subclassed.assign,
    "__iter__": lambda x: map(x.__getitem__, range(len(x))),
    "__array_ufunc__": _array_ufunc,
    "__array_function__": lambda x, function, _, arguments, options: _by_default(
        function, [x], arguments, options
    ),
    "base": lambda x: plain(x).owner,
}


class _Probe(np.ndarray[Any, Any]):
    """Shows which results of a function keep a subclass, and whether they are made from it."""

    __array_priority__ = 1.0
    has_parent = False

    def __array_finalize__(self, parent: Any) -> None:
        self.has_parent = isinstance(parent, _Probe)


def _sample(x: Any) -> Any:
    if not conversion.is_traced(x):
        return x
    if type(x) is not Subclassed and x.binding() != Binding.RUN_TIME:
        return conversion.contents(x, "an argument")
    array = conversion.asarray(x)
    data = np.zeros(array.shape, array.dtype)
    if array.type.inexact and array.ndim > 1:
        data += np.eye(*array.shape[-2:], dtype=array.dtype)
    return data.view(_Probe) if type(x) is Subclassed else as_kind(data, array.kind)


def _by_default(
    function: Any,
    instances: Sequence[Subclassed],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """NumPy's own way with subclasses. Its Python functions leave much to their methods."""
    chief = max(instances, key=lambda x: x.attribute("__array_priority__"))
    owner, outs = getattr(function, "__self__", function), options.get("out")
    is_ufunc, expected = isinstance(owner, np.ufunc), None
    if not is_ufunc:
        samples = mapped(_sample, (tuple(arguments), dict(options)))
        with (
            contextlib.suppress(Exception),
            warnings.catch_warnings(action="ignore"),
            Region.suspended(),
        ):
            expected = function(*samples[0], **samples[1])
        source = getattr(function, "__wrapped__", None)
        keeps = any(True for _ in tree.instances(expected, _Probe))
        home = getattr(source, "__globals__", {}).get("__name__", "")
        if home and not home.startswith(("numpy.linalg", "numpy.fft", "numpy._core.einsum")):
            if keeps or home.endswith("fromnumeric"):
                return dispatch.untaught(function, tuple(arguments), options)
    results = dispatch.call(function, mapped(plain, tuple(arguments)), mapped(plain, dict(options)))
    given = {id(plain(x)): x for x in instances}
    context = (
        owner,
        (*arguments, *(outs if type(outs) is tuple else [outs] * (outs is not None))),
        0,
    )

    def finished(y: Any, model: Any) -> Any:
        if type(y) in (tuple, list) or hasattr(type(y), "_fields"):
            models = model if isinstance(model, tuple | list) else [None] * len(y)
            return getattr(type(y), "_make", type(y))(map(finished, y, models))
        if is_ufunc and options.get("subok", True):
            if outs is not None and id(y) not in given:
                return y
            target = given.get(id(y), chief)
            array = given.get(id(y)) if id(y) in given else wrapped(y, np.ndarray, None)
            if not target.overrides("__array_wrap__"):
                return array if array is target else wrapped(array, target._cls, target)
            return target.attribute("__array_wrap__")(
                array, context if owner is function else None, False
            )
        if type(model) is not _Probe:
            return y
        return (
            given[id(y)]
            if id(y) in given
            else wrapped(y, chief._cls, chief if model.has_parent else None)
        )

    return finished(results, expected)


class _Instances(containers.Container):
    """The parts are the plain array and the instance's own dictionary."""

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        if type(x) is Subclassed:
            return x._cls, [x._held[0], x._attributes]
        return x.__class__, [np.ndarray.view(x, np.ndarray), getattr(x, "__dict__", {})]

    def labels(self, keys: Any) -> list[str]:
        return [".base", ".__dict__"]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        base, attributes = parts
        if conversion.is_traced(base):
            return Subclassed(keys, base, attributes)
        if not isinstance(base, np.ndarray):
            raise refusal(f"a {keys.__name__} cannot be on a device. Pass `np.asarray(x)`")
        new = base.view(keys)
        if hasattr(new, "__dict__"):
            object.__setattr__(new, "__dict__", attributes)
        return new


@functools.cache
def _container(cls: type) -> _Instances:
    return _Instances(cls)


def _followed(x: Any, is_new: bool) -> Subclassed:
    base = current_inputs().follow_part(x, lambda whole: np.ndarray.view(whole, np.ndarray), is_new)
    return Subclassed(type(x), base, getattr(x, "__dict__", {}))


def _kind_of(x: Any) -> containers.ArrayKind | None:
    is_numbers = is_subclass(type(x)) and x.dtype.kind in "biufc" and x is not np.ma.masked
    return containers.ArrayKind(_container(x.__class__), _followed) if is_numbers else None


containers.SPECIAL[Subclassed] = _Instances(Subclassed)
containers.ARRAY_KINDS.append(_kind_of)
