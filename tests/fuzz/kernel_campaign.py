"""Compares kernels with the interpreter on random IR, with guard pages round every buffer.

`python tests/fuzz/kernel_campaign.py FIRST STOP` runs the seeds from FIRST up to STOP. Some seeds
also go through XLA, with and without kernels.
"""

import contextlib
import faulthandler
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.array_programs import Generator
from support.guard_pages import run_guarded
from zymase.ir import pipeline
from zymase.ir.interpret import interpret
from zymase.runtime.executable import Executable
from zymase.runtime.native import (
    batches,
    loops,
    nests,
    pieces,
    regions,
    schedule,
    skipping,
    subroutines,
    unit,
)


def _outcome(run):
    try:
        return [np.asarray(y) for y in run()]
    except ValueError as error:
        if not str(error).startswith("check"):
            raise
        return str(error)


def _require_same(found, expected):
    if isinstance(found, str) or isinstance(expected, str):
        assert isinstance(found, str) and isinstance(expected, str) and found == expected
        return
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@contextlib.contextmanager
def _settings(seed):
    """Have small arrays take the paths of large ones, and try each width of vector."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(schedule, "vector_bytes", lambda: 16 << seed % 3))
        stack.enter_context(
            mock.patch.object(schedule, "masks_narrow_lanes", lambda: seed % 13 < 4)
        )
        if seed % 11 < 4:
            stack.enter_context(mock.patch.object(pieces, "LENGTH", 12))
        if seed % 17 < 8:
            stack.enter_context(mock.patch.multiple(nests, _WORTH_SPLITTING=1, _HEAVY=0))
            stack.enter_context(mock.patch.object(skipping, "_WORTH_A_BRANCH", 2))
            stack.enter_context(mock.patch.object(subroutines, "_FEWEST_STEPS", 1))
            stack.enter_context(
                mock.patch.multiple(
                    batches, BLOCK_BYTES=1, _FEWEST_ROWS=1, _FEWEST_BLOCKS=1, _FEWEST_SUMS=1
                )
            )
        if seed % 2:
            stack.enter_context(mock.patch.object(unit, "WORTH_WAKING", 0))
            stack.enter_context(mock.patch.object(loops, "_CACHED_BYTES", 0))
            for module in (unit, loops, regions):
                stack.enter_context(mock.patch.object(module, "WORTH_A_JOB", 20))
        yield


def compare(seed):
    function, arguments = Generator(seed).program()
    function = pipeline.OPTIMIZED(function) if seed % 7 == 0 else pipeline.MINIMAL(function)
    expected = _outcome(lambda: interpret(function, arguments))
    owners = {
        x.type: n for n, x in enumerate(function.parameters) if arguments[n].flags.c_contiguous
    }
    pairs = enumerate(function.result_types if seed % 5 < 2 else ())
    in_place = {n: owners.pop(y) for n, y in pairs if y in owners}
    with _settings(seed):
        found = _outcome(lambda: run_guarded(function, arguments, seed % 4 < 3, in_place))
        _require_same(found, expected)
        for native in (True, False) if seed % 16 == 1 else ():
            executable = Executable(function, False, None, native=native)
            _require_same(_outcome(lambda: executable.on_device(arguments, {})), expected)


if __name__ == "__main__":
    faulthandler.enable()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        print(f"seed {seed}", end="\r", flush=True)
        try:
            compare(seed)
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {error!r:.150} in {where.name}, line {where.lineno}")
