"""The methods that need only a log density: importance sampling, the grid and the normal approximation."""
