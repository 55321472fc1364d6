"""`explain`: gathering what the tracer, the passes and the back end made of each line."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from zymase.ir import Function, Location, ops
from zymase.ir.ops.host import Callback
from zymase.ir.ops.routine import Routine
from zymase.ir.remarks import Remark, in_bytes, listening
from zymase.runtime import profiling
from zymase.runtime.executable import Executable
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.inspect.inspection import traced
from zymase.tracer.inspect.report import Report
from zymase.tracer.jit.compiled import name_of, options_of, require_callable, showing_users_frames
from zymase.tracer.jit.recompiles import Call
from zymase.tracer.objects.generators import words_of
from zymase.tracer.program.program import Program, flatten_call

_WORTH_A_REMARK = 1 << 16
"""The bytes from which a copy of an argument is mentioned."""


@showing_users_frames
def explain(fn: Callable[..., Any], /, *args: Any, profile: bool = False, **kwargs: Any) -> Report:
    """The source of `fn`, with what becomes of each line when `fn(*args)` is compiled.

    With `profile=True` the program is run, and each line's share of the time is added. The
    arguments are not changed.
    """
    return report_for(fn, args, kwargs, profile)


@showing_users_frames
def report_for(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], profile: bool) -> Report:
    require_callable(fn, "explain")
    optimize, backend, _, fast_math, native = options_of(fn)
    structure, flat = flatten_call(fn, args, kwargs)
    with listening() as heard:
        program = traced(fn, args, kwargs)
        make = functools.partial(
            Executable, program.function, optimize, backend, fast_math, native, is_stored=False
        )
        kernels = (executable := make()).kernels()
    home, names = _definition(fn), Call(structure, flat.leaves, fn).leaf_names
    remarks = [x for x in heard.values() if x.topic != "loop" or x.text]
    remarks += _loops([x.location for x in heard.values() if not x.text], executable, kernels)
    remarks += _calls_of_python(executable.optimized)
    hosted = {x.location for x in remarks if x.topic == "host"}
    remarks = [x for x in remarks if x.topic != "guard" or x.location not in hosted]
    if home:
        remarks += _copies(program, flat.leaves, names, executable.is_direct, home)
    measured = None
    if profile:
        inputs = list(map(_on_host, program.inputs(flat.leaves)))
        for n in program.generators:
            inputs[n] = words_of(copy.deepcopy(inputs[n]))
        is_quiet = not program.function.contains(ops.Notify | Callback)
        measured = profiling.profile(make, inputs, is_quiet)
    lines = {x.location for x in program.function.walk() if x.location} | (
        {home} if home else set()
    )
    route = "one kernel" if executable.is_direct else "an XLA program"
    route += f" that calls {len(kernels)} kernel(s)" * (bool(kernels) and not executable.is_direct)
    return Report(f"{name_of(fn)} is {route}", lines, remarks, measured)


def _on_host(x: Any) -> Any:
    return np.array(x) if isinstance(x, ConcreteArray) else x


def _definition(fn: Any) -> Location | None:
    while (inner := getattr(inspect.unwrap(fn), "func", None)) is not None:
        fn = inner
    code = getattr(inspect.unwrap(fn), "__code__", None)
    code = code or getattr(inspect.unwrap(fn).__call__, "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno)


def _loop_lines(function: Function) -> set[Location | None]:
    return {x.location for x in function.walk() if isinstance(x.op, ops.Loop)}


def _loops(rolled: list[Location], whole: Executable, kernels: list[Function]) -> Iterator[Remark]:
    kept, native = _loop_lines(whole.optimized), set().union(*map(_loop_lines, kernels))
    for location in rolled:
        if location in native:
            yield Remark(location, "loop", "loop made a kernel")
        elif location in kept:
            advice = "Each op of each trip is dispatched by itself, so work on large arrays"
            yield Remark(location, "loop", "loop kept, and run by XLA", advice)
        else:
            yield Remark(location, "loop", "loop vectorised: no trips are left to run")


def _calls_of_python(function: Function) -> Iterator[Remark]:
    for op, _, _, location in function.walk():
        if location and isinstance(op, Callback):
            advice = "Keep it out of hot loops, or write it in NumPy to have it compiled"
            yield Remark(location, "host", "call run on the host, in Python", advice)
        elif location and isinstance(op, Routine):
            yield Remark(location, "host", "SciPy's own routine runs on the host")
        elif location and isinstance(op, ops.Notify):
            yield Remark(location, "output", "output or a warning from here runs on the host")


def _copies(
    program: Program, leaves: list[Any], names: dict[int, str], is_direct: bool, home: Location
) -> Iterator[Remark]:
    written = dict(program.outcome.writes)
    may_stop = not is_direct or program.function.has_effects or program.function.contains(ops.Loop)
    for n, x in enumerate(leaves):
        if not isinstance(x, np.ndarray):
            continue
        name = names.get(n, "").replace("the function.__self__", "self")
        text = f"argument `{name}` ({in_bytes(x.nbytes)}) is copied"
        if n in written and may_stop:
            why = "since it is written, and a call that stops early must leave it as it was"
            yield Remark(home, "copy", f"{text}, {why}", "Do more work in each call")
        elif not x.dtype.isnative:
            yield Remark(home, "copy", f"{text} to swap its bytes", "Convert it once, by `astype`")
        elif x.nbytes >= _WORTH_A_REMARK and not is_direct:
            if not x.flags.c_contiguous or x.ctypes.data % 64:
                advice = "If it does not change, pass `zymase.to_device` of it"
                yield Remark(home, "copy", f"{text} into XLA's layout", advice)
