"""Tuning a program for XLA's CPU backend."""
