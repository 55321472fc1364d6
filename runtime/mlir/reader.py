"""Reading an MLIR module into functions of our IR."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from zymase.ir import Function, IRError, Location, Value, Values, ops
from zymase.ir.builder import Builder, build, current_builder, inline
from zymase.ir.types import BFLOAT16
from zymase.runtime.mlir import importers as _registered  # noqa: F401
from zymase.runtime.mlir.importers.own import importer_of
from zymase.runtime.mlir.node import Importer, Node
from zymase.runtime.mlir.source import SourceError, line_of, parse
from zymase.runtime.mlir.values import is_bfloat16, tensor_type

MAX_NESTING = 64
"""How deeply calls and regions may nest. The passes recurse on them."""
MAX_OPS = 5_000_000
"""How many ops a function may have once its calls are inlined."""

_FULL_BODIES = ("func.func", "stablehlo.while", "stablehlo.if", "stablehlo.case")
_RETURNS = ("func.return", "stablehlo.return")


def read_module(data: str | bytes, file: str = "<module>") -> dict[str, Function]:
    """`@main` and the public functions, by name. Raises `SourceError` for what cannot be read."""
    reader = Reader(parse(data, file), file)
    return {name: reader.entry(name) for name in reader.entry_points()}


def read_main(
    data: str | bytes,
    file: str = "<module>",
    composites: Mapping[str, Importer] | None = None,
    is_inner: bool = False,
) -> Function:
    """`@main`, or else the only public function. `composites` has importers for those by name.

    A function that `is_inner` takes and gives float32 for `bf16`, as the code around it does.
    """
    reader = Reader(parse(data, file), file, composites)
    names = reader.entry_points()
    if "main" not in names and len(names) > 1:
        problem = f"any of {', '.join(f'@{name}' for name in names)} could be the entry point"
        raise SourceError.at(file, 1, f"{problem}. Name one @main, or make the others private")
    return (reader.function if is_inner else reader.entry)("main" if "main" in names else names[0])


class Reader:
    def __init__(
        self, module: Any, file: str, composites: Mapping[str, Importer] | None = None
    ) -> None:
        self._module, self._file, self._composites = module, file, composites or {}
        members = [view.operation for view in module.body.operations]
        while [each.name for each in members] == ["builtin.module"]:
            members = [view.operation for view in members[0].regions[0].blocks[0].operations]
        inner = [each for each in members if each.name == "builtin.module"]
        if len(inner) > 1 and len(inner) == len(members):
            problem = f"the file holds {len(inner)} modules. Put each in a file of its own"
            raise SourceError.at(file, line_of(inner[1].location), problem)
        self.values: dict[Any, Any] = {}
        """Our value, or a tuple of them, for each of MLIR's."""
        self._types: dict[Any, object] = {}
        self._definitions = {
            each.attributes["sym_name"].value: each for each in members if each.name == "func.func"
        }
        self._functions: dict[str, Function] = {}
        self._calling: list[str] = []
        self._depth = 0

    def entry_points(self) -> list[str]:
        def is_public(definition: Any) -> bool:
            return Node(self, definition).get("sym_visibility") in (None, "public")

        names = [n for n, each in self._definitions.items() if n == "main" or is_public(each)]
        if not names:
            raise SourceError.at(self._file, 1, "the module has no @main and no public function")
        return names

    @contextlib.contextmanager
    def _at(self, operation: Any) -> Iterator[Location]:
        """Errors get the op's line. MLIR does not check custom calls, which can fail in any way."""
        location = Location(self._file, line_of(operation.location))
        try:
            yield location
        except SourceError:
            raise
        except IRError as error:
            raise SourceError.at(*location, str(error)) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"the operands or attributes of {operation.name} are not valid: {error}"
            raise SourceError.at(*location, problem) from error

    def function(self, name: str) -> Function:
        if name in self._calling:
            cycle = " -> ".join(
                f"@{n}" for n in [*self._calling[self._calling.index(name) :], name]
            )
            raise IRError(f"the call is recursive ({cycle}). Write the recursion as a loop")
        if name not in self._definitions:
            raise IRError(f"the module has no function @{name}")
        if name not in self._functions:
            self._calling.append(name)
            with self._at(self._definitions[name]):
                self._functions[name] = self._read_function(name)
            self._calling.pop()
        return self._functions[name]

    def entry(self, name: str) -> Function:
        """Inside, `bf16` is held as float32 that is rounded after each op. Here it is converted."""
        function, declared = self.function(name), self._definitions[name].opview.type
        takes, gives = (
            list(map(is_bfloat16, types)) for types in (declared.inputs, declared.results)
        )
        if not any(takes + gives):
            return function

        def converted(*xs: Value) -> list[Value]:
            wide = (ops.convert(x, p.dtype) for x, p in zip(xs, function.parameters, strict=True))
            pairs = zip(inline(function, wide), gives, strict=True)
            return [ops.convert(y, BFLOAT16) if flag else y for y, flag in pairs]

        pairs = zip(function.parameter_types, takes, strict=True)
        return build(converted, [x.with_dtype(BFLOAT16) if flag else x for x, flag in pairs], name)

    def _read_function(self, name: str) -> Function:
        body = self._definitions[name].regions[0]
        if not len(body.blocks):
            raise IRError(f"@{name} is declared, but has no body")
        with Builder() as builder:
            parameters = builder.parameters(tensor_type(x.type) for x in body.blocks[0].arguments)
            function = builder.finish(self.region(body, parameters), name)
        size, depth = _extent(function)
        if size > MAX_OPS:
            raise IRError(f"with its calls inlined, @{name} is past the limit of {MAX_OPS} ops")
        _require_shallow(depth)
        return function

    def region(self, region: Any, arguments: Values) -> list[Value]:
        """Emit a region's ops into the current builder."""
        _require_shallow(self._depth + 1)
        if len(region.blocks) != 1:
            raise IRError("a function must be one block. Use stablehlo.if and stablehlo.while")
        self._depth += 1
        builder, block = current_builder(), region.blocks[0]
        self.values.update(zip(block.arguments, arguments, strict=True))
        for view in block.operations:
            with self._at(operation := view.operation) as builder.location:
                operands = [self.values[x] for x in operation.operands]
                if operation.name in _RETURNS:
                    self._depth -= 1
                    for x in operation.operands:
                        tensor_type(x.type)
                    return operands
                self._read(Node(self, operation), operands)
        raise IRError("the block does not end with a return")

    def _read(self, node: Node, operands: Sequence[Any]) -> None:
        declared = [self._declared(result.type) for result in node.operation.results]
        given = self._composites.get(node["name"]) if node.name == "stablehlo.composite" else None
        found = (given or importer_of(node.name))(node, *operands)
        results = [found] if isinstance(found, Value) else list(found)
        actual = [getattr(y, "type", tuple) for y in results]
        if actual != declared:
            gives, claims = (", ".join(map(str, types)) for types in (actual, declared))
            raise IRError(f"{node.name} gives ({gives}), but its type says ({claims})")
        for source, y in zip(node.operation.results, results, strict=True):
            is_computed = (
                is_bfloat16(source.type) and y not in operands and _needs_rounding(node, y)
            )
            self.values[source] = (
                ops.convert(ops.convert(y, BFLOAT16), y.dtype) if is_computed else y
            )

    def _declared(self, type: Any) -> object:
        if type not in self._types:
            self._types[type] = tuple if str(type).startswith("tuple<") else tensor_type(type)
        return self._types[type]


def _needs_rounding(node: Node, y: Value) -> bool:
    """The body of a reduction is not rounded, so that it accumulates in float32."""
    is_exact = isinstance(y.op, ops.Copy | ops.Select | ops.Convert | ops.ControlFlow)
    return not is_exact and node.operation.parent.name in _FULL_BODIES


def _require_shallow(depth: int) -> None:
    if depth > MAX_NESTING:
        raise IRError(f"calls and regions nest more deeply than the limit of {MAX_NESTING}")


def _extent(function: Function) -> tuple[int, int]:
    """The number of ops and the depth of nesting, through all regions and callees."""
    if _extent not in function.memo:
        inner = [_extent(region) for each in function.instructions for region in each.op.regions]
        size = len(function.instructions) + sum(size for size, _ in inner)
        function.memo[_extent] = size, 1 + max((depth for _, depth in inner), default=0)
    extent: tuple[int, int] = function.memo[_extent]
    return extent
