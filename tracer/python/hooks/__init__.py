"""Hooks for names, attributes, items, operators and calls."""
