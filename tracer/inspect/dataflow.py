"""A program as nodes and edges: one panel for each function, loop body and branch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zymase.ir import Function, Instruction, Location, Value, Values, ops
from zymase.tracer.inspect.rows import clipped, counted

_ROLES = {"on_true": "then", "on_false": "else"}


class Node(NamedTuple):
    lines: list[str]
    """The name, then the details."""
    location: Location | None = None
    is_op: bool = False


class Edge(NamedTuple):
    source: int
    target: int
    is_shadow: bool
    """It takes a tangent, a seed or a gradient into or out of an enzyme op."""


class Panel(NamedTuple):
    title: str
    nodes: list[Node]
    edges: list[Edge]


def panels_of(main: Function, limit: int) -> Iterator[Panel]:
    """At most `limit` ops are drawn. A small function is drawn whole, and large ones share."""
    titles = {main: "@main"}
    functions = [main]
    for function in functions:  # Grows as regions are found.
        for op, *_ in function.instructions:
            for region in op.regions:
                if region not in titles:
                    titles[region] = f"{_role(op, region)} ({len(titles)})"
                    functions.append(region)
    functions = functions[:limit]
    shares = {}
    for done, function in enumerate(sorted(functions, key=lambda each: len(each.instructions))):
        shares[function] = min(len(function.instructions), limit // (len(functions) - done))
        limit -= shares[function]
    for function in functions:
        yield _panel(function, shares[function], titles)


def _role(op: ops.Op, region: Function) -> str:
    field = next(name for name, value in vars(op).items() if value is region)
    return f"@{clipped(region.name, 24)}" if field == "callee" else _ROLES.get(field, field)


def _panel(function: Function, share: int, titles: dict[Function, str]) -> Panel:
    panel = Panel(titles[function], [], [])
    makers: dict[Value, int] = {}
    shadows: set[Value] = set()
    numbers = {value: n for n, value in enumerate(function.parameters)}

    def add(node: Node, operands: Values, seeds: Iterable[int] = ()) -> int:
        for x in operands:
            if x in numbers and x not in makers:
                makers[x] = add(Node([f"arg {numbers[x]}", _types([x])]), [])
        dashed = shadows & {*operands} | {operands[n] for n in seeds}
        edges = (Edge(makers[x], len(panel.nodes), x in dashed) for x in operands if x in makers)
        panel.edges.extend(dict.fromkeys(edges))
        panel.nodes.append(node)
        return len(panel.nodes) - 1

    for instruction in function.instructions[:share]:
        op, operands, results, location = instruction
        seeds = []
        if isinstance(op, ops.Derivative):
            seeds = [n for n, slot in enumerate(op.operand_slots) if slot.is_shadow]
            shadows |= {results[n] for n, slot in enumerate(op.result_slots) if slot.is_shadow}
        node = Node(_label(instruction, titles), location, is_op=True)
        makers.update(dict.fromkeys(results, add(node, operands, seeds)))
    if rest := function.instructions[share:]:
        read = [*(x for each in rest for x in each.operands), *function.results]
        add(Node([f"… {counted(len(rest), 'more op')}"]), [x for x in read if x in makers])
    else:
        add(
            Node([_applied("return", function.results), _types(function.results)]), function.results
        )
    return panel


def _label(instruction: Instruction, titles: dict[Function, str]) -> list[str]:
    op, operands, results, _ = instruction
    lines = [_applied(op.name.removeprefix("stablehlo."), operands)]
    if op.regions:
        lines.append(", ".join(titles[region] for region in op.regions))
    if isinstance(op, ops.Derivative):
        takes, gives = (
            clipped(", ".join(each.value.removeprefix("enzyme_") for each in activities), 40)
            for activities in (op.activity, op.ret_activity)
        )
        lines.append(f"{takes} → {gives}" + f", width {op.width}" * (op.width > 1))
    return [*lines, _types(results)] if results else lines


def _applied(name: str, operands: Values) -> str:
    """Constants have no nodes, and are written where they are used: `multiply(·, 2)`."""
    if all(x.constant is None for x in operands):
        return name
    shown = [
        "·" if x.constant is None else "[…]" if x.splat is None else f"{x.splat.item():.4g}"
        for x in operands
    ]
    return f"{name}({clipped(', '.join(shown), 24)})"


def _types(values: Values) -> str:
    return clipped(", ".join(str(x.type)[len("tensor<") : -1] for x in values), 32)
