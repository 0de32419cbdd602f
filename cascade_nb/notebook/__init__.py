"""The magics and the views."""
