"""The state of a trace: its regions, its journal of writes, its guards and its checks."""
