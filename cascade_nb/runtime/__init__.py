"""Clocks, threads and signals: where work runs, and how it is ended."""
