"""Forks and interrupts end in an error or a clean exit, and never in a hang or a crash."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it forks and sends signals")

FORK = """
import os, numpy as np, zymase as zy
f = zy.compile(lambda x: x * x, native=False)
g = zy.compile(lambda x: np.sum(np.exp(x)))
for _ in range(3):
    f(np.ones(3))
    g(np.zeros(10**6))
if os.fork() == 0:
    print(g(np.zeros(10**6)), g(np.zeros(7)), flush=True)
    for n in (3, 4):
        try:
            f(np.ones(n))
        except zy.ZymaseError as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
"""

INTERRUPT = """
import signal, threading, time
from zymase.runtime.process import interruptibly
signal.signal(signal.SIGINT, signal.default_int_handler)
def work():
    time.sleep(0.2)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.5)
    print("finished", flush=True)
try:
    interruptibly(work)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


def output(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=60, check=True
    )
    return done.stdout.decode()


def test_a_forked_child_runs_kernels_and_is_told_to_use_spawn_for_xla():
    said = output(FORK)
    assert said.startswith("1000000.0 7.0") and said.count('get_context("spawn")') == 2


def test_ctrl_c_ends_the_wait_and_exit_waits_for_the_compiler():
    assert output(INTERRUPT).split() == ["interrupted", "finished"]
