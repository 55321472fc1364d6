"""Ops for functions with custom derivative rules. `autodiff.custom_rules` applies the rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zymase.ir import ActivityError, Array, Function, Location, TensorType
from zymase.ir.builder import current_builder
from zymase.ir.interpret import interpret
from zymase.ir.ops.control import RegionOp
from zymase.ir.source_lines import at_line


def no_derivative(problem: str, location: Location | None = None) -> ActivityError:
    """The error for a missing derivative. By default it names the line that is being
    differentiated.
    """
    return ActivityError(at_line(problem, location or current_builder().location))


class Custom(RegionOp):
    """Takes `(*arguments, *captured)` and runs `primal` on them.

    There are `count` arguments. Every region takes the captured values after its own parameters.
    """

    count: int
    primal: Function

    def signatures(
        self, arguments: tuple[TensorType, ...], results: tuple[TensorType, ...]
    ) -> Sequence[tuple[Sequence[TensorType], Sequence[TensorType]]]:
        """What each region after `primal` takes of its own, and what it gives."""
        raise NotImplementedError

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        arguments, results = types[: self.count], self.primal.result_types
        self.require(all(x.inexact for x in arguments), "the arguments must be inexact")
        expected = [(arguments, results), *self.signatures(arguments, results)]
        for region, (takes, gives) in zip(self.regions, expected, strict=True):
            self.require_signature(region, [*takes, *types[self.count :]], gives)
        return results

    @property
    def has_effects(self) -> bool:
        """What a rule does belongs to the derivative, and stays when the function is run again."""
        return self.primal.has_effects

    def run(self, *arrays: Array) -> Sequence[Any]:
        return interpret(self.primal, arrays)


class CustomJvp(Custom):
    """`jvp` maps the arguments and their tangents to the results and their tangents."""

    name = "zymase.custom_jvp"
    jvp: Function

    def signatures(
        self, arguments: tuple[TensorType, ...], results: tuple[TensorType, ...]
    ) -> Sequence[tuple[Sequence[TensorType], Sequence[TensorType]]]:
        return [(arguments * 2, results * 2)]


class CustomVjp(Custom):
    """`fwd` gives the results, then residuals. `bwd` maps residuals and cotangents to gradients."""

    name = "zymase.custom_vjp"
    fwd: Function
    bwd: Function
    transposable: bool = False
    """Whether forward mode may transpose `bwd`, as it must inside a higher derivative."""

    @property
    def residual_types(self) -> tuple[TensorType, ...]:
        return self.fwd.result_types[len(self.primal.results) :]

    def signatures(
        self, arguments: tuple[TensorType, ...], results: tuple[TensorType, ...]
    ) -> Sequence[tuple[Sequence[TensorType], Sequence[TensorType]]]:
        residuals = self.residual_types
        return [(arguments, results + residuals), (residuals + results, arguments)]


def lacks_forward_mode(function: Function) -> bool:
    return function.contains(CustomVjp)


class Final(Custom):
    """Has no rule, and a derivative that reaches it is refused with `problem`."""

    name = "zymase.final"
    problem: str

    def signatures(
        self, arguments: tuple[TensorType, ...], results: tuple[TensorType, ...]
    ) -> Sequence[tuple[Sequence[TensorType], Sequence[TensorType]]]:
        return []


class Root(Custom):
    """The arguments as they are. They follow the captured values so that `residual` stays zero.

    `step` maps them and a change in the residual to the change in them that makes up for it.
    """

    name = "zymase.root"
    residual: Function
    step: Function

    def signatures(
        self, arguments: tuple[TensorType, ...], results: tuple[TensorType, ...]
    ) -> Sequence[tuple[Sequence[TensorType], Sequence[TensorType]]]:
        self.require(results == arguments, "the results must be the arguments")
        errors = self.residual.result_types
        return [(arguments, errors), (arguments + errors, arguments)]
