"""One trace of a function: arguments in, outcome out."""
