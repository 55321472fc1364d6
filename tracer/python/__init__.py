"""What rewritten code calls, so that Python's own syntax works on traced values."""
