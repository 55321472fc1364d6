"""Loop kernels, written as NumPy users write them. Each runs as it is, and compiled."""

import numpy as np


def jacobi_1d(a, steps):
    a, b = a.copy(), a.copy()
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3
    return a


def jacobi_2d(u, steps):
    u, new = u.copy(), u.copy()
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, new = new, u
    return u


def heat_3d(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += 0.1 * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )
    return u


def gauss_seidel(u, sweeps):
    u = u.copy()
    n, m = u.shape
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


def cholesky(a):
    n = len(a)
    L = np.zeros_like(a)
    for i in range(n):
        for j in range(i):
            L[i, j] = (a[i, j] - L[i, :j] @ L[j, :j]) / L[j, j]
        L[i, i] = np.sqrt(a[i, i] - L[i, :i] @ L[i, :i])
    return L


def lu(a):
    a = a.copy()
    n = len(a)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        a[k], a[p] = a[p].copy(), a[k].copy()
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def triangular_solve(L, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - L[i, :i] @ x[:i]) / L[i, i]
    return x


def gram_schmidt(a):
    q = np.zeros_like(a)
    for j in range(a.shape[1]):
        v = a[:, j] - q[:, :j] @ (q[:, :j].T @ a[:, j])
        q[:, j] = v / np.linalg.norm(v)
    return q


def csr_product(ptr, cols, vals, x):
    y = np.zeros(len(ptr) - 1)
    for i in range(len(y)):
        y[i] = vals[ptr[i] : ptr[i + 1]] @ x[cols[ptr[i] : ptr[i + 1]]]
    return y


def common_subsequence(s, t):
    table = np.zeros((len(s) + 1, len(t) + 1), dtype=np.int64)
    for i in range(1, len(s) + 1):
        for j in range(1, len(t) + 1):
            if s[i - 1] == t[j - 1]:
                table[i, j] = table[i - 1, j - 1] + 1
            else:
                table[i, j] = max(table[i - 1, j], table[i, j - 1])
    return table[-1, -1]


def convolution(image, kernel):
    k = len(kernel)
    out = np.empty((image.shape[0] - k + 1, image.shape[1] - k + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + k, j : j + k] * kernel)
    return out


def mandelbrot(xs, ys, limit):
    counts = np.zeros((len(ys), len(xs)), dtype=np.int64)
    for i in range(len(ys)):
        for j in range(len(xs)):
            c = xs[j] + 1j * ys[i]
            z, n = 0j, 0
            while n < limit and z.real * z.real + z.imag * z.imag <= 4:
                z = z * z + c
                n += 1
            counts[i, j] = n
    return counts


def crc16(data):
    crc = 0xFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ 0xA001
            else:
                crc >>= 1
    return crc


def insertion_sort(a):
    a = a.copy()
    for i in range(1, len(a)):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1]
            j -= 1
    return a


def forces(positions, masses):
    total = np.zeros_like(positions)
    for i in range(len(positions)):
        for j in range(len(positions)):
            d = positions[j] - positions[i]
            total[i] += masses[j] * d / (d @ d + 0.01) ** 1.5
    return total


def heat_loss(u, steps):
    """Nonlinear diffusion, in place."""
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.1 * (1 + u[1:-1] ** 2) * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)


def wave_2d(u, speed, steps):
    old, now = u.copy(), u.copy()
    for _ in range(steps):
        curve = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
        curve -= 4 * now[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - old[1:-1, 1:-1] + speed[1:-1, 1:-1] * curve
        old, now = now, old
    return now


def maxwell_2d(hz, steps):
    hz, ex, ey = hz.copy(), np.zeros_like(hz), np.zeros_like(hz)
    for t in range(steps):
        ey[0, :] = np.sin(0.1 * t)
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def burgers(u, steps):
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = u - 0.05 * u * (right - left) + 0.2 * (left - 2 * u + right)
    return u


def tridiagonal(d, lower, middle, upper):
    n = len(d)
    c, x = np.empty(n), np.empty(n)
    c[0], x[0] = upper[0] / middle[0], d[0] / middle[0]
    for i in range(1, n):
        pivot = middle[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (d[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def rank_update(a, c):
    c = c.copy()
    for i in range(len(a)):
        c[i, : i + 1] *= 0.5
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return c


def covariance(data):
    n, m = data.shape
    centred = data - data.sum(axis=0) / n
    out = np.zeros((m, m))
    for i in range(m):
        out[i:, i] = out[i, i:] = centred[:, i] @ centred[:, i:] / (n - 1)
    return out


def normal_product(x, a):
    return (a @ x) @ a


def power_iteration(x, a, steps):
    for _ in range(steps):
        x = a @ x
        x = x / np.sqrt(x @ x)
    return x


def conjugate_gradients(b, a, steps):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    size = r @ r
    for _ in range(steps):
        q = a @ p
        step = size / (p @ q)
        x += step * p
        r -= step * q
        size, before = r @ r, size
        p = r + size / before * p
    return x


def shortest_paths(d):
    d = d.copy()
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k : k + 1] + d[k : k + 1, :])
    return d


def time_warping(s, t):
    cost = np.full((len(s) + 1, len(t) + 1), 1e30)
    cost[0, 0] = 0
    for i in range(len(s)):
        for j in range(len(t)):
            best = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = (s[i] - t[j]) ** 2 + best
    return cost[-1, -1]


def knapsack(values, weights, room):
    best = np.zeros(room + 1)
    for i in range(len(values)):
        for w in range(room, weights[i] - 1, -1):
            best[w] = max(best[w], best[w - weights[i]] + values[i])
    return best[-1]


def hidden_markov(moves, emits, seen):
    belief, total = np.ones(len(moves)) / len(moves), 0.0
    for symbol in seen:
        belief = (belief @ moves) * emits[symbol]
        scale = belief.sum()
        belief /= scale
        total += np.log(scale)
    return total


def deposit(x, cells):
    grid = np.zeros(cells + 1)
    for p in x:
        cell = int(p * cells)
        share = p * cells - cell
        grid[cell] += 1 - share
        grid[cell + 1] += share
    return grid


def lennard_jones(x):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            d = x[i] - x[j]
            r2 = d[0] ** 2 + d[1] ** 2 + d[2] ** 2
            if r2 < 9:
                energy += 4 * (r2**-6 - r2**-3)
    return energy


def leapfrog(x, masses, steps):
    v = np.zeros_like(x)
    for _ in range(steps):
        d = x[None, :, :] - x[:, None, :]
        weights = masses * ((d**2).sum(axis=2) + 0.1) ** -1.5
        v += 0.01 * (d * weights[:, :, None]).sum(axis=1)
        x = x + 0.01 * v
    return x


def julia_set(start, limit):
    z, counts = start.copy(), np.zeros(len(start), np.int64)
    for _ in range(limit):
        inside = np.abs(z) < 2
        z[inside] = z[inside] ** 2 + (-0.8 + 0.156j)
        counts[inside] += 1
    return counts


def lorenz(y, steps):
    def slope(y):
        return np.array([10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 2.5 * y[2]])

    h, path = 0.0005, np.empty((steps, 3))
    for n in range(steps):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[n] = y
    return path


def pendulums(angle, steps):
    speed = np.zeros_like(angle)
    for _ in range(steps):
        speed = speed - 0.01 * (np.sin(angle) + 0.1 * speed)
        angle = angle + 0.01 * speed
    return angle


def kalman(seen, a, h):
    x, p, total = np.zeros(len(a)), np.eye(len(a)), 0.0
    for y in seen:
        x, p = a @ x, a @ p @ a.T + 0.1 * np.eye(len(a))
        miss, s = y - h @ x, h @ p @ h.T + np.eye(len(h))
        gain = np.linalg.solve(s, h @ p).T
        x, p = x + gain @ miss, p - gain @ s @ gain.T
        total += miss @ miss
    return total


def recurrent_net(w, u, inputs):
    h = np.zeros(len(w))
    for x in inputs:
        h = np.tanh(w @ h + u @ x)
    return h


def mixture(means, points):
    total = 0.0
    for x in points:
        logs = -0.5 * ((x - means) ** 2).sum(axis=1)
        top = logs.max()
        total += top + np.log(np.exp(logs - top).sum())
    return total


def swirl(image):
    n, out = len(image), np.zeros_like(image)
    for i in range(n):
        for j in range(n):
            x, y = i - n / 2, j - n / 2
            turn = 2 * np.exp(-(x * x + y * y) / n**2 * 16)
            p = n / 2 + 0.7 * (x * np.cos(turn) - y * np.sin(turn))
            q = n / 2 + 0.7 * (x * np.sin(turn) + y * np.cos(turn))
            r, c = int(p), int(q)
            upper = (c + 1 - q) * image[r, c] + (q - c) * image[r, c + 1]
            lower = (c + 1 - q) * image[r + 1, c] + (q - c) * image[r + 1, c + 1]
            out[i, j] = (r + 1 - p) * upper + (p - r) * lower
    return out


def resonator(x):
    y = np.zeros_like(x)
    for n in range(2, len(x)):
        y[n] = 0.2 * x[n] + 0.1 * x[n - 1] + 1.2 * y[n - 1] - 0.5 * y[n - 2]
    return y


def moving_average(x, width):
    sums = np.cumsum(x)
    return (sums[width:] - sums[:-width]) / width
