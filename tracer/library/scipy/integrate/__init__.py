"""`scipy.integrate`."""

from zymase.tracer.library.scipy.integrate import boundary, initial, quadrature  # noqa: F401
