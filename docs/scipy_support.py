"""Writes the table of scipy.md from the test cases: `python docs/scipy_support.py`."""

import collections
import importlib
import sys
from pathlib import Path

from zymase.tracer.arrays.registry import Use, lookup

PAGE = Path(__file__).with_name("scipy.md")
MARK = "<!-- The rest of this page is written by `python docs/scipy_support.py`. -->\n"


def supported():
    """By module. The vocabulary tests cover what `fft`, `linalg` and `special` have besides."""
    from support.scipy_cases import every_case

    names = collections.defaultdict(set)
    for case in every_case():
        names[case.module].update(case.names.split())
    for name in "fft", "linalg", "special":
        module = importlib.import_module(f"scipy.{name}")
        names[name].update(x for x in module.__all__ if lookup(Use.TRACED, getattr(module, x)))
    return names


def page():
    rows = (
        f"| `{module}` | {', '.join(f'`{name}`' for name in sorted(names, key=str.lower))} |\n"
        for module, names in sorted(supported().items())
    )
    head = "\n## Functions with derivatives\n\n| Module | Names |\n| --- | --- |\n"
    return PAGE.read_text().partition(MARK)[0] + MARK + head + "".join(rows)


if __name__ == "__main__":
    sys.path.insert(0, str(PAGE.parents[1] / "tests"))
    PAGE.write_text(page())
