"""The XLA back end, and the order of its passes."""

from __future__ import annotations

from dataclasses import dataclass

import jax

from zymase.ir import Function, ZymaseError, types_of
from zymase.ir.builder import build
from zymase.ir.pipeline import Pipeline
from zymase.ir.source_lines import at_line
from zymase.ir.verify import checked
from zymase.runtime.backend import Backend, Lowered
from zymase.runtime.devices import Device, wholly_on
from zymase.runtime.tiling.blocks import in_blocks
from zymase.runtime.xla import lowering, rounding
from zymase.runtime.xla.branches import write_in_first_arms
from zymase.runtime.xla.calls import with_single_call_sites
from zymase.runtime.xla.cpu import tuning
from zymase.runtime.xla.nans import LOSES_NAN, keep_nans
from zymase.runtime.xla.quotients import keep_quotients_exact
from zymase.runtime.xla.rounding import expand_ordered_sums, round_as_written
from zymase.runtime.xla.swaps import unroll_swaps


@dataclass(frozen=True)
class XLA(Backend):
    name = "XLA"
    device: Device | None = None
    """None if it is not known where the program will run."""
    optimize: bool = True
    """If false, `prepare` runs only the passes that keep values right."""
    exact: bool = False
    """Whether to round as NumPy does. That takes our options, which an export cannot carry."""

    @property
    def _is_cpu(self) -> bool:
        return self.device is not None and self.device.platform == "cpu"

    def prepare(self, function: Function) -> Function:
        passes = [] if self.exact else [keep_quotients_exact]
        if self.optimize:
            passes += [
                write_in_first_arms,
                *[in_blocks] * (self._is_cpu and jax.device_count("cpu") == 1),  # Not if sharded.
                unroll_swaps,
            ]
        passes += [keep_nans] * (self.device is None or (self._is_cpu and LOSES_NAN))
        passes += [expand_ordered_sums, *[round_as_written] * self.exact]
        return Pipeline(tuple(passes))(function)

    def lower(self, function: Function) -> Lowered:
        return lowering.lower_function(checked(with_single_call_sites(function)))

    def options(self, function: Function) -> dict[str, object]:
        tuned = tuning.compiler_options(function, self.device) if self._is_cpu else {}
        return {**tuned, **(rounding.OPTIONS if self.exact else {})}

    def explain(self, function: Function, error: Exception) -> Exception:
        """Finds the op that the device lacks, by compiling each kind of op alone."""
        kinds = {(x.op, types_of(x.operands)): x for x in function.walk() if not x.op.regions}
        platform = self.device.platform if self.device else "this device"
        advice = "Use `zymase.callback`, or another dtype"
        advice += "" if self._is_cpu else ', or compile with `backend="cpu"`'
        for (op, types), instruction in kinds.items():
            if not (op.trivial or op.is_ordered or self._compiles(build(op.emit, types))):
                problem = f"XLA has no {op.name} of ({', '.join(map(str, types))}) on {platform}"
                return ZymaseError(at_line(f"{problem}. {advice}", instruction.location))
        return ZymaseError(f"XLA could not compile {function.name} for {platform}: {error}")

    def _compiles(self, function: Function) -> bool:
        place = self.device and wholly_on(self.device)
        inputs = (jax.ShapeDtypeStruct(*type, sharding=place) for type in function.parameter_types)
        try:
            jax.jit(self.lower(function).run).lower(*inputs).compile()
        except (NotImplementedError, jax.errors.JaxRuntimeError):
            return False
        return True
