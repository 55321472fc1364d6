"""`compile`, and the functions that compile themselves."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from zymase.runtime.devices import find_device
from zymase.runtime.stages import CompileTimes
from zymase.tracer.jit.cache import Cache, CacheInfo
from zymase.tracer.jit.generalizing import NotGeneral
from zymase.tracer.jit.invocation import Options
from zymase.tracer.jit.shortcuts import MISSED
from zymase.tracer.objects.wrappers import Wrapper, recorded
from zymase.tracer.state.guesses import Missed
from zymase.tracer.state.trace import active_region
from zymase.tracer.user_code import for_user, located

P = ParamSpec("P")
T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True)

MAX_TRANSFORMED = 32
"""How many transformed functions keep their traces after the caller has let go of them."""


class CompiledFunction(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any: ...

    def cache_info(self) -> CacheInfo: ...

    def cache_clear(self) -> None: ...

    def compile_times(self) -> CompileTimes: ...


def name_of(target: Any) -> str:
    return str(getattr(target, "__name__", type(target).__name__))


def _caller(cache: Cache, target: Any) -> Callable[..., Any]:
    region = active_region.get

    def compiled(*args: Any, **kwargs: Any) -> Any:
        try:
            missed: Missed | NotGeneral | None = None
            try:
                if region() is None and (y := cache.shortcut(target, args, kwargs)) is not MISSED:
                    cache.hits += 1
                    return y
            except (Missed, NotGeneral) as error:
                missed = error
            return cache.call(target, args, kwargs, missed)
        except Exception as error:
            if region() is not None:
                raise
            __tracebackhide__ = True
            raise for_user(error) from error.__cause__

    return compiled


def showing_users_frames(function: Callable[P, R_co]) -> Callable[P, R_co]:
    """Decorate a public function that traces, so that tracebacks show only the user's frames."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R_co:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if active_region.get() is not None:
                raise
            __tracebackhide__ = True
            raise for_user(error) from error.__cause__

    return guarded


def entry_point(cache: Cache, target: Any, model: Any) -> Any:
    """A function that calls `target` through `cache`."""
    compiled = _caller(cache, target)
    functools.update_wrapper(compiled, model, updated=())
    compiled.__name__ = name_of(model)
    vars(compiled).update(cache_info=cache.info, cache_clear=cache.clear, compile_times=cache.times)
    return Wrapper(compiled)


def options_of(fn: Any) -> Options:
    """Those that a function was compiled with, or else the defaults."""
    cache = getattr(getattr(fn, "cache_info", None), "__self__", None)
    return cache.options if isinstance(cache, Cache) else Options()


@overload
def compile(
    fn: Callable[P, R_co],
    *,
    optimize: bool = True,
    backend: str | None = None,
    debug_nans: bool = False,
    fast_math: bool = False,
    native: bool = True,
) -> CompiledFunction[P, R_co]: ...
@overload
def compile(
    *,
    optimize: bool = True,
    backend: str | None = None,
    debug_nans: bool = False,
    fast_math: bool = False,
    native: bool = True,
) -> Callable[[Callable[P, R_co]], CompiledFunction[P, R_co]]: ...
@recorded
def compile(
    fn: Any = ...,
    *,
    optimize: bool = True,
    backend: str | None = None,
    debug_nans: bool = False,
    fast_math: bool = False,
    native: bool = True,
) -> Any:
    """Compile a function, a method or a callable object that is written in NumPy.

    The result does what `fn` would have done, writes to its arguments included, or raises an
    error. With `optimize=False`, only the passes that execution needs are run. With
    `debug_nans=True`, a NaN in the results raises FloatingPointError at the line that made it.
    With `fast_math=True`, arithmetic may be fused and regrouped, and need not give NumPy's bits.
    With `native=False`, no loop becomes a kernel of ours: XLA gets all of it, as on a GPU.
    """
    for name, flag in (("optimize", optimize), ("fast_math", fast_math), ("native", native)):
        if not isinstance(flag, bool):
            raise located(TypeError(f"{name} must be True or False, not {flag!r}"))
    if backend is not None:
        find_device(backend)
    options = Options(optimize, backend, debug_nans, fast_math, native)
    if fn is ...:
        return functools.partial(compile, **options._asdict())
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(cast(Any, compile(fn.__func__, **options._asdict())))
    require_callable(fn, "compile")
    return entry_point(Cache(name_of(fn), options), fn, fn)


def require_callable(fn: Any, taker: str) -> None:
    if not callable(fn):
        raise located(TypeError(f"{taker} takes a function, not {fn.__class__.__name__}"))


def _remembered(make: Callable[..., T]) -> Callable[..., T]:
    """Cache `make` for the latest few functions, each of which keeps its closure's arrays alive.

    Calls made while tracing bypass the cache, so that they do not evict the others.
    """
    cached = functools.lru_cache(maxsize=MAX_TRANSFORMED, typed=True)(make)
    return lambda *key: (cached if active_region.get() is None else make)(*key)


@_remembered
def _shared_cache(key: Hashable, name: str) -> Cache:
    return Cache(name)


def call_compiled(key: Hashable, fn: Any, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call `target`, which transforms `fn`, through the cache of that transform and function."""
    return _caller(_shared_cache((key, _family(fn)), name_of(fn)), target)(*args, **kwargs)


def transformed(transform: Callable[..., Any], fn: Any, *options: Hashable) -> Any:
    """`transform(fn, *options, *args, **kwargs)` as a function that compiles itself."""
    require_callable(fn, transform.__name__.strip("_"))
    if type(fn) in (types.FunctionType, Wrapper):
        return _transformed_function(transform, fn, *options)
    cache = _shared_cache((transform, options, _family(fn)), name_of(fn))
    return entry_point(cache, functools.partial(transform, fn, *options), fn)


@_remembered
def _transformed_function(transform: Callable[..., Any], fn: Any, *options: Hashable) -> Any:
    """Asking for the same derivative again gives the same function, with its traces."""

    @functools.wraps(fn, updated=())
    def target(*args: Any, **kwargs: Any) -> Any:
        return transform(fn, *options, *args, **kwargs)

    return entry_point(Cache(name_of(fn)), target, fn)


def _family(fn: Any) -> Any:
    """The key under which callables share a cache. Objects of one class do: they are walked."""
    if type(fn) in (types.FunctionType, Wrapper, types.BuiltinFunctionType, np.ufunc, type(np.sum)):
        return fn
    return _family(fn.func) if type(fn) is functools.partial else getattr(fn, "__func__", type(fn))
