"""Widening the default priors where they would overrule the data."""
