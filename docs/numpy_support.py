"""Writes the tables of numpy-support.md from the registry: `python docs/numpy_support.py`."""

import collections
import inspect
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import overrides

from zymase.tracer.arrays import dispatch
from zymase.tracer.arrays.registry import STAND_INS, Use

PAGE = Path(__file__).with_name("numpy-support.md")
MARK = "<!-- The rest of this page is written by `python docs/numpy_support.py`. -->\n"
VERSIONS = f"NumPy {np.__version__} and jax {jax.__version__}"
NAMESPACES = {"": (np, jnp), "linalg.": (np.linalg, jnp.linalg), "fft.": (np.fft, jnp.fft)}

REASONS = {
    "It makes text from the contents. `print(x)` works, at run time.": "array_repr array_str",
    "It reads or writes a file or a buffer, which holds no traced value.": (
        "frombuffer fromfile fromstring save savez"
    ),
    "The length and the dtype of the result depend on the data.": "roots",
}
"""Why functions that count towards the share are missing."""
VARIABLE_LENGTH = frozenset(
    "argwhere compress extract flatnonzero intersect1d nonzero setdiff1d setxor1d trim_zeros "
    "union1d unique unique_all unique_counts unique_inverse unique_values".split()
)
TOPICS = {
    "applying": "Calling your functions",
    "attributes": "Types and memory",
    "calculus": "Differences, interpolation",
    "creation ranges": "New arrays",
    "joining": "Joining, splitting",
    "padding rearranging shapes triangles windows": "Views, rearranging",
    "pointwise selecting": "Other elementwise",
    "polynomials": "Convolution, polynomials",
    "products einsum": "Products",
    "reductions ufunc_methods": "Reductions",
    "sorting": "Sorting, searching",
    "statistics quantiles histograms": "Statistics",
    "taking": "Indices",
}
"""By the modules of `tracer/library/numpy` that hold them."""


def public_functions():
    return {
        prefix + name: function
        for prefix, (module, _) in NAMESPACES.items()
        for name in module.__all__
        if callable(function := getattr(module, name))
    }


def measured():
    """The names that `numpy.testing.overrides` lists and `jax.numpy` offers."""
    functions = overrides.get_overridable_numpy_array_functions()
    # Those that take `like=` are listed as another object of the same name.
    named = {(function.__module__, function.__name__) for function in functions}
    listed = functions | overrides.get_overridable_numpy_ufuncs()
    return {
        prefix + name: function
        for prefix, (module, counterpart) in NAMESPACES.items()
        for name in module.__all__
        if hasattr(counterpart, name) and callable(function := getattr(module, name))
        if function in listed or (module.__name__, name) in named
    }


def missing():
    return sorted(name for name, f in measured().items() if f not in STAND_INS[Use.TRACED])


def topic_of(name, function):
    if "." in name:
        return f"`np.{name.partition('.')[0]}`"
    if isinstance(function, np.ufunc | type):
        return "Ufuncs" if isinstance(function, np.ufunc) else "Types"
    if name in VARIABLE_LENGTH:
        return "Variable length"
    module = STAND_INS[Use.TRACED][function].__module__.rpartition(".")[2]
    return next((topic for key, topic in TOPICS.items() if module in key.split()), "Others")


def lacking_keywords(function):
    """The parameters of NumPy's that the implementation does not take."""
    try:
        theirs = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    ours = inspect.signature(STAND_INS[Use.TRACED][function]).parameters
    if isinstance(function, np.ufunc) or any(p.kind is p.VAR_KEYWORD for p in ours.values()):
        return []
    named = [p.name for p in theirs if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return [name for name in named if name not in ours and name not in ("like", "einsum_call")]


def code(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def table(heads, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


def tables():
    supported = {name: f for name, f in public_functions().items() if f in STAND_INS[Use.TRACED]}
    topics = collections.defaultdict(list)
    for name, function in supported.items():
        topics[topic_of(name, function)].append(name.rpartition(".")[2])
    total, absent = len(measured()), missing()
    covered = total - len(absent)
    fixed = covered - len(VARIABLE_LENGTH)
    share = (
        f"With {VERSIONS}, `numpy.testing.overrides` lists {total} functions and ufuncs that "
        f"`jax.numpy` also offers, counting `linalg` and `fft`. zymase traces {covered} of them "
        f"({covered / total:.1%}), or {fixed} ({fixed / total:.1%}) without those whose results "
        "have a variable length."
    )
    reasons = [(code(set(names.split()) & set(absent)), why) for why, names in REASONS.items()]
    keywords = [(f"`{n}`", code(k)) for n, f in supported.items() if (k := lacking_keywords(f))]
    members = {name for name in dir(np.ndarray) if not name.startswith("_")}
    known = {*dispatch.METHODS, *dispatch.PROPERTIES, "dtype", "ndim", "shape", "size"}
    ragged = [
        n
        for n, f in supported.items()
        if f in STAND_INS[Use.RAGGED] and not isinstance(f, np.ufunc)
    ]
    ragged += ["corrcoef", "compress", "extract", "nonzero", "flatnonzero", "argwhere"]
    variable = (
        "These take an array whose length is known only at run time, with their common keywords: "
        f"indexing, ufuncs, `@`, SciPy's `logsumexp` and univariate distributions, {code(ragged)}. "
        "[Other functions](data-dependence.md#lengths) take it too, more slowly."
    )
    sections = {
        "Coverage": textwrap.fill(share, 100) + "\n",
        "Functions that are not traced": table(
            ["Function", "Reason"], [row for row in reasons if row[0]]
        ),
        "Keywords that are not traced": table(["Function", "Keywords"], sorted(keywords)),
        "Functions": table(["Topic", "Names"], [(t, code(topics[t])) for t in sorted(topics)]),
        "Arrays of variable length": textwrap.fill(variable, 100) + "\n",
        "Methods and attributes of arrays": table(
            ["Status", "Names"],
            [("Traced", code(members & known)), ("Not traced", code(members - known))],
        ),
    }
    return "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + tables()


if __name__ == "__main__":
    PAGE.write_text(page())
