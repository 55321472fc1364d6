"""`scipy.linalg`. The `overwrite_` options only permit savings, and nothing is overwritten."""

from zymase.tracer.library.scipy.linalg import banded, decompositions, structured, systems  # noqa: F401
