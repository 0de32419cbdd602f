"""Hooks into IPython and ipykernel. Every private attribute of theirs is used here."""
