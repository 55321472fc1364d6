"""Cutting array code into blocks on a CPU, to bound the memory that its temporaries take."""
