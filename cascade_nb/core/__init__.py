"""Content, messages, events, the result and the loop. It knows no provider, tool or display."""
