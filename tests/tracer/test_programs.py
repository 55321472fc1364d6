"""Programs written for plain NumPy, compiled and differentiated twice as they are."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import erf, logsumexp, softmax

import zymase as zy

pytestmark = pytest.mark.usefixtures("route")

rng = np.random.default_rng(0)

# Gravity

G = 0.7
MASSES = rng.uniform(0.5, 2, 3)


def accelerations(pos, softening=0.1):
    n = len(pos)
    acc = np.zeros((n, 3))
    for i in range(n):
        d = pos - pos[i]
        r = np.sqrt((d**2).sum(axis=1) + softening**2)
        acc[i] = G * np.sum(MASSES[:, None] * d / r[:, None] ** 3, axis=0)
    return acc


def n_body(start):
    pos, vel, dt = start.copy(), np.zeros_like(start), 0.02
    for _ in range(12):
        pos += 0.5 * dt * vel
        vel += dt * accelerations(pos)
        pos += 0.5 * dt * vel
    i, j = np.triu_indices(len(pos), k=1)
    potential = -G * np.sum(MASSES[i] * MASSES[j] / np.linalg.norm(pos[i] - pos[j], axis=1))
    return potential + np.einsum("i,ij,ij", MASSES, vel, vel)


# A mixture of Gaussians

POINTS = rng.normal(size=(20, 2))


def mixture_likelihood(theta):
    logits, means, scales = np.split(theta, [3, 9])
    n, d = POINTS.shape
    log_density = np.empty((n, 3))
    for k, (mean, entries) in enumerate(zip(means.reshape(3, d), scales.reshape(3, -1))):
        factor = np.zeros((d, d))
        factor[np.tril_indices(d)] = entries
        np.fill_diagonal(factor, np.exp(np.diag(factor)))
        z = solve_triangular(factor, (POINTS - mean).T, lower=True)
        log_det = 2 * np.log(factor.diagonal()).sum()
        log_density[:, k] = -0.5 * (np.sum(z**2, axis=0) + log_det + d * math.log(2 * math.pi))
    return -logsumexp(log_density + np.log(softmax(logits)), axis=1).mean()


# A Kalman filter

TRACK = np.cumsum(rng.normal(size=(30, 1)), axis=0)
TRACK[[4, 17]] = np.nan


class KalmanFilter:
    def __init__(self, dt, process_noise, sensor_noise):
        self.F = np.array([[1, dt], [0, 1]])
        self.H = np.array([[1.0, 0.0]])
        self.Q = process_noise * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        self.R = np.atleast_2d(sensor_noise)
        self.x, self.P = np.zeros(2), np.eye(2)

    def predict(self):
        self.x = self.F @ self.x
        self.P = self.F @ self.P @ self.F.T + self.Q

    def update(self, z):
        y = z - self.H @ self.x
        S = self.H @ self.P @ self.H.T + self.R
        K = self.P @ self.H.T @ np.linalg.inv(S)
        self.x += K @ y
        self.P = (np.eye(2) - K @ self.H) @ self.P
        return -0.5 * (y @ np.linalg.solve(S, y) + np.log(np.linalg.det(2 * np.pi * S)))


def kalman_likelihood(theta):
    tracker = KalmanFilter(*np.exp(theta))
    total = 0
    for z in TRACK:
        tracker.predict()
        if np.isnan(z).any():
            continue
        total += tracker.update(z)
    return total


# A Gaussian process

INPUTS = rng.uniform(-2, 2, (12, 2))
TARGETS = np.sin(INPUTS).sum(axis=1)


def squared_exponential(a, b, variance, lengths):
    distances = np.linalg.norm((a[:, None] - b[None]) / lengths, axis=-1)
    return variance * np.exp(-0.5 * distances**2)


def gp_marginal_likelihood(log_parameters):
    variance, noise, *lengths = np.exp(log_parameters)
    K = squared_exponential(INPUTS, INPUTS, variance, np.asarray(lengths))
    K[np.diag_indices_from(K)] += noise
    c, low = cho_factor(K, lower=True)
    alpha = cho_solve((c, low), TARGETS)
    return 0.5 * TARGETS.dot(alpha) + np.log(np.diag(c)).sum() + len(K) / 2 * np.log(2 * np.pi)


# A transformer block

TOKENS = rng.integers(0, 7, (2, 5))
EMBEDDING = rng.normal(size=(7, 8))


@dataclass
class Block:
    qkv: np.ndarray
    out: np.ndarray
    heads: int = 2

    def __call__(self, x):
        batch, time, width = x.shape
        h = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        q, k, v = (
            part.reshape(batch, time, self.heads, -1).transpose(0, 2, 1, 3)
            for part in np.split(h @ self.qkv, 3, axis=-1)
        )
        scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
        scores[..., np.triu(np.ones((time, time), dtype=bool), 1)] = -np.inf
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        y = np.einsum("bhts,bhsd->bthd", weights, v).reshape(batch, time, width) @ self.out
        return x + 0.5 * y * (1 + erf(y / np.sqrt(2)))


def attention_loss(weights):
    logits = Block(weights[:, :24], weights[:, 24:])(EMBEDDING[TOKENS]) @ EMBEDDING.T
    log_p = logits - logsumexp(logits, axis=-1, keepdims=True)
    return -np.take_along_axis(log_p[:, :-1], TOKENS[:, 1:, None], axis=-1).mean()


# Two-dimensional flow, by a spectral method


def enstrophy_after_flow(vorticity, viscosity=0.01, dt=0.01):
    n = vorticity.shape[0]
    kx, ky = np.meshgrid(np.fft.fftfreq(n, 1 / n), np.fft.rfftfreq(n, 1 / n), indexing="ij")
    k2 = kx**2 + ky**2
    inverse_k2 = np.divide(1, k2, out=np.zeros_like(k2), where=k2 > 0)
    aliased = (abs(kx) > n / 3) | (abs(ky) > n / 3)

    def advection(w_hat):
        psi = w_hat * inverse_k2
        u, v = np.fft.irfft2(1j * ky * psi), np.fft.irfft2(-1j * kx * psi)
        term = np.fft.rfft2(u * np.fft.irfft2(1j * kx * w_hat) + v * np.fft.irfft2(1j * ky * w_hat))
        term[aliased] = 0
        return -term

    w_hat = np.fft.rfft2(vorticity)
    for _ in range(20):
        w_hat = np.exp(-viscosity * k2 * dt) * (w_hat + dt * advection(w_hat))
    return 0.5 * np.sum(np.abs(w_hat) ** 2) / n**4


PROGRAMS = [
    (n_body, rng.normal(size=(3, 3))),
    (mixture_likelihood, rng.normal(size=18) / 2),
    (kalman_likelihood, rng.normal(size=3) / 2),
    (gp_marginal_likelihood, np.array([0.2, -2, 0.1, -0.3])),
    (attention_loss, rng.normal(size=(8, 32)) / 3),
    (enstrophy_after_flow, rng.normal(size=(8, 8))),
]


@pytest.mark.parametrize("f, x", PROGRAMS, ids=[f.__name__ for f, _ in PROGRAMS])
def test_value_gradient_and_curvature(f, x):
    @zy.compile
    def everything(x, v):
        return f(x), zy.grad(f)(x), zy.hvp(f, x, v)

    u, v = np.random.default_rng(1).normal(size=(2, *x.shape))
    value, gradient, curvature = everything(x, v)
    h = 1e-5
    along_u = lambda at: (f(at + h * u) - f(at - h * u)) / (2 * h)
    mixed = (along_u(x + h * v) - along_u(x - h * v)) / (2 * h)
    assert_allclose(value, f(x), rtol=1e-12)
    assert_allclose(np.vdot(gradient, u), along_u(x), rtol=1e-6)
    assert_allclose(np.vdot(curvature, u), mixed, rtol=1e-4)
