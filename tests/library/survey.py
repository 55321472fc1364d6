"""Compares every stand-in with the function that it stands for, on calls that we did not write.

The calls are those in the docstrings of the installed NumPy and SciPy, and variations of them in
rank, length, dtype and keywords. `python tests/library/survey.py [REGEX]` prints what differs. With
`--interpret` after that, XLA is left out.
"""

import collections
import contextlib
import copy
import doctest
import inspect
import io
import re
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special

sys.path.insert(0, str(Path(__file__).parents[1]))

import zymase as zy
from support.interpreted import leave_out_xla
from zymase.tracer.arrays import registry

MODULES = (np, np.linalg, np.fft, np.lib.stride_tricks, scipy.linalg, scipy.special, scipy.fft)
UNSPECIFIED = "empty empty_like partition argpartition unique_values as_strided ndarray".split()
"""NumPy leaves their contents or their order open."""
UP_TO_SIGN = "eig eigh svd qr eigvals roots eig_banded eigh_tridiagonal null_space orth".split()
KEYWORDS = {
    "axis": [None, 0, -1, 1, (0, -1), ()],
    "keepdims": [True],
    "dtype": [np.float32, complex],
    "k": [-1, 2],
    "offset": [-1, 2],
    "order": ["F"],
    "ddof": [1],
    "initial": [2],
    "n": [0, 1, 5],
    "norm": ["ortho", "forward"],
    "ord": [0, 1, -1, 2, np.inf, -np.inf],
    "mode": ["wrap", "clip", "same", "valid", "reflect"],
    "side": ["right"],
}


def functions(pattern=""):
    registry.load_deferred()
    ours = registry.STAND_INS[registry.Use.TRACED]
    for module in MODULES:
        for name in getattr(module, "__all__", dir(module)):
            x, label = getattr(module, name, None), f"{module.__name__}.{name}"
            if callable(x) and x in ours and name not in UNSPECIFIED and re.search(pattern, label):
                yield label, module, name


def documented_calls(module, name):
    """Runs the examples, and notes the arguments with which they call the function."""
    function, calls = getattr(module, name), []

    def noting(*arguments, **options):
        if sys._getframe(1).f_code.co_filename == "<example>":
            calls.append(copy.deepcopy((arguments, options)))
        return function(*arguments, **options)

    names = {"np": np, "plt": mock.MagicMock()}
    with mock.patch.object(module, name, noting), contextlib.redirect_stdout(io.StringIO()):
        for example in doctest.DocTestParser().get_examples(function.__doc__ or ""):
            if "matplotlib" not in example.source:
                with contextlib.suppress(Exception):
                    code = example.source.replace("default_rng()", "default_rng(0)")
                    exec(compile(code, "<example>", "exec"), names)
    small = (call for call in calls[:12] if sum(map(np.size, _arrays(call))) < 5000)
    return [call for call in small if "overwrite_input" not in call[1]]


def _as_array(x):
    if isinstance(x, list):
        with contextlib.suppress(ValueError):
            x = array if (array := np.array(x)).dtype.kind in "biufc" else x
    return x


def _arrays(call):
    return [x for x in (*call[0], *call[1].values()) if type(x) is np.ndarray]


RESHAPINGS = {
    "stacked": lambda x: np.stack([x, x[..., ::-1] if x.ndim else x]),
    "with a last axis": lambda x: x[..., None],
    "first row": lambda x: x[0, ...],
    "one long": lambda x: x[:1],
    "no rows": lambda x: x[:0],
    "no columns": lambda x: x[..., :0],
    "transposed": lambda x: x.T,
    "with NaN": lambda x: np.where(np.arange(x.size).reshape(x.shape) == 1, np.nan, x),
    "negated": lambda x: -x,
    "complex": lambda x: x + 1j * np.roll(x, 1),
    **{dtype: lambda x, dtype=dtype: x.astype(dtype) for dtype in ("?", "u1", "i8", "f4", "f8")},
}


def variations(function, arguments, options):
    yield "as given", arguments, options
    places = [n for n, x in enumerate(arguments) if type(x) is np.ndarray]
    for chosen in [places] + [[n] for n in places if len(places) > 1]:
        for label, change in RESHAPINGS.items() if places else ():
            with contextlib.suppress(Exception):
                changed = [change(x) if n in chosen else x for n, x in enumerate(arguments)]
                yield f"{chosen} {label}", tuple(changed), options
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return
    for key, parameter in parameters.items():
        is_flag = isinstance(parameter.default, bool) and not key.startswith(("overwrite", "where"))
        for value in [not parameter.default] if is_flag else KEYWORDS.get(key, ()):
            yield f"{key}={value}", arguments, {**options, key: value}
            if key == "axis" and places:
                stacked = [
                    RESHAPINGS["stacked"](x) if n in places else x for n, x in enumerate(arguments)
                ]
                yield f"stacked, {key}={value}", tuple(stacked), {**options, key: value}


def difference(found, expected, up_to_sign):
    if isinstance(expected, tuple | list):
        if not isinstance(found, tuple | list) or len(found) != len(expected):
            return f"{found!r} is not {expected!r}"
        return next(filter(None, map(difference, found, expected, [up_to_sign] * len(found))), None)
    if not isinstance(expected, np.ndarray | np.generic | float | complex | int):
        return None
    a, b = np.asarray(found), np.asarray(expected)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return f"{a.dtype}{a.shape} is not {b.dtype}{b.shape}"
    if isinstance(found, np.ndarray) != isinstance(expected, np.ndarray):
        return f"a {type(found).__name__} is not a {type(expected).__name__}"
    if b.dtype.kind not in "fc":
        return None if np.array_equal(a, b) else f"{a.tolist()} is not {b.tolist()}"
    if up_to_sign:
        a, b = np.sort(abs(a), None), np.sort(abs(b), None)
    tolerance = np.finfo(b.dtype).eps ** 0.45
    scale = np.abs(b[np.isfinite(b)]).max(initial=1)
    is_close = np.allclose(a, b, tolerance, tolerance * scale, equal_nan=True)
    return None if is_close else f"{a.tolist()} is not {b.tolist()}"


def verdict(function, arguments, options):
    """Gives "same", "refused", "invalid" if the library itself raises, or else what differs."""
    ours, theirs = copy.deepcopy((arguments, options)), copy.deepcopy((arguments, options))
    try:
        expected = function(*theirs[0], **theirs[1])
    except Exception:
        return "invalid"
    try:
        found = zy.compile(lambda arguments, options: function(*arguments, **options))(*ours)
    except zy.TraceError:
        return "refused"
    except Exception as error:
        return f"raises {error!r}"
    up_to_sign = function.__name__ in UP_TO_SIGN
    return difference([found, _arrays(ours)], [expected, _arrays(theirs)], up_to_sign) or "same"


def survey(pattern, varied=True):
    """Yields the function's name, a description of the call, and the verdict."""
    for label, module, name in functions(pattern):
        function, seen = getattr(module, name), set()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for given, named in documented_calls(module, name):
                arguments = tuple(map(_as_array, given))
                kinds = repr(
                    [(np.ndim(x), x.dtype.kind) for x in _arrays((arguments, {}))] + [*named]
                )
                calls = variations(function, arguments, named)
                is_new, _ = varied and kinds not in seen, seen.add(kinds)
                for how, *call in calls if is_new else [next(calls)]:
                    yield label, f"{how}: {call}", verdict(function, *call)


def main(pattern=""):
    counts = collections.Counter()
    for label, call, found in survey(pattern):
        is_fine = found in ("same", "refused", "invalid")
        counts[found if is_fine else "different"] += 1
        if not is_fine:
            print(label, *(" ".join(x.split())[:150] for x in (found, call)), sep=" | ", flush=True)
    print(dict(counts))
    return bool(counts["different"])


if __name__ == "__main__":
    if "--interpret" in sys.argv:
        leave_out_xla()
    sys.exit(main(*sys.argv[1:2]))
