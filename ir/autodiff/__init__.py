"""Automatic differentiation. Derivatives are made of ordinary ops, so they nest."""

# These register the rules of the ops with regions, which call the sweeps in turn.
from zymase.ir.autodiff import custom_rules, region_adjoint  # noqa: F401
