"""`scipy.linalg`. The `overwrite_` options only permit savings, and nothing is overwritten."""

# ruff: noqa: F401
from zymase.tracer.library.scipy.linalg import (
    banded,
    decompositions,
    functions,
    structured,
    symmetric_bands,
    systems,
)
