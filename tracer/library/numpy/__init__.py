"""NumPy on traced arrays, by topic."""
