"""Which elements depend on which, and how to get many derivatives from one direction."""
