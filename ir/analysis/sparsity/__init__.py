"""Sparsity patterns of Jacobians, and the colourings that compress them."""
