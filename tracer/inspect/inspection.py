"""Looking at what a function compiles to."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, Literal, TypeAlias

from zymase.ir import Function, pipeline
from zymase.ir.printer import print_module
from zymase.ir.verify import verify
from zymase.runtime.executable import executable_for
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.inspect.graph import Graph
from zymase.tracer.inspect.listing import Listing
from zymase.tracer.inspect.steps import Steps
from zymase.tracer.jit.compiled import name_of, options_of, require_callable, showing_users_frames
from zymase.tracer.jit.invocation import evaluator
from zymase.tracer.program.program import Program, flatten_call, trace_call
from zymase.tracer.state.guesses import Occasion
from zymase.tracer.state.trace import within_compile
from zymase.tracer.user_code import located, refusal

Stage: TypeAlias = bool | Literal["before_enzyme"]

STAGES: dict[Stage, pipeline.Pipeline] = {
    False: pipeline.Pipeline(()),
    "before_enzyme": pipeline.BEFORE_ENZYME,
    True: pipeline.OPTIMIZED,
}


class Module:
    """A program at one stage of compilation. `str()` of it is MLIR; a notebook highlights it."""

    def __init__(self, main: Function, trace: Function | None = None) -> None:
        verify(main)
        self.main = main
        self._trace = trace or main

    def __str__(self) -> str:
        return print_module(self.main)

    __repr__ = __str__

    def listing(self, start: int | None = 0, stop: int | None = None) -> Listing:
        """These lines of the MLIR, with the source lines that they came from as comments."""
        return Listing(self.main, slice(start, stop))

    def graph(self, limit: int = 200) -> Graph:
        """The dataflow graph, of at most `limit` ops. Its `svg` is the text of an SVG file."""
        if not isinstance(limit, Integral) or limit < 1:
            raise located(ValueError(f"limit must be a positive integer, not {limit!r}"))
        return Graph(self.main, limit)

    def passes(self) -> Steps[Module]:
        """The way from the trace to the optimised program: a `Module` for each pass, with diffs."""
        return Steps(self._trace, pipeline.OPTIMIZED, lambda main: Module(main, self._trace))

    def _repr_html_(self) -> str:
        return Listing(self.main)._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython stores this text beside the HTML, so it too leaves out most of a long program."""
        printer.text(repr(Listing(self.main)))


def traced(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    has_data: bool = True,
    is_portable: bool = False,
) -> Program:
    """Without `has_data`, the contents of the arguments mean nothing."""
    if within_compile():
        raise refusal("a program cannot be inspected from inside a compiled function")
    occasion = Occasion(evaluator(options_of(fn)) if has_data else None, is_portable=is_portable)
    return trace_call(*flatten_call(fn, args, kwargs), name_of(fn), occasion=occasion)


@showing_users_frames
def code_hlo(
    fn: Callable[..., Any], /, *args: Any, optimize: Stage = True, **kwargs: Any
) -> Module:
    """The program for `fn(*args)`, which is not run.

    `optimize=False` gives the trace as recorded, `"before_enzyme"` that simplified and with
    sibling derivatives merged, and `True` the optimised program. The back end then adapts that
    to XLA and the device, and `code_xla` shows the outcome.
    """
    if not isinstance(optimize, bool | str) or optimize not in STAGES:
        raise located(ValueError(f"optimize must be one of {list(STAGES)}, not {optimize!r}"))
    return module_for(fn, args, kwargs, optimize)


@showing_users_frames
def module_for(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], stage: Stage
) -> Module:
    require_callable(fn, "code_hlo")
    trace = traced(fn, args, kwargs).function
    return Module(STAGES[stage](trace), trace)


@showing_users_frames
def code_xla(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """XLA's optimised HLO for `fn(*args)`, in which each of our kernels is a custom call."""
    require_callable(fn, "code_xla")
    program = traced(fn, args, kwargs)
    arrays = program.arrays(flatten_call(fn, args, kwargs)[1].leaves)
    shardings = [x.sharding if type(x) is ConcreteArray else None for x in arrays]
    optimize, backend, _, fast_math, native = options_of(fn)
    executable = executable_for(program.function, optimize, backend, fast_math, native)
    return executable.optimized_hlo(shardings)
