"""The functions of `scipy.special` that are computed by formulas of our own, for real arguments.

Where a function is pieced together, the piece at each point is smooth around it. So derivatives
of every order are right at the joins, and at removable singularities.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special

from zymase.ir import Binding, Value, ops
from zymase.ir.analysis.contents import contents
from zymase.ir.ops import select, special
from zymase.tracer.arrays import dispatch, ufuncs
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import asarray, integer, integers, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.arrays.ragged.array import handles
from zymase.tracer.callees.parts import current_depth
from zymase.tracer.library.numpy.ragged.reductions import on_filled
from zymase.tracer.library.scipy.special.slopes import RULED
from zymase.tracer.state.checks import check
from zymase.tracer.state.trace import current_trace

_exp, _log, _log1p, _abs = ops.Exp(), ops.Log(), ops.Log1p(), ops.Abs()
_erfc, _lgamma = special.Erfc(), special.Lgamma()
_ROOT_HALF = math.sqrt(0.5)
_HIGHEST_ORDER = 12
"""Of a Bessel function. Beyond it the power series overflows in single precision."""


def _kernel(*names: str) -> Callable[[ufuncs.K], ufuncs.K]:
    def register(function: ufuncs.K) -> ufuncs.K:
        def on_reals(*operands: Value) -> Any:
            if any(x.dtype.kind == "c" for x in operands):
                if names[0] in RULED:
                    return RULED[names[0]](*operands)
                raise unsupported(f"scipy.special.{names[0]} of complex numbers")
            return function(*operands)

        ufuncs.kernel(*(getattr(scipy.special, name) for name in names))(on_reals)
        return function

    return register


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    highest = ops.full(x.type, coefficients[-1])
    return functools.reduce(lambda total, c: total * x + c, coefficients[-2::-1], highest)


for _name, _op in {
    "erf": special.Erf(),
    "erfc": special.Erfc(),
    "erfinv": special.ErfInv(),
    "ndtri": special.Ndtri(),
    "expit": ops.Logistic(),
    "cbrt": ops.Cbrt(),
    "i0": special.BesselI(0),
    "i1": special.BesselI(1),
    "i0e": special.BesselI(0, scaled=True),
    "i1e": special.BesselI(1, scaled=True),
}.items():
    _kernel(_name)(_op)

ufuncs.kernel(scipy.special.expm1)(ops.Expm1())
ufuncs.kernel(scipy.special.log1p)(_log1p)
_kernel("exp2")(lambda x: ops.Power()(ops.full(x.type, 2), x))
_kernel("exp10")(lambda x: ops.Power()(ops.full(x.type, 10), x))
_kernel("cosm1")(lambda x: -2 * ops.integer_power(ops.Sin()(0.5 * x), 2))

# The normal distribution

_kernel("erfcinv")(lambda y: -_ROOT_HALF * special.Ndtri()(0.5 * y))


@_kernel("ndtr")
def ndtr(x: Value) -> Value:
    return 0.5 * _erfc(-_ROOT_HALF * x)


@_kernel("erfcx")
def erfcx(x: Value) -> Value:
    """Laplace's continued fraction takes over before `erfc` underflows."""
    fraction = functools.reduce(lambda tail, k: x + (k / 2) / tail, range(12, 0, -1), x)
    return select(x > 8, (1 / math.sqrt(math.pi)) / fraction, _exp(x * x) * _erfc(x))


@_kernel("log_ndtr")
def log_ndtr(x: Value) -> Value:
    tail = _log(0.5 * erfcx(-_ROOT_HALF * x)) - 0.5 * x * x
    return select(x < -1, tail, _log1p(-ndtr(-x)))


# The gamma function


def _at_pole(x: Value) -> Value:
    return (x <= 0) & x.eq(ops.Floor()(x))


def _alternating(n: Value) -> Value:
    """`(-1) ** n` for whole numbers."""
    return select(ops.Floor()(0.5 * n).eq(0.5 * n), ops.full(n.type, 1), -1)


def _gamma_sign(x: Value) -> Value:
    return select((x < 0) & ~_at_pole(x), _alternating(ops.Floor()(x)), 1)


def _whole_if(condition: Value, y: Value) -> Value:
    """Takes the rounding error off a result that is a whole number. It keeps its derivatives."""
    return ops.corrected(y, select(condition, ops.RoundEven()(y), y))


@_kernel("gammaln")
def gammaln(x: Value) -> Value:
    return select(x.eq(-np.inf), x, _lgamma(x))


@_kernel("gammasgn")
def gammasgn(x: Value) -> Value:
    sign = select(x.eq(0), ops.Sign()(1 / x), _gamma_sign(x))
    return select(x.ne(x) | (_at_pole(x) & x.ne(0)), np.nan, sign)


@_kernel("gamma")
def gamma(x: Value) -> Value:
    return _whole_if(x.eq(ops.Floor()(x)), gammasgn(x) * _exp(_lgamma(x)))


@_kernel("rgamma")
def rgamma(x: Value) -> Value:
    nearest = ops.RoundEven()(x)
    sine = _alternating(nearest) * ops.Sin()(math.pi * (x - nearest))
    reflected = sine * _exp(_lgamma(1 - x)) * (1 / math.pi)
    reflected = select(_at_pole(x) & reflected.ne(reflected), 0, reflected)
    return select(x < 0.5, reflected, _exp(-_lgamma(x)))


@_kernel("digamma")
def digamma(x: Value) -> Value:
    return select(x.eq(0), -1 / x, special.Digamma()(x))


def _incomplete_gamma(op: special.Igamma | special.Igammac, a: Value, x: Value) -> Value:
    """For `a` zero or infinite, all the weight lies at that end."""
    if a.binding == Binding.RUN_TIME and not current_trace().occasion.is_portable:
        return RULED["gammainc" if op.sign > 0 else "gammaincc"](a, x)  # type: ignore[no-any-return]
    limit = ops.convert(a < x if op.sign > 0 else a > x, x.dtype)
    y = select(a.eq(0) | a.eq(np.inf), select(a.ne(x) & (x >= 0), limit, np.nan), op(a, x))
    return select((a >= 0) & (x >= 0), y, np.nan)


gammainc = _kernel("gammainc")(functools.partial(_incomplete_gamma, special.Igamma()))
gammaincc = _kernel("gammaincc")(functools.partial(_incomplete_gamma, special.Igammac()))
_kernel("chdtr")(lambda v, x: gammainc(v / 2, x / 2))
_kernel("chdtrc")(lambda v, x: gammaincc(v / 2, x / 2))
_kernel("pdtr")(lambda k, m: select(k < 0, np.nan, gammaincc(ops.Floor()(k) + 1, m)))
_kernel("pdtrc")(lambda k, m: select(k < 0, np.nan, gammainc(ops.Floor()(k) + 1, m)))


def _log_rise(z: Value, m: Value) -> Value:
    """`lgamma(z + m) - lgamma(z)`. Stirling's series spares subtracting two large logarithms."""

    def correction(x: Value) -> Value:
        return _polynomial(1 / (x * x), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680]) / x

    series = m * (_log(z) - 1) + (z + m - 0.5) * _log1p(m / z) + correction(z + m) - correction(z)
    return select((z > 32) & (z + m > 32), series, _lgamma(z + m) - _lgamma(z))


_MOST_FACTORS = 24


def _as_product(
    y: Value, m: Value, factor: Callable[[int], Value], ratio: Callable[[], Value], applies: Value
) -> Value:
    """`y`, with derivatives that hold at the poles of its gamma functions.

    It is the product of `m` factors if that is a known small number, and else `ratio`.
    """
    if not current_depth().order:
        return y
    if m.splat is not None and m.splat in range(1, _MOST_FACTORS):
        smooth = functools.reduce(ops.Multiply(), map(factor, range(int(m.splat))))
    else:
        smooth = select(
            applies & ops.is_finite(other := ratio()) & (other.ne(0) | y.eq(0)), other, y
        )
    return select(ops.is_finite(y), ops.corrected(smooth, y), y)


@_kernel("poch")
def poch(z: Value, m: Value) -> Value:
    """Where both gamma functions have a pole, it is reflected to where neither has."""
    reflects = _at_pole(z) & _at_pole(z + m)
    sign = select(reflects, _alternating(m), _gamma_sign(z) * _gamma_sign(z + m))
    size = _exp(_log_rise(select(reflects, 1 - z - m, z), m))
    y = select(_at_pole(z + m) & ~reflects, np.inf, sign * size)
    y = select(m.eq(0) & ~ops.is_finite(z), 1, y)
    y = _whole_if(z.eq(ops.Floor()(z)) & m.eq(ops.Floor()(m)) & (m >= 0), y)
    return _as_product(y, m, lambda j: z + j, lambda: gamma(z + m) * rgamma(z), z < 0.5)


@_kernel("betaln")
def betaln(a: Value, b: Value) -> Value:
    small, large = select(a < b, a, b), select(a < b, b, a)
    return _lgamma(small) - _log_rise(large, small)


@_kernel("beta")
def beta(a: Value, b: Value) -> Value:
    return _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b) * _exp(betaln(a, b))


@_kernel("binom")
def binom(n: Value, k: Value) -> Value:
    y = 1 / ((n + 1) * beta(n - k + 1, k + 1))
    whole = n.eq(ops.Floor()(n)) & k.eq(ops.Floor()(k))
    return _as_product(
        select(_at_pole(n + 1), np.nan, _whole_if(whole, y)),
        k,
        lambda j: (n - j) / (j + 1),
        lambda: gamma(n + 1) * rgamma(k + 1) * rgamma(n - k + 1),
        (k < -0.5) | (n - k < -0.5),
    )


@implements(scipy.special.comb)
def comb(N: Any, k: Any, *, exact: Any = False, repetition: Any = False) -> Any:
    if exact or repetition:
        raise unsupported("comb with `exact` or `repetition`")
    n, chosen = asarray(N), asarray(k)
    return np.where((chosen <= n) & (chosen >= 0), scipy.special.binom(n, chosen), 0.0)[()]


@implements(scipy.special.factorial)
def factorial(n: Any, exact: Any = False, extend: str = "zero") -> Any:
    if exact or extend != "zero" or asarray(n).dtype.kind == "c":
        raise unsupported("factorial with `exact`, `extend` or a complex number")
    x = value_of(n, np.float64)
    return result(select(x < 0, 0, gamma(x + 1)))


@implements(scipy.special.polygamma)
def polygamma(n: Any, x: Any) -> TracedArray:
    if "c" in (asarray(n).dtype.kind, asarray(x).dtype.kind):
        raise unsupported("scipy.special.polygamma of complex numbers")
    shape = ufuncs.common_shape(asarray(n).shape, asarray(x).shape)
    dtype = scipy.special.polygamma(*(np.ones(1, asarray(v).dtype) for v in (n, x))).dtype
    order, point = (value_of(each, dtype, shape) for each in (n, x))
    if asarray(n).type.inexact:
        check(order.eq(ops.Floor()(order)), ValueError, "the order of polygamma must be whole")
    return TracedArray(select(order.eq(0), digamma(point), special.Polygamma()(order, point)))


@implements(scipy.special.multigammaln)
def multigammaln(a: Any, d: Any) -> Any:
    x, count = asarray(a), integer(d, "a dimension")
    message = f"condition a > 0.5 * (d-1) ({0.5 * (count - 1)}) not met"
    check(~value_of(x <= 0.5 * (count - 1)), ValueError, message)
    terms = scipy.special.gammaln(np.stack([x - k / 2 for k in range(count)]))
    return count * (count - 1) / 4 * math.log(math.pi) + np.sum(terms, 0)


# Bessel functions


def _modified_bessel(order: Value, x: Value, scaled: bool) -> Value:
    orders = np.unique(abs(contents(order))) if order.binding == Binding.CONSTANT else [np.nan]
    if not np.isin(orders, range(_HIGHEST_ORDER + 1)).all():
        return RULED["ive" if scaled else "iv"](order, x)  # type: ignore[no-any-return]
    y = x
    for n in orders:
        y = select(_abs(order).eq(n), special.BesselI(int(n), scaled)(x), y)
    return y


_kernel("iv")(functools.partial(_modified_bessel, scaled=False))
_kernel("ive")(functools.partial(_modified_bessel, scaled=True))


def _bessel_j(order: int, x: Value) -> Value:
    """Bessel's integral by the midpoint rule, and Hankel's expansion for large arguments."""
    wave, nodes = (ops.Sin() if order else ops.Cos()), np.sin((np.arange(16) + 0.5) * np.pi / 32)
    near = functools.reduce(operator.add, (wave(x * s) * (s**order / 16) for s in nodes.tolist()))
    steps = np.arange(1, 20)
    series = [1.0, *np.cumprod((4 * order - (2 * steps - 1) ** 2) / (8 * steps)).tolist()]
    size = _abs(x)
    p, q = (_polynomial(-1 / (x * x), series[k::2]) for k in (0, 1))
    cos, sin = ops.Cos()(size), ops.Sin()(size)
    first, second = (sin - cos, -(sin + cos)) if order else (cos + sin, sin - cos)
    far = (p * first - q / size * second) / ops.Sqrt()(math.pi * size)
    return select(size < 25, near, far * ops.Sign()(x) if order else far)


_kernel("j0")(functools.partial(_bessel_j, 0))
_kernel("j1")(functools.partial(_bessel_j, 1))

# Logistic functions, entropies and losses


@_kernel("logit")
def logit(p: Value) -> Value:
    offset = 2 * p - 1
    return select(_abs(offset) < 0.5, _log1p(offset) - _log1p(-offset), _log(p / (1 - p)))


@_kernel("log_expit")
def log_expit(x: Value) -> Value:
    return select(x < 0, x, 0) - _log1p(_exp(select(x < 0, x, -x)))


@_kernel("exprel")
def exprel(x: Value) -> Value:
    series = _polynomial(x, [1 / math.factorial(k + 1) for k in range(14)])
    return select(_abs(x) < 0.25, series, select(x.eq(np.inf), x, ops.Expm1()(x) / x))


def _times_log(x: Value, y: Value, log: Value) -> Value:
    """`x * log`, but zero if `x` is. With an infinite `log` the slope in `x` stays infinite."""
    steep = select(log > 0, ops.Sqrt()(x), 0 - ops.Sqrt()(x))
    return select(x.eq(0) & y.eq(y) & ~ops.is_finite(log), steep, x * log)


@_kernel("xlogy")
def xlogy(x: Value, y: Value) -> Value:
    return _times_log(x, y, _log(y))


@_kernel("xlog1py")
def xlog1py(x: Value, y: Value) -> Value:
    return _times_log(x, y, _log1p(y))


@_kernel("entr")
def entr(x: Value) -> Value:
    return select(x < 0, -np.inf, 0 - xlogy(x, x))


def _outside_domain(x: Value, y: Value) -> Value:
    return ((x < 0) | (y < 0) | (y.eq(0) & (x > 0))) & x.eq(x) & y.eq(y)


@_kernel("rel_entr")
def rel_entr(x: Value, y: Value) -> Value:
    log = select(ops.is_finite(_log(x / y)), _log(x / y), _log(x) - _log(y))
    return select(_outside_domain(x, y), np.inf, _times_log(x, y, log))


@_kernel("kl_div")
def kl_div(x: Value, y: Value) -> Value:
    return select(_outside_domain(x, y), np.inf, rel_entr(x, y) - x + y)


@_kernel("huber")
def huber(delta: Value, r: Value) -> Value:
    loss = select(_abs(r) <= delta, 0.5 * r * r, delta * (_abs(r) - 0.5 * delta))
    return select(delta < 0, np.inf, loss)


@_kernel("pseudo_huber")
def pseudo_huber(delta: Value, r: Value) -> Value:
    loss = delta * delta * ops.Expm1()(0.5 * _log1p((r / delta) * (r / delta)))
    return select(delta < 0, np.inf, select(delta.eq(0), 0, loss))


def _box_cox(log: Value, power: Value) -> Value:
    limit = select(power.eq(0), log, ops.Expm1()(power * log) / power)
    return select(ops.is_finite(log), log * exprel(power * log), limit)


_kernel("boxcox")(lambda x, power: _box_cox(_log(x), power))
_kernel("boxcox1p")(lambda x, power: _box_cox(_log1p(x), power))


@implements(scipy.special.softplus)
def softplus(x: Any, **options: Any) -> Any:
    return dispatch.call(np.logaddexp, (0, x), options)


def _peak(x: Any, axis: Any) -> Any:
    """What to subtract before exponentiating. It cancels, so it needs no derivative."""
    return TracedArray(ops.IgnoreDerivatives()(value_of(np.max(x, axis, keepdims=True))))


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = _peak(x, axis)
    return np.where(np.isfinite(peak), peak, 0)


@implements(scipy.special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(asarray(x) - _peak(asarray(x), axis))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = asarray(x) - _finite_peak(asarray(x), axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@implements(scipy.special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    given = [a] if b is None else [a, b]
    dtype = ufuncs.result_type(*given, 1.0)
    shape = ufuncs.common_shape((1,), *(asarray(each).shape for each in given))
    x, *weights = (TracedArray(value_of(each, dtype, shape)) for each in given)
    axes = tuple(range(len(shape))) if axis is None else integers(axis)
    counted = x.real if b is None else np.where(weights[0] == 0, -np.inf, x.real)
    peak = _finite_peak(counted, axes) if x.size else 0
    terms = np.exp(x - peak)
    if weights:  # A weight of zero absorbs anything.
        terms = np.where((weights[0] == 0) & ~np.isfinite(terms), 0, terms * weights[0])
    total = np.sum(terms, axes, keepdims=True)
    # Where every term is `-inf`, the logarithm's slope would make NaN of their zero tangents.
    is_empty = np.all(x.real == -np.inf, axes, keepdims=True)
    log = np.log((abs(total) if return_sign else total) + is_empty)
    parts = [log + np.where(is_empty, -np.inf, peak).astype(dtype), np.sign(total)]
    parts = parts if keepdims else [np.squeeze(part, axes)[()] for part in parts]
    return tuple(parts) if return_sign else parts[0]


@handles(scipy.special.logsumexp)
def ragged_logsumexp(function: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return on_filled(function, a * 1.0, -np.inf, axis, keepdims=keepdims)
