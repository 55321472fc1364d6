"""`check_derivatives`: a compiled function and its derivatives against the plain function."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import random
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import Array
from zymase.ir.errors import ZymaseError
from zymase.ir.ops.custom import CustomJvp, CustomVjp, Root
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.derivatives.differences import Finding, Line, Sign
from zymase.tracer.derivatives.gradients import checked_argnums, grad, jvp
from zymase.tracer.jit.compiled import (
    compile,
    name_of,
    options_of,
    require_callable,
    showing_users_frames,
)
from zymase.tracer.jit.recompiles import Call
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import Wrapper
from zymase.tracer.program.program import flatten_call, trace_call
from zymase.tracer.python import calls
from zymase.tracer.state.trace import within_compile
from zymase.tracer.user_code import located, refusal

_GROUPS = 16
"""With more elements than this, several move at once, and a fault is then found by halving."""
_CAUSES = {
    Sign.KINK: "a kink or a jump at this point: the slopes from the two sides differ",
    Sign.STAIRS: "a branch that the result depends on only through its condition, as in "
    "bisection. Give the solver a derivative with `zymase.implicit`",
    Sign.NOISE: "noise in the function. Tighten the tolerances of its solvers",
    Sign.SMOOTH: "a loose tolerance in a solver, or `ignore_derivatives`. If there is neither, "
    "this is a fault in zymase",
}


def _plain(fn: Any) -> Any:
    if type(fn) is types.MethodType:
        return types.MethodType(_plain(fn.__func__), fn.__self__)
    is_compiled = type(fn) is Wrapper and fn.steps and fn.steps[0][0] == "compile"
    return _plain(vars(fn)["__wrapped__"]) if is_compiled else fn


def _dtype(x: Any) -> np.dtype[Any]:
    return np.dtype(getattr(x, "dtype", type(x) if isinstance(x, float | complex) else object))


def _joined(arrays: Sequence[Any]) -> Any:
    """A real vector. The imaginary parts of an array follow its real parts."""
    parts = [y for x in arrays for y in ([x.real, x.imag] if _dtype(x).kind == "c" else [x])]
    return np.concatenate([np.zeros(0), *(np.ravel(x).astype(float) for x in parts)])


@contextlib.contextmanager
def _without_trace() -> Iterator[None]:
    """Each of the many calls draws the same numbers, and shows nothing."""
    ours, numpys = random.getstate(), np.random.get_state()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            yield
        finally:
            random.setstate(ours)
            np.random.set_state(numpys)


class _Flattened:
    """The call as a function from one real vector to another, which has the written arrays too."""

    def __init__(self, fn: Any, args: tuple[Any, ...], argnums: Sequence[int]) -> None:
        self.structure, flat = flatten_call(fn, args, {})
        self.leaves = [np.array(x) if isinstance(x, ConcreteArray) else x for x in flat.leaves]
        parts = tree.parts_of(tree.parts_of(self.structure)[1])
        numbers = dict.fromkeys(n for k in argnums for n in tree.leaf_numbers(parts[k]))
        self.varied = [n for n in numbers if _dtype(self.leaves[n]).kind in "fc"]
        self.names = Call(self.structure, self.leaves, fn).leaf_names
        self.point: Array = _joined([self.leaves[n] for n in self.varied])
        self.written: list[int] = []
        with _without_trace():
            results = self.results(self.point, after := copy.deepcopy(self.leaves))
        arrays = (n for n, x in enumerate(self.leaves) if isinstance(x, np.ndarray))
        self.written = [n for n in arrays if after[n].tobytes() != self.leaves[n].tobytes()]
        results += [after[n] for n in self.written]
        self.sizes = _joined(
            [np.abs(x) * (1 + 1j if _dtype(x).kind == "c" else 1) for x in results]
        )
        """What the rounding errors of the results are in proportion to."""
        kinds = map(_dtype, [*results, *(self.leaves[n] for n in self.varied)])
        self.eps = max((float(np.finfo(x).eps) for x in kinds if x.kind in "fc"), default=0.0)

    def results(self, z: Any, leaves: list[Any]) -> list[Any]:
        start = 0
        for n in self.varied:
            model, size = self.leaves[n], np.size(self.leaves[n])
            x, start = z[start : (end := start + size)], end
            if _dtype(model).kind == "c":
                x, start = x + 1j * z[end : end + size], end + size
            x = x.reshape(np.shape(model)).astype(_dtype(model))
            if not isinstance(model, np.ndarray):
                x = calls.call(type(model), x[()])
            leaves[n] = x
        fn, args, _ = tree.rebuild(self.structure, leaves)
        structure, distinct = tree.flatten(calls.call(fn, *args))
        returned = [distinct[n] for n in tree.leaf_numbers(structure)]
        # A Python `int` is a leaf only when it is traced.
        returned = [x for x in returned if np.ndim(x) or _dtype(x).kind in "fc"]
        return [*returned, *(leaves[n] for n in self.written)]

    def element(self, position: int) -> str:
        for n in self.varied:
            x, is_complex = self.leaves[n], _dtype(self.leaves[n]).kind == "c"
            if position < np.size(x) * (1 + is_complex):
                break
            position -= np.size(x) * (1 + is_complex)
        part, position = divmod(position, np.size(x))
        index = ", ".join(map(str, np.unravel_index(position, np.shape(x))))
        return self.names[n] + f"[{index}]" * bool(index) + (".real", ".imag")[part] * is_complex


class _Point(NamedTuple):
    """What the compiled functions take, besides the vector."""

    direction: Array
    weights: Array
    leaves: list[Any]


class _Checker:
    def __init__(self, fn: Any, call: _Flattened, order: int) -> None:
        self._call, self._order, self._random = call, order, np.random.default_rng(0)
        self._compile = functools.partial(compile, **options_of(fn)._asdict())

        def value(z: Any, at: _Point) -> Any:
            own = [x.copy() if isinstance(x, np.ndarray) else x for x in at.leaves]
            return _joined(call.results(z, own))

        def forward(f: Any, z: Any, at: _Point) -> Any:
            return jvp(lambda z: f(z, at), (z,), (at.direction,))[1]

        def reverse(f: Any, z: Any, at: _Point) -> Any:
            slopes = grad(lambda z: f(z, at))(z)
            return np.sum(np.where(at.direction != 0, slopes * at.direction, 0))

        def weighed(z: Any, at: _Point) -> Any:
            return np.sum(np.where(at.weights != 0, at.weights * value(z, at), 0))

        self._value, self._modes = value, dict[str, list[Any]]()
        for name, step, f in (("forward", forward, value), ("reverse", reverse, weighed)):
            self._modes[name] = []
            for _ in range(order):
                vars(f := functools.partial(step, f))["__name__"] = f"{name_of(fn)}'s derivative"
                self._modes[name].append(self._compile(f))
        self._centre = self._run(value, call.point)
        sizes = np.where(np.isfinite(call.sizes), call.sizes, 0)
        self._sizes, typical = sizes, sizes.sum() / max(len(sizes), 1) or 1
        signs = self._random.uniform(0.5, 1, len(sizes)) * self._random.choice([-1, 1], len(sizes))
        self._weights = signs * np.isfinite(self._centre) / (sizes + typical)

    def _run(self, f: Any, z: Array, direction: Array | None = None) -> Array:
        weights = getattr(self, "_weights", z)
        at = _Point(
            z if direction is None else direction, weights, copy.deepcopy(self._call.leaves)
        )
        with _without_trace():
            return np.asarray(f(z, at))

    def check_value(self) -> None:
        got = self._run(self._compile(self._value), self._call.point)
        tolerance = self._call.eps**0.5
        room = np.full(len(got), tolerance * self._sizes.max(initial=0))
        for shifts in self._random.uniform(-1, 1, (4, len(self._call.point))):
            # A value that cancels to nothing still has the rounding errors of its terms.
            with contextlib.suppress(Exception):
                moved = self._run(
                    self._value, self._call.point * (1 + 64 * self._call.eps * shifts)
                )
                room = np.fmax(room, np.nan_to_num(100 * abs(moved - self._centre), posinf=0))
        if len(got) and not np.isfinite(self._centre).any():
            raise located(ValueError("the function is not finite here. Check it at another point"))
        if not (same := np.isclose(got, self._centre, tolerance, room, equal_nan=True)).all():
            n = int(same.argmin())
            raise AssertionError(
                f"element {n} of "
                * (len(got) > 1)
                + f"the value is {got[n]} when compiled, and {self._centre[n]} in "
                "plain Python. The likely cause is noise in the function: it magnifies rounding "
                "errors, or does not give the same result twice"
            )

    def _claimed(self, direction: Array) -> dict[str, Array]:
        """A mode that is refused is left out, as `custom_vjp` has only one."""
        found = {}
        for name, derivatives in list(self._modes.items()):
            try:
                slopes = [self._run(f, self._call.point, direction) for f in derivatives]
                found[name] = np.reshape(slopes, (self._order, -1))
            except ZymaseError:
                if name == "reverse" and len(self._modes) == 1:
                    raise
                del self._modes[name]
        return found

    def _along(self, elements: Array) -> tuple[Finding, str, float] | None:
        z, direction = self._call.point, np.zeros(len(self._call.point))
        scales = np.where(z[elements] != 0, abs(z[elements]), 1)
        spread = np.random.default_rng(1).uniform(-1, 1, len(z))[elements]
        direction[elements] = scales * ((spread + np.sign(spread)) / 2 if len(spread) > 1 else 1)
        claimed = self._claimed(direction)

        def columns(y: Array, weights: Array) -> Array:
            whole = {"forward": y, "reverse": [weights @ np.where(weights != 0, y, 0)]}
            return np.concatenate([whole[name] for name in claimed])

        def f(t: float) -> Array:
            try:
                y = self._run(self._value, z + t * direction) if t else self._centre
                return columns(y.reshape(self._centre.shape), self._weights)
            except Exception:  # The step has left the function's domain.
                return columns(self._centre * np.nan, self._weights)

        table, sizes = np.hstack([*claimed.values()]), columns(self._sizes, abs(self._weights))
        line = Line(f, sizes, self._call.eps, self._order, max(1 / scales.max(), 1))
        if (found := line.contradiction(table)) is None:
            return None
        is_reverse = "reverse" in claimed and found.column == table.shape[1] - 1
        unit = scales[0] ** found.order if len(scales) == 1 else 1
        what = f"element {found.column} of the result" if len(self._centre) > 1 else "the result"
        if is_reverse and len(self._centre) > 1:
            what = "a weighted sum of the results"
        elif is_reverse:
            unit *= self._weights[0]
        mode = "reverse" if is_reverse else "forward"
        given = table[found.order - 1, found.column] / unit
        return found._replace(estimate=found.estimate / unit), f"{what} in {mode} mode", given

    def check_along(self, elements: Array) -> None:
        if (fault := self._along(elements)) is None:
            return
        for half in np.array_split(elements, 2) if len(elements) > 1 else ():
            self.check_along(half)
        (found, what, given), call = fault, self._call
        names = [f"`{call.element(int(n))}`" for n in elements[:4]] + ["..."] * (len(elements) > 4)
        cause = _CAUSES[found.sign]
        if found.sign in (Sign.SMOOTH, Sign.NOISE) and self._has_rules():
            cause = "a custom rule: check `custom_jvp`, `custom_vjp` and `implicit`"
        elif found.sign is Sign.SMOOTH and given == 0:
            cause = _CAUSES[Sign.STAIRS]
        raise AssertionError(
            f"the derivative of order {found.order} of {what}, with respect to {', '.join(names)}, "
            f"is {given:.8g}, but finite differences give {found.estimate:.8g}. "
            f"The likely cause is {cause}"
        )

    def _has_rules(self) -> bool:
        at = _Point(self._call.point, self._weights, copy.deepcopy(self._call.leaves))
        first = vars([*self._modes.values()][0][0])["__wrapped__"]
        with contextlib.suppress(ZymaseError), _without_trace():
            function = trace_call(*flatten_call(first, (at.direction, at), {}), "check").function
            return function.contains(CustomJvp | CustomVjp | Root)
        return False


@showing_users_frames
def check_derivatives(
    fn: Callable[..., Any],
    /,
    *args: Any,
    order: int = 2,
    argnums: int | Sequence[int] | None = None,
) -> None:
    """Compare the compiled `fn(*args)` with plain Python, and its derivatives with differences.

    Both modes are checked up to `order`, in every float argument or in those of `argnums`. An
    AssertionError names the element, the order, both values and the likely cause.
    """
    require_callable(fn, "check_derivatives")
    if within_compile():
        raise refusal("derivatives cannot be checked from inside a compiled function")
    if not isinstance(order, int | np.integer) or not 1 <= order <= 4:
        raise located(ValueError(f"order must be 1, 2, 3 or 4, not {order!r}"))
    chosen = range(len(args)) if argnums is None else np.ravel(checked_argnums(argnums)).tolist()
    if any(not -len(args) <= n < len(args) for n in chosen):
        raise located(ValueError(f"argnums is {argnums}, but there are {len(args)} arguments"))
    call = _Flattened(_plain(fn), args, chosen)
    if not len(call.point):
        raise located(TypeError("there is no float argument to check. Write 2.0 in place of 2"))
    checker = _Checker(fn, call, order)
    checker.check_value()
    elements = np.flatnonzero(np.isfinite(call.point))
    groups = np.array_split(elements, min(len(elements), _GROUPS) or 1)
    for group in groups + [elements] * (len(elements) > 1 and order > 1):
        checker.check_along(group)
