"""NumPy on arrays whose length is known only at run time."""
