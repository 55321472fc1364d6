"""Derivatives that come from the equation that a library solves, and never from its iterations."""
