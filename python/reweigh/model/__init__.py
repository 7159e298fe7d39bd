"""From a table and a formula to a Model: design matrices, families and priors."""
