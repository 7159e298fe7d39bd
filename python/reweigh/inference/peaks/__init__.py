"""Finding and covering all of a posterior's peaks."""
