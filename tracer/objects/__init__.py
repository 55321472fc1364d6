"""Walking containers and objects, and the places in them that code can assign to."""
