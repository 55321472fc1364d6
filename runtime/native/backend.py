"""The back end for a CPU: an XLA program in which loops and runs of small ops are kernels."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from zymase.ir import COUNTER, Array, Function, Instruction, Op, TensorType, Value, Values, ops
from zymase.ir.analysis.updates import original
from zymase.ir.analysis.uses import last_uses
from zymase.ir.builder import Builder, Environment, build, current_builder, inline
from zymase.runtime.backend import Backend, Lowered
from zymase.runtime.native import costs, lowering
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.kernel import HeaderAddress, Kernel, ffi_target, wait
from zymase.runtime.native.support.writer import FUEL
from zymase.runtime.xla.backend import XLA
from zymase.runtime.xla.primitives.basic import lower


class KernelCall(Op):
    """Takes `(condition, header, *arguments)`, and gives `(*results, status)`."""

    name = "zymase.kernel"
    cheap = False
    kernel: Kernel

    @property
    def has_effects(self) -> bool:
        """So it is skipped once a check has failed, and no pass drops it."""
        return True

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def evaluable(self) -> bool:
        return False

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return *self.kernel.result_types, TensorType((self.kernel.status_length,), np.dtype(float))


class _KernelCheck(ops.Check):
    """Its details are a kernel's status."""

    name = "zymase.kernel_check"
    kernel: Kernel

    def exception(self, details: Sequence[Any]) -> BaseException:
        return self.kernel.failures.exception(np.array(details))


@lower.register
def _custom_call(op: KernelCall, *operands: Any) -> list[Any]:
    kernel = op.kernel
    *results, status = op.result_types()
    types = [*results, TensorType((kernel.scratch_bytes,), np.dtype(np.uint8)), status]
    call = jax.ffi.ffi_call(
        ffi_target("custom_call"),
        [jax.ShapeDtypeStruct(*type) for type in types],
        input_output_aliases={2 + n: y for y, n in kernel.in_place.items()},
    )
    *values, _, failure = call(*operands)
    return [*values, failure]


class _Poll(ops.Effect):
    """Looks for Ctrl-C, once this much work has added up to enough."""

    name = "zymase.poll"
    work: int

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return ()

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
        """Never."""


@lowering.lower.register
def _poll(op: _Poll, frame: Frame, operands: Values, results: Values) -> lowering.Tensors:
    frame.unit.charge(op.work)
    frame.unit.poll()
    return ()


class _Partition:
    """Rebuilds a function with kernels in it.

    The address of each one's header is a new parameter, so that the program is the same in every
    process, and jax's persistent cache finds it.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.headers: dict[Kernel, Value] = {}
        self.functions: list[Function] = []

    def region(self, function: Function, arguments: Values) -> list[Value]:
        last = last_uses([*(each.operands for each in function.instructions), function.results])
        values, end = Environment(zip(function.parameters, arguments, strict=True)), 0
        for is_for_xla, group in itertools.groupby(function.instructions, costs.stays_with_xla):
            run = list(group)
            end += len(run)
            if is_for_xla or not costs.is_worth_a_kernel(run):
                for op, operands, results, current_builder().location in run:
                    values.bind(results, self._for_xla(op, values.read(operands)))
            else:
                wanted = [y for each in run for y in each.results if last.get(y, 0) >= end]
                values.bind(wanted, self._kernel(run, wanted, values))
        return values.read(function.results)

    def _for_xla(self, op: Op, operands: Values) -> Values:
        if isinstance(op, ops.If):
            return ops.branch(
                operands[0],
                *(functools.partial(self.region, arm, operands[1:]) for arm in op.regions),
            )
        if isinstance(op, ops.Call) and op.callee.contains(ops.Loop):
            return self.region(op.callee, operands)
        if not isinstance(op, ops.Loop):
            return op.emit(*operands)
        work, trips = costs.xla_work(op.body), op.bound if isinstance(op, ops.For) else None

        def step(*state: Value) -> Values:
            if trips is None or trips * work > 8 * FUEL:
                self._kernel([Instruction(_Poll(work), (), (), None)], [], Environment())
            return self.region(op.body, [*state, *operands[op.state.stop :]])

        return ops.loop_like(op, operands, step, operands[op.state])

    def _kernel(self, run: Sequence[Instruction], wanted: Values, values: Environment) -> Values:
        made, read = (
            {y for each in run for y in each.results},
            (x for each in run for x in each.operands),
        )
        inputs = [x for x in dict.fromkeys(read) if x not in made and x.constant is None]
        outline = Function(inputs, run, wanted)
        function = build(lambda *xs: inline(outline, xs), outline.parameter_types)
        numbers = {x: n for n, x in enumerate(function.parameters) if x.size > 1}
        owners = {
            numbers[x]: n for n, y in enumerate(function.results) if (x := original(y)) in numbers
        }
        kernel = Kernel(function, in_place={y: n for n, y in owners.items()})
        self.functions.append(function)
        header = self.headers[kernel] = self._builder.parameter(COUNTER)
        *results, status = KernelCall(kernel).emit(ops.constant(True), header, *values.read(inputs))
        if kernel.may_fail:
            details = [ops.row(status, n) for n in range(status.size)]
            _KernelCheck(BaseException, "", kernel).emit(details[0].eq(0), *details)
        return results


class Native(Backend):
    """For one program, whose kernels it keeps."""

    name = "XLA"

    def __init__(self, xla: XLA) -> None:
        self._xla, self._kernels = xla, list[Kernel]()
        self.functions: list[Function] = []
        """Those that `prepare` has made kernels of."""

    def prepare(self, function: Function) -> Function:
        with Builder() as builder:
            arguments, partition = builder.parameters(function.parameter_types), _Partition(builder)
            whole = builder.finish(partition.region(function, arguments), function.name)
        self._kernels, self.functions = list(partition.headers), partition.functions
        return self._xla.prepare(whole.taking([*partition.headers.values(), *arguments]))

    def lower(self, function: Function) -> Lowered:
        run, constants = self._xla.lower(function)
        return Lowered(run, [*constants, *map(HeaderAddress, self._kernels)])

    def options(self, function: Function) -> dict[str, object]:
        return self._xla.options(function)

    def explain(self, function: Function, error: Exception) -> Exception:
        return self._xla.explain(function, error)

    def waiter(self) -> Callable[[list[Any]], None] | None:
        return functools.partial(wait, self._kernels) if self._kernels else None
