"""The live arrays of a region, and when they are written to memory.

An array stays an expression until something needs it in memory. Then every live array of that shape
that shares work with it is written by the same loops, over one of their inputs where that is dead.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from zymase.ir import TensorType, Value, Values, compact, ops
from zymase.ir.analysis.integers import Integers
from zymase.runtime.native import pieces
from zymase.runtime.native.code import data_address
from zymase.runtime.native.elements import compute
from zymase.runtime.native.expressions import (
    Element,
    Expr,
    Known,
    Load,
    Unset,
    all_of,
    convert,
    is_cut,
    length_of,
    load,
    node,
    select,
)
from zymase.runtime.native.loops import run_nest
from zymase.runtime.native.memory import SMALL, Buffer
from zymase.runtime.native.nests import (
    Nest,
    Store,
    may_clash,
    may_overlap,
    necessary_conditions,
    rewritten,
    roots,
    writing,
)
from zymase.runtime.native.rewriting import substitute, walk
from zymase.runtime.native.tensors import (
    FEW,
    Tensor,
    View,
    as_view,
    axes_of,
    filled,
    from_elements,
    in_memory,
    indices,
    long_axes,
    whole_buffer,
    width_of,
)
from zymase.runtime.native.unit import Unit

LIGHT = 4
"""Up to this cost, an element is computed again for each reader."""
_MOST_NODES = 300
"""A larger expression is written to memory, which bounds the size of a loop's body."""
_MOST_OUTPUTS = 12
_MASK_DEPTH = 6
_SPILLED_SHARE = 4
"""To write in place, what is in the way is copied if it is this many times smaller."""


class Frame:
    def __init__(self, unit: Unit, integers: Integers, owned: Iterable[Buffer] = ()) -> None:
        """Only `owned` buffers, and those that the region makes, may be written or freed."""
        self.unit, self.integers = unit, integers
        self.owned = set(owned)
        self.dying: Collection[Value] = ()
        """The operands of the current instruction that nothing reads after it."""
        self.masks: Mapping[Value, Values] = {}
        """For each array, the masks outside which nothing uses it."""
        self._tensors: dict[Value, Tensor] = {}
        self._tests: dict[Value, Tensor] = {}
        """The masks that read no memory, and so can be had after their last use."""
        self._readers: defaultdict[Buffer, dict[Value, None]] = defaultdict(dict)
        self._heavy: defaultdict[object, dict[Value, None]] = defaultdict(dict)
        """By shape, the arrays that are not worth computing twice."""
        self._maybe_free = dict.fromkeys(owned)
        self._marks = [len(unit.code.lines)]

    def __getitem__(self, x: Value) -> Tensor:
        return self._tensors[x] if x.constant is None else self._constant(x)

    def __contains__(self, x: Value) -> bool:
        return x in self._tensors or x.constant is not None

    def _constant(self, x: Value) -> Tensor:
        assert x.constant is not None
        if not x.size or x.splat is not None:
            return filled(x.type, x.splat if x.size else 0)
        if x.size <= FEW:
            return from_elements(x.type, [filled(x.type, n).parts for n in x.constant.flat])
        core, unit = compact(x.constant), self.unit
        if x not in unit.constants:
            assert core.flags.c_contiguous
            unit.constants[x] = unit.memory.given(core.nbytes, unit.code.link(data_address, core))
        strides = np.array(x.constant.strides) // (x.dtype.itemsize // width_of(x.type))
        return in_memory(unit.constants[x], x.type, tuple(strides.tolist()))

    def scalar(self, x: Value) -> Expr:
        return self[x].parts[0]

    def wanted(self, y: Value) -> Tensor:
        """Where the elements of `y` are used, as far as masks say that can be had by now."""
        known = (found for x in self.masks.get(y, ()) if (found := self._early(x, _MASK_DEPTH)))
        return Tensor(y.shape, (all_of(x.parts[0] for x in known),))

    def _early(self, x: Value, depth: int) -> Tensor | None:
        if x in self._tests:
            return self._tests[x]
        if x in self:
            return None if self[x].buffers else self[x]
        if not depth or not isinstance(x.op, ops.Elementwise | ops.Iota | ops.BroadcastInDim):
            return None
        given = [found for each in x.operands if (found := self._early(each, depth - 1))]
        if len(given) < len(x.operands) or x.type.inexact:
            return None
        axes = axes_of(x.shape)
        if isinstance(x.op, ops.BroadcastInDim):
            return Tensor(x.shape, given[0].at([axes[n] for n in x.op.axes]))
        if isinstance(x.op, ops.Iota):
            return Tensor(x.shape, (convert(axes[x.op.axis], x.dtype),))
        return Tensor(x.shape, compute(x.op, *(each.parts for each in given)))

    def _to_store(self, x: Value) -> Element:
        """The elements of `x`, left unset outside the run-time slice in which they are used."""
        parts = self[x].parts
        if x.type.nbytes <= SMALL or not is_cut(wanted := self.wanted(x).parts[0]):
            return parts
        return tuple(select(wanted, y, node(Unset(), (), y.dtype)) for y in parts)

    # Lives

    def bind(self, x: Value, tensor: Tensor) -> None:
        self.drop(x)
        self._tensors[x] = tensor
        if x.dtype == bool and not tensor.buffers:
            self._tests[x] = tensor
        for buffer in tensor.buffers:
            self._readers[buffer][x] = None
        if tensor.cost > LIGHT:
            self._heavy[long_axes(x.shape)][x] = None

    def drop(self, x: Value) -> None:
        if tensor := self._tensors.pop(x, None):
            for buffer in tensor.buffers:
                del self._readers[buffer][x]
                self._maybe_free[buffer] = None
            if tensor.cost > LIGHT:
                del self._heavy[long_axes(x.shape)][x]

    def tidy(self, x: Value) -> None:
        """Put a small new array in registers, and one with a large expression in memory."""
        tensor = self[x]
        if not x.size:
            self.bind(x, filled(x.type))
        elif tensor.is_scalars:
            elements = tensor.elements()
            parts = iter(self.unit.settle([part for each in elements for part in each]))
            self.bind(
                x, from_elements(x.type, [tuple(next(parts) for _ in each) for each in elements])
            )
        elif sum(y.size for y in tensor.parts) > _MOST_NODES < len(walk(tensor.parts)):
            self.store([x])

    def new(self, size: int, preferred: Buffer | None = None) -> Buffer:
        """It is freed after this instruction, unless an array then reads it."""
        buffer = self.unit.memory.new(size, preferred)
        self.adopt([buffer])
        return buffer

    def adopt(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            self.owned.add(buffer)
            self._maybe_free[buffer] = None

    def sweep(self) -> None:
        for buffer in self._maybe_free:
            if buffer in self.owned and not self._readers[buffer]:
                self.owned.remove(buffer)
                self.unit.memory.release(buffer)
                self.unit.memory.disturbed.append(buffer)
        self._maybe_free = {}

    def mark(self) -> None:
        """Note a place at which the region's code can be cut."""
        self._marks.append(len(self.unit.code.lines))

    def close(self) -> None:
        self.sweep()
        self.unit.cuts += pieces.ranges(self._marks)

    # Reading

    def readable(self, x: Value, most: int | None = None) -> Tensor:
        """`x`, for a reader that moves its elements. It is stored first if it costs over `most`.

        By default it is stored if it is heavy and has other readers.
        """
        if self[x].cost > (LIGHT if most is None else most) and (
            most is not None or x not in self.dying
        ):
            if x.size > FEW:
                self.store([x])
        return self[x]

    def in_order(self, x: Value) -> Buffer:
        """A buffer that holds just `x`, only to be read."""
        return whole_buffer(self[x]) or self._copy(x)

    def view(self, x: Value) -> View:
        view = as_view(self[x]) or as_view(in_memory(self._copy(x), x.type))
        assert view is not None
        return view

    def _copy(self, x: Value) -> Buffer:
        if x.constant is not None or x.size <= FEW:
            return self.own([x])[0]
        self.store([x])
        (buffer,) = self[x].buffers
        return buffer

    # Writing

    def store(self, values: Values, preferred: Mapping[Value, Buffer] | None = None) -> None:
        """Give each of these arrays a buffer of its own."""
        groups: defaultdict[tuple[Expr, ...], list[Value]] = defaultdict(list)
        for x in values:
            groups[long_axes(x.shape)].append(x)
        pending = set(values)
        for axes, group in groups.items():
            for start in range(0, len(group), _MOST_OUTPUTS):
                due = group[start : start + _MOST_OUTPUTS]
                parts = [part for x in due for part in self[x].parts]
                due += self._sharing(parts, axes, pending)
                self._run(Nest([], axes), due, preferred or {})

    def run(self, nest: Nest, axes: tuple[Expr, ...]) -> None:
        """Run a nest over the `axes` of some shape, for the current instruction."""
        self._run(nest, self._sharing(roots(nest.stores), axes, self.dying), {})

    def _sharing(
        self, parts: Sequence[Expr], axes: object, without: Collection[Value]
    ) -> list[Value]:
        def heavy(roots: Iterable[Expr]) -> set[Expr]:
            return {x for x in walk(roots, lambda x: x.cost > LIGHT) if x.cost > LIGHT and x.axes}

        work, latest = (
            heavy(parts),
            itertools.islice(reversed(self._heavy[axes]), 4 * _MOST_OUTPUTS),
        )
        found = (
            x for x in latest if x not in without and x.size > FEW and work & heavy(self[x].parts)
        )
        return list(itertools.islice(found, _MOST_OUTPUTS)) if work else []

    def _run(self, nest: Nest, values: Values, preferred: Mapping[Value, Buffer]) -> None:
        stores, buffers = list(nest.stores), dict[Value, Buffer]()
        reads = [*roots(stores), *(part for x in values for part in self[x].parts)]
        loads = [x for x in walk(reads) if type(x.op) is Load]
        for x in values:
            dead = sorted(
                self[x].buffers, key=lambda each: (each is not preferred.get(x), each.tag)
            )  # noqa: B023
            spare = (each for each in dead if self._may_overwrite(each, x.type, values, loads))
            buffer = next((each for each in spare if each not in buffers.values()), None)
            buffers[x] = (
                buffer if buffer and not nest.stores else self.new(x.type.nbytes, preferred.get(x))
            )
            stores += map(writing, itertools.repeat(buffers[x]), indices(x.type), self._to_store(x))
        run_nest(self.unit, nest._replace(stores=self._without_clashes(stores, nest.serial)))
        for x, buffer in buffers.items():
            self.bind(x, in_memory(buffer, x.type))
        self.mark()

    def _may_overwrite(
        self, buffer: Buffer, type: TensorType, values: Values, loads: Sequence[Expr]
    ) -> bool:
        if buffer not in self.owned or buffer.size != type.nbytes:
            return False
        if len(self._readers[buffer]) > len(values) or not all(
            x in values for x in self._readers[buffer]
        ):
            return False
        own = [x for x in loads if x.op == Load(buffer)]
        if own[0].dtype.itemsize * width_of(type) != type.dtype.itemsize:
            return False
        if _extent(clashes(own, buffer, indices(type))) * _SPILLED_SHARE <= type.size:
            return True
        return len(values) == 1 and _is_partial(self[values[0]], buffer, indices(type))

    def _without_clashes(
        self, stores: Sequence[Store], serial: Collection[Expr]
    ) -> Sequence[Store]:
        """Copy beforehand what one step would read after another has overwritten it."""
        targets: defaultdict[Buffer, list[Expr]] = defaultdict(list)
        for store in stores:
            targets[store.buffer].append(store.at)
        loads, changes = walk(roots(stores)), {}
        for buffer, at in () if serial else targets.items():
            for x in clashes(loads, buffer, at):
                axes = sorted(x.axes, key=lambda each: each.op.label)  # type: ignore[attr-defined]
                type = TensorType(tuple(map(length_of, axes)), x.dtype)
                copy, (index,) = self.new(type.nbytes), indices(type, axes)
                needed = all_of(
                    each for each in necessary_conditions(stores) if each.axes <= x.axes
                )
                run_nest(self.unit, Nest([writing(copy, index, x, needed)], axes))
                changes[x] = load(copy, x.dtype, index)
        return rewritten(stores, lambda xs: substitute(xs, changes)) if changes else stores

    def _is_free_for(
        self, buffer: Buffer | None, readers: Collection[Value], share: float = 1
    ) -> bool:
        """Whether only `readers` need a buffer, once others below a `share` of it are copied."""
        if buffer is None or buffer not in self.owned:
            return False
        others = [x for x in self._readers[buffer] if x not in readers]
        if sum(x.type.nbytes for x in others) >= share * buffer.size:
            return False
        self.store(others)
        return True

    def could_own(self, x: Value, readers: Collection[Value]) -> Buffer | None:
        """The buffer in which `x` can be changed, if that takes little copying."""
        buffer = whole_buffer(self[x]) if x in self.dying else None
        return buffer if self._is_free_for(buffer, readers, 0.5) else None

    def readers_apart(self, x: Value, written: Sequence[Expr]) -> list[Value]:
        """The arrays that read the buffer of `x`, but none of these elements."""
        buffer = whole_buffer(self[x])
        return [
            y
            for y in (self._readers[buffer] if buffer in self.owned else ())
            if not any(
                may_overlap(each.args[0], index)
                for each in walk(self[y].parts)
                if each.op == Load(buffer)
                for index in written
            )
        ]

    def own(
        self,
        values: Values,
        spent: Iterable[Value] = (),
        readers: Collection[Value] = (),
        preferred: Sequence[Buffer | None] = (),
    ) -> list[Buffer]:
        """For each array a buffer that holds it, and that nothing but `readers` reads.

        The arrays in `spent` are dropped, so they need not be copied.
        """
        copies = [Value(x.type) for x in values]
        for copy, x in zip(copies, values, strict=True):
            self.bind(copy, self[x])
        for x in spent:
            self.drop(x)
        allowed, kept = {*copies, *readers}, {}
        for copy in copies:
            buffer = whole_buffer(self[copy])
            if buffer not in kept and self._is_free_for(buffer, allowed):
                kept[buffer] = copy
        wishes = {copy: buffer for copy, buffer in zip(copies, preferred, strict=False) if buffer}
        placed = set(kept.values())
        self.store([copy for copy in copies if copy not in placed], wishes)
        buffers = [next(iter(self[copy].buffers)) for copy in copies]
        for copy in copies:
            self.drop(copy)
        return buffers

    def lend(self) -> list[Buffer]:
        """Give up the buffers that only the current instruction's dying operands read."""
        read = {
            buffer: None
            for x in self.dying
            for buffer in sorted(self[x].buffers, key=lambda b: b.tag)
        }
        lent = [
            b for b in read if b in self.owned and all(x in self.dying for x in self._readers[b])
        ]
        self.owned.difference_update(lent)
        return lent


def clashes(nodes: Iterable[Expr], buffer: Buffer, written: Sequence[Expr]) -> list[Expr]:
    """The loads that may see what another step of the nest has written."""
    loads = (x for x in nodes if x.op == Load(buffer))
    return [x for x in loads if any(may_clash(x.args[0], index) for index in written)]


def _extent(loads: Iterable[Expr]) -> int:
    return sum(math.prod(map(length_of, x.axes)) for x in loads)


def _is_partial(tensor: Tensor, buffer: Buffer, written: Sequence[Expr]) -> bool:
    """Whether storing it changes only a range of the elements, which is all that need be copied."""
    stores = [writing(buffer, *pair) for pair in zip(written, tensor.parts, strict=True)]
    return any(type(y.op) is Known for y in walk(x for x in necessary_conditions(stores) if x.axes))


def is_in_the_way(tensor: Tensor, buffer: Buffer, written: Sequence[Expr]) -> bool:
    """Whether too much of what an array reads would be overwritten as it is stored."""
    return _extent(clashes(walk(tensor.parts), buffer, written)) * _SPILLED_SHARE > math.prod(
        tensor.shape
    )
