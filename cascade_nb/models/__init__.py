"""Models by name: their settings, prices and protocols."""
