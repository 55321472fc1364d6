"""Keeping the updates in a loop in place.

XLA overwrites an array only if every read of it is bound to come first. But it fuses a read into
whatever uses the result, which may come later, and an update into a read of the new array, which
then reads the old one. Either way it copies the whole array on every trip. So such reads are made
behind a fence, which fusion cannot cross and which the next update awaits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jax import lax

from zymase.ir import COUNTER, Function, Instruction, Value, ops
from zymase.ir.analysis.updates import updated_operand
from zymase.ir.analysis.uses import Uses

_WORTH_SAVING = 512
"""The bytes above which a copy costs more than a fence."""
_SMALL_PART = 4
"""A read of more than this part of an array costs about as much as the copy."""


class Schedule(NamedTuple):
    steps: Sequence[Instruction | Function]
    """A function runs behind a fence. Its parameters and results are values of the whole."""
    waiting: set[Value]
    """The first results of the updates that await the fences before them."""


def fenced(token: Any, reads: Function, run: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """The token, and the results that `run` gives first. XLA cannot know that `token >= 0`."""

    def opened() -> tuple[Any, list[Any]]:
        return token, run()

    def blank() -> tuple[Any, list[Any]]:
        return lax.full_like(token, 0), [lax.full(y.shape, 0, y.dtype) for y in reads.results]

    # On the CPU, an optimization barrier may be gone before fusion.
    found: tuple[Any, list[Any]] = lax.platform_dependent(
        cpu=lambda: lax.cond(token >= 0, opened, blank),
        default=lambda: lax.optimization_barrier(opened()),
    )
    return found


def awaiting(token: Any, op: ops.Op, operands: list[Any]) -> list[Any]:
    """The same operands, of which one now depends on `token`."""
    if isinstance(op, ops.If):
        return [operands[0] & (token >= 0), *operands[1:]]
    if isinstance(op, ops.While) and op.body.parameter_types[0] != COUNTER:
        return operands
    n = 0 if isinstance(op, ops.Loop) else 2
    return [*operands[:n], operands[n] + lax.min(token, token.dtype.type(0)), *operands[n + 1 :]]


def is_large(x: Value) -> bool:
    return x.type.nbytes > _WORTH_SAVING and x.constant is None


class _Graph:
    """Instructions by their numbers. A set of them is an int with those bits."""

    def __init__(self, function: Function) -> None:
        self.instructions = function.instructions
        self.uses = Uses(function)
        self.made = {y: n for n, each in enumerate(self.instructions) for y in each.results}
        self.needs: list[set[int]] = []
        self.ancestors: list[int] = []
        effects: list[int] = []
        for n, each in enumerate(self.instructions):
            needs = {self.made[x] for x in each.operands if x in self.made}
            if each.op.has_effects or isinstance(each.op, ops.While):
                needs.update(effects[-1:])
                effects.append(n)
            ancestors = 1 << n
            for need in needs:
                ancestors |= self.ancestors[need]
            self.needs.append(needs)
            self.ancestors.append(ancestors)

    def reads(self, x: Value) -> Iterator[tuple[int, bool]]:
        """What reads `x`, through views too, and whether that may be cheap beside a copy."""
        for n in self.uses.positions(x):
            op, operands, results, _ = self.instructions[n]
            if isinstance(op, ops.Permutation):
                yield from self.reads(results[0])
            elif isinstance(op, ops.Extract) and operands[0] is x:
                yield n, results[0].size * _SMALL_PART <= x.size
            else:
                yield n, bool(op.regions)

    def outlives(self, read: int, update: int) -> bool:
        """Whether something that `update` does not wait for could have `read` fused into it."""
        before, seen, stack = self.ancestors[update], {read, update}, [read]
        while stack:
            n = stack.pop()
            op, _, results, _ = self.instructions[n]
            if not before >> n & 1:
                return True
            if not op.regions and not isinstance(op, ops.Reduce | ops.DotGeneral):
                if not self.uses.returned.isdisjoint(results):
                    return True
                later = {reader for y in results for reader in self.uses.positions(y)} - seen
                seen |= later
                stack += later
        return False

    def could_absorb_update(self, read: int) -> bool:
        """Not if it is a region, or part of a fusion that overwrites the very window it reads."""
        op, operands, results, _ = self.instructions[read]
        for other in self.uses.readers(operands[0]):
            if isinstance(other.op, ops.DynamicUpdateSlice):
                x, new, *starts = other.operands
                if (x, *starts) == operands and new.type == results[0].type:
                    return False
        return not op.regions

    def put_before(self, read: int, update: int) -> bool:
        if self.ancestors[read] >> update & 1:
            return False
        self.needs[update].add(read)
        for n, ancestors in enumerate(self.ancestors):
            if ancestors >> update & 1:
                self.ancestors[n] |= self.ancestors[read]
        return True

    def in_order(self) -> list[int]:
        """Arithmetic on counters comes first, so that more reads can share a fence."""
        done: dict[int, None] = {}
        for n, (op, operands, _, _) in enumerate(self.instructions):
            is_index = isinstance(op, ops.Elementwise) and operands[-1].type == COUNTER
            if is_index and self.needs[n] <= done.keys():
                done[n] = None
        stack = list(reversed(range(len(self.instructions))))
        while stack:
            missing = sorted((n for n in self.needs[stack[-1]] if n not in done), reverse=True)
            stack += missing
            if not missing:
                done[stack.pop()] = None
        return list(done)

    def as_function(self, reads: Sequence[int]) -> Function:
        """These reads, with the views that they look through."""
        inside = set(reads)
        for n in reads:
            x = self.instructions[n].operands[0]
            while isinstance(x.op, ops.Permutation) and x in self.made:
                inside.add(self.made[x])
                x = x.operands[0]
        instructions = [self.instructions[n] for n in sorted(inside)]
        given = (
            x for each in instructions for x in each.operands if self.made.get(x) not in inside
        )
        results = [self.instructions[n].results[0] for n in reads]
        return Function(
            [x for x in dict.fromkeys(given) if x.constant is None], instructions, results
        )


def _hazards(graph: _Graph) -> tuple[set[int], set[Value]]:
    """The reads that need a fence, and the updates that must await one."""
    exposed: set[int] = set()
    late: list[tuple[int, int]] = []
    for n, (op, _, results, _) in enumerate(graph.instructions):
        for y in filter(is_large, results):
            x = updated_operand(y)
            if x is None:
                continue
            others = [] if x.constant is not None else [r for r in graph.reads(x) if r[0] != n]
            if all(is_cheap for _, is_cheap in others):
                late += [(read, n) for read, _ in others if graph.outlives(read, n)]
            if isinstance(op, ops.DynamicUpdateSlice):
                cheap = (read for read, is_cheap in graph.reads(y) if is_cheap)
                exposed.update(read for read in cheap if graph.could_absorb_update(read))
    waiting = set()
    for read, update in late:
        if graph.instructions[read].results and graph.put_before(read, update):
            exposed.add(read)
            waiting.add(graph.instructions[update].results[0])
    return exposed, waiting


def schedule(function: Function) -> Schedule:
    """Order a loop's body so that reads come before the updates of their array."""
    graph = _Graph(function)
    exposed, waiting = _hazards(graph)
    order = graph.in_order()
    windows = [n for n in order if n in exposed and not function.instructions[n].op.regions]
    steps: list[Instruction | Function] = []
    done: set[int] = set()
    for n in order:
        instruction = function.instructions[n]
        if n in done:
            continue
        group = [read for read in windows if read not in done and graph.needs[read] <= done]
        if n in group:
            steps.append(graph.as_function(group))
            done.update(group)
            continue
        steps.append(instruction)
        done.add(n)
        if n in exposed:  # A region is not fused anyway. The update only has to wait for it.
            y = min(instruction.results, key=lambda y: y.size)
            steps.append(Function([y], [], [y]))
    return Schedule(steps, waiting)
