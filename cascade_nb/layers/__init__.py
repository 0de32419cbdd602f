"""Wrappers that add one feature each to a `Model` or an `Executor`."""
