"""Running a derivative over many directions at once."""
