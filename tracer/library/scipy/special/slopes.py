"""The functions of `scipy.special` that SciPy's own loops compute, with their partial derivatives.

A slope takes the result and then the arguments. Derivatives in an order or a shape mostly have no
closed form. Those are central differences of tenth order, good to about 12 digits, and to two fewer
with each further order.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import scipy.special as sc

from zymase.ir import Array, DType, Function, TensorType, Value, ops
from zymase.ir.ops.custom import no_derivative
from zymase.ir.ops.routine import Ufunc
from zymase.tracer.arrays import ufuncs
from zymase.tracer.arrays.array import result
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.equations.functions import Body, aside, constant, push, table, zeros
from zymase.tracer.python import calls

_STEPS = np.array([n for n in range(-5, 6) if n])
_WEIGHTS = np.array(
    [-((-1) ** abs(n)) * math.comb(10, 5 + n) / (n * math.comb(10, 5)) for n in _STEPS]
)
_ROOT_PI = math.sqrt(math.pi)


@dataclass(frozen=True)
class _Adapted:
    """An op's operands have one dtype, and it has one result."""

    function: Callable[..., Any]
    dtypes: tuple[DType, ...]
    output: int | None

    def __call__(self, *arrays: Array) -> Any:
        pairs = zip(arrays, self.dtypes, strict=True)
        found = self.function(*((x if t.kind == "c" else x.real).astype(t) for x, t in pairs))
        return found if self.output is None else found[self.output]


@dataclass(frozen=True)
class _Slopes:
    name: str
    slopes: tuple[Body | None, ...]
    dtypes: tuple[DType, ...]

    def __str__(self) -> str:
        return self.name

    @functools.cache  # noqa: B019
    def __call__(self, index: int, type: TensorType) -> Function:
        if (slope := self.slopes[index]) is None:
            raise no_derivative(
                f"scipy.special.{self.name} has no derivative in argument {index}. "
                "Pass it ignore_derivatives(x)"
            )

        def body(y: Any, *xs: Any) -> Any:
            own = (result(ops.convert(x.value, t)) for x, t in zip(xs, self.dtypes, strict=True))
            return slope(y, *own) + zeros(*type)

        return aside(body, [type] * (1 + len(self.dtypes)))


def _emitted(
    function: Any,
    slopes: Sequence[Body | None],
    operands: Sequence[Value],
    dtype: Any = None,
    output: int | None = None,
) -> Value:
    dtypes = tuple(x.dtype for x in operands)
    dtype = dtype or np.result_type(np.float32, *(t for t in dtypes if t.kind in "fc"))
    is_direct = isinstance(function, np.ufunc) and output is None and set(dtypes) == {dtype}
    called = function if is_direct else _Adapted(function, dtypes, output)
    op = Ufunc(called, len(operands), _Slopes(function.__name__, tuple(slopes), dtypes))
    return op(*(ops.convert(x, dtype) for x in operands))


RULED: dict[str, Callable[..., Any]] = {}
"""By name, the kernel. `formulas.py` has quicker ones for some real cases."""


def _rule(names: str, *slopes: Any) -> None:
    """For a ufunc with several results, `slopes` has a list for each."""

    def kernel(ufunc: Any, *operands: Value) -> Any:
        if ufunc.nout == 1:
            return _emitted(ufunc, slopes, operands)
        return tuple(_emitted(ufunc, each, operands, output=n) for n, each in enumerate(slopes))

    for name in names.split():
        RULED[name] = ufuncs.kernel(getattr(sc, name))(functools.partial(kernel, getattr(sc, name)))


def differences(f: Body, xs: Sequence[Any], index: int, radius: Any) -> Any:
    """The slope of `f` in one argument. It must be smooth on the scale of `radius / 5`."""
    step = constant(np.exp2(np.floor(np.log2(radius / 32)))) + zeros(xs[index].shape)
    given = [x[..., None] for x in xs]
    given[index] = given[index] + step[..., None] * table(_STEPS)
    return np.sum(f(*given) * table(_WEIGHTS), -1) / step


def _numerically(f: Body, index: int, radius: Body) -> Body:
    return lambda y, *xs: differences(
        f, [x.astype(np.result_type(x.dtype, float)) for x in xs], index, radius(*xs)
    )


def _partial(f: Body, index: int, *xs: Any) -> Any:
    return push(
        f, xs, [zeros(x.shape, x.dtype) + 1 if n == index else None for n, x in enumerate(xs)]
    )


def _as(f: Body, count: int) -> list[Body]:
    """The slopes of a formula."""
    return [functools.partial(lambda n, y, *xs: _partial(f, n, *xs), n) for n in range(count)]


# Bessel functions and their kin


def _in_order(f: Body) -> Body:
    return _numerically(
        f, 0, lambda v, x: 4 / (1 + abs(np.log(np.maximum(abs(x), 1e-300) / (2 + 2 * abs(v)))))
    )


def _neighbours(f: Body, below: float, above: float, own: Body = lambda y, x: 0) -> Body:
    return lambda y, v, x: below * f(v - 1, x) + above * f(v + 1, x) + own(y, x)


def _real_only(x: Any) -> Any:
    if x.dtype.kind == "c":
        raise no_derivative(
            "this scaled function is not analytic. Use the plain one for complex numbers"
        )
    return x


for _name, *_terms in [
    *((name, 0.5, -0.5) for name in ("jv", "yv", "hankel1", "hankel2")),
    ("iv", 0.5, 0.5),
    ("kv", -0.5, -0.5),
    ("ive", 0.5, 0.5, lambda y, x: -np.sign(_real_only(x)) * y),
    ("kve", -0.5, -0.5, lambda y, x: y),
    ("jve", 0.5, -0.5, lambda y, x: 0 * _real_only(x)),
    ("yve", 0.5, -0.5, lambda y, x: 0 * _real_only(x)),
    ("hankel1e", 0.5, -0.5, lambda y, x: -1j * y),
    ("hankel2e", 0.5, -0.5, lambda y, x: 1j * y),
]:
    _scaled = getattr(sc, str(_name))
    _rule(str(_name), _in_order(_scaled), _neighbours(_scaled, *cast(Any, _terms)))
_rule("yn", None, lambda y, n, x: _partial(sc.yv, 1, np.trunc(n * 1.0), x))
_rule("kn", None, lambda y, n, x: _partial(sc.kv, 1, np.trunc(n * 1.0), x))
for _name, _general in {"y": sc.yv, "k": sc.kv, "ke": sc.kve}.items():
    for _n in 0, 1:
        _rule(f"{_name[0]}{_n}{_name[1:]}", *_as(functools.partial(_general, _n), 1))


def _struve_slope(f: Body, above: float, y: Any, v: Any, x: Any) -> Any:
    """Near zero the recurrence would take differences of poles, so the series is used."""
    is_near = abs(x) < 0.25
    far, near = np.where(is_near, 1, x), np.where(is_near, x, 0.25) / 2
    k = table(np.arange(8.0))
    terms = (k + (v[..., None] + 1) / 2) * sc.rgamma(k + 1.5) * sc.rgamma(k + v[..., None] + 1.5)
    series = functools.reduce(
        lambda total, n: total * (2 * above * near * near) + terms[..., n], range(7, -1, -1), 0
    )
    rest = (far / 2) ** v * sc.rgamma(v + 1.5) / (2 * _ROOT_PI)
    return np.where(is_near, near**v * series, _neighbours(f, 0.5, above)(y, v, far) + rest)


_rule("struve", _in_order(sc.struve), functools.partial(_struve_slope, sc.struve, -0.5))
_rule("modstruve", _in_order(sc.modstruve), functools.partial(_struve_slope, sc.modstruve, 0.5))


def _spherical(function: Any, below: int, above: int) -> None:
    def slope(y: Any, n: Any, z: Any) -> Any:
        lower, higher = spherical(np.maximum(n - 1, 0), z), spherical(n + 1, z)
        return (below * n * lower + above * (n + 1) * higher) / (2 * n + 1)

    @implements(function)
    def spherical(n: Any, z: Any, derivative: Any = False) -> Any:
        n, z = np.broadcast_arrays(asarray(n).astype(np.int64), asarray(z) * 1.0)
        return (
            slope(None, n, z)
            if derivative
            else result(_emitted(function, [None, slope], [n.value, z.value]))
        )


for _name, _below, _above in ("jn", 1, -1), ("yn", 1, -1), ("in", 1, 1), ("kn", -1, -1):
    _spherical(getattr(sc, f"spherical_{_name}"), _below, _above)
_rule(
    "airy",
    [lambda y, x: sc.airy(x)[1]],
    [lambda y, x: x * sc.airy(x)[0]],
    [lambda y, x: sc.airy(x)[3]],
    [lambda y, x: x * sc.airy(x)[2]],
)

# Elliptic integrals and functions. The hypergeometric forms have no removable singularity at zero.


def _delta(phi: Any, m: Any) -> Any:
    return np.sqrt(1 - m * np.sin(phi) ** 2)


_rule("ellipk", lambda y, m: math.pi / 8 * sc.hyp2f1(1.5, 1.5, 2, m))
_rule("ellipe", lambda y, m: -math.pi / 8 * sc.hyp2f1(0.5, 1.5, 2, m))
_rule(
    "ellipkm1",
    lambda y, p: np.where(
        p < 0.5, (p * y - sc.ellipe(1 - p)) / (2 * p * (1 - p)), -_partial(sc.ellipk, 0, 1 - p)
    ),
)
_rule(
    "ellipkinc", lambda y, *xs: 1 / _delta(*xs), _numerically(sc.ellipkinc, 1, lambda phi, m: 1 - m)
)
_rule("ellipeinc", lambda y, *xs: _delta(*xs), _numerically(sc.ellipeinc, 1, lambda phi, m: 1 - m))


def _jacobi(n: int, in_amplitude: Body) -> list[Body]:
    """Each is a function of the amplitude, which inverts `ellipkinc`."""

    def in_argument(y: Any, u: Any, m: Any) -> Any:
        sn, cn, dn, _ = sc.ellipj(u, m)
        return in_amplitude(sn, cn, dn, m) * dn

    def in_parameter(y: Any, u: Any, m: Any) -> Any:
        sn, _, dn, phi = sc.ellipj(u, m)
        return -in_argument(y, u, m) * _partial(sc.ellipkinc, 1, phi, m) - (
            sn * sn / (2 * dn) if n == 2 else 0
        )

    return [in_argument, in_parameter]


_rule(
    "ellipj",
    *map(
        _jacobi,
        range(4),
        [
            lambda s, c, d, m: c,
            lambda s, c, d, m: -s,
            lambda s, c, d, m: -m * s * c / d,
            lambda *_: 1,
        ],
    ),
)
for _name in "elliprc", "elliprd", "elliprf", "elliprg", "elliprj":
    _f = getattr(sc, _name)
    _rule(_name, *(_numerically(_f, n, lambda *xs, n=n: abs(xs[n])) for n in range(_f.nin)))

# Exponential integrals, error functions and others


def _faddeeva_slope(y: Any, z: Any) -> Any:
    """Far out, the two terms of the plain formula cancel. The asymptotic series has the rest."""
    series = [math.prod(range(1, 2 * n, 2)) for n in range(24, 0, -1)]
    far = -2j / _ROOT_PI * np.polyval(table(np.array([*series, 0], float)), 0.5 / (z * z))
    return np.where((abs(z) > 7) & (z.imag >= 0), far, 2j / _ROOT_PI - 2 * z * y)


def _voigt(x: Any, sigma: Any, gamma: Any) -> Any:
    scale = sigma * math.sqrt(2)
    return np.where(
        sigma == 0,
        gamma / (math.pi * (x * x + gamma * gamma)),
        sc.wofz((x + 1j * gamma) / scale).real / (scale * _ROOT_PI),
    )


_rule("wofz", _faddeeva_slope)
_rule(
    "dawsn",
    lambda y, x: (
        1 - 2 * x * y if x.dtype.kind == "c" else _ROOT_PI / 2 * _partial(sc.wofz, 0, x + 0j).imag
    ),
)
_rule("voigt_profile", *_as(_voigt, 3))
_rule("erf", lambda y, x: 2 / _ROOT_PI * np.exp(-x * x))
_rule("erfc", lambda y, x: -2 / _ROOT_PI * np.exp(-x * x))
_rule("erfi", lambda y, x: 2 / _ROOT_PI * np.exp(x * x))
_rule("erfcx", lambda y, x: 1j * _faddeeva_slope(y, 1j * x))
_rule(
    "fresnel",
    [lambda y, x: np.sin(math.pi / 2 * x * x)],
    [lambda y, x: np.cos(math.pi / 2 * x * x)],
)
_rule(
    "owens_t",
    lambda y, h, a: -np.exp(-h * h / 2) * sc.erf(a * h / math.sqrt(2)) / math.sqrt(8 * math.pi),
    lambda y, h, a: np.exp(-h * h * (1 + a * a) / 2) / (2 * math.pi * (1 + a * a)),
)
_rule("sindg", lambda y, x: sc.cosdg(x) * (math.pi / 180))
_rule("cosdg", lambda y, x: sc.sindg(x) * (-math.pi / 180))
_rule("tandg", lambda y, x: (1 + y * y) * (math.pi / 180))
_rule("exp1", lambda y, x: -np.exp(-x) / x)
_rule("expi", lambda y, x: np.exp(x) / x)
_rule(
    "expn",
    None,
    lambda y, n, x: np.where(n < 1, -y * (1 + 1 / x), -sc.expn(np.maximum(n - 1, 0), x)),
)
_rule("sici", [lambda y, x: calls.call(sc.spherical_jn, 0, x)], [lambda y, x: np.cos(x) / x])
_rule("shichi", [lambda y, x: calls.call(sc.spherical_in, 0, x)], [lambda y, x: np.cosh(x) / x])
_rule("spence", lambda y, x: -sc.hyp2f1(1, 1, 2, 1 - x))
_rule("wrightomega", lambda y, x: y / (1 + y))
_rule("loggamma", lambda y, x: sc.digamma(x))
_rule("gamma", lambda y, x: y * sc.digamma(x))
_rule("digamma", _numerically(sc.digamma, 0, lambda z: abs(z - np.minimum(np.round(z.real), 0))))


@implements(sc.lambertw)
def lambertw(z: Any, k: Any = 0, tol: Any = 1e-8) -> Any:
    z, k, tol = np.broadcast_arrays(asarray(z), asarray(k), asarray(tol))
    slopes = [lambda y, *_: np.exp(-y) / (1 + y), None, None]
    return result(
        _emitted(
            sc.lambertw, slopes, [value_of(z, complex), value_of(k, np.int64), value_of(tol, float)]
        )
    )


@implements(sc.zeta)
def zeta(x: Any, q: Any = None) -> Any:
    given = [
        value_of(each, float)
        for each in np.broadcast_arrays(*map(asarray, [x] if q is None else [x, q]))
    ]
    slopes = [
        _numerically(zeta, 0, lambda x, q=1: np.minimum(abs(x - 1), 4 / (1 + abs(np.log(q))))),
        lambda y, x, q: -x * zeta(x + 1, q),
    ]
    return result(_emitted(sc.zeta, slopes, given))


def _hypergeometric(name: str, above: int, slope: Body) -> None:
    """The parameters after the first `above` have poles at the integers from zero down."""
    f = getattr(sc, name)

    def radius(n: int, *xs: Any) -> Any:
        growth = 2 / (1 + np.log1p(abs(xs[-1])) + np.log1p(sum(map(abs, xs[:-1]))))
        return (
            growth if n < above else np.minimum(growth, abs(xs[n] - np.minimum(np.round(xs[n]), 0)))
        )

    _rule(
        name, *(_numerically(f, n, functools.partial(radius, n)) for n in range(f.nin - 1)), slope
    )


_hypergeometric("hyp0f1", 0, lambda y, b, x: sc.hyp0f1(b + 1, x) / b)
_hypergeometric("hyp1f1", 1, lambda y, a, b, x: a / b * sc.hyp1f1(a + 1, b + 1, x))
_hypergeometric("hyp2f1", 2, lambda y, a, b, c, x: a * b / c * sc.hyp2f1(a + 1, b + 1, c + 1, x))
_rule("hyperu", None, None, lambda y, a, b, x: -a * sc.hyperu(a + 1, b + 1, x))

# Orthogonal polynomials. The slope of each is one of the next lower degree.

for _name, _lower in {
    "jacobi": lambda m, a, b, x: (m + a + b + 2) / 2 * sc.eval_jacobi(m, a + 1, b + 1, x),
    "gegenbauer": lambda m, a, x: 2 * a * sc.eval_gegenbauer(m, a + 1, x),
    "legendre": lambda m, x: sc.eval_gegenbauer(m, 1.5, x),
    "sh_legendre": lambda m, x: 2 * sc.eval_gegenbauer(m, 1.5, 2 * x - 1),
    "chebyt": lambda m, x: (m + 1) * sc.eval_chebyu(m, x),
    "sh_chebyt": lambda m, x: 2 * (m + 1) * sc.eval_chebyu(m, 2 * x - 1),
    "chebyu": lambda m, x: 2 * sc.eval_gegenbauer(m, 2.0, x),
    "sh_chebyu": lambda m, x: 4 * sc.eval_gegenbauer(m, 2.0, 2 * x - 1),
    "laguerre": lambda m, x: -sc.eval_genlaguerre(m, 1.0, x),
    "genlaguerre": lambda m, a, x: -sc.eval_genlaguerre(m, a + 1, x),
    "hermite": lambda m, x: 2 * (m + 1) * sc.eval_hermite(m, x),
    "hermitenorm": lambda m, x: (m + 1) * sc.eval_hermitenorm(m, x),
}.items():
    _f = getattr(sc, f"eval_{_name}")
    _shapes = (
        _numerically(_f, n, lambda *xs, n=n: np.minimum(xs[n] + 0.5, 1))
        for n in range(1, _f.nin - 1)
    )
    _rule(
        f"eval_{_name}",
        None,
        *_shapes,
        lambda y, n, *xs, f=_lower: np.where(n == 0, 0, f(np.where(n == 0, 0, n - 1), *xs)),
    )

# Distribution functions and their inverses


def _in_shape(lower: Body, upper: Body, index: int, sign: int) -> Body:
    """By differences of the smaller tail, with a step that suits how quickly that changes."""

    def slope(y: Any, *xs: Any) -> Any:
        xs = tuple(x.astype(float) for x in xs)
        is_lower = (lower(*xs) < 0.5)[..., None]

        def tail(*given: Any) -> Any:
            return np.where(is_lower, lower(*given), -upper(*given))

        near = [x[..., None] for x in xs]
        near[index] = near[index] * table([1 - 1e-7, 1 + 1e-7])
        left, right = np.moveaxis(constant(tail(*near)), -1, 0)
        rate = np.nan_to_num(abs((right - left) / (right + left))) * 1e7
        return sign * differences(tail, xs, index, abs(xs[index]) / (1 + rate / 3))

    return slope


def _distribution(lower: str, upper: str, density: Body, complement: Any = None) -> None:
    """The point is the last argument."""
    below, above = getattr(sc, lower), complement or getattr(sc, upper)
    for name, sign in (lower, 1), (upper, -1):
        shapes = (_in_shape(below, above, n, sign) for n in range(below.nin - 1))
        _rule(name, *shapes, lambda y, *xs, sign=sign: sign * density(*xs))


def _power_times(x: Any, power: Any, log: Any) -> Any:
    """`x ** power * exp(log)`, without overflow, and smooth at zero where that is."""
    is_near = (x == 0) | (x > 0) & (x < 0.01) & (abs(power) < 16)
    return np.where(is_near, x**power * np.exp(log), np.exp(power * np.log(x) + log))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    scale = -sc.betaln(a, b)
    return np.where(
        x < 0.5,
        _power_times(x, a - 1, (b - 1) * np.log1p(-x) + scale),
        _power_times(1 - x, b - 1, (a - 1) * np.log(x) + scale),
    )


_distribution("gammainc", "gammaincc", lambda a, x: _power_times(x, a - 1, -x - sc.gammaln(a)))
_distribution("betainc", "betaincc", _beta_density)
_distribution(
    "stdtr",
    "",
    lambda df, t: (
        np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - sc.betaln(df / 2, 0.5)) / np.sqrt(df)
    ),
    lambda df, t: sc.stdtr(df, -t),
)
_rule("fdtr", *_as(lambda m, n, x: sc.betainc(m / 2, n / 2, m * x / (n + m * x)), 3))
_rule("fdtrc", *_as(lambda m, n, x: sc.betainc(n / 2, m / 2, n / (n + m * x)), 3))
_rule("bdtr", None, None, lambda y, k, n, p: -_beta_density(np.floor(k) + 1, n - np.floor(k), p))


def _inverse_slope(f: Any, index: int, y: Any, *xs: Any) -> Any:
    point = *xs[:-1], y
    return (1 if index == len(xs) - 1 else -_partial(f, index, *point)) / _partial(
        f, len(xs) - 1, *point
    )


for _name, _f in {
    "gammaincinv": sc.gammainc,
    "gammainccinv": sc.gammaincc,
    "betaincinv": sc.betainc,
    "betainccinv": sc.betaincc,
    "stdtrit": sc.stdtr,
    "chdtri": sc.chdtrc,
    "fdtri": sc.fdtr,
    "ndtri_exp": sc.log_ndtr,
}.items():
    _rule(_name, *(functools.partial(_inverse_slope, _f, n) for n in range(_f.nin)))
