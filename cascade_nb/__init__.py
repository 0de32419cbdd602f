"""LLM tool loops in Jupyter."""
