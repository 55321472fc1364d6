"""`scipy.special`."""

from zymase.tracer.library.scipy.special import formulas  # noqa: F401
