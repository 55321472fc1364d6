"""Lowering `ForeignRule`, which is the identity once derivatives have been taken."""

from __future__ import annotations

from typing import Any

from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.runtime.xla.primitives.basic import lower


@lower.register
def _foreign_rule(op: ForeignRule, *operands: Any) -> Any:
    return operands[: op.count]
