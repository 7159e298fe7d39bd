"""Many fits at once, on an executor."""
