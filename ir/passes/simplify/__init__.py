"""Rule sets for the rewrite driver. No rule changes where a program gives NaN or infinity."""
