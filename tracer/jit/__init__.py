"""`compile`: finding or making the trace for a call, and running it."""
