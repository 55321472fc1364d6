"""Telling the user's code from ours and the libraries', so that errors name the user's line."""

from __future__ import annotations

import functools
import inspect
import statistics
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType, ModuleType, TracebackType
from typing import Any, TypeVar

import numpy as np

from zymase.ir import Location, TraceError, ZymaseError
from zymase.ir.source_lines import InPackage, at_line
from zymase.tracer.private.cpython import frame_at

E = TypeVar("E", bound=BaseException)

_LIBRARIES = frozenset(
    "zymase numpy scipy jax jaxlib typing_extensions matplotlib pandas IPython tqdm".split()
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@functools.lru_cache(maxsize=4096)
def is_library(module: str | None) -> bool:
    """Whether a module is ours, Python's or a large library's. These are taken as fixed."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None)  # The user may have a `signal.py`.
    return file is None or file.startswith(_STANDARD_LIBRARY)


@functools.lru_cache(maxsize=4096)
def is_installed(module: str | None) -> bool:
    """Whether a module is a library's, or belongs to any other package that was installed."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return is_library(module) or "site-packages" in file or "dist-packages" in file


def _is_ours(frame: FrameType) -> bool:
    return is_library(frame.f_globals.get("__name__"))


def user_location() -> Location | None:
    """The innermost line that is running, of the user's or of a package that is traced."""
    frame: FrameType | None = frame_at(1)
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    if frame is None or not _is_in_package(frame):
        return frame and Location(frame.f_code.co_filename, frame.f_lineno)
    return _innermost(traceback.walk_stack(frame))


def _is_in_package(frame: FrameType) -> bool:
    return is_installed(frame.f_globals.get("__name__"))


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> Location | None:
    """Of `frames`, from the inside out. A package's line also tells the user's that led to it."""
    inner = None
    for frame, line in frames:
        if not _is_in_package(frame):
            if inner is None:
                return Location(frame.f_code.co_filename, line)
            inner.caller = Location(frame.f_code.co_filename, line)
            return inner
        if inner is None and not _is_ours(frame):
            inner = InPackage(frame.f_code.co_filename, line)
    return inner and Location(*inner)


def user_stack_level() -> int:
    """The `stacklevel` at which a warning from the caller names the user's line."""
    level, frame = 1, frame_at(1)
    while frame.f_back is not None and _is_ours(frame):
        level, frame = level + 1, frame.f_back
    return level


def raised_at(error: BaseException) -> Location | None:
    """The innermost line of the user's in the traceback, or the one that keeps recurring."""
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [Location(frame.f_code.co_filename, n) for frame, n in frames if not _is_ours(frame)]
    if lines and isinstance(error, RecursionError):
        return statistics.mode(lines)
    return _innermost(reversed(frames))


def raised_in(error: BaseException) -> Location | None:
    """The innermost line in the traceback that is not zymase's. It may be a library's."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [Location(f.f_code.co_filename, n) for f, n in frames if not _is_zymase(f)]
    return lines[-1] if lines else None


def _is_zymase(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("zymase.")


def is_raised_by_us(error: BaseException) -> bool:
    """Whether the innermost frame of the traceback is in zymase."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return _is_zymase(frame)


def located(error: E, location: Location | None = None) -> E:
    """`error`, with the user's line added to its message."""
    location = location or user_location()
    if len(error.args) == 1 and isinstance(error.args[0], str) and str(error) == error.args[0]:
        error.args = (at_line(error.args[0], location),)
    elif location:
        note = at_line("", location).lstrip("\n")
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)
    return error


def refusal(message: str, subject: object = None) -> TraceError:
    """`subject` is the value at fault. If it is among the arguments, its path is added."""
    error = located(TraceError(message))
    if subject is not None:
        vars(error)["subject"] = subject
    return error


def for_user(error: Exception) -> Exception:
    """An error on its way out of a trace: it names the user's line and shows only their frames."""
    if isinstance(error, ExceptionGroup) and isinstance(error.exceptions[0], TraceError):
        error = error.exceptions[0]  # An `except*` wrapped it.
    if isinstance(error.__cause__, TraceError) and not isinstance(error, ZymaseError):
        error = error.__cause__.with_traceback(error.__traceback__)  # NumPy wrapped it.
    entries = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    shown = [entry for entry in entries if not _is_ours(entry.tb_frame)]
    if entries and _is_ours(entries[-1].tb_frame):
        located(error, raised_at(error))
    if sys.flags.dev_mode:  # `python -X dev` keeps every frame.
        return error
    trimmed = None
    for entry in reversed(shown):
        trimmed = TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(trimmed)


def public_name(function: Any) -> str:
    """The dotted name of a function as the user would write it, without private modules."""
    owner = getattr(function, "__self__", getattr(function, "__objclass__", None))
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(owner, type | ModuleType | np.ufunc):
        return f"{owner.__name__}.{name}"
    module = (getattr(function, "__module__", None) or "").partition("._")[0]
    return f"{module}.{getattr(function, '__qualname__', name)}".lstrip(".")


def called_by_library() -> bool:
    """Whether the innermost code that is not ours is a library's, and not the user's."""
    return _is_ours(calling_frame())


def calling_frame() -> FrameType:
    """The innermost that is not ours."""
    frame = frame_at(1)
    while frame.f_back is not None and _is_zymase(frame):
        frame = frame.f_back
    return frame


def signature_of(function: Any) -> inspect.Signature:
    """From Python 3.14 on, annotations may name what does not exist, and must not be evaluated."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def parameter_names(function: Any) -> list[str]:
    """Empty for a function that does not tell."""
    try:
        return list(signature_of(function).parameters)
    except (TypeError, ValueError):
        return []
