"""Keeping the process alive and responsive around XLA's threads: forks, Ctrl-C and exit."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from zymase.ir import ZymaseError
from zymase.runtime import private

P = ParamSpec("P")
T = TypeVar("T")

forked: list[bool] = []
"""Not empty in a process that was forked after XLA had started. Its threads did not come along."""
AFTER_FORK: list[Callable[[], None]] = []
"""These drop compiled programs in such a process, since they may be XLA's."""
_unfinished: set[Future[Any]] = set()


def refuse_if_forked() -> None:
    if forked:
        raise ZymaseError(
            "this process was forked after XLA had started, and would hang in it. Start workers "
            'with "spawn", as in `multiprocessing.get_context("spawn").Pool()`'
        )


def _after_fork() -> None:
    _unfinished.clear()
    if private.backends_are_initialized():
        forked.append(True)
        for forget in AFTER_FORK:
            forget()


def interruptibly(work: Callable[[], T]) -> T:
    """Do `work` in a thread. Ctrl-C ends the wait, and the thread is waited for at exit.

    XLA cannot be stopped while it compiles, and crashes if the process is torn down around it.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)
    threading.Thread(target=run, daemon=True).start()
    return future.result()


@atexit.register
def _wait_for_xla() -> None:
    try:
        for future in list(_unfinished):
            print("zymase: waiting for XLA to finish. Ctrl-C quits at once", file=sys.stderr)
            future.exception()
    except KeyboardInterrupt:
        sys.stdout.flush()
        os._exit(130)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def once(make: Callable[P, T]) -> Callable[P, T]:
    """Like `functools.cache`, but threads that race get one and the same result."""
    cached, lock = functools.cache(make), threading.RLock()

    @functools.wraps(make)
    def locked(*arguments: P.args, **options: P.kwargs) -> T:
        with lock:
            return cached(*arguments, **options)  # type: ignore[arg-type]

    return locked
