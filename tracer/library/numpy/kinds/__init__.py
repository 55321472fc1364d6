"""Arrays that are more than a block of numbers: subclasses, records and arrays of objects."""
