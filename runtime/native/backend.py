"""The back end for a CPU: an XLA program in which loops and runs of small ops are kernels."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from zymase.ir import COUNTER, Function, Instruction, Op, TensorType, Value, Values, ops
from zymase.ir.analysis.updates import original
from zymase.ir.analysis.uses import last_uses
from zymase.ir.builder import Builder, Environment, build, inline
from zymase.runtime.backend import Backend, Lowered
from zymase.runtime.native import costs
from zymase.runtime.native.kernel import Kernel, ffi_target, wait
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


def is_one_kernel(function: Function) -> bool:
    types = [*function.parameter_types, *function.result_types]
    return all(map(costs.is_supported, types)) and not any(
        map(costs.stays_with_xla, function.instructions)
    )


def _as_kernel(
    instructions: Sequence[Instruction], wanted: Values, values: Environment, header: Value
) -> None:
    made = {y for each in instructions for y in each.results}
    read = (x for each in instructions for x in each.operands)
    inputs = [x for x in dict.fromkeys(read) if x not in made and x.constant is None]
    outline = Function(inputs, instructions, wanted)
    function = build(lambda *xs: inline(outline, xs), outline.parameter_types)
    numbers = {x: n for n, x in enumerate(function.parameters) if x.size > 1}
    owners = {
        numbers[x]: n for n, y in enumerate(function.results) if (x := original(y)) in numbers
    }
    kernel = Kernel(function, in_place={y: n for n, y in owners.items()})
    *results, status = KernelCall(kernel).emit(ops.constant(True), header, *values.read(inputs))
    if kernel.may_fail:
        details = [ops.row(status, n) for n in range(status.size)]
        _KernelCheck(BaseException, "", kernel).emit(details[0].eq(0), *details)
    values.bind(wanted, results)


def with_kernels(function: Function) -> Function:
    """Its new first parameters are the addresses of the kernels' headers.

    So the text of the program is the same in every process, and jax's persistent cache finds it.
    """
    last = last_uses([*(each.operands for each in function.instructions), function.results])
    with Builder() as builder:
        arguments, headers, end = builder.parameters(function.parameter_types), [], 0
        values = Environment(zip(function.parameters, arguments, strict=True))
        for is_for_xla, group in itertools.groupby(function.instructions, costs.stays_with_xla):
            run = list(group)
            end += len(run)
            if is_for_xla or not costs.is_worth_a_kernel(run):
                for op, operands, results, builder.location in run:
                    values.bind(results, op.emit(*values.read(operands)))
            else:
                headers.append(builder.parameter(COUNTER))
                wanted = [y for each in run for y in each.results if last.get(y, 0) >= end]
                _as_kernel(run, wanted, values, headers[-1])
        whole = builder.finish(values.read(function.results), function.name)
    return whole.taking([*headers, *arguments])


def _kernels(function: Function) -> list[Kernel]:
    return [each.op.kernel for each in function.instructions if isinstance(each.op, KernelCall)]


@dataclass(frozen=True)
class Native(Backend):
    name = "XLA"
    xla: XLA

    def prepare(self, function: Function) -> Function:
        return self.xla.prepare(with_kernels(function))

    def lower(self, function: Function) -> Lowered:
        run, constants = self.xla.lower(function)
        return Lowered(
            run, [*constants, *(np.array(x.header.ctypes.data) for x in _kernels(function))]
        )

    def options(self, function: Function) -> dict[str, object]:
        return self.xla.options(function)

    def explain(self, function: Function, error: Exception) -> Exception:
        return self.xla.explain(function, error)

    def waiter(self, function: Function) -> Callable[[Any], None] | None:
        kernels = [
            each.op.kernel for each in function.instructions if isinstance(each.op, KernelCall)
        ]
        return functools.partial(wait, kernels) if kernels else None
