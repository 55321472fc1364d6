"""Random functions of the IR that move, update and sum arrays, inside branches and loops.

Floats hold small whole numbers, so every order of summation gives the same bits.
"""

import math

import numpy as np

from zymase.ir import TensorType, ops
from zymase.ir.builder import build
from zymase.ir.ops import extrema

DTYPES = [np.dtype(x) for x in "f8 f8 f8 f8 f4 i8 i8 i4 u1 ? c16".split()]
LENGTHS = [0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 13, 16, 17, 31, 33, 40, 64, 70, 150]
LARGEST = 6000


class Generator:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.lengths = [self.one_of(LENGTHS[seed % 10 > 0 :]) for _ in range(3)]
        self.dtypes = [self.one_of(DTYPES) for _ in range(2)]

    def one_of(self, choices):
        return choices[self.rng.integers(len(choices))]

    def upto(self, most):
        return int(self.rng.integers(most + 1))

    def shape(self):
        while (
            math.prod(
                found := [
                    self.one_of(self.lengths) for _ in range(self.one_of([0, 1, 1, 2, 2, 2, 3]))
                ]
            )
            > LARGEST
        ):
            pass
        return tuple(found)

    def data(self, type):
        parts = self.rng.integers(-3, 6, (2, *type.shape))
        x = parts[0] + 1j * parts[1] if type.dtype.kind == "c" else parts[0]
        return np.array(x > 0 if type.dtype == bool else x).astype(type.dtype)

    def program(self):
        """A function and its arguments. Some of those are reversed, strided or transposed."""
        types = [
            TensorType(self.shape(), self.one_of(self.dtypes)) for _ in range(1 + self.upto(3))
        ]
        types.append(TensorType((), np.dtype(int)))

        def body(*xs):
            pool = self.block(list(xs), 4 + self.upto(12), 0)
            return [*pool[-2:], *(self.one_of(pool) for _ in range(self.upto(8)))]

        return build(body, types), [self.laid_out(self.data(x)) for x in types]

    def laid_out(self, x):
        if not x.ndim or not x.size or self.upto(2):
            return x
        return self.one_of([x.T.copy().T, x[::-1].copy()[::-1], np.repeat(x, 2, -1)[..., ::2]])

    def block(self, pool, steps, depth):
        pool = list(pool)
        for _ in range(steps):
            x = self.one_of(pool[-3:] if self.upto(1) else pool)
            kinds = [*self.STEPS, *self.UPDATES, *self.REGIONS * (depth < 3)]
            found = self.one_of(kinds)(self, x, pool, depth)
            pool += [
                y
                for y in (found if isinstance(found, list) else [found])
                if y is not None and y.size <= LARGEST
            ]
        return pool

    # Operands

    def index(self, pool, length):
        """Mostly in bounds, and sometimes far out."""
        scalars = [x for x in pool if not x.ndim and x.dtype == int]
        if not scalars or not self.upto(3):
            return ops.index_constant(self.upto(length))
        at = self.one_of(scalars[-3:])
        return self.one_of([at, at, at + (self.upto(4) - 2), length - 1 - at, at * 2, at * 2**61])

    def like(self, type, pool):
        """Something of this type, made from what there is."""
        x = self.one_of([x for x in pool if x.shape == type.shape][-4:] + [self.one_of(pool)])
        if x.shape != type.shape:
            axes = sorted(self.rng.permutation(type.ndim)[: x.ndim].tolist())
            if len(axes) < x.ndim or any(n == 0 for n in x.shape):
                return ops.constant(self.data(type))
            sizes = tuple(type.shape[a] if type.shape[a] <= n else 1 for a, n in zip(axes, x.shape))
            x = ops.DynamicSlice(sizes)(
                x, *(self.index(pool, n - k) for n, k in zip(x.shape, sizes))
            )
            x = ops.broadcast(x, type.shape, axes)
        return self.small(ops.convert(x, type.dtype))

    def small(self, x):
        if x.dtype.kind == "c":
            return ops.Complex()(self.small(ops.real(x)), self.small(ops.imag(x)))
        return (
            ops.minimum(ops.maximum(x, -7), 7)
            if x.dtype.kind == "f" and not isinstance(x.op, ops.Copy | None)
            else x
        )

    def mask(self, shape, pool):
        found = ops.broadcast_to(self.index(pool, 4) < 3, shape)
        for n in range(1 + self.upto(1) if shape else 0):
            axis = self.upto(len(shape) - 1)
            limit = ops.broadcast_to(self.index(pool, shape[axis]), shape)
            limit = (
                limit if self.upto(3) else limit - 2 + ops.iota(shape, self.upto(len(shape) - 1))
            )
            test = ops.Compare(self.one_of("LT LT GE GE LE GT EQ NE".split()))(
                ops.iota(shape, axis), limit
            )
            found = found & test if n or not self.upto(4) else test
        return found

    def points(self, x, pool):
        b = self.upto(min(x.ndim - 1, 1))
        shape = (*x.shape[:b], *self.shape()[:1], 1 + self.upto(x.ndim - b - 1))
        return b, self.like(TensorType(shape, np.dtype(int)), pool)

    # Steps

    def arithmetic(self, x, pool, _):
        for _ in range(1 + self.upto(2)):
            choices = [
                ops.Add(),
                ops.LooseAdd(),
                ops.Subtract(),
                ops.Multiply(),
                ops.Maximum(),
                ops.Xor(),
            ]
            op = self.one_of([op for op in choices if x.dtype.kind in op.kinds])
            x = self.small(op(x, self.like(x.type, pool)))
        return x

    def view(self, x, pool, _):
        if not x.ndim or not x.size:
            return ops.broadcast(x, (*x.shape, self.one_of(self.lengths)), range(x.ndim))
        ranges = [
            range(self.upto(n // 3), n - self.upto(n // 3), self.one_of([1, 1, 1, 2, 3, 5]))
            for n in x.shape
        ]
        factor = self.one_of([n for n in range(1, 9) if not x.size % n])
        return self.one_of(
            [
                lambda: ops.slice_ranges(x, ranges),
                lambda: ops.transpose(x, self.rng.permutation(x.ndim).tolist()),
                lambda: ops.Reverse((self.upto(x.ndim - 1),))(x),
                lambda: ops.reshape(
                    x,
                    self.one_of(
                        [
                            (x.size,),
                            (factor, x.size // factor),
                            (x.size // factor, factor),
                            x.shape[::-1],
                        ]
                    ),
                ),
                lambda: ops.row(x, self.index(pool, x.shape[0])),
            ]
        )()

    def padded(self, x, pool, _):
        low, high, gaps = (
            tuple(self.upto(most) for _ in x.shape) for most in (2, 2, not self.upto(3))
        )
        return ops.Pad(low, high, gaps)(x, self.like(x.type.with_shape(()), pool))

    def joined(self, x, pool, _):
        if not x.ndim or self.upto(1):
            return ops.stack(
                [x, *(self.like(x.type, pool) for _ in range(self.upto(5)))], self.upto(x.ndim)
            )
        axis = self.upto(x.ndim - 1)
        cut = self.one_of([min(1, x.shape[axis]), self.upto(x.shape[axis])])
        return ops.concatenate(
            [ops.slice_axis(x, axis, cut, x.shape[axis]), ops.slice_axis(x, axis, 0, cut)], axis
        )

    def summed(self, x, pool, _):
        axes = [n for n in range(x.ndim) if self.upto(1)]
        x = ops.select(self.mask(x.shape, pool), x, self.one_of([0, -0.0])) if self.upto(1) else x
        choices = [lambda: ops.reduce_sum(x, axes)] * 2
        if x.dtype.kind != "c" and x.size:
            choices.append(lambda: ops.reduce(self.one_of([ops.ReduceMax, ops.ReduceMin]), x, axes))
        if x.ndim and x.dtype != bool:
            choices.append(
                lambda: ops.OrderedSum()(self.like(x.type.with_shape(x.shape[1:]), pool), x)
            )
            choices.append(lambda: ops.CumulativeSum(self.upto(x.ndim - 1), bool(self.upto(1)))(x))
        return self.perhaps_masked(self.small(self.one_of(choices)()), pool)

    def perhaps_masked(self, y, pool):
        return (
            y if self.upto(2) else ops.select(self.mask(y.shape, pool), y, self.like(y.type, pool))
        )

    def product(self, x, pool, _):
        if not x.ndim or x.dtype == bool:
            return None
        axis = self.upto(x.ndim - 1)
        other = self.like(x.type.with_shape((x.shape[axis], *self.shape()[:1])), pool)
        if self.upto(1):
            mask = self.mask(other.shape[:1], pool)
            x, other = (
                ops.select(ops.broadcast(mask, y.shape, [n]), y, 0)
                for y, n in ((x, axis), (other, 0))
            )
        return self.perhaps_masked(self.small(ops.DotGeneral(((axis,), (0,)))(x, other)), pool)

    def gathered(self, x, pool, _):
        if x.ndim and x.size:
            b, points = self.points(x, pool)
            return ops.Gather(b)(x, points)
        return None

    def checked(self, x, pool, _):
        numbers = ops.convert(x, np.int8)
        ops.Check(ValueError, f"check {self.upto(99)} saw {{}}").emit(
            numbers.ne(self.upto(40) + 4), numbers
        )

    def window_update(self, x, pool, _):
        sizes = tuple(self.one_of([min(n, 1), n, max(n - 2, 0), self.upto(n)]) for n in x.shape)

        def starts():
            return [self.index(pool, n - k) for n, k in zip(x.shape, sizes)]

        at = starts()
        old = ops.DynamicSlice(sizes)(x, *(at if self.upto(1) else starts()))
        return ops.DynamicUpdateSlice()(
            x, self.one_of([self.arithmetic, self.masked_update])(old, [*pool, x], 0), *at
        )

    def masked_update(self, x, pool, _):
        return ops.select(self.mask(x.shape, pool), self.arithmetic(x, [*pool, x], 0), x)

    def scattered(self, x, pool, _):
        if not x.ndim:
            return None
        b, points = self.points(x, pool)
        kinds = [ops.ScatterAdd, *[extrema.ScatterMax] * (x.dtype.kind != "c")]
        op = self.one_of(kinds)(b)
        type = op.picked(x.type, points.type)
        return self.small(op(x, self.like(type, pool), points)) if type.size <= LARGEST else None

    # Regions

    def successors(self, state, pool, depth):
        inner = self.block([*pool, *state], self.upto(3), depth + 1)
        after = []
        for x in state:
            for _ in range(self.upto(2)):
                y = self.one_of([*self.UPDATES, Generator.arithmetic])(self, x, inner, depth + 1)
                x = x if y is None else y
            after.append(x if self.upto(5) else self.like(x.type, inner))
            inner.append(after[-1])
        if len(state) > 1 and state[0].type == state[1].type and self.upto(1):
            after[:2] = after[1::-1]
        return after

    def state(self, x, pool):
        return [
            x,
            *(
                self.one_of([self.one_of(pool), self.like(x.type, pool)])
                for _ in range(self.upto(2))
            ),
        ]

    def counted(self, x, pool, depth):
        count = ops.minimum(self.index(pool, 5), 6)
        return ops.for_loop(
            count, lambda n, *now: self.successors(now, [*pool, n], depth), self.state(x, pool)
        )

    def by_rows(self, x, pool, depth):
        """The trips are often independent."""
        if not x.ndim or not x.size:
            return None
        x = x if self.upto(2) else ops.move_axis(x, 0, -1)

        def step(n, whole):
            old = ops.row(whole, n if self.upto(5) else n - 1)
            return [ops.with_row(whole, n, self.successors([old], [*pool, n], depth + 1)[0])]

        return ops.for_loop(ops.index_constant(x.shape[0]), step, [x])

    def repeated(self, x, pool, depth):
        start, way = ops.minimum(ops.maximum(self.index(pool, 3), -2), 4), self.one_of([1, -1])

        def goes_on(n):
            return n < 4 if way > 0 else n > -1

        def step(flag, n, *now):
            return [goes_on(n + way), n + way, *self.successors(now, [*pool, n], depth)]

        return ops.while_loop(
            lambda flag, *_: [flag], step, [goes_on(start), start, *self.state(x, pool)]
        )[1:]

    def branched(self, x, pool, depth):
        state = self.state(x, pool)
        return ops.branch(
            self.index(pool, 4) < 2, *[lambda: self.successors(state, pool, depth)] * 2
        )

    def called(self, x, pool, depth):
        state = self.state(x, pool)
        op = ops.SharedCall(
            build(lambda *xs: self.successors(xs, [], depth), [y.type for y in state])
        )
        return list(op.emit(*op.emit(*state)))

    STEPS = [
        arithmetic,
        arithmetic,
        view,
        view,
        view,
        padded,
        joined,
        summed,
        summed,
        product,
        gathered,
        checked,
    ]
    UPDATES = [window_update, window_update, masked_update, scattered]
    REGIONS = [counted, by_rows, repeated, branched, called]
