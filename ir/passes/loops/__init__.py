"""Rule sets for loops, branches and calls."""
