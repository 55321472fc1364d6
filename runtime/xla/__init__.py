"""The XLA back end: lowering to `jax.lax`, tuning for CPUs, and every workaround for XLA."""
