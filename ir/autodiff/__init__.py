"""Derivatives and batching: each turns a function into another that holds ordinary ops."""
