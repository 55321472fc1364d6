import numpy as np

from support.op_samples import Sample, complex_, integers, positive, real
from zymase.ir import ops
from zymase.ir.ops import known

HOLOMORPHIC = (
    "Negate Abs Sqrt Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Asinh Atanh"
).split()
ARITHMETIC = "Add Subtract Multiply Divide Power".split()


def samples(names, *makers, suffix=""):
    return [Sample(n + suffix, getattr(ops, n)(), *(make(2, 3) for make in makers)) for n in names]


def known_quotient(a, u):
    one = ops.full(a.type, 1)
    b = one + ops.Exp()(u)
    log = known.KnownLog()(ops.Log()(b), one, one / b, one, u, ops.Exp()(u) / b)
    return known.KnownQuotient()(a / b, a, log, one / b)


def known_choice(a, b):
    parts = ops.select(b < a, 0, a), ops.select(b < a, b, 0)
    return known.KnownChoice()(ops.minimum(a, b), *parts, ops.full(a.type, 1))


SAMPLES = [
    *samples([*HOLOMORPHIC, "Cbrt", "Logistic"], positive),
    *samples([*HOLOMORPHIC, "Acosh", "Real", "Imag", "Conj"], complex_, suffix="-complex"),
    *samples(["Sign", "Floor", "Ceil", "RoundEven", "IsFinite"], real),
    *samples([*ARITHMETIC, "Remainder", "Atan2", "Maximum", "Minimum"], positive, positive),
    *samples(["Complex", "NextAfter"], real, real),
    *samples(["ExactDivide"], positive, positive),
    *samples(ARITHMETIC, complex_, complex_, suffix="-complex"),
    *samples("And Or Xor ShiftLeft ShiftRightArithmetic".split(), integers, integers),
    *samples(["Divide", "Remainder"], integers, integers, suffix="-integer"),
    *samples(["Not", "PopulationCount"], integers),
    Sample("Acosh", ops.Acosh(), positive(3) + 1.2),
    Sample("shift-logical", ops.ShiftRightLogical(), *integers(2, 3, dtype=np.uint8)),
    Sample("boolean-arithmetic", lambda a, b: (a + b, a * b), real(4) > 0, real(4) > 0),
    Sample("compare-select", lambda a, b: ops.select(a < b, a * a, ops.Sin()(b)), real(5), real(5)),
    Sample("spare", lambda a: ops.Spare()(a > 0, a * a, ops.zeros(a.type)), [-1.0, 2.0]),
    Sample("select-one-side", lambda a: ops.select(a > 0, ops.Sqrt()(a), 1.0), [-1.0, 2.0]),
    Sample("to-complex", lambda a: ops.Exp()(ops.convert(a, complex) * 1j), real(3)),
    Sample("from-integer", lambda n, a: ops.convert(n, float) * a, integers(3), real(3)),
    Sample("Bitcast", ops.Bitcast(np.dtype(np.int64)), real(3)),
    Sample("known_exp", lambda t: known.KnownExp()(ops.Exp()(t), t), real(3)),
    Sample("known_log_cosh", lambda u: known.KnownLogCosh()(ops.Log()(ops.Cosh()(u)), u), real(3)),
    Sample("known_tanh_slope", lambda u: known.tanh_slope(u, ops.Tanh()(u)), [0.3, -1.0, 6.0]),
    Sample("known_choice", known_choice, real(3), real(3)),
    Sample("known_quotient", known_quotient, real(3), real(3)),
    Sample("ignore", lambda a: ops.IgnoreDerivatives()(a) * a, real(3), smooth=False),
]
