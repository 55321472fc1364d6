"""What can be worked out about a function without changing it."""
