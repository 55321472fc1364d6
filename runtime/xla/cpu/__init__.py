"""What it takes to make XLA fast on a CPU."""
