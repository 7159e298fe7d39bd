"""Plots of results. Each draws on the axes that it is given, or on new ones, and returns them."""
