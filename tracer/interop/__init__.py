"""StableHLO and jax, in both directions."""
