"""What a call leaves behind: its result, writes to arrays, and changes to other objects."""

from __future__ import annotations

import collections
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from zymase.ir import Array, Binding, Value, ops
from zymase.tracer.arrays import doubts
from zymase.tracer.arrays.array import Kind, Storage, TracedArray
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.arrays.device import ConcreteArray, Viewing, view_of
from zymase.tracer.arrays.inputs import Inputs, current_inputs
from zymase.tracer.arrays.lending import library_container
from zymase.tracer.arrays.ragged.array import RaggedArray, lifted
from zymase.tracer.arrays.ragged.extents import Masked
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import SPECIAL, Container, Snapshot, container_of
from zymase.tracer.objects.contents import duplicate, is_fixed
from zymase.tracer.objects.generators import Family, family_of, is_generator
from zymase.tracer.objects.places import Order, Whole, variables_of
from zymase.tracer.python.control import aliases
from zymase.tracer.python.control.iterators import is_iterator
from zymase.tracer.rewrite.syntax import HOOKS, is_rewritten
from zymase.tracer.state.exposure import is_inert
from zymase.tracer.state.guards import Guards
from zymase.tracer.state.trace import Change, current_trace
from zymase.tracer.state.watching import Reach
from zymase.tracer.user_code import refusal

Recipe: TypeAlias = Callable[[Sequence[Array], Sequence[Any]], Any]
"""From the program's outputs and its inputs to one leaf of what the caller gets."""


class _New:
    """The recipe for a library's object that the function made. Each call gets its own copy."""

    def __init__(self, model: Any) -> None:
        guards = current_trace().guards
        reached = Reach(Guards(), [model]).objects
        self._older = {key: x for key, x in reached.items() if guards.is_outside(x)}
        self._model = model
        try:
            self._model = duplicate(model, self._older)
            self._copies = True
        except Exception:  # It is the object's own code that runs.
            self._copies = False
            guards.never(f"a new {type(model).__name__} that cannot be copied")

    def __call__(self, *_: object) -> Any:
        return duplicate(self._model, self._older) if self._copies else self._model


class _NewGenerator:
    def __init__(self, family: Family, state: TracedArray) -> None:
        self.family, self.state = family, state


class _NewGenerators(Container):
    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return x.family, [x.state]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        return keys.make(*parts)


SPECIAL[_NewGenerator] = _NewGenerators(_NewGenerator)


def _cannot_be_copied(x: Any) -> bool:
    """Whether `x` has an identity or a state of its own that `copy.deepcopy` would not renew."""
    if type(x) is types.BuiltinFunctionType:
        return not is_fixed(x) and not current_trace().guards.is_outside(x.__self__)
    if not is_rewritten(x):
        return type(x) in (object, type(threading.Lock()))
    held = [cell.get() for cell in variables_of(x) if cell.key != HOOKS]
    is_mutable = not all(map(is_fixed, (*held, *(x.__defaults__ or ()))))
    return is_mutable or "will_rebind" in x.__code__.co_names


class _Results(tree.Flat):
    """A walk in which the mutable objects that are new and cannot be walked are leaves."""

    def add(self, x: Any) -> tree.Structure:
        if id(x) not in self.seen and is_generator(x):
            state = current_inputs().state_of(x)
            if current_inputs().position(state) is None:
                return self.add(_NewGenerator(family_of(x), state))
            self.seen[id(x)] = len(self.leaves)
            self.leaves.append(state)
        if id(x) not in self.seen and (how := library_container(x)):
            return self.open(x, how)
        is_atom = id(x) not in self.seen and container_of(x) is None and not tree.is_leaf(x)
        if is_atom and not current_trace().guards.is_outside(x) and _cannot_be_copied(x):
            current_trace().guards.never(f"a new {type(x).__name__} that outlives the call")
        is_constant = (is_inert(x) or is_fixed(x)) and not isinstance(x, BaseException)
        if is_atom and not (is_constant or is_iterator(x)):
            if not current_trace().guards.is_outside(x):
                self.seen[id(x)] = len(self.leaves)
                self.leaves.append(_New(x))
                self.atoms.append(x)
        return super().add(x)


class Outcome:
    """The recipe for turning a program's outputs into the result and the side effects of a call.

    `before` is what the copies of the arguments' objects held, and `changes` are the writes
    outside.
    """

    def __init__(
        self, returned: Any, inputs: Inputs, before: Sequence[Snapshot], changes: Sequence[Change]
    ) -> None:
        self.values: list[Value] = []
        """What the program must return."""
        is_outside = current_trace().guards.is_outside
        flat = _Results(is_opaque=is_outside)
        flat.know([each.node for each in before])
        self._structure = flat.add(returned)
        self._updates = []
        for number, old in enumerate(before):
            if old.is_stale():
                keys, parts = old.how.take_apart(old.node)
                self._updates.append((number, old.how, keys, [flat.add(part) for part in parts]))
        self._assignments = [
            (each.place.owner.append if each.is_append else each.place.set, flat.add(each.after))
            for each in sorted(changes, key=lambda each: isinstance(each.place, Whole | Order))
        ]
        if any(is_iterator(x) and not is_outside(x) for x in flat.atoms):
            raise refusal("an iterator cannot outlive the call. Make a list of its items")
        owners = inputs.owners()
        leaves = [x.padded if id(x) in inputs.ragged else x for x in flat.leaves]
        memory = collections.Counter(
            lifted(x).padded.storage for x in leaves if type(x) in (TracedArray, RaggedArray)
        )
        special: dict[int, Recipe] = {}
        for n, leaf in enumerate(leaves):
            if type(leaf) is _New:
                special[n] = leaf
            elif type(leaf) is RaggedArray and leaf.binding() == Binding.RUN_TIME:
                storage = leaf.padded.storage
                is_scattered = any(type(x) is Masked for x in leaf.extents)
                if (memory[storage] == 1 or is_scattered) and storage not in owners:
                    if not any(x.array.storage in {*owners, *memory} for x in storage.aliases):
                        special[n] = self._cut_to_length(leaf.packed())
        arrays = [asarray(leaf) for n, leaf in enumerate(leaves) if n not in special]
        positions = {id(array): n for n, array in enumerate(inputs.arrays)}
        sharers = collections.Counter(x.storage for x in arrays if x.kind is Kind.ARRAY or x.steps)
        self._bases: dict[Storage, int] = {}
        self._plain: list[Kind] = []
        known = {x.storage: _given(n) for n, x in enumerate(inputs.arrays) if not x.steps}
        self._recipes = [
            _given(positions[id(x)])
            if id(x) in positions
            else self._by_path(
                x, self._recipe(x, owners.get(x.storage), sharers[x.storage] > 1), known
            )
            for x in arrays
        ]
        for n, recipe in special.items():
            self._recipes.insert(n, recipe)
        self._bases = {}
        self.writes = [
            (number, self._output(storage.held))
            for storage, number in owners.items()
            if storage.held is not inputs.parameters[number]
        ]
        """Pairs of an input and the output that overwrites it."""
        changed = {inputs.arrays[number].storage for number, _ in self.writes}
        self.written = [n for n, array in enumerate(inputs.arrays) if array.storage in changed]
        self._is_one_leaf = self._structure == 0 and not (self._updates or changes)
        is_plain = not (self._updates or changes) and len(self._plain) == len(flat.leaves) == len(
            self.values
        )
        self.plain = (self._structure, self._plain) if is_plain else None
        """If the caller only gets the outputs in order: their structure, and each one's kind."""

    def _output(self, value: Value) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _cut_to_length(self, x: RaggedArray) -> Recipe:
        index = self._output(x.value)
        lengths = [self._output(e.length) if e else None for e in x.extents]

        def cut(outputs: Sequence[Array], _: Sequence[Any]) -> Any:
            key = tuple(slice(None if n is None else int(outputs[n])) for n in lengths)
            return outputs[index][key].copy()

        return cut

    def _by_path(self, x: TracedArray, own: Recipe, inputs: Mapping[Storage, Recipe]) -> Recipe:
        """On some paths an array is one of the inputs itself, or is still a scalar."""
        choices = [
            (self._output(holds), inputs[older.storage])
            for older, holds in aliases.sources(x)[1:]
            if holds is not None and not older.steps and older.storage in inputs
        ]
        if found := doubts.doubt(x):
            scalar = ops.row(ops.reshape(x.value, (x.size,)), 0)
            first = self._output(scalar if found.exact is None else found.exact)
            choices.append(
                (self._output(found.flag), lambda ys, _: _FINISHES[found.kind](ys[first]))
            )
        if not choices:
            return own
        return lambda ys, xs: next((make for n, make in choices if ys[n]), own)(ys, xs)

    def _recipe(self, array: TracedArray, owner: int | None, shared: bool) -> Recipe:
        """How to deliver one array. A view of an input or of another result stays a view."""
        steps, finish = array.steps, _FINISHES[array.kind]
        if not shared and (owner is None or array.kind is not Kind.ARRAY):
            index = self._output(array.value)
            self._plain.append(array.kind)
            return lambda outputs, _: finish(outputs[index])
        if owner is None and array.storage not in self._bases:
            self._bases[array.storage] = self._output(array.storage.read())
        base = self._bases.get(array.storage, 0)
        slots = [[self._output(value) for value in step.operands] for step in steps]
        type, layout, writeable = array.type, array.layout, array.writeable is not False

        def view(outputs: Sequence[Array], inputs: Sequence[Any]) -> Any:
            given = ([int(outputs[n]) for n in slot] for slot in slots)
            known = tuple(step.given(x) for step, x in zip(steps, given, strict=True))
            data = outputs[base] if owner is None else inputs[owner]
            return finish(view_of(data, Viewing(known, type, layout, writeable)))

        return view

    def deliver(self, outputs: Sequence[Array], inputs: Sequence[Any], nodes: list[Any]) -> Any:
        """Apply the changes to the caller's own objects, and give the result."""
        if self._is_one_leaf:
            return self._recipes[0](outputs, inputs)
        leaves = [recipe(outputs, inputs) for recipe in self._recipes]
        returned = tree.rebuild(self._structure, leaves, nodes)
        for number, how, keys, parts in self._updates:
            how.fill(nodes[number], keys, [tree.rebuild(part, leaves, nodes) for part in parts])
        for assign, part in self._assignments:
            assign(tree.rebuild(part, leaves, nodes))
        return returned


def _scalar(x: Any) -> Any:
    return ConcreteArray(x.buffer, Kind.SCALAR) if type(x) is ConcreteArray else x[()]


_FINISHES: dict[Kind, Callable[[Any], Any]] = {
    Kind.ARRAY: lambda x: x,
    Kind.SCALAR: _scalar,
    Kind.WEAK: lambda x: x.item(),
}


def _given(number: int) -> Recipe:
    return lambda _, inputs: inputs[number]
