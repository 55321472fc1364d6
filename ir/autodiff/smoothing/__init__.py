"""Rewrites that make a derivative right where the function is smooth and its ops are not.

They keep the values. Each is decided at compile time, and leaves other code as it is.
"""
