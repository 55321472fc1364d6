"""The loop kernels ported by hand to JAX: loops become combinators, and ragged slices masks.

Where trips are independent, the port drops the loop, as a JAX user would.
"""

import jax
import jax.numpy as jnp
from jax import lax


def jacobi_1d(a, steps):
    def step(_, state):
        a, b = state
        b = b.at[1:-1].set((a[:-2] + a[1:-1] + a[2:]) / 3)
        return a.at[1:-1].set((b[:-2] + b[1:-1] + b[2:]) / 3), b

    return lax.fori_loop(0, steps, step, (a, a))[0]


def jacobi_2d(u, steps):
    def step(_, u):
        mean = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u.at[1:-1, 1:-1].set(mean)

    return lax.fori_loop(0, steps, step, u)


def heat_3d(u, steps):
    def step(_, u):
        inner = u[1:-1, 1:-1, 1:-1]
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
        around += u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        return u.at[1:-1, 1:-1, 1:-1].set(inner + 0.1 * (around - 6 * inner))

    return lax.fori_loop(0, steps, step, u)


def gauss_seidel(u, sweeps):
    n, m = u.shape

    def row(i, u):
        def point(j, u):
            return u.at[i, j].set(0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]))

        return lax.fori_loop(1, m - 1, point, u)

    return lax.fori_loop(0, sweeps, lambda _, u: lax.fori_loop(1, n - 1, row, u), u)


def cholesky(a):
    index = jnp.arange(len(a))

    def row(i, L):
        def entry(j, L):
            return L.at[i, j].set((a[i, j] - jnp.where(index < j, L[i], 0) @ L[j]) / L[j, j])

        L = lax.fori_loop(0, i, entry, L)
        return L.at[i, i].set(jnp.sqrt(a[i, i] - L[i] @ L[i]))

    return lax.fori_loop(0, len(a), row, jnp.zeros_like(a))


def lu(a):
    index = jnp.arange(len(a))

    def step(k, a):
        p = jnp.argmax(jnp.where(index >= k, jnp.abs(a[:, k]), -1))
        a = a.at[jnp.array([k, p])].set(a[jnp.array([p, k])])
        factors = jnp.where(index > k, a[:, k] / a[k, k], 0)
        a = a.at[:, k].set(jnp.where(index > k, factors, a[:, k]))
        return a - jnp.outer(factors, jnp.where(index > k, a[k], 0))

    return lax.fori_loop(0, len(a) - 1, step, a)


def triangular_solve(L, b):
    return lax.fori_loop(
        0, len(b), lambda i, x: x.at[i].set((b[i] - L[i] @ x) / L[i, i]), jnp.zeros_like(b)
    )


def gram_schmidt(a):
    def step(j, q):
        v = a[:, j] - q @ (a[:, j] @ q)
        return q.at[:, j].set(v / jnp.linalg.norm(v))

    return lax.fori_loop(0, a.shape[1], step, jnp.zeros_like(a))


def csr_product(ptr, cols, vals, x):
    count = len(ptr) - 1
    rows = jnp.repeat(jnp.arange(count), jnp.diff(ptr), total_repeat_length=len(vals))
    return jax.ops.segment_sum(vals * x[cols], rows, count, indices_are_sorted=True)


def common_subsequence(s, t):
    def row(i, table):
        def entry(j, table):
            skipping = jnp.maximum(table[i - 1, j], table[i, j - 1])
            best = jnp.where(s[i - 1] == t[j - 1], table[i - 1, j - 1] + 1, skipping)
            return table.at[i, j].set(best)

        return lax.fori_loop(1, len(t) + 1, entry, table)

    return lax.fori_loop(1, len(s) + 1, row, jnp.zeros((len(s) + 1, len(t) + 1), int))[-1, -1]


def convolution(image, kernel):
    def pixel(i, j):
        return jnp.sum(lax.dynamic_slice(image, (i, j), kernel.shape) * kernel)

    rows, columns = (jnp.arange(n - len(kernel) + 1) for n in image.shape)
    return jax.vmap(lambda i: jax.vmap(lambda j: pixel(i, j))(columns))(rows)


def mandelbrot(xs, ys, limit):
    def pixel(c):
        def goes_on(state):
            z, n = state
            return (n < limit) & (z.real * z.real + z.imag * z.imag <= 4)

        return lax.while_loop(goes_on, lambda s: (s[0] * s[0] + c, s[1] + 1), (0 * c, 0))[1]

    return jax.vmap(jax.vmap(pixel))(xs + 1j * ys[:, None])


def crc16(data):
    def step(crc, byte):
        crc ^= byte.astype(int)
        for _ in range(8):
            crc = jnp.where(crc & 1, (crc >> 1) ^ 0xA001, crc >> 1)
        return crc, None

    return lax.scan(step, 0xFFFF, data)[0]


def insertion_sort(a):
    def insert(i, a):
        def swap(state):
            a, j = state
            return a.at[j - 1].set(a[j]).at[j].set(a[j - 1]), j - 1

        return lax.while_loop(lambda s: (s[1] > 0) & (s[0][s[1] - 1] > s[0][s[1]]), swap, (a, i))[0]

    return lax.fori_loop(1, len(a), insert, a)


def forces(positions, masses):
    d = positions - positions[:, None]
    return jnp.sum(masses[:, None] * d / (jnp.sum(d * d, -1, keepdims=True) + 0.01) ** 1.5, 1)


def heat_loss(u, steps):
    def step(_, u):
        inner = u[1:-1]
        return u.at[1:-1].set(inner + 0.1 * (1 + inner**2) * (u[2:] - 2 * inner + u[:-2]))

    return jnp.sum(lax.fori_loop(0, steps, step, u) ** 2)


def wave_2d(u, speed, steps):
    def step(_, state):
        old, now = state
        inner = now[1:-1, 1:-1]
        curve = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * inner
        return now, old.at[1:-1, 1:-1].set(2 * inner - old[1:-1, 1:-1] + speed[1:-1, 1:-1] * curve)

    return lax.fori_loop(0, steps, step, (u, u), unroll=2)[1]


def maxwell_2d(hz, steps):
    def step(t, fields):
        hz, ex, ey = fields
        ey = ey.at[0].set(jnp.sin(0.1 * t))
        ey = ey.at[1:].set(ey[1:] - 0.5 * (hz[1:] - hz[:-1]))
        ex = ex.at[:, 1:].set(ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return hz.at[:-1, :-1].set(hz[:-1, :-1] - 0.7 * curl), ex, ey

    return lax.fori_loop(0, steps, step, (hz, jnp.zeros_like(hz), jnp.zeros_like(hz)))[0]


def burgers(u, steps):
    def step(_, u):
        left, right = jnp.roll(u, 1), jnp.roll(u, -1)
        return u - 0.05 * u * (right - left) + 0.2 * (left - 2 * u + right)

    return lax.fori_loop(0, steps, step, u)


def tridiagonal(d, lower, middle, upper):
    def down(before, row):
        (c, x), (d, a, b, above) = before, row
        pivot = b - a * c
        return ((above / pivot, (d - a * x) / pivot),) * 2

    rows = lax.scan(down, (0.0, 0.0), (d, lower, middle, upper))[1]
    return lax.scan(lambda x, row: (row[1] - row[0] * x,) * 2, 0.0, rows, reverse=True)[1]


def rank_update(a, c):
    return jnp.where(jnp.tri(len(a), dtype=bool), 0.5 * c + 1.5 * a @ a.T, c)


def covariance(data):
    centred = data - data.mean(0)
    return centred.T @ centred / (len(data) - 1)


def normal_product(x, a):
    return (a @ x) @ a


def power_iteration(x, a, steps):
    return lax.fori_loop(0, steps, lambda _, x: (y := a @ x) / jnp.sqrt(y @ y), x)


def conjugate_gradients(b, a, steps):
    def step(_, state):
        x, r, p, size = state
        q = a @ p
        step = size / (p @ q)
        r = r - step * q
        return x + step * p, r, r + r @ r / size * p, r @ r

    return lax.fori_loop(0, steps, step, (jnp.zeros_like(b), b, b, b @ b))[0]


def shortest_paths(d):
    return lax.fori_loop(0, len(d), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), d)


def time_warping(s, t):
    def row(above, x):
        def entry(left, given):
            return (given[0] + jnp.minimum(given[1], left),) * 2

        found = lax.scan(entry, 1e30, ((x - t) ** 2, jnp.minimum(above[:-1], above[1:])))[1]
        return jnp.append(1e30, found), None

    return lax.scan(row, jnp.full(len(t) + 1, 1e30).at[0].set(0), s)[0][-1]


def knapsack(values, weights, room):
    def take(best, item):
        rest = jnp.arange(room + 1) - item[1]
        return jnp.where(rest >= 0, jnp.maximum(best, best[rest] + item[0]), best), None

    return lax.scan(take, jnp.zeros(room + 1), (values, weights))[0][-1]


def hidden_markov(moves, emits, seen):
    def step(belief, symbol):
        belief = (belief @ moves) * emits[symbol]
        return belief / belief.sum(), belief.sum()

    return jnp.log(lax.scan(step, jnp.ones(len(moves)) / len(moves), seen)[1]).sum()


def deposit(x, cells):
    cell = (x * cells).astype(int)
    share = x * cells - cell
    return jnp.zeros(cells + 1).at[cell].add(1 - share).at[cell + 1].add(share)


def lennard_jones(x):
    r2 = sum((x[:, None, k] - x[:, k]) ** 2 for k in range(3))
    counts = jnp.tri(len(x), k=-1, dtype=bool) & (r2 < 9)
    third = jnp.where(counts, r2, 1) ** -3
    return jnp.sum(4 * (third * third - third))


def leapfrog(x, masses, steps):
    def step(_, state):
        x, v = state
        d = x[:, None, :] - x[:, :, None]
        r2 = d[0] ** 2 + d[1] ** 2 + d[2] ** 2 + 0.1
        v = v + 0.01 * (d * (masses / (r2 * jnp.sqrt(r2)))).sum(2)
        return x + 0.01 * v, v

    return lax.fori_loop(0, steps, step, (x.T, jnp.zeros_like(x.T)))[0].T


def julia_set(start, limit):
    def step(_, state):
        z, counts = state
        inside = jnp.abs(z) < 2
        return jnp.where(inside, z * z + (-0.8 + 0.156j), z), counts + inside

    return lax.fori_loop(0, limit, step, (start, jnp.zeros(len(start), int)))[1]


def lorenz(y, steps):
    def slope(y):
        return jnp.array([10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 2.5 * y[2]])

    def step(y, _, h=0.0005):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        return (y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3)),) * 2

    return lax.scan(step, y, length=steps)[1]


def pendulums(angle, steps):
    def step(_, state):
        angle, speed = state
        speed = speed - 0.01 * (jnp.sin(angle) + 0.1 * speed)
        return angle + 0.01 * speed, speed

    return lax.fori_loop(0, steps, step, (angle, jnp.zeros_like(angle)))[0]


def kalman(seen, a, h):
    def step(state, y):
        x, p = a @ state[0], a @ state[1] @ a.T + 0.1 * jnp.eye(len(a))
        miss, s = y - h @ x, h @ p @ h.T + jnp.eye(len(h))
        gain = jnp.linalg.solve(s, h @ p).T
        return (x + gain @ miss, p - gain @ s @ gain.T), miss @ miss

    return lax.scan(step, (jnp.zeros(len(a)), jnp.eye(len(a))), seen)[1].sum()


def recurrent_net(w, u, inputs):
    return lax.scan(lambda h, x: (jnp.tanh(w @ h + x), None), jnp.zeros(len(w)), inputs @ u.T)[0]


def mixture(means, points):
    return jax.nn.logsumexp(-0.5 * ((points[:, None] - means) ** 2).sum(2), 1).sum()


def swirl(image):
    n = len(image)
    x, y = jnp.indices((n, n)) - n / 2
    turn = 2 * jnp.exp(-(x * x + y * y) / n**2 * 16)
    p = n / 2 + 0.7 * (x * jnp.cos(turn) - y * jnp.sin(turn))
    q = n / 2 + 0.7 * (x * jnp.sin(turn) + y * jnp.cos(turn))
    return jax.scipy.ndimage.map_coordinates(image, [p, q], 1, "nearest")


def resonator(x):
    def step(before, drive):
        y = drive + 1.2 * before[0] - 0.5 * before[1]
        return (y, before[0]), y

    return jnp.pad(lax.scan(step, (0.0, 0.0), 0.2 * x[2:] + 0.1 * x[1:-1])[1], (2, 0))


def moving_average(x, width):
    sums = jnp.cumsum(x)
    return (sums[width:] - sums[:-width]) / width


def reversible_cholesky(a):
    """By columns, since JAX cannot reverse a loop whose length is traced."""
    index = jnp.arange(len(a))

    def column(j, L):
        rest = a[:, j] - L @ L[j]
        return L.at[:, j].set(jnp.where(index >= j, rest / jnp.sqrt(rest[j]), 0))

    return lax.fori_loop(0, len(a), column, jnp.zeros_like(a))
