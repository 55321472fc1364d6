import functools

import numpy as np

from support.function_cases import Case, booleans, complex_, integers, positive, real, special

ALL = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc)}, key=lambda f: f.__name__)
ELEMENTWISE = [f for f in ALL if not f.signature and f is not np.isnat]


def takes(ufunc, codes):
    return ufunc.nin == len(codes) and any(loop.startswith(codes + "->") for loop in ufunc.types)


def apply_all(ufuncs, *operands):
    return tuple(ufunc(*operands) for ufunc in ufuncs)


def all_that_take(codes, without=()):
    return functools.partial(
        apply_all, [f for f in ELEMENTWISE if takes(f, codes) and f not in without]
    )


def into(ufunc, x, y, out, mask):
    return ufunc(x, y, out=out, where=mask)


def at(ufunc, x, *rest):
    ufunc.at(x, *rest)


TINY = [np.spacing, np.nextafter]  # Next to zero they give subnormal numbers.
SIGNED = np.array([0, 1, -1, 7, -7, 12, 127, -128], np.int8)
REPEATS = np.array([0, 2, 0, -1, 2, 0])

CASES = [
    Case(all_that_take("d", [np.arccosh]), positive(3)),
    Case(np.arccosh, positive(3) + 1.1),
    Case(all_that_take("dd"), positive(3), positive(2, 1)),
    Case(all_that_take("dd", [np.power, np.float_power]), real(5) * 9, real(5) - 2),
    Case(all_that_take("D"), complex_(3)),
    Case(all_that_take("DD"), complex_(3), complex_(3)),
    Case(all_that_take("d", TINY), special(), smooth=False),
    Case(all_that_take("dd", TINY), special(), special()[:, None], smooth=False),
    Case(all_that_take("f", TINY), special(np.float32), smooth=False),
    Case(all_that_take("e"), real(6, low=-3, high=3, dtype="e"), smooth=False),
    Case(all_that_take("ee"), positive(4, dtype="e"), real(4, dtype="e") - 2, smooth=False),
    Case(all_that_take("b", [np.reciprocal]), SIGNED),
    Case(all_that_take("bb", [np.power]), SIGNED, SIGNED[:, None]),
    Case(all_that_take("BB"), SIGNED.view("B"), SIGNED.view("B")[:, None]),
    Case(all_that_take("??"), booleans(4), booleans(4, 1)),
    Case(all_that_take("dd", [np.nextafter]), integers(3, low=1), 0.75),
    Case(all_that_take("d"), np.zeros((0, 2))),
    Case(lambda a, b: (a < b, a == b, b >= a), np.array([-1, 5]), np.array([2**63, 5], np.uint64)),
    Case(
        lambda i, x: (i + x, i * 2.5, x * 2.5, i + 1, x + 1j),
        integers(2, dtype="i4"),
        real(2, dtype="f"),
    ),
    Case(lambda mass: (mass * 10**30 / 2**99, mass == [1.5]), 1.5),
    Case(lambda x: x[0] * [1, 2], real(2), raises=TypeError),
    Case(lambda a: a + [1, 2], 1.5, raises=TypeError),
    Case(
        lambda x, h: (np.floor(x / 49), (x / h).astype(int), np.ceil(-x / h), int(x[1] / 49)),
        np.arange(9) * 49.0,
        49.0,
        smooth=False,
    ),
    Case(lambda i: i + 300, SIGNED, raises=OverflowError),
    Case(np.power, integers(3), np.array([1, -1, 2]), raises=ValueError),
    Case(np.subtract, booleans(2), booleans(2), raises=TypeError),
    Case(np.add, real(2), real(3), raises=ValueError),
    Case(lambda i, x: np.add(i, x, out=i), integers(2), real(2), raises=TypeError),
    Case(np.ldexp, real(4), np.array([-3, 0, 2, 4])),
    Case(
        np.ldexp, np.array([1e-300, 1e300, 1, 0]), np.array([2000, -1500, 5000, 9999]), smooth=False
    ),
    Case(
        lambda x: (np.floor(np.log10(x)), np.ceil(np.log10(x))),
        np.array([float(f"1e{n}") for n in range(-30, 30)]),
        smooth=False,
    ),
    Case(
        lambda x: (np.floor(np.log2(x)), np.ceil(np.log2(x))),
        2.0 ** np.arange(-70, 70),
        smooth=False,
    ),
    Case(lambda x: (np.log2(x), np.log10(x)), np.array([1.0, 2.0, 10.0])),
    Case(lambda x: np.hypot(x, x) / x, np.array([1e200, 1e-200]), smooth=False),
    Case(
        lambda x, y: (np.hypot(x, y), np.logaddexp(x, y), np.logaddexp2(x, y)),
        np.ones(2),
        np.ones(2),
    ),
    Case(lambda x, y: np.hypot(x, y) ** 2, np.zeros(2), np.zeros(2)),
    Case(np.logaddexp, np.array([1000.0, -1000.0]), np.array([999.0, -np.inf])),
    Case(lambda x: x ** np.arange(4), np.zeros(())),
    Case(lambda *given: into(np.multiply, *given), real(3), real(2, 1), real(2, 3), booleans(3)),
    Case(lambda x, q, r: np.divmod(x, 0.3, q, r), real(3), real(3), real(3)),
    Case(lambda x: np.add(x[1:], x[:-1], out=x[1:]), real(4)),
    Case(
        lambda i: (np.add(i, i, dtype="f"), np.add(i, 1.5, dtype=int, casting="unsafe")),
        integers(3),
    ),
    Case(lambda x, y: (np.subtract.outer(x, y), np.add.outer(x, 1.0)), real(2, 2), real(3)),
    Case(
        # With AVX-512, NumPy reduces the last two wrongly along a contiguous axis.
        lambda x: [
            *(f.reduce(x, 1) for f in (np.subtract, np.divide)),
            *(f.reduce(x.T.copy(), 0) for f in (np.power, np.arctan2)),
        ],
        positive(2, 4),
    ),
    Case(
        lambda x: [f.reduce(x, None) for f in (np.hypot, np.logaddexp, np.fmax, np.fmin)],
        real(3, 3),
    ),
    Case(
        lambda i: [
            f.reduce(i) for f in (np.gcd, np.lcm, np.bitwise_and, np.bitwise_xor, np.logical_xor)
        ],
        integers(3, 2, low=1, high=30),
    ),
    Case(lambda x, m: np.subtract.reduce(x, 1, initial=2.0, where=m), real(2, 5), booleans(2, 5)),
    Case(
        lambda z, m: np.maximum.reduce(z, 1, initial=0, where=m, keepdims=True),
        complex_(2, 5),
        booleans(5),
    ),
    Case(lambda x: (np.logaddexp.reduce(x), np.hypot.reduce(x, 1)), real(0, 2)),
    Case(lambda x: np.subtract.reduce(x, None), real(2, 2), raises=ValueError),
    Case(
        lambda x: [f.accumulate(x, 1) for f in (np.maximum, np.logaddexp, np.subtract)], real(2, 7)
    ),
    Case(
        lambda m: [f.accumulate(m) for f in (np.logical_and, np.logical_or, np.not_equal, np.add)],
        booleans(6),
    ),
    Case(np.add.accumulate, real(), raises=TypeError),
    Case(lambda x: np.add.reduceat(x, [0, 4, 1, 5, 5, 2], 1), real(2, 7)),
    Case(
        lambda x, i: (np.maximum.reduceat(x, i), np.subtract.reduceat(x, i)),
        real(7),
        np.array([1, 3, 3, 6]),
    ),
    Case(np.add.reduceat, real(4), np.array([0, 4]), raises=IndexError),
    Case(np.add.reduceat, real(4), np.array([2, 0]), untraced=True),
    *(
        Case(functools.partial(at, f), real(4), REPEATS, real(6))
        for f in (np.add, np.subtract, np.multiply, np.maximum, np.minimum)
    ),
    Case(lambda x, i: np.negative.at(x, i), real(4, 2), REPEATS),
    Case(lambda x, i, y: np.add.at(x[1:], (i, 1), y), real(5, 2), REPEATS, 0.5),
    Case(lambda x, m: np.multiply.at(x, m, 3), real(5), booleans(5)),
    Case(lambda x, y: np.add.at(x, slice(1, 3), y), real(5), real(2)),
    Case(lambda n, i: np.add.at(n, i, -0.5), integers(4) + 9, REPEATS),
    Case(lambda x, i: np.add.at(x, i, 1), real(2), REPEATS, raises=IndexError),
]
