"""Uses of every registered function. Each module here lists its own in `CASES`."""

import collections
import linecache
import sys
import zlib
from pathlib import Path

import numpy as np
import scipy

LIBRARIES = {"numpy": np, "scipy": scipy}
_draws = collections.Counter()


def _rng():
    """Seeded by the text of the line that asks, so that edits elsewhere change nothing."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename == __file__:
        frame = frame.f_back
    file = frame.f_code.co_filename
    line = linecache.getline(file, frame.f_lineno).strip()
    _draws[file, line] += 1
    return np.random.default_rng([zlib.crc32(line.encode()), _draws[file, line]])


def real(*shape, low=-1.0, high=1.0, dtype=np.float64):
    return np.asarray(_rng().uniform(low, high, shape), dtype)


def positive(*shape, dtype=np.float64):
    return real(*shape, low=0.3, high=0.9, dtype=dtype)


def complex_(*shape, dtype=np.complex128):
    return np.asarray(real(*shape) + 1j * real(*shape), dtype)


def integers(*shape, low=0, high=4, dtype=np.int64):
    return np.asarray(_rng().integers(low, high, shape), dtype)


def booleans(*shape):
    return np.asarray(real(*shape) > 0)


class Case:
    """`function(*arguments)` must do the same compiled as under NumPy.

    Arguments are arrays or numbers. Those of double precision are differentiated, unless `smooth`
    is false because finite differences do not apply there. With `raises`, both must raise that
    error. With `untraced`, it takes a guard or a call on the host, or else is `refused`.
    `tolerance` loosens the comparison of values. `since` names the first release that gives this
    answer, as in "numpy 2.2", and the case is left out with an older one.
    """

    def __init__(self, function, *arguments, smooth=True, raises=None, tolerance=0, **way):
        self.function, self.arguments = function, arguments
        self.smooth, self.raises, self.tolerance = smooth, raises, tolerance
        self.refused = way.pop("refused", False)
        self.untraced = way.pop("untraced", self.refused)
        library, release = way.pop("since", "numpy 2.0").split()
        self.applies = np.lib.NumpyVersion(LIBRARIES[library].__version__) >= f"{release}.0"
        assert not way
        frame = sys._getframe(1)
        name = getattr(function, "__name__", "<").replace("<lambda>", "")
        self.name = f"{Path(frame.f_code.co_filename).stem}:{frame.f_lineno}:{name}".rstrip(":<")

    def fresh_arguments(self):
        return [x.copy("K") if isinstance(x, np.ndarray) else x for x in self.arguments]


def special(dtype=np.float64):
    """The numbers at which functions tend to go wrong."""
    return np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan], dtype)


def with_nan(*shape):
    """Every third element is NaN."""
    return np.where(np.arange(np.prod(shape)).reshape(shape) % 3 == 1, np.nan, real(*shape))
