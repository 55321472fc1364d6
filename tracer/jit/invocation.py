"""Running a program on a call's arguments, with the results on the host or on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import Array, Op, TensorType, TraceError, ops, pipeline
from zymase.ir.builder import build
from zymase.ir.passes.trap_nans import trap_nans
from zymase.runtime import devices
from zymase.runtime.executable import callee_for, executable_for
from zymase.runtime.stages import Stopwatch
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.equations import rules
from zymase.tracer.jit.generalizing import GeneralCall, NotGeneral, padded
from zymase.tracer.objects.generators import reserved, set_words, words_of
from zymase.tracer.private.cpython import with_stack_room
from zymase.tracer.program.program import Program
from zymase.tracer.state.guesses import Evaluator, Missed
from zymase.tracer.state.log import Log
from zymase.tracer.user_code import located


class Options(NamedTuple):
    optimize: bool = True
    backend: str | None = None
    debug_nans: bool = False
    fast_math: bool = False
    native: bool = True


DEFAULTS = Options()
rules.COMPILER.append(callee_for)
_INEXACT = (ArithmeticError, TraceError)
"""What a general program may raise where Python's integers would go on."""


def evaluator(options: Options) -> Evaluator:
    """Runs one op as the program would, for a trace that needs its results."""

    def run(op: Op, arrays: Sequence[Array]) -> Sequence[Array]:
        function = build(op.emit, [TensorType(x.shape, x.dtype) for x in arrays])
        optimize, backend, _, fast_math, native = options
        return executable_for(function, optimize, backend, fast_math, native)(arrays)

    return run


class Invocation:
    @with_stack_room
    def __init__(
        self,
        program: Program,
        leaves: list[Any],
        options: Options,
        watch: Stopwatch,
        general: GeneralCall | None = None,
    ) -> None:
        self.program, self._watch = program, watch
        self._padded = general.shapes if general else {}
        checks = (
            (x.op for x in program.function.walk() if isinstance(x.op, ops.Check))
            if general
            else ()
        )
        self._may_be_inexact = any(issubclass(x.error, _INEXACT) for x in checks)
        with watch.stage("passes", f"optimising {len(program.function.instructions):,} ops"):
            function = program.function
            if options.debug_nans:
                passes = pipeline.OPTIMIZED if options.optimize else pipeline.MINIMAL
                function = trap_nans(passes(function))
            self._executable = executable_for(
                function, options.optimize, options.backend, options.fast_math, options.native
            )
        arrays = program.arrays(leaves)
        self._on_device = any(type(x) is ConcreteArray for x in arrays)
        self._is_swapped = any(type(x) is np.ndarray and not x.dtype.isnative for x in arrays)
        self._is_idle = not program.function.results and not program.function.has_effects
        self._writes = tuple(program.outcome.writes)
        self.has_run = False
        self.shortcut: Callable[..., Any] | None = None

    @property
    def direct(self) -> Callable[..., Any] | None:
        """What runs the program, if that is all there is to do. See `Executable.direct`."""
        special = self._on_device or self._is_swapped or self._is_idle
        plain = self.program.is_plain and all(
            type(x.fetch()) is np.ndarray for x in self.program.captured
        )
        special = (
            special
            or self._may_be_inexact
            or (self.program.channel.is_used and bool(self.program.guesses))
        )
        return self._executable.direct if plain and not special else None

    def sender(self) -> Callable[[Any], Any] | None:
        return self._executable.sender()

    def run(self, leaves: list[Any], nodes: list[Any], log: Log | None = None) -> Any:
        """`log` has what earlier runs of this call, and its tracing, have done."""
        program = self.program
        may_repeat = program.guesses or self._may_be_inexact
        is_logged = program.channel.is_used and (may_repeat or (log and not log.is_empty))
        try:
            if not is_logged:
                return self._run(leaves, nodes)
            with program.channel.using(log := log or Log()):
                return self._run(leaves, nodes)
        except Missed as missed:
            missed.log = log
            raise
        except _INEXACT:
            if not self._may_be_inexact:
                raise
            raise NotGeneral(log) from None

    def _run(self, leaves: list[Any], nodes: list[Any]) -> Any:
        inputs = self.program.inputs(leaves)
        if not self.program.generators:
            outputs = self._execute(inputs)
        else:
            sources = {n: inputs[n] for n in self.program.generators}
            with reserved(sources.values()):
                fed = [words_of(x) if n in sources else x for n, x in enumerate(inputs)]
                outputs = self._execute(fed)
                for number in sources.keys() & dict(self._writes):
                    set_words(sources[number], fed[number])
        self.has_run = True
        return self.program.outcome.deliver(outputs, inputs, nodes)

    def _execute(self, inputs: list[Any]) -> list[Any]:
        """Run the program, and write to its inputs."""
        fed = inputs
        for number, _ in self._writes:
            x = inputs[number]
            if not (x.flags.writeable if isinstance(x, np.ndarray) else type(x) is ConcreteArray):
                name = self.program.function.name
                raise located(ValueError(f"{name} writes to an array that is read-only"))
        if self._is_swapped:  # Compiled code reads only the native byte order.
            fed = [x.astype(x.dtype.newbyteorder("=")) if type(x) is np.ndarray else x for x in fed]
        if self._padded:
            fed = [
                padded(x, self._padded[n]) if n in self._padded else x for n, x in enumerate(fed)
            ]
        if self._on_device:
            outputs = self._run_on_device(inputs, fed)
        else:
            outputs = [] if self._is_idle else self._executable(fed, self._watch, self._writes)
            for number, index in self._writes:
                if number in self._padded:
                    inputs[number][...] = outputs[index][tuple(map(slice, inputs[number].shape))]
                elif outputs[index] is not inputs[number]:
                    inputs[number][...] = outputs[index]
        return outputs

    def _run_on_device(self, inputs: Sequence[Any], fed: Sequence[Any]) -> list[Any]:
        if self._is_idle:
            return []
        # The program may still be reading after the call, when the caller is free to write.
        held = (x.copy() if isinstance(x, np.ndarray) else x for x in fed)
        buffers = [x.buffer if type(x) is ConcreteArray else x for x in held]
        replaces = {index: n for n, index in self._writes if type(inputs[n]) is ConcreteArray}
        results = self._executable.on_device(buffers, replaces, self._watch)
        for number, index in self._writes:
            if index in replaces:
                inputs[number].buffer = results[index]
            else:
                inputs[number][...] = devices.download(results[index])
        return list(map(ConcreteArray, results))
