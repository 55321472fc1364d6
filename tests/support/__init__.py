"""Helpers, cases and generators that the tests share."""
