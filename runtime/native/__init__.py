"""Kernels: functions of the IR compiled to this CPU's machine code, through LLVM."""
