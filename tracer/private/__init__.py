"""The private APIs of CPython, NumPy and SciPy that the tracer uses, in one module for each."""
