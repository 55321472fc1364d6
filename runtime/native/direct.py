"""Calling a function that is one kernel on NumPy arrays, where they lie."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Function, Shape, real_dtype
from zymase.runtime.native.kernel import Kernel, Misfit, canonical
from zymase.runtime.stages import Stopwatch

_WORTH_A_LAYOUT = 1 << 17
"""An argument of this many bytes that is not in row order gets a kernel for its strides."""
_MOST_LAYOUTS = 8


class Direct:
    def __init__(
        self,
        function: Function,
        writes: Sequence[tuple[int, int]],
        compile: Callable[..., Kernel],
        takes_strides: bool = True,
    ) -> None:
        """`writes` pairs arguments with the results that are to overwrite them.

        `compile` takes the strides, the results that are written in place, and a stopwatch.
        """
        self._function, self._writes, self._compile = function, writes, compile
        self._takes_strides = takes_strides
        self._dtypes = [canonical(x.dtype) for x in function.parameters]
        self._results = [(y.shape, canonical(y.dtype)) for y in function.results]
        self._kernels: dict[object, Kernel] = {}
        self.direct: Callable[..., Any] | None = None

    def _strides(self, x: Array) -> Shape | None:
        unit = real_dtype(x.dtype).itemsize
        is_worth = x.nbytes >= _WORTH_A_LAYOUT and not any(n % unit for n in x.strides)
        return x.strides if is_worth and self._takes_strides and not x.flags.c_contiguous else None

    def run(self, arguments: Sequence[Any], watch: Stopwatch) -> list[Array]:
        arrays = [np.asarray(x, t) for x, t in zip(arguments, self._dtypes, strict=True)]
        in_place = {
            y: n
            for n, y in self._writes
            if arrays[n] is arguments[n] and arrays[n].flags.c_contiguous
        }
        strides = tuple(map(self._strides, arrays))
        if (strides, *in_place) not in self._kernels and len(self._kernels) >= _MOST_LAYOUTS:
            strides = (None,) * len(arrays)
        if (key := (strides, *in_place)) not in self._kernels:
            self._kernels[key] = self._compile(strides, in_place, watch)
        kernel = self._kernels[key]
        arrays = [
            x if s or x.flags.c_contiguous else x.copy()
            for x, s in zip(arrays, strides, strict=True)
        ]
        arrays = [
            x if x.dtype is t else x.view(t) for x, t in zip(arrays, self._dtypes, strict=True)
        ]
        results = [
            arrays[in_place[n]] if n in in_place else np.empty(*y)
            for n, y in enumerate(self._results)
        ]
        backups = {n: arrays[n].copy() for n in in_place.values() if kernel.may_fail}
        try:
            kernel.run((*arrays, *results))
        except BaseException:
            for n, backup in backups.items():
                arrays[n][...] = backup
            raise
        if self.direct is None and not self._writes:
            self.direct = self._quickly(kernel, watch)
        return [arguments[in_place[n]] if n in in_place else y for n, y in enumerate(results)]

    def _quickly(self, kernel: Kernel, watch: Stopwatch) -> Callable[..., Any]:
        """Generated, since a loop over the arguments would take as long as a small kernel does."""
        this = weakref.proxy(self)
        namespace: dict[str, Any] = {"empty": np.empty, "asarray": np.asarray, "Misfit": Misfit}
        namespace |= {
            "run": kernel.run,
            "slowly": lambda *xs: this.run(xs, watch),
            "__name__": __name__,
        }
        namespace |= {f"d{n}": dtype for n, dtype in enumerate(self._dtypes)}
        namespace |= {f"e{n}": dtype for n, (_, dtype) in enumerate(self._results)}
        shapes = [x.shape for x in self._function.parameters]
        takes = "".join(f"x{n}, " for n in range(len(shapes)))
        fed = "".join(
            f"x{n}, " if shape else f"asarray(x{n}, d{n}), " for n, shape in enumerate(shapes)
        )
        gives = ", ".join(f"y{n}" for n in range(len(self._results)))
        lines = [
            f"def direct({takes}):",
            *(f"    y{n} = empty({shape}, e{n})" for n, (shape, _) in enumerate(self._results)),
            f"    try: run(({fed}{gives}{',' * bool(gives)}))",
            f"    except Misfit: [{gives}] = slowly({takes})",
            f"    return {gives if len(self._results) == 1 else f'[{gives}]'}",
        ]
        exec("\n".join(lines), namespace)
        direct: Callable[..., Any] = namespace.pop("direct")
        return direct
