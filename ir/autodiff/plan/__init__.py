"""Choosing which derivative to take, before any is expanded."""
