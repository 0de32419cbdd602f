"""Limits on money and on tool calls, and the sessions that set them."""
