"""Finding the linear function of a derivative that a program reads, however that is spelt.

The ops that are linear in the derivative are followed to where few numbers are left. What those ops
do is then found by running them on generic values, and not by matching them.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from zymase.ir import Array, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.contents import contents_if_constant
from zymase.ir.analysis.parts import picked
from zymase.ir.analysis.uses import Uses, used_parameters
from zymase.ir.autodiff.plan.reads import Later
from zymase.ir.autodiff.reverse import pull_back
from zymase.ir.builder import Environment, build
from zymase.ir.interpret import interpret
from zymase.ir.ops.tangent import Tangent, value_of
from zymase.ir.passes.dead_code import remove_dead_code

_MOST_OPS, LARGEST = 2000, 1 << 22
_MOST_ROWS = 16


def _broadcasts(values: Iterable[Value]) -> list[Instruction]:
    """The broadcasts that make these, and views of them. They show which weights are the same.

    Other views are left, since what they read may be a derivative that is replaced too.
    """
    found: dict[Value, Instruction] = {}
    for y in values:
        if isinstance(y.op, ops.View):
            before = _broadcasts(y.operands)
            if before or isinstance(y.op, ops.BroadcastInDim):
                found |= {each.results[0]: each for each in before}
                found[y] = Instruction(y.op, y.operands, (y,), None)
    return [*found.values()]


class Functional:
    """The `ends` are affine in the `sources`, and nothing else depends on those."""

    def __init__(
        self, zeroed: set[Value], sources: Values, steps: list[Instruction], ends: Values
    ) -> None:
        cone = {*sources, *(each.results[0] for each in steps)}
        self.claim = functools.partial(zeroed.update, cone.difference(ends))
        """Note that the sources are being replaced, so what is on the way lacks their terms."""
        steps = [*_broadcasts(x for each in steps for x in each.operands if x not in cone), *steps]
        cone.update(each.results[0] for each in steps)
        read = (x for each in steps for x in each.operands if x.constant is None)
        self.sources, self.ends = sources, ends
        self.others = [x for x in dict.fromkeys(read) if x not in cone]
        self._function = Function([*sources, *self.others], steps, ends)

    def weights(self, others: Values, element: int = 0) -> Value:
        """Emit what each element of the sources is multiplied by, in one element of the ends."""
        seeds: list[Tangent | None] = []
        for y in self.ends:
            hot = ops.constant((np.arange(y.size) == element).reshape(y.shape), y.dtype)
            seeds.append(Tangent(hot) if 0 <= element < y.size else None)
            element -= y.size
        zeros = [ops.zeros(x.type) for x in self.sources]
        wanted = [True] * len(zeros) + [False] * len(others)
        found = pull_back(self._function, [*zeros, *others], wanted, seeds)[1]
        parts = (value_of(y, x.type) for x, y in zip(self.sources, found, strict=False))
        return ops.concatenate([ops.reshape(y, [y.size]) for y in parts])

    def at_first_end(self, new: Environment) -> list[Value]:
        """The others, where the first end has just been reached. Later ones are zero."""
        used = used_parameters(remove_dead_code(self._function.returning(self.ends[:1])))
        pairs = zip(self.others, used[len(self.sources) :], strict=True)
        return [new[x] if flag else ops.zeros(x.type) for x, flag in pairs]

    @functools.cached_property
    def _samples(self) -> list[list[Array]] | None:
        """Two sets of generic values for the others. None if data picks elements."""
        known, random = [*map(contents_if_constant, self.others)], np.random.default_rng(0)
        pairs = list(zip(self.others, known, strict=True))
        if any(data is None and not x.type.inexact for x, data in pairs):
            return None
        return [
            [
                random.uniform(1, 2, x.shape).astype(x.dtype) if data is None else data
                for x, data in pairs
            ]
            for _ in range(2)
        ]

    def _at(self, data: Array, others: list[Array]) -> Array:
        pieces = np.split(data, np.cumsum([x.size for x in self.sources])[:-1])
        given = (
            y.reshape(x.shape).astype(x.dtype) for x, y in zip(self.sources, pieces, strict=True)
        )
        return np.concatenate([np.ravel(y) for y in interpret(self._function, [*given, *others])])

    @np.errstate(all="ignore")
    def as_product(self, summed: Array, kept: Array, most: int) -> Product | None:
        """Take the sources as entries of a matrix, in the rows `summed` and the columns `kept`.

        Then each element of the ends may be an entry of that matrix's product with `most` rows of
        weights, or fewer.
        """
        if self._samples is None:
            return None
        (others, second), random = self._samples, np.random.default_rng(1)
        noise = 64 * float(np.finfo(self.ends[0].dtype).eps)
        offset = self._at(np.zeros(len(kept)), others)
        scale = 2.0**30 * max(float(abs(offset).max()), 1)  # The offset then rounds nothing away.
        probe = random.uniform(1, 2, summed.max() + 1)[summed] * scale
        plain, marked = (self._at(probe * mark, others) - offset for mark in (1, kept + 1))
        columns, rows = np.rint(np.nan_to_num(marked / plain) - 1), np.where(plain, -1, most)
        firsts: list[int] = []
        while (left := np.flatnonzero(rows < 0)).size and len(firsts) < min(most, _MOST_ROWS):
            rows[(rows < 0) & (abs(plain - plain[left[0]]) <= noise * abs(plain))] = len(firsts)
            firsts.append(int(left[0]))
        if left.size or not plain.all() or not np.isin(columns, kept).all():
            return None
        product = Product(self, summed, kept, rows, columns.astype(int), firsts, bool(offset.any()))
        weigh = build(lambda *xs: [product.weights(xs)], [x.type for x in self.others])
        product.typical, again = (np.asarray(interpret(weigh, x)[0]) for x in (others, second))
        product.is_constant = np.array_equal(product.typical, again)
        by_row, by_column = (random.uniform(1, 2, (2, x.max() + 1)) for x in (summed, kept))
        found = self._at((by_row[:, summed] * by_column[:, kept]).sum(0) * scale, others) - offset
        expected, size = (
            ((w @ by_row.T)[rows] * by_column.T[product.columns]).sum(1) * scale
            for w in (product.typical, abs(product.typical))
        )
        has_weights = product.is_constant or (
            max(firsts) < self.ends[0].size and self.ends[0] not in self.sources
        )
        return product if has_weights and (abs(found - expected) <= noise * size).all() else None


@dataclass
class Product:
    """Element `n` of the ends is entry `(rows[n], columns[n])` of weights times a derivative."""

    functional: Functional
    summed: Array
    kept: Array
    rows: Array
    columns: Array
    firsts: list[int]
    """For each row, the first element of the ends that is in it."""
    has_offset: bool
    typical: Array = field(init=False)
    """The weights, for generic values of all else."""
    is_constant: bool = False

    def weights(self, others: Values) -> Value:
        found = []
        for n in self.firsts:
            (places,) = np.nonzero(self.kept == self.columns[n])
            terms, targets = picked(self.functional.weights(others, n), places), self.summed[places]
            if np.array_equal(np.sort(targets), np.arange(self.summed.max() + 1)):
                found.append(picked(terms, np.argsort(targets)))
            else:
                zeros = ops.zeros(terms.type.with_shape([int(self.summed.max()) + 1]))
                found.append(ops.ScatterAdd()(zeros, terms, ops.constant(targets[:, None])))
        return ops.stack(found)

    def replacements(self, multiply: Callable[[Value], Value]) -> Mapping[Value, Later]:
        """`multiply` emits the product for given weights. With constant ones it does so now."""
        self.functional.claim()
        ends, made = self.functional.ends, list[Value]()
        if self.is_constant:
            made.append(multiply(ops.constant(self.typical)))

        def later(start: int, new: Environment, offset: Value) -> Value:
            if not made:
                made.append(multiply(self.weights(self.functional.at_first_end(new))))
            places = self.rows * (made[0].size // len(self.firsts)) + self.columns
            y = picked(made[0], places[start : start + offset.size].reshape(offset.shape))
            return ops.LooseAdd()(offset, y) if self.has_offset else y

        starts = itertools.accumulate((y.size for y in ends), initial=0)
        return {y: functools.partial(later, n) for y, n in zip(ends, starts, strict=False)}


class Functionals:
    """Those of one function. Two that are replaced may meet in a sum, but not in a product."""

    def __init__(self, uses: Uses) -> None:
        self._uses, self._zeroed = uses, set[Value]()

    def of(self, sources: Values) -> Mapping[int, Callable[[], Functional]]:
        """By the size of its ends, the shortest functional of these that ends in so few."""
        uses = self._uses
        unread = {x: set(uses.positions(x)) for x in sources}
        """The readers that have not been followed, of each value that is still followed."""
        pending = set[int]().union(*unread.values())
        steps, begun = list[Instruction](), set[Value]()
        size = sum(x.size for x in sources)
        found = {size: functools.partial(_functional, self._zeroed, sources, steps, 0)}
        for x in uses.returned.intersection(sources):
            del unread[x]
        while pending and len(steps) < _MOST_OPS:
            pending.remove(position := min(pending))
            op, operands, results, _ = step = uses.instructions[position]
            if not (inside := unread.keys() & operands):
                continue
            is_linear = len(results) == 1 and op.linear_operands(
                [x in inside or x in self._zeroed for x in operands]
            )
            if not (
                is_linear
                and op.evaluable
                and results[0].dtype == sources[0].dtype
                and results[0].size <= LARGEST
            ):
                if not begun.isdisjoint(inside):
                    break
                unread = {x: left for x, left in unread.items() if x not in inside}
                continue
            steps.append(step)
            size += (y := results[0]).size
            for x in inside:
                unread[x].remove(position)
                begun.add(x)
                if not unread[x]:
                    size -= x.size
                    begun.remove(x)
                    del unread[x]
            if y not in uses.returned:
                pending.update(unread.setdefault(y, set(uses.positions(y))))
            if not begun and size < min(found):
                found[size] = functools.partial(
                    _functional, self._zeroed, sources, steps, len(steps)
                )
        return found


def _functional(
    zeroed: set[Value], sources: Values, steps: list[Instruction], count: int
) -> Functional:
    """From the first `count` steps, less those at the end that only scale or shift one value."""
    steps = steps[:count]
    cone = dict.fromkeys([*sources, *(each.results[0] for each in steps)])
    readers = Counter(x for each in steps for x in each.operands if x in cone)
    for each in reversed(steps[:]):
        (y,), (x, *more) = each.results, [x for x in each.operands if x in cone]
        if (
            not readers[y]
            and not more
            and readers[x] == 1
            and x.size == y.size
            and isinstance(each.op, ops.Elementwise | ops.Reshape)
        ):
            steps.remove(each)
            del cone[y], readers[x]
    return Functional(zeroed, sources, steps, [y for y in cone if not readers[y]])
