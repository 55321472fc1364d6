"""Awkward numbers of each dtype, and comparisons that see the sign of zero."""

import itertools

import numpy as np


def reals(dtype):
    info = np.finfo(dtype)
    ordinary = [0.1, 0.5, 1, 1 + info.eps, 1 - info.epsneg, 1.5, 2, 2.5, 3, 7.3, 49, 100, 800]
    extreme = [0, 4 * info.tiny**0.5, info.eps**2, 16 * info.tiny, info.max**0.5 * 2, info.max]
    sizes = np.array([*ordinary, *extreme, np.inf], dtype)
    sizes = sizes[(sizes == 0) | (sizes >= info.tiny)]
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def integers(dtype):
    info = np.iinfo(dtype)
    wanted = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 70, 100, -1, -2, -7, -100, 2**53 + 1]
    wanted += [info.min, info.min + 1, info.max, info.max - 1]
    return np.array([n for n in wanted if info.min <= n <= info.max], dtype)


def complexes(dtype, few=False):
    part = np.finfo(dtype)
    sizes = [0, 1, 3, np.inf] if few else [0, 1e-9, 0.5, 1, 3, 40, 800, part.max**0.6, np.inf]
    parts = [*sizes, *(-float(x) for x in sizes), np.nan]
    return np.array([complex(a, b) for a in parts for b in parts], dtype)


def grid(*dtypes):
    """Every combination of awkward values, as one array for each dtype."""
    axes = []
    for dtype in map(np.dtype, dtypes):
        if dtype.kind == "c":
            axes.append(complexes(dtype, few=len(dtypes) > 1))
        elif dtype.kind == "b":
            axes.append(np.array([False, True]))
        else:
            axes.append(reals(dtype) if dtype.kind == "f" else integers(dtype))
    columns = zip(*itertools.product(*axes))
    return [np.array(column, dtype) for column, dtype in zip(columns, dtypes)]


def differences(found, expected, ulps=0):
    """Where two arrays differ. Subnormal results are exempt, and NaN has no sign."""
    assert found.dtype == expected.dtype and found.shape == expected.shape
    if expected.dtype.kind not in "fc":
        return found != expected
    info, wrong = np.finfo(expected.dtype), np.zeros(expected.shape, bool)
    parts = [(found.real, expected.real), (found.imag, expected.imag)][: 1 + np.iscomplexobj(found)]
    with np.errstate(all="ignore"):
        size = np.max([np.where(np.isfinite(b), np.abs(b), 0) for _, b in parts], axis=0)
        for a, b in parts:
            close = np.abs(a - b) <= ulps * info.eps * size if ulps else False
            same = (a == b) | close | (np.isnan(a) & np.isnan(b))
            same |= np.isnan(expected) & (np.abs(a) == np.abs(b))  # C leaves this sign open.
            same &= np.isnan(expected) | (np.signbit(a) == np.signbit(b)) | (a != 0) | (b != 0)
            wrong |= ~same & ~((b != 0) & (np.abs(b) < info.tiny) & (np.abs(a) < info.tiny))
    return wrong
