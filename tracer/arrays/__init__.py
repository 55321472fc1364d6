"""Traced arrays: storage, views, indexing, ufuncs and run-time lengths."""

from zymase.tracer.arrays import protocols  # noqa: F401
