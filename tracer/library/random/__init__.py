"""Random numbers in traced code."""
