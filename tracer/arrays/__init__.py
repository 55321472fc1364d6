"""Traced arrays: storage, views, indexing, ufuncs and run-time lengths."""
