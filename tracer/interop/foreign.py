"""StableHLO and jax, in both directions."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zymase.ir import Function, Instruction, TensorType, Value, Values, ops, pipeline
from zymase.ir.builder import build, inline, replay
from zymase.ir.ops.random import Draw
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.constants import from_constant, is_weak, supported
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.arrays.lending import arrays_reached
from zymase.tracer.callees.parts import Definition, differentiated_later
from zymase.tracer.inspect.inspection import Module, traced
from zymase.tracer.jit.cache import MAX_SIGNATURES, Cache
from zymase.tracer.jit.compiled import entry_point, name_of, require_callable, showing_users_frames
from zymase.tracer.objects import tree
from zymase.tracer.objects.tree import mapped
from zymase.tracer.objects.wrappers import recorded
from zymase.tracer.python import calls
from zymase.tracer.python.control.emission import current_policy
from zymase.tracer.state.trace import Region, current_trace
from zymase.tracer.user_code import located, refusal

# What reads and writes MLIR is imported on first use, to keep `import zymase` quick.


def _traced_call(function: Function, operands: Values) -> list[TracedArray]:
    if (policy := current_policy.get()) is not None:
        function = _with_policy(function, policy)
    return [
        TracedArray(y, Kind.ARRAY if y.ndim else Kind.SCALAR) for y in inline(function, operands)
    ]


def _with_policy(function: Function, policy: ops.Policy) -> Function:
    """`checkpointing` covers the imported loops that have no policy of their own."""

    def visit(instruction: Instruction, operands: list[Value]) -> Values:
        op = instruction.op.with_regions(*(_with_policy(x, policy) for x in instruction.op.regions))
        if isinstance(op, ops.Loop) and op.policy is None:
            op = dataclasses.replace(op, policy=policy)
        return op.emit(*operands)

    return replay(function, visit)


@showing_users_frames
@recorded
def from_stablehlo(
    module: str | bytes | os.PathLike[str] | Module, /, *, conventions: str = "zymase"
) -> Any:
    """`@main` of an MLIR module, as a function that can be compiled, differentiated and mapped.

    `module` is text, portable bytecode, a `pathlib.Path`, or what `code_hlo` returns. The function
    takes one array for each parameter, and gives one array, or a tuple if there are several.
    With `conventions="enzyme"`, derivatives at ties, and of `abs` and `sqrt` at 0, are Enzyme's.
    """
    from zymase.runtime.mlir.conventions import CONVENTIONS, with_conventions
    from zymase.runtime.mlir.reader import read_main

    if conventions not in CONVENTIONS:
        raise located(ValueError(f"conventions must be one of {CONVENTIONS}, not {conventions!r}"))
    if isinstance(module, Module):
        function = module.main
    elif isinstance(module, os.PathLike):
        function = read_main(Path(module).read_bytes(), os.fspath(module))
    elif not isinstance(module, str | bytes):
        raise located(TypeError(f"from_stablehlo takes MLIR text, not {type(module).__name__}"))
    elif isinstance(module, str) and "{" not in module and module.endswith((".mlir", ".mlirbc")):
        raise located(ValueError(f"this is a file's name, not MLIR. Pass Path({module!r})"))
    else:
        function = read_main(module)
    function = with_conventions(function, conventions)

    def main(*args: Any) -> Any:
        if len(args) != len(function.parameters):
            takes = ", ".join(map(str, function.parameter_types))
            raise TypeError(f"@{function.name} takes ({takes}), but got {len(args)} arguments")
        operands = map(_operand, range(len(args)), args, function.parameter_types)
        results = tuple(_traced_call(function, list(operands)))
        return results[0] if len(results) == 1 else results

    main.__name__ = main.__qualname__ = function.name
    return entry_point(Cache(function.name), main, main)


def _operand(number: int, x: Any, wanted: TensorType) -> Value:
    """A Python number takes the parameter's dtype, and an array is widened but never narrowed."""
    array = conversion.asarray(x)
    problem = f"argument {number} must be a {wanted}, but it is a {array.value.type}"
    if array.shape != wanted.shape:
        raise ValueError(problem)
    kinds = array.dtype.kind + wanted.dtype.kind
    is_number = array.kind is Kind.WEAK and (
        kinds in ("iu", "fV", "iV") or np.can_cast(array.dtype, wanted.dtype, "same_kind")
    )
    if not is_number and not np.can_cast(array.dtype, wanted.dtype):
        raise TypeError(f"{problem}. Convert it with `.astype(np.{wanted.dtype})`")
    return conversion.value_of(array, wanted.dtype)


@recorded
def from_jax(fn: Callable[..., Any]) -> Any:
    """A jax function as one that can be compiled, differentiated and mapped by zymase.

    Arrays and floats among the arguments are traced, and all else is static. `fn` is traced
    again when a global, a closure variable or an attribute that it names has changed.
    """
    from zymase.runtime.jax.importing import import_call

    require_callable(fn, "from_jax")
    definition = Definition(function=fn)

    def imported(*args: Any, **kwargs: Any) -> Any:
        arrays_reached(
            current_trace().guards, name_of(fn), definition.get("function"), args, kwargs
        )
        leaves, rebuild, _ = _split((args, kwargs))
        arrays = [conversion.asarray(leaf) for leaf in leaves]
        examples = [(x.type, x.kind is Kind.WEAK) for x in arrays]

        def flat(*xs: Any) -> Any:
            positional, named = rebuild(xs)
            return fn(*positional, **named)

        with Region.suspended():  # A function that was defined while tracing has hooks.
            function, pack = import_call(flat, examples, name_of(fn))
        pairs = zip(arrays, function.parameters, strict=True)
        return pack(_traced_call(function, [ops.convert(x.value, p.dtype) for x, p in pairs]))

    return entry_point(Cache(name_of(fn)), imported, fn)


def _split(x: Any) -> tuple[list[Any], Callable[..., Any], Hashable]:
    """The arrays of a jax pytree, a function that puts others in their place, and all the rest.

    An object that jax does not look into is walked as an argument of `compile` is.
    """
    from zymase.runtime.jax.importing import flatten_pytree, unflatten_pytree

    parts, outline = flatten_pytree(x)
    walked = [tree.flatten(part) for part in parts]

    def rebuild(arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        filled = [tree.rebuild(part, [next(given) for _ in leaves]) for part, leaves in walked]
        return unflatten_pytree(outline, filled)

    static = outline, *(structure for structure, _ in walked)
    return [leaf for _, leaves in walked for leaf in leaves], rebuild, static


class _Pure:
    """A trace of `body(*arrays)`, which gives values. It changes nothing that outlives a call.

    Each input is a type, and the kind of array or number that it stands for.
    """

    def __init__(
        self,
        body: Callable[..., list[Value]],
        inputs: Sequence[tuple[TensorType, Kind]],
        name: str,
        examples: Sequence[Any] | None = None,
    ) -> None:
        counts = []

        def flat(*arrays: TracedArray) -> list[TracedArray]:
            pairs = zip(arrays, inputs, strict=True)
            results = body(*(TracedArray(x.value, kind) for x, (_, kind) in pairs))
            counts.append(len(results))
            return [TracedArray(y) for y in results]

        flat.__name__ = name
        self._examples = (
            [np.empty(*type) for type, _ in inputs]
            if examples is None
            else [np.array(x, order="C") for x in examples]
        )
        self._program = traced(flat, tuple(self._examples), {}, examples is not None, True)
        self.function = self._program.function
        if self.function.contains(Draw):
            raise refusal(
                f"{name} draws random numbers, which outside zymase would be the same on "
                "every call. Pass them as an argument"
            )
        if len(self.function.results) > counts[-1]:
            raise refusal(
                f"{name} writes to an array that it was not passed, which cannot be done outside "
                "zymase. Pass that array as an argument, and return its new contents"
            )

    @property
    def is_current(self) -> bool:
        return self._program.serves(self._examples, [])

    def captured(self) -> list[Any]:
        """The arrays that the function reads from outside. It takes them after its arguments."""
        return self._program.inputs(self._examples)[len(self._examples) :]


def _input(x: Any) -> tuple[TensorType, Kind]:
    weak = is_weak(x) or (getattr(x, "weak_type", False) and not np.ndim(x))
    type = TensorType(np.shape(x), supported(getattr(x, "dtype", x.__class__)))
    return type, Kind.WEAK if weak else Kind.SCALAR if isinstance(x, np.generic) else Kind.ARRAY


def _values(x: Any) -> list[Value]:
    """Each array and number in `x`, as often as it occurs."""
    structure, leaves = tree.flatten(x)
    parts = (part for _, part in tree.paths(structure))
    return [
        conversion.value_of(part.value if isinstance(part, tree.Atom) else leaves[part])
        for part in parts
        if isinstance(part, int) or (isinstance(part, tree.Atom) and part.is_integer)
    ]


def _apart(x: Any) -> Any:
    """An array that is taken for no other, and for no view of another."""
    return np.array(x) if type(x) is np.ndarray or isinstance(x, ConcreteArray) else x


@showing_users_frames
def to_stablehlo(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The program for `fn(*args)`, as StableHLO text that runs without zymase.

    `@main` takes the arrays and floats among the arguments. It gives the arrays and numbers that
    `fn` returns, and then the new contents of those arguments that `fn` changes.
    """
    from zymase.runtime.mlir.export import portable_text

    require_callable(fn, "to_stablehlo")
    structure, leaves = tree.flatten(mapped(_apart, (args, kwargs)))

    def body(*arrays: TracedArray) -> list[Value]:
        positional, named = given = tree.rebuild(structure, arrays)
        shape, before = tree.flatten(given)[0], [x.value for x in arrays]
        results = _values(calls.call(fn, *positional, **named))
        changed_shape, after = tree.flatten(given)
        if changed_shape != shape:
            raise refusal(
                f"{name_of(fn)} changes more than the arrays of its arguments. Return the rest"
            )
        finals = zip(map(conversion.value_of, after), before, strict=True)
        return [*results, *(new for new, old in finals if new is not old)]

    pure = _Pure(body, [_input(leaf) for leaf in leaves], name_of(fn), leaves)
    constants = [from_constant(data).value for data in pure.captured()]
    types = pure.function.parameter_types[: len(leaves)]
    function = build(lambda *xs: inline(pure.function, [*xs, *constants]), types)
    return portable_text({"main": pipeline.OPTIMIZED(function)})


def to_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A NumPy function as one that jax can call, `jit`, differentiate and `vmap`.

    It gets copies of its arguments, so its writes to them do not reach the caller.
    """
    from zymase.runtime.jax import exporting as jax_export

    require_callable(fn, "to_jax")
    traces: dict[Hashable, tuple[_Pure, tree.Structure]] = {}

    def trace(rebuild: Callable[..., Any], inputs: Any) -> tuple[_Pure, tree.Structure]:
        structures = []

        def body(*arrays: TracedArray) -> list[Value]:
            positional, named = rebuild(arrays)
            with differentiated_later():
                structure, leaves = tree.flatten(calls.call(fn, *positional, **named))
            structures.append(structure)
            return [conversion.value_of(leaf) for leaf in leaves]

        return _Pure(body, inputs, name_of(fn)), structures[-1]

    @functools.wraps(fn, updated=())
    @showing_users_frames
    def exported(*args: Any, **kwargs: Any) -> Any:
        leaves, rebuild, static = _split((args, kwargs))
        inputs = tuple(map(_input, leaves))
        found = traces.pop((static, inputs), None)
        if found is None or not found[0].is_current:
            found = trace(rebuild, inputs)
        traces[static, inputs] = pure, structure = found
        if len(traces) > MAX_SIGNATURES:
            traces.pop(next(iter(traces)), None)
        return tree.rebuild(structure, jax_export.call(pure.function, [*leaves, *pure.captured()]))

    return exported
