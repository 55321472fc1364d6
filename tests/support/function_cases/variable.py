import numpy as np

from support.function_cases import Case, booleans, integers, real

CASES = [
    Case(lambda x, m: x[np.nonzero(m)].sum(), real(3, 4), booleans(3, 4)),
    Case(lambda x, m: x[m.nonzero()].sum(), real(5), booleans(5)),
    Case(lambda x, m: x[np.flatnonzero(m)].sum(), real(6), booleans(2, 3)),
    Case(lambda m: np.argwhere(m).sum(axis=0), booleans(3, 4)),
    Case(lambda x, m: np.extract(m, x).sum(), real(2, 3), booleans(2, 3)),
    Case(lambda x, m: np.compress(m, x, axis=1).sum(axis=1), real(2, 5), booleans(4)),
    Case(lambda x, m: x.compress(m).sum(), real(2, 3), booleans(6)),
    Case(lambda x, m: x[np.ix_(m, [2, 0])].sum(axis=0), real(5, 3), booleans(5)),
    Case(lambda x, i: x[np.ix_(i, i)], real(4, 4), integers(2)),
    Case(np.nonzero, booleans(4), untraced=True),
]
