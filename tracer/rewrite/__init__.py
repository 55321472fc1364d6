"""Rewriting the user's source, to catch what NumPy's protocols miss."""
