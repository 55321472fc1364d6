"""Derivatives and batching as ops, with the operand and result layout of Enzyme-MLIR."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from zymase.ir import Array, Function, Shape, TensorType, Value, Values
from zymase.ir.ops.base import SingleOp
from zymase.ir.ops.control import RegionOp
from zymase.ir.syntax import Signature


class Activity(enum.Enum):
    ACTIVE = "enzyme_active"
    ACTIVE_NO_NEED = "enzyme_activenoneed"
    DUP = "enzyme_dup"
    DUP_NO_NEED = "enzyme_dupnoneed"
    CONST = "enzyme_const"
    CONST_NO_NEED = "enzyme_constnoneed"

    @property
    def keeps_primal(self) -> bool:
        return not self.value.endswith("noneed")


class Slot(NamedTuple):
    """One operand or result of a derivative op."""

    position: int
    """Which parameter or result of the callee it belongs to."""
    is_shadow: bool
    """A tangent, seed or gradient rather than a primal."""


_DUPS = frozenset({Activity.DUP, Activity.DUP_NO_NEED})
_ACTIVES = frozenset({Activity.ACTIVE, Activity.ACTIVE_NO_NEED})


class EnzymeOp(RegionOp):
    callee: Function

    @property
    def evaluable(self) -> bool:
        return False


class Derivative(EnzymeOp):
    """A `width` above one is a leading axis on every shadow."""

    valid_arguments: ClassVar[frozenset[Activity]]
    valid_returns: ClassVar[frozenset[Activity]]
    activity: tuple[Activity, ...]
    ret_activity: tuple[Activity, ...]
    width: int = 1
    strong_zero: bool = False
    any_mode: bool = False
    """The user named no mode, so the passes may choose the other one."""

    @property
    def operand_slots(self) -> list[Slot]:
        raise NotImplementedError

    @property
    def result_slots(self) -> list[Slot]:
        raise NotImplementedError

    def shadowed(self) -> tuple[tuple[TensorType, ...], tuple[TensorType, ...]]:
        """The types that the positions of operand shadows, and of result shadows, refer to."""
        raise NotImplementedError

    def _types(
        self, slots: list[Slot], primals: Sequence[TensorType], shadows: Sequence[TensorType]
    ) -> tuple[TensorType, ...]:
        self.require(
            all(shadows[n].inexact for n, is_shadow in slots if is_shadow),
            "only floating-point and complex tensors can be active",
        )
        wide = [x.stacked(self.width) if self.width > 1 else x for x in shadows]
        return tuple((wide if is_shadow else primals)[n] for n, is_shadow in slots)

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        takes, gives = self.callee.parameter_types, self.callee.result_types
        self.require(self.width >= 1, f"the width must be at least 1, not {self.width}")
        for name, given, count, valid in (
            ("activity", self.activity, len(takes), self.valid_arguments),
            ("ret_activity", self.ret_activity, len(gives), self.valid_returns),
        ):
            needs = f"@{self.callee.name} needs {count}"
            self.require(len(given) == count, f"{name} has {len(given)} entries, but {needs}")
            for activity in given:
                self.require(activity in valid, f"{activity.value} is not valid in {name}")
        operand_shadows, result_shadows = self.shadowed()
        expected = self._types(self.operand_slots, takes, operand_shadows)
        self.require(
            len(types) == len(expected), f"takes {len(expected)} operands, not {len(types)}"
        )
        for n, (got, wanted) in enumerate(zip(types, expected, strict=True)):
            self.require(got == wanted, f"operand {n} is {got}, but must be {wanted}")
        return self._types(self.result_slots, gives, result_shadows)

    def split_operands(self, operands: Values) -> tuple[list[Value], list[Value]]:
        """The primals and the shadows, each in order."""
        pairs = list(zip(self.operand_slots, operands, strict=True))
        return (
            [value for slot, value in pairs if not slot.is_shadow],
            [value for slot, value in pairs if slot.is_shadow],
        )

    def apply(self, primals: Values, shadows: Values) -> dict[Slot, Value]:
        """Emit the op on operands given as `split_operands` returns them."""
        sources = iter(primals), iter(shadows)
        results = self.emit(*(next(sources[slot.is_shadow]) for slot in self.operand_slots))
        return dict(zip(self.result_slots, results, strict=True))


class ForwardDiff(Derivative):
    """Each tangent follows its primal, among the operands and among the results."""

    name = "enzyme.fwddiff"
    valid_arguments = _DUPS | {Activity.CONST}
    valid_returns = _DUPS | {Activity.CONST, Activity.CONST_NO_NEED}

    @property
    def operand_slots(self) -> list[Slot]:
        return [
            Slot(n, is_shadow)
            for n, activity in enumerate(self.activity)
            for is_shadow in (False, True)
            if not is_shadow or activity in _DUPS
        ]

    @property
    def result_slots(self) -> list[Slot]:
        return [
            Slot(n, is_shadow)
            for n, activity in enumerate(self.ret_activity)
            for is_shadow in (False, True)
            if (activity in _DUPS if is_shadow else activity.keeps_primal)
        ]

    def shadowed(self) -> tuple[tuple[TensorType, ...], tuple[TensorType, ...]]:
        return self.callee.parameter_types, self.callee.result_types


class AutoDiff(Derivative):
    """Takes all arguments, then the seeds. Gives the kept primals, then the gradients."""

    name = "enzyme.autodiff"
    valid_arguments = frozenset({Activity.ACTIVE, Activity.CONST, Activity.CONST_NO_NEED})
    valid_returns = frozenset(Activity)

    @property
    def operand_slots(self) -> list[Slot]:
        seeds = [Slot(n, True) for n, each in enumerate(self.ret_activity) if each in _ACTIVES]
        return [*(Slot(n, False) for n in range(len(self.activity))), *seeds]

    @property
    def result_slots(self) -> list[Slot]:
        kept = [Slot(n, False) for n, each in enumerate(self.ret_activity) if each.keeps_primal]
        return [*kept, *(Slot(n, True) for n, each in enumerate(self.activity) if each in _ACTIVES)]

    def shadowed(self) -> tuple[tuple[TensorType, ...], tuple[TensorType, ...]]:
        return self.callee.result_types, self.callee.parameter_types


class Batch(EnzymeOp):
    """Maps the callee over `batch_shape`, which leads the shape of every operand and result."""

    name = "enzyme.batch"
    batch_shape: Shape

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        def widened(inner: Sequence[TensorType]) -> tuple[TensorType, ...]:
            return tuple(x.with_shape((*self.batch_shape, *x.shape)) for x in inner)

        expected = widened(self.callee.parameter_types)
        self.require(types == expected, f"the operands must be ({', '.join(map(str, expected))})")
        return widened(self.callee.result_types)


class IgnoreDerivatives(SingleOp):
    """The identity, and constant at every order."""

    name = "enzyme.ignore_derivatives"
    differentiable = False

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Any:
        return x

    def batch(self, x: Value) -> Value:
        return self(x)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {operands[0]} : {signature.operands[0]} -> {signature.results[0]}"
