"""A Model: its rows, predictors and terms, its family, and its parameters with their priors."""
