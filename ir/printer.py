"""MLIR text for a function and all that it calls."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from zymase.ir import (
    COUNTER,
    PREDICATE,
    Array,
    Function,
    Instruction,
    TensorType,
    Value,
    compact,
    ops,
    types_of,
)
from zymase.ir.constants import constant, index_constant
from zymase.ir.ops.convolution import Convolution
from zymase.ir.syntax import Signature, number_literal, quoted

_HEX_FROM = 257
"""Constants with this many elements print as their bytes."""

Decomposer: TypeAlias = Callable[[ops.Op, Sequence[TensorType], str], str]
"""`(op, operand types, symbol)` to the text of a private function that computes the op."""


def print_module(main: Function, locations: bool = False) -> str:
    return print_functions({"main": main}, locations)


def print_functions(
    public: Mapping[str, Function], locations: bool = False, decompose: Decomposer | None = None
) -> str:
    """With `decompose`, the ops that StableHLO lacks print as composites."""
    return _ModulePrinter(public, locations, decompose).print()


def _dense(data: Array) -> str:
    if not data.size:
        return ""
    if compact(data).size == 1:
        return number_literal(data.flat[0])
    if data.size >= _HEX_FROM and data.dtype.kind != "b":
        return f'"0x{data.tobytes().hex().upper()}"'

    def nested(part: Any) -> str:
        return f"[{', '.join(map(nested, part))}]" if part.ndim else number_literal(part)

    return nested(data)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


class _ModulePrinter:
    def __init__(
        self, public: Mapping[str, Function], locations: bool, decompose: Decomposer | None
    ) -> None:
        self.public, self.locations, self.decompose = public, locations, decompose
        self.symbols: dict[object, str] = {}
        self.taken = {"main", *public}
        self.pending = list(public.items())
        self.decompositions: list[str] = []

    def fresh_symbol(self, key: object, name: str) -> str:
        stem = re.sub(r"\W", "", name, flags=re.ASCII).lstrip("0123456789") or "f"
        numbered = (f"{stem}_{n}" if n else stem for n in itertools.count())
        symbol = self.symbols[key] = next(each for each in numbered if each not in self.taken)
        self.taken.add(symbol)
        return symbol

    def symbol(self, function: Function) -> str:
        if function not in self.symbols:
            self.pending.append((self.fresh_symbol(function, function.name), function))
        return self.symbols[function]

    def composite(self, op: ops.Op, operands: Sequence[str], signature: Signature) -> str:
        assert self.decompose is not None
        if (key := (op, signature)) not in self.symbols:
            symbol = self.fresh_symbol(key, op.name.replace(".", "_"))
            self.decompositions += self.decompose(op, signature.operands, symbol).split("\n")
        fields = [f"composite_attributes = {{{_listed(op.attributes())}}}"] * bool(op.attributes())
        attributes = _listed([*fields, f"decomposition = @{self.symbols[key]}"])
        return f'stablehlo.composite "{op.name}" {_listed(operands)} {{{attributes}}} : {signature}'

    def print(self) -> str:
        lines = ["module {"]
        for name, function in self.pending:  # Printing a call adds its callee.
            lines += _FunctionPrinter(self).print(name, function)
        return "\n".join([*lines, *(f"  {line}" for line in self.decompositions), "}", ""])


class _FunctionPrinter:
    """MLIR's regions see outer values, so a region's invariants print as the operands' names."""

    def __init__(self, module: _ModulePrinter) -> None:
        self.module = module
        self.lines: list[str] = []
        self.constants: dict[Value, str] = {}
        self.preamble: list[str] = []
        self.numbers = itertools.count()
        self.depth = 2

    def print(self, name: str, function: Function) -> list[str]:
        names = [f"%arg{n}" for n in range(len(function.parameters))]
        self.terminate("return", self.block(function, names), function.result_types)
        takes = _listed(f"{n}: {t}" for n, t in zip(names, function.parameter_types, strict=True))
        visibility = "" if name in self.module.public else "private "
        name = name if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else quoted(name)
        head = f"  func.func {visibility}@{name}({takes}) -> ({_listed(function.result_types)}) {{"
        return [head, *(f"    {line}" for line in self.preamble), *self.lines, "  }"]

    def line(self, text: str) -> None:
        self.lines += ["  " * self.depth + part for part in text.split("\n")]

    def fresh(self) -> str:
        return f"%{next(self.numbers)}"

    def constant(self, value: Value) -> str:
        if value not in self.constants:
            assert value.constant is not None
            source = ops.as_broadcast(value) if value.splat is None and value.size else None
            if source is None:
                text = f"stablehlo.constant dense<{_dense(value.constant)}> : {value.type}"
            else:
                signature = Signature((source[0].type,), (value.type,))
                spread = ops.BroadcastInDim(value.shape, source[1])
                text = spread.syntax([self.constant(source[0])], signature)
            self.constants[value] = f"%c{len(self.constants)}"
            self.preamble.append(f"{self.constants[value]} = {text}")
        return self.constants[value]

    def terminate(self, keyword: str, names: Sequence[str], types: Sequence[TensorType]) -> None:
        self.line(f"{keyword} {_listed(names)} : {_listed(types)}" if names else keyword)

    def block(self, function: Function, arguments: Sequence[str]) -> list[str]:
        names = dict(zip(function.parameters, arguments, strict=True))

        def named(values: Iterable[Value]) -> list[str]:
            return [names[value] if value in names else self.constant(value) for value in values]

        for instruction in function.instructions:
            results = self.instruction(instruction, named(instruction.operands))
            names.update(zip(instruction.results, results, strict=True))
            if self.module.locations and (at := instruction.location):
                self.lines[-1] += f" loc({quoted(at.file)}:{at.line}:0)"
        return named(function.results)

    def define(self, count: int, text: str) -> list[str]:
        if not count:
            self.line(text)
            return []
        name = self.fresh()
        self.line(f"{name}:{count} = {text}" if count > 1 else f"{name} = {text}")
        return [f"{name}#{n}" for n in range(count)] if count > 1 else [name]

    def instruction(self, instruction: Instruction, operands: list[str]) -> list[str]:
        op = instruction.op
        signature = Signature(types_of(instruction.operands), types_of(instruction.results))
        match op:
            case ops.If():
                return self.branch(op, operands)
            case ops.Loop():
                return self.loop(op, operands)
            case ops.Call() | ops.EnzymeOp():
                call = f"{op.name} @{self.module.symbol(op.callee)}({_listed(operands)})"
                text = f"{call}{_call_attributes(op)} : {signature}"
            case ops.RegionOp():
                text = op.custom_call(operands, signature, op.attributes(self.module.symbol))
            case ops.Reduce():
                start = constant(ops.identity_of(op.combiner, signature.operands[0].dtype))
                signature = Signature((*signature.operands, start.type), signature.results)
                text = op.syntax([*operands, self.constant(start)], signature)
            case ops.DotGeneral() if self.module.decompose:  # Else a GPU may drop digits.
                text = op.syntax(operands, signature).replace(
                    " : ", ", precision = [HIGHEST, HIGHEST] : ", 1
                )
            case Convolution() if self.module.decompose:
                full = "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"
                text = op.syntax(operands, signature)
                text = text.replace(
                    "batch_group_count", f"precision_config = {full}, batch_group_count"
                )
            case ops.Select():  # It has no short form for booleans.
                text = f"{op.name} {_listed(operands)} : {signature}"
            case ops.ScatterSet():  # Its points differ, which a reader could not otherwise tell.
                text = op.syntax(operands, signature).replace("}>", ", unique_indices = true}>", 1)
            case _ if self.module.decompose and not op.name.startswith("stablehlo."):
                text = self.module.composite(op, operands, signature)
            case _:
                text = op.syntax(operands, signature)
        return self.define(len(signature.results), text)

    def region(self, function: Function, arguments: Sequence[str], closing: str) -> None:
        self.depth += 1
        self.terminate("stablehlo.return", self.block(function, arguments), function.result_types)
        self.depth -= 1
        self.line(closing)

    def branch(self, op: ops.If, operands: list[str]) -> list[str]:
        gives = op.on_true.result_types
        results = self.define(len(gives), f'"{op.name}"({operands[0]}) ({{')
        self.region(op.on_true, operands[1:], "}, {")
        self.region(op.on_false, operands[1:], f"}}) : {Signature((PREDICATE,), gives)}")
        return results

    def loop(self, op: ops.Loop, operands: list[str]) -> list[str]:
        counted, types = op.state.start, op.body.parameter_types[: op.state.stop]
        starts = [self.constant(index_constant(0))] if counted else []
        state = [f"%iter{next(self.numbers)}" for _ in types]
        pairs = _listed(map("{} = {}".format, state, [*starts, *operands[op.state]]))
        head = f"{op.name}({pairs})" + (f" : {_listed(types)}" if types else "")
        results = self.define(len(types), head + _loop_attributes(op))
        arguments = [*state, *operands[op.state.stop :]]
        self.line("cond {")
        if isinstance(op, ops.While):
            self.region(op.test, arguments, "} do {")
            self.region(op.body, arguments, "}")
            return results
        self.depth += 1
        test = ops.Compare("LT").syntax([state[0], operands[0]], _COMPARISON)
        self.terminate("stablehlo.return", self.define(1, test), [PREDICATE])
        self.lines.append("  " * (self.depth - 1) + "} do {")
        carried = self.block(op.body, arguments)
        one = self.constant(index_constant(1))
        step = self.define(1, f"stablehlo.add {state[0]}, {one} : {COUNTER}")
        self.terminate("stablehlo.return", [*step, *carried], types)
        self.depth -= 1
        self.line("}")
        return results[1:]


_COMPARISON = Signature((COUNTER, COUNTER), (PREDICATE,))


def _call_attributes(op: ops.Op) -> str:
    if isinstance(op, ops.Batch):
        return f" <batch_shape = [{_listed(op.batch_shape)}]>"
    if not isinstance(op, ops.Derivative):
        return ""
    fields = [
        f"{name} = [{_listed(f'#enzyme.activity<{each.value}>' for each in activities)}]"
        for name, activities in (("activity", op.activity), ("ret_activity", op.ret_activity))
    ]
    fields += [f"width = {op.width}"] * (op.width != 1) + ["strong_zero = true"] * op.strong_zero
    return f" <{_listed(fields)}>" + " {zymase.any_mode}" * getattr(op, "any_mode", False)


def _loop_attributes(op: ops.Loop) -> str:
    numbers = {} if op.policy is None else dict(vars(op.policy))
    if isinstance(op, ops.For) and op.bound is not None:
        numbers["bound"] = op.bound
    fields = [f"zymase.{name} = {number} : i64" for name, number in numbers.items()]
    fields += ["zymase.uncounted"] * isinstance(op, ops.While)
    return f" attributes {{{_listed(fields)}}}" if fields else ""
