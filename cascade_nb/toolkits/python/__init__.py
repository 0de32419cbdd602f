"""Running the Python that a model writes, and writing a run as Python."""
