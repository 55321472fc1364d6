"""Special functions and the Fourier transform."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from zymase.ir.ops import special
from zymase.ir.ops.fourier import FFT
from zymase.runtime.xla.primitives.basic import ELEMENTWISE, lower

ELEMENTWISE.update(
    {
        special.Erf: lax.erf,
        special.Erfc: lax.erfc,
        special.ErfInv: lax.erf_inv,
        special.Lgamma: lax.lgamma,
        special.Digamma: lax.digamma,
        special.Igamma: lax.igamma,
        special.Igammac: lax.igammac,
    }
)


@lower.register
def _fft(op: FFT, x: Any) -> Any:
    return lax.fft(x, lax.FftType[op.kind], op.lengths)


@lower.register
def _ndtri(op: special.Ndtri, p: Any) -> Any:
    from jax.scipy.special import ndtri  # Slow to import, and rarely needed.

    return ndtri(p.astype(np.promote_types(p.dtype, np.float32))).astype(p.dtype)


@lower.register
def _polygamma(op: special.Polygamma, n: Any, x: Any) -> Any:
    """XLA's series holds only for positive arguments, so the others are reflected."""
    part, sign = x - lax.floor(x), 2 * (n % 2) - 1
    points = jnp.stack([jnp.where(x < 0, part, x), 1 - part, 1 + abs(x)])
    near, mirrored, far = lax.polygamma(jnp.broadcast_to(n, points.shape), points)
    y = jnp.where(x < 0, near + sign * (mirrored - far), near)
    pole = jnp.where((n == 0) & (x < 0), np.nan, sign * np.inf)
    return jnp.where((x <= 0) & (part == 0), pole, jnp.where((x == np.inf) & (n > 0), 0, y))


@lower.register
def _bessel_i(op: special.BesselI, x: Any) -> Any:
    y = _scaled_bessel_i(op.order, x)
    if op.scaled:
        return y
    root = lax.exp(abs(x) / 2)
    return y * root * root


def _scaled_bessel_i(order: int, x: Any) -> Any:
    """The recurrence in the order is unstable for small arguments, which take the power series."""
    if order < 2:
        return (lax.bessel_i1e if order else lax.bessel_i0e)(x)
    before, large = lax.bessel_i0e(x), lax.bessel_i1e(x)
    for n in range(1, order):
        before, large = large, before - 2 * n * large / x
    reach, series = order * order / 2, jnp.ones_like(x)
    for k in range(int(reach) + 12, 0, -1):
        series = 1 + series * (x * x) * (1 / (4 * k * (k + order)))
    small = series * (x / 2) ** order * lax.exp(-abs(x)) / math.factorial(order)
    return jnp.where(abs(x) < reach, small, large)
