"""Asking models about the rows of a table: one job, its stages, and their rows."""
