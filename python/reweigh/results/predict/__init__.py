"""Predictions and contrasts, for old and new groups."""
