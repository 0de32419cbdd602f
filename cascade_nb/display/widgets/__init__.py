"""The widgets that show a run as it goes."""
