"""Putting one run together from its settings, and seeing it through."""
