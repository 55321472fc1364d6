"""`scipy.optimize`."""

from zymase.tracer.library.scipy.optimize import bracketing, fitting, minima, roots  # noqa: F401
