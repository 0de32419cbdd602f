"""Wrappers that each add one behaviour to a model or to an executor."""
