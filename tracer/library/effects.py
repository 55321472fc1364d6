"""What a call into a library may do besides computing its result from its arguments."""

from __future__ import annotations

import contextvars
import copy
import enum
import functools
import re
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from zymase.tracer.arrays.registry import package_of
from zymase.tracer.objects.contents import is_fixed
from zymase.tracer.objects.places import (
    Element,
    Place,
)
from zymase.tracer.private import cpython
from zymase.tracer.state.exposure import UNROLLED_CALLS
from zymase.tracer.state.trace import current_region, current_trace
from zymase.tracer.state.watching import CHANGING_MODULES
from zymase.tracer.user_code import (
    called_by_library,
    is_library,
    public_name,
)

_PURE_MODULES = frozenset(
    "builtins math cmath operator _operator itertools functools _functools collections copy "
    "dataclasses typing types re string fractions decimal numbers enum contextlib abc inspect "
    "statistics bisect _bisect textwrap json heapq _heapq array struct _struct _collections "
    "_decimal _sre unicodedata hashlib _hashlib zlib base64 binascii colorsys graphlib pprint "
    "keyword posixpath ntpath calendar ast _ast platform pickle _pickle "
    "numpy scipy pandas jax jaxlib typing_extensions zymase".split()
)
_BOOKKEEPING_MODULES = frozenset(
    "warnings _warnings _py_warnings logging threading _thread gc".split()
)
"""Their calls have no bearing on a result, and are made only while tracing."""
DISPLAYS = ("matplotlib", "IPython", "tqdm")
_INPUT_OUTPUT = re.compile(
    "open|input|load|loadtxt|genfromtxt|from(file|regex)|memmap|save.*|load_npz|loadmat|mmread"
    "|read_.*|to_(csv|excel|hdf|parquet|pickle)|set_option|setcontext"
)
"""The functions of the pure modules that are not pure."""
_EVER_NEW = re.compile(
    "((process_|thread_)?time|perf_counter|monotonic)(_ns)?|now|utcnow|today|uuid[147]|urandom"
)
_QUERIES = frozenset(
    "isEnabledFor getEffectiveLevel locked is_set get_ident geterr get_printoptions get_option "
    "getenv expandvars expanduser abspath realpath getcwd getrecursionlimit __subclasses__".split()
)
_SETTERS: dict[Any, Callable[[], Any]] = {
    np.seterr: np.geterr,
    np.set_printoptions: np.get_printoptions,
}


class _Setting(Place):
    """What a function of `_SETTERS` sets. Equal settings give one object, which restores them."""

    _met: ClassVar[list[tuple[dict[str, Any], Callable[[], object]]]] = []

    def get(self) -> Any:
        now = self.owner[self.key]()
        if not any(settings == now for settings, _ in self._met):
            self._met.append((now, lambda: self.key(**now)))
        return next(restore for settings, restore in self._met if settings == now)

    def set(self, value: Any) -> None:
        value()

    def __str__(self) -> str:
        return f"what np.{self.key.__name__} sets"


def is_query(function: Any) -> bool:
    """Whether `function` reads some setting, so cheaply that a guard can ask again."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    is_named = name in _QUERIES and is_library(home_of(function))
    is_constant = (getattr(function, "__module__", None) or "").startswith("scipy.constants")
    is_variable = name == "get" and isinstance(owner, contextvars.ContextVar)
    return is_named or is_variable or (is_constant and name == "value")


def ask(function: Any, /, *arguments: Any, **options: Any) -> Any:
    question = functools.partial(function, *arguments, **options)
    answer, guards = question(), current_trace().guards
    if is_fixed(answer) or getattr(function, "__name__", "") in _QUERIES:
        first = copy.copy(answer) if isinstance(answer, list | dict) else answer
        guards.require(lambda: question() == first, f"the answer of {public_name(function)}")
    else:
        guards.require(lambda: question() is answer, f"the answer of {public_name(function)}")
        guards.note(answer, Element((answer,), 0))
    return answer


def home_of(function: Any) -> str:
    """The package whose code runs. For what the user's class inherits, that is its base's."""
    package, owner = package_of(function), getattr(function, "__self__", function)
    if type(function) is types.MethodType and not is_library(package):
        return home_of(function.__func__)
    if is_library(package) or isinstance(owner, types.ModuleType | None):
        return package
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    natives = (x for x in classes if not x.__bases__ or cpython.is_native(x))
    return next(natives).__module__.partition(".")[0]


def is_routine(function: Any) -> bool:
    """Whether `function` is compiled code that we know nothing about, or reads clock or noise."""
    package, name = home_of(function), getattr(function, "__name__", "")
    if package in ("time", "datetime", "uuid", "secrets", "posix", "nt"):
        return _EVER_NEW.fullmatch(name) is not None
    if isinstance(function, type):
        return not (is_library(package) or issubclass(function, BaseException | enum.Enum))
    return package == "ctypes" or not (is_library(package) or hasattr(function, "cache_info"))


def note_effects(function: Any, has_arguments: bool = True) -> bool:
    """Have a call that may read or change the world made each time, by tracing each time.

    Return whether the function is known to depend on its arguments alone.
    """
    region, package = current_region(), home_of(function)
    name, what = getattr(function, "__name__", ""), f"the call of {public_name(function)}"
    touches_files = package in _PURE_MODULES and _INPUT_OUTPUT.fullmatch(name) is not None
    is_lookup = name in ("get", "keys", "values", "items") and isinstance(
        getattr(function, "__self__", None), Mapping
    )
    if type(function) is types.FunctionType and function in _SETTERS:
        region.trace.guards.note_namespace(_SETTERS)
        region.will_write(_Setting(_SETTERS, function))
    if (package in _PURE_MODULES and not touches_files) or is_lookup or function is sys.getsizeof:
        return True
    is_idle = (package in _BOOKKEEPING_MODULES and name != "setLevel") or name == "sleep"
    if touches_files or package in CHANGING_MODULES or not called_by_library():
        if not is_idle:
            region.trace.guards.never(what)
    if package in ("warnings", "_warnings", "_py_warnings"):
        return False
    if package in sys.stdlib_module_names or touches_files or package in DISPLAYS:
        region.will_act(what)
    elif not has_arguments or region.known_trips() <= UNROLLED_CALLS:
        region.will_run_unseen(public_name(function))
    return False
