import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.function_cases import Case, booleans, complex_, integers, real

MODES = "constant edge linear_ramp maximum mean median minimum reflect symmetric wrap".split()


def write_through(view_of):
    def write(x):
        view = view_of(x)
        view[..., 0] = view[..., -1] * 2

    return write


def write_flat(x, i):
    x.T.flat[1::2] = x[0, :2] ** 2
    x.flat[i] += 1
    return x.flat[3], x.T.flat[i], list(x.T.flat), len(x.flat), np.sum(x.flat)


def set_flat(x, y):
    x.flat = y


def frozen(x):
    y = x + 1
    y.setflags(write=False)
    return y


def resized(x, *shape):
    y = x * x
    y.resize(*shape, refcheck=False)
    return y


def layouts(x):
    results = [x.cumsum(0), x.sum(1), x.max(0, keepdims=True), np.sort(x), np.roll(x, 1, 0)]
    results += [np.concatenate([x, x]), np.stack([x, x]), np.pad(x, 1), np.delete(x, 0, 1)]
    return [y.strides for y in [*results, np.diff(x), np.where(x > 0, x, 0), x.clip(0, 1)]]


def written_when_flat(x):
    """These are in C order, so `ravel` gives a view."""
    results = [x.take([2, 0], 1), x.repeat(np.arange(12) % 3 + 1, 1), np.add.reduceat(x, [0, 2], 1)]
    results += [np.correlate(x[0, :2], x[1]), np.logspace(0, 1, 3, base=x[0] ** 2 + 1)]
    for y in results:
        y.ravel()[1] = 0
    return results


def describe(x):
    flags = x.flags
    return (
        x.strides,
        x.itemsize,
        x.nbytes,
        flags.c_contiguous,
        flags["F"],
        flags.writeable,
        x.device,
    )


def ownership(x):
    y = np.transpose(x) * 2
    pairs = [(y, y[1:]), (y[:, 0], y[:, 1]), (y[0], y[1]), (x, y)]
    shared = [(np.shares_memory(*pair), np.may_share_memory(*pair)) for pair in pairs]
    return y.base is None, y[1:].T.base is y, y[0].flags.owndata, shared


CASES = [
    Case(
        lambda x: (
            x.reshape(3, -1),
            np.reshape(x, 6, "F"),
            x.T.reshape(6),
            x.ravel(),
            np.ravel(x.T, "K"),
            x.flatten("F"),
        ),
        real(2, 3),
        since="numpy 2.2",
    ),
    Case(lambda x: x.reshape(4), real(2, 3), raises=ValueError),
    Case(
        lambda x: (
            x.T,
            x.mT,
            x.transpose(1, 0, 2),
            np.transpose(x, (2, 0, 1)),
            np.swapaxes(x, 0, -1),
            np.moveaxis(x, 0, 2),
            np.rollaxis(x, 2),
            np.matrix_transpose(x),
            np.linalg.matrix_transpose(x),
        ),
        real(2, 3, 1),
    ),
    Case(
        lambda x: (
            np.expand_dims(x, (0, 2)),
            np.squeeze(x),
            x[0, 0].squeeze(),
            x[0, 0].T,
            np.shape(x),
            np.ndim(x),
            np.size(x),
            np.size(x, 0),
        ),
        real(2, 1),
    ),
    Case(
        lambda x, y: (np.broadcast_to(y, (2, 3)), np.broadcast_arrays(x, y, 1.0)),
        real(2, 1),
        real(3),
    ),
    Case(write_through(lambda x: np.broadcast_to(x, (2, 3))), real(3), raises=ValueError),
    Case(
        lambda x: (
            np.copy(x),
            x.copy(),
            x.astype("c16"),
            x.astype(float, copy=False),
            np.astype(x * 9, int),
            x.to_device("cpu"),
        ),
        real(3),
    ),
    Case(lambda z: (z.real, z.imag, np.real(z[0]), np.imag(z.real)), complex_(2)),
    Case(
        lambda x, y: (np.atleast_1d(x), np.atleast_2d(x, y), np.atleast_3d(x, y, y[None])),
        real(),
        real(2),
    ),
    Case(
        lambda x: (
            np.flip(x),
            np.flip(x, 1),
            np.flipud(x),
            np.fliplr(x),
            [np.rot90(x, k) for k in range(4)],
        ),
        real(2, 3),
    ),
    Case(
        lambda x: (np.diagonal(x, 1), np.diag(x, -1), np.diag(x[0], 1), np.diagflat(x[:2, :1], -1)),
        real(3, 4),
    ),
    Case(
        lambda x, k: (np.tril(x), np.triu(x, 1), np.tril(x, k), np.triu(x[0, 0])),
        real(2, 3, 4),
        np.int64(-1),
    ),
    Case(
        lambda x: (
            x[np.tril_indices_from(x, -1)],
            np.triu_indices_from(x),
            np.diag_indices_from(x),
        ),
        real(3, 3),
    ),
    Case(
        lambda x, y, v: (np.fill_diagonal(x, v), np.fill_diagonal(y, v[0], wrap=True)),
        real(3, 4),
        real(7, 2),
        real(2),
    ),
    Case(lambda x: np.fill_diagonal(x, 0), real(2, 2, 2)),
    Case(
        lambda x, i: (
            np.concatenate([x, i]),
            np.concatenate((x, i), None),
            np.stack([x, i], -1),
            np.concatenate(x),
            np.append(x, 1),
            np.append(x, i, 1),
        ),
        real(2, 3),
        integers(2, 3),
    ),
    Case(
        lambda x, v: (
            np.vstack([x, v]),
            np.hstack([v, 1.0]),
            np.hstack([x, x]),
            np.dstack([v, v]),
            np.column_stack([v, x.T]),
        ),
        real(2, 3),
        real(3, dtype="f"),
    ),
    Case(
        lambda x, v: (np.block([[x, v[:2, None]], [v, 1]]), np.block([v, 2]), np.block(v)),
        real(2, 3),
        real(3),
    ),
    Case(lambda x: np.concatenate([x, x.T]), real(2, 3), raises=ValueError),
    Case(
        lambda x: (
            np.split(x, 2),
            np.array_split(x, 3, 1),
            np.hsplit(x, [1, 9]),
            np.vsplit(x, 1),
            np.dsplit(x, [1]),
            np.unstack(x, axis=1),
        ),
        real(2, 4, 2),
    ),
    Case(lambda x: np.split(x, 2), real(3), raises=ValueError),
    Case(
        lambda x: (
            np.roll(x, 1),
            np.roll(x, -4, 1),
            np.roll(x, (1, 2), (0, 1)),
            np.roll(x, 0, 0),
            np.roll(x, 1, (1, 1)),
        ),
        real(2, 3),
    ),
    Case(
        lambda x, i: (np.roll(x, i[0]), np.roll(x, i, (0, 1)), np.roll(x, (i[1], 1), 1)),
        real(2, 5),
        np.array([-13, 7]),
    ),
    Case(
        lambda x: (
            np.tile(x, 2),
            np.tile(x, (2, 1, 2)),
            np.tile(x, 1),
            np.tile(x, 0),
            np.resize(x, (4, 4)),
            np.resize(x, 2),
        ),
        real(2, 3),
    ),
    Case(
        lambda x: (np.repeat(x, 2), x.repeat([2, 0, 1], 1), x.repeat(1, 0), np.repeat(x[0, 0], 3)),
        real(2, 3),
    ),
    Case(np.repeat, real(2), np.array([1, 2]), untraced=True),
    Case(
        lambda x, i: (
            np.delete(x, 1),
            np.delete(x, [0, -1], 1),
            np.delete(x, np.s_[::2], 1),
            np.delete(x, i, 1),
            np.delete(x, [], 0),
        ),
        real(2, 5),
        np.int64(-2),
    ),
    Case(np.delete, real(2), np.int64(2), raises=IndexError),
    Case(
        lambda x, v: (
            np.insert(x, 1, 0),
            np.insert(x, 1, v, 1),
            np.insert(x, [1], v, 1),
            np.insert(x, [3, 0], v, 1),
            np.insert(x, 2, v),
        ),
        real(2, 3),
        real(2),
    ),
    Case(
        lambda x, i, v: (np.insert(x, i, v), np.insert(x, i, v, 1)),
        real(2, 3),
        np.int64(-1),
        real(2),
    ),
    Case(lambda x: [np.pad(x, ((1, 2), (7, 0)), mode) for mode in MODES], real(2, 3)),
    Case(lambda i: [np.pad(i, 2, mode) for mode in MODES], integers(4, high=50)),
    Case(
        lambda x, c: (
            np.pad(x, 1, constant_values=(c, 2)),
            np.pad(x, 2, "linear_ramp", end_values=c),
            np.pad(x, 1, "mean", stat_length=(1, 2)),
            np.pad(x, 0),
        ),
        real(2, 3),
        0.5,
    ),
    Case(
        lambda x: [
            np.pad(x, (8, 3), mode, reflect_type="odd") for mode in ("reflect", "symmetric")
        ],
        real(3),
    ),
    Case(lambda x: np.pad(x, 1, "edge", constant_values=1), real(2), raises=ValueError),
    Case(lambda i: np.pad(i, 1, constant_values=np.nan), integers(2), raises=ValueError),
    Case(lambda x: np.pad(x, -1), real(2), raises=ValueError),
    Case(
        lambda x, i: (
            np.take(x, i),
            x.take(i, 1),
            np.take(x, 1, 0),
            np.take(x, 1),
            np.take(x, i * 5, 1, mode="wrap"),
            x.take(i, 0, mode="clip"),
        ),
        real(2, 4),
        integers(2, 2, low=-3),
    ),
    Case(np.take, real(2), np.array([2]), raises=IndexError),
    Case(
        lambda x, i, v: (np.put(x, i, v), x.put(9, 1.0, "wrap")),
        real(2, 3),
        np.array([5, 0, 5, 2]),
        real(3),
    ),
    Case(
        lambda x, i: (
            np.take_along_axis(x, i, 0),
            np.take_along_axis(x, i[:1], 1),
            np.take_along_axis(x, i[0], None),
        ),
        real(4, 4),
        integers(2, 4, low=-4),
    ),
    Case(
        lambda x, v: np.put_along_axis(x, x.argmax(1, keepdims=True), v, 1), real(3, 4), real(3, 1)
    ),
    Case(
        lambda i: (
            np.unravel_index(i, (2, 3, 4)),
            np.unravel_index(i[0], (6, 4), "F"),
            np.ravel_multi_index((i, i), (9, 5), ("clip", "wrap"), "F"),
        ),
        integers(5, high=24),
    ),
    Case(lambda i: np.unravel_index(i, (2, 2)), np.int64(4), raises=ValueError),
    Case(
        lambda m, i: (
            np.packbits(m),
            np.packbits(m, 0, "little"),
            np.unpackbits(i),
            np.unpackbits(i, 0, 19),
            np.unpackbits(i, 1, -3, "little"),
        ),
        booleans(9, 2),
        integers(2, 2, high=256, dtype="B"),
    ),
    Case(
        lambda x: (
            sliding_window_view(x, (2, 3)),
            sliding_window_view(x, 34, -1),
            sliding_window_view(x, (2, 2), (0, 0)),
        ),
        real(3, 35),
    ),
    Case(write_through(lambda x: sliding_window_view(x, 2)), real(4), raises=ValueError),
    Case(write_through(lambda x: sliding_window_view(x, 2, writeable=True)), real(4)),
    Case(
        lambda x: (x.view(), x.view(complex), (x * 1j).view(float), x.view(np.ndarray)), real(2, 4)
    ),
    Case(
        lambda x, i: (x.view(np.int64), i.view("B"), x[0].view("u8")),
        real(2),
        -integers(3, dtype="b"),
        smooth=False,
    ),
    Case(write_through(lambda x: x.view(complex)), real(6)),
    Case(lambda x: x.view("B"), real(2), untraced=True),
    Case(write_flat, real(2, 3), np.array([0, 4])),
    Case(set_flat, real(2, 3), real(4)),
    Case(
        lambda x, i: (
            x.item(1),
            x.item(1, 0),
            x[:1, :1].item(),
            x.tolist(),
            i.tolist(),
            x[0, 0].is_integer(),
        ),
        real(2, 2),
        integers(2, dtype="B"),
    ),
    Case(lambda x: x.item(), real(2), raises=ValueError),
    Case(lambda x: [describe(y) for y in (x, x.T, x[::-1, ::2], x.T + 1, x.T.copy())], real(2, 3)),
    Case(lambda x: (np.add(x, x, order="f").strides, np.ravel(x.T, "k")), real(2, 3)),
    Case(written_when_flat, real(2, 12)),
    Case(lambda x: frozen(x).flags.writeable, real(2)),
    Case(lambda x: frozen(x).fill(0), real(2), raises=ValueError),
    Case(lambda x: (layouts(x.T), layouts(x.transpose(1, 2, 0))), real(3, 4, 5)),
    Case(lambda x: (resized(x, 2, 3), resized(x, (3,)), resized(x, 4)), real(2, 2)),
    Case(lambda x: (np.broadcast(x, x[:, None]).shape, list(np.broadcast(x, 1.0))), real(2)),
    Case(lambda x, i: (np.finfo(x[0]).eps, np.iinfo(i).max), real(2, dtype="f"), np.int8(1)),
    Case(lambda x: (x == None, x != "auto"), real(2)),  # noqa: E711
    Case(
        lambda x, a: [hasattr(y, n) for y in (x, x[0], a) for n in ("__len__", "shape")],
        real(2),
        0.5,
    ),
    Case(lambda x, a: (np.r_[0:a:0.2, x], np.c_[x, x]), real(2), 0.5, smooth=False),
    Case(ownership, real(2, 3)),
    Case(lambda x: x.base, real(2), refused=True),
    Case(np.shares_memory, real(2), real(2), refused=True),
    Case(
        lambda x, i: (
            str(np.result_type(x, i, 1.0)),
            np.can_cast(x, "e"),
            np.common_type(x, i).__name__,
            np.iscomplexobj(x),
            np.isrealobj(x),
            np.isscalar(x[0]),
            np.isscalar(x),
            np.isfortran(x),
        ),
        real(2, dtype="f"),
        integers(2, dtype="b"),
    ),
]
