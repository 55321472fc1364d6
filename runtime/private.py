"""The parts of jax that we use and that its API compatibility policy does not cover.

`jax.extend`, which jax offers to libraries, is imported where it is needed.
"""

import contextlib
import importlib
import sys

import jax
from jax._src import config
from jax._src.xla_bridge import backends_are_initialized
from jax.core import ShapedArray, Tracer
from jax.experimental import io_callback, serialize_executable
from jax.interpreters import ad, batching, mlir

__all__ = [
    "ShapedArray",
    "Tracer",
    "ad",
    "backends_are_initialized",
    "batching",
    "io_callback",
    "mlir",
    "serialize_executable",
    "x64",
]

x64 = jax.enable_x64
"""Its `value` is the current setting, and a scope that it makes can be entered again."""


def embedding_constants() -> contextlib.AbstractContextManager[object]:
    """Newer versions of jax otherwise make a large constant an extra parameter of the module."""
    limit = getattr(config, "embedded_constants_max_bytes", contextlib.nullcontext)
    return limit(sys.maxsize)


def load_lapack() -> None:
    """jax does this when it lowers a factorisation, which stored code skips."""
    importlib.import_module("jaxlib.cpu._lapack").initialize()
