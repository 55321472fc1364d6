"""Branches and loops on traced values. Whatever is known while tracing stays plain Python."""
