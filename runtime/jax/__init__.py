"""Functions of our IR as jax functions, and the other way round."""
