"""Storing replies and tool results, so that a second run costs nothing."""
