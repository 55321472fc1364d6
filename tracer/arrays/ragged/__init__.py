"""Arrays whose length is known only at run time: `x[mask]`, `L[i, :i]`, `vals[lo:hi]`.

Such an array is carried at its upper bound. Along a variable axis, the places that are carried are
its lanes, and an extent says which of them are live. Dead lanes hold anything, NaN included, so
whatever mixes lanes first selects them away.
"""
