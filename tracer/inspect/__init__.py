"""Showing programs in a notebook, as HTML and SVG that need no scripts and no network."""
