"""The loop and its plain data. Nothing here knows a provider, a tool or IPython."""
