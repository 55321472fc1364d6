"""`scipy.spatial`."""

from zymase.tracer.library.scipy.spatial import distances, rotations  # noqa: F401
