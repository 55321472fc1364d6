"""Saying why a call needed a new trace."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from zymase.ir.source_lines import Located
from zymase.tracer.objects import tree
from zymase.tracer.user_code import signature_of


class Reason(NamedTuple):
    subject: str
    text: str
    is_permanent: bool = False
    is_outcome: bool = False


def _argument_names(target: Any, count: int) -> list[str]:
    try:
        parameters = list(signature_of(target).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"#{n}" for n in range(len(names), count))][:count]


def name_subject(
    error: Exception, structure: tree.Structure, leaves: list[Any], target: Any
) -> None:
    """Add to a refusal the path to the value at fault, if that is among the arguments."""
    if "subject" in vars(error):
        subject = vars(error).pop("subject")
        for path, part in _paths(structure, target):
            found = leaves[part] if type(part) is int else getattr(part, "value", None)
            if found is subject:
                error.args = (Located(f"{error}\n  The value is `{path}`"),)
                return


def _paths(structure: tree.Structure, target: Any) -> Iterator[tuple[str, tree.Structure]]:
    called, positional, keywords = tree.parts_of(structure)
    parts, pairs = [*tree.parts_of(positional)], map(tree.parts_of, tree.parts_of(keywords))
    names = _argument_names(target, len(parts))
    for key, part in pairs:
        names.append(tree.rebuild(key, []))
        parts.append(part)
    for name, argument in [("the function", called), *zip(names, parts, strict=True)]:
        yield from tree.paths(argument, name)


def _leaf(x: Any) -> str:
    if not hasattr(x, "dtype"):
        return f"a Python {type(x).__name__}"
    if isinstance(x, np.generic):
        return f"a {x.dtype} scalar"
    strided = isinstance(x, np.ndarray) and not x.flags.c_contiguous
    layout = f" with strides {x.strides}" if strided else ""
    return f"an array of {x.dtype} and shape {x.shape}{layout}"


class Call:
    """A call's arguments in words, by the expression that leads to each part."""

    def __init__(self, structure: tree.Structure, leaves: list[Any], target: Any) -> None:
        self.parts: dict[str, str] = {}
        self.leaf_names: dict[int, str] = {}
        for path, part in _paths(structure, target):
            if type(part) is int:
                first = self.leaf_names.setdefault(part, path)
                self.parts[path] = _leaf(leaves[part]) if first == path else f"the array {first}"
            elif isinstance(part, tree.Atom):
                self.parts[path] = reprlib.repr(part.value)
            elif isinstance(part, tree.Node):
                self.parts[path] = f"a {part.how.cls.__name__} of {len(part.parts)}"

    def since(self, earlier: Call | None) -> Reason:
        if earlier is None:
            return Reason("", "first call")
        for path in self.parts | earlier.parts:
            now, before = (call.parts.get(path, "absent") for call in (self, earlier))
            if now != before:
                return Reason(f"argument `{path}`", f"argument `{path}` is {now}, and was {before}")
        return Reason(
            "the arguments", "the arguments differ in identity, or their trace was evicted"
        )
