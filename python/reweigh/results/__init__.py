"""From a Posterior to a Fit: summaries, prediction, model checks, storage, export and plots."""
