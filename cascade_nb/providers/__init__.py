"""Models: one file for each protocol, the presets, prices and the embedded model."""
