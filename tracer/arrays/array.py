"""The array that traced code sees, and the storage that it shares with its views."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from zymase.ir import Array, Binding, DType, Shape, TensorType, Value, ops
from zymase.tracer.arrays import layout, views
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import Place
from zymase.tracer.state.lessons import Site, suspect
from zymase.tracer.state.trace import active_region, current_region, is_visible, leak
from zymase.tracer.user_code import located, refusal


class Kind(enum.Enum):
    """What the same code would hold under plain NumPy."""

    ARRAY = "an ndarray"
    SCALAR = "a NumPy scalar"
    WEAK = "a Python number"


def as_kind(data: Array, kind: Kind) -> Any:
    """A copy of `data` as the user's own code would hold it."""
    own = np.array(data)
    return own if kind is Kind.ARRAY else own.item() if kind is Kind.WEAK else own[()]


PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


class Tests(NamedTuple):
    """A linked list of conditions, the latest first."""

    first: Value
    rest: Tests | None = None

    def together(self) -> Value:
        holds, rest = self
        while rest is not None:
            other, rest = rest
            holds = other if holds.splat else holds if other.splat else holds & other
        return holds


class Alias(NamedTuple):
    """After `y = a if test else b`, the storage of `y` is `a` where the test held."""

    tests: Tests | None
    """None if the two may share memory in a way that cannot be followed."""
    array: TracedArray
    """A view of the other storage's own memory: aliases are never followed further."""
    seen: Value
    first: Value
    """What the other storage and this one held when this one was made."""

    @property
    def condition(self) -> Value | None:
        """Emitted only now, since a chain of n branches makes n² aliases."""
        return self.tests and self.tests.together()


class Storage:
    """The memory of an array and its views. A write rebinds it to a new SSA value."""

    __slots__ = ("held", "birthplace", "aliases", "is_own", "reads", "has_one_order", "site")

    def __init__(self, value: Value) -> None:
        self.held = value
        self.birthplace = active_region.get()
        self.aliases: tuple[Alias, ...] = ()
        self.is_own: Value | None = None
        """Where none of the aliases' conditions holds, if there are aliases."""
        self.reads = 0
        self.has_one_order = True
        """False if its memory order depends on a traced branch or loop."""
        self.site: Site | None = None
        """That of the branch, loop or index that made it from several arrays."""

    def read(self) -> Value:
        value = self._own()
        for alias in self.aliases:
            theirs = alias.array.storage._own()
            if alias.tests is None:
                if theirs is not alias.seen:
                    raise self._uncertain_alias()
            elif theirs is not alias.seen or self.held is not alias.first:
                chosen = views.read_through(theirs, alias.array.steps)
                value = ops.select(alias.tests.together(), chosen, value)
        return value

    def write(self, value: Value) -> None:
        region = current_region()
        region.assign(Contents(self), value)
        for tests, array, *_ in self.aliases:
            if tests is None:
                raise self._uncertain_alias()
            theirs = array.storage._own()
            chosen = ops.select(tests.together(), value, views.read_through(theirs, array.steps))
            region.assign(Contents(array.storage), views.write_through(theirs, array.steps, chosen))

    def may_share(self, other: TracedArray, site: Site | None) -> None:
        """Refuse whatever could tell if this new storage is part of `other`."""
        for storage in (other.storage, *(x.array.storage for x in other.storage.aliases)):
            self.aliases += (Alias(None, storage.whole(), storage.held, self.held),)
        self.site = site

    def whole(self) -> TracedArray:
        base = TracedArray(self.held)
        base.storage = self
        return base

    def refusal(self, message: str) -> Exception:
        """For what cannot be done because the array differs from path to path."""
        others = (each.array.storage.site for each in self.aliases)
        return suspect(refusal(message), self.site, *others)

    def _uncertain_alias(self) -> Exception:
        return self.refusal(
            "an array was written to in place, and whether it shares memory with another depends "
            "on a traced branch or loop. Where the name is bound there, bind a `.copy()`"
        )

    def _own(self) -> Value:
        self.reads += 1
        if not is_visible(self.held):
            raise leak()
        return self.held


class Contents(Place):
    owner: Storage

    def get(self) -> Value:
        return self.owner.held

    def set(self, value: Value) -> None:
        self.owner.held = value

    def __str__(self) -> str:
        return "an array"


def extends(base: type) -> Callable[[type], None]:
    """Give `base` the methods of the decorated class.

    An array's class sits below the code that implements its operations, so that code adds them.
    """

    def add(extension: type) -> None:
        for name, member in vars(extension).items():
            if hasattr(member, "__get__") and name not in ("__dict__", "__weakref__"):
                setattr(base, name, member)

    return add


class ArrayBase:
    """Any traced value. Its operators and NumPy's protocols are added by `arrays.protocols`."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def _any(self, *others: Any, **options: Any) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _any
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _any
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __abs__ = __invert__ = _any
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __lshift__ = __rshift__ = _any
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __array__ = _any
        __getitem__ = __setitem__ = __index__ = __int__ = __float__ = _any


class Composite(ArrayBase):
    """An array that is made of traced arrays, and has rules of its own for every call."""

    __slots__ = ()
    kind = Kind.ARRAY

    def __init__(self) -> None:
        current_region().trace.has_composites = True

    def binding(self) -> Binding:
        return Binding.RUN_TIME

    def attribute(self, name: str, classes: tuple[type, ...] | None = None) -> Any:
        raise NotImplementedError

    def dispatch(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class TracedArray(ArrayBase):
    """Stands for an array, a NumPy scalar or a Python number while a function is traced.

    It is a storage and the steps that lead from it to this view. `isinstance` takes it for what
    it stands for, so code in the tracer must test `isinstance(x, TracedArray)` first.
    """

    __slots__ = ("storage", "steps", "type", "kind", "layout", "writeable", "owner")

    def __init__(
        self, value: Value, kind: Kind = Kind.ARRAY, strides: layout.Strides | None = None
    ) -> None:
        self.storage = Storage(value)
        self.steps: tuple[views.Step, ...] = ()
        self.type = value.type
        self.kind = kind
        self.layout = layout.unless_c_order(value.shape, strides)
        """The strides, or None for C order."""
        self.writeable: bool | None = True
        """None if that depends on a traced branch or loop."""
        self.owner: TracedArray | None = None
        """For a view, the array that was made with the storage."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        if self.kind is Kind.WEAK:
            return PYTHON_TYPES[self.dtype.kind]
        return np.ndarray if self.kind is Kind.ARRAY else self.dtype.type

    # Reading, writing and viewing

    @property
    def value(self) -> Value:
        """What the array holds at this point of the trace."""
        return views.read_through(self.storage.read(), self.steps)

    def write(self, new: Value) -> None:
        """Overwrite all of this view with a value of its type."""
        if self.writeable is None:
            raise self.storage.refusal(
                "whether this array is read-only depends on a traced branch or loop. "
                "Write to a `.copy()`"
            )
        if not self.writeable:
            raise located(ValueError("assignment destination is read-only"))
        self.storage.write(views.write_through(self.storage.read(), self.steps, new))

    def viewed(
        self, step: views.Step | None, type: TensorType, strides: layout.Strides | None
    ) -> TracedArray:
        """A view of this array. Scalars cannot change, so a view of one is of a copy."""
        source = self if self.kind is Kind.ARRAY else TracedArray(self.value)
        view = object.__new__(TracedArray)
        view.storage, view.type, view.kind = source.storage, type, Kind.ARRAY
        view.steps = views.extended(source.steps, self.shape, step) if step else source.steps
        view.layout = layout.unless_c_order(type.shape, strides)
        view.writeable = source.writeable
        view.owner = source if source.owner is None else source.owner
        return view

    def binding(self) -> Binding:
        return self.value.binding

    def require_one_order(self) -> None:
        if not self.storage.has_one_order:
            raise self.storage.refusal(
                "the memory order of this array depends on a traced branch or loop. "
                "Give it one order with `.copy()`"
            )

    def interface(self) -> dict[str, Any]:
        """`__array_interface__`, with an address that tells only whether two arrays start alike."""
        start = id(self.storage) + hash(tuple(x for x in self.steps if type(x) is views.Window))
        return {
            "data": (start, False),
            "shape": self.shape,
            "typestr": self.dtype.str,
            "version": 3,
        }

    @property
    def element_strides(self) -> layout.Strides:
        return self.layout or layout.packed(self.shape)

    @property
    def is_fortran(self) -> bool:
        return layout.is_c_order(self.shape[::-1], self.element_strides[::-1])

    # What is known while tracing

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return math.prod(self.type.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    def __repr__(self) -> str:
        return f"TracedArray({self.dtype}[{', '.join(map(str, self.shape))}])"


tree.ARRAY_TYPES[ArrayBase] = tree.ArrayType(
    ("shape", "dtype"), lambda x: type(x) is not TracedArray or x.kind is Kind.ARRAY
)


def result(value: Value, strides: layout.Strides | None = None) -> TracedArray:
    """What a NumPy function returns: a new array, or a scalar if there are no axes."""
    return TracedArray(value, Kind.ARRAY if value.shape else Kind.SCALAR, strides)
