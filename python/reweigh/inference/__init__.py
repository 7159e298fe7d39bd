"""From a Model, or any log density, to a checked Posterior."""
