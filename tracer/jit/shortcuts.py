"""Generated code that recognises a call like the last one, and runs it.

A small program runs in a few microseconds, which is less than a general walk of the arguments
takes. So a trace that is used again gets a function with its tests written out. That function
only ever says "the same" or gives up, in which case the general path decides.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from zymase.tracer.arrays.array import Kind
from zymase.tracer.jit.generalizing import LARGEST
from zymase.tracer.jit.invocation import Invocation
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Container
from zymase.tracer.objects.places import UNSET, Variable
from zymase.tracer.state.guards import same

MISSED: Any = object()
Shortcut: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
"""From the target, the arguments and the keywords to the result, or to `MISSED`."""

_FINISHES = {Kind.ARRAY: "", Kind.SCALAR: "[()]", Kind.WEAK: ".item()"}


def no_shortcut(*_: Any) -> Any:
    return MISSED


class _Writer:
    def __init__(self, examples: Sequence[Any]) -> None:
        self._examples = examples
        self._numbers = itertools.count()
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"MISSED": MISSED, "same": same}
        self.leaves: dict[int, str] = {}
        self.nodes: list[str] = []
        self.arrays: list[str] = []

    def known(self, value: Any) -> str:
        name = f"k{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISSED")

    def variable(self, expression: str) -> str:
        name = f"v{next(self._numbers)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def like(self, name: str, example: Any) -> None:
        tests = [f"type({name}) is {self.known(type(example))}"]
        if fields := tree.attributes_of(example):
            for field in fields:
                expected = self.known(getattr(example, field))
                tests.append(f"{name}.{field} {'is' if field == 'dtype' else '=='} {expected}")
            self.arrays.append(name)
        tests += [f"abs({name}) < {LARGEST}"] * (type(example) is int)
        self.require(" and ".join(tests))

    def guard(self, get: Callable[[], Any], expected: Any, place: object) -> None:
        """A closure variable is read in line, which is quicker than by its getter."""
        read, old = f"{self.known(get)}()", self.known(expected)
        if type(place) is Variable and get == place.get and expected is not UNSET:
            test = f"(x := {self.known(place.owner)}.cell_contents) is {old} or same(x, {old})"
            self.lines += ["try:", f"    if not ({test}): return MISSED"]
            self.lines.append("except ValueError: return MISSED")
        else:
            self.require(f"{read} is {old} or same({read}, {old})")

    def literal(self, structure: tree.Structure, kinds: Sequence[Kind]) -> str | None:
        """The expression for a result whose only mutable parts are unshared lists and dicts."""
        if isinstance(structure, int):
            return f"y{structure}{_FINISHES[kinds[structure]]}"
        if not isinstance(structure, tree.Node):
            return self.known(structure.value) if isinstance(structure, tree.Atom) else None
        how, keys, parts = structure
        items = [self.literal(part, kinds) for part in parts]
        if None in items:
            return None
        listed = "".join(f"{item}, " for item in items)
        if how.cls in (tuple, list):
            return f"({listed})" if how.cls is tuple else f"[{listed}]"
        if not how.mutable:
            return f"{self.known(how.make)}({self.known(keys)}, [{listed}])"
        if how.cls is not dict or (names := how.plain_names(keys)) is None:
            return None
        pairs = (f"{self.known(name)}: {item}" for name, item in zip(names, items, strict=True))
        return f"{{{', '.join(pairs)}}}"

    def match(self, name: str, structure: tree.Structure) -> None:
        if isinstance(structure, int):
            if structure in self.leaves:
                self.require(f"{name} is {self.leaves[structure]}")
            else:
                self.leaves[structure] = name
                self.like(name, self._examples[structure])
        elif isinstance(structure, tree.Shared):
            self.require(f"{name} is {self.nodes[structure.number]}")
        elif isinstance(structure, tree.Atom):
            atom = self.known(structure.key)
            typed = f"type({name}) is {self.known(structure.cls)}"
            self.require(f"{name} is {atom} or ({typed} and {atom} == {name})")
        else:
            self.node(name, *structure)

    def node(
        self, name: str, how: Container, keys: Hashable, parts: Sequence[tree.Structure]
    ) -> None:
        self.require(f"type({name}) is {self.known(how.cls)}")
        self.nodes += [name] * how.mutable
        names = how.plain_names(keys)
        if how.cls in (tuple, list):
            self.require(f"len({name}) == {len(parts)}")
            source = name
        elif names is not None:
            mapping = name if how.cls is dict else self.variable(f"{name}.__dict__")
            self.require(f"tuple({mapping}) == {self.known(names)}")
            source = f"{mapping}.values()"
        else:
            pair = self.variable(f"{self.known(how.take_apart)}({name})")
            self.require(f"{pair}[0] == {self.known(keys)}")
            source = f"{pair}[1]"
        children = [f"v{next(self._numbers)}" for _ in parts]
        self.lines += [f"{', '.join(children)}, = {source}"] * bool(parts)
        for child, part in zip(children, parts, strict=True):
            self.match(child, part)


def make_shortcut(
    invocation: Invocation, structure: tree.Structure, leaves: Sequence[Any]
) -> Shortcut:
    program, out = invocation.program, _Writer(leaves)
    target, arguments, keywords = tree.parts_of(structure)
    out.match("target", target)
    out.match("args", arguments)
    if tree.parts_of(keywords):
        out.match(out.variable("tuple(kwargs.items())"), keywords)
    else:
        out.require("not kwargs")
    distinct = [*out.arrays, *out.nodes]
    if len(distinct) > 1:
        out.require(f"len({{{', '.join(f'id({x})' for x in distinct)}}}) == {len(distinct)}")
    inputs = [name for _, name in sorted(out.leaves.items())]
    given, nodes = (f"[{', '.join(names)}]" for names in (inputs, out.nodes))
    direct = invocation.direct
    if direct is None:
        out.require(f"{out.known(program.serves)}({given}, {nodes})")
        out.lines.append(f"return {out.known(invocation.run)}({given}, {nodes})")
    else:
        if out.nodes:
            out.require(f"{out.known(program.guards.outside)}.isdisjoint(map(id, {nodes}))")
        for read in program.guards.reads(program.captured):
            out.guard(*read)
        fed = [*inputs]
        for captured in program.captured:
            inputs.append(name := out.variable(f"{out.known(captured.fetch)}()"))
            out.like(name, captured.fetch())
            send = invocation.sender()
            fed.append(f"{out.known(send)}({name})" if send else name)
        outputs = f"{out.known(direct)}({', '.join(fed)})"
        names = [f"y{n}" for n in range(len(program.function.results))]
        out.lines.append(f"{', '.join(names) or '_'} = {outputs}")
        returned = program.outcome.plain and out.literal(*program.outcome.plain)
        if not returned:
            deliver = out.known(program.outcome.deliver)
            returned = f"{deliver}([{', '.join(names)}], [{', '.join(inputs)}], {nodes})"
        out.lines.append(f"return {returned}")
    source = "\n    ".join(["def shortcut(target, args, kwargs):", *out.lines])
    out.namespace["__name__"] = __name__
    exec(source, out.namespace)
    shortcut: Shortcut = out.namespace.pop("shortcut")
    return shortcut
