"""Compares generated programs with plain Python, to the bit, and shrinks those that differ.

`python tests/fuzz/campaign.py FIRST STOP` runs the seeds from FIRST up to STOP. With `--interpret`
after those, the optimised IR is interpreted and XLA is left out, which is six times as quick.
"""

import collections
import copy
import linecache
import random
import sys
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import zymase as zy
from support import stateful_programs as programs
from support.interpreted import leave_out_xla
from support.special_values import differences

CALLS = 4


class Mismatch(Exception):
    pass


def _namespace(name):
    linecache.cache["<prelude>"] = (0, None, programs.PRELUDE.splitlines(True), "<prelude>")
    names = {"__name__": name}
    exec(compile(programs.PRELUDE, "<prelude>", "exec"), names)
    return names


PLAIN, COMPILED = _namespace("plain"), _namespace("compiled")


def require_same(found, expected, path):
    """A Python number and a NumPy scalar of one dtype count as the same."""
    if isinstance(expected, dict):
        require_same(list(found.items()), list(expected.items()), path)
    elif isinstance(expected, list | tuple):
        if len(found) != len(expected):
            raise Mismatch(f"{path}: {found} is not {expected}")
        for n, pair in enumerate(zip(found, expected)):
            require_same(*pair, f"{path}[{n}]")
    else:
        a, b = np.asarray(found), np.asarray(expected)
        if (a.shape, a.dtype) != (b.shape, b.dtype) or differences(a, b).any():
            raise Mismatch(f"{path}: {found!r} is not {expected!r}")


def _attempt(function, arguments):
    try:
        return function(*arguments), None
    except Exception as error:
        return None, error


def compare(statements, seed, dtype):
    """Gives "compared" or "refused", or raises `Mismatch`."""
    text = programs.source(statements, seed % 2)
    file = f"<program {hash(text)}>"
    linecache.cache[file] = (0, None, text.splitlines(True), file)
    for names in (PLAIN, COMPILED):
        exec(compile(text, file, "exec"), names)
        names["reset"]()
    compiled, chooser = zy.compile(COMPILED["program"]), random.Random(seed)
    try:
        for call in range(CALLS):
            ours, theirs = (programs.arguments(seed * CALLS + call, dtype) for _ in range(2))
            before, underflows = copy.deepcopy((ours, COMPILED["state"]())), []
            with np.errstate(all="ignore", under="call", call=lambda *_: underflows.append(1)):
                expected, failure = _attempt(PLAIN["program"], theirs)
            runs = sum(compiled.cache_info()[:2])
            found, error = _attempt(compiled, ours)
            if error is not None:
                require_same((ours, COMPILED["state"]()), before, "after a failed call")
            if isinstance(error, zy.TraceError):
                return "compared" if call else "refused"
            if underflows:
                break  # Subnormal numbers are the stated exception.
            # Of two errors, Python raises that of a `finally`, and we one that comes while tracing.
            is_early = sum(compiled.cache_info()[:2]) == runs
            are_two = error and failure and (is_early or failure.__context__ is not None)
            if type(error) is not type(failure) and not (are_two or _is_stated(error)):
                raise Mismatch(f"call {call}: {error!r} is not {failure!r}")
            if error is None:
                require_same(found, expected, f"call {call}: result")
                require_same(ours, theirs, f"call {call}: arguments")
                require_same(COMPILED["state"](), PLAIN["state"](), f"call {call}: state")
            change = "reset()" if error else chooser.choice(programs.CHANGES) * (call > 0)
            for names in (PLAIN, COMPILED):
                exec(change, names)
    finally:
        del linecache.cache[file]
    return "compared"


def _is_stated(error):
    return isinstance(error, OverflowError) and "64" in str(error)


def shrunk(statements, seed, dtype, problem):
    for candidate in programs.smaller(statements):
        try:
            compare(candidate, seed, dtype)
        except Mismatch as smaller_problem:
            if "NameError" not in str(smaller_problem):
                return shrunk(candidate, seed, dtype, smaller_problem)
        except SyntaxError:
            continue
    return "\n".join([f"seed {seed}, m of {dtype}: {problem}", *programs.lines(statements)])


def run(seed):
    generator = programs.Generator(seed)
    statements = generator.program()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return compare(statements, seed, generator.dtype)
        except Mismatch as problem:
            raise Mismatch(shrunk(statements, seed, generator.dtype, problem)) from None


def main(first, stop):
    counts = collections.Counter()
    for seed in range(first, stop):
        try:
            counts[run(seed)] += 1
        except Mismatch as problem:
            counts["wrong"] += 1
            print(problem, flush=True)
        if (seed + 1) % 500 == 0 or seed + 1 == stop:
            print(f"# seeds {first} to {seed}: {dict(counts)}", flush=True)
    return bool(counts["wrong"])


if __name__ == "__main__":
    if "--interpret" in sys.argv:
        leave_out_xla()
    sys.exit(main(*map(int, sys.argv[1:3])))
