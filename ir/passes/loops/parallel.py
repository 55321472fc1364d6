"""Loop vectorisation: a counted loop with independent trips is replaced by its batched body."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from zymase.ir import COUNTER, Flags, Function, Instruction, Shape, Value, Values, ops, types_of
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.blocks import block_width, over_blocks
from zymase.ir.analysis.integers import Integers
from zymase.ir.analysis.tiles import Accesses, Tile, access_within
from zymase.ir.batching import vectorize
from zymase.ir.builder import Environment, build, inline, replay
from zymase.ir.constants import index_constant
from zymase.ir.passes.driver import RuleSet
from zymase.ir.passes.loops.ordered_sums import Terms, added_in_order
from zymase.ir.passes.simplify.stacked_sums import MOST_LAYERS

rules = RuleSet()

LARGEST_TENSOR = 2**19
ALL_TENSORS = 2**23
"""The elements that a batched body may compute. A longer loop is batched in blocks of trips."""
_NARROWEST_BLOCK = 8
_SHORTEST_DOT = 16

_REDUCTIONS: dict[type[ops.Op], type[ops.Reduce]] = {
    **dict.fromkeys((ops.Add, ops.Subtract, ops.LooseAdd, ops.LooseSubtract), ops.ReduceSum),
    ops.OrderedSum: ops.ReduceSum,
    ops.Multiply: ops.ReduceProd,
    ops.And: ops.ReduceAnd,
    ops.Or: ops.ReduceOr,
    ops.Maximum: ops.ReduceMax,
    ops.Minimum: ops.ReduceMin,
}

Emitter = Callable[..., Values]
Role = Tile | type[ops.Reduce] | ops.OrderedSum | None
"""State is written tile by tile, or accumulated, or only has its last value."""


def _accumulation(accesses: Accesses, before: Value, after: Value) -> Role:
    """The reduction, if the state only ever has something joined into it in one way."""
    carriers, kinds, is_ordered = {before}, set(), False
    for op, operands, results, _ in accesses.body.instructions:
        flags = [x in carriers for x in operands]
        if not any(flags):
            continue
        if isinstance(op, ops.Reshape) or (op == ops.Select() and flags == [False, True, True]):
            pass
        elif type(op) in _REDUCTIONS and sum(flags) == 1 and (flags[0] or _commutes(op)):
            kinds.add(_REDUCTIONS[type(op)])
            is_ordered |= not ops.may_regroup(op, after.type)
        else:
            return None
        carriers.update(results)
    if len(kinds) != 1 or [y for y in accesses.body.results if y in carriers] != [after]:
        return None
    (kind,) = kinds
    # Ties in a running extreme share their derivative in another way than ties in a reduction.
    # A product in another order would overflow at other points.
    if kind is ops.ReduceSum and (is_ordered or after.dtype == "float16"):
        return ops.OrderedSum()
    return None if kind is not ops.ReduceSum and after.type.inexact else kind


def _commutes(op: ops.Op) -> bool:
    return isinstance(op, ops.Binary) and op.commutative


def _runs_in_step(body: Function) -> bool:
    """Whether all trips run the same ops, and their order cannot be observed."""
    errors = set()
    for op, operands, _, _ in body.walk():
        if isinstance(op, ops.Check):
            errors.add(op.error)
        elif isinstance(op, ops.For):
            if operands[0].constant is None:
                return False
        elif op.regions or op.has_effects or not op.evaluable:
            return False
    return len(errors) <= 1


def _is_sliceable(tile: Tile) -> bool:
    """Short windows that overlap are read as shifted slices. Long ones are gathered."""
    return tile.is_strided or (tile.slides and tile.sizes[tile.motion[0]] <= MOST_LAYERS)


@dataclass
class _Plan:
    loop: ops.For
    roles: list[Role]
    places: dict[Value, Shape]
    """Where each access to tiled state lies in its tile."""
    reads: dict[Value, Tile]
    """The windows of invariants that can be sliced for all trips at once."""

    def one_trip(self) -> tuple[Function, list[bool]]:
        """From `(trip, *tiles of state, *reads, *invariants)`, and which of those vary."""
        body, state = self.loop.body, self.loop.body.parameters[self.loop.state]
        pairs = list(zip(state, self.roles, strict=True))
        tiles = [x.type.with_shape(role.sizes) for x, role in pairs if isinstance(role, Tile)]
        mapped = [COUNTER, *tiles, *types_of(self.reads)]
        invariants = body.parameter_types[self.loop.state.stop :]

        def run(trip: Value, *given: Value) -> list[Value]:
            rest = iter(given)
            start = [
                next(rest) if isinstance(role, Tile) else _neutral(x, role) for x, role in pairs
            ]
            windows = {y: next(rest) for y in self.reads}
            sums = {n: Terms(x) for n, (x, role) in enumerate(pairs) if role == ops.OrderedSum()}

            def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
                for terms in sums.values():
                    terms.visit(instruction, operands)
                y = instruction.results[0] if instruction.results else None
                if y in self.places:
                    return [access_within(instruction, operands, self.places[y])]
                return [windows[y]] if y in windows else None

            after = inline(body, [trip, *start, *rest], visit)
            return [sums[n].of(body.results[n]) if n in sums else y for n, y in enumerate(after)]

        flags = [True] * len(mapped) + [False] * len(invariants)
        return build(run, [*mapped, *invariants]), flags

    def trips(self, first: Value, count: int, state: Values, invariants: Values) -> list[Value]:
        """The state after `count` trips from `first` on."""
        outer = Environment()
        outer.bind(self.loop.body.parameters[self.loop.state.stop :], invariants)
        pairs = list(zip(state, self.roles, strict=True))
        sources = [(x, role) for x, role in pairs if isinstance(role, Tile)]
        sources += [(outer[y.operands[0]], tile) for y, tile in self.reads.items()]
        arguments = [
            ops.iota([count]) + ops.repeated(first, count),
            *(tile.read(x, outer, first, count) for x, tile in sources),
            *invariants,
        ]
        function, mapped = self.one_trip()
        lanes = vectorize(function, count, mapped, arguments, [True] * len(state))
        after = []
        for (x, role), y in zip(pairs, lanes, strict=True):
            if isinstance(role, Tile):
                after.append(role.write(x, y, outer, first))
            elif isinstance(role, ops.OrderedSum):
                after.append(added_in_order(x, y))
            elif role:
                joins = ops.loosened(role.combiner) if x.type.inexact else role.combiner
                after += joins.emit(x, _reduced(role, y))
            else:
                after.append(ops.row(y, count - 1))
        return after


def _reduced(kind: type[ops.Reduce], lanes: Value) -> Value:
    """A long sum of products is a dot product, which batches into a matrix product."""
    terms = lanes.operands[0] if isinstance(lanes.op, ops.Reshape) else lanes
    is_long = terms.shape == lanes.shape[:1] and terms.size >= _SHORTEST_DOT
    if kind is ops.ReduceSum and is_long and terms.op == ops.Multiply() and terms.type.inexact:
        return ops.reshape(ops.DotGeneral(((0,), (0,)))(*terms.operands), lanes.shape[1:])
    return kind((0,))(lanes)


def _neutral(x: Value, role: Role) -> Value:
    return ops.full(
        x.type, ops.identity_of(role.combiner, x.dtype) if isinstance(role, type) else 0
    )


def _plan(op: ops.For, count: int, integers: Integers) -> _Plan | None:
    accesses, plan = Accesses(op, integers, count), _Plan(op, [], {}, {})
    for before, after in zip(op.body.parameters[op.state], op.body.results, strict=True):
        if not accesses.uses.is_used(before):
            plan.roles.append(None)
        elif (confined := accesses.confined(before, after)) and confined[0].is_disjoint:
            plan.roles.append(confined[0])
            plan.places.update(confined[1])
        elif kind := _accumulation(accesses, before, after):
            plan.roles.append(kind)
        else:
            return None
    for instruction in op.body.instructions:
        if isinstance(instruction.op, ops.DynamicSlice):
            source, tile = instruction.operands[0], accesses.tile(instruction)
            if (
                tile
                and _is_sliceable(tile)
                and (source in accesses.invariants or source.constant is not None)
            ):
                plan.reads[instruction.results[0]] = tile
    return plan


def widest_batch(function: Function, mapped: Flags) -> int:
    """How many trips fit in the memory bound."""
    varying = dependents(function, mapped, smooth=False)
    sizes = [1, *(x.size for x in (*varying, *function.results))]
    for instruction in function.instructions:
        inner = [each for region in instruction.op.regions for each in region.walk()]
        sizes += [y.size for each in inner for y in each.results]
    return min(LARGEST_TENSOR // max(sizes), ALL_TENSORS // sum(sizes))


def _batched(op: ops.For, operands: Values, outer: Integers) -> Emitter | None:
    """What emits the loop in batched form, if its trips are independent."""
    count = operands[0].constant
    if count is None or count < 2 or op.policy is not None or not _runs_in_step(op.body):
        return None
    trips = int(count)
    if (plan := _plan(op, trips, outer.inside(op, operands))) is None:
        return None
    widest = widest_batch(*plan.one_trip())

    def emit(*given: Value) -> Values:
        block = functools.partial(plan.trips, invariants=given[op.state.stop :])
        if widest >= trips:
            return block(index_constant(0), trips, given[op.state])
        return over_blocks(trips, block_width(trips, widest), block, given[op.state])

    return emit if widest >= min(trips, _NARROWEST_BLOCK) else None


def _with_inner_loops_batched(op: ops.Op, operands: Values, outer: Integers) -> ops.Op:
    """An index such as `10 * i + j` is only known to be in bounds from the outer counter."""
    if not isinstance(op, ops.Loop | ops.If) or not any(x.contains(ops.For) for x in op.regions):
        return op
    integers, emitters = outer.inside(op, operands), dict[int, Emitter]()
    for each in (each for region in op.regions for each in region.instructions):
        inner, given = each.op, each.operands
        if isinstance(inner, ops.For) and COUNTER in types_of(given[inner.state.stop :]):
            if emit := _batched(inner, given, integers):
                emitters[id(each)] = emit
                continue
        if (new := _with_inner_loops_batched(inner, given, integers)) is not inner:
            emitters[id(each)] = new.emit

    def visit(instruction: Instruction, given: list[Value]) -> Values | None:
        return emitters[id(instruction)](*given) if id(instruction) in emitters else None

    return op.map_regions(lambda region: replay(region, visit)) if emitters else op


@rules(ops.For)
def batch_independent_trips(op: ops.For, *operands: Value) -> Values | None:
    if emit := _batched(op, operands, integers := Integers()):
        return emit(*operands)
    nest = _with_inner_loops_batched(op, operands, integers)
    return None if nest is op else nest.emit(*operands)
