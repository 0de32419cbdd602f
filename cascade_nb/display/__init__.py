"""Showing a run: live, saved and in a terminal."""
