import numpy as np

from support.function_cases import Case, integers, real

REPEATING = np.array([2.0, np.nan, 0.5, 2.0, np.nan, -1.0, 0.5, 2.0])
OTHERS = np.array([np.nan, 7.0, 2.0, np.nan, 7.0])


def digest(*vectors):
    """Arrays of variable length cannot be returned, but what is computed from them can."""
    return [(len(x), np.nansum(x * np.arange(1, len(x) + 1))) for x in vectors]


def within_class_scatter(x, labels):
    total = 0.0
    for label in np.unique(labels):
        total += x[labels == label].var()
    return total


CASES = [
    Case(lambda x: digest(*np.unique(x, True, True, True)), REPEATING, smooth=False),
    Case(lambda x: digest(np.unique(x)), real(2, 3)),
    Case(lambda x: digest(*np.unique_all(x), np.unique_counts(x).counts), REPEATING, smooth=False),
    Case(
        lambda i: (np.unique_inverse(i).inverse_indices, np.unique_values(i).sum()), integers(2, 4)
    ),
    Case(
        lambda x, y: digest(
            np.union1d(x, y), np.intersect1d(x, y), np.setxor1d(x, y), np.setdiff1d(x, y)
        ),
        REPEATING,
        OTHERS,
        smooth=False,
    ),
    Case(lambda i: digest(np.setdiff1d(np.arange(6), i), np.setdiff1d(i, [1], True)), integers(4)),
    Case(within_class_scatter, real(8), integers(8, high=3)),
]
