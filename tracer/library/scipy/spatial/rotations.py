"""`Rotation`, as unit quaternions with the scalar last. All is smooth at the identity."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.equations.functions import repeat, table
from zymase.tracer.library.numpy.operands import as_array, fresh, require
from zymase.tracer.library.stand_ins import Made
from zymase.tracer.python import calls

_SHEARED = Rotation.from_matrix([[1, 1, 0], [0, 1, 0], [0, 0, 1]])
_ORTHOGONALISES = math.isclose(_SHEARED.magnitude(), math.atan(0.5))
"""Whether `from_matrix` takes the nearest rotation, as it does from SciPy 1.15.2 on."""


def _vectors(x: Any, *shape: int) -> Any:
    given = as_array(x).astype(float)
    if given.shape[-len(shape) :] != shape:
        raise ValueError(
            f"Expected an array of shape {shape} or a stack of those, got {given.shape}"
        )
    return given


def _square(v: Any) -> Any:
    return np.sum(v * v, -1, keepdims=True)


def _unit(q: Any) -> Any:
    return q / np.sqrt(_square(q))


def _near_zero(square: Any, series: list[float], otherwise: Any) -> Any:
    return np.where(square < 1e-3, np.polyval(table(series[::-1]), square), otherwise)


def _composed(p: Any, q: Any) -> Any:
    u, a, v, b = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    return np.concatenate(
        [a * v + b * u + np.cross(u, v), a * b - np.sum(u * v, -1, keepdims=True)], -1
    )


def _from_quat(quat: Any, *, scalar_first: Any = False) -> Any:
    q = _vectors(quat, 4)
    require(_square(q) != 0, ValueError, "Found zero norm quaternions in `quat`.")
    return _unit(np.roll(q, -1, -1) if scalar_first else q)


def _from_rotvec(rotvec: Any, degrees: Any = False) -> Any:
    half = _vectors(rotvec, 3) * (math.pi / 360 if degrees else 0.5)
    angle = np.sqrt(square := _square(half))
    sinc, cos = ([(-1) ** n / math.factorial(2 * n + odd) for n in range(7)] for odd in (1, 0))
    return np.concatenate(
        [
            half * _near_zero(square, sinc, np.sin(angle) / angle),
            _near_zero(square, cos, np.cos(angle)),
        ],
        -1,
    )


def _from_mrp(mrp: Any) -> Any:
    v = _vectors(mrp, 3)
    return np.concatenate([2 * v, 1 - _square(v)], -1) / (1 + _square(v))


def _cofactors(m: Any) -> tuple[Any, Any]:
    """Also the determinant."""
    found = np.cross(np.roll(m, -1, -2), np.roll(m, -2, -2))
    return found, np.sum(found[..., :1, :] * m[..., :1, :], -1, keepdims=True)


def _from_matrix(matrix: Any, *, assume_valid: Any = False) -> Any:
    """Newton's iteration finds the nearest rotation. It goes on well after it has converged, so
    that its derivatives have too.
    """

    def nearer(_: Any, m: Any) -> Any:
        cofactors, determinant = _cofactors(m)
        scale = np.cbrt(determinant)
        return (m / scale + cofactors / scale**2) / 2

    m = _vectors(matrix, 3, 3)
    if _ORTHOGONALISES and not assume_valid:
        require(
            ~(_cofactors(m)[1] <= 0),
            ValueError,
            "Non-positive determinant (left-handed or null coordinate frame) in rotation matrix",
        )
        (m,) = repeat(16, nearer, m)
    trace = np.trace(m, 0, -2, -1)[..., None]
    twist = np.stack([m[..., j, k] - m[..., k, j] for j, k in ((2, 1), (0, 2), (1, 0))], -1)
    upper = np.concatenate(
        [m + m.mT + table(np.eye(3)) * (1 - trace[..., None]), twist[..., None]], -1
    )
    outer = np.concatenate([upper, np.concatenate([twist, 1 + trace], -1)[..., None, :]], -2)
    best = np.argmax(np.concatenate([np.diagonal(m, 0, -2, -1), trace], -1), -1)
    return _unit(np.take_along_axis(outer, best[..., None, None], -2)[..., 0, :])


def _axes(seq: str) -> list[int]:
    Rotation.from_euler(seq, np.zeros(len(seq)))
    return ["xyz".index(letter) for letter in seq.lower()]


def _from_euler(seq: str, angles: Any, degrees: Any = False) -> Any:
    given = as_array(angles).astype(float) * (math.pi / 360 if degrees else 0.5)
    shape = Rotation.from_euler(seq, np.zeros(given.shape)).as_quat().shape
    half = given.reshape(*shape[:-1], len(seq))
    turns = [
        np.sin(half[..., n, None]) * table(np.eye(4)[axis])
        + np.cos(half[..., n, None]) * table(np.eye(4)[3])
        for n, axis in enumerate(_axes(seq))
    ]
    return functools.reduce(_composed, turns if seq.isupper() else turns[::-1])


def _quaternions(rotation: Any) -> Any:
    return rotation.q if type(rotation) is _Rotations else as_array(calls.call(rotation.as_quat))


def _real(q: Any) -> Any:
    return Rotation(q, normalize=False)


def _rotations(q: Any) -> _Rotations:
    return _Rotations(_real, q)


class _Rotations(Made):
    stands_for = Rotation

    def prepare(self, q: Any) -> None:
        self.q, self.single, self.shape = q, q.ndim == 1, q.shape[:-1]

    def _positive(self) -> Any:
        x, y, z, w = (self.q[..., n, None] for n in range(4))
        return np.where(
            np.where(w != 0, w, np.where(x != 0, x, np.where(y != 0, y, z))) < 0, -self.q, self.q
        )

    def as_quat(self, canonical: Any = False, *, scalar_first: Any = False) -> Any:
        return np.roll(self._positive() if canonical else self.q, int(scalar_first), -1)

    def as_matrix(self) -> Any:
        v, w, unit = self.q[..., :3], self.q[..., 3, None, None], table(np.eye(3))
        turn = np.cross(unit, v[..., None, :])
        return (w * w - _square(v)[..., None]) * unit + 2 * (
            v[..., None] * v[..., None, :] + w * turn
        )

    def as_rotvec(self, degrees: Any = False) -> Any:
        v, w = (q := self._positive())[..., :3], q[..., 3:]
        sine, arcsin = (
            np.sqrt(_square(v)),
            [math.comb(2 * n, n) / 4**n / (2 * n + 1) for n in range(9)],
        )
        return (
            v
            * _near_zero(_square(v), arcsin, np.arctan2(sine, w) / sine)
            * (360 / math.pi if degrees else 2)
        )

    def as_mrp(self) -> Any:
        q = np.where(self.q[..., 3:] < 0, -self.q, self.q)
        return q[..., :3] / (1 + q[..., 3:])

    def as_euler(self, seq: str, degrees: Any = False, *, suppress_warnings: Any = False) -> Any:
        """At gimbal lock the third angle is zero."""
        i, j, k = _axes(seq)[:: 1 if seq.islower() else -1]
        other, q = 3 - i - j, np.moveaxis(self.q, -1, 0)
        sign = (i - j) * (j - other) * (other - i) // 2
        a, b, c, d = q[3], q[i], q[j], q[other] * sign
        a, b, c, d = (a, b, c, d) if i == k else (a - c, b + d, c + a, d - b)
        middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
        mean, gap, way = np.arctan2(b, a), np.arctan2(d, c), 1 if seq.islower() else -1
        is_locked = (abs(middle) <= 1e-7) | (abs(middle - math.pi) <= 1e-7)
        whole = np.where(middle < 1, 2 * mean, -2 * way * gap)
        first, last = (
            np.where(is_locked, x, y)
            for x, y in zip([whole, 0][::way], [mean - gap, mean + gap], strict=True)
        )
        angles = np.stack(
            [first, middle, last] if i == k else [first, middle - math.pi / 2, last * sign], -1
        )[..., ::way]
        angles = angles + 2 * math.pi * ((angles < -math.pi) * 1.0 - (angles > math.pi))
        return angles * (180 / math.pi) if degrees else angles

    def apply(self, vectors: Any, inverse: Any = False) -> Any:
        m = self.as_matrix()
        return np.sum((m.mT if inverse else m) * _vectors(vectors, 3)[..., None, :], -1)

    def inv(self) -> Any:
        return _rotations(self.q * table([-1.0, -1, -1, 1]))

    def magnitude(self) -> Any:
        return np.sqrt(np.sum(self.as_rotvec() ** 2, -1))

    def __mul__(self, other: Any) -> Any:
        return (
            _rotations(_unit(_composed(self.q, _quaternions(other))))
            if isinstance(other, Rotation)
            else NotImplemented
        )

    def __rmul__(self, other: Any) -> Any:
        return (
            _rotations(_quaternions(other)) * self
            if isinstance(other, Rotation)
            else NotImplemented
        )

    __imul__ = __mul__

    def __pow__(self, n: Any) -> Any:
        if type(n) is int and abs(n) == 1:
            return self if n > 0 else self.inv()
        return _rotations(_from_rotvec(n * self.as_rotvec()))

    def __len__(self) -> int:
        if self.single:
            raise TypeError("Single rotation has no len().")
        return len(self.q)

    def __getitem__(self, key: Any) -> Any:
        if self.single:
            raise TypeError("Single rotation is not subscriptable.")
        return _rotations(fresh(self.q[key]))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return True


def _concatenate(rotations: Any) -> Any:
    if isinstance(rotations, Rotation):
        return _quaternions(rotations)
    return np.concatenate([np.atleast_2d(_quaternions(each)) for each in rotations])


def _made(quaternions: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Older versions of SciPy have these as class methods."""
    return _rotations(
        quaternions(*arguments[bool(arguments) and arguments[0] is Rotation :], **options)
    )


for _function in _from_quat, _from_rotvec, _from_mrp, _from_matrix, _from_euler, _concatenate:
    _theirs = getattr(Rotation, _function.__name__[1:])
    implements(getattr(_theirs, "__func__", _theirs))(functools.partial(_made, _function))
implements(Rotation.apply)(
    lambda self, *given, **named: _rotations(_quaternions(self)).apply(*given, **named)
)
