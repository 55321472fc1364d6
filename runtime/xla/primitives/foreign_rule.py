"""The op that hands on its operands, and is there for its derivative."""

from __future__ import annotations

from typing import Any

from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.runtime.xla.primitives.basic import lower


@lower.register
def _foreign_rule(op: ForeignRule, *operands: Any) -> Any:
    return operands[: op.count]
