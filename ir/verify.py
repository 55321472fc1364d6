"""Checking that a function is valid."""

from __future__ import annotations

from collections.abc import Iterable

from zymase.ir import Function, IRError, Value, strict, types_of


def verify(function: Function) -> None:
    """Raise `IRError` unless each value is defined once, before use, with the type its op gives."""
    if verify in function.memo:
        return
    defined: set[Value] = set()

    def define(values: Iterable[Value]) -> None:
        for value in values:
            if value in defined or value.constant is not None:
                raise IRError(f"@{function.name} defines {value} twice")
            defined.add(value)

    def use(values: Iterable[Value]) -> None:
        for value in values:
            if value not in defined and value.constant is None:
                raise IRError(f"@{function.name} uses {value}, which it has not defined")

    define(function.parameters)
    for op, operands, results, location in function.instructions:
        for region in op.regions:
            verify(region)
        try:
            use(operands)
            declared = types_of(results)
            op.require(op.result_types(*types_of(operands)) == declared, "wrong result types")
            define(results)
        except IRError as error:
            raise IRError(f"{location}: {error}" if location else str(error)) from None
    use(function.results)
    function.memo[verify] = True


def checked(function: Function) -> Function:
    """The result of a pass, verified in strict mode."""
    if strict.enabled:
        verify(function)
    return function
