"""Random draws in a kernel. The state is changed in place."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from zymase.ir import Values
from zymase.ir.ops.random import Draw
from zymase.runtime.native import host, samplers, ziggurats
from zymase.runtime.native.code import Code, Register
from zymase.runtime.native.expressions import Known, node
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.instructions import type_of
from zymase.runtime.native.lowering import Tensors, lower
from zymase.runtime.native.tensors import Tensor, filled, in_memory
from zymase.runtime.native.unit import Access

_WORK = 30


def _sample(code: Code, op: Draw, state: Register, parameters: Sequence[Register]) -> Register:
    type, sources = type_of(op.gives.dtype), [f"{op.bits.lower()}_{x}" for x in (64, 32, "double")]
    if op.sampler == "uniform":
        return code.call(type, samplers.function(code, sources[2]), state)
    slot = code.room(type)
    with contextlib.ExitStack() as rare:
        if op.bits == "PCG64" and op.sampler in ziggurats.FIELDS:
            rare.enter_context(ziggurats.unless_usual(code, op.sampler, state, slot))
        bits = code.table([state, *(code.link(samplers.address, x) for x in sources)])
        code.store(code.call(type, samplers.function(code, op.sampler), bits, *parameters), slot)
    return code.load(type, slot)


@lower.register(Draw)
def _draw(op: Draw, frame: Frame, operands: Values, results: Values) -> Tensors:
    if not (op.sampler and samplers.can_sample(op.bits)):
        return host.call(op, frame, operands, results)
    (state, *parameters), sample = operands, results[1]
    unit, code = frame.unit, frame.unit.code
    arrays = {x: frame.in_order(x) for x in parameters if x.size > 1}
    numbers = {x: unit.lanes().first(frame.scalar(x)) for x in parameters if x.size == 1}
    (held,) = frame.own([state], {state}.intersection(frame.dying))
    out = frame.new(sample.type.nbytes) if sample.size != 1 else None
    words = unit.memory.pointer(held)
    with contextlib.ExitStack() as loop:
        n = loop.enter_context(code.count(0, sample.size)) if out else 0
        loop.enter_context(unit.trip(sample.size, sample.size))
        for x, buffer in arrays.items():
            numbers[x] = code.load(type_of(x.dtype), code.at(unit.memory.pointer(buffer), n))
        drawn = _sample(code, op, words, [numbers[x] for x in parameters])
        unit.charge(_WORK)
        if out:
            code.store(drawn, code.at(unit.memory.pointer(out), n))
    unit.draft.accesses.append(Access(None, None))
    one = Tensor(sample.shape, (node(Known(drawn.name, None), (), sample.dtype),))
    given = in_memory(out, sample.type) if out else one
    return [in_memory(held, state.type), given, *(filled(y.type) for y in results[2:])]
