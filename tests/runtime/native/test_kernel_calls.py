"""Calling kernels: layouts, copies, failures, threads and memory."""

import gc
import signal
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import zymase as zy
from zymase.runtime import executable
from zymase.runtime.native import llvm

RNG = np.random.default_rng(0)
BIG = RNG.normal(size=(600, 500))


def allocated(f, *arguments):
    """The peak of NumPy's memory during a call that compiles nothing."""
    for _ in range(2):
        f(*arguments)
    tracemalloc.start()
    try:
        f(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def misaligned(x):
    copy = np.zeros(x.nbytes + 3, np.uint8)[3:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


LAYOUTS = {
    "rows": BIG,
    "columns": np.asfortranarray(BIG),
    "reversed": BIG[::-1, ::-1],
    "strided": np.repeat(BIG, 2, 1)[:, ::2],
    "repeated": np.broadcast_to(BIG[0], BIG.shape),
    "misaligned": misaligned(BIG),
}
product = zy.compile(lambda a, x: a @ x)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_argument_that_is_only_read_is_not_copied(layout):
    a, x = LAYOUTS[layout], BIG[0]
    assert allocated(product, a, x) < a.nbytes / 10
    assert_allclose(product(a, x), a @ x, 1e-12, 1e-12)


def test_a_small_transform_does_not_make_a_large_argument_be_copied():
    a, f = LAYOUTS["misaligned"], lambda a, x: np.fft.rfft(a @ x)
    assert allocated(zy.compile(f), a, BIG[0]) < a.nbytes / 10
    assert_allclose(zy.compile(f)(a, BIG[0]), f(a, BIG[0]), 1e-12, 1e-10)


def test_a_written_argument_is_copied_only_if_the_call_can_fail():
    def scale(a):
        a *= 0.5

    def scale_and_set(a, i):
        a *= 0.5
        a[i] = 0

    a = BIG.copy()
    assert allocated(zy.compile(scale), a) < a.nbytes / 10
    assert_array_equal(a, BIG / 8)
    failing = zy.compile(scale_and_set)
    assert allocated(failing, a, np.int64(0)) < 1.1 * a.nbytes
    before = a.copy()
    with pytest.raises(IndexError, match="600"):
        failing(a, np.int64(600))
    assert_array_equal(a, before)


@pytest.mark.parametrize("size", [3, 40, 5000])
def test_written_arguments_can_trade_contents(size):
    def trade(a, b, c, steps):
        for _ in range(steps):
            a[:], b[:] = b + 1, a * 2
            c[1:] = c[:-1] - a[1:]
        return a - b

    ours = [RNG.normal(size=size), RNG.normal(size=size), RNG.normal(size=2 * size)[::-2]]
    theirs = [x.copy() for x in ours]
    for steps in map(np.int64, range(4)):
        assert_array_equal(zy.compile(trade)(*ours, steps), trade(*theirs, steps))
        assert_array_equal(ours, theirs)


def test_overlapping_arguments_are_written_as_numpy_does():
    def shift(a, b):
        for i in range(len(a)):
            a[i] = b[i] + 1

    compiled = zy.compile(shift)
    for first, second in [(0, 50), (1, 0), (0, 1), (0, 0)]:
        ours, theirs = np.arange(100.0), np.arange(100.0)
        for f, x in ((compiled, ours), (shift, theirs)):
            f(x[first : first + 40], x[second : second + 40])
        assert_array_equal(ours, theirs)


def rows_until_small(a, limits):
    out = np.zeros(len(a))
    for i in range(len(a)):
        x = a[i, limits[i]]
        while abs(x) > 1e-30:
            x = np.sin(x) / 2
            out[i] += x
    return out


def test_the_first_trip_to_fail_is_the_one_reported():
    limits, f = np.zeros(600, int), zy.compile(rows_until_small)
    assert_allclose(f(BIG, limits), rows_until_small(BIG, limits), 1e-13)
    limits[[290, 300, 599]] = 501, 502, 503
    for _ in range(20):
        with pytest.raises(IndexError, match="index 501"):
            f(BIG, limits)


def test_threads_give_the_same_bits_on_every_run():
    def statistics(a):
        return np.sum(np.exp(a)), np.sum(a * a, axis=0), rows_until_small(a, np.arange(600) % 7)

    f = zy.compile(statistics)
    first = f(BIG)
    assert_allclose(first[1], np.sum(BIG * BIG, axis=0), 1e-13)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(f, [BIG] * 60):
            for a, b in zip(found, first):
                assert_array_equal(a, b)


def test_memory_that_cannot_be_had_is_a_memory_error():
    def spread(x, i):
        table = np.zeros((2**23, 2**23))
        for k in range(i):
            table[k, k] = x[0]
        return table[i - 1, 0]

    with pytest.raises(MemoryError):
        zy.compile(spread)(np.ones(1), np.int64(1))


def test_a_kernel_is_freed_with_its_function(monkeypatch):
    made, original = [], llvm.MachineCode.__init__

    def watched(self, *arguments, **options):
        made.append(weakref.ref(self))
        original(self, *arguments, **options)

    product(BIG, BIG[0])
    monkeypatch.setattr(llvm.MachineCode, "__init__", watched)
    f = zy.compile(lambda x: rows_until_small(x * 1.25, np.zeros(600, int)))
    for x in (BIG, BIG, zy.to_device(BIG)):
        f(x)
    del f
    executable.executable_for.cache_clear()
    gc.collect()
    assert [code() for code in made] == [None, None]


def spectral(u, steps):
    for _ in range(steps):
        u = np.fft.irfft(np.fft.rfft(u) * 0.9)
        for i in range(1, len(u)):
            u[i] += 0.01 * u[i - 1]
    return u


def test_kernels_run_inside_a_loop_that_xla_runs():
    text = zy.code_xla(spectral, BIG[0], np.int64(3))
    assert text.count(" while(") == 1 and "zymase_custom_call" in text and " fft(" in text
    assert_allclose(zy.compile(spectral)(BIG[0], np.int64(3)), spectral(BIG[0], 3), 1e-12, 1e-13)
    alone = zy.code_xla(zy.compile(spectral, native=False), BIG[0], np.int64(3))
    assert alone.count(" while(") == 2 and "zymase" not in alone.partition("ENTRY")[2]


INTERRUPTED = """
import os, signal, threading, time
import numpy as np, zymase as zy
signal.signal(signal.SIGINT, signal.default_int_handler)

def scalar(x):
    while x[0] > 0:
        x[1] += 1

def in_threads(x):
    for i in range(len(x)):
        while x[i] > 0 and i > len(x) / 2:
            x[i] = np.sin(x[i]) + 1

def around_xla(x):
    while x[0] > 0:
        x[1:] = np.fft.irfft(np.fft.rfft(x[1:]))[::-1]

def counted(x):
    for _ in range(int(x[0]) * 10**15):
        x[1:] = np.tanh(x[1:]) + 1

for f in map(zy.compile, (scalar, in_threads, around_xla, counted)):
    for place in (np.array, zy.to_device):
        f(place(np.zeros(2001)))
        x = place(np.ones(2001))
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            f(x)
        except KeyboardInterrupt:
            print(bool((np.asarray(x) == 1).all()))
"""


def test_ctrl_c_stops_any_loop_and_leaves_the_arguments_alone(tmp_path):
    (script := tmp_path / "endless.py").write_text(INTERRUPTED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["True"] * 8, done.stderr


def test_a_signal_whose_handler_returns_does_not_stop_a_loop():
    def count(x, n):
        for _ in range(n):
            x = x * 0.5 + 1
        return x

    f, seen = zy.compile(count), []
    f(np.float64(0), np.int64(1))
    before = signal.signal(signal.SIGALRM, lambda *_: seen.append(f(np.float64(0), np.int64(1))))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        assert f(np.float64(0), np.int64(10**8)) == 2 and seen == [1]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


FIRST_CALLS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, zymase as zy

def work(n):
    f = zy.compile(lambda x: np.sum(np.sort(np.exp(x))))
    return {float(f(np.zeros(n * 100_000))) for _ in range(20)}

print(list(ThreadPoolExecutor(4).map(work, range(1, 5))))
"""


def test_several_threads_can_make_the_first_calls_of_a_process(tmp_path):
    (script := tmp_path / "race.py").write_text(FIRST_CALLS)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout.strip() == str([{n * 1e5} for n in range(1, 5)]), done.stderr
