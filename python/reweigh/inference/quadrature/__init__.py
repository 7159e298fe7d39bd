"""Integrating one term's effects out."""
