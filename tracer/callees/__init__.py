"""Tracing a function as the callee of an op."""
