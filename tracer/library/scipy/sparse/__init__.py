"""`scipy.sparse`. A matrix is traced `data` at places that are known while tracing."""

from zymase.tracer.arrays.registry import DEFERRED
from zymase.tracer.library.scipy.sparse import construction  # noqa: F401

DEFERRED["scipy.sparse.linalg"] = f"{__name__}.linalg"
