"""Arrays that stay on the device, on one device and on several."""

import copy
import json
import math
import os
import pickle
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import assert_same
from zymase.runtime import stages

X = np.arange(6.0).reshape(2, 3)


@dataclass
class Model:
    w: np.ndarray
    steps: float = 0.0


def train(model, x):
    loss, gradient = zy.value_and_grad(lambda w: np.sum(np.tanh(x @ w) ** 2))(model.w)
    model.w -= 0.1 * gradient
    return loss


def test_a_training_loop_copies_nothing_and_reuses_its_memory():
    expected = Model(np.array([0.1, 0.2, -0.1]))
    model, x = zy.to_device((expected, X))
    step, weights = zy.compile(train), model.w
    step(model, x)
    address = weights.buffer.unsafe_buffer_pointer()
    with jax.transfer_guard("disallow"):
        losses = [step(model, x) for _ in range(3)]
    assert model.w is weights and weights.buffer.unsafe_buffer_pointer() == address
    assert type(losses[0]) is zy.ConcreteArray
    assert_same(zy.to_numpy(losses), [train(expected, X) for _ in range(4)][1:])
    assert_same(zy.to_numpy(model), expected)


def uses_it_like_an_array(a):
    row, turned = a[1], a.T
    row += 1
    turned[0] *= a[0, 1] + 2
    a[0, 2] = -np.sum(a) / len(a)
    b = 2 * np.sin(a) @ turned + np.ones(2)
    return a, row, b.mean(axis=0), np.unique(a > 2), float(b[0, 0]), [x for x in row], a[a > 3]


def test_usable_like_an_array():
    actual = zy.to_numpy(uses_it_like_an_array(zy.to_device(X)))
    assert_same(actual, uses_it_like_an_array(X.copy()))
    a = zy.to_device(X)
    assert_same(np.array(pickle.loads(pickle.dumps(a))), X)
    assert repr(a[0]).startswith("ConcreteArray([0., 1., 2.], float64[3] on ")
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(a)[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        np.trim_zeros(a[0])[0] = 1


def test_pythons_protocols():
    a = zy.to_device(X)
    assert (round(a.mean(), 1), round(a.sum()), math.trunc(a.mean())) == (2.5, 15, 2)
    assert 4 in a and 9 not in a and "cumsum" in dir(a)
    assert np.shares_memory(a, a[1]) and not np.shares_memory(a[0], a[1])
    assert not hasattr(a, "resize")
    with pytest.raises(ValueError, match="(?s)broadcast.*a [+] X.T") as caught:
        a + X.T
    assert len(caught.traceback) <= 3
    point = zy.to_device(np.zeros(()))
    point[()] = 3
    assert point == 3


def test_views_at_any_offset_share_one_trace():
    def f(rows, behind):
        rows[:, 1:] += behind[0]
        return rows[::-1], zy.grad(lambda x: np.sum(x * x * behind))(rows)

    def sweep(f, data):
        results = []
        for i in [1, 2, *np.arange(3, 5)]:
            view, slope = f(data[i : i + 2], data[int(i) - 1, ::-1])
            view[0] *= 0.5
            data[i, 1:] = i
            data[i:, :i] += 1
            results += [view, slope]
        return data, results

    data, compiled = np.arange(18.0).reshape(6, 3), zy.compile(f)
    assert_same(zy.to_numpy(sweep(compiled, zy.to_device(data))), sweep(f, data))
    assert compiled.cache_info().misses == 1


def test_the_shadows_of_views_lie_as_the_views_do():
    a = zy.to_device(X)
    first, second = zy.make_zero((a[0], a[1]))
    second += 1
    assert_same(zy.to_numpy((first, second)), (np.zeros(3), np.ones(3)))


def test_a_device_is_not_a_backend():
    with pytest.raises(TypeError, match="sharding=device"):
        zy.compile(np.sin, backend=jax.devices()[0])


def test_donation_harms_no_other_array():
    a = zy.to_device(X)
    others = [
        np.asarray(a),
        zy.to_device(a),
        copy.deepcopy(a),
        *zy.compile(lambda x: (x + 0, x.copy()))(a),
    ]
    host = X.copy()
    zy.compile(lambda x, y: (x.__iadd__(1), y.__iadd__(x)))(a, host)
    others[-1] *= 2
    others[-1] /= 2
    assert_same([np.array(x) for x in others], [X] * 5)
    assert_same((zy.to_numpy(a), host), (X + 1, 2 * X + 1))


def test_a_host_array_may_be_refilled_as_soon_as_the_call_returns():
    @zy.compile
    def slow(a, batch):
        for _ in range(20):
            a = np.tanh(a @ a)
        return batch * a[0, 0]

    a, memory = zy.to_device(np.ones((200, 200))), np.empty(16)
    for start in range(8):  # XLA reads the one that is aligned in place.
        memory[:] = 1
        result = slow(a, memory[start : start + 8])
        memory[:] = 2
        assert_same(zy.to_numpy(result), np.ones(8))


def test_a_failed_call_leaves_it_intact():
    def f(x, i):
        x += 1
        return x[i]

    a = zy.to_device(X)
    with pytest.raises(IndexError):
        zy.compile(f)(a, np.int64(2))
    assert_same(zy.to_numpy(a), X)


def test_a_captured_device_array():
    a = zy.to_device(X)
    row = a[0]
    f = zy.compile(lambda scale: row.__imul__(scale).sum() + a[1, 0])
    assert [float(f(2.0)) for _ in range(2)] == [9, 15]


@pytest.mark.parametrize(("native", "compiler"), [(True, "LLVM"), (False, "XLA")])
def test_stages_are_timed_and_slow_ones_speak(monkeypatch, capsys, native, compiler):
    monkeypatch.setattr(stages, "PATIENCE", 0.0)
    f = zy.compile(lambda x: np.cumsum(x * 1.2345), native=native)
    f(X)
    assert min(f.compile_times()) > 0
    assert (
        f"zymase: compiling <lambda>: making machine code with {compiler}"
        in capsys.readouterr().err
    )


def test_the_first_run_is_no_part_of_compiling():
    seen = []
    f = zy.compile(lambda x: zy.callback(lambda: seen.append(f.compile_times()), None))
    f(X)
    assert seen == [f.compile_times()]


def test_stages_show_in_a_profile(tmp_path):
    with jax.profiler.trace(tmp_path):
        zy.compile(lambda x: x * 5.4321)(X)
    recorded = b"".join(path.read_bytes() for path in tmp_path.rglob("*.xplane.pb"))
    assert all(f"zymase.{stage}".encode() in recorded for stage in stages.CompileTimes._fields)


def start(job, *arguments, devices=1):
    flags = f"--xla_force_host_platform_device_count={devices}"
    environment = {**os.environ, "XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    script = Path(__file__).parents[1] / "support/device_jobs.py"
    command = [sys.executable, script, job, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def test_four_devices():
    assert finish(start("sharded", devices=4)) == [{"devices": 4, "processes": 1}]


def test_two_processes():
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("XLA's collectives use the host's name, which is not on the loopback here")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    workers = [start("distributed", port, number, devices=2) for number in range(2)]
    assert finish(*workers) == [{"devices": 4, "processes": 2}] * 2


def test_a_second_process_hits_the_persistent_cache(tmp_path):
    first, second = (finish(start("cached", tmp_path))[0] for _ in range(2))
    assert first["misses"] > 0 and second == {"hits": first["misses"], "misses": 0}
